"""The part that lives in Dask's scheduler.

A task of a client with a queue is *gated*: it asks for a resource that no worker has. So when its inputs are ready,
Dask puts it in the state `no-worker`, and it becomes a workload. Once that is admitted the task gets its own
restrictions back, and Dask chooses the worker. Whenever it leaves that worker, its quota returns and it is gated
again.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from shunter._extras import require
from shunter.errors import StateError, UnknownKeyError
from shunter.hosts._dask_quotas import THREADS, Quotas
from shunter.model.config import Config
from shunter.model.config_reader import to_config
from shunter.model.validation import MAX_INT32
from shunter.model.wording import did_you_mean, show
from shunter.model.workloads import Workload
from shunter.results import QueueStatus, Reason
from shunter.scheduler import Scheduler

_SchedulerPlugin: Any = require("distributed", extra="dask").SchedulerPlugin

_GATE = {"shunter-admission": 1}
_POLL_SECONDS = 0.2  # Dask tells a plugin neither of a worker that pauses nor of a task that secedes.
_SECONDS_A_RANK = 1e-9  # Creation times carry Dask's order within a graph, which keeps its memory low.


@dataclass(slots=True)
class _Task:
    state: Any  # Dask's TaskState
    queue: str
    created: float
    resources: dict[str, float] | None  # its own restrictions
    loose: bool

    def gate(self) -> None:
        self.state.resource_restrictions, self.state.loose_restrictions = _GATE, False

    def ungate(self) -> None:
        self.state.resource_restrictions, self.state.loose_restrictions = self.resources, self.loose


class SharingPlugin(_SchedulerPlugin):  # type: ignore[misc]
    name = "shunter"

    def __init__(self, dask: Any, config: Config | None) -> None:
        if dask.no_workers_timeout:
            raise StateError("Dask's no-workers-timeout would fail the tasks that wait in a queue; leave it unset")
        self.config = config or to_config({"policy": "balanced", "improvements": "all"})
        self._dask = dask
        self._scheduler = Scheduler(self.config)
        self._quotas = Quotas(self._scheduler)
        self._queue_of: dict[str, str] = {}  # by client
        self._tasks: dict[str, _Task] = {}  # by the `repr` of Dask's key, which may be a tuple
        self._homeless: set[str] = set()  # ready, but restricted to workers that aren't there
        self._workers: dict[str, dict[str, float]] = {}  # the resources of those that take tasks
        self._epoch = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._cycle_is_due = False
        self._timer: asyncio.Handle = self._loop.call_soon(self._poll)

    def configure(self, weights: dict[str, Any], objects: list[Any]) -> None:
        self._quotas.configure(weights, objects)
        self._follow_workers()
        self._cycle_soon()

    def assign(self, client: str, queue: str | None) -> None:
        if queue is None:
            self._queue_of.pop(client, None)
        elif isinstance(queue, str) and queue in self._quotas.counted:
            self._queue_of[client] = queue
        else:
            raise UnknownKeyError(f"there is no queue {show(queue)}{did_you_mean(queue, self._quotas.counted)}")

    def explain(self, key: Any) -> Reason:
        if (name := repr(key)) in self._scheduler:
            return self._scheduler.explain(name)
        if name in self._homeless:
            message = "no worker meets its restrictions"
            return Reason(code="gated", message=message, queue=self._tasks[name].queue)
        if name in self._tasks:
            raise StateError(f"task {key!r} is not in its queue: to Dask it is {self._tasks[name].state.state!r}")
        raise UnknownKeyError(f"no client with a queue has submitted a task {show(key)}")

    def queue_status(self, queue: str) -> QueueStatus:
        return self._scheduler.queue_status(queue)

    def withdraw(self) -> None:
        self._dask.remove_plugin(self.name)
        self._poll()

    def check_invariants(self) -> None:
        """Audit the agreement with Dask, raising AssertionError at a fault. For tests."""
        self._scheduler.check_invariants()
        assert self._tasks.keys() >= {*self._scheduler.keys(), *self._homeless}, "a workload has no task"
        for name, task in self._tasks.items():
            state, queued = task.state, name in self._scheduler
            assert self._dask.tasks.get(state.key) is state, f"{name} is forgotten"
            admitted = queued and self._scheduler.admission(name) is not None
            seceded = state.processing_on is not None and state in state.processing_on.long_running
            assert (state.resource_restrictions is not _GATE) == (admitted or seceded), f"{name} has the wrong gate"
            ready = state.state in ("no-worker", "processing")
            assert seceded or ready == (queued or name in self._homeless), f"{name} is {state.state}"

    def update_graph(self, scheduler: Any, *, client: str, tasks: list[Any], **_: Any) -> None:
        if (queue := self._queue_of.get(client)) is None:
            return
        now = self._now()
        for key in tasks:
            state = scheduler.tasks[key]
            if state.state == "released" and state.run_spec and not state.actor:
                if earlier := self._tasks.get(name := repr(key)):
                    earlier.ungate()
                created = now + state.priority[-1] * _SECONDS_A_RANK
                self._tasks[name] = _Task(state, queue, created, state.resource_restrictions, state.loose_restrictions)
                self._tasks[name].gate()

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if (task := self._tasks.get(name := repr(key))) is None or start == finish or finish == "processing":
            return
        self._homeless.discard(name)
        self._free(name)
        task.gate()
        if finish == "no-worker":
            self._enqueue(name, task)
        elif finish == "forgotten":
            del self._tasks[name]

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._follow_workers()

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._follow_workers()

    def remove_client(self, scheduler: Any, client: str) -> None:
        self._queue_of.pop(client, None)

    async def close(self) -> None:
        self._timer.cancel()

    def _now(self) -> float:
        return time.monotonic() - self._epoch

    def _enqueue(self, name: str, task: _Task) -> None:
        counted = self._quotas.counted[task.queue]
        requests = {resource: amount for resource, amount in (task.resources or {}).items() if resource in counted}
        priority = int(max(-MAX_INT32, min(-task.state.priority[0], MAX_INT32)))
        self._scheduler.submit(Workload(name, task.queue, {**requests, THREADS: 1}, priority, task.created))
        self._cycle_soon()

    def _free(self, name: str) -> None:
        if name in self._scheduler:
            self._scheduler.finish(name, self._now())
            self._cycle_soon()

    def _cycle_soon(self) -> None:
        """Not at once, because Dask may be in the middle of its transitions."""
        if not self._cycle_is_due:
            self._cycle_is_due = True
            self._loop.call_soon(self._cycle)

    def _cycle(self) -> None:
        self._cycle_is_due = False
        admitted = []
        for admission in self._scheduler.settle(self._now()).admitted:
            task = self._tasks[admission.key]
            task.ungate()
            if not task.loose and self._dask.valid_workers(task.state) == set():
                task.gate()  # It would hold its quota in vain.
                self._homeless.add(admission.key)
                self._free(admission.key)
            else:
                admitted.append(task)
        self._hand_to_dask(admitted)

    def _hand_to_dask(self, tasks: list[_Task]) -> None:
        ready = {task.state.key: "processing" for task in reversed(tasks) if task.state.state == "no-worker"}
        if ready:  # Dask takes them from the end.
            self._dask.transitions(ready, f"shunter-{time.time()}")

    def _follow_workers(self) -> None:
        workers = {worker.address: dict(worker.resources) for worker in self._dask.running}
        if workers != self._workers:
            self._workers = workers
            self._quotas.follow(self._dask.running)
            while self._homeless:
                name = self._homeless.pop()
                self._enqueue(name, self._tasks[name])
            self._cycle_soon()

    def _poll(self) -> None:
        self._timer.cancel()
        if self._dask.plugins.get(self.name) is not self:  # Dask doesn't tell a plugin that it was unregistered.
            return self._let_go()
        self._timer = self._loop.call_later(_POLL_SECONDS, self._poll)
        self._follow_workers()
        for worker in self._dask.workers.values():
            for state in worker.long_running:
                self._free(repr(state.key))
        if (deadline := self._scheduler.next_deadline()) is not None and deadline <= self._now():
            self._cycle_soon()

    def _let_go(self) -> None:
        tasks, self._tasks, self._scheduler = list(self._tasks.values()), {}, Scheduler()
        for task in tasks:
            task.ungate()
        self._hand_to_dask(sorted(tasks, key=lambda task: task.state.priority))
