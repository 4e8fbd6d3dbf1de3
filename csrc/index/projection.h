/* The map from observations into the space where a metric is Euclidean and a grid's cells are unit
 * cubes. */
#ifndef HL_PROJECTION_H
#define HL_PROJECTION_H

#include <stdbool.h>
#include <stdint.h>

enum { HL_MAX_DIM = 64 };

/* Coordinates stop here, so that each has an integer part and still resolves its cell. */
#define HL_FARTHEST 1e12

/* The caller owns both arrays. */
typedef struct {
    int32_t dim, obs_dim;
    const double *matrix; /* [dim][obs_dim] */
    const double *origin; /* [obs_dim] */
} hl_projection;

/* Stops a coordinate at HL_FARTHEST, even if it is NaN. */
static inline double hl_within_reach(double coordinate) {
    if (!(coordinate < HL_FARTHEST)) return HL_FARTHEST;
    return coordinate > -HL_FARTHEST ? coordinate : -HL_FARTHEST;
}

static inline void hl_project(const hl_projection *map, const double *obs, double *point) {
    const double *row = map->matrix;
    for (int32_t axis = 0; axis < map->dim; axis++, row += map->obs_dim) {
        double sum = 0;
        for (int32_t i = 0; i < map->obs_dim; i++) sum += row[i] * (obs[i] - map->origin[i]);
        point[axis] = hl_within_reach(sum);
    }
}

static inline bool hl_same_obs(const hl_projection *map, const double *a, const double *b) {
    for (int32_t i = 0; i < map->obs_dim; i++)
        if (a[i] != b[i]) return false;
    return true;
}

/* Rounds a coordinate down. Baseline x86 has no instruction for floor. */
static inline int64_t hl_cell(double coordinate) {
    const int64_t whole = (int64_t)coordinate;
    return whole - (coordinate < (double)whole);
}

#endif
