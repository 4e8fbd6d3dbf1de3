from holler._c cimport hl_status


cdef int check(hl_status status) except -1
cdef hl_status poll() except -1 with gil
