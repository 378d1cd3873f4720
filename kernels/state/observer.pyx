"""See observer.pxd."""


cdef class Observer:
    cdef int joining(self, Slot slot, Entering entering) except -1:
        return entering

    cdef int left(self, Slot slot) except -1:
        return 0

    cdef int holding(self, Slot slot, Admission admission, int sign) except -1:
        return 0

    cdef int finished(self, Slot slot) except -1:
        return 0
