# Workloads that are stopping anyway, and the improvement await-stopping (Kueue 15211): a head counts on the room that
# they will free, whether or not it could have evicted them.

from libc.stdint cimport int32_t

from shunter._kernels.quota.tree cimport TreeNode
from shunter._kernels.state.attempts cimport Victims


# Add those in the queues at and below `node`.
cdef int list_stopping(TreeNode* node, Victims* stopping) except -1


cdef inline int32_t count_running_victims(Victims* victims) noexcept:
    cdef int32_t i, count = 0
    for i in range(victims.size):
        count += not victims.items[i].holding.stopping
    return count
