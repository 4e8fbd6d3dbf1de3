/* Networks work on blocks of rows, held as one column for each variable. Every inner loop then runs
 * down a column, and fills whole vectors however few the variables are. */
#ifndef HL_COLUMNS_H
#define HL_COLUMNS_H

#include <stddef.h>
#include <stdint.h>

#include "isa.h"
#include "rng.h"

enum { HL_BLOCK = 64 }; /* rows; more would push a layer of 128 units out of the first cache */

typedef struct {
    _Alignas(64) float at[HL_BLOCK];
} hl_column;

/* The passes must be independent. */
#define HL_EACH_ROW(r) HL_INDEPENDENT for (ptrdiff_t r = 0; r < HL_BLOCK; r++)

/* Compiles the HL_KERNEL `name` for each hl_isa, and lists the results in that order. */
#define HL_COMPILE(name, parameters, arguments)                                                    \
    static void name##_baseline parameters { name arguments; }                                     \
    HL_TARGET_AVX2 static void name##_avx2 parameters { name arguments; }                          \
    HL_TARGET_AVX512 static void name##_avx512 parameters { name arguments; }
#define HL_VERSIONS(name) {name##_baseline, name##_avx2, name##_avx512}

/* Unlike the C library's functions, these vectorise. */

typedef union {
    float value;
    uint32_t bits;
} hl_single;

HL_KERNEL float hl_clip(float x, float low, float high) {
    x = x > low ? x : low; /* NaN goes to low */
    return x < high ? x : high;
}

/* Within 1e-5 of exp(x), relatively, with x held within ±30. */
HL_KERNEL float hl_exp(float x) {
    const float rounder = 0x1.8p23f; /* a sum with it is whole, and shows in the low bits */
    x = hl_clip(x, -30, 30);
    const hl_single twos = {x * 1.44269504f + rounder};
    x -= (twos.value - rounder) * 0.69314718f;
    hl_single power = {1 + x * (1 + x * (0.5f + x * (1 / 6.f + x * (1 / 24.f + x * (1 / 120.f)))))};
    power.bits += twos.bits << 23;
    return power.value;
}

/* Within 1e-5 of log(x), for x of 1 or more. */
HL_KERNEL float hl_log(float x) {
    hl_single rest = {x};
    const float twos = (float)((int32_t)(rest.bits >> 23) - 127);
    rest.bits = (rest.bits & 0x7FFFFF) | 127u << 23;
    const float s = (rest.value - 1) / (rest.value + 1), q = s * s;
    return twos * 0.69314718f +
           s * (2 + q * (2 / 3.f + q * (2 / 5.f + q * (2 / 7.f + q * (2 / 9.f)))));
}

HL_KERNEL float hl_chance(float log_odds) { return 1 / (1 + hl_exp(-log_odds)); }

/* A generator for each row: xoshiro128++. */
typedef struct {
    _Alignas(64) uint32_t s[4][HL_BLOCK];
} hl_dice;

static inline void hl_dice_seed(hl_dice *dice, hl_rng *rng) {
    for (int i = 0; i < 4; i++)
        for (int r = 0; r < HL_BLOCK; r++) dice->s[i][r] = (uint32_t)(hl_rng_next(rng) >> 32);
}

HL_KERNEL uint32_t hl_dice_next(hl_dice *dice, ptrdiff_t r) {
    const uint32_t a = dice->s[0][r], b = dice->s[1][r];
    const uint32_t c = dice->s[2][r] ^ a, d = dice->s[3][r] ^ b, sum = a + dice->s[3][r];
    dice->s[0][r] = a ^ d;
    dice->s[1][r] = b ^ c;
    dice->s[2][r] = c ^ b << 9;
    dice->s[3][r] = d << 11 | d >> 21;
    return (sum << 7 | sum >> 25) + a;
}

/* Draws from [0, 1). */
HL_KERNEL float hl_dice_uniform(hl_dice *dice, ptrdiff_t r) {
    return (float)(int32_t)(hl_dice_next(dice, r) >> 8) * 0x1p-24f;
}

/* Close to a standard normal draw, but within ±3.5: the sum of four random bytes. */
HL_KERNEL float hl_bell(uint32_t bits) {
    bits = (bits & 0xFF00FF) + (bits >> 8 & 0xFF00FF);
    return (float)((int32_t)((bits & 0xFFFF) + (bits >> 16)) - 2 * 0xFF) * (1.7320508f / 0x100);
}

static inline float hl_rng_bell(hl_rng *rng) { return hl_bell((uint32_t)hl_rng_next(rng)); }

#endif
