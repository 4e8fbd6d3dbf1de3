from libc.stdint cimport int32_t, int64_t

from holler._c cimport address


cdef extern from "model/ensemble.h" nogil:
    enum:
        HL_LANES
        HL_BLOCK
        HL_MAX_HIDDEN
        HL_MAX_WIDTH
        HL_MAX_NETWORK_INPUTS
        HL_MAX_VARIABLES
        HL_MAX_FEATURES
        HL_MAX_MEMBERS

    ctypedef struct hl_kernels:
        const char *name

    ctypedef struct hl_factor
    ctypedef void (*hl_loss)() noexcept

    ctypedef struct hl_network:
        const hl_kernels *kernels
        int32_t inputs, hidden, outputs
        float *weights

    ctypedef struct hl_optimiser:
        float *memory
        int64_t steps
        float decay, sparsity

    ctypedef struct hl_lesson:
        const hl_network *network
        hl_optimiser *optimiser
        const hl_loss *loss
        const void *settings
        const float *inputs
        const float *targets
        int32_t n_targets
        int64_t steps, batch
        const int32_t *batches
        const float *rates

    ctypedef struct hl_targets:
        int32_t count
        const float *is_flag

    ctypedef struct hl_ensemble:
        int32_t dim, features, n_members, n_factors
        hl_network members[8]
        const hl_network *ending
        const hl_factor *factors
        const float *is_flag
        const float *unit
        const float *share
        const float *noise
        const float *low
        const float *high
        const float *least
        const float *most
        const float *turn

    const hl_kernels *hl_kernels_chosen()
    int32_t hl_network_size(const hl_network *)
    int32_t hl_optimiser_size(const hl_network *)
    int32_t hl_top_width(const hl_network *)
    void hl_network_forward(const hl_network *, int32_t, const float *, float *, int32_t)
    void hl_learn(const hl_lesson *, int32_t, int64_t, int64_t, int32_t)
    const hl_loss *hl_squared_loss
    const hl_loss *hl_difference_loss
    const hl_loss *hl_likelihood_loss
    void hl_ensemble_outcomes(
        const hl_ensemble *, int64_t, const float *, const float *, float *, int64_t)


# Work is counted in weights applied to a block, of which a core does some million a millisecond.
cdef enum:
    WORK_PER_THREAD = 150_000  # less is done before a thread has started
    WORK_PER_POLL = 20_000_000  # between checks for Ctrl-C


cdef inline object aligned(spare):
    """All but HL_LANES of an array of floats, starting on a line of the cache as columns must."""
    cdef Py_ssize_t skip = (64 - <size_t>address(spare) % 64) % 64 // 4
    return spare[skip : skip + len(spare) - HL_LANES]


cdef class Network:
    cdef hl_network c
    cdef readonly int outputs
    cdef readonly object weights


cdef class Loss:
    cdef const hl_loss *function
    cdef const void *settings
    cdef int targets, outputs, together


cdef class Stepper:
    cdef hl_ensemble c
    cdef object kept
