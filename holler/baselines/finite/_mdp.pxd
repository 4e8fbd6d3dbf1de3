from libc.stdint cimport int32_t, uint8_t

from holler._c cimport c_bool, hl_env, hl_status
from holler.index._casebase cimport hl_keys


cdef extern from "baselines/finite/mdp.h" nogil:
    ctypedef struct hl_outcome:
        pass

    ctypedef struct finite_model "hl_finite":
        int32_t n_states
        c_bool (*is_start)(const void *, int32_t) noexcept nogil

    ctypedef struct hl_pair_span:
        int32_t first, count, tries

    ctypedef struct hl_mdp:
        hl_keys states
        int32_t n_actions
        hl_pair_span *spans "spans.at"
        uint8_t *defined "defined.at"
        hl_outcome *outcomes "outcomes.at"
        hl_status (*ask)(void *, int32_t) except -1 nogil
        void *context

    void hl_mdp_free(hl_mdp *mdp)
    hl_status hl_mdp_state(hl_mdp *mdp, const double *obs, int32_t *state)
    hl_status hl_mdp_define(hl_mdp *, int32_t state, const int32_t *counts, const hl_outcome *)
    hl_status hl_mdp_copy(hl_mdp *mdp, const hl_env *env)
    hl_pair_span *hl_mdp_span(const hl_mdp *mdp, int32_t state, int32_t action)


cdef class Mdp:
    cdef hl_mdp c
    cdef object asker
