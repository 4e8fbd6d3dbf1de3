/* Interpolation between scattered points. */
#ifndef HL_BLEND_H
#define HL_BLEND_H

#include <string.h>

#include "model/dynamics.h"

#ifndef HL_EXPORTED
enum { HL_MAX_BLEND = 64 };
#endif

typedef struct {
    int32_t count;   /* the most points to use */
    double radius;   /* use only points this near, unless there is none */
    double softness; /* near 0, a place at a point takes that point alone; at 1 it is smoothed */
} hl_blending;

typedef struct {
    int32_t index;
    float weight;
} hl_share;

/* The blend of `values`. */
static inline double hl_blended(const hl_share *shares, int32_t count, const double *values) {
    /* As offsets from the first, so that equal values blend to that value despite rounding. */
    const double first = values[shares[0].index];
    double sum = 0;
    for (int32_t n = 1; n < count; n++) sum += shares[n].weight * (values[shares[n].index] - first);
    return first + sum;
}

/* Solves matrix * x = vector in place, for the lower triangle of a positive definite matrix. */
static inline void solve(double *matrix, double *vector, int32_t dim) {
    for (int32_t j = 0; j < dim; j++) {
        const double inverse = 1 / matrix[j * dim + j];
        for (int32_t i = dim - 1; i > j; i--) {
            const double factor = matrix[i * dim + j] * inverse;
            for (int32_t k = j + 1; k <= i; k++)
                matrix[i * dim + k] -= factor * matrix[k * dim + j];
            vector[i] -= factor * vector[j];
            matrix[i * dim + j] = factor;
        }
        vector[j] *= inverse;
    }
    for (int32_t j = dim - 1; j >= 0; j--)
        for (int32_t i = j + 1; i < dim; i++) vector[j] -= matrix[i * dim + j] * vector[i];
}

/* Tilts weights that sum to 1 until the mean offset is nearly zero: a local linear regression. */
static inline void centre(double *weights, double offsets[][HL_MAX_STATE], int32_t count,
                          int32_t dim) {
    double tilt[HL_MAX_STATE], spread[HL_MAX_STATE * HL_MAX_STATE], trace = 0;
    for (int32_t i = 0; i < dim; i++) {
        tilt[i] = 0;
        for (int32_t n = 0; n < count; n++) tilt[i] += weights[n] * offsets[n][i];
        for (int32_t n = 0; n < count; n++) offsets[n][i] -= tilt[i];
        for (int32_t j = 0; j <= i; j++) {
            double sum = 0;
            for (int32_t n = 0; n < count; n++) sum += weights[n] * offsets[n][i] * offsets[n][j];
            spread[i * dim + j] = sum;
        }
        trace += spread[i * dim + i];
    }
    /* The ridge keeps it from tilting along directions in which the points hardly differ. */
    for (int32_t i = 0; i < dim; i++) spread[i * dim + i] += 0.02 * trace / dim + 1e-18;
    solve(spread, tilt, dim);
    for (int32_t n = 0; n < count; n++) {
        double factor = 1;
        for (int32_t i = 0; i < dim; i++) factor -= offsets[n][i] * tilt[i];
        weights[n] *= factor > 0 ? factor : 0;
    }
}

static inline void normalise(double *weights, int32_t count) {
    double total = 0;
    for (int32_t n = 0; n < count; n++) total += weights[n];
    for (int32_t n = 0; n < count; n++) weights[n] = total > 0 ? weights[n] / total : 1.0 / count;
}

/* Writes blending->count shares of the points of a non-empty tree, whose blend stands for `place`.
 *
 * The weights are never negative and sum to 1, so value iteration on them converges. Where the
 * neighbours surround the place, their weighted mean is nearly the place itself, so that a move
 * far smaller than the spacing of the points still changes the blend as it should. */
static inline void hl_blend(const hl_kdtree *tree, int32_t dim, const double *place,
                            const hl_blending *blending, hl_share *out) {
    hl_neighbour near[HL_MAX_BLEND + 1];
    const double radius2 = blending->radius * blending->radius;
    const int32_t found = hl_kdtree_nearest(tree, place, blending->count + 1, radius2, near);
    memset(out, 0, (size_t)blending->count * sizeof *out);
    if (!found) {
        if (hl_kdtree_nearest(tree, place, 1, INFINITY, near)) out[0].index = near[0].index;
        out[0].weight = 1;
        return;
    }

    /* Weights vanish at the first point left out, so that the blend is continuous. */
    const int32_t used = found > blending->count ? blending->count : found;
    const double edge = (found > used ? near[used].distance2 : radius2) + 1e-18;
    const hl_stored *points = hl_kdtree_points(tree);
    double weights[HL_MAX_BLEND], offsets[HL_MAX_BLEND][HL_MAX_STATE];
    for (int32_t n = 0; n < used; n++) {
        weights[n] = (edge - near[n].distance2) / (near[n].distance2 + blending->softness * edge);
        for (int32_t i = 0; i < dim; i++)
            offsets[n][i] = points[(size_t)near[n].index * dim + i] - place[i];
    }
    normalise(weights, used);
    centre(weights, offsets, used, dim);
    normalise(weights, used);
    for (int32_t n = 0; n < used; n++) out[n] = (hl_share){near[n].index, (float)weights[n]};
}

#endif
