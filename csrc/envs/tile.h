/* A tile: a few hundred copies of one environment, laid out for vector instructions and small
 * enough to stay in the first-level cache. A kernel resets or steps every copy in it. */
#ifndef HL_TILE_H
#define HL_TILE_H

#include <stddef.h>

#include "env.h"
#include "isa.h"

enum {
    HL_TILE = 256,             /* the most copies in a tile */
    HL_TILE_ROW = HL_TILE + 8, /* rows a power of two apart would compete for cache lines */
};

/* No two of the arrays overlap. */
typedef struct {
    int32_t count;
    size_t stride;             /* the distance between rows of `state` and of `rng` */
    const void *const *models; /* [count], if the copies' differ; kernels are then not used */
    double *state;             /* [state_dim][stride] */
    uint64_t *rng;             /* [4][stride] */
    void *obs;                 /* [count][obs_dim], in the observation space's type */
    uint8_t *mask;             /* [count][n_actions], for tasks that forbid actions */
    double *action;            /* [count], read by a step */
    double *reward;            /* [count], set by a step */
    double *terminated;        /* [count], 1 or 0, set by a step; narrower types vectorise badly */
} hl_tile;

typedef void hl_tile_kernel(const void *model, const hl_tile *tile);

typedef struct hl_kernels {
    hl_tile_kernel *reset, *step;
    int32_t cost; /* of a step, roughly, where mountain car's is 1 */
} hl_kernels;

/* Reads copy i's generator out of its rows. */
HL_KERNEL hl_rng hl_load_rng(const uint64_t *rows, size_t stride, size_t i) {
    return (hl_rng){{rows[i], rows[stride + i], rows[2 * stride + i], rows[3 * stride + i]}};
}

/* Writes it back. */
HL_KERNEL void hl_store_rng(uint64_t *rows, size_t stride, size_t i, const hl_rng *rng) {
    for (size_t word = 0; word < 4; word++) rows[word * stride + i] = rng->s[word];
}

#endif
