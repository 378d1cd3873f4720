# Carrying out a plan of `make_room`. The gang and each workload that moves get a booking: a layout that stays occupied,
# so that nobody else takes its nodes. Booked workloads are tried before every cycle's heads, and not as heads.
#
# A booking ends when its workload starts or stops waiting, or still doesn't fit once all the plan's evictions are over.

from shunter._kernels.cycle.backfill cimport Backfill
from shunter._kernels.state.admissions cimport Decisions
from shunter._kernels.state.store cimport Store


cdef int redeem_bookings(Store store, Backfill backfill, Decisions decisions) except -1
