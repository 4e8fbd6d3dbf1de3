/* NumPy's default generator, PCG64, so that a twin draws the very starts that Gymnasium draws.
 *
 * NumPy seeds it from the four words that seed an hl_rng: a 128-bit start and a 128-bit stream.
 * A twin draws nothing but starts, so it reads its hl_rng in that way and moves the start on. */
#ifndef HL_ENVS_PCG_H
#define HL_ENVS_PCG_H

#include "maths.h"

typedef struct {
    uint64_t high, low;
} hl_u128;

typedef struct {
    hl_u128 state, increment;
} hl_pcg;

/* Out of the compiler's sight, which would turn each product with it into dozens of shifts. */
extern const hl_u128 hl_pcg_multiplier;

HL_KERNEL hl_u128 hl_add128(hl_u128 a, hl_u128 b) {
    const uint64_t low = a.low + b.low;
    return (hl_u128){a.high + b.high + (low < b.low), low};
}

/* The high word of a product, from 32-bit halves, which vector instructions can multiply. */
HL_KERNEL uint64_t hl_high_product(uint64_t a, uint64_t b) {
    const uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    const uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    return a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint32_t)middle) >> 32);
}

HL_KERNEL void hl_pcg_advance(hl_pcg *pcg) {
    const hl_u128 a = pcg->state, b = hl_pcg_multiplier;
    const hl_u128 product = {a.high * b.low + a.low * b.high + hl_high_product(a.low, b.low),
                             a.low * b.low};
    pcg->state = hl_add128(product, pcg->increment);
}

/* The next number of `numpy.random.Generator.random`. */
HL_KERNEL double hl_pcg_random(hl_pcg *pcg) {
    hl_pcg_advance(pcg);
    const uint64_t folded = pcg->state.high ^ pcg->state.low, turn = pcg->state.high >> 58;
    const uint64_t bits = folded >> turn | folded << ((64 - turn) & 63);
    const double first_52 = hl_from_bits(bits >> 12 | hl_bits(1)) - 1;
    return first_52 + hl_from_bits((0 - (bits >> 11 & 1)) & hl_bits(0x1p-53));
}

/* Draws `count` numbers from [0, 1). */
HL_KERNEL void hl_draw_as_numpy(hl_rng *rng, int count, double *out) {
    uint64_t *s = rng->s;
    const hl_u128 increment = {s[2] << 1 | s[3] >> 63, s[3] << 1 | 1};
    hl_pcg pcg = {hl_add128((hl_u128){s[0], s[1]}, increment), increment};
    hl_pcg_advance(&pcg);

    hl_u128 before_last = pcg.state;
#ifdef __clang__
#pragma unroll /* or the loop over copies, around this one, is not vectorised */
#endif
    for (int i = 0; i < count; i++) {
        before_last = pcg.state;
        out[i] = hl_pcg_random(&pcg);
    }
    /* Keep the start that seeding would turn into the present state. */
    s[0] = before_last.high - increment.high - (before_last.low < increment.low);
    s[1] = before_last.low - increment.low;
}

#endif
