from libc.stdint cimport int32_t


cdef extern from "index/projection.h" nogil:
    enum:
        HL_MAX_DIM

    ctypedef struct hl_projection:
        int32_t dim, obs_dim
        const double *matrix
        const double *origin


cdef inline hl_projection as_projection(
    const double[:, ::1] matrix, const double[::1] origin
) except *:
    """Point at two arrays, which the caller keeps alive."""
    if not 1 <= matrix.shape[0] <= matrix.shape[1] == origin.shape[0] <= HL_MAX_DIM:
        raise ValueError("the projection's matrix and origin do not fit each other")
    return hl_projection(matrix.shape[0], matrix.shape[1], &matrix[0, 0], &origin[0])
