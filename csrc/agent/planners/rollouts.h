/* A policy followed inside the model. */
#ifndef HL_ROLLOUTS_H
#define HL_ROLLOUTS_H

#include "policy.h"

/* Rollouts in the model. Each block of HL_BLOCK of them follows one member, and one that ends goes
 * on from a random start. */
typedef struct {
    int32_t count, length, hold; /* count is a multiple of HL_BLOCK */
    bool greedy;
    int32_t n_starts;
    const float *starts; /* [n_starts][dim] */
    float *states;       /* [length + 1][count][dim], of which the first are given */
    float *choices;      /* [length][count][parts + 2]: the draw, its log chance, and a spare */
    float *outcomes;     /* [length][hold][count][2 * dim + features] */
    int32_t *lasted;     /* [length][count]: the steps before one that ended, or else hold */
    float *excess;       /* [length][count], zero at first */
    float *doubt;        /* [length][count]: how far another member differs on the first step */
} hl_rollouts;

void hl_imagine(const hl_policy *policy, const hl_ensemble *model, hl_rng *rng, hl_rollouts *out);

#endif
