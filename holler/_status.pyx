"""The one place where the C core's status codes become exceptions."""

from cpython.exc cimport PyErr_CheckSignals

from holler._c cimport (
    HL_BAD_ACTION,
    HL_BAD_STATE,
    HL_DAMAGED,
    HL_NO_MEMORY,
    HL_NOT_FINITE,
    HL_OK,
    HL_RAISED,
    HL_TOO_LARGE,
    hl_status,
)

_FAILURES = {
    HL_NO_MEMORY: (MemoryError, "holler ran out of memory"),
    HL_TOO_LARGE: (
        MemoryError, "the problem is past holler's limits of size (docs/reference/limits.md)"),
    HL_NOT_FINITE: (ValueError, "a number is NaN or infinite"),
    HL_BAD_ACTION: (ValueError, "the action is not in the action space"),
    HL_BAD_STATE: (ValueError, "the state or observation is not one of this task's"),
    HL_DAMAGED: (ValueError, "the saved arrays contradict each other"),
}


cdef int check(hl_status status) except -1:
    if status == HL_OK:
        return 0
    if status == HL_RAISED:
        return -1  # the callback's own exception is pending
    kind, message = _FAILURES[status]
    raise kind(message)


cdef hl_status poll() except -1 with gil:
    """What a long loop in C calls now and then, so that Ctrl-C can stop it."""
    return PyErr_CheckSignals()
