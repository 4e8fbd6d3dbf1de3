/* A policy: try each action in the model, and value where it leads by a solved graph. */
#ifndef HL_LOOKAHEAD_H
#define HL_LOOKAHEAD_H

#include "graph.h"

typedef struct {
    const hl_graph *graph;
    const double *values; /* [nodes] */
    int32_t steps;        /* for which each action is tried */
    int32_t blend;        /* how many nodes are smoothed into a value */
} hl_lookahead;

/* The value of each action at any state. */
void hl_lookahead_q_values(const hl_lookahead *policy, const double *state, double *q);

/* The discounted return that the model expects the policy to get in at most `*steps` steps.
 * Sets `*steps` to the number that it took. */
double hl_lookahead_rehearse(const hl_lookahead *policy, const double *start, int32_t *steps);

#endif
