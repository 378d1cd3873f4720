"""The Scheduler's calls by which a host asks for an eviction, or reports on a workload that holds quota."""

import math
from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any, get_args

from shunter._arguments import checked
from shunter._core.calls import exclusive
from shunter._core.catalog import Catalog
from shunter._kernels.core import Core
from shunter._kernels.state import controllers, requests
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.model.checks import AdmissionCheck, CheckState
from shunter.model.validation import duration, flag, one_of, seconds, text
from shunter.model.wording import did_you_mean
from shunter.model.workloads import WorkloadStatus


class ReportCalls(Core):
    """An eviction begins in a cycle or with `evict`, and ends with `release` or `eviction_failed`."""

    _catalog: Catalog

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
    def report_check(
        self,
        key: str,
        check: str,
        state: CheckState,
        now: float,
        *,
        retry_after: float | timedelta | None = None,
        node_selectors: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        """Answer an admission check for a workload that holds quota. The next cycle reports what came of it.

        "Ready" from all its checks admits it, "Retry" evicts it (`retry_after` seconds later) and "Rejected"
        deactivates it. `node_selectors`, by pod set, confine its pods to the nodes that the check has provisioned.
        An answer for a workload that has lost its quota meanwhile is ignored.
        """
        slot, where = self._store.slot(key), f"workload {key!r}"
        known = {*self._catalog.objects[AdmissionCheck], *((slot.supervision and slot.supervision.checks) or ())}
        if checked("check", text, check) not in known:
            raise UnknownKeyError(f"there is no AdmissionCheck {check!r}{did_you_mean(check, known)}")
        checked(f"{where}: state", partial(one_of, get_args(CheckState)), state)
        delay = 0 if retry_after is None else checked(f"{where}: retry_after", duration, retry_after)
        if node_selectors is not None:
            node_selectors = checked(where, _node_selectors, node_selectors)
            if unknown := node_selectors.keys() - {pod_set.name for pod_set in slot.workload.pod_sets}:
                raise InvalidInputError(f"{where}: node_selectors: it has no pod set {min(unknown)!r}")
        controllers.report_check(self._store, slot, check, state, checked("now", seconds, now), delay, node_selectors)

    @exclusive
    def report_ready(self, key: str, now: float, ready: bool = True) -> None:
        """Report that all pods of an admitted workload are ready, or that they no longer are."""
        slot = self._store.slot(key)
        if slot.state not in ("running", "stopping"):
            raise StateError(f"workload {key!r} is {slot.state}, not running, so its pods can't be ready")
        controllers.report_ready(self._store, slot, checked("now", seconds, now), checked("ready", flag, ready))

    @exclusive
    def report_checkpoint(self, key: str, at: float) -> None:
        """Report that a running workload's work up to the time `at` is saved. Only `Policy.spare_work` heeds it."""
        slot, time = self._store.slot(key), checked("at", seconds, at)
        if slot.state not in ("running", "stopping"):
            raise StateError(f"workload {key!r} is {slot.state}, not running, so it has no work to save")
        if self._catalog.tracker:
            self._catalog.tracker.note_checkpoint(slot, time)

    @exclusive
    def next_deadline(self) -> float | None:
        """When to cycle again for a timeout, time limit, backoff, `not_before` or minimum run time; or None."""
        time = self._store.timers.earliest()
        return time if time < math.inf else None


def _node_selectors(value: Any) -> Mapping[str, Mapping[str, str]]:
    return WorkloadStatus(node_selectors=value).node_selectors
