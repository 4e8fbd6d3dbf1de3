#include "kernels.h"

#include <math.h>
#include <stddef.h>

#include "isa.h"

#if HL_X86
#include <immintrin.h>
#endif

/* Left to itself, GCC unrolls a short inner loop and vectorises the wrong one. */
#if defined(__GNUC__) && !defined(__clang__)
#define KEEP_LOOP _Pragma("GCC unroll 4")
#else
#define KEEP_LOOP
#endif

/* x times a cubic step from 0 to 1: close to GELU, with no exponential. */
HL_KERNEL void activate(int32_t count, float *restrict values, float *restrict slopes) {
    for (int32_t i = 0; i < count; i++) {
        float t = 0.4f * values[i];
        t = t < -1 ? -1 : t;
        t = t > 1 ? 1 : t;
        const float gate = 0.5f + t * (0.75f - 0.25f * t * t);
        if (slopes) slopes[i] = gate + t * (0.75f - 0.75f * t * t);
        values[i] *= gate;
    }
}

HL_KERNEL void multiply(int32_t count, float *restrict values, const float *restrict factors) {
    for (int32_t i = 0; i < count; i++) values[i] *= factors[i];
}

HL_KERNEL void adam(int32_t count, float *restrict weights, const float *restrict gradient,
                    float *restrict mean, float *restrict square, float rate, float keep) {
    for (int32_t i = 0; i < count; i++) {
        const float g = gradient[i] + 1e-15f; /* keeps clear of subnormals, which are slow */
        mean[i] += 0.1f * (g - mean[i]);
        square[i] += (1 - HL_ADAM_MEMORY) * (g * g - square[i]);
        weights[i] = keep * (weights[i] - rate * mean[i] / (sqrtf(square[i]) + 1e-6f));
    }
}

HL_KERNEL void trend(int32_t count, const hl_factor *factors, const float *restrict inputs,
                     float *restrict sums) {
    float term[HL_BLOCK];
    for (int32_t r = 0; r < HL_BLOCK; r++) term[r] = 1;
    for (int32_t i = 0; i < count; i++) {
        const hl_factor f = factors[i];
        for (int32_t r = 0; r < HL_BLOCK; r++) {
            const float value = f.slope * inputs[f.input * HL_BLOCK + r] + f.offset;
            term[r] *= value > f.floor ? value : f.floor;
        }
        if (f.output < 0) continue;
        for (int32_t r = 0; r < HL_BLOCK; r++) {
            sums[f.output * HL_BLOCK + r] += f.coefficient * term[r];
            term[r] = 1;
        }
    }
}

#define PRODUCT_PARAMETERS                                                                         \
    int32_t m, int32_t n, int32_t k, hl_strided a, const float *b, const float *start,             \
        int32_t start_down, float *c

static void product_baseline(PRODUCT_PARAMETERS) {
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j < n; j += HL_LANES) {
            float sums[HL_LANES];
            for (int v = 0; v < HL_LANES; v++) sums[v] = start[i * start_down + j + v];
            for (ptrdiff_t p = 0; p < k; p++) {
                const float x = a.at[i * a.down + p * a.across];
                KEEP_LOOP
                for (int v = 0; v < HL_LANES; v++) sums[v] += x * b[p * n + j + v];
            }
            for (int v = 0; v < HL_LANES; v++) c[i * n + j + v] = sums[v];
        }
}

/* Fills c from row i on, by tiles of ROWS × VECTORS sums that stay in registers. */
#define TILES(BITS, ROWS, VECTORS)                                                                 \
    for (const ptrdiff_t lanes = BITS / 32; i + ROWS <= m; i += ROWS)                              \
        for (ptrdiff_t j = 0; j < n; j += VECTORS * lanes) {                                       \
            __m##BITS sums[ROWS][VECTORS];                                                         \
            EACH (r, ROWS)                                                                         \
                EACH (v, VECTORS)                                                                  \
                    sums[r][v] =                                                                   \
                        _mm##BITS##_loadu_ps(start + (i + r) * start_down + j + v * lanes);        \
            for (ptrdiff_t p = 0; p < k; p++)                                                      \
                EACH (r, ROWS)                                                                     \
                    EACH (v, VECTORS)                                                              \
                        sums[r][v] = _mm##BITS##_fmadd_ps(                                         \
                            _mm##BITS##_set1_ps(a.at[(i + r) * a.down + p * a.across]),            \
                            _mm##BITS##_loadu_ps(b + p * n + j + v * lanes), sums[r][v]);          \
            EACH (r, ROWS)                                                                         \
                EACH (v, VECTORS)                                                                  \
                    _mm##BITS##_storeu_ps(c + (i + r) * n + j + v * lanes, sums[r][v]);            \
        }
#define EACH(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < count; index++)

#define KERNELS(isa, TARGET)                                                                       \
    TARGET static void activate_##isa(int32_t count, float *values, float *slopes) {               \
        if (slopes) activate(count, values, slopes);                                               \
        if (!slopes) activate(count, values, NULL);                                                \
    }                                                                                              \
    TARGET static void multiply_##isa(int32_t count, float *values, const float *factors) {        \
        multiply(count, values, factors);                                                          \
    }                                                                                              \
    TARGET static void adam_##isa(int32_t count, float *weights, const float *gradient,            \
                                  float *mean, float *square, float rate, float keep) {            \
        adam(count, weights, gradient, mean, square, rate, keep);                                  \
    }                                                                                              \
    TARGET static void trend_##isa(int32_t count, const hl_factor *factors, const float *inputs,   \
                                   float *sums) {                                                  \
        trend(count, factors, inputs, sums);                                                       \
    }                                                                                              \
    static const hl_kernels isa = {product_##isa, activate_##isa, multiply_##isa, adam_##isa,      \
                                   trend_##isa};

KERNELS(baseline, )

#if HL_X86
__attribute__((target("avx2,fma"))) static void product_avx2(PRODUCT_PARAMETERS) {
    ptrdiff_t i = 0;
    TILES(256, 6, 2)
    TILES(256, 4, 2)
    TILES(256, 1, 2)
}

HL_TARGET_AVX512 static void product_avx512(PRODUCT_PARAMETERS) {
    ptrdiff_t i = 0;
    if (n % 64 == 0) {
        TILES(512, 4, 4)
        TILES(512, 1, 4)
    } else if (n % 32 == 0) {
        TILES(512, 8, 2)
        TILES(512, 1, 2)
    } else {
        TILES(512, 8, 1)
        TILES(512, 1, 1)
    }
}

KERNELS(avx2, HL_TARGET_AVX2)
KERNELS(avx512, HL_TARGET_AVX512)
#endif

const hl_kernels *hl_kernels_chosen(void) {
#if HL_X86
    const hl_isa isa = hl_isa_chosen();
    if (isa == HL_AVX512) return &avx512;
    if (isa == HL_AVX2 && __builtin_cpu_supports("fma")) return &avx2;
#endif
    return &baseline;
}
