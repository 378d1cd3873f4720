# The one way to try something and undo it: a log of changes to usage, nodes and running sets.
#
#     mark = trial.size
#     remove(trial, holding)      # as if that workload had gone
#     ...
#     rollback(trial, mark)
#
# Nothing restores on an exception: every public call ends by rolling back whatever is left. Steps commute, so a span of
# them can also be cancelled or kept while later ones stand.

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t

from shunter._kernels.base.buffers cimport reserve
from shunter._kernels.base.placer cimport Layout, Placer
from shunter._kernels.quota.tree cimport Account, Amount, Charge, charge, charge_all
from shunter._kernels.state.admissions cimport Admission
from shunter._kernels.state.running cimport Holding


cdef enum StepKind:
    #             target
    SPENT       # none: the step was kept or cancelled
    CHARGED     # an Account
    OCCUPIED    # a Layout, which the step owns
    REMOVED     # a Holding, whose quota is free
    UPROOTED    # a Holding, whose quota and nodes are free
    TAKEN       # a Holding
    ENLISTED    # an Admission, which the step owns


cdef struct Step:
    Amount amount  # for CHARGED
    void* target
    StepKind kind
    int sign       # -1 where the step is the opposite of its kind


cdef struct Span:
    # The steps from `start` up to `end`.
    int32_t start
    int32_t end


cdef class Trial:
    cdef Placer placer  # None until a topology is applied
    cdef Step* steps
    cdef int32_t size   # zero between public calls
    cdef int32_t capacity

    cdef int cancel(self, Span span) except -1
    cdef void keep(self, Span span) noexcept
    cdef int enlist(self, Admission admission) except -1


cdef inline Step* next_step(Trial trial, StepKind kind, void* target, int sign) except NULL:
    reserve(&trial.steps, &trial.capacity, trial.size + 1, sizeof(Step))
    cdef Step* step = &trial.steps[trial.size]
    step.kind, step.target, step.sign = kind, target, sign
    trial.size += 1
    return step


cdef inline int rollback(Trial trial, int32_t mark) except -1:
    """Undo every step since `trial.size` was `mark`."""
    cdef Step* step
    while trial.size > mark:
        trial.size -= 1
        step = &trial.steps[trial.size]
        if step.kind == CHARGED:
            charge(<Account*>step.target, -step.amount)
        elif step.kind != SPENT:
            trial.cancel(Span(trial.size, trial.size + 1))
    return 0


cdef inline int add_usage(Trial trial, Charge* charges, int32_t n_charges, int sign) except -1:
    cdef int32_t i
    cdef Amount amount
    for i in range(n_charges):
        amount = charges[i].amount if sign > 0 else -charges[i].amount
        next_step(trial, CHARGED, charges[i].account, 1).amount = amount
        charge(charges[i].account, amount)
    return 0


cdef inline int shift_layout(Placer placer, Layout layout, int sign) except -1:
    return placer.occupy(layout) if sign > 0 else placer.vacate(layout)


cdef inline int add_pods(Trial trial, Layout layout, int sign) except -1:
    """Occupy the nodes of a layout, or with a negative sign vacate them. None is no pods."""
    if layout is not None:
        reserve(&trial.steps, &trial.capacity, trial.size + 1, sizeof(Step))
        shift_layout(trial.placer, layout, sign)
        next_step(trial, OCCUPIED, <PyObject*>layout, sign)
        Py_INCREF(layout)
    return 0


cdef inline int shift_holding(Trial trial, Holding* holding, bint with_nodes, int sign) except -1:
    """Removals nest, so only the first frees anything and only the last return charges it again."""
    holding.absent += sign
    if holding.absent == (sign > 0):
        charge_all(holding.charges, holding.n_charges, -sign)
        if with_nodes and holding.layout != NULL:
            shift_layout(trial.placer, <Layout>holding.layout, -sign)
    return 0


cdef inline int remove(Trial trial, Holding* holding, bint with_nodes) except -1:
    """Free what a running workload holds. Leaving its nodes alone is cheaper, where they don't matter."""
    next_step(trial, UPROOTED if with_nodes else REMOVED, holding, 1)
    return shift_holding(trial, holding, with_nodes, 1)


cdef inline int put_back(Trial trial, Holding* holding, bint with_nodes) except -1:
    """The opposite of an earlier `remove`, as a step of its own."""
    next_step(trial, UPROOTED if with_nodes else REMOVED, holding, -1)
    return shift_holding(trial, holding, with_nodes, -1)


cdef inline int mark_taken(Trial trial, Holding* holding) except -1:
    if not holding.taken:
        next_step(trial, TAKEN, holding, 1)
        holding.taken = True
    return 0
