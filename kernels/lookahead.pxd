# Asking for what a later step will touch, while earlier steps run. Nothing here changes any state.
#
# Following a pointer takes one stage: each reads only what the stage before has asked for. Objects are held as
# addresses and cast where they are read, since counting a reference would wait for a line that may not be there.

from libc.stdint cimport int32_t

from shunter._kernels.pending cimport Pending
from shunter._kernels.workloads cimport SlotTable


# `stage` counts from 0 to DEPTH - 1 of the Intake.
cdef void fetch_for_removal(SlotTable table, int32_t index, int stage) noexcept
cdef void fetch_for_heads(Pending pending, Py_ssize_t position) noexcept
cdef void fetch_for_commits(list attempts, Py_ssize_t position) noexcept
