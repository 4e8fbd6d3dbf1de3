from holler._c cimport hl_status


cdef int check(hl_status status) except -1
