"""`Scheduler.forecast`: from its arguments to columns, and from the outlook to answers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from shunter._arguments import checked
from shunter._kernels.sim.delays import Delays
from shunter.errors import InvalidInputError
from shunter.forecast.futures import Columns, Futures, Outlook, runs_within
from shunter.model.queues import LocalQueue
from shunter.model.validation import instance_of, integer, seconds, text, tuple_of
from shunter.model.wording import show
from shunter.model.workloads import Workload, WorkloadPriorityClass
from shunter.results import Forecast
from shunter.scheduler import Scheduler

MAX_RUNS = 10_000
_WORK = 50_000  # runs times workloads, by default
_HELD = {"missing-queue", "queue-inactive", "deactivated", "gated", "namespace-mismatch", "invalid-resources"}

Finished = tuple[Workload, float]


def forecast(
    scheduler: Scheduler,
    now: float,
    keys: Iterable[str] | None,
    new: Workload | None,
    history: Iterable[Finished],
    estimates: Mapping[str, float] | None,
    runs: int | None,
    seed: int,
) -> dict[str, Forecast]:
    now, seed = checked("now", seconds, now), checked("seed", partial(integer, least=0), seed)
    if runs is None:
        runs = runs_within(_WORK, len(scheduler))
    if checked("runs", partial(integer, least=1), runs) > MAX_RUNS:
        raise InvalidInputError(f"runs: {runs:,} are more than the {MAX_RUNS:,} allowed")
    finished = checked("history", partial(tuple_of, _finished), history)
    known = checked("estimates", _estimates, {} if estimates is None else estimates)
    asked = [] if keys is None else [*checked("keys", partial(tuple_of, text), keys)]
    if new is not None:
        if checked("new", partial(instance_of, Workload), new).key in scheduler:
            raise InvalidInputError(f"new: there is a workload {new.key!r} already; give this one another key")
        scheduler = _with(scheduler, new, now)
        asked.append(new.key)
    elif keys is None:
        asked = [key for key in scheduler.keys() if scheduler.state(key) != "running"]  # noqa: SIM118

    answers, waiting = dict.fromkeys(asked, Forecast()), []
    for key in answers:
        if (admission := scheduler.admission(key)) and scheduler.state(key) == "running":
            answers[key] = Forecast(admission.at, admission.at)
        else:
            waiting.append(key)
    if waiting:
        futures, n_past = _futures(scheduler, now, finished, known)
        outlook = futures.outlook(now, waiting, n_past, runs, seed)
        for key, likely, bound in zip(waiting, outlook.likely, outlook.bound, strict=True):
            why = None if bound < math.inf else _why_not(scheduler, key, outlook)
            answers[key] = Forecast(likely if likely < math.inf else None, None if why else bound, why)
    return answers


def _run_time(value: object) -> float:
    if (length := seconds(value)) <= 0:
        raise InvalidInputError(f"a run time must be above zero, not {length}")
    return length


def _finished(pair: object) -> Finished:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Workload)):
        raise InvalidInputError(f"expected a Workload and the seconds that it ran, got {show(pair)}")
    return pair[0], checked(f"workload {pair[0].key!r}", _run_time, pair[1])


def _estimates(value: object) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"expected seconds by key, got {show(value)}")
    return {key: checked(show(key), _run_time, length) for key, length in value.items()}


def _with(scheduler: Scheduler, new: Workload, now: float) -> Scheduler:
    fork = scheduler.fork()
    fork.submit(new if new.created is not None else replace(new, created=now))
    return fork


def _futures(
    scheduler: Scheduler, now: float, finished: Sequence[Finished], known: Mapping[str, float]
) -> tuple[Futures, int]:
    """Also returns how many finished jobs tell when work arrives."""
    past, lengths = [workload for workload, _ in finished], [length for _, length in finished]
    present: list[Workload] = scheduler.objects(Workload)
    submit = np.array([workload.created for workload in past], np.float64)
    submit[~(submit <= now)] = math.inf  # Those teach run times only.
    order = np.argsort(submit, kind="stable")
    workloads = [*(past[index] for index in order.tolist()), *present]

    kinds: dict[tuple[Any, ...], int] = {}
    classes = {each.name: each.value for each in scheduler.objects(WorkloadPriorityClass)}
    kind = [kinds.setdefault((w.queue, w.pod_sets, w.namespace), len(kinds)) for w in workloads]
    columns = Columns(
        [Workload("like", queue, pod_sets, namespace=namespace) for queue, pod_sets, namespace in kinds],
        np.array(kind),
        np.array([classes.get(w.priority_class or "", 0) if w.priority is None else w.priority for w in workloads]),
        np.concatenate([submit[order], np.full(len(present), math.inf)]),
        np.array([w.max_runtime or (w.time_limit and w.time_limit.seconds) for w in workloads], np.float64),
        np.array([None] * len(past) + [known.get(w.key) for w in present], np.float64),
        np.array(_teams(workloads, past, scheduler.objects(LocalQueue))),
    )
    futures = Futures(scheduler, columns, Delays())
    futures.job_of.update((workload.key, job) for job, workload in enumerate(present, len(past)))
    for job, length in zip(np.argsort(order).tolist(), lengths, strict=True):
        futures.learn(job, length)
    return futures, int(np.isfinite(submit).sum())


def _teams(workloads: Iterable[Workload], past: Iterable[Workload], local_queues: Iterable[LocalQueue]) -> list[int]:
    """A team is the queue that its workloads name or, for a LocalQueue without a past, the ClusterQueue behind it."""
    numbers = {team: number for number, team in enumerate(dict.fromkeys((w.namespace, w.queue) for w in past))}
    for queue in local_queues:
        if (None, queue.cluster_queue) in numbers:
            numbers.setdefault((queue.namespace, queue.name), numbers[None, queue.cluster_queue])
    return [numbers.setdefault((w.namespace, w.queue), len(numbers)) for w in workloads]


def _why_not(scheduler: Scheduler, key: str, outlook: Outlook) -> str:
    if scheduler.admission(key) is None:
        reason = scheduler.explain(key)
        if reason.permanent or reason.code in _HELD:
            return reason.message
    if outlook.looped:
        return "workloads keep evicting each other, or the scheduler doesn't come to rest"
    if outlook.blind:
        return "it waits for workloads that have no time limit, and no finished job tells how long they may run"
    return "it would still wait when everything that can run has ended; a workload ahead of it may never fit"
