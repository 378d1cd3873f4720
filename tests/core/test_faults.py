"""Seeded simulations: a host whose evictions and admissions fail, and whose victims stop late and out of order."""

import random
from collections import Counter

import pytest
from clusters import (
    COHORTS,
    QUEUES,
    keys_of,
    random_cohort,
    random_config,
    random_objects,
    random_queue,
    random_workload,
    scheduler_with,
)


class FaultyHost:
    """Keeps its own account of what runs, from the decisions alone."""

    def __init__(self, seed, improvements, topology):
        self.rng = rng = random.Random(seed)
        self.scheduler = scheduler_with(*random_objects(rng, topology), config=random_config(rng, improvements))
        self.topology, self.now, self.submitted = topology, 0, 0
        self.holding, self.stopping = {}, []

    def call(self, method, *arguments, **keywords):
        result = getattr(self.scheduler, method)(*arguments, **keywords)
        self.scheduler.check_invariants()
        return result

    def audit(self):
        assert set(self.scheduler.keys("stopping")) == set(self.stopping)
        assert set(self.scheduler.keys("running")) == self.holding.keys() - set(self.stopping)
        held = Counter()
        for admission in self.holding.values():
            for part in admission.pod_sets:
                held.update({(admission.queue, part.flavors[name], name): used for name, used in part.usage.items()})
        statuses = [self.scheduler.queue_status(queue) for queue in QUEUES]
        charged = {(queue.name, row.flavor, row.resource): row.usage for queue in statuses for row in queue.resources}
        assert +held == +Counter(charged)

    def cycle(self, failure_rate):
        self.now += 1
        decisions = self.call("cycle", self.now)
        for key in keys_of(decisions.preempted + decisions.evicted):
            assert key in self.holding and key not in self.stopping, f"{key} is reported twice, or doesn't run"
            if self.rng.random() < failure_rate:
                self.call("eviction_failed", key)
            else:
                self.stopping.append(key)
        for admission in decisions.admitted:
            assert admission.key not in self.holding
            if self.rng.random() < failure_rate:
                self.call("admission_failed", admission.key)
            else:
                self.holding[admission.key] = admission
        return decisions

    def stop_one(self, method):
        key = self.stopping.pop(self.rng.randrange(len(self.stopping)))
        if method != "eviction_failed":
            del self.holding[key]
        self.call(method, key)

    def finish(self, key):
        self.holding.pop(key, None)
        self.call("finish", key)

    def misbehave(self):
        rng, draw = self.rng, self.rng.random()
        others = sorted(set(self.scheduler.keys()) - set(self.stopping))
        if draw < 0.3:
            self.submitted += 1
            self.call("submit", random_workload(rng, f"w{self.submitted}", self.topology))
        elif draw < 0.65:
            self.cycle(failure_rate=0.3)
        elif draw < 0.8 and self.stopping:
            self.stop_one(rng.choice(["release", "release", "eviction_failed", "finish", "delete"]))
        elif draw < 0.85 and others:
            self.finish(rng.choice(others))
        elif draw < 0.93 and others:
            self.call("update", rng.choice(others), priority=rng.randrange(4))
        elif draw < 0.97:
            self.call("apply", random_queue(rng, rng.choice(QUEUES)))
        else:
            self.call("apply", random_cohort(rng, rng.choice(COHORTS)))

    def drain(self):
        """Without faults, and with every workload ending in time, until nothing runs and nothing starts."""
        quiet = 0
        for _ in range(3000):
            quiet = 0 if self.cycle(failure_rate=0).changed or self.holding else quiet + 1
            if quiet > 2:
                return
            if self.stopping:
                self.stop_one("release")
            if running := [key for key in self.holding if key not in self.stopping]:
                self.finish(self.rng.choice(running))
        raise AssertionError("the cluster never drains")


def is_behind_a_strict_head(scheduler, key):
    """A StrictFIFO head that never fits blocks its queue, and may keep room from the rest of its cohort."""
    return any(
        queue.strategy == "StrictFIFO" and scheduler.pending(queue.name)
        for queue in scheduler.objects("ClusterQueue")
        if queue.cohort or queue.name == scheduler.workload(key).queue
    )


@pytest.mark.parametrize("improvements", [(), "all"])
@pytest.mark.parametrize("seed", range(24))
def test_the_books_survive_faults_and_then_all_that_can_fit_gets_to_run(seed, improvements):
    host = FaultyHost(seed, improvements, topology=seed % 4 == 0)
    for step in range(120):
        host.misbehave()
        if step % 10 == 0:
            host.audit()
    host.drain()
    host.audit()
    scheduler = host.scheduler
    for key in scheduler.keys("active") + scheduler.keys("parked"):
        reason = scheduler.explain(key)
        assert reason.code == "no-fit" or is_behind_a_strict_head(scheduler, key), (key, reason)
    assert not scheduler.keys("held")
