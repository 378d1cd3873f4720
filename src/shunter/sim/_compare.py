"""Several runs of one trace, in local processes or on Ray."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import repeat
from typing import Any

from shunter._extras import require
from shunter.errors import InvalidInputError
from shunter.sim._cluster_builder import with_files_loaded
from shunter.sim._engine import EvictionLoopError, Progress
from shunter.sim._readers import FilePath, Frame
from shunter.sim._result import Result
from shunter.sim._run import as_trace, run
from shunter.sim._trace import Trace
from shunter.sim.scenario import Scenario

MAX_VARIANTS = 200

Outcome = Result | EvictionLoopError
RunAll = Callable[[Sequence[Scenario]], Iterable[Outcome | InvalidInputError]]


def compare(
    trace: Trace | FilePath | Frame,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    workers: int | None = None,
    ray: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Outcome]:
    """Simulate each variant: a name, and the settings in which it differs from `settings`.

    A variant that ends in an eviction loop has the error in place of its result. Runs take up to `workers` processes,
    by default one for each CPU, so a script needs the usual `if __name__ == "__main__"` guard. With `ray`, they are
    tasks on the Ray cluster that this process has joined, or that RAY_ADDRESS names, or else on a local one.
    """
    if not 1 <= len(variants) <= MAX_VARIANTS:
        raise InvalidInputError(f"expected 1 to {MAX_VARIANTS} variants, got {len(variants):,}")
    base = with_files_loaded(Scenario().changed(settings))
    scenarios = [with_files_loaded(base.changed(changes)) for changes in variants.values()]
    trace, names = as_trace(trace), list(variants)
    outcomes: dict[str, Outcome] = {}
    with runner(trace, workers, ray, len(names), progress if len(names) == 1 else None) as run_all:
        for name, outcome in zip(names, run_all(scenarios), strict=True):
            if isinstance(outcome, InvalidInputError):
                raise InvalidInputError(f"{name}: {outcome}") if len(names) > 1 else outcome
            outcomes[name] = outcome
            if progress:
                progress(len(outcomes), len(names))
    return outcomes


@contextmanager
def runner(
    trace: Trace, workers: int | None, ray: bool, at_once: int, progress: Progress | None = None
) -> Iterator[RunAll]:
    """Keeps its processes, or its connection to Ray, from call to call. Only a run in this process shows `progress`."""
    if workers is not None and workers < 1:
        raise InvalidInputError(f"--workers: {workers} must be at least 1")
    processes = min(workers or os.cpu_count() or 1, at_once)
    if ray:
        with _joined_ray(processes) as client:
            task, shared_trace = client.remote(_outcome), client.put(trace)
            yield lambda scenarios: client.get([task.remote(shared_trace, scenario) for scenario in scenarios])
    elif processes > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        # Forking is unsafe in a host that has threads.
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
        try:
            yield lambda scenarios: pool.map(_outcome, repeat(trace), scenarios)
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield lambda scenarios: (_outcome(trace, scenario, progress) for scenario in scenarios)


def _outcome(trace: Trace, scenario: Scenario, progress: Progress | None = None) -> Outcome | InvalidInputError:
    """Errors travel as values, so that they arrive the same from any kind of worker."""
    try:
        return run(trace, scenario, progress)
    except (EvictionLoopError, InvalidInputError) as error:
        return error.with_traceback(None)


@contextmanager
def _joined_ray(local_cpus: int) -> Iterator[Any]:
    ray = require("ray", extra="ray")
    with ExitStack() as connection:
        if not ray.is_initialized() and (address := os.environ.get("RAY_ADDRESS")):
            try:
                ray.init(address=address)
            except (ConnectionError, ValueError) as error:
                raise InvalidInputError(f"--ray: can't join the cluster at RAY_ADDRESS={address}: {error}") from None
            connection.callback(ray.shutdown)
        elif not ray.is_initialized():
            from shunter.hosts._local_ray import local_cluster

            connection.enter_context(local_cluster({"num_cpus": local_cpus}))
        yield ray
