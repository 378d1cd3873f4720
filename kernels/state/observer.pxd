# What the life cycle tells a policy. A scheduler without one has no Observer.

from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.waiting cimport Entering
from shunter._kernels.state.workloads cimport Slot


cdef class Observer:
    # A workload is about to enter its queue. It may set the slot's `arrival.standing`, and returns how it enters.
    cdef int joining(self, Slot slot, Entering entering) except -1
    # It has left its queue, perhaps only for a moment.
    cdef int left(self, Slot slot) except -1
    # It has taken hold of an admission or, with a negative sign, let go of it.
    cdef int holding(self, Slot slot, Admission admission, int sign) except -1
    # It has run to its end, and is about to be forgotten.
    cdef int finished(self, Slot slot) except -1
