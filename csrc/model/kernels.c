#include "kernels.h"

#include <math.h>
#include <string.h>

#if HL_X86
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 HL_TARGET_AVX512
#endif

#define EACH(index, count)                                                                         \
    _Pragma("GCC unroll 16") for (ptrdiff_t index = 0; index < count; index++)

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

#define LOOPS(isa, TARGET, fused)                                                                  \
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

/* ---- Transposes ---- */

#define TRANSPOSE_PARAMETERS                                                                       \
    ptrdiff_t m, ptrdiff_t n, const float *from, ptrdiff_t down, const int32_t *chosen, float *to, \
        ptrdiff_t to_down
#define TRANSPOSE_ARGUMENTS m, n, from, down, chosen, to, to_down
#define ROW(i) (from + (chosen ? chosen[i] : (i)) * down)

/* Does the rows from i on. */
HL_KERNEL void transpose_singly(ptrdiff_t i, TRANSPOSE_PARAMETERS) {
    for (; i + 4 <= m; i += 4)
        for (ptrdiff_t j = 0; j < n; j++)
            EACH (r, 4) to[j * to_down + i + r] = ROW(i + r)[j];
    for (; i < m; i++)
        for (ptrdiff_t j = 0; j < n; j++) to[j * to_down + i] = ROW(i)[j];
}

#if HL_X86
/* Four numbers from every fourth row. */
#define QUADS_128(rows, j) _mm_loadu_ps((rows)[0] + j)
#define QUADS_256(rows, j)                                                                         \
    _mm256_insertf128_ps(_mm256_castps128_ps256(QUADS_128(rows, j)), QUADS_128(rows + 4, j), 1)
#define QUADS_512(rows, j)                                                                         \
    _mm512_insertf32x8(_mm512_castps256_ps512(QUADS_256(rows, j)), QUADS_256(rows + 8, j), 1)

/* By tiles of four numbers from as many rows as a vector has lanes. The last tiles may overlap.
 * Returns the first row that is left. */
#define TRANSPOSE(BITS, TARGET, mm)                                                                \
    TARGET HL_KERNEL ptrdiff_t transpose_##BITS(ptrdiff_t i, TRANSPOSE_PARAMETERS) {               \
        for (; n >= 4 && i + BITS / 32 <= m; i += BITS / 32) {                                     \
            const float *rows[BITS / 32];                                                          \
            EACH (r, BITS / 32) rows[r] = ROW(i + r);                                              \
            for (ptrdiff_t next = 0; next < n; next += 4) {                                        \
                const ptrdiff_t j = next < n - 4 ? next : n - 4;                                   \
                __m##BITS in[4];                                                                   \
                EACH (r, 4) in[r] = QUADS_##BITS(rows + r, j);                                     \
                const __m##BITS a = mm##_unpacklo_ps(in[0], in[1]),                                \
                                b = mm##_unpacklo_ps(in[2], in[3]);                                \
                const __m##BITS c = mm##_unpackhi_ps(in[0], in[1]),                                \
                                d = mm##_unpackhi_ps(in[2], in[3]);                                \
                float *out = to + j * to_down + i;                                                 \
                mm##_storeu_ps(out, mm##_shuffle_ps(a, b, 0x44));                                  \
                mm##_storeu_ps(out + to_down, mm##_shuffle_ps(a, b, 0xEE));                        \
                mm##_storeu_ps(out + 2 * to_down, mm##_shuffle_ps(c, d, 0x44));                    \
                mm##_storeu_ps(out + 3 * to_down, mm##_shuffle_ps(c, d, 0xEE));                    \
            }                                                                                      \
        }                                                                                          \
        return i;                                                                                  \
    }
TRANSPOSE(128, , _mm)
TRANSPOSE(256, AVX2, _mm256)
TRANSPOSE(512, AVX512, _mm512)

AVX2 static void transpose_avx2(TRANSPOSE_PARAMETERS) {
    const ptrdiff_t i = transpose_256(0, TRANSPOSE_ARGUMENTS);
    transpose_singly(transpose_128(i, TRANSPOSE_ARGUMENTS), TRANSPOSE_ARGUMENTS);
}

AVX512 static void transpose_avx512(TRANSPOSE_PARAMETERS) {
    const ptrdiff_t i = transpose_512(0, TRANSPOSE_ARGUMENTS);
    transpose_singly(transpose_128(i, TRANSPOSE_ARGUMENTS), TRANSPOSE_ARGUMENTS);
}
#endif

