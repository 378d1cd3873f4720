"""Crowded federations of unlike clusters: evictions are needed ones, and everything runs in the end."""

import random

import pytest

from shunter import ClusterQueue, Federation, Preemption, Scheduler, Workload

MAX_CYCLES = 500


class Member(Scheduler):
    """Checks that it evicts only when it is its turn."""

    def cycle(self, now):
        decisions = super().cycle(now)
        for victim in decisions.preempted:
            turns = self.federation.status(victim.by).preempting
            assert [self.federation.clusters[name] for name in turns] == [self], f"evicts for {victim.by} out of turn"
        return decisions


def random_cluster(rng, strategies):
    scheduler = Member({"improvements": "all", **rng.choice([{}, {"fairSharing": {}}])})
    preemption = Preemption(within_queue="LowerPriority", reclaim="Any")
    for team in "ab":
        quota = {"gpu": rng.randint(2, 5)}
        scheduler.apply(ClusterQueue(team, quota, cohort="lab", preemption=preemption, strategy=rng.choice(strategies)))
    return scheduler


def run(seed):
    """Returns the number of victims."""
    rng = random.Random(seed)
    strategies = rng.choice([["BestEffortFIFO"], ["BestEffortFIFO", "StrictFIFO"]])
    clusters = {name: random_cluster(rng, strategies) for name in "xyz"}
    federation = Federation(clusters, rng.choice(["all-at-once", "incremental"]), step=1, preemption_timeout=10**6)
    for member in clusters.values():
        member.federation = federation
    n_victims = 0
    for step in range(300):
        if step < 40:
            for index in range(rng.randint(0, 3)):
                workload = Workload(f"{step}-{index}", rng.choice("ab"), {"gpu": rng.randint(1, 4)}, rng.randrange(4))
                federation.submit(workload)
        elif len(federation) == 0:
            return n_victims
        for _ in range(MAX_CYCLES):
            decisions = federation.cycle(step * 100)
            n_victims += len(decisions.preempted)
            assert len({(victim.by, victim.cluster) for victim in decisions.preempted}) == len(
                {victim.by for victim in decisions.preempted}
            ), "two clusters evict for one workload"
            if not decisions.changed:
                break
        else:
            raise AssertionError("it never settles")
        if step % 10 == 0:
            federation.check_invariants()
        for key in federation.keys("stopping"):
            if rng.random() < 0.5:
                federation.release(key)
        for key in federation.keys("running"):
            if rng.random() < 0.15:
                federation.finish(key)
    raise AssertionError(f"{federation.keys()} never ran")


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 150), marks=pytest.mark.soak)])
def test_it_settles_and_everything_finishes(seeds):
    assert sum(map(run, seeds)) > len(seeds)
