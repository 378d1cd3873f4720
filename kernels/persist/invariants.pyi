from typing import Any

from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import Queue
from shunter._kernels.state.store import Store

def check(store: Store, queues: list[Queue], cohorts: list[QuotaNode]) -> list[Any]: ...
