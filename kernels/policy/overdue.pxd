# Who has been passed over for too long. Only a queue's senior can be: the others stand behind their own team.

from shunter._kernels.cycle.backfill cimport Backfill
from shunter._kernels.policy.tracker cimport Tracker
from shunter._kernels.state.workloads cimport Slot


cdef int review(Tracker tracker, Backfill planner) except -1
