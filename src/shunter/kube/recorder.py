"""A scheduler that writes down its calls, so that a bug report is one file."""

import json
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self, TextIO, TypeVar

from msgspec import to_builtins

from shunter._arguments import as_list, checked
from shunter._core import snapshots
from shunter.errors import InvalidInputError, ShunterError, ShunterWarning
from shunter.kube.outcomes import decisions_json
from shunter.kube.replay import LOG_VERSION
from shunter.model.checks import CheckState
from shunter.model.codec import encode
from shunter.model.config import Config
from shunter.model.validation import MAX_INT32, Model, seconds
from shunter.model.wording import show
from shunter.model.workloads import Workload
from shunter.moves import RoomPlan
from shunter.scheduler import Decisions, Scheduler

__all__ = ["Recorder"]

T = TypeVar("T")


class Recorder(Scheduler):
    """A Scheduler that logs each call that changes it, with its decisions, as events for `shunter replay`.

    `log` is a path to append to, or an open text file. Each event is flushed, so the log survives a crash. With a
    `snapshot` in place of a `config`, the recorder and its log start from that state.
    """

    def __init__(
        self,
        log: str | PathLike[str] | TextIO,
        config: Config | Mapping[str, Any] | None = None,
        *,
        snapshot: bytes | None = None,
    ) -> None:
        start: dict[str, object]
        if snapshot is None:
            super().__init__(config)
            start = {"native": self.config}
        elif config is None:
            state = snapshots.decode(snapshot)
            super().__init__(state.config)
            snapshots.fill(self._catalog, state)
            start = {"snapshot": b64encode(snapshot).decode()}
        else:
            raise InvalidInputError("Recorder: a snapshot has its own config; give only one of them")
        self._owns_log = isinstance(log, str | PathLike)
        if not (self._owns_log or hasattr(log, "write")):
            raise InvalidInputError(f"Recorder: log: expected a path or an open text file, got {show(log)}")
        self._log: TextIO | None = open(log, "a", encoding="utf-8") if isinstance(log, str | PathLike) else log  # noqa: SIM115
        self._write({"op": "configure", "version": LOG_VERSION, **start})

    def close(self) -> None:
        """Stop recording, and close the log if it was given as a path. Scheduling goes on."""
        log, self._log = self._log, None
        if log is not None and self._owns_log:
            with suppress(OSError):  # All is flushed, unless a failed write has been reported.
                log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def apply(self, thing: object) -> None:
        self._record(partial(super().apply, thing), "apply", kind=type(thing).__name__, native=thing)

    def submit(self, workload: Workload) -> None:
        self._record(partial(super().submit, workload), "apply", kind="Workload", native=workload)

    def submit_many(self, workloads: Iterable[Workload]) -> None:
        batch = checked("workloads", as_list, workloads)
        self._record(partial(super().submit_many, batch), "submitMany", workloads=batch)

    def submit_columns(
        self,
        like: Workload | Sequence[Workload],
        keys: Iterable[str],
        *,
        kinds: Iterable[int] | None = None,
        priorities: Iterable[int] | None = None,
        created: Iterable[float] | None = None,
        max_runtimes: Iterable[float] | None = None,
    ) -> None:
        given: dict[str, object] = {"like": [like] if isinstance(like, Workload) else like, "keys": keys}
        columns = {"kinds": kinds, "priorities": priorities, "created": created, "max_runtimes": max_runtimes}
        lists = {  # An iterator can be read only once.
            name: checked(f"submit_columns: {name}", as_list, values)
            for name, values in (given | columns).items()
            if values is not None or name in given
        }
        logged = {
            name.replace("max_runtimes", "maxRuntimes"): [*map(_nan_as_null, values)] for name, values in lists.items()
        }
        self._record(partial(super().submit_columns, **lists), "submitColumns", **logged)

    def finish_many(self, keys: Iterable[str], now: float | None = None) -> None:
        batch = checked("keys", as_list, keys)
        self._record(partial(super().finish_many, batch, now), "finishMany", keys=batch, at=now)

    def remove(self, kind: type | str, name: str) -> None:
        self._record(partial(super().remove, kind, name), "delete", kind=getattr(kind, "__name__", kind), name=name)

    def update(
        self, key: str, *, priority: int | None = None, queue: str | None = None, active: bool | None = None
    ) -> None:
        call = partial(super().update, key, priority=priority, queue=queue, active=active)
        self._record(call, "update", workload=key, priority=priority, queue=queue, active=active)

    def finish(self, key: str, now: float | None = None) -> None:
        self._record(partial(super().finish, key, now), "finish", workload=key, at=now)

    def delete(self, key: str) -> None:
        self._record(partial(super().delete, key), "delete", kind="Workload", name=key)

    def release(self, key: str, now: float | None = None) -> None:
        self._record(partial(super().release, key, now), "release", workload=key, at=now)

    def evict(self, key: str, *, not_before: float | None = None) -> None:
        self._record(partial(super().evict, key, not_before=not_before), "evict", workload=key, notBefore=not_before)

    def eviction_failed(self, key: str) -> None:
        self._record(partial(super().eviction_failed, key), "evictionFailed", workload=key)

    def admission_failed(self, key: str) -> None:
        self._record(partial(super().admission_failed, key), "admissionFailed", workload=key)

    def reclaim(self, key: str, count: int, pod_set: str | None = None) -> None:
        self._record(
            partial(super().reclaim, key, count, pod_set), "reclaim", workload=key, count=count, podSet=pod_set
        )

    def resize(self, key: str, count: int, pod_set: str | None = None) -> None:
        self._record(partial(super().resize, key, count, pod_set), "resize", workload=key, count=count, podSet=pod_set)

    def report_check(
        self,
        key: str,
        check: str,
        state: CheckState,
        now: float,
        *,
        retry_after: float | timedelta | None = None,
        node_selectors: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        report = super().report_check
        call = partial(report, key, check, state, now, retry_after=retry_after, node_selectors=node_selectors)
        updates = None
        if isinstance(node_selectors, Mapping):
            updates = [{"name": name, "nodeSelector": selector} for name, selector in node_selectors.items()]
        answer = {"check": check, "state": state, "requeueAfterSeconds": retry_after, "podSetUpdates": updates}
        self._record(call, "check", workload=key, at=now, **answer)

    def report_ready(self, key: str, now: float, ready: bool = True) -> None:
        call = partial(super().report_ready, key, now, ready)
        self._record(call, "podsReady", workload=key, at=now, ready=ready)

    def report_checkpoint(self, key: str, at: float) -> None:
        self._record(partial(super().report_checkpoint, key, at), "checkpoint", workload=key, at=at)

    def fail_node(self, name: str) -> Decisions:
        return self._record(partial(super().fail_node, name), "failNode", node=name)

    def fail_device(self, node: str, resource: str, index: int) -> Decisions:
        call = partial(super().fail_device, node, resource, index)
        return self._record(call, "failDevice", node=node, resource=resource, index=index)

    def carry_out(self, key: str, plan: RoomPlan) -> Decisions:
        return self._record(partial(super().carry_out, key, plan), "carryOut", workload=key, plan=plan)

    def cycle(self, now: float) -> Decisions:
        return self._record(partial(super().cycle, now), "cycle", at=now)

    def settle(self, now: float, max_cycles: int = MAX_INT32) -> Decisions:
        most = None if max_cycles == MAX_INT32 else max_cycles
        return self._record(partial(super().settle, now, max_cycles), "settle", at=now, maxCycles=most)

    def _record(self, call: Callable[[], T], op: str, **fields: object) -> T:
        event = {"op": op} | {name: value for name, value in fields.items() if value is not None}
        try:
            result = call()
        except ShunterError:
            raise  # It has changed nothing.
        except Exception:
            self._write(event)  # A bug, which the log should reproduce.
            raise
        if isinstance(result, Decisions):
            event["expect"] = {name: member for name, member in decisions_json(result).items() if member}
        self._write(event)
        return result

    def _write(self, event: dict[str, object]) -> None:
        if self._log is None:
            return
        try:
            self._log.write(json.dumps(event, default=_plain) + "\n")
            self._log.flush()
        except (OSError, ValueError) as error:
            # The call has taken effect, and raising would lose its decisions.
            self.close()
            warnings.warn(f"recording has stopped: {error}", ShunterWarning, stacklevel=4)


def _nan_as_null(value: object) -> object:
    return None if isinstance(value, Real) and value != value else value


def _plain(value: object) -> object:
    if isinstance(value, RoomPlan):
        return to_builtins(value)
    if isinstance(value, Mapping):
        return dict(value)
    return encode(value) if isinstance(value, Model) else int(value) if isinstance(value, Integral) else seconds(value)
