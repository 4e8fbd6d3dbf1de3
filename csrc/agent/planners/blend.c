#include "blend.h"

#include <math.h>

/* Solves matrix * x = vector in place, for the lower triangle of a positive definite matrix. */
static void solve(double *matrix, double *vector, int32_t dim) {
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
static void centre(double *weights, double offsets[][HL_MAX_STATE], int32_t count, int32_t dim) {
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

static void normalise(double *weights, int32_t count) {
    double total = 0;
    for (int32_t n = 0; n < count; n++) total += weights[n];
    for (int32_t n = 0; n < count; n++) weights[n] = total > 0 ? weights[n] / total : 1.0 / count;
}

void hl_blend(const hl_kdtree *tree, int32_t dim, const double *place, const hl_blending *blending,
              hl_share *out) {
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
    const double *points = hl_kdtree_points(tree);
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
