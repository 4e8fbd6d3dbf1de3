/* An exact kd-tree that stays balanced as points are added.
 *
 * Points are numbered in order of insertion, and ties between neighbours go to the lower number.
 * Queries change nothing, so any number of threads may make them while none adds. */
#ifndef HL_KDTREE_H
#define HL_KDTREE_H

#include <math.h>

#include "array.h"

typedef struct hl_kdtree hl_kdtree;

/* How gaps along the axes make a distance. Only a Euclidean one is kept as its square. */
typedef enum { HL_EUCLIDEAN, HL_MANHATTAN, HL_CHEBYSHEV } hl_norm;

typedef struct {
    double distance2; /* the square of the distance */
    int32_t index;
} hl_neighbour;

typedef HL_ARRAY(hl_neighbour) hl_neighbours;

/* Lets a long call be stopped, by returning a failure. */
typedef hl_status hl_kdtree_poll(void);

/* Makes an empty tree of one or more dimensions, or returns NULL if memory is short. */
hl_kdtree *hl_kdtree_new(int32_t dim);

/* Releases a tree, or does nothing to NULL. */
void hl_kdtree_free(hl_kdtree *tree);

/* The number of points. */
int32_t hl_kdtree_size(const hl_kdtree *tree);

/* The points, row by row in order of insertion. The pointer lasts until the tree next grows. */
const double *hl_kdtree_points(const hl_kdtree *tree);

/* The number of splits above the deepest leaf. */
int32_t hl_kdtree_depth(const hl_kdtree *tree);

/* Makes room, so that adding `count` more finite points cannot fail. */
hl_status hl_kdtree_reserve(hl_kdtree *tree, size_t count);

/* Copies in `count` finite points, row by row: all of them or, on failure, none. */
hl_status hl_kdtree_add(hl_kdtree *tree, const double *points, size_t count);

/* Adds like hl_kdtree_add, in a way that `poll` can stop: it builds a new tree to replace *tree. */
hl_status hl_kdtree_rebuild(hl_kdtree **tree, const double *points, size_t count,
                            hl_kdtree_poll *poll);

/* The largest distance2 that stands for at most `radius`, or -1 if that is negative. */
double hl_norm_square(hl_norm norm, double radius);

/* The distance that a distance2 stands for. */
static inline double hl_norm_root(hl_norm norm, double distance2) {
    return norm == HL_EUCLIDEAN ? sqrt(distance2) : distance2;
}

/* Writes the k nearest points with distance2 <= radius2, nearest first, and returns how many. */
int32_t hl_kdtree_nearest_by(const hl_kdtree *tree, hl_norm norm, const double *query, int32_t k,
                             double radius2, hl_neighbour *out);

/* Appends every point with distance2 <= radius2, in no stated order. */
hl_status hl_kdtree_within_by(const hl_kdtree *tree, hl_norm norm, const double *query,
                              double radius2, hl_neighbours *out);

static inline int32_t hl_kdtree_nearest(const hl_kdtree *tree, const double *query, int32_t k,
                                        double radius2, hl_neighbour *out) {
    return hl_kdtree_nearest_by(tree, HL_EUCLIDEAN, query, k, radius2, out);
}

static inline hl_status hl_kdtree_within(const hl_kdtree *tree, const double *query, double radius2,
                                         hl_neighbours *out) {
    return hl_kdtree_within_by(tree, HL_EUCLIDEAN, query, radius2, out);
}

/* Puts distinct neighbours in order of insertion. */
void hl_sort_by_index(hl_neighbour *found, size_t count);

#endif
