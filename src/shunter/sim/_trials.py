"""What calibration and searches share: a log in two halves, and runs of it under changed settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.sim._cluster import Cluster
from shunter.sim._cluster_builder import build_cluster, with_files_loaded
from shunter.sim._compare import Outcome, RunAll, runner
from shunter.sim._engine import Progress
from shunter.sim._result import Result
from shunter.sim._trace import Trace
from shunter.sim.scenario import MAIN_RESOURCE, Scenario

Settings = Mapping[str, Any]

AT_ONCE = 6  # the most runs in a round
_WORTH_PROCESSES = 20_000  # jobs: fewer run faster than a process starts


@dataclass
class Trials:
    """Runs one trace under changes to one scenario. Its workers last as long as a `with` block on `working`."""

    trace: Trace
    scenario: Scenario
    workers: int | None = None
    ray: bool = False
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self.scenario = with_files_loaded(self.scenario.changed({"forecast": False}))
        self.cluster: Cluster = build_cluster(self.trace, self.scenario)
        self.resource = self.cluster.resources[self.trace.resource]
        self.capacity = self.cluster.capacity(self.resource)
        submit = self.trace.submit
        self.earlier = self.trace.take(slice(int(np.searchsorted(submit, submit[(len(submit) - 1) // 2], "right"))))
        self.runs, self.expected_runs = 0, 0
        self._run_all: RunAll

    def later(self, result: Result) -> NDArray[np.bool_]:
        """Which jobs of a run of the whole trace are in its later half."""
        first, last = self.trace.submit[0], self.earlier.submit[-1]
        rate = self.scenario.arrival_rate
        return result.submit > float(last if rate == 1 else first + (last - first) / rate)

    def at_capacity(self, amount: int) -> dict[str, Any]:
        """The setting for that much of the main resource. The others stay as they are."""
        main = {MAIN_RESOURCE, self.trace.resource, self.resource}
        return {
            "capacity": {name: n for name, n in self.scenario.capacity.items() if name not in main}
            | {MAIN_RESOURCE: amount}
        }

    @contextmanager
    def working(self, trace: Trace) -> Iterator[None]:
        workers = 1 if self.workers is None and len(self.trace) < _WORTH_PROCESSES and not self.ray else self.workers
        with runner(trace, workers, self.ray, AT_ONCE) as self._run_all:
            yield

    def run(self, changes: Sequence[Settings]) -> list[Outcome | InvalidInputError]:
        """A run that fails has its error in place of a result."""
        outcomes = []
        for outcome in self._run_all([self.scenario.changed(each) for each in changes]):
            outcomes.append(outcome)
            self.runs += 1
            if self.progress:
                self.progress(self.runs, max(self.expected_runs, self.runs + 1))
        return outcomes

    def results(self, changes: Sequence[Settings]) -> list[Result]:
        """For runs that there is no doing without."""
        results = []
        for outcome in self.run(changes):
            if not isinstance(outcome, Result):
                raise outcome
            results.append(outcome)
        return results
