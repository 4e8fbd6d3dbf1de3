from holler._c cimport hl_env


cdef class Task:
    cdef hl_env env


cdef void *address(object array) except? NULL
