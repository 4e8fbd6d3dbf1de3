"""The owner of a C case base. It holds the GIL, so threads take turns."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from holler._status cimport check

import numpy as np

cdef enum:
    MOST = 1024


cdef class Cases:
    """Cases whose states are rows of `dim` finite numbers, as `CaseBase` has checked."""

    cdef hl_casebase base

    def __cinit__(self, int32_t dim):
        if dim < 1:
            raise ValueError(f"a state needs at least one number, not {dim}")
        self.base.states.dim = dim

    def __dealloc__(self):
        hl_casebase_free(&self.base)

    def __len__(self):
        return self.base.states.size

    @property
    def dim(self):
        return self.base.states.dim

    def states(self):
        if not len(self):
            return np.empty((0, self.dim))
        return np.array(<double[:len(self), :self.dim]>self.base.states.vectors)

    def values(self):
        return np.array(<double[:len(self)]>self.base.values) if len(self) else np.empty(0)

    def retain(self, const double[:, ::1] states, const double[::1] values, bint replace):
        cdef int32_t index
        for i in range(states.shape[0]):
            check(hl_casebase_retain(&self.base, &states[i, 0], values[i], &index))
            if replace:
                self.base.values[index] = values[i]
            PyErr_CheckSignals()

    def lookup(self, const double[:, ::1] states, double default):
        values = np.empty(states.shape[0])
        cdef double[::1] out = values
        for i in range(states.shape[0]):
            index = hl_keys_find(&self.base.states, &states[i, 0])
            out[i] = default if index < 0 else self.base.values[index]
            PyErr_CheckSignals()
        return values

    def nearest(self, const double[:, ::1] queries, int32_t k):
        if not 1 <= k <= MOST:
            raise ValueError(f"k must be from 1 to {MOST}, not {k}")
        distances = np.full((queries.shape[0], k), np.inf)
        indices = np.full((queries.shape[0], k), len(self), np.int64)
        cdef double[:, ::1] distance = distances
        cdef int64_t[:, ::1] index = indices
        cdef hl_match[MOST] matches
        for i in range(queries.shape[0]):
            check(hl_casebase_nearest(&self.base, &queries[i, 0], k, 0, matches))
            for j in range(min(k, self.base.states.size)):
                distance[i, j], index[i, j] = matches[j].distance, matches[j].index
            PyErr_CheckSignals()
        return distances, indices
