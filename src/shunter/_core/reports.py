"""The Scheduler's calls by which a host asks for an eviction, or reports what it could not carry out."""

import math

from shunter._arguments import checked
from shunter._core.calls import exclusive
from shunter._kernels.core import Core
from shunter._kernels.state import requests
from shunter.model.validation import seconds


class ReportCalls(Core):
    """An eviction begins in a cycle or with `evict`, and ends with `release` or `eviction_failed`."""

    @exclusive
    def evict(self, key: str, *, not_before: float | None = None) -> None:
        """Begin to evict a running workload. Once released it waits again, but not before `not_before`."""
        time = -math.inf if not_before is None else checked("not_before", seconds, not_before)
        requests.evict(self._store, self._store.slot(key), time)

    @exclusive
    def eviction_failed(self, key: str) -> None:
        """Report that a workload could not be stopped. It counts as running, and the next cycle tries again."""
        requests.undo_eviction(self._store, self._store.slot(key))

    @exclusive
    def admission_failed(self, key: str) -> None:
        """Report that an admitted workload could not be started. Its quota returns, and it is a head again."""
        requests.undo_admission(self._store, self._store.slot(key))

    @exclusive
    def next_deadline(self) -> float | None:
        """The earliest time at which a released workload may return, or None. Cycle again then."""
        time = self._store.timers.earliest()
        return time if time < math.inf else None
