from collections.abc import Mapping

from shunter._kernels.state.queues import Queue
from shunter._kernels.state.store import Store
from shunter._kernels.state.workloads import QueueBinding, Slot

def review_queue(store: Store, queue: Queue, bindings: list[QueueBinding]) -> None: ...
def report_check(
    store: Store,
    slot: Slot,
    check: str,
    state: str,
    now: float,
    delay: float,
    selectors: Mapping[str, Mapping[str, str]] | None,
) -> None: ...
def report_ready(store: Store, slot: Slot, now: float, ready: bool) -> None: ...
def running_in(store: Store, queue: Queue) -> list[Slot]: ...
