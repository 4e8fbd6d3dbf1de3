# cython: binding=False, always_allow_keywords=False
"""The owner of a C kd-tree. It checks arguments here, where that costs a single call least."""

from time import sleep

import numpy as np

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
)
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New
from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from holler._c cimport address, hl_status
from holler._status cimport check, poll

from holler._checks import number, whole
from holler._cores import usable_cores


# On bare pointers, since in the stable ABI each change to a reference count is a call.
cdef extern from "Python.h":
    PyObject *PyLong_FromLong(long value) except NULL
    int PyList_SetItem(PyObject *list, Py_ssize_t at, PyObject *item) except -1
    void Py_INCREF(PyObject *item)
    void Py_XDECREF(PyObject *item)

cdef enum:
    MOST_POINTS = 1_000_000_000
    SLICE = 1 << 18  # queries given to C at once
    FEW = 1 << 12  # points added at once, with the GIL held
    RECENT = 256  # the newest indices, whose int objects are kept: a trajectory meets them often
    KEPT_HITS = 1 << 12  # the most room for hits that is kept from one query to the next

cdef double LARGEST = 1e150  # beyond it, the square of a distance could overflow
cdef double PAUSE = 1e-4  # seconds between looks at whether another thread has finished
cdef object ARRAY = np.ndarray, FLOAT = np.dtype(np.float64), ONE = 1


cdef int threads_of(workers) except -1:
    if workers is ONE:
        return 1
    return min(usable_cores() if workers == -1 else whole(workers, "workers", 1), HL_MAX_THREADS)


cdef struct Rows:  # points of any shape (..., m), checked
    const double *given
    const double *at  # the same, mapped to where the metric is Euclidean
    Py_ssize_t count
    int ndim


cdef int check_range(const double *values, Py_ssize_t count, Py_ssize_t dim, bint mapped) except -1:
    cdef Py_ssize_t i
    for i in range(count * dim):
        if not fabs(values[i]) <= LARGEST:
            raise ValueError(
                f"row {i // dim} holds {values[i]}{' under the metric' if mapped else ''}: "
                f"coordinates must be finite, and no larger than {LARGEST}"
            )
    return 0


def floats(values):
    """`values` as a float64 array, unless that would change their meaning."""
    if np.ma.is_masked(values):
        raise ValueError("some values are masked: fill or drop them first")
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"expected real numbers, not {array.dtype}")
    return array.astype(FLOAT, order="C", copy=False)


