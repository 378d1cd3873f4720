"""A Config and Kueue's policies as the kernels take them."""

from functools import partial
from typing import Any

from shunter._core.compiler import compile_shape
from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.cycle.heads import HeadOrder
from shunter._kernels.cycle.tournament import Tournament
from shunter._kernels.preempt.classical import ClassicalSearch
from shunter._kernels.preempt.fair import FairSearch
from shunter._kernels.state.queues import Reach, Strategy
from shunter._kernels.state.store import Store
from shunter.model.config import Config
from shunter.model.improvements import IMPROVEMENTS
from shunter.model.queues import ClusterQueue
from shunter.model.validation import MAX_INT32

_REACH = {
    "Never": Reach.NOBODY,
    "LowerPriority": Reach.LOWER,
    "LowerOrNewerEqualPriority": Reach.LOWER_OR_NEWER,
    "Any": Reach.ANYBODY,
}
_STRATEGY = {"BestEffortFIFO": Strategy.BEST_EFFORT, "StrictFIFO": Strategy.STRICT, "Backfill": Strategy.BACKFILL}


def policy_of(queue: ClusterQueue) -> dict[str, Any]:
    """The fields of `QueuePolicy` in kernels/state/queues.pxd."""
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


def _rules_of(config: Config) -> dict[str, bool]:
    """The fields of `Rules` in kernels/base/rules.pxd."""
    strategies = config.fair_sharing.strategies if config.fair_sharing else ()
    return {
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


def new_cycle(config: Config) -> Cycle:
    """An empty scheduler's kernels. Its order of heads and its victim search are chosen here, once."""
    rules = _rules_of(config)
    store = Store(rules, partial(compile_shape, config))
    if config.fair_sharing is None:
        return Cycle(store, HeadOrder(), ClassicalSearch(rules))
    return Cycle(store, Tournament(rules), FairSearch(rules))
