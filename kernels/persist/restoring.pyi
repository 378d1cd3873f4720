from collections.abc import Callable

from shunter._kernels.persist.records import SavedStore
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.admissions import Admission
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.store import Store
from shunter.model.workloads import PodSet, Workload

class Restorer:
    def __init__(
        self,
        store: Store,
        pod_sets: list[tuple[PodSet, ...]],
        queue_named: Callable[[str], Queue],
        build_admission: Callable[..., Admission],
    ) -> None: ...
    def restore(self, record: SavedStore, workloads: list[Workload], cohorts: dict[str, QuotaNode]) -> None: ...
