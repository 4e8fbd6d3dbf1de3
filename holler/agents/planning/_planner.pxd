# The declarations of csrc/agents/planning. Arrays that Python owns are passed as void pointers.

from libc.stdint cimport int32_t, uint32_t

from holler._c cimport hl_rng, hl_status
from holler.agents._core cimport hl_agent, hl_doubles, hl_experience
from holler.index._kdtree cimport hl_kdtree


cdef extern from "agents/planning/planner.h" nogil:
    enum:
        HL_MAX_STATE
        HL_MAX_INPUTS
        HL_MAX_TERMS
        HL_MAX_SIMILAR
        HL_MAX_BLEND
        HL_MAX_CHOICES
        HL_MAX_HOLD

    ctypedef struct hl_dynamics:
        int32_t dim, n_inputs, n_terms, n_contacts, key_dim, similar, n_ending_terms
        const void *variables
        const void *terms
        const void *outputs
        const void *contacts
        const void *metric
        const void *residuals
        const void *ending_terms
        const void *bonuses
        hl_kdtree *instances
        hl_kdtree *endings

    ctypedef struct hl_forecast:
        double reward, ending

    void hl_encode(const void *variables, int32_t dim, const double *obs, double *state)
    hl_forecast hl_dynamics_step(const hl_dynamics *, double *state, const double *features)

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
        hl_graph *, int32_t first, int32_t count, const hl_kdtree *data, double stray)
    hl_status hl_graph_link(hl_graph *, int32_t count)
    double hl_graph_sweep(
        const hl_graph *, double *values, const double *doubts, double unknown, int32_t *policy)

    ctypedef struct hl_lookahead:
        const hl_graph *graph
        const void *values
        int32_t steps, blend

    double hl_lookahead_rehearse(const hl_lookahead *, const double *start, int32_t *steps)

    ctypedef struct hl_planner:
        hl_agent table
        hl_rng rng
        hl_experience experience
        const hl_lookahead *greedy
        const hl_lookahead *explorer
        double epsilon

    void hl_planner_start(hl_planner *, uint32_t seed)
