from collections.abc import Callable

from shunter._kernels.admissions import Admission
from shunter._kernels.ledger import Ledger
from shunter._kernels.queues import Queue
from shunter._kernels.quota import QuotaNode
from shunter._kernels.saved import SavedLedger
from shunter.model.workloads import PodSet, Workload

class Restorer:
    def __init__(
        self,
        ledger: Ledger,
        pod_sets: list[tuple[PodSet, ...]],
        queue_named: Callable[[str], Queue],
        build_admission: Callable[..., Admission],
    ) -> None: ...
    def restore(self, record: SavedLedger, workloads: list[Workload], cohorts: dict[str, QuotaNode]) -> None: ...
