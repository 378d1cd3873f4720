"""Run a scheduler until nothing changes, letting victims stop and started pods become ready."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, nextafter

from shunter.scheduler import Admission, Decisions, Eviction, Scheduler

_MAX_ROUNDS = 2000
_LOOP_REPEATS = 3  # Who runs is not the whole state: admission times matter too, so one repeat proves little.


@dataclass
class Outcome:
    now: float  # when it came to rest
    admitted: dict[str, Admission] = field(default_factory=dict)  # of those that run at the end
    reserved: dict[str, Admission] = field(default_factory=dict)  # of those that got quota and await their checks
    preempted: dict[str, Eviction] = field(default_factory=dict)  # the last eviction of each victim
    evicted: dict[str, str] = field(default_factory=dict)  # the reason, where it was not preemption
    deactivated: dict[str, str] = field(default_factory=dict)  # the cause
    unreserved: dict[str, str] = field(default_factory=dict)  # the cause
    replaced: dict[str, str] = field(default_factory=dict)
    loop: list[str] = field(default_factory=list)  # workloads that would go on evicting each other
    moved: set[str] = field(default_factory=set)  # all that gained or lost quota, or started


def just_after(now: float) -> float:
    """Later, but by so little that even a million such steps bring no timer nearer than a second."""
    return max(now + 2**-20, nextafter(now, inf))


def cycle_limit(scheduler: Scheduler) -> int:
    """Far more cycles than coming to rest takes, so that no input can hang a command."""
    return 100_000 + 100 * len(scheduler)


def settle(scheduler: Scheduler, now: float, until: float | None = None) -> Outcome:
    """Come to rest at `now`, and again after each timer that is due by `until`."""
    run = _Run(scheduler, now, time_passes=until is not None)
    outcome = run.outcome
    run.come_to_rest()
    while until is not None and outcome.now < until and not outcome.loop:
        due = scheduler.next_deadline()
        outcome.now = until if due is None else min(max(due, just_after(outcome.now)), until)
        run.come_to_rest()
    for key in sorted(run.given_quota):
        if key in scheduler and (final := scheduler.admission(key)) is not None:
            (outcome.reserved if scheduler.state(key) == "reserved" else outcome.admitted)[key] = final
    outcome.moved |= run.given_quota
    return outcome


class _Run:
    def __init__(self, scheduler: Scheduler, now: float, time_passes: bool) -> None:
        self.outcome = Outcome(now)
        self.given_quota: set[str] = set()
        self._scheduler = scheduler
        self._stopping = scheduler.keys("stopping")
        wait = scheduler.config.readiness
        self._readiness_matters = wait is not None and (wait.block or time_passes)

    def come_to_rest(self) -> None:
        """In each round, cycles run until they stall and then all victims stop."""
        scheduler, outcome = self._scheduler, self.outcome
        fingerprint = 0  # of who holds quota, relative to the start
        rounds_by_state: dict[tuple[int, frozenset[str]], list[int]] = {}
        victims_by_round: list[list[str]] = []
        while True:
            given, stopping = self._cycle()
            fingerprint += sum(map(hash, given))
            if not stopping:
                return
            victims_by_round.append(stopping)
            rounds = rounds_by_state.setdefault((fingerprint, frozenset(stopping)), [])
            rounds.append(len(victims_by_round))
            for key in stopping:
                scheduler.release(key)
                fingerprint -= hash(key)
            outcome.moved.update(stopping)
            if len(rounds) == _LOOP_REPEATS or len(victims_by_round) == _MAX_ROUNDS:
                since = rounds[0] if len(rounds) == _LOOP_REPEATS else _MAX_ROUNDS // 2
                outcome.loop = self._in_loop(victims_by_round[since:])
                return
            outcome.now = just_after(outcome.now)

    def _cycle(self) -> tuple[list[str], list[str]]:
        """Cycle until only a release could help. Returns who got quota, and who is to be released."""
        scheduler, now = self._scheduler, self.outcome.now
        given: list[str] = []
        stopping, self._stopping = self._stopping, []
        while True:
            decisions = scheduler.settle(now, max_cycles=cycle_limit(scheduler))
            self._note(decisions)
            given += [admission.key for admission in (*decisions.admitted, *decisions.reserved)]
            stopping += [eviction.key for eviction in (*decisions.preempted, *decisions.evicted)]
            if not (self._readiness_matters and decisions.admitted):
                break
            for key in self._in_state("running", [item.key for item in decisions.admitted if not item.revised]):
                scheduler.report_ready(key, now)
        self.given_quota.update(given)
        return given, self._in_state("stopping", stopping)

    def _note(self, decisions: Decisions) -> None:
        outcome = self.outcome
        outcome.preempted |= {victim.key: victim for victim in decisions.preempted}
        outcome.evicted |= {eviction.key: eviction.reason for eviction in decisions.evicted}
        outcome.replaced |= decisions.replaced
        outcome.deactivated |= decisions.deactivated
        outcome.unreserved |= decisions.unreserved
        outcome.moved.update(decisions.unreserved)

    def _in_state(self, state: str, keys: list[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if key in self._scheduler and self._scheduler.state(key) == state]

    def _in_loop(self, victims_by_round: list[list[str]]) -> list[str]:
        times = Counter(key for victims in victims_by_round for key in victims)
        repeated = {key for key, count in times.items() if count > 1} or set(times)
        preemptors = {self.outcome.preempted[key].by for key in repeated if key in self.outcome.preempted}
        return sorted(repeated.union(filter(None, preemptors)))
