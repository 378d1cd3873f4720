"""Drive a scheduler from a log of events. docs/replay.md describes the format."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import nan
from typing import Any

from msgspec import ValidationError, convert
from msgspec.structs import replace

import shunter
from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.kube import version_1
from shunter.kube.admissions import check_state, read_node_selectors
from shunter.kube.manifests import READERS, from_manifest
from shunter.kube.outcomes import Json, decisions_json
from shunter.kube.values import count, timestamp
from shunter.model.codec import decode
from shunter.model.config import Config
from shunter.model.config_reader import to_config
from shunter.model.fields import Fields, warn
from shunter.model.validation import MAX_INT32, Model, duration, flag, from_base64, one_of, text, tuple_of
from shunter.model.workloads import Workload
from shunter.moves import RoomPlan
from shunter.scheduler import Scheduler

__all__ = ["Replayer"]

LOG_VERSION = 2
_FIELD_NAMES = """
    active at check config count crc created expect failAdmissions failEvictions index keys kind kinds like maxCycles
    maxRuntimes name native node notBefore note object op plan podSet podSetUpdates priorities priority queue ready
    requeueAfterSeconds resource snapshot state version workload workloads
"""
_FIELDS = frozenset(_FIELD_NAMES.split())

_workloads = partial(tuple_of, partial(decode, Workload))
_names = partial(tuple_of, text)
_times = partial(tuple_of, lambda time: nan if time is None else time)


class Replayer:
    """Feeds events to `scheduler`, which may be read or replaced between them.

    >>> Replayer().feed({"op": "pending"})
    {'active': [], 'inadmissible': []}
    """

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self.scheduler = Scheduler() if scheduler is None else scheduler
        self._version = LOG_VERSION
        self._now = 0.0

    def feed(self, event: Mapping[str, Any]) -> Json | None:
        """Apply one event. `pending` has a result, and so has each event whose call returns Decisions."""
        try:
            fields = Fields(event)
            handler = _HANDLERS[fields.need("op", partial(one_of, tuple(_HANDLERS)))]
        except InvalidInputError as error:
            raise InvalidInputError(f"event: {error}") from None
        warn("event", fields.expect(_FIELDS).notes)
        return handler(self, fields)

    def _configure(self, event: Fields) -> None:
        version = event.get("version", count)
        if version and version > LOG_VERSION:
            raise event.invalid("version", f"{version} is newer than this release, which reads up to {LOG_VERSION}")
        if "snapshot" in event:
            self.scheduler = Scheduler.restore(event.need("snapshot", from_base64))
        else:
            self.scheduler = Scheduler(_config(event, version))
        self._version, self._now = version or LOG_VERSION, 0.0

    def _apply(self, event: Fields) -> None:
        if "native" in event:
            kind = _CLASSES[event.need("kind", partial(one_of, tuple(_CLASSES)))]
            self.scheduler.apply(event.need("native", partial(decode, kind)))
        else:
            thing = from_manifest(event.need("object", lambda manifest: manifest))
            self.scheduler.apply(version_1.as_it_was_read(thing) if self._version == 1 else thing)

    def _submit_many(self, event: Fields) -> None:
        self.scheduler.submit_many(event.need("workloads", _workloads))

    def _submit_columns(self, event: Fields) -> None:
        self.scheduler.submit_columns(
            event.need("like", _workloads),
            event.need("keys", _names),
            kinds=event.raw.get("kinds"),
            priorities=event.raw.get("priorities"),
            created=event.get("created", _times),
            max_runtimes=event.get("maxRuntimes", _times),
        )

    def _finish_many(self, event: Fields) -> None:
        at = event.get("at", timestamp)
        self.scheduler.finish_many(event.need("keys", _names), at)
        self._now = self._now if at is None else at

    def _update(self, event: Fields) -> None:
        changes = {field: event.raw.get(field) for field in ("priority", "queue", "active")}
        self.scheduler.update(_key(event), **changes)

    def _delete(self, event: Fields) -> None:
        kind, name = event.need("kind", partial(one_of, tuple(READERS))), event.need("name", text)
        with suppress(UnknownKeyError):  # As in a cluster, news of an end may come after the object has gone.
            if kind == "Workload":
                self.scheduler.delete(name)
            else:
                self.scheduler.remove(kind, name)

    def _finish(self, event: Fields) -> None:
        self._stopped(self.scheduler.finish, event)

    def _release(self, event: Fields) -> None:
        self._stopped(self.scheduler.release, event)

    def _stopped(self, report: Callable[[str, float | None], None], event: Fields) -> None:
        at = event.get("at", timestamp) if self._version > 1 else None
        with suppress(UnknownKeyError):
            report(_key(event), at)
            self._now = self._now if at is None else at

    def _reclaim(self, event: Fields) -> None:
        self.scheduler.reclaim(_key(event), event.need("count", count), event.get("podSet", text))

    def _resize(self, event: Fields) -> None:
        self.scheduler.resize(_key(event), event.need("count", count), event.get("podSet", text))

    def _evict(self, event: Fields) -> None:
        self.scheduler.evict(_key(event), not_before=event.get("notBefore", timestamp))

    def _eviction_failed(self, event: Fields) -> None:
        self.scheduler.eviction_failed(_key(event))

    def _admission_failed(self, event: Fields) -> None:
        self.scheduler.admission_failed(_key(event))

    def _check(self, event: Fields) -> None:
        now, answer = self._time(event), Fields(event.raw)
        selectors = read_node_selectors(answer)
        warn("event", answer.notes)
        self.scheduler.report_check(
            _key(event),
            event.need("check", text),
            event.need("state", check_state),
            now,
            retry_after=event.get("requeueAfterSeconds", duration),
            node_selectors=selectors or None,
        )
        self._now = now

    def _pods_ready(self, event: Fields) -> None:
        now = self._time(event)
        self.scheduler.report_ready(_key(event), now, event.get("ready", flag) is not False)
        self._now = now

    def _checkpoint(self, event: Fields) -> None:
        self.scheduler.report_checkpoint(_key(event), self._time(event))

    def _fail_node(self, event: Fields) -> Json:
        now = self._time(event)
        result = decisions_json(self.scheduler.fail_node(event.need("node", text)))
        self._now = now
        return result

    def _fail_device(self, event: Fields) -> Json:
        node, resource, index = event.need("node", text), event.need("resource", text), event.need("index", count)
        return decisions_json(self.scheduler.fail_device(node, resource, index))

    def _carry_out(self, event: Fields) -> Json:
        return decisions_json(self.scheduler.carry_out(_key(event), event.need("plan", _room_plan)))

    def _cycle(self, event: Fields) -> Json:
        fail_admissions, fail_evictions = event.get("failAdmissions", flag), event.get("failEvictions", flag)
        now = self._time_of_cycles(event)
        decisions = self.scheduler.cycle(now)
        self._now = now
        result = decisions_json(decisions)
        if fail_admissions:
            for key in [admission.key for admission in decisions.admitted if not admission.revised]:
                self.scheduler.admission_failed(key)
                del result["admitted"][key]
            result["replaced"] = {}
        if fail_evictions:
            for key in result["preempted"]:
                self.scheduler.eviction_failed(key)
            result["preempted"] = {}
        return result

    def _settle(self, event: Fields) -> Json:
        now = self._time_of_cycles(event)
        result = decisions_json(self.scheduler.settle(now, event.get("maxCycles", count) or MAX_INT32))
        self._now = now
        return result

    def _pending(self, event: Fields) -> Json:
        keys = self.scheduler.keys
        result = {"active": sorted(keys("active")), "inadmissible": sorted(keys("parked"))}
        if backoff := keys("backoff"):
            result["backoff"] = sorted(backoff)
        return result

    def _time_of_cycles(self, event: Fields) -> float:
        now = self._time(event)
        if self._version == 1:  # Its clock could go back.
            self.scheduler._store.rewind(now)
        return now

    def _time(self, event: Fields) -> float:
        at = event.get("at", timestamp)
        return self._now if at is None else at


def _key(event: Fields) -> str:
    return event.need("workload", text)


def _room_plan(value: object) -> RoomPlan:
    try:
        return convert(value, RoomPlan)
    except ValidationError as error:
        raise InvalidInputError(error) from None


def _config(event: Fields, version: int | None) -> Config:
    """Events with no version stand for a cluster, where Kueue's controllers run."""
    if "native" in event:
        config = event.need("native", partial(decode, Config))
        if version is None and "controllers" not in event.raw["native"]:
            config = replace(config, controllers=True)
    else:
        config = to_config(event.raw.get("config"), controllers=version is None)
    if version == 1:
        return version_1.as_it_was_configured(config, event.child("native" if "native" in event else "config"))
    return config


_CLASSES: dict[str, type[Model]] = {kind: getattr(shunter, kind) for kind in READERS}
_HANDLERS: dict[str, Callable[[Replayer, Fields], Json | None]] = {
    "configure": Replayer._configure,
    "apply": Replayer._apply,
    "submitMany": Replayer._submit_many,
    "submitColumns": Replayer._submit_columns,
    "finishMany": Replayer._finish_many,
    "delete": Replayer._delete,
    "finish": Replayer._finish,
    "release": Replayer._release,
    "reclaim": Replayer._reclaim,
    "update": Replayer._update,
    "resize": Replayer._resize,
    "evict": Replayer._evict,
    "evictionFailed": Replayer._eviction_failed,
    "admissionFailed": Replayer._admission_failed,
    "check": Replayer._check,
    "podsReady": Replayer._pods_ready,
    "checkpoint": Replayer._checkpoint,
    "failNode": Replayer._fail_node,
    "failDevice": Replayer._fail_device,
    "carryOut": Replayer._carry_out,
    "cycle": Replayer._cycle,
    "settle": Replayer._settle,
    "pending": Replayer._pending,
    "commit": lambda replayer, event: None,
}
