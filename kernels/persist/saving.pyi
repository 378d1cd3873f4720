from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.persist.records import SavedStore
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import Queue
from shunter.model.workloads import PodSet, Workload

def save(
    cycle: Cycle, queues: list[Queue], cohorts: list[QuotaNode], with_plain: bool
) -> tuple[SavedStore, list[Workload], list[int], dict[tuple[PodSet, ...], int]]: ...
