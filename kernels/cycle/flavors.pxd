# Nomination: the flavors, pod counts, nodes and victims with which a head could run, as things stand.

from libc.stdint cimport int32_t

from shunter._kernels.base.rules cimport Rules
from shunter._kernels.preempt.search cimport VictimSearch
from shunter._kernels.quota.tree cimport Account, Amount
from shunter._kernels.state.attempts cimport Attempt
from shunter._kernels.state.queues cimport Flavor


cdef enum Way:
    # How a flavor could be had, worst first.
    NOT_AT_ALL
    BY_WAITING     # only if workloads go that may not be evicted
    BY_PREEMPTING  # some in the head's own queue
    BY_RECLAIMING
    AT_ONCE


cdef struct Grade:
    Way way
    int32_t height  # of the subtree borrowed from


cdef struct Line:
    # What a group of pod sets needs of one resource.
    Amount amount
    int32_t column  # in the resource group's table
    int32_t need    # the first that asks for it
    Grade grade     # on the flavor being tried
    Grade best      # on the best flavor so far


cdef class Nominator


cdef class SecondChoice:
    # Given an attempt that doesn't fit at once on the flavors chosen, it ends `try_counts`.
    cdef bint look(self, Nominator nominator, Attempt attempt) except -1


cdef class Nominator:
    cdef Rules rules
    cdef VictimSearch search
    cdef Attempt probe      # for trying fewer pods
    cdef Line* lines
    cdef int32_t n_lines
    cdef int32_t capacity
    cdef Account* searched  # what `search` last answered for, alone and without nodes, or NULL
    cdef Amount searched_amount
    cdef SecondChoice second_choice  # or None
    cdef bint contradicted  # a flavor was passed over for the labels of another

    cdef int nominate(self, Attempt attempt) except -1
    cdef bint try_counts(self, Attempt attempt) except -1
    cdef bint try_fewer_pods(self, Attempt attempt) except -1
    cdef int choose_flavors(self, Attempt attempt) except -1
    cdef bint choose_for_sets(self, Attempt attempt, int32_t leader) except -1
    cdef Way choose_flavor(self, Attempt attempt, int32_t leader, int32_t group_index, int32_t* height) except? AT_ONCE
    cdef bint suits(self, Attempt attempt, int32_t leader, int32_t group_index, Flavor flavor) except -1
    cdef bint contradicts(self, Attempt attempt, int32_t leader, int32_t group_index, Flavor flavor) except -1
    cdef int grade_flavor(self, Attempt attempt, int32_t leader, Account** row, Grade* worst) except -1
    cdef int grade_amount(
        self, Attempt attempt, int32_t leader, Account* account, Amount amount, Grade* grade
    ) except -1
    cdef int grade_nodes(self, Attempt attempt, int32_t leader, Flavor flavor, Account** row, Grade* grade) except -1
    cdef bint find_victims(self, Attempt attempt) except -1


cdef inline bint is_in(Attempt attempt, int32_t need, int32_t leader, int32_t group_index) noexcept:
    """Whether a need belongs to that group of pod sets and that resource group."""
    return (
        attempt.picks[need].cover != NULL
        and attempt.picks[need].cover.group == group_index
        and attempt.shape.sets[attempt.shape.needs[need].set_index].group == leader
    )
