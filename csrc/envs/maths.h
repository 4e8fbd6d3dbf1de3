/* Elementary functions and random draws for the simulators. The C library's do not vectorise and
 * differ between systems. These have no branches or tables, and give the same bits everywhere. */
#ifndef HL_ENVS_MATHS_H
#define HL_ENVS_MATHS_H

#include <math.h>
#include <string.h>

#include "isa.h"
#include "rng.h"

#define HL_PI 3.14159265358979323846

/* Adding this rounds a number to a whole one, which is left in the low bits of the sum. */
#define HL_ROUNDER 0x1.8p52

HL_KERNEL uint64_t hl_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

HL_KERNEL double hl_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

HL_KERNEL double hl_min(double a, double b) { return a < b ? a : b; }

HL_KERNEL double hl_max(double a, double b) { return a > b ? a : b; }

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

/* The logarithm of a positive normal number: x = 2^e m, and log m = 2 atanh((m - 1) / (m + 1)). */
HL_KERNEL double hl_log(double x) {
    static const double atanh_fit[] = {0.3333333333333335, 0.19999999999949752, 0.14285714312987743,
                                       0.1111110556739754, 0.09091444562630861, 0.07665860800278021,
                                       0.07308224842521702};
    /* The carry into the exponent leaves m between the square roots of 1/2 and 2. */
    const uint64_t biased = (hl_bits(x) + hl_bits(1) - hl_bits(0.7071067811865476)) >> 52;
    const double e = hl_from_bits(hl_bits(HL_ROUNDER) | biased) - (HL_ROUNDER + 1023);
    const double m = hl_from_bits(hl_bits(x) + hl_bits(1) - (biased << 52));
    const double s = (m - 1) / (m + 1);
    return e * 0.6931471805599453 + 2 * s * hl_series(s * s, atanh_fit);
}

/* Draws from [-spread, spread). */
HL_KERNEL double hl_draw_within(hl_rng *rng, double spread) {
    return (2 * hl_rng_uniform(rng) - 1) * spread;
}

/* Draws two independent standard normal numbers, by Box and Muller's method. */
HL_KERNEL void hl_draw_normals(hl_rng *rng, double normal[2]) {
    const double radius = sqrt(-2 * hl_log(1 - hl_rng_uniform(rng)));
    const hl_angle direction = hl_sincos(hl_draw_within(rng, HL_PI));
    normal[0] = radius * direction.cos;
    normal[1] = radius * direction.sin;
}

#endif
