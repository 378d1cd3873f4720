from shunter._kernels.persist.records import SavedStore
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.store import Store
from shunter.model.workloads import PodSet, Workload

def save(
    store: Store, queues: list[Queue], cohorts: list[QuotaNode]
) -> tuple[SavedStore, list[Workload], dict[tuple[PodSet, ...], int]]: ...
