# Arrays that Python owns are passed as void pointers.

from libc.stdint cimport int32_t

from holler._c cimport hl_filter
from holler.index._kdtree cimport hl_kdtree


cdef extern from "model/dynamics.h" nogil:
    enum:
        HL_MAX_STATE
        HL_MAX_INPUTS
        HL_MAX_TERMS
        HL_MAX_SIMILAR

    ctypedef struct hl_dynamics:
        int32_t dim, n_inputs, n_terms, n_kinks, n_contacts, key_dim, similar
        int32_t n_impact_terms, n_ending_terms
        const void *variables
        const void *terms
        const void *kinks
        const void *outputs
        const void *contacts
        const void *impact_terms
        const void *metric
        const void *residuals
        const void *ending_terms
        const void *bonuses
        const void *gains
        hl_kdtree *instances
        hl_kdtree *endings
        double best_reward

    ctypedef struct hl_forecast:
        double reward, ending

    void hl_encode(const void *variables, int32_t dim, const double *obs, double *state)
    hl_forecast hl_dynamics_step(const hl_dynamics *, double *state, const double *features)
    void hl_dynamics_follow(
        const hl_dynamics *, hl_filter *, const double *features, const double *reading)


cdef class Points:
    cdef hl_kdtree *tree


cdef class Dynamics:
    cdef hl_dynamics c
    cdef Points instances, endings
    cdef readonly object model
