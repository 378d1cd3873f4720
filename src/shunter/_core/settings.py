"""A Config and Kueue's policies as the kernels take them."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

from shunter._core.compiler import compile_shape
from shunter._core.policy import with_policy
from shunter._kernels.cycle.cycle import Cycle
from shunter._kernels.cycle.heads import HeadOrder
from shunter._kernels.cycle.tournament import Tournament
from shunter._kernels.preempt.classical import ClassicalSearch
from shunter._kernels.preempt.clearing import Clearing
from shunter._kernels.preempt.fair import FairSearch
from shunter._kernels.preempt.stopping import Patience
from shunter._kernels.state.queues import Reach, Strategy
from shunter._kernels.state.store import Store
from shunter._kernels.state.usage import UsageMeter
from shunter.model.config import Config, UsageSharing
from shunter.model.improvements import IMPROVEMENTS
from shunter.model.quantity import from_base
from shunter.model.queues import ClusterQueue
from shunter.model.validation import MAX_INT32

if TYPE_CHECKING:
    from shunter._kernels.topology.node_placer import NodePlacer

_REACH = {
    "Never": Reach.NOBODY,
    "LowerPriority": Reach.LOWER,
    "LowerOrNewerEqualPriority": Reach.LOWER_OR_NEWER,
    "Any": Reach.ANYBODY,
}
_STRATEGY = {"BestEffortFIFO": Strategy.BEST_EFFORT, "StrictFIFO": Strategy.STRICT, "Backfill": Strategy.BACKFILL}


def queue_policy_of(queue: ClusterQueue) -> dict[str, Any]:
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
        "controllers": config.controllers,
        **{name.replace("-", "_"): name in config.improvements for name in IMPROVEMENTS},
    }


def _readiness_of(config: Config) -> dict[str, float]:
    """The fields of `ReadinessRules`."""
    wait = config.readiness
    timeout = wait.timeout if wait else inf
    return {
        "timeout": timeout,
        "recovery_timeout": timeout if not wait or wait.recovery_timeout is None else wait.recovery_timeout or inf,
        "backoff_base": wait.backoff_base if wait else 0,
        "backoff_max": wait.backoff_max if wait else 0,
        "backoff_limit": inf if not wait or wait.backoff_limit is None else wait.backoff_limit,
        "block": bool(wait and wait.block),
        "order_by_eviction": bool(wait and wait.order_by == "Eviction"),
    }


def _meter_of(sharing: UsageSharing, devices: Sequence[str]) -> UsageMeter:
    @lru_cache
    def unit_weight(resource: str) -> float:
        return sharing.weights.get(resource, 1) * float(from_base(resource, 1, devices))

    return UsageMeter(sharing.half_life, sharing.interval, unit_weight)


def new_cycle(config: Config) -> Cycle:
    """An empty scheduler's kernels. Its order of heads and its victim search are chosen here, once."""
    rules = _rules_of(config)
    meter = _meter_of(config.usage_sharing, config.devices) if config.usage_sharing else None
    store = Store(rules, _readiness_of(config), meter, partial(compile_shape, config))
    search = ClassicalSearch(rules) if config.fair_sharing is None else FairSearch(rules)
    if rules["evict_for_nodes"] or rules["reclaim_by_domain"]:
        search.clearing = Clearing()
    if rules["await_stopping"]:
        search.patience = Patience(store)
    order = HeadOrder() if config.fair_sharing is None else Tournament(rules)
    return Cycle(store, with_policy(config, store, order, search), search)


def new_placer(config: Config) -> "NodePlacer":
    """The placement kernels, with no nodes yet."""
    from shunter._kernels.topology.node_placer import NodePlacer  # Importing Numba takes a while.

    placer = NodePlacer(
        balanced=config.gate("TASBalancedPlacement"),
        least_free=config.gate("TASProfileMixed"),
        devices=tuple(config.devices),
        packing=config.packing is not None,
    )
    placer.solver.leader_own_nodes = "leader-own-nodes" in config.improvements
    placer.solver.reorders_sets = "fit-sets-together" in config.improvements
    return placer
