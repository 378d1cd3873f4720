"""What holds jobs back beside the scheduler's own rules."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from shunter.sim._trace import Floats, Ints


class TeamLimits:
    """Keeps a team's jobs from the scheduler, in order, while it has its limit there. A larger job goes alone."""

    def __init__(self, team: Ints, size: Floats, most_amount: Sequence[float], most_jobs: Sequence[float]) -> None:
        """`team` and `size` are by job, and the limits by team."""
        self._team: list[int] = team.tolist()
        self._size: list[float] = size.tolist()
        self._most_amount, self._most_jobs = most_amount, most_jobs
        self._amount, self._jobs = [0.0] * len(most_jobs), [0] * len(most_jobs)
        self._held = [deque[int]() for _ in most_jobs]

    def arrive(self, job: int) -> list[int]:
        """Return the jobs that may go to the scheduler now."""
        self._held[self._team[job]].append(job)
        return self._let_through(self._team[job])

    def end(self, job: int) -> list[int]:
        """Return the jobs that may go to the scheduler now."""
        team = self._team[job]
        self._jobs[team] -= 1
        self._amount[team] -= self._size[job]
        return self._let_through(team)

    def _let_through(self, team: int) -> list[int]:
        held, passed = self._held[team], []
        while held and (not self._jobs[team] or self._has_room(team, held[0])):
            passed.append(held.popleft())
            self._jobs[team] += 1
            self._amount[team] += self._size[passed[-1]]
        return passed

    def _has_room(self, team: int, job: int) -> bool:
        return (
            self._jobs[team] < self._most_jobs[team] and self._amount[team] + self._size[job] <= self._most_amount[team]
        )


class Conditions(NamedTuple):
    changes: Sequence[tuple[float, Sequence[object]]] = ()  # when to apply which model objects
    eligible: Floats | None = None  # by job, when the scheduler hears of it; its age counts from its submission
    limits: TeamLimits | None = None
