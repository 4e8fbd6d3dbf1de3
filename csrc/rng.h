/* The random generator that each environment copy and each agent owns: xoshiro256++. */
#ifndef HL_RNG_H
#define HL_RNG_H

#include <stdint.h>

typedef struct {
    uint64_t s[4];
} hl_rng;

/* Sets the state to NumPy's SeedSequence(seed).generate_state(4, uint64), so that an episode
 * seeded here equals one seeded by `env.reset(seed=seed)`. */
void hl_rng_seed(hl_rng *rng, uint32_t seed);

static inline uint64_t hl_rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }

/* Draws 64 random bits. */
static inline uint64_t hl_rng_next(hl_rng *rng) {
    uint64_t *s = rng->s;
    const uint64_t result = hl_rotate(s[0] + s[3], 23) + s[0], shifted = s[1] << 17;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = hl_rotate(s[3], 45);
    return result;
}

/* Draws from [0, 1). Filling a mantissa vectorises, where converting an integer does not. */
static inline double hl_rng_uniform(hl_rng *rng) {
    const union {
        uint64_t bits;
        double value;
    } from_one_to_two = {hl_rng_next(rng) >> 12 | UINT64_C(0x3FF) << 52};
    return from_one_to_two.value - 1.0;
}

/* Draws an integer from 0 to count - 1. */
static inline int32_t hl_rng_below(hl_rng *rng, int32_t count) {
    return (int32_t)((hl_rng_next(rng) >> 32) * (uint64_t)count >> 32);
}

#endif
