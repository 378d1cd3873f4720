"""The fault simulation, and a federation under random calls, over real schedulers that preempt."""

from collections import Counter

import pytest
from dispatch_faults import World
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from shunter import ClusterQueue, Federation, Preemption, Scheduler, Workload

NAMES = ["east", "west", "north"]


def two_teams():
    scheduler = Scheduler()
    preemption = Preemption(within_queue="LowerPriority", reclaim="Any")
    for team in "ab":
        scheduler.apply(ClusterQueue(team, {"gpu": 2}, cohort="lab", preemption=preemption))
    return scheduler


def is_unused(scheduler):
    return len(scheduler) == 0 and scheduler.cohort_status("lab").resources[0].usage == 0


class SchedulerWorker:
    def __init__(self, rng):
        self.rng, self.scheduler, self.attempts, self.started = rng, two_teams(), {}, []
        self.n_preempted = 0

    def perform(self, kind, key, attempt):
        if kind == "create":
            assert key not in self.attempts, "the delete of the earlier copy comes first"
            number = int(key.removeprefix("job-"))
            self.scheduler.submit(Workload(key, "ab"[number % 2], {"gpu": 1 + number % 3}, priority=number % 5))
            self.attempts[key] = attempt
        elif kind == "delete":
            assert self.attempts.pop(key) == attempt
            self.remove(key)
        elif kind == "start" and key in self.scheduler:
            self.started.append(key)

    def remove(self, key):
        if key in self.scheduler:
            self.scheduler.delete(key)
        if key in self.started:
            self.started.remove(key)

    def work(self, now, calm):
        for key in [key for key in self.started if calm or self.rng.random() < 0.2]:
            self.remove(key)
            yield "finished", key, self.attempts[key]
        decisions = self.scheduler.settle(now)
        self.scheduler.check_invariants()
        for admission in decisions.admitted:
            yield "admitted", admission.key, self.attempts[admission.key]
        for victim in decisions.preempted:
            self.n_preempted += 1
            self.remove(victim.key)  # An evicted copy never runs again.
            yield "evicted", victim.key, self.attempts[victim.key]

    def is_empty(self):
        return is_unused(self.scheduler)


@pytest.mark.parametrize("first_seed", range(0, 100, 50))
def test_under_faults_everything_finishes_and_no_usage_is_left(first_seed):
    n_preempted = 0
    for seed in range(first_seed, first_seed + 50):
        world = World(seed, NAMES, SchedulerWorker)
        world.run(n_steps=30)
        n_preempted += sum(worker.n_preempted for worker in world.workers.values())
    assert n_preempted >= 50


class Twins:
    """A federation, and beside it one that is restored after every call. They must answer alike."""

    def __init__(self, federation):
        self.kept, self.restored = federation, Federation.restore(federation.snapshot())

    def call(self, method, *arguments, **options):
        copies = [each.fork() if isinstance(each, Scheduler) else each for each in arguments]
        result = getattr(self.kept, method)(*arguments, **options)
        assert repr(getattr(self.restored, method)(*copies, **options)) == repr(result)
        self.restored = Federation.restore(self.restored.snapshot())
        assert self.view(self.restored) == self.view(self.kept)
        return result

    @staticmethod
    def view(federation):
        keys = federation.keys()
        return federation.next_deadline(), keys, list(map(federation.state, keys)), list(map(federation.status, keys))


class FederationMachine(RuleBasedStateMachine):
    """A host that knows only what the decisions have told it."""

    @initialize(mode=st.sampled_from(["all-at-once", "incremental"]))
    def create(self, mode):
        self.schedulers = {name: two_teams() for name in NAMES}
        self.federation = Federation(self.schedulers, mode, step=1, round_timeout=3, lost_timeout=5)
        self.call = Twins(self.federation).call
        self.now, self.submitted, self.finished = 0, 0, Counter()
        self.runs, self.stopping, self.lost = {}, [], []

    @rule(
        sizes=st.lists(st.integers(1, 4), min_size=1, max_size=4),
        queue=st.sampled_from("ab"),
        priority=st.integers(0, 2),
        only=st.none() | st.sampled_from(NAMES),
    )
    def submit(self, sizes, queue, priority, only):
        for size in sizes:
            workload = Workload(f"job-{self.submitted}", queue, {"gpu": size}, priority)
            self.call("submit", workload, clusters=[only] if only in self.federation.clusters else None)
            self.submitted += 1

    @rule(seconds=st.sampled_from([0, 2, 6]))
    def cycle(self, seconds):
        self.now += seconds
        decisions = self.call("settle", self.now, 500)
        assert not self.call("cycle", self.now).changed
        for lost in decisions.lost:
            if self.runs.pop(lost.key, None):
                self.lost.append(lost)
        for admitted in decisions.admitted:
            assert admitted.key not in self.runs
            self.runs[admitted.key] = admitted
        for victim in decisions.preempted:
            assert (victim.cluster, victim.attempt) == (self.runs[victim.key].cluster, self.runs[victim.key].attempt)
            self.stopping.append(victim)

    @precondition(lambda self: len(self.federation))
    @rule(index=st.integers(0, 9), priority=st.integers(0, 3), delay=st.sampled_from([None, 0, 4]))
    def update_or_evict(self, index, priority, delay):
        key = self.federation.keys()[index % len(self.federation)]
        if delay is not None and self.federation.state(key) == "running":
            self.call("evict", key, not_before=self.now + delay)
            self.stopping.append(self.runs[key])
        else:
            self.call("update", key, priority=priority)

    @precondition(lambda self: self.stopping)
    @rule()
    def release(self):
        victim = self.stopping.pop(0)
        self.call("release", victim.key, attempt=victim.attempt)
        if victim.key in self.runs and self.runs[victim.key].attempt == victim.attempt:
            del self.runs[victim.key]

    @precondition(lambda self: self.runs)
    @rule()
    def finish(self):
        run = self.runs.pop(next(iter(self.runs)))
        self.call("finish", run.key, attempt=run.attempt)
        self.finished[run.key] += run.key not in self.federation

    @precondition(lambda self: self.lost)
    @rule()
    def finish_a_lost_run(self):
        run, before = self.lost.pop(), len(self.federation)
        self.call("finish", run.key, attempt=run.attempt)
        assert len(self.federation) == before

    @rule(name=st.sampled_from(NAMES), change=st.sampled_from(["lose", "regain", "remove"]))
    def change_a_cluster(self, name, change):
        if name not in self.federation.clusters:
            self.call("add_cluster", name, self.schedulers[name], self.now)
        elif change == "remove":
            self.call("remove_cluster", name, self.now)
            assert is_unused(self.schedulers[name])
        else:
            self.call("set_active", name, change == "regain", self.now)

    @invariant()
    def is_consistent(self):
        self.federation.check_invariants()

    def teardown(self):
        if not hasattr(self, "federation"):
            return
        for name in NAMES:
            self.change_a_cluster(name, "regain")
        for _ in range(3 * self.submitted + 3):
            if not (len(self.federation) or self.federation.ready):
                break
            self.cycle(6)
            while self.stopping:
                self.release()
            while self.runs:
                self.finish()
        assert self.finished == Counter(f"job-{index}" for index in range(self.submitted))
        assert all(map(is_unused, self.schedulers.values()))
        assert (self.federation.ready, self.federation.next_deadline()) == (False, None)


TestFederationMachine = FederationMachine.TestCase
TestFederationMachine.settings = settings(max_examples=8, stateful_step_count=40)
