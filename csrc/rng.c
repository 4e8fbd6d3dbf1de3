#include "rng.h"

enum { POOL = 4 };

/* Hashes one word, and moves the multiplier on so that no two words are hashed alike. */
static uint32_t scramble(uint32_t word, uint32_t *multiplier, uint32_t step) {
    word ^= *multiplier;
    *multiplier *= step;
    word *= *multiplier;
    return word ^ word >> 16;
}

void hl_rng_seed(hl_rng *rng, uint32_t seed) {
    uint32_t pool[POOL] = {seed}, in = 0x43b0d7e5, out = 0x8b51f9dd;
    for (int i = 0; i < POOL; i++) pool[i] = scramble(pool[i], &in, 0x931e8875);
    for (int from = 0; from < POOL; from++)
        for (int to = 0; to < POOL; to++) {
            if (from == to) continue;
            const uint32_t mixed =
                0xca01f9dd * pool[to] - 0x4973f715 * scramble(pool[from], &in, 0x931e8875);
            pool[to] = mixed ^ mixed >> 16;
        }
    for (int i = 0; i < 4; i++) {
        const uint64_t low = scramble(pool[2 * i % POOL], &out, 0x58f38ded);
        const uint64_t high = scramble(pool[(2 * i + 1) % POOL], &out, 0x58f38ded);
        rng->s[i] = high << 32 | low;
    }
}
