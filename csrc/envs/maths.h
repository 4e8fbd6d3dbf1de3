/* Elementary functions and random draws for the simulators. The C library's do not vectorise and
 * differ between systems. These have no branches or tables, and give the same bits everywhere. */
#ifndef HL_ENVS_MATHS_H
#define HL_ENVS_MATHS_H

#include <math.h>

#include "bits.h"
#include "rng.h"

#define HL_PI 3.14159265358979323846

/* Adding this rounds a number to a whole one, which is left in the low bits of the sum. */
#define HL_ROUNDER 0x1.8p52

HL_KERNEL double hl_clip(double x, double low, double high) { return hl_min(hl_max(x, low), high); }

/* Rounds to float32's precision. GCC 12.2 drops neighbouring round trips unless it is volatile. */
HL_KERNEL double hl_single(double x) {
    const volatile float rounded = (float)x;
    return rounded;
}

/* The same angle, between -pi and pi. */
HL_KERNEL double hl_wrap(double angle) {
    const double turns = (angle * (0.5 / HL_PI) + HL_ROUNDER) - HL_ROUNDER;
    return angle - turns * (2 * HL_PI);
}

/* 1 + c[0] z + ... + c[6] z^7, in Estrin's order, whose chain of dependent operations is short. */
HL_KERNEL double hl_series(double z, const double c[7]) {
    const double z2 = z * z;
    return ((1 + c[0] * z) + (c[1] + c[2] * z) * z2) +
           ((c[3] + c[4] * z) + (c[5] + c[6] * z) * z2) * (z2 * z2);
}

typedef struct {
    double sin, cos;
} hl_angle;

/* Sine and cosine to 1e-14, by Chebyshev fits on the half turn about the nearest multiple of pi. */
HL_KERNEL hl_angle hl_sincos(double x) {
    static const double sine[] = {-0.1666666666666665,     0.008333333333325928,
                                  -0.00019841269836466636, 2.7557318055221206e-06,
                                  -2.505197288121006e-08,  1.6050970646122487e-10,
                                  -7.408031343670488e-13};
    static const double cosine[] = {-0.49999999999999684,    0.041666666666541154,
                                    -0.0013888888880747268,  2.4801585320308506e-05,
                                    -2.7557089482336175e-07, 2.0863065339130052e-09,
                                    -1.106495063437273e-11};
    const double rounded = x * (1 / HL_PI) + HL_ROUNDER, half_turns = rounded - HL_ROUNDER;
    const uint64_t sign = hl_bits(rounded) << 63;
    /* Pi in two parts, the first so short that its product is exact. */
    const double r = (x - half_turns * 0x1.921fb4p1) - half_turns * 1.5099579909783765e-07;
    return (hl_angle){hl_from_bits(hl_bits(r * hl_series(r * r, sine)) ^ sign),
                      hl_from_bits(hl_bits(hl_series(r * r, cosine)) ^ sign)};
}

/* Draws from [-spread, spread). */
HL_KERNEL double hl_draw_within(hl_rng *rng, double spread) {
    return (2 * hl_rng_uniform(rng) - 1) * spread;
}

/* Noise needs no more than float32, in which a vector holds twice as many and the series are half
 * as long. */

typedef union {
    float value;
    uint32_t bits;
} hl_float;

/* The logarithm of n / 2^31, for n > 0: that is 2^e m, and log m = 2 atanh((m - 1) / (m + 1)). */
HL_KERNEL float hl_log_share(int32_t n) {
    const hl_float x = {(float)n}, one = {1}, root_half = {0.70710678f};
    /* The carry into the exponent leaves m between the square roots of 1/2 and 2. */
    const uint32_t biased = (x.bits + one.bits - root_half.bits) >> 23;
    const hl_float m = {.bits = x.bits + one.bits - (biased << 23)};
    const float e = (float)((int32_t)biased - (127 + 31));
    const float s = (m.value - 1) / (m.value + 1), z = s * s;
    return e * 0.69314718f + s * (2.0000002f + z * (0.66652264f + z * 0.4129502f));
}

/* Draws two independent standard normal numbers, by Box and Muller's method. Half of one draw gives
 * the radius, up to 6.5, and half the direction: a half turn, and a bit for which half. */
HL_KERNEL void hl_draw_normals(hl_rng *rng, double normal[2]) {
    const uint64_t drawn = hl_rng_next(rng);
    const uint32_t high = (uint32_t)(drawn >> 32), low = (uint32_t)drawn;
    hl_float radius = {sqrtf(-2 * hl_log_share((int32_t)(high >> 1 | 1)))};
    radius.bits ^= high << 31;
    const float x = (float)(int32_t)low * (float)(HL_PI / 0x1p32), z = x * x, z2 = z * z;
    const float sine =
        (1 - 0.16666658f * z) + (0.00833305f - 1.9809017e-4f * z + 2.6051076e-6f * z2) * z2;
    const float cosine =
        (1 - 0.49999905f * z) + (0.04166357f - 1.385363e-3f * z + 2.3152417e-5f * z2) * z2;
    normal[0] = radius.value * cosine;
    normal[1] = radius.value * x * sine;
}

#endif
