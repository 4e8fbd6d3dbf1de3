# cython: boundscheck=False, wraparound=False, cdivision=True
"""The two passes of the search for resets that visit every reading."""

from libc.math cimport fabs, rint

import numpy as np


def rates(const double[:] values, const unsigned char[::1] linked, double period, int longest_hold):
    """Return the linked steps at which a column moves, and how far it moves in a step.

    A sensor that is read more often than it updates makes up for the rows that it stood still.
    """
    cdef Py_ssize_t i, count = 0, held = 0, size = min(len(linked), len(values) - 1)
    cdef int[::1] steps = np.empty(len(values), np.intc)
    cdef double[::1] found = np.empty(len(values))
    cdef double change
    with nogil:
        for i in range(size):
            change = values[i + 1] - values[i]
            if period:
                change -= period * rint(change / period)
            if linked[i] and fabs(change) > 0:
                steps[count] = i
                found[count] = change / (held + 1) if 0 < held < longest_hold else change
                count, held = count + 1, 0
            elif linked[i]:
                held += 1
    return steps.base[:count], found.base[: count + 1]  # with room for one more


def bent(const double[::1] rates, double limit):
    """Return the places of the rates that differ from their two neighbours by over `limit`."""
    cdef Py_ssize_t i, count = 0
    cdef Py_ssize_t[::1] places = np.empty(len(rates), np.intp)
    with nogil:
        for i in range(1, rates.shape[0] - 1):
            if fabs(rates[i] - rates[i - 1]) + fabs(rates[i + 1] - rates[i]) > limit:
                places[count] = i
                count += 1
    return places.base[:count].copy()
