"""Kueue's policies as data for the kernels, and the host's side of an eviction."""

import math
from typing import Any

from shunter._arguments import checked
from shunter._core.calls import exclusive
from shunter._kernels import requests
from shunter._kernels.core import Core
from shunter._kernels.queues import Reach, Strategy
from shunter.model.config import Config
from shunter.model.improvements import IMPROVEMENTS
from shunter.model.queues import ClusterQueue
from shunter.model.validation import MAX_INT32, seconds

__all__: list[str] = []

_REACH = {
    "Never": Reach.NOBODY,
    "LowerPriority": Reach.LOWER,
    "LowerOrNewerEqualPriority": Reach.LOWER_OR_NEWER,
    "Any": Reach.ANYBODY,
}
_STRATEGY = {"BestEffortFIFO": Strategy.BEST_EFFORT, "StrictFIFO": Strategy.STRICT, "Backfill": Strategy.BACKFILL}


def policy_of(queue: ClusterQueue) -> dict[str, Any]:
    """The fields of `Policy` in kernels/queues.pxd."""
    preemption, fungibility = queue.preemption, queue.fungibility
    return {
        "strategy": _STRATEGY[queue.strategy],
        "within_queue": _REACH[preemption.within_queue],
        "within_cohort": _REACH[preemption.reclaim],
        "may_borrow": preemption.borrow != "Never",
        "borrow_threshold": MAX_INT32 if preemption.borrow_threshold is None else preemption.borrow_threshold,
        "stop_at_borrowing": fungibility.when_can_borrow == "MayStopSearch",
        "stop_at_preemption": fungibility.when_can_preempt == "MayStopSearch",
        "avoid_borrowing": fungibility.preference == "PreemptionOverBorrowing",
    }


def rules_of(config: Config) -> dict[str, bool]:
    """The fields of `Rules` in kernels/rules.pxd."""
    strategies = config.fair_sharing.strategies if config.fair_sharing else ()
    return {
        "fair_sharing": config.fair_sharing is not None,
        "final_share_rule": "LessThanOrEqualToFinalShare" in strategies,
        "initial_share_rule": "LessThanInitialShare" in strategies,
        "reclaim_within_nominal": config.gate("FairSharingPreemptWithinNominal"),
        "non_borrowing_first": config.gate("FairSharingPrioritizeNonBorrowing"),
        "partial_admission": config.gate("PartialAdmission"),
        "ignore_undeclared": config.ignore_undeclared,
        "slices": config.gate("ElasticJobsViaWorkloadSlices"),
        "slices_keep_nodes": config.gate("ElasticJobsViaWorkloadSlicesWithTAS"),
        **{name.replace("-", "_"): name in config.improvements for name in IMPROVEMENTS},
    }


class EvictionCalls(Core):
    """An eviction begins in a cycle or with `evict`, and ends with `release` or `eviction_failed`."""

    @exclusive
    def evict(self, key: str, *, not_before: float | None = None) -> None:
        """Begin to evict a running workload. Once released it waits again, but not before `not_before`."""
        time = -math.inf if not_before is None else checked("not_before", seconds, not_before)
        requests.evict(self._ledger, self._ledger.slot(key), time)

    @exclusive
    def eviction_failed(self, key: str) -> None:
        """Report that a workload could not be stopped. It counts as running, and the next cycle tries again."""
        requests.undo_eviction(self._ledger, self._ledger.slot(key))

    @exclusive
    def admission_failed(self, key: str) -> None:
        """Report that an admitted workload could not be started. Its quota returns, and it is a head again."""
        requests.undo_admission(self._ledger, self._ledger.slot(key))

    @exclusive
    def next_deadline(self) -> float | None:
        """The earliest time at which a released workload may return, or None. Cycle again then."""
        return self._ledger.pending.next_deadline()
