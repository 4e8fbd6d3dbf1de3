"""The graph of states, and the policies on it.

Their callers pass arrays of the right types and sizes. Those from a file are checked in saving.py.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

from holler._c cimport address
from holler._status cimport check
from holler.runtime._core cimport to_array
from holler.index._kdtree cimport hl_kdtree_new, hl_kdtree_size
from holler.model._dynamics cimport Dynamics, Points

import numpy as np

from holler._cores import plan_threads

MAX_BLEND, MAX_CHOICES, MAX_HOLD = HL_MAX_BLEND, HL_MAX_CHOICES, HL_MAX_HOLD

cdef int EDGES_PER_POLL = 8192


cdef class Graph:
    """The states to plan over, as in ``graph.h``."""

    def __cinit__(
        self, Dynamics dynamics not None, actions, double gamma, double spacing, int hold
    ):
        self.dynamics, self.actions = dynamics, actions
        self.c.model, self.c.to_place = &dynamics.c, address(dynamics.model.to_place)
        self.c.n_actions, self.c.actions = len(actions), address(actions)
        self.c.gamma, self.c.spacing, self.c.hold = gamma, spacing, hold
        self.c.blend = min(2 * dynamics.c.dim + 2, 12)
        self.c.places = hl_kdtree_new(dynamics.c.dim)
        if self.c.places == NULL:
            raise MemoryError

    def __dealloc__(self):
        hl_graph_release(&self.c)

    def __len__(self):
        return hl_kdtree_size(self.c.places)

    @property
    def gamma(self):
        return self.c.gamma

    @property
    def spacing(self):
        return self.c.spacing

    @property
    def hold(self):
        return self.c.hold

    @property
    def states(self):
        return to_array(self.c.states.at, (len(self), self.c.model.dim), float)

    def add(self, const double[:, ::1] states, double spacing=0, most=None):
        """Add each state that has no node within ``spacing``, up to ``most`` nodes in all."""
        cdef hl_spot spot
        cdef Py_ssize_t i, limit = len(self) + len(states) if most is None else most
        for i in range(states.shape[0]):
            if hl_kdtree_size(self.c.places) >= limit:
                break
            hl_graph_locate(&self.c, &states[i, 0], &spot)
            check(hl_graph_add(&self.c, &spot, spacing))
            PyErr_CheckSignals()

    def cover(self, double spacing, Points data not None, double stray, int most, double allowed):
        """Add all that can be reached within ``stray`` of the data, up to ``most`` nodes.

        Give the number of steps in the model, which stop soon after those ``allowed``.
        """
        cdef int32_t done = 0, count, threads = plan_threads()
        cdef double steps = 0
        self.c.spacing = spacing
        while done < len(self) < most and steps < allowed:
            count = min(len(self) - done, EDGES_PER_POLL // 8 // self.c.n_actions)
            with nogil:
                status = hl_graph_expand(
                    &self.c, done, count, data.tree, stray, most, threads, &steps)
            check(status)
            PyErr_CheckSignals()
            done += count
        return steps

    def link(self):
        """Give edges to the nodes, unless they have them."""
        cdef int32_t threads = plan_threads()
        while self.c.linked < len(self):
            with nogil:
                status = hl_graph_link(&self.c, EDGES_PER_POLL // self.c.n_actions, threads)
            check(status)
            PyErr_CheckSignals()


def solve(graphs, guess, const double[:, ::1] doubts, double unknown, double tolerance, int rounds):
    """Give the values of each graph, by value iteration. All have the same nodes."""
    cdef int32_t i, count = len(graphs), threads = plan_threads()
    solutions = np.tile(np.asarray(guess, float), (count, 1))
    cdef double[:, ::1] values = solutions
    cdef int32_t[:, ::1] policies = np.empty(solutions.shape, np.int32)
    memory = np.empty(count * sizeof(hl_iteration), np.uint8)
    cdef hl_iteration *iterations = <hl_iteration *>address(memory)
    cdef Graph graph
    for i, graph in enumerate(graphs):
        graph.link()
        iterations[i] = hl_iteration(
            &graph.c, &values[i, 0], &doubts[i, 0], &policies[i, 0], unknown, tolerance, rounds)
    with nogil:
        hl_iterate_values(iterations, count, threads)
    return solutions


cdef class Lookahead:
    """A policy on a solved graph, as in ``lookahead.h``."""

    def __cinit__(self, Graph graph not None, values, int steps, int blend, double pull=0):
        self.graph, self.values = graph, values
        self.c.graph, self.c.values = &graph.c, address(values)
        self.c.steps, self.c.blend, self.c.pull = steps, blend, pull

    @property
    def steps(self):
        return self.c.steps

    @property
    def blend(self):
        return self.c.blend

    @property
    def pull(self):
        return self.c.pull


def rehearse(policies, const double[:, ::1] starts, int32_t steps):
    """Run each policy in the model from each start. Give their total returns, and all the steps."""
    cdef int32_t i, count = len(policies) * len(starts), threads = plan_threads()
    memory = np.empty(count * sizeof(hl_rehearsal), np.uint8)
    cdef hl_rehearsal *runs = <hl_rehearsal *>address(memory)
    cdef Lookahead policy
    for i in range(count):
        policy = policies[i % len(policies)]
        runs[i] = hl_rehearsal(&policy.c, &starts[i // len(policies), 0], steps, 0)
    with nogil:
        hl_rehearse(runs, count, threads)
    returns = np.reshape([runs[i].total for i in range(count)], (len(starts), -1))
    return returns.sum(axis=0), sum([runs[i].steps for i in range(count)])
