"""See trial.pxd."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.ref cimport Py_XDECREF

from shunter._kernels.state.queues cimport add_holder, remove_holder


@cython.final
cdef class Trial:
    def __dealloc__(self):
        self.keep(Span(0, self.size))
        PyMem_Free(self.steps)

    cdef int cancel(self, Span span) except -1:
        """Undo these steps alone, latest first."""
        cdef Step* step
        cdef int32_t i
        for i in range(span.end - 1, span.start - 1, -1):
            step = &self.steps[i]
            if step.kind == CHARGED:
                charge(<Account*>step.target, -step.amount)
            elif step.kind == OCCUPIED:
                shift_layout(self.placer, <Layout>step.target, -step.sign)
            elif step.kind == REMOVED or step.kind == UPROOTED:
                shift_holding(self, <Holding*>step.target, step.kind == UPROOTED, -step.sign)
            elif step.kind == TAKEN:
                (<Holding*>step.target).taken = False
            elif step.kind == ENLISTED:
                remove_holder((<Admission>step.target).home, &(<Admission>step.target).holding)
            spend(step)
        return 0

    cdef void keep(self, Span span) noexcept:
        """Make these steps permanent."""
        cdef int32_t i
        for i in range(span.start, span.end):
            spend(&self.steps[i])

    cdef int enlist(self, Admission admission) except -1:
        """Let an admission pose as a running workload of its queue. The caller charges it."""
        next_step(self, ENLISTED, <PyObject*>admission, 1)
        Py_INCREF(admission)
        add_holder(admission.home, &admission.holding)
        return 0


cdef inline void spend(Step* step) noexcept:
    if step.kind == OCCUPIED or step.kind == ENLISTED:
        Py_XDECREF(<PyObject*>step.target)
    step.kind = SPENT
