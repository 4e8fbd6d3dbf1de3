/* Interpolation between scattered points. */
#ifndef HL_BLEND_H
#define HL_BLEND_H

#include "model/dynamics.h"

enum { HL_MAX_BLEND = 64 };

typedef struct {
    int32_t count;   /* the most points to use */
    double radius;   /* use only points this near, unless there is none */
    double softness; /* near 0, a place at a point takes that point alone; at 1 it is smoothed */
} hl_blending;

typedef struct {
    int32_t index;
    float weight;
} hl_share;

/* Writes blending->count shares of the points of a non-empty tree, whose blend stands for `place`.
 *
 * The weights are never negative and sum to 1, so value iteration on them converges. Where the
 * neighbours surround the place, their weighted mean is nearly the place itself, so that a move
 * far smaller than the spacing of the points still changes the blend as it should. */
void hl_blend(const hl_kdtree *tree, int32_t dim, const double *place, const hl_blending *blending,
              hl_share *out);

/* The blend of `values`. */
static inline double hl_blended(const hl_share *shares, int32_t count, const double *values) {
    /* As offsets from the first, so that equal values blend to that value despite rounding. */
    const double first = values[shares[0].index];
    double sum = 0;
    for (int32_t n = 1; n < count; n++) sum += shares[n].weight * (values[shares[n].index] - first);
    return first + sum;
}

#endif
