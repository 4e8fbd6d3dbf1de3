/* A policy followed inside the model. */
#ifndef HL_ROLLOUTS_H
#define HL_ROLLOUTS_H

#include "policy.h"

/* Each block of HL_BLOCK rollouts follows one member, by random draws that depend on nothing but
 * the seed and the block's place. A rollout that ends goes on from a random start. */
typedef struct {
    int32_t count, length, hold; /* count is a multiple of HL_BLOCK */
    bool greedy;
    uint32_t seed;
    float most_doubt; /* past which a rollout is lost, and goes on like one that ended */
    int32_t n_starts;
    const float *starts; /* [n_starts][dim] */
    float *states;       /* [length + 1][count][dim], of which the first are given */
    float *choices;      /* [length][count][parts + 2]: the draw, its log chance, and a spare */
    float *outcomes;     /* [length][hold][count][2 * dim + features] */
    int32_t *lasted;     /* [length][count]: the steps before one that ended, or else hold */
    float *excess;       /* [length][count]: how far states were clipped */
    float *doubt; /* [length][count], or NULL: how far the next member's changes differ on the first
                     step, as the root of the mean square, in usual changes */
} hl_rollouts;

enum { HL_IMAGINE_ROOM = HL_MAX_MEMBERS + 1 };

/* Fills `blocks` of the blocks, from `first` on, alike on any number of threads. It runs networks
 * as hl_network_rough does, in the room of HL_IMAGINE_ROOM pairs. */
void hl_imagine(const hl_policy *policy, const hl_ensemble *model, const hl_rollouts *out,
                int32_t first, int32_t blocks, int32_t threads, hl_pairs *room);

#endif
