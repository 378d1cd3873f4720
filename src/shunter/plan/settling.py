"""Run a scheduler until nothing changes, letting victims stop."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, nextafter

from shunter.scheduler import Admission, Eviction, Scheduler

_MAX_ROUNDS = 2000
_LOOP_REPEATS = 3  # Who runs is not the whole state: admission times matter too, so one repeat proves little.


@dataclass
class Outcome:
    now: float  # when it came to rest
    admitted: dict[str, Admission] = field(default_factory=dict)  # of those that run at the end
    preempted: dict[str, Eviction] = field(default_factory=dict)  # the last eviction of each victim
    evicted: dict[str, str] = field(default_factory=dict)  # the reason, where it was not preemption
    replaced: dict[str, str] = field(default_factory=dict)
    loop: list[str] = field(default_factory=list)  # workloads that would go on evicting each other


def just_after(now: float) -> float:
    """Later, but by so little that even a million such steps bring no timer nearer than a second."""
    return max(now + 2**-20, nextafter(now, inf))


def settle(scheduler: Scheduler, now: float) -> Outcome:
    """In each round, cycles run until they stall and then all victims stop."""
    outcome = Outcome(now)
    started: set[str] = set()
    fingerprint = 0  # of who runs, relative to the start
    rounds_by_state: dict[tuple[int, frozenset[str]], list[int]] = {}
    victims_by_round: list[list[str]] = []
    stopping = scheduler.keys("stopping")
    while True:
        decisions = scheduler.settle(outcome.now, max_cycles=100_000 + 100 * len(scheduler))
        for admission in decisions.admitted:
            started.add(admission.key)
            fingerprint += hash(admission.key)
        outcome.preempted |= {victim.key: victim for victim in decisions.preempted}
        outcome.evicted |= {eviction.key: eviction.reason for eviction in decisions.evicted}
        outcome.replaced |= decisions.replaced
        stopping += [eviction.key for eviction in (*decisions.preempted, *decisions.evicted)]
        stopping = [key for key in dict.fromkeys(stopping) if key in scheduler and scheduler.state(key) == "stopping"]
        if not stopping:
            break
        victims_by_round.append(stopping)
        rounds = rounds_by_state.setdefault((fingerprint, frozenset(stopping)), [])
        rounds.append(len(victims_by_round))
        for key in stopping:
            scheduler.release(key)
            fingerprint -= hash(key)
        if len(rounds) == _LOOP_REPEATS or len(victims_by_round) == _MAX_ROUNDS:
            since = rounds[0] if len(rounds) == _LOOP_REPEATS else _MAX_ROUNDS // 2
            times = Counter(key for victims in victims_by_round[since:] for key in victims)
            repeated = {key for key, count in times.items() if count > 1} or set(times)
            preemptors = {outcome.preempted[key].by for key in repeated if key in outcome.preempted}
            outcome.loop = sorted(repeated.union(filter(None, preemptors)))
            break
        stopping = []
        outcome.now = just_after(outcome.now)
    for key in sorted(started):
        if key in scheduler and (final := scheduler.admission(key)) is not None:
            outcome.admitted[key] = final
    return outcome
