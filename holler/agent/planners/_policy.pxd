from libc.stdint cimport int32_t, uint8_t, uint32_t

from holler._c cimport c_bool
from holler.model._networks cimport Loss, Network, hl_ensemble, hl_loss, hl_network


cdef extern from "agent/planners/rollouts.h" nogil:
    enum:
        HL_IMAGINE_ROOM

    ctypedef struct hl_pairs:
        pass

    ctypedef struct hl_policy:
        hl_network network
        int32_t parts
        const int32_t *labels
        float entropy
        const double *centre
        const double *gain
        const double *turn
        const float *low
        const float *high
        const double *middle
        const double *reach

    ctypedef struct hl_wander:
        int32_t hold, age
        float spread
        float *noise

    ctypedef struct hl_rollouts:
        int32_t count, length, hold, n_starts
        c_bool greedy
        uint32_t seed
        float most_doubt
        const float *starts
        float *states
        float *choices
        float *outcomes
        int32_t *lasted
        float *excess
        float *doubt

    void hl_policy_act(const hl_policy *, const double *, const uint8_t *, double *)
    void hl_imagine(
        const hl_policy *, const hl_ensemble *, const hl_rollouts *, int32_t, int32_t, int32_t,
        hl_pairs *)

cdef extern from "agent/planners/ppo.h" nogil:
    const hl_loss *hl_policy_loss


cdef class Policy(Loss):
    cdef hl_policy c
    cdef readonly Network network
    cdef readonly object scales, actions
    cdef object kept

    cdef const uint8_t *checked(self, const double[::1] obs, const uint8_t[::1] mask) except? NULL
