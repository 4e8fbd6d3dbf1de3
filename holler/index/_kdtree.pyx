# cython: binding=False
"""The owner of a C kd-tree. It checks points here, where that costs a single call least."""

from time import sleep

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SetItem
from cpython.ref cimport Py_INCREF
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from holler._c cimport address, hl_status
from holler._status cimport check, poll


cdef enum:
    MOST_POINTS = 1_000_000_000
    SLICE = 1 << 18  # queries given to C at once
    FEW = 1 << 12  # points added at once, with the GIL held

cdef double LARGEST = 1e150  # beyond it, the square of a distance could overflow
cdef double PAUSE = 1e-4  # seconds between looks at whether another thread has finished
cdef object ARRAY = np.ndarray, FLOAT = np.dtype(np.float64)


cdef list listed(hl_neighbour *found, Py_ssize_t count, bint sort):
    if sort:
        hl_sort_by_index(found, count)
    indices = PyList_New(count)
    for i in range(count):
        index = <object>found[i].index
        Py_INCREF(index)  # for the list, which takes a reference
        PyList_SetItem(indices, i, index)
    return indices


@cython.final
@cython.internal
@cython.no_gc
cdef class Rows:
    """Points of any shape (..., m), checked, and mapped to where the metric is Euclidean."""

    cdef Py_buffer given
    cdef object mapped
    cdef const double *at
    cdef Py_ssize_t count

    def __dealloc__(self):
        PyBuffer_Release(&self.given)

    cdef tuple shape(self):
        return tuple([self.given.shape[i] for i in range(self.given.ndim - 1)])

    cdef int read(self, points, Py_ssize_t m) except -1:
        if type(points) is not ARRAY or points.dtype is not FLOAT:
            points = floats(points)
        try:
            PyObject_GetBuffer(points, &self.given, PyBUF_C_CONTIGUOUS)
        except ValueError:
            return self.read(points.copy(), m)
        if self.given.ndim == 0 or self.given.shape[self.given.ndim - 1] != m:
            raise ValueError(f"points must have shape ({m},) or (n, {m}), not {points.shape}")
        self.at = <const double *>self.given.buf
        self.count = self.given.len // (m * sizeof(double))
        if <size_t>self.at % sizeof(double):
            PyBuffer_Release(&self.given)
            return self.read(points.copy(), m)
        return self.check_range(m, "")

    cdef int map(self, const double *factor, Py_ssize_t dim, Py_ssize_t m) except -1:
        # Not a matrix product, whose rounding depends on how many rows it is given.
        self.mapped = PyByteArray_FromStringAndSize(NULL, self.count * dim * sizeof(double))
        cdef double *mapped = <double *>address(self.mapped)
        cdef double total
        cdef Py_ssize_t row, i, j
        for row in range(self.count):
            PyErr_CheckSignals()
            for i in range(dim):
                total = 0
                for j in range(m):
                    total += factor[i * m + j] * self.at[row * m + j]
                mapped[row * dim + i] = total
        self.at = mapped
        return self.check_range(dim, " under the metric")

    cdef int check_range(self, Py_ssize_t dim, str where) except -1:
        cdef Py_ssize_t i
        for i in range(self.count * dim):
            if not fabs(self.at[i]) <= LARGEST:
                raise ValueError(
                    f"row {i // dim} holds {self.at[i]}{where}: "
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

    cdef Rows rows(self, points):
        cdef Rows rows = Rows.__new__(Rows)
        rows.read(points, self.m)
        if self.factor is not None:
            rows.map(<double *>address(self.factor), self.dim, self.m)
        return rows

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
        cdef Rows rows = self.rows(points)
        if rows.given.ndim > 2:
            raise ValueError(f"points must have one or two axes, not {rows.given.ndim}")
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
            self.keep(<const double *>rows.given.buf, rows.count)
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

    cdef hl_queries slice(self, Rows rows, Py_ssize_t begin, int threads) noexcept nogil:
        cdef hl_queries queries
        queries.points = rows.at + begin * self.dim
        queries.count = min(SLICE, rows.count - begin)
        queries.threads = min(threads, HL_MAX_THREADS)
        queries.poll = poll
        return queries

    def nearest(self, points, int32_t k, double radius, int threads, bint squeeze):
        """Distances and indices, with a last axis of length k unless `squeeze`."""
        cdef Rows rows = self.rows(points)
        shape = rows.shape() if squeeze and k == 1 else (*rows.shape(), k)
        if not shape:
            return self.nearest_one(rows, radius)
        distances, indices = np.empty(shape), np.empty(shape, np.int64)
        cdef double *to_distances = <double *>address(distances)
        cdef int64_t *to_indices = <int64_t *>address(indices)
        cdef hl_status status
        cdef hl_queries queries
        cdef Py_ssize_t begin
        self.wait_for_writer()
        self.readers += 1
        try:
            for begin in range(0, rows.count, SLICE):
                queries = self.slice(rows, begin, threads)
                with nogil:
                    status = hl_kdtree_nearest_batch(
                        self.tree, &queries, k, radius,
                        to_distances + begin * k, to_indices + begin * k)
                check(status)
        finally:
            self.readers -= 1
        return distances, indices

    cdef nearest_one(self, Rows row, double radius):
        cdef hl_neighbour nearest
        self.wait_for_writer()
        if hl_kdtree_nearest(self.tree, row.at, 1, hl_kdtree_square(radius), &nearest):
            return sqrt(nearest.distance2), nearest.index
        return INFINITY, self.n

    def within(self, points, radius, int threads, bint sort, bint count_only):
        """The indices near each point, or their number, for a radius that broadcasts."""
        cdef Rows rows = self.rows(points)
        if rows.given.ndim == 1 and isinstance(radius, float) and <double>radius >= 0:
            return self.within_one(rows, radius, sort, count_only)
        shape, radii = rows.shape(), floats(radius)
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
                queries = self.slice(rows, begin, threads)
                self.within_slice(&queries, radii[begin:], answers[begin:], sort, count_only)
        finally:
            self.readers -= 1
        return answers.reshape(shape) if shape else answers.item()

    cdef within_one(self, Rows row, double radius, bint sort, bint count_only):
        cdef hl_neighbours found = hl_neighbours(NULL, 0, 0)
        self.wait_for_writer()
        try:
            check(hl_kdtree_within(self.tree, row.at, hl_kdtree_square(radius), &found))
            return found.size if count_only else listed(found.at, found.size, sort)
        finally:
            free(found.at)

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
                    answers[i] = listed(found[span.thread].at + span.begin, span.count, sort)
        finally:
            for i in range(HL_MAX_THREADS):
                free(found[i].at)
