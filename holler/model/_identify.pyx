"""Responses in C. Its callers pass laws that are in range, and series that have their sources."""

from cpython.exc cimport PyErr_CheckSignals

import numpy as np


cdef extern from "model/identify.h" nogil:
    enum:
        HL_ORDER, HL_INPUTS, HL_UNITS, HL_BENDS, HL_CURVE, HL_STRIDES, HL_STATES
    ctypedef struct hl_law:
        pass
    ctypedef struct hl_response:
        pass
    ctypedef struct hl_series:
        Py_ssize_t samples
        const double *signals
        const double *readings
        const ptrdiff_t *ages
    void hl_realise(const hl_law *, hl_response *)
    void hl_prediction_errors(const hl_law *, const hl_series *, double *)
    double hl_free_runs(
        const hl_law *, const hl_series *, Py_ssize_t, Py_ssize_t, double *, double *)
    double hl_run_on(const hl_law *, const hl_series *, double *)

ORDER, INPUTS, UNITS, BENDS = HL_ORDER, HL_INPUTS, HL_UNITS, HL_BENDS


def struct(size, **shapes):
    """The dtype of a C struct of this size. A shape that starts with a type is not of doubles."""
    fields = [
        (name, shape[0], shape[1:]) if shape and not isinstance(shape[0], int)
        else (name, float, shape)
        for name, shape in shapes.items()
    ]
    dtype = np.dtype(fields, align=True)
    assert dtype.itemsize == size
    return dtype


_UNITS = dict(
    unit_state=(UNITS, ORDER), unit_input=(UNITS, INPUTS), unit_bias=(UNITS,),
    unit_gain=(UNITS, ORDER),
)
LAW = struct(
    sizeof(hl_law), log_rate=(ORDER,), gain=(INPUTS, ORDER), delay=(INPUTS,), log_load_noise=(),
    log_drift_noise=(), usual_load=(), input_bends=(INPUTS, BENDS), bends=(BENDS,), **_UNITS,
    order=(), inputs=(), units=(), source=(INPUTS,), noise=(), least_rate=(), load_varies=(),
    load_fade=(), first_step=(INPUTS,),
)
RESPONSE = struct(
    sizeof(hl_response), order=("i",), inputs=("i",), units=("i",), strides=("i",),
    source=("i", INPUTS), input_is_curved=("i", INPUTS), is_curved=("i",), delay=(INPUTS,),
    rate=(ORDER,), gain=(INPUTS, ORDER), input_curve=(INPUTS, 2, HL_CURVE),
    curve=(2, HL_CURVE), **_UNITS, usual_load=(), noise=(), load_noise=(), drift_noise=(),
    decay=(HL_STRIDES, ORDER, ORDER), uptake=(HL_STRIDES, ORDER, ORDER),
)


cdef hl_series view(series) except *:
    cdef const double[:, ::1] signals = series.signals
    cdef const double[::1] readings = series.readings
    cdef const Py_ssize_t[::1] ages = series.ages
    return hl_series(ages.shape[0], &signals[0, 0], &readings[0], <const ptrdiff_t *>&ages[0])


def realise(const double[::1] law):
    """The ``RESPONSE`` that a law stands for."""
    response = np.zeros(1, RESPONSE)
    cdef unsigned char[::1] out = response.view(np.uint8)
    hl_realise(<const hl_law *>&law[0], <hl_response *>&out[0])
    return response[0]


def prediction_errors(const double[:, ::1] laws, series):
    """One row of errors for each law."""
    cdef hl_series data = view(series)
    errors = np.empty((laws.shape[0], data.samples))
    cdef double[:, ::1] out = errors
    cdef Py_ssize_t i
    for i in range(laws.shape[0]):
        with nogil:
            hl_prediction_errors(<const hl_law *>&laws[i, 0], &data, &out[i, 0])
        PyErr_CheckSignals()
    return errors


def free_runs(const double[::1] law, series, Py_ssize_t warmup, Py_ssize_t horizon):
    """The simulated readings, the mean estimate of the load, and the last states."""
    cdef hl_series data = view(series)
    readings, states = np.empty(data.samples), np.empty(HL_STATES)
    cdef double[::1] out = readings, last = states
    load = hl_free_runs(<const hl_law *>&law[0], &data, warmup, horizon, &out[0], &last[0])
    return readings, load, states


def run_on(const double[::1] law, series, double[::1] states):
    """The reading after a series, whose last ``states`` are moved on in place."""
    cdef hl_series data = view(series)
    return hl_run_on(<const hl_law *>&law[0], &data, &states[0])
