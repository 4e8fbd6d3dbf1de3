#include "kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#if HL_X86
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 HL_TARGET_AVX512
#define BF16 __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,avx512bf16")))
#endif

#define EACH(index, count) _Pragma("GCC unroll 8") for (ptrdiff_t index = 0; index < count; index++)

/* ---- Loops that the compiler vectorises ---- */

HL_KERNEL float multiply_add(bool fused, float a, float b, float c) {
    return fused ? fmaf(a, b, c) : a * b + c;
}

/* x times a cubic step from 0 to 1: close to GELU, with no exponential. */
HL_KERNEL void activate(bool fused, ptrdiff_t count, float *restrict values,
                        float *restrict slopes) {
    volatile float hidden = 2.5f; /* given a constant, GCC clips by masks, at twice the cost */
    const float edge = hidden;
    for (ptrdiff_t i = 0; i < count; i++) {
        const float t = hl_clip(values[i], -edge, edge), square = t * t;
        const float rise = multiply_add(fused, square, -0.016f, 0.3f);
        values[i] *= multiply_add(fused, t, rise, 0.5f);
        if (slopes)
            slopes[i] = multiply_add(fused, t, multiply_add(fused, square, -0.064f, 0.6f), 0.5f);
    }
}

HL_KERNEL void multiply(ptrdiff_t count, float *restrict values, const float *restrict factors) {
    for (ptrdiff_t i = 0; i < count; i++) values[i] *= factors[i];
}

/* Within 0.2% of 1 / sqrt(x), by a step of Newton's method, which beats a root and a division. */
HL_KERNEL float inverse_root(float x) {
    hl_single guess = {x};
    guess.bits = 0x5F3759DF - (guess.bits >> 1);
    return guess.value * (1.5f - 0.5f * x * guess.value * guess.value);
}

HL_KERNEL void adam(bool fused, ptrdiff_t count, float *restrict weights,
                    const float *restrict gradient, float *restrict mean, float *restrict square,
                    float rate, float keep) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const float g = gradient[i] + 1e-15f; /* keeps clear of subnormals, which are slow */
        mean[i] = multiply_add(fused, 0.1f, g - mean[i], mean[i]);
        square[i] = multiply_add(fused, 1 - HL_ADAM_MEMORY, g * g - square[i], square[i]);
        const float step = mean[i] * inverse_root(square[i] + 1e-12f);
        weights[i] = keep * multiply_add(fused, -rate, step, weights[i]);
    }
}

#define TRANSPOSE_PARAMETERS                                                                       \
    ptrdiff_t m, ptrdiff_t n, const float *from, ptrdiff_t down, const int32_t *chosen, float *to, \
        ptrdiff_t to_down

HL_KERNEL void transpose(TRANSPOSE_PARAMETERS) {
    ptrdiff_t i = 0;
    for (; i + 4 <= m; i += 4) {
        const float *rows[4];
        EACH (r, 4) rows[r] = from + (chosen ? chosen[i + r] : i + r) * down;
        ptrdiff_t j = 0;
#if HL_X86
        for (; j + 4 <= n; j += 4) {
            __m128 tile[4];
            EACH (r, 4) tile[r] = _mm_loadu_ps(rows[r] + j);
            _MM_TRANSPOSE4_PS(tile[0], tile[1], tile[2], tile[3]);
            EACH (r, 4) _mm_storeu_ps(to + (j + r) * to_down + i, tile[r]);
        }
#endif
        for (; j < n; j++)
            EACH (r, 4) to[j * to_down + i + r] = rows[r][j];
    }
    for (; i < m; i++) {
        const float *row = from + (chosen ? chosen[i] : i) * down;
        for (ptrdiff_t j = 0; j < n; j++) to[j * to_down + i] = row[j];
    }
}

