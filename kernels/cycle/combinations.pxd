# Kueue chooses flavors one pod set and one resource group at a time, and never takes a choice back. Where one choice
# spoils another, the improvements fit-sets-together and match-flavor-labels go through the combinations in order.

from libc.stdint cimport int32_t

from shunter._kernels.cycle.flavors cimport Nominator, SecondChoice
from shunter._kernels.state.attempts cimport Attempt


cdef struct Choice:
    int32_t leader  # stands for a group of pod sets
    int32_t group   # of resources
    int32_t need    # the first that it serves
    int32_t at      # the flavor being tried


cdef class Combinations(SecondChoice):
    cdef Choice* choices  # by leader
    cdef int32_t n_choices
    cdef int32_t capacity

    cdef bint list_choices(self, Attempt attempt) except -1
    cdef bint try_all(self, Nominator nominator, Attempt attempt, bint with_victims) except -1
    cdef void pin(self, Attempt attempt) noexcept
    cdef bint advance(self, Attempt attempt) noexcept
