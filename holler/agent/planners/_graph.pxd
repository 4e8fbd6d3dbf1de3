# The declarations of csrc/agent/planners. Arrays that Python owns are passed as void pointers.

from libc.stdint cimport int32_t

from holler._c cimport hl_status
from holler.runtime._core cimport hl_doubles
from holler.index._kdtree cimport hl_kdtree
from holler.model._dynamics cimport Dynamics, hl_dynamics


cdef extern from "agent/planners/graph.h" nogil:
    enum:
        HL_MAX_BLEND
        HL_MAX_CHOICES
        HL_MAX_HOLD

    ctypedef struct hl_spot:
        pass

    ctypedef struct hl_graph:
        const hl_dynamics *model
        int32_t n_actions, hold, blend, linked
        const void *actions
        const void *to_place
        double gamma, spacing
        hl_kdtree *places
        hl_doubles states

    void hl_graph_release(hl_graph *)
    void hl_graph_locate(const hl_graph *, const double *state, hl_spot *)
    hl_status hl_graph_add(hl_graph *, const hl_spot *, double spacing)
    hl_status hl_graph_expand(
        hl_graph *, int32_t first, int32_t count, const hl_kdtree *data, double stray,
        int32_t most, int32_t threads, double *steps)
    hl_status hl_graph_link(hl_graph *, int32_t count, int32_t threads)

    ctypedef struct hl_iteration:
        const hl_graph *graph
        double *values
        const double *doubts
        int32_t *policy
        double unknown, tolerance
        int32_t rounds

    void hl_iterate_values(hl_iteration *, int32_t count, int32_t threads)

    ctypedef struct hl_lookahead:
        const hl_graph *graph
        const void *values
        int32_t steps, blend
        double pull

    ctypedef struct hl_rehearsal:
        const hl_lookahead *policy
        const double *start
        int32_t steps
        double total

    void hl_rehearse(hl_rehearsal *, int32_t count, int32_t threads)


cdef class Graph:
    cdef hl_graph c
    cdef readonly Dynamics dynamics
    cdef readonly object actions


cdef class Lookahead:
    cdef hl_lookahead c
    cdef readonly Graph graph
    cdef readonly object values