#define LOOPS(isa, TARGET, fused)                                                                  \
    TARGET static void transpose_##isa(TRANSPOSE_PARAMETERS) {                                     \
        transpose(m, n, from, down, chosen, to, to_down);                                          \
    }                                                                                              \
    TARGET static void activate_##isa(ptrdiff_t count, float *values, float *slopes) {             \
        if (slopes) activate(fused, count, values, slopes);                                        \
        if (!slopes) activate(fused, count, values, NULL);                                         \
    }                                                                                              \
    TARGET static void multiply_##isa(ptrdiff_t count, float *values, const float *factors) {      \
        multiply(count, values, factors);                                                          \
    }                                                                                              \
    TARGET static void adam_##isa(ptrdiff_t count, float *weights, const float *gradient,          \
                                  float *mean, float *square, float rate, float keep) {            \
        adam(fused, count, weights, gradient, mean, square, rate, keep);                           \
    }
#define LOOPS_OF(isa) transpose_##isa, activate_##isa, multiply_##isa, adam_##isa

/* ---- Products ---- */

/* Works by tiles of up to 6 rows and WIDEST vectors, whose sums stay in registers. Tiles of 4 rows
 * are nearly as fast, and lower ones wait for their own last sums. */
#define PRODUCT(name, TARGET, vector, WIDEST, SPLAT, MULTIPLY_ADD)                                 \
    TARGET HL_KERNEL void name##_tile(const hl_product *p, ptrdiff_t i, ptrdiff_t j, int rows,     \
                                      int vectors) {                                               \
        const ptrdiff_t lanes = sizeof(vector) / sizeof(float), stride = p->stride;                \
        const float *a = p->a + i * p->down, *b = p->b + j;                                        \
        float *c = p->c + i * stride + j;                                                          \
        vector sums[6][WIDEST], right[WIDEST];                                                     \
        if (p->adds)                                                                               \
            EACH (r, rows)                                                                         \
                EACH (v, vectors) memcpy(&sums[r][v], c + r * stride + v * lanes, sizeof(vector)); \
        else                                                                                       \
            EACH (r, rows) {                                                                       \
                const vector start = SPLAT(p->biases ? p->biases[(i + r) * p->down] : 0);          \
                EACH (v, vectors) sums[r][v] = start;                                              \
            }                                                                                      \
        for (ptrdiff_t k = 0; k < p->k; k++) {                                                     \
            EACH (v, vectors) memcpy(&right[v], b + k * stride + v * lanes, sizeof(vector));       \
            EACH (r, rows) {                                                                       \
                const vector left = SPLAT(a[r * p->down + k * p->across]);                         \
                EACH (v, vectors) sums[r][v] = MULTIPLY_ADD(left, right[v], sums[r][v]);           \
            }                                                                                      \
        }                                                                                          \
        EACH (r, rows)                                                                             \
            EACH (v, vectors) memcpy(c + r * stride + v * lanes, &sums[r][v], sizeof(vector));     \
    }                                                                                              \
    TARGET HL_KERNEL void name##_band(const hl_product *p, ptrdiff_t i, int rows) {                \
        const ptrdiff_t lanes = sizeof(vector) / sizeof(float);                                    \
        ptrdiff_t j = 0;                                                                           \
        for (; j + WIDEST * lanes <= p->n; j += WIDEST * lanes)                                    \
            name##_tile(p, i, j, rows, WIDEST);                                                    \
        if (WIDEST * lanes <= HL_LANES) return;                                                    \
        if (p->n & 2 * lanes) name##_tile(p, i, j, rows, 2);                                       \
        if (p->n & lanes) name##_tile(p, i, p->n - lanes, rows, 1);                                \
    }                                                                                              \
    TARGET static void name(const hl_product *given) {                                             \
        const hl_product p = *given;                                                               \
        ptrdiff_t i = 0;                                                                           \
        for (; p.m - i >= 6 && p.m - i != 8 && p.m - i != 9; i += 6) name##_band(&p, i, 6);        \
        for (; p.m - i >= 4; i += 4) name##_band(&p, i, 4);                                        \
        for (; p.m - i >= 2; i += 2) name##_band(&p, i, 2);                                        \
        if (i < p.m) name##_band(&p, i, 1);                                                        \
    }

