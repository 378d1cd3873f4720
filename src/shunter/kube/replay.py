"""Drive a scheduler from a log of events. docs/replay.md describes the format."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.kube.manifests import READERS, from_manifest
from shunter.kube.outcomes import Json, decisions_json
from shunter.kube.values import count, timestamp, word
from shunter.model.fields import Fields
from shunter.model.validation import flag, one_of
from shunter.scheduler import Scheduler


class Replayer:
    """Feeds events to `scheduler`, which may be read or replaced between them.

    >>> Replayer().feed({"op": "pending"})
    {'active': [], 'inadmissible': []}
    """

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self.scheduler = Scheduler() if scheduler is None else scheduler
        self._now = 0.0

    def feed(self, event: Mapping[str, Any]) -> Json | None:
        """Apply one event. `cycle`, `failNode` and `pending` have a result."""
        try:
            fields = Fields(event)
            handler = _HANDLERS[fields.need("op", partial(one_of, tuple(_HANDLERS)))]
        except InvalidInputError as error:
            raise InvalidInputError(f"event: {error}") from None
        return handler(self, fields)

    def _configure(self, event: Fields) -> None:
        self.scheduler = Scheduler(event.raw.get("config"))
        self._now = 0.0

    def _apply(self, event: Fields) -> None:
        self.scheduler.apply(from_manifest(event.need("object", lambda manifest: manifest)))

    def _delete(self, event: Fields) -> None:
        kind, name = event.need("kind", partial(one_of, tuple(READERS))), event.need("name", word)
        with suppress(UnknownKeyError):  # As in a cluster, news of an end may come after the object has gone.
            if kind == "Workload":
                self.scheduler.delete(name)
            else:
                self.scheduler.remove(kind, name)

    def _finish(self, event: Fields) -> None:
        with suppress(UnknownKeyError):
            self.scheduler.finish(event.need("workload", word))

    def _release(self, event: Fields) -> None:
        with suppress(UnknownKeyError):
            self.scheduler.release(event.need("workload", word))

    def _reclaim(self, event: Fields) -> None:
        self.scheduler.reclaim(event.need("workload", word), event.need("count", count), event.get("podSet", word))

    def _fail_node(self, event: Fields) -> Json:
        now = self._time(event)
        result = decisions_json(self.scheduler.fail_node(event.need("node", word)))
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

    def _pending(self, event: Fields) -> Json:
        return {"active": sorted(self.scheduler.keys("active")), "inadmissible": sorted(self.scheduler.keys("parked"))}

    def _time(self, event: Fields) -> float:
        at = event.get("at", timestamp)
        return self._now if at is None else at


_HANDLERS: dict[str, Callable[[Replayer, Fields], Json | None]] = {
    "configure": Replayer._configure,
    "apply": Replayer._apply,
    "delete": Replayer._delete,
    "finish": Replayer._finish,
    "release": Replayer._release,
    "reclaim": Replayer._reclaim,
    "failNode": Replayer._fail_node,
    "cycle": Replayer._cycle,
    "pending": Replayer._pending,
}
