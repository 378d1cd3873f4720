# Loading what a batch of steps is about to touch. Nothing here changes any state, so none of it affects a decision.
#
# Each function makes several passes over its batch. A pass asks for what the one before has brought within reach, so
# the batch waits for memory once a pass, rather than once a pass for every item.

from libc.stdint cimport int32_t

from shunter._kernels.pending cimport Pending
from shunter._kernels.workloads cimport SlotTable


cdef enum:
    BATCH = 32  # enough misses to keep the memory busy, and few enough lines to stay in the nearest cache


cdef void fetch_for_entering(Pending pending, const int32_t* slots, int32_t size) noexcept
cdef void fetch_for_removal(SlotTable table, const int32_t* slots, int32_t size) noexcept
cdef void fetch_for_nomination(Pending pending, Py_ssize_t start) noexcept
cdef void fetch_for_commit(Pending pending, list attempts, Py_ssize_t start) noexcept
