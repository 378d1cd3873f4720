"""Functions as admission checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from shunter._arguments import checked
from shunter.errors import InvalidInputError
from shunter.hosts._runs import StopRequest
from shunter.model import validation
from shunter.model.checks import CheckState
from shunter.model.wording import show
from shunter.model.workloads import Workload
from shunter.scheduler import Admission, Decisions, Scheduler

Check = Callable[[Workload, Admission], bool | float | timedelta]


@dataclass(slots=True)
class _Reservation:
    """One spell for which a job holds quota and awaits its checks."""

    asked: set[str] = field(default_factory=set)  # the checks that have been called
    request: StopRequest = field(default_factory=StopRequest)  # made when their answers no longer matter


class Question(NamedTuple):
    key: str
    check: str
    call: Callable[[], Any]
    request: StopRequest


class Checks:
    """Knows which functions to call for which jobs, and reports their answers. The runner's lock guards it."""

    def __init__(self, scheduler: Scheduler, functions: Mapping[str, Check] | None) -> None:
        self._scheduler = scheduler
        rule = partial(validation.map_of, validation.name, _function)
        self.functions: Mapping[str, Check] = {} if functions is None else checked("checks", rule, functions)
        self.reserved: dict[str, _Reservation] = {}
        self.unasked: dict[str, None] = {}  # reserved jobs that may have a check that hasn't been called

    def follow(self, decisions: Decisions) -> None:
        keys = [each.key for each in decisions.reserved + decisions.admitted]
        keys += [each.key for each in decisions.preempted + decisions.evicted]
        for key in [*keys, *decisions.unreserved]:
            self.end(key)
            if self._is_reserved(key):
                self.reserved[key], self.unasked[key] = _Reservation(), None

    def end(self, key: str) -> None:
        if reservation := self.reserved.pop(key, None):
            reservation.request.make()
            self.unasked.pop(key, None)

    def look_again(self) -> None:
        """A queue may have gained a check."""
        self.unasked = dict.fromkeys(self.reserved)

    def take_questions(self) -> list[Question]:
        questions, keys, self.unasked = [], self.unasked, {}
        for key in filter(self._is_reserved, keys):
            reservation, admission = self.reserved[key], self._scheduler.admission(key)
            for name, state in self._scheduler.workload_status(key).checks.items():
                if admission and state == "Pending" and name in self.functions and name not in reservation.asked:
                    reservation.asked.add(name)
                    call = partial(self.functions[name], self._scheduler.workload(key), admission)
                    questions.append(Question(key, name, call, reservation.request))
        return questions

    def is_open(self, question: Question) -> bool:
        if question.request.done() or not self._is_reserved(question.key):
            return False
        return question.check in self._scheduler.workload_status(question.key).checks

    def report(self, question: Question, answer: object, now: float) -> None:
        state, delay = _verdict(question.check, answer)
        self._scheduler.report_check(question.key, question.check, state, now, retry_after=delay)

    def _is_reserved(self, key: str) -> bool:
        return key in self._scheduler and self._scheduler.state(key) == "reserved"


def _function(value: Any) -> Any:
    if not callable(value):
        raise InvalidInputError(f"expected a function, got {show(value)}")
    return value


def _verdict(name: str, answer: object) -> tuple[CheckState, float | None]:
    """The state to report, and the delay of a retry."""
    if isinstance(answer, bool):
        return "Ready" if answer else "Rejected", None
    seconds = answer.total_seconds() if isinstance(answer, timedelta) else answer
    if isinstance(seconds, int | float) and 0 < seconds <= validation.MAX_INT32:
        return "Retry", seconds
    raise InvalidInputError(f"check {name!r} returned {show(answer)}, not True, False or the seconds until a retry")
