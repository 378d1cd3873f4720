from typing import Any

from shunter._kernels.ledger import Ledger
from shunter._kernels.queues import Queue
from shunter._kernels.quota import QuotaNode

def check(ledger: Ledger, queues: list[Queue], cohorts: list[QuotaNode]) -> list[Any]: ...
