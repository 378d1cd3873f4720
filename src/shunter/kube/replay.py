"""Drive a scheduler from a log of events. docs/replay.md describes the format."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import shunter
from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.kube.manifests import READERS, from_manifest
from shunter.kube.outcomes import Json, decisions_json
from shunter.kube.values import count, timestamp
from shunter.model.codec import decode
from shunter.model.config import Config
from shunter.model.fields import Fields, warn
from shunter.model.validation import MAX_INT32, Model, flag, one_of, text
from shunter.scheduler import Scheduler

__all__ = ["Replayer"]

LOG_VERSION = 1
_FIELD_NAMES = """
    active at config count expect failAdmissions failEvictions kind maxCycles name native node notBefore note object op
    podSet priority queue snapshot version workload
"""
_FIELDS = frozenset(_FIELD_NAMES.split())


class Replayer:
    """Feeds events to `scheduler`, which may be read or replaced between them.

    >>> Replayer().feed({"op": "pending"})
    {'active': [], 'inadmissible': []}
    """

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self.scheduler = Scheduler() if scheduler is None else scheduler
        self._now = 0.0

    def feed(self, event: Mapping[str, Any]) -> Json | None:
        """Apply one event. `cycle`, `settle`, `failNode` and `pending` have a result."""
        try:
            fields = Fields(event)
            handler = _HANDLERS[fields.need("op", partial(one_of, tuple(_HANDLERS)))]
        except InvalidInputError as error:
            raise InvalidInputError(f"event: {error}") from None
        warn("event", fields.expect(_FIELDS).notes)
        return handler(self, fields)

    def _configure(self, event: Fields) -> None:
        version = event.get("version", count) or LOG_VERSION
        if version > LOG_VERSION:
            raise event.invalid("version", f"{version} is newer than this release, which reads up to {LOG_VERSION}")
        if "snapshot" in event:
            self.scheduler = Scheduler.restore(event.need("snapshot", _base64))
        else:
            self.scheduler = Scheduler(event.get("native", partial(decode, Config)) or event.raw.get("config"))
        self._now = 0.0

    def _apply(self, event: Fields) -> None:
        if "native" in event:
            kind = _CLASSES[event.need("kind", partial(one_of, tuple(_CLASSES)))]
            self.scheduler.apply(event.need("native", partial(decode, kind)))
        else:
            self.scheduler.apply(from_manifest(event.need("object", lambda manifest: manifest)))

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
        with suppress(UnknownKeyError):
            self.scheduler.finish(_key(event))

    def _release(self, event: Fields) -> None:
        with suppress(UnknownKeyError):
            self.scheduler.release(_key(event))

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

    def _fail_node(self, event: Fields) -> Json:
        now = self._time(event)
        result = decisions_json(self.scheduler.fail_node(event.need("node", text)))
        self._now = now
        return result

    def _cycle(self, event: Fields) -> Json:
        fail_admissions, fail_evictions = event.get("failAdmissions", flag), event.get("failEvictions", flag)
        now = self._time(event)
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
        now = self._time(event)
        result = decisions_json(self.scheduler.settle(now, event.get("maxCycles", count) or MAX_INT32))
        self._now = now
        return result

    def _pending(self, event: Fields) -> Json:
        return {"active": sorted(self.scheduler.keys("active")), "inadmissible": sorted(self.scheduler.keys("parked"))}

    def _time(self, event: Fields) -> float:
        at = event.get("at", timestamp)
        return self._now if at is None else at


def _key(event: Fields) -> str:
    return event.need("workload", text)


def _base64(value: object) -> bytes:
    try:
        return b64decode(text(value), validate=True)
    except ValueError:
        raise InvalidInputError("is not Base64") from None


_CLASSES: dict[str, type[Model]] = {kind: getattr(shunter, kind) for kind in READERS}
_HANDLERS: dict[str, Callable[[Replayer, Fields], Json | None]] = {
    "configure": Replayer._configure,
    "apply": Replayer._apply,
    "delete": Replayer._delete,
    "finish": Replayer._finish,
    "release": Replayer._release,
    "reclaim": Replayer._reclaim,
    "update": Replayer._update,
    "resize": Replayer._resize,
    "evict": Replayer._evict,
    "evictionFailed": Replayer._eviction_failed,
    "admissionFailed": Replayer._admission_failed,
    "failNode": Replayer._fail_node,
    "cycle": Replayer._cycle,
    "settle": Replayer._settle,
    "pending": Replayer._pending,
}
