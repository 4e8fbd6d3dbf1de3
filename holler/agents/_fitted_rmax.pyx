"""The owner of a C Fitted R-max agent."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t

from holler._c cimport hl_rng, hl_rng_seed, hl_status
from holler._status cimport check
from holler.agents._core cimport (
    Core,
    experience_rows,
    hl_agent,
    hl_experience,
    hl_transition,
    rng_from_array,
    rng_to_array,
    to_array,
)
from holler.agents._projection cimport as_projection, hl_projection

import numpy as np


cdef extern from "agents/fitted_rmax.h" nogil:
    ctypedef struct hl_kdtree

    ctypedef struct hl_sweeper:
        size_t n_states "states.size"
        double *values "values.at"
        double *q "q.at"
        double *priorities "priorities.at"

    ctypedef struct hl_rmax_settings:
        int32_t n_actions, max_nodes, planning_steps
        double breadth, min_fraction, gamma, tolerance, horizon, v_max

    ctypedef struct hl_rmax:
        hl_projection projection
        hl_rng rng
        hl_experience experience
        hl_kdtree *nodes "lattice.nodes"
        hl_sweeper sweeper
        int32_t modelled

    const double *hl_kdtree_points(const hl_kdtree *)
    hl_transition hl_experience_get(const hl_experience *, size_t)
    int32_t hl_sweeper_run(hl_sweeper *, int32_t)
    void hl_sweeper_queue(hl_sweeper *, int32_t, double)
    hl_status hl_rmax_init(hl_rmax *, const hl_rmax_settings *, const hl_projection *, hl_agent *)
    void hl_rmax_free(hl_rmax *)
    hl_status hl_rmax_remember(hl_rmax *, const hl_transition *)
    hl_status hl_rmax_model(hl_rmax *, int32_t)
    hl_status hl_rmax_add_node(hl_rmax *, const double *)

cdef enum:
    BETWEEN_POLLS = 64  # nodes modelled, or thousands of backups, between checks for Ctrl-C


cdef class FittedRMaxCore(Core):
    """Fitted R-max on the unit lattice of ``matrix @ (obs - origin)``."""

    cdef hl_rmax agent
    cdef readonly object matrix, origin

    def __cinit__(self, hl_rmax_settings settings, matrix, origin, uint32_t seed):
        self.matrix, self.origin = matrix, origin
        cdef hl_projection projection = as_projection(matrix, origin)
        check(hl_rmax_init(&self.agent, &settings, &projection, &self.table))
        hl_rng_seed(&self.agent.rng, seed)

    def __dealloc__(self):
        hl_rmax_free(&self.agent)

    @property
    def rows(self):
        """Every transition so far."""
        return experience_rows(&self.agent.experience)

    @property
    def rng(self):
        return rng_to_array(&self.agent.rng)

    @rng.setter
    def rng(self, words):
        rng_from_array(&self.agent.rng, words)

    def remember(self, const double[:, ::1] rows):
        """Store rows, whose shape and actions the caller has checked, without planning."""
        cdef hl_experience given = self.agent.experience
        cdef hl_transition transition
        for i in range(rows.shape[0]):
            given.rows.at = <double *>&rows[i, 0]
            transition = hl_experience_get(&given, 0)
            check(hl_rmax_remember(&self.agent, &transition))
            PyErr_CheckSignals()

    def plan(self, int64_t sweeps):
        """Model every node, then back up until the values settle or each has had ``sweeps``."""
        self.model(2**31 - 1)
        cdef int64_t budget = sweeps * self.agent.sweeper.n_states
        cdef int32_t done = 1
        while budget > 0 and done:
            with nogil:
                done = hl_sweeper_run(&self.agent.sweeper, min(budget, 1000 * BETWEEN_POLLS))
            budget -= done
            PyErr_CheckSignals()

    cdef int model(self, int32_t count) except -1:
        while self.agent.modelled < min(count, <int32_t>self.agent.sweeper.n_states):
            with nogil:
                status = hl_rmax_model(&self.agent, min(count, self.agent.modelled + BETWEEN_POLLS))
            check(status)
            PyErr_CheckSignals()
        return 0

    def state(self):
        """What ``restore`` takes."""
        cdef hl_sweeper *sweeper = &self.agent.sweeper
        count, dim = sweeper.n_states, self.agent.projection.dim
        return {
            "rows": self.rows,
            "nodes": to_array(hl_kdtree_points(self.agent.nodes), (count, dim), float),
            "modelled": np.array(self.agent.modelled, np.int64),
            "values": to_array(sweeper.values, count, float),
            "q": to_array(sweeper.q, (count, self.n_actions), float),
            "priorities": to_array(sweeper.priorities, count, float),
        }

    def restore(
        self,
        rows,
        const double[:, ::1] nodes,
        int32_t modelled,
        const double[::1] values,
        const double[:, ::1] q,
        const double[::1] priorities,
    ):
        """Give a new core a saved state, whose shapes the caller has checked."""
        cdef hl_sweeper *sweeper = &self.agent.sweeper
        cdef Py_ssize_t node, action
        for node in range(nodes.shape[0]):
            check(hl_rmax_add_node(&self.agent, &nodes[node, 0]))
        self.remember(rows)
        self.model(modelled)
        if <Py_ssize_t>sweeper.n_states != nodes.shape[0]:
            raise ValueError("the lattice does not fit the transitions")
        for node in range(nodes.shape[0]):
            sweeper.values[node] = values[node]
            for action in range(q.shape[1]):
                sweeper.q[node * q.shape[1] + action] = q[node, action]
            hl_sweeper_queue(sweeper, node, priorities[node])
