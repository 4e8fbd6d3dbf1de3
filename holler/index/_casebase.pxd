from libc.stdint cimport int32_t

from holler._c cimport hl_status


cdef extern from "index/casebase.h" nogil:
    ctypedef struct hl_keys:
        int32_t dim, size
        double *vectors "vectors.at"

    ctypedef struct hl_casebase:
        hl_keys states
        double *values "values.at"

    ctypedef struct hl_match:
        double distance
        int32_t index

    int32_t hl_keys_find(hl_keys *keys, const double *key)
    const double *hl_keys_at(const hl_keys *keys, int32_t number)
    void hl_casebase_free(hl_casebase *base)
    hl_status hl_casebase_retain(hl_casebase *, const double *state, double value, int32_t *index)
    hl_status hl_casebase_nearest(
        hl_casebase *, const double *query, int32_t k, int32_t since, hl_match *matches)
