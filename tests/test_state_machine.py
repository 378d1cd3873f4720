"""Any sequence of calls keeps the books right, and a restored snapshot goes on as the original does."""

import random
from contextlib import suppress

import pytest
from clusters import (
    COHORTS,
    FLAVORS,
    QUEUES,
    random_cohort,
    random_config,
    random_node,
    random_objects,
    random_queue,
    random_workload,
    scheduler_with,
)
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from shunter import (
    Limit,
    LimitRange,
    LocalQueue,
    Namespace,
    ResourceFlavor,
    Scheduler,
    Selector,
    ShunterError,
    WorkloadPriorityClass,
)

STOP_POLICIES = ["None"] * 4 + ["Hold", "HoldAndDrain"]


def summary(decisions):
    return (
        [(each.key, each.queue, each.pod_sets, each.revised, each.at) for each in decisions.admitted],
        [(each.key, each.by, each.reason) for each in decisions.preempted + decisions.evicted],
        decisions.replaced,
        decisions.changed,
    )


def refusal(scheduler, method, argument):
    try:
        return getattr(scheduler, method)(argument)
    except ShunterError as error:
        return repr(error)


class Host:
    """Makes each call on two schedulers, one of which is restored from a snapshot now and then."""

    def __init__(self, seed, topology):
        rng = self.rng = random.Random(seed)
        self.topology, self.now, self.count = topology, 0, 0
        objects = random_objects(rng, topology) + [LocalQueue(name, name, "ml") for name in QUEUES]
        self.scheduler = scheduler_with(*objects, config=random_config(rng, rng.choice([(), "all"])))
        self.twin = self.scheduler.fork()

    def call(self, method, *arguments, **keywords):
        before = self.scheduler.snapshot()
        try:
            result = getattr(self.scheduler, method)(*arguments, **keywords)
        except ShunterError as error:
            assert self.scheduler.snapshot() == before, f"{method} raised {error!r} and changed something"
            with pytest.raises(type(error)):
                getattr(self.twin, method)(*arguments, **keywords)
        else:
            twin_result = getattr(self.twin, method)(*arguments, **keywords)
            assert result is twin_result is None or summary(result) == summary(twin_result)

    def some_key(self, *states):
        keys = [key for state in states or [None] for key in self.scheduler.keys(state)]
        return self.rng.choice(keys or ["w0"])

    def new_workload(self):
        rng, self.count = self.rng, self.count + 1
        fields = rng.choice(
            [{}, {}, {"namespace": "ml"}, {"created": rng.randrange(5)}, {"queue": "missing"}, {"active": False}]
        )
        workload = random_workload(rng, f"w{self.count}", self.topology, **fields)
        return replace(workload, priority=None, priority_class="p") if rng.random() < 0.1 else workload

    def submit(self):
        self.call("submit", self.new_workload())

    def burst(self):
        """One scheduler may carry these out as a batch. The twin is looked at after each, so it can't."""
        rng, keys = self.rng, [*self.scheduler.keys(), "w0"]
        for _ in range(rng.choice([3, 6, 50])):
            workload = self.new_workload()
            method, argument = rng.choice(
                [
                    *[("submit", workload)] * 2,
                    ("submit", replace(workload, key=rng.choice(keys))),
                    *[(rng.choice(["finish", "delete"]), rng.choice(keys))] * 4,
                ]
            )
            keys += [workload.key] * (argument is workload)
            assert refusal(self.scheduler, method, argument) == refusal(self.twin, method, argument)
            assert len(self.scheduler) == len(self.twin.keys())

    def submit_slice(self):
        with suppress(ShunterError):
            old = self.scheduler.workload(self.some_key("running"))
            pod_sets = [replace(each, count=self.rng.randint(1, 5), min_count=None) for each in old.pod_sets]
            self.count += 1
            self.call("submit", replace(old, key=f"w{self.count}", pod_sets=pod_sets, elastic=True, replaces=old.key))

    def resubmit(self):
        self.call("submit", random_workload(self.rng, self.some_key(), self.topology))

    def update(self):
        changes = [
            {"priority": self.rng.randrange(3)},
            {"queue": self.rng.choice(QUEUES)},
            {"active": self.rng.random() < 0.7},
        ]
        self.call("update", self.some_key(), **self.rng.choice(changes))

    def cycle(self):
        self.now += self.rng.randrange(3)
        assert self.scheduler.ready == self.twin.ready
        self.call(self.rng.choice(["cycle", "cycle", "settle"]), self.now)

    def end(self):
        self.call(self.rng.choice(["finish", "delete"]), self.some_key())

    def release(self):
        self.call(self.rng.choice(["release", "release", "eviction_failed"]), self.some_key("stopping"))

    def fail_admission(self):
        self.call("admission_failed", self.some_key("running"))

    def evict(self):
        self.call("evict", self.some_key("running"), not_before=self.rng.choice([None, self.now + 3]))

    def change_pods(self):
        self.call(
            self.rng.choice(["resize", "resize", "reclaim"]),
            self.some_key("running", "active"),
            self.rng.randrange(6),
            "main",
        )

    def explain(self):
        for key in self.scheduler.keys(self.rng.choice(["active", "parked", "held"]))[:2]:
            before = self.scheduler.snapshot()
            assert self.scheduler.explain(key).message
            assert self.scheduler.snapshot() == before

    def configure(self):
        rng = self.rng
        queue, flavor, stop_policy = rng.choice(QUEUES), rng.choice(FLAVORS), rng.choice(STOP_POLICIES)
        selector = rng.choice([Selector(), Selector({"tier": "gold"})])
        choices = [
            random_queue(rng, queue, stop_policy=stop_policy, namespaces=selector),
            random_queue(rng, queue),
            random_cohort(rng, rng.choice(COHORTS)),
            LocalQueue(queue, rng.choice(QUEUES), "ml", stop_policy),
            Namespace("ml", rng.choice([{}, {"tier": "gold"}])),
            ResourceFlavor(flavor, {"pool": flavor}, topology="fabric" if self.topology else None),
            LimitRange("r", "ml", [Limit(default_request={"cpu": rng.randint(1, 2)})]),
            WorkloadPriorityClass("p", rng.randrange(3)),
            random_node(rng, rng.randrange(8)),
        ]
        self.call("apply", rng.choice(choices))

    def remove(self):
        kinds = {"ClusterQueue": QUEUES, "Cohort": COHORTS, "ResourceFlavor": FLAVORS}
        kinds |= {"LocalQueue": ["ml/q0"], "LimitRange": ["ml/r"]}
        kind = self.rng.choice(list(kinds))
        self.call("remove", kind, self.rng.choice(kinds[kind]))

    def fail_node(self):
        self.call("fail_node", f"n{self.rng.randrange(8)}")

    def restart(self):
        self.twin = Scheduler.restore(self.twin.snapshot())

    def check(self):
        self.scheduler.check_invariants()
        self.twin.check_invariants()
        assert [self.scheduler.keys(state) for state in STATES] == [self.twin.keys(state) for state in STATES]


STATES = ["active", "parked", "held", "running", "stopping"]
CALLS = [
    *[Host.submit, Host.cycle] * 8,
    *[Host.release, Host.restart, Host.configure] * 3,
    *[Host.end, Host.change_pods, Host.update, Host.fail_admission] * 2,
    *[Host.submit_slice, Host.resubmit, Host.evict, Host.explain, Host.remove, Host.fail_node, Host.burst],
]


class Machine(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 2**32), topology=st.booleans())
    def start(self, seed, topology):
        self.host = Host(seed, topology)

    @rule(call=st.sampled_from(CALLS))
    def make_a_call(self, call):
        call(self.host)

    @invariant()
    def books_are_right(self):
        self.host.check()


TestAnyCalls = Machine.TestCase
TestAnyCalls.settings = settings(max_examples=40, stateful_step_count=80)


@pytest.mark.parametrize("seed", range(40))
def test_long_runs_keep_the_books_right(seed):
    host = Host(seed, topology=seed % 3 == 0)
    for _ in range(200):
        host.rng.choice(CALLS)(host)
        host.check()
