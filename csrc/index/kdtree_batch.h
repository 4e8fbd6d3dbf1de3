/* Many queries of one kd-tree at once. The answers do not depend on the number of threads. */
#ifndef HL_KDTREE_BATCH_H
#define HL_KDTREE_BATCH_H

#include "kdtree.h"
#include "parallel.h"

typedef struct {
    const double *points; /* [count][dim] */
    int32_t count, threads;
    hl_norm norm;
    hl_kdtree_poll *poll; /* called on the caller's thread some twenty times a second */
} hl_queries;

/* Where one query's points are, among those that the threads found. */
typedef struct {
    size_t begin;
    int32_t count, thread;
} hl_span;

/* Writes the k nearest points of each query that are no farther than `radius`, as [count][k]
 * distances (not their squares) and indices. Missing ones get infinity and the tree's size. */
hl_status hl_kdtree_nearest_batch(const hl_kdtree *tree, const hl_queries *queries, int32_t k,
                                  double radius, double *distances, int64_t *indices);

/* Finds the points no farther from each query than its radius, and writes a span for each query.
 * `found` has a list for each thread, or is NULL if only the counts are wanted. */
hl_status hl_kdtree_within_batch(const hl_kdtree *tree, const hl_queries *queries,
                                 const double *radii, hl_span *spans, hl_neighbours *found);

#endif
