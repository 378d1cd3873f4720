from typing import Any

from shunter._kernels.state.store import Store
from shunter.model.workloads import Workload

def add_rows(
    store: Store, likes: list[Workload], keys: list[str], kinds: Any, priorities: Any, created: Any, runtimes: Any
) -> None: ...
