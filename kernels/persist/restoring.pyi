from collections.abc import Callable

from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.persist.copying import Copier
from shunter._kernels.persist.records import SavedStore
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.admissions import Admission
from shunter._kernels.state.queues import Queue
from shunter.model.workloads import PodSet, Workload

class Restorer:
    def __init__(
        self,
        cycle: Cycle,
        pod_sets: list[tuple[PodSet, ...]],
        queue_named: Callable[[str], Queue],
        build_admission: Callable[..., Admission],
    ) -> None: ...
    def restore(
        self,
        record: SavedStore,
        workloads: list[Workload],
        cohorts: dict[str, QuotaNode],
        orders: list[int] | None,
        copier: Copier | None,
    ) -> None: ...
