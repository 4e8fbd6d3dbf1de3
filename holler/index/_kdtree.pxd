from libc.stdint cimport int32_t, int64_t

from holler._c cimport hl_status


cdef extern from "index/kdtree_batch.h" nogil:
    enum:
        HL_MAX_THREADS

    ctypedef enum hl_norm:
        HL_EUCLIDEAN
        HL_MANHATTAN
        HL_CHEBYSHEV

    ctypedef struct hl_kdtree:
        pass

    ctypedef struct hl_neighbour:
        double distance2
        int32_t index

    ctypedef struct hl_neighbours:
        hl_neighbour *at
        size_t size, capacity

    ctypedef hl_status (*hl_poll)() except -1 nogil

    ctypedef struct hl_queries:
        const double *points
        int32_t count, threads
        hl_norm norm
        hl_poll poll

    ctypedef struct hl_span:
        size_t begin
        int32_t count, thread

    hl_kdtree *hl_kdtree_new(int32_t dim)
    void hl_kdtree_free(hl_kdtree *tree)
    int32_t hl_kdtree_size(const hl_kdtree *tree)
    const double *hl_kdtree_points(const hl_kdtree *tree)
    int32_t hl_kdtree_depth(const hl_kdtree *tree)
    hl_status hl_kdtree_reserve(hl_kdtree *tree, size_t count)
    hl_status hl_kdtree_add(hl_kdtree *tree, const double *points, size_t count)
    hl_status hl_kdtree_rebuild(hl_kdtree **tree, const double *points, size_t count, hl_poll poll)
    double hl_norm_square(hl_norm norm, double radius)
    double hl_norm_root(hl_norm norm, double distance2)
    int32_t hl_kdtree_nearest_by(
        const hl_kdtree *tree, hl_norm norm, const double *query, int32_t k, double radius2,
        hl_neighbour *out)
    hl_status hl_kdtree_within_by(
        const hl_kdtree *tree, hl_norm norm, const double *query, double radius2,
        hl_neighbours *out)
    void hl_sort_by_index(hl_neighbour *found, size_t count)
    hl_status hl_kdtree_nearest_batch(
        const hl_kdtree *tree, const hl_queries *queries, int32_t k, double radius,
        double *distances, int64_t *indices)
    hl_status hl_kdtree_within_batch(
        const hl_kdtree *tree, const hl_queries *queries, const double *radii, hl_span *spans,
        hl_neighbours *found)
