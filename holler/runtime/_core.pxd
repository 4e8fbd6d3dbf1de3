from libc.stdint cimport int32_t, uint8_t

from holler._c cimport c_bool, hl_rng, hl_status


cdef extern from "runtime/agent.h" nogil:
    ctypedef struct hl_transition:
        const double *obs
        const double *action
        const double *next_obs
        const uint8_t *next_mask
        double reward
        c_bool terminated, truncated

    ctypedef struct hl_agent:
        void *self
        int32_t obs_dim, action_dim, n_actions, steps_per_poll
        const double *grid
        hl_status (*act)(void *, const double *, const uint8_t *, double *) except -1 nogil
        hl_status (*q_values)(void *, const double *, const uint8_t *, double *) except -1 nogil
        hl_status (*observe)(void *, const hl_transition *) except -1 nogil

    hl_status hl_act_greedily(const hl_agent *, const double *, const uint8_t *, double *, double *)

cdef extern from "runtime/experience.h" nogil:
    ctypedef struct hl_doubles:
        double *at
        size_t size

    ctypedef struct hl_experience:
        int32_t obs_dim, action_dim
        hl_doubles rows

    size_t hl_experience_width(const hl_experience *store)
    size_t hl_experience_size(const hl_experience *store)
    void hl_experience_clear(hl_experience *store)


cdef class Core:
    cdef hl_agent table
    cdef hl_rng *generator
    cdef hl_experience *experience

    cdef hl_agent *consulted(self)
    cdef object consult(self, const double[:, ::1] obs, const uint8_t[:, ::1] masks, bint acting)
    cdef int learn_from(self, const double[::1] row) except -1


cdef int require(bint sizes_fit) except -1
cdef object to_array(const void *data, object shape, object dtype)
cdef object experience_rows(const hl_experience *store)
cdef object rng_to_array(const hl_rng *rng)
cdef int rng_from_array(hl_rng *rng, object words) except -1
