"""A Policy as the kernels take it."""

from math import inf

from shunter._kernels.cycle.heads import HeadOrder
from shunter._kernels.policy.order import UsageOrder
from shunter._kernels.policy.reservations import Reserving
from shunter._kernels.policy.tracker import Tracker
from shunter._kernels.policy.victims import GentleVictims
from shunter._kernels.preempt.search import VictimSearch
from shunter._kernels.state.store import Store
from shunter.model.config import Config
from shunter.model.policy import Policy


def _settings_of(policy: Policy) -> dict[str, float]:
    """The fields of `Settings` in kernels/policy/settings.pxd, which says what they mean.

    The numbers are one compromise for all the logs and loads of docs/policies.md.
    """
    half_life, patience = policy.half_life or 0, policy.patience or inf
    return {
        "half_life": half_life,
        "present_weight": 0.1,
        "short_first": policy.short_first,
        "job_weight": 50,
        "job_fading": 2 * half_life,
        "first_guess": 3600,
        "forgetting": 0.75,
        "prior_weight": 0.5,
        "patience": patience,
        "wide": 1 / 8,
        "least_patience": patience / 8,
        "patience_per_second": 30,
        "pause": patience / 96,
        "wide_pause": 0,
        "review_every": patience / 576,
        "rival_wait": patience / 2,
        "grace": patience / 6,
        "brief": patience / 48,
        "margin": 3,
        "outliving": 2.5,
        "min_runtime": policy.min_runtime,
        "spare_work": policy.spare_work,
    }


def with_policy(config: Config, store: Store, order: HeadOrder, search: VictimSearch) -> HeadOrder:
    """Fit the parts that are on into Kueue's, and return the order of heads."""
    policy = config.policy
    if policy is None:
        return order
    tracker = store.observer = Tracker(_settings_of(policy), store)
    if policy.min_runtime or policy.spare_work:
        search.refiner = GentleVictims(tracker)
    if policy.half_life:
        order = UsageOrder(tracker, config.fair_sharing is None)
    return Reserving(order, tracker, search)


def tracker_of(store: Store) -> Tracker | None:
    return store.observer if isinstance(store.observer, Tracker) else None
