from holler._c cimport hl_env


cdef class Task:
    cdef hl_env env
