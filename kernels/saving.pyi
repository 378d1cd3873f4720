from shunter._kernels.ledger import Ledger
from shunter._kernels.queues import Queue
from shunter._kernels.quota import QuotaNode
from shunter._kernels.saved import SavedLedger
from shunter.model.workloads import PodSet, Workload

def save(
    ledger: Ledger, queues: list[Queue], cohorts: list[QuotaNode]
) -> tuple[SavedLedger, list[Workload], dict[tuple[PodSet, ...], int]]: ...
