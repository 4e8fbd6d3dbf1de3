# What every Cython module shares: the C declarations, and the way to hand C an array.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "status.h" nogil:
    ctypedef int hl_status
    enum:
        HL_OK
        HL_RAISED
        HL_NO_MEMORY
        HL_TOO_LARGE
        HL_NOT_FINITE
        HL_BAD_ACTION
        HL_BAD_STATE
        HL_DAMAGED

cdef extern from "rng.h" nogil:
    ctypedef struct hl_rng:
        uint64_t s[4]

    void hl_rng_seed(hl_rng *rng, uint32_t seed)

cdef extern from "env.h" nogil:
    ctypedef bint c_bool "bool"

    struct hl_finite

    ctypedef struct hl_step:
        double *obs
        uint8_t *mask
        double reward
        c_bool terminated, truncated

    ctypedef struct hl_env:
        const void *model
        int32_t state_dim, obs_dim, action_dim, n_actions
        hl_status (*reset)(const void *, double *, hl_rng *, hl_step *) except -1 nogil
        hl_status (*step)(
            const void *, double *, hl_rng *, const double *, hl_step *) except -1 nogil
        hl_status (*show)(const void *, const double *, hl_rng *, hl_step *) except -1 nogil
        c_bool (*contains)(const void *, const double *) noexcept nogil
        const hl_finite *finite


cdef inline void *address(object array) except? NULL:
    """Where a contiguous array's data is, or NULL for None. Keep the array alive meanwhile."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void *data = view.buf
    PyBuffer_Release(&view)
    return data


cdef inline int copy_into(void *memory, object array) except -1:
    """Copy a contiguous array to C memory that has room for it."""
    if array.size:
        memcpy(memory, address(array), array.nbytes)
    return 0


cdef extern from "filter.h" nogil:
    ctypedef struct hl_filter:
        int32_t dim
        const double *gains
        double *estimate
        double *surprise

    void hl_filter_start(hl_filter *, const double *reading)
    void hl_filter_correct(hl_filter *, const double *reading)