@cython.final
cdef class Tree:
    """A tree of points with `m` coordinates, under the metric GᵀG for a `factor` G, or None.

    Batches run without the GIL, so an add waits for the `readers`, and queries wait for it.
    """

    cdef hl_kdtree *tree
    cdef Py_ssize_t dim, readers
    cdef bint writing
    cdef readonly Py_ssize_t m, n
    cdef readonly object factor
    cdef object originals  # `kept` points as they were given, then spare rows
    cdef Py_ssize_t kept
    cdef hl_neighbours hits  # room for the answer to a single query
    cdef PyObject *numbers[RECENT]  # by index modulo RECENT
    cdef int32_t numbered[RECENT]  # the index that each is

    def __cinit__(self, Py_ssize_t m, factor):
        self.m = self.dim = m
        if factor is not None:
            self.factor = np.array(factor, FLOAT, order="C").reshape(-1, m)
            self.dim = len(self.factor)
        self.originals = np.empty((0, m))
        self.tree = hl_kdtree_new(self.dim)
        if not self.tree:
            raise MemoryError(f"cannot make a tree of {self.dim} dimensions")

    def __dealloc__(self):
        hl_kdtree_free(self.tree)
        free(self.hits.at)
        for i in range(RECENT):
            Py_XDECREF(self.numbers[i])

    cdef object read(self, points, Rows *rows):
        """Fills `rows`, and returns the owner of their memory, which the caller must keep."""
        cdef Py_buffer view
        if type(points) is not ARRAY or points.dtype is not FLOAT:
            points = floats(points)
        PyObject_GetBuffer(points, &view, PyBUF_STRIDES)
        cdef bint fits = view.ndim and view.shape[view.ndim - 1] == self.m
        cdef bint plain = PyBuffer_IsContiguous(&view, b"C") and not <size_t>view.buf % 8
        rows.at = rows.given = <const double *>view.buf
        rows.ndim, rows.count = view.ndim, 1 if view.ndim == 1 else view.len // (8 * self.m)
        PyBuffer_Release(&view)
        if not fits:
            raise ValueError(
                f"points must have shape ({self.m},) or (n, {self.m}), not {points.shape}"
            )
        if not plain:
            return self.read(points.copy(), rows)
        check_range(rows.given, rows.count, self.m, False)
        return points if self.factor is None else (points, self.map(rows))

    cdef object map(self, Rows *rows):
        # Not a matrix product, whose rounding depends on how many rows it is given.
        memory = PyByteArray_FromStringAndSize(NULL, rows.count * self.dim * sizeof(double))
        cdef double *mapped = <double *>address(memory)
        cdef const double *factor = <double *>address(self.factor)
        cdef double total
        cdef Py_ssize_t row, i, j, m = self.m
        for row in range(rows.count):
            PyErr_CheckSignals()
            for i in range(self.dim):
                total = 0
                for j in range(m):
                    total += factor[i * m + j] * rows.given[row * m + j]
                mapped[row * self.dim + i] = total
        check_range(mapped, rows.count, self.dim, True)
        rows.at = mapped
        return memory

    cdef tuple leading_shape(self, owner):
        return (owner if self.factor is None else owner[0]).shape[:-1]

    cdef list listed(self, hl_neighbour *found, Py_ssize_t count, bint sort):
        cdef Py_ssize_t i
        if sort:
            hl_sort_by_index(found, count)
        indices = PyList_New(count)
        for i in range(count):
            PyList_SetItem(<PyObject *>indices, i, self.as_int(found[i].index))
        return indices

    cdef inline PyObject *as_int(self, int32_t index) except NULL:
        """A new reference to an int."""
        if index < self.n - RECENT:
            return PyLong_FromLong(index)
        cdef size_t slot = <size_t>index % RECENT
        cdef PyObject *stale = self.numbers[slot]
        if not stale or self.numbered[slot] != index:
            self.numbers[slot], self.numbered[slot] = PyLong_FromLong(index), index
            Py_XDECREF(stale)
        Py_INCREF(self.numbers[slot])
        return self.numbers[slot]

    cdef int wait_for_writer(self) except -1:
        while self.writing:
            sleep(PAUSE)
        return 0

    def depth(self):
        self.wait_for_writer()
        return hl_kdtree_depth(self.tree)

    def points(self):
        """A read-only view of the points as given. Without a metric, they are kept on demand."""
        self.wait_for_writer()
        cdef Py_ssize_t n = self.n
        if self.factor is None:
            self.keep(hl_kdtree_points(self.tree) + self.kept * self.m, n - self.kept)
        view = self.originals[:n]
        view.flags.writeable = False
        return view

    cdef int keep(self, const double *rows, Py_ssize_t count) except -1:
        """Append to the originals, in a new array if need be, since users may hold the old."""
        if self.kept + count > len(self.originals):
            grown = np.empty((max(self.kept + count, 2 * self.kept), self.m))
            memcpy(address(grown), address(self.originals), self.kept * self.m * sizeof(double))
            self.originals = grown
        cdef double *end = <double *>address(self.originals) + self.kept * self.m
        memcpy(end, rows, count * self.m * sizeof(double))
        self.kept += count
        return 0

    def add(self, points):
        cdef Rows rows
        _owner = self.read(points, &rows)
        if rows.ndim > 2:
            raise ValueError(f"points must have one or two axes, not {rows.ndim}")
        self.wait_for_writer()
        self.writing = True
        try:
            while self.readers:
                sleep(PAUSE)
            self.write(rows)
        finally:
            self.n = hl_kdtree_size(self.tree)
            self.writing = False

    cdef int write(self, Rows rows) except -1:
        cdef hl_status status
        cdef Py_ssize_t done = 0
        if self.n + rows.count > MOST_POINTS:
            raise MemoryError(f"a KDTree holds at most {MOST_POINTS:,} points")
        if self.factor is not None:
            self.kept = self.n  # an interrupted add may have kept more
            self.keep(rows.given, rows.count)
        if rows.count > max(FEW, self.n // 4):
            with nogil:
                status = hl_kdtree_rebuild(&self.tree, rows.at, rows.count, poll)
            return check(status)
        check(hl_kdtree_reserve(self.tree, rows.count))
        while rows.count - done > FEW:
            check(hl_kdtree_add(self.tree, rows.at + done * self.dim, FEW))
            done += FEW
            PyErr_CheckSignals()
        return check(hl_kdtree_add(self.tree, rows.at + done * self.dim, rows.count - done))

    cdef hl_queries search(self, p, eps, workers) except *:
        """A batch with these settings and no points yet. Exact answers serve for any `eps`."""
        cdef hl_queries queries
        queries.points, queries.count, queries.poll = NULL, 0, poll
        queries.threads, queries.norm = threads_of(workers), HL_EUCLIDEAN
        if type(eps) is not float or not <double>eps >= 0:
            number(eps, "eps", 0, INFINITY)
        cdef double power = p if type(p) is float else number(p, "p", 1, INFINITY)
        if power == 2:
            return queries
        if self.factor is not None:
            raise ValueError(f"p must be 2 in a tree that has a metric, not {p!r}")
        if power != 1 and power != INFINITY:
            raise ValueError(f"p must be 1, 2 or inf, not {p!r}")
        queries.norm = HL_MANHATTAN if power == 1 else HL_CHEBYSHEV
        return queries

    cdef void slice(self, hl_queries *queries, Rows rows, Py_ssize_t begin) noexcept:
        queries.points = rows.at + begin * self.dim
        queries.count = min(SLICE, rows.count - begin)

    def nearest(self, points, int32_t k, double radius, p, eps, workers, bint squeeze):
        """Distances and indices, with a last axis of length k unless `squeeze`."""
        cdef hl_queries queries = self.search(p, eps, workers)
        cdef Rows rows
        owner = self.read(points, &rows)
        squeeze &= k == 1
        if squeeze and rows.ndim == 1:
            return self.nearest_one(rows, queries.norm, radius)
        shape = self.leading_shape(owner) + (() if squeeze else (k,))
        distances, indices = np.empty(shape), np.empty(shape, np.int64)
        cdef double *to_distances = <double *>address(distances)
        cdef int64_t *to_indices = <int64_t *>address(indices)
        cdef hl_status status
        cdef Py_ssize_t begin
        self.wait_for_writer()
        self.readers += 1
        try:
            for begin in range(0, rows.count, SLICE):
                self.slice(&queries, rows, begin)
                with nogil:
                    status = hl_kdtree_nearest_batch(
                        self.tree, &queries, k, radius,
                        to_distances + begin * k, to_indices + begin * k)
                check(status)
        finally:
            self.readers -= 1
        return distances, indices

    cdef nearest_one(self, Rows row, hl_norm norm, double radius):
        cdef hl_neighbour nearest
        self.wait_for_writer()
        cdef double radius2 = hl_norm_square(norm, radius)
        if hl_kdtree_nearest_by(self.tree, norm, row.at, 1, radius2, &nearest):
            return hl_norm_root(norm, nearest.distance2), nearest.index
        return INFINITY, self.n

    def within(self, points, radius, p, eps, workers, bint sort, bint count_only):
        """The indices near each point, or their number, for a radius that broadcasts."""
        cdef hl_queries queries = self.search(p, eps, workers)
        cdef Rows rows
        owner = self.read(points, &rows)
        if rows.ndim == 1 and isinstance(radius, float) and <double>radius >= 0:
            return self.within_one(rows, queries.norm, radius, sort, count_only)
        shape, radii = self.leading_shape(owner), floats(radius)
        if not (radii >= 0).all():
            raise ValueError(f"r must be 0 or more, not {radii.min()}")
        if radii.ndim and np.broadcast_shapes(shape, radii.shape) != shape:
            raise ValueError(f"r has shape {radii.shape}, but the points need {shape}")
        radii = np.broadcast_to(radii, shape).flatten()
        answers = np.empty(rows.count, np.int64 if count_only else object)
        self.wait_for_writer()
        self.readers += 1
        try:
            for begin in range(0, rows.count, SLICE):
                self.slice(&queries, rows, begin)
                self.within_slice(&queries, radii[begin:], answers[begin:], sort, count_only)
        finally:
            self.readers -= 1
        return answers.reshape(shape) if shape else answers.item()

    cdef within_one(self, Rows row, hl_norm norm, double radius, bint sort, bint count_only):
        self.wait_for_writer()
        # The room is taken away meanwhile, since making a list can run other Python code.
        cdef hl_neighbours hits = self.hits
        self.hits, hits.size = hl_neighbours(NULL, 0, 0), 0
        try:
            check(hl_kdtree_within_by(self.tree, norm, row.at, hl_norm_square(norm, radius), &hits))
            return hits.size if count_only else self.listed(hits.at, hits.size, sort)
        finally:
            if self.hits.at or hits.capacity > KEPT_HITS:
                free(hits.at)
            else:
                self.hits = hits

    cdef within_slice(self, hl_queries *queries, radii, answers, bint sort, bint count_only):
        cdef const double *from_radii = <double *>address(radii)
        space = bytearray(queries.count * sizeof(hl_span))
        cdef hl_span *spans = <hl_span *>address(space)
        cdef hl_neighbours[HL_MAX_THREADS] found
        cdef hl_status status
        memset(found, 0, sizeof(found))
        try:
            with nogil:
                status = hl_kdtree_within_batch(
                    self.tree, queries, from_radii, spans, NULL if count_only else &found[0])
            check(status)
            for i in range(queries.count):
                PyErr_CheckSignals()
                span = spans[i]
                if count_only or not span.count:
                    answers[i] = span.count if count_only else []
                else:
                    answers[i] = self.listed(found[span.thread].at + span.begin, span.count, sort)
        finally:
            for i in range(HL_MAX_THREADS):
                free(found[i].at)