static void transpose_baseline(TRANSPOSE_PARAMETERS) { transpose_singly(0, TRANSPOSE_ARGUMENTS); }

/* ---- Products ---- */

/* Works by tiles of up to 6 rows and WIDEST vectors, whose sums stay in registers. The rows are
 * shared out evenly, since a low tile waits for its own last sums. BEGIN and END turn what a sum is
 * added to into its first and its last value. */
#define PRODUCT(name, TARGET, vector, WIDEST, SPLAT, MULTIPLY_ADD, BEGIN, END)                     \
    TARGET HL_KERNEL vector name##_base(const hl_product *p, ptrdiff_t i, ptrdiff_t j) {           \
        vector base = SPLAT(p->biases ? p->biases[i * p->down] : 0);                               \
        if (p->adds) memcpy(&base, p->c + i * p->stride + j, sizeof base);                         \
        return base;                                                                               \
    }                                                                                              \
    TARGET HL_KERNEL void name##_tile(const hl_product *p, ptrdiff_t i, ptrdiff_t j, int rows,     \
                                      int vectors) {                                               \
        const ptrdiff_t lanes = sizeof(vector) / sizeof(float), stride = p->stride;                \
        const float *a = p->a + i * p->down, *b = p->b + j;                                        \
        vector sums[6][WIDEST], right[WIDEST];                                                     \
        EACH (r, rows)                                                                             \
            EACH (v, vectors) sums[r][v] = BEGIN(name##_base(p, i + r, j + v * lanes));            \
        for (ptrdiff_t k = 0; k < p->k; k++) {                                                     \
            EACH (v, vectors) memcpy(&right[v], b + k * stride + v * lanes, sizeof(vector));       \
            EACH (r, rows) {                                                                       \
                const vector left = SPLAT(a[r * p->down + k * p->across]);                         \
                EACH (v, vectors) sums[r][v] = MULTIPLY_ADD(left, right[v], sums[r][v]);           \
            }                                                                                      \
        }                                                                                          \
        EACH (r, rows)                                                                             \
            EACH (v, vectors) {                                                                    \
                const vector sum = END(sums[r][v], name##_base(p, i + r, j + v * lanes));          \
                memcpy(p->c + (i + r) * stride + j + v * lanes, &sum, sizeof sum);                 \
            }                                                                                      \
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
        for (ptrdiff_t i = 0, bands = (p.m + 5) / 6, rows; bands; bands--, i += rows) {            \
            rows = p.m - i > 5 * bands ? 6 : (p.m - i) / bands;                                    \
            if (rows == 6) name##_band(&p, i, 6);                                                  \
            if (rows == 5) name##_band(&p, i, 5);                                                  \
            if (rows == 4) name##_band(&p, i, 4);                                                  \
            if (rows == 3) name##_band(&p, i, 3);                                                  \
            if (rows == 2) name##_band(&p, i, 2);                                                  \
            if (rows == 1) name##_band(&p, i, 1);                                                  \
        }                                                                                          \
    }

#define FROM_BASE(base) base
#define AS_SUMMED(sum, base) sum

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
PRODUCT(product_baseline, , four, 2, SPLAT_FOUR, MULTIPLY_ADD_FOUR, FROM_BASE, AS_SUMMED)
static const hl_kernels baseline = {"baseline", HL_BASELINE, product_baseline,
                                    NULL,       NULL,        LOOPS_OF(baseline)};

#if HL_X86
LOOPS(avx2, AVX2, true)
PRODUCT(product_avx2, AVX2, __m256, 2, _mm256_set1_ps, _mm256_fmadd_ps, FROM_BASE, AS_SUMMED)
static const hl_kernels avx2 = {"avx2", HL_AVX2, product_avx2, NULL, NULL, LOOPS_OF(avx2)};

#define LEVELS 4095.0f /* of each sign, so that 128 products add up within an int32 */

/* The count is a multiple of 32. */
AVX2 static float largest_size(ptrdiff_t count, const float *values) {
    const __m256 sign = _mm256_set1_ps(-0.0f);
    __m256 most[4] = {_mm256_set1_ps(1e-15f)}; /* so that a product of units is not subnormal */
    for (ptrdiff_t i = 0; i < count; i += 32)
        EACH (v, 4)
            most[v] =
                _mm256_max_ps(_mm256_andnot_ps(sign, _mm256_loadu_ps(values + i + 8 * v)), most[v]);
    __m256 all = _mm256_max_ps(_mm256_max_ps(most[0], most[1]), _mm256_max_ps(most[2], most[3]));
    all = _mm256_max_ps(all, _mm256_permute2f128_ps(all, all, 1));
    all = _mm256_max_ps(all, _mm256_permute_ps(all, 0x4E));
    return _mm256_max_ps(all, _mm256_permute_ps(all, 0xB1))[0];
}

AVX2 static float pair_int16(ptrdiff_t m, ptrdiff_t n, const float *from, float *to) {
    const float unit = largest_size(2 * m * n, from) / LEVELS;
    const __m256 gain = _mm256_set1_ps(1 / unit);
    for (ptrdiff_t i = 0; i < m; i++, from += 2 * n, to += n)
        for (ptrdiff_t j = 0; j < n; j += 8) {
            const __m256i low = _mm256_cvtps_epi32(gain * _mm256_loadu_ps(from + j));
            const __m256i high = _mm256_cvtps_epi32(gain * _mm256_loadu_ps(from + n + j));
            _mm256_storeu_ps(to + j,
                             (__m256)_mm256_blend_epi16(low, _mm256_slli_epi32(high, 16), 0xAA));
        }
    return unit;
}

typedef uint32_t words __attribute__((vector_size(32)));

AVX2 HL_KERNEL words multiply_add_int16(words a, words b, words c) {
    c += (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(c)); /* or GCC makes all the products first, and runs out of registers */
    return c;
}

#define SPLAT_BITS(x) (words) _mm256_set1_ps(x)
#define FROM_ZERO(base) ((words){0})
#define IN_UNITS(sum, base)                                                                        \
    (words) _mm256_fmadd_ps(_mm256_cvtepi32_ps((__m256i)sum), _mm256_set1_ps(p->unit), (__m256)base)
PRODUCT(product_int16, AVX2, words, 2, SPLAT_BITS, multiply_add_int16, FROM_ZERO, IN_UNITS)
static const hl_kernels int16 = {"avx2 with int16", HL_AVX2,       product_avx2,
                                 pair_int16,        product_int16, LOOPS_OF(avx2)};

LOOPS(avx512, AVX512, true)
PRODUCT(product_avx512, AVX512, __m512, 4, _mm512_set1_ps, _mm512_fmadd_ps, FROM_BASE, AS_SUMMED)
static const hl_kernels avx512 = {"avx512", HL_AVX512, product_avx512,
                                  NULL,     NULL,      LOOPS_OF(avx512)};
#endif

#if HL_X86 && (__GNUC__ >= 10 || __clang_major__ >= 14) /* older ones lack bfloat16 */
#define BF16 __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,avx512bf16")))

AVX512 static float pair_bf16(ptrdiff_t m, ptrdiff_t n, const float *from, float *to) {
    const __m512i half = _mm512_set1_epi32(0x8000);
    for (ptrdiff_t i = 0; i < m; i++, from += 2 * n, to += n)
        for (ptrdiff_t j = 0; j < n; j += HL_LANES) {
            const __m512i low = _mm512_add_epi32(_mm512_loadu_si512(from + j), half);
            const __m512i high = _mm512_add_epi32(_mm512_loadu_si512(from + n + j), half);
            _mm512_storeu_si512(
                to + j, _mm512_mask_blend_epi16(0xAAAAAAAA, _mm512_srli_epi32(low, 16), high));
        }
    return 1;
}

#define MULTIPLY_ADD_PAIRS(a, b, c) _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b)
PRODUCT(product_bf16, BF16, __m512, 4, _mm512_set1_ps, MULTIPLY_ADD_PAIRS, FROM_BASE, AS_SUMMED)
static const hl_kernels bf16 = {"avx512 with bfloat16", HL_AVX512,       product_avx512, pair_bf16,
                                product_bf16,           LOOPS_OF(avx512)};
#endif

const hl_kernels *hl_kernels_chosen(void) {
#if HL_X86
    const hl_isa isa = hl_isa_chosen();
    const bool rough = hl_isa_named() == HL_ISA_COUNT;
#ifdef BF16 /* Intel's cores have the instruction too, but run it no faster than two of float32 */
    if (isa == HL_AVX512 && rough && __builtin_cpu_supports("avx512bf16") &&
        __builtin_cpu_is("amd"))
        return &bf16;
#endif
    if (isa == HL_AVX512) return &avx512;
    if (isa == HL_AVX2 && __builtin_cpu_supports("fma")) return rough ? &int16 : &avx2;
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
