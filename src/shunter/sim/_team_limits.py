"""Limits on what a team runs at once, kept outside the scheduler so that they hold under any queues."""

from collections import defaultdict, deque
from collections.abc import Sequence

from shunter.sim._trace import Floats, Ints


class TeamLimits:
    """Keeps a team's jobs from the scheduler while it has its limit there. A job above the limit goes alone.

    The oldest job that has room goes next or, `in_order`, none passes an older one. O(a team's sizes) a job.
    """

    def __init__(
        self, team: Ints, size: Floats, most_amount: Sequence[float], most_jobs: Sequence[float], in_order: bool = False
    ) -> None:
        """`team` and `size` are by job, in order of age, and the limits by team."""
        self._team: list[int] = team.tolist()
        self._size: list[float] = size.tolist()
        self._most_amount, self._most_jobs, self._in_order = most_amount, most_jobs, in_order
        self._amount, self._jobs = [0.0] * len(most_jobs), [0] * len(most_jobs)
        self._held: list[dict[float, deque[int]]] = [defaultdict(deque) for _ in most_jobs]  # by size, unless in order

    def arrive(self, job: int) -> list[int]:
        """Return the jobs that may go to the scheduler now."""
        self._held[self._team[job]][0 if self._in_order else self._size[job]].append(job)
        return self._let_through(self._team[job])

    def end(self, job: int) -> list[int]:
        """Return the jobs that may go to the scheduler now."""
        team = self._team[job]
        self._jobs[team] -= 1
        self._amount[team] -= self._size[job]
        return self._let_through(team)

    def _let_through(self, team: int) -> list[int]:
        held, passed = self._held[team], []
        while heads := [(line[0], key) for key, line in held.items() if self._has_room(team, line[0])]:
            job, key = min(heads)
            held[key].popleft()
            if not held[key]:
                del held[key]
            passed.append(job)
            self._jobs[team] += 1
            self._amount[team] += self._size[job]
        return passed

    def _has_room(self, team: int, job: int) -> bool:
        return not self._jobs[team] or (
            self._jobs[team] < self._most_jobs[team] and self._amount[team] + self._size[job] <= self._most_amount[team]
        )

    def check_invariants(self) -> None:
        """No team is above its limit with more than one job, and no job that could go is held. For tests."""
        for team, held in enumerate(self._held):
            within = self._amount[team] <= self._most_amount[team] and self._jobs[team] <= self._most_jobs[team]
            assert within or self._jobs[team] == 1, f"team {team}"
            assert not any(self._has_room(team, line[0]) for line in held.values()), f"team {team}"
