"""The model in C. Its callers pass arrays of the right types and sizes."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t

from holler._c cimport address, hl_filter, hl_filter_start, hl_status
from holler._status cimport check
from holler.index._kdtree cimport hl_kdtree_add, hl_kdtree_free, hl_kdtree_new

import numpy as np


cdef extern from "model/trend.h" nogil:
    ctypedef struct hl_selection:
        int rows, variables, inputs, hinges
        const void *factors
        int extra
        double ridge, precision, evidence, hinge_credit
        const void *values
        const void *weights
        void *errors
        void *chosen
        void *coefficients

    hl_status hl_select_terms(const hl_selection *, int count, int threads)

MAX_STATE, MAX_INPUTS, MAX_TERMS = HL_MAX_STATE, HL_MAX_INPUTS, HL_MAX_TERMS
MAX_SIMILAR = HL_MAX_SIMILAR


cdef class Points:
    """A kd-tree for C to read."""

    def __cinit__(self, const double[:, ::1] points):
        self.tree = hl_kdtree_new(points.shape[1])
        if self.tree == NULL:
            raise MemoryError
        if points.shape[0]:
            check(hl_kdtree_add(self.tree, &points[0, 0], points.shape[0]))

    def __dealloc__(self):
        hl_kdtree_free(self.tree)


def encode(variables, const double[:, ::1] observations):
    """Turn each observation into a state."""
    states = np.empty((observations.shape[0], len(variables)))
    cdef double[:, ::1] out = states
    cdef const void *table = address(variables)
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        hl_encode(table, out.shape[1], &observations[i, 0], &out[i, 0])
    return states


cdef class Dynamics:
    """A ``DynamicsArrays`` that C can step."""

    def __cinit__(self, model):
        self.model = model
        self.instances, self.endings = Points(model.keys), Points(model.endings)
        self.c.instances, self.c.endings = self.instances.tree, self.endings.tree
        self.c.dim, self.c.variables = len(model.variables), address(model.variables)
        self.c.n_terms, self.c.terms = len(model.terms), address(model.terms)
        self.c.n_kinks, self.c.kinks = len(model.kinks), address(model.kinks)
        self.c.similar, self.c.outputs = model.outputs["similar"].max(), address(model.outputs)
        self.c.n_contacts, self.c.contacts = len(model.contacts), address(model.contacts)
        self.c.n_impact_terms = len(model.impact_terms)
        self.c.impact_terms = address(model.impact_terms)
        self.c.key_dim, self.c.n_inputs = model.metric.shape
        self.c.metric, self.c.residuals = address(model.metric), address(model.residuals)
        self.c.n_ending_terms = len(model.ending_terms)
        self.c.ending_terms, self.c.bonuses = address(model.ending_terms), address(model.bonuses)
        self.c.best_reward = model.best_reward
        self.c.gains = address(model.gains if model.gains.min() < 1 else None)

    def step(self, states, const double[:, ::1] features):
        """Give the next state, the reward and the chance of an ending for each row."""
        after, forecasts = np.array(states, float, order="C"), np.empty((2, len(states)))
        cdef double[:, ::1] rows = after, out = forecasts
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            forecast = hl_dynamics_step(&self.c, &rows[i, 0], &features[i, 0])
            out[0, i], out[1, i] = forecast.reward, forecast.ending
            PyErr_CheckSignals()
        return after, *forecasts

    def filter(self, steps, const double[::1] gains):
        """Give the estimate of each step's next state, and its reading less the prediction."""
        cdef const double[:, ::1] starts = steps.states, ends = steps.nexts
        cdef const double[:, ::1] features = steps.features
        cdef const uint8_t[::1] first = steps.first
        result = np.empty((2, len(ends), self.c.dim))
        cdef double[:, :, ::1] out = result
        cdef hl_filter own
        own.dim, own.gains = self.c.dim, &gains[0]
        cdef Py_ssize_t i, axis
        for i in range(len(ends)):
            if i == 0 or first[i]:
                hl_filter_start(&own, &starts[i, 0])
            hl_dynamics_follow(&self.c, &own, &features[i, 0], &ends[i, 0])
            for axis in range(own.dim):
                out[0, i, axis], out[1, i, axis] = own.estimate[axis], own.surprise[axis]
            PyErr_CheckSignals()
        return result


def select_terms(
    factors, int variables, int inputs, values, weights, int extra,
    double ridge, double precision, double evidence, double hinge_credit, int threads,
):
    """Give the chosen terms, their coefficients and the errors, as in ``trend.h``."""
    cdef int count = len(values)
    chosen, errors = np.empty((count, extra, 2), np.int32), np.empty(values.shape)
    coefficients = np.zeros((count, 1 + inputs + extra))
    cdef hl_selection selection = hl_selection(
        values.shape[1], variables, inputs, len(factors) - inputs, address(factors),
        extra, ridge, precision, evidence, hinge_credit,
        address(values), address(weights), address(errors), address(chosen), address(coefficients))
    with nogil:
        status = hl_select_terms(&selection, count, threads)
    check(status)
    return chosen, coefficients, errors