#if defined(__GNUC__)
typedef float four __attribute__((vector_size(16)));
#define MULTIPLY_ADD_FOUR(a, b, c) (a * b + c)
#define SPLAT_FOUR(x) ((four){x, x, x, x})
#else
typedef struct {
    float at[4];
} four;
HL_KERNEL four MULTIPLY_ADD_FOUR(four a, four b, four c) {
    for (int i = 0; i < 4; i++) c.at[i] += a.at[i] * b.at[i];
    return c;
}
#define SPLAT_FOUR(x) ((four){{x, x, x, x}})
#endif

LOOPS(baseline, , false)
PRODUCT(product_baseline, , four, 2, SPLAT_FOUR, MULTIPLY_ADD_FOUR)
static const hl_kernels baseline = {HL_BASELINE, product_baseline, NULL, NULL, LOOPS_OF(baseline)};

#if HL_X86
LOOPS(avx2, AVX2, true)
PRODUCT(product_avx2, AVX2, __m256, 2, _mm256_set1_ps, _mm256_fmadd_ps)
static const hl_kernels avx2 = {HL_AVX2, product_avx2, NULL, NULL, LOOPS_OF(avx2)};

LOOPS(avx512, AVX512, true)
PRODUCT(product_avx512, AVX512, __m512, 4, _mm512_set1_ps, _mm512_fmadd_ps)
static const hl_kernels avx512 = {HL_AVX512, product_avx512, NULL, NULL, LOOPS_OF(avx512)};

AVX512 static void pair(ptrdiff_t m, ptrdiff_t n, const float *from, float *to) {
    const __m512i half = _mm512_set1_epi32(0x8000);
    for (ptrdiff_t i = 0; i < m; i++, from += 2 * n, to += n)
        for (ptrdiff_t j = 0; j < n; j += HL_LANES) {
            const __m512i low = _mm512_add_epi32(_mm512_loadu_si512(from + j), half);
            const __m512i high = _mm512_add_epi32(_mm512_loadu_si512(from + n + j), half);
            _mm512_storeu_si512(
                to + j, _mm512_mask_blend_epi16(0xAAAAAAAA, _mm512_srli_epi32(low, 16), high));
        }
}

#define MULTIPLY_ADD_PAIRS(a, b, c) _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b)
PRODUCT(product_bf16, BF16, __m512, 4, _mm512_set1_ps, MULTIPLY_ADD_PAIRS)
static const hl_kernels bf16 = {HL_AVX512, product_avx512, pair, product_bf16, LOOPS_OF(avx512)};

/* Intel's cores have the instruction too, but run it no faster than two of float32. */
static bool bf16_wanted(void) {
    const char *named = getenv("HOLLER_ISA");
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd") &&
           !(named && strcmp(named, hl_isa_name(HL_AVX512)) == 0);
}
#endif

const hl_kernels *hl_kernels_chosen(void) {
#if HL_X86
    const hl_isa isa = hl_isa_chosen();
    if (isa == HL_AVX512) return bf16_wanted() ? &bf16 : &avx512;
    if (isa == HL_AVX2 && __builtin_cpu_supports("fma")) return &avx2;
#endif
    return &baseline;
}

void hl_to_columns(const hl_kernels *run, ptrdiff_t rows, ptrdiff_t n, const float *from,
                   const int32_t *chosen, hl_column *columns) {
    if (rows < HL_BLOCK) memset(columns, 0, n * sizeof *columns);
    run->transpose(rows, n, from, n, chosen, (float *)columns, HL_BLOCK);
}

void hl_to_rows(const hl_kernels *run, ptrdiff_t rows, ptrdiff_t n, const hl_column *columns,
                float *to) {
    run->transpose(n, rows, (const float *)columns, HL_BLOCK, NULL, to, n);
}
