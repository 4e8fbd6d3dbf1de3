"""The owner of a C Fitted R-max agent."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from holler._c cimport copy_into, hl_filter, hl_filter_start, hl_rng, hl_rng_seed, hl_status
from holler._status cimport check
from holler.runtime._core cimport Core, hl_agent, hl_experience, hl_transition, to_array
from holler.baselines._projection cimport as_projection, hl_projection
from holler.index._kdtree cimport hl_kdtree, hl_kdtree_points

import numpy as np

from holler.runtime.rows import exchange_rows


cdef extern from "baselines/fitted_rmax.h" nogil:
    ctypedef struct hl_sweeper:
        size_t n_states "states.size"
        double *values "values.at"
        double *q "q.at"
        uint8_t *priorities "priorities.at"
        int32_t cursor

    ctypedef struct hl_rmax_settings:
        int32_t n_actions, max_nodes, planning_steps
        double breadth, min_fraction, gamma, tolerance, staleness, horizon, v_max

    ctypedef struct hl_freshness:
        float slack
        int32_t samples

    ctypedef struct hl_rmax:
        hl_filter filter
        double *low
        double *high
        hl_freshness *freshness "freshness.at"
        hl_projection projection
        hl_rng rng
        hl_experience experience
        hl_kdtree *nodes "lattice.nodes"
        hl_sweeper sweeper
        int32_t modelled

    hl_transition hl_experience_get(const hl_experience *, size_t)
    int32_t hl_sweeper_run(hl_sweeper *, int32_t)
    void hl_sweeper_queue(hl_sweeper *, int32_t, int)
    hl_status hl_rmax_init(hl_rmax *, const hl_rmax_settings *, const hl_projection *, hl_agent *)
    void hl_rmax_free(hl_rmax *)
    hl_status hl_rmax_remember(hl_rmax *, const hl_transition *)
    void hl_track(hl_filter *, int32_t, const double *)
    hl_status hl_rmax_model_choice(hl_rmax *, int32_t, int32_t)
    hl_status hl_rmax_model(hl_rmax *, int32_t)
    hl_status hl_rmax_add_node(hl_rmax *, const double *)

cdef object FRESHNESS = np.dtype(
    [("lightest", "f4"), ("reach2", "f4"), ("slack", "f4"), ("samples", "i4")])

cdef enum:
    NODES_PER_POLL = 64
    UPDATES_PER_POLL = 1_000_000


def surprises(
    const double[:, ::1] rows,
    const double[:, ::1] starts,
    const int32_t[::1] actions,
    const double[:, ::1] ends,
    const uint8_t[::1] follows,
):
    """Run a filter over transitions that fit it, and give each end less its prediction."""
    cdef hl_filter tracker
    tracker.dim, tracker.gains = rows.shape[1], &rows[0, 0]
    result = np.empty((ends.shape[0], tracker.dim))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, axis
    for i in range(ends.shape[0]):
        if i == 0 or not follows[i]:
            hl_filter_start(&tracker, &starts[i, 0])
        hl_track(&tracker, actions[i], &ends[i, 0])
        for axis in range(tracker.dim):
            out[i, axis] = tracker.surprise[axis]
    return result


cdef class FittedRMaxCore(Core):
    """Fitted R-max on the unit lattice of ``matrix @ (obs - origin)``.

    ``box`` is that space's lowest and highest corner, and ``filter`` the rows of a filter in it, or
    none. The caller has checked their shapes.
    """

    cdef hl_rmax agent
    cdef object matrix, origin
    cdef readonly object filter

    def __cinit__(self, hl_rmax_settings settings, matrix, origin, box, filter, uint32_t seed):
        self.matrix, self.origin, self.filter = matrix, origin, filter
        cdef hl_projection projection = as_projection(matrix, origin)
        check(hl_rmax_init(&self.agent, &settings, &projection, &self.table))
        self.generator, self.experience = &self.agent.rng, &self.agent.experience
        hl_rng_seed(self.generator, seed)
        for axis in range(projection.dim):
            self.agent.low[axis], self.agent.high[axis] = box[:, axis]
        cdef const double[:, ::1] rows = filter
        if rows.shape[0]:
            self.agent.filter.gains = &rows[0, 0]

    def __dealloc__(self):
        hl_rmax_free(&self.agent)

    def remember(self, const double[:, ::1] rows):
        """Store rows, whose shape and actions the caller has checked, without planning."""
        cdef hl_experience given = self.agent.experience
        cdef hl_transition transition
        for i in range(rows.shape[0]):
            given.rows.at = <double *>&rows[i, 0]
            transition = hl_experience_get(&given, 0)
            check(hl_rmax_remember(&self.agent, &transition))
            PyErr_CheckSignals()

    def plan(self, int64_t updates):
        """Model every node, then sweep until values settle, or for ``updates`` of each choice."""
        while self.agent.modelled < <int32_t>self.agent.sweeper.n_states:
            with nogil:
                status = hl_rmax_model(&self.agent, self.agent.modelled + NODES_PER_POLL)
            check(status)
            PyErr_CheckSignals()
        cdef int64_t budget = updates * self.agent.sweeper.n_states * self.table.n_actions
        cdef int32_t done = 1
        while budget > 0 and done:
            with nogil:
                done = hl_sweeper_run(&self.agent.sweeper, min(budget, UPDATES_PER_POLL))
            budget -= done
            PyErr_CheckSignals()

    def exchange(self, io):
        """Save, or load into a new core, through a ``stored.Exchange``."""
        cdef hl_sweeper *sweeper = &self.agent.sweeper
        cdef Py_ssize_t node, action, choice, stored = 0, n_actions = self.table.n_actions
        n, dim = sweeper.n_states, self.agent.projection.dim
        fresh = to_array(self.agent.freshness, (self.agent.modelled, n_actions), FRESHNESS)
        points = to_array(hl_kdtree_points(self.agent.nodes), (n, dim), float)

        rows = exchange_rows(io, self.rows, n_actions)
        cdef const double[:, ::1] nodes = io("nodes", points, None, within=(-1e15, 1e15))
        modelled_at = io("modelled_at", fresh["samples"], None, within=(0, len(rows)))
        cdef const float[:, :] slack = io("slack", fresh["slack"], len(modelled_at))
        values = io("values", to_array(sweeper.values, n, float), len(nodes))
        q = io("q", to_array(sweeper.q, (n, n_actions), float), len(nodes))
        cdef const uint8_t[::1] priorities = io(
            "priorities", to_array(sweeper.priorities, n, np.uint8), len(nodes), within=(0, 7))
        cursor = io("cursor", np.int32(sweeper.cursor), within=(0, max(len(nodes) - 1, 0)))
        self.rng = io("rng", self.rng)
        if not io.loading:
            return

        if len(modelled_at) > len(nodes):
            raise ValueError("there are more models than nodes")
        for node in range(nodes.shape[0]):
            check(hl_rmax_add_node(&self.agent, &nodes[node, 0]))
        if <Py_ssize_t>sweeper.n_states != nodes.shape[0]:
            raise ValueError("the lattice repeats a node, or has too many")

        # Each choice is modelled on the transitions that there were when it last was.
        order = modelled_at.argsort(axis=None, kind="stable")
        for choice, samples in zip(order.tolist(), modelled_at.ravel()[order].tolist()):
            if samples > stored:
                self.remember(rows[stored:samples])
                stored = samples
            node, action = divmod(choice, n_actions)
            check(hl_rmax_model_choice(&self.agent, node, action))
            self.agent.freshness[choice].slack = slack[node, action]
            PyErr_CheckSignals()
        self.remember(rows[stored:])
        self.agent.modelled = len(modelled_at)

        sweeper.cursor = cursor
        copy_into(sweeper.values, values)
        copy_into(sweeper.q, q)
        for node in range(nodes.shape[0]):
            hl_sweeper_queue(sweeper, node, priorities[node])
