# The half of a nomination that asks the placer whether the flavors chosen have nodes for the pods.

from shunter._kernels.base.rules cimport Rules
from shunter._kernels.state.attempts cimport Attempt


cdef int check_nodes(Attempt attempt, Rules* rules) except -1
cdef int note_no_room(Attempt attempt) except -1


cdef inline bint is_provisioned(Attempt attempt, str flavor) except -1:
    """Whether the flavor's nodes may not exist before the checks, so that pods are placed only then."""
    provisioned = attempt.queue.provisioned
    return provisioned is not None and attempt.slot.admission is None and flavor in <frozenset>provisioned
