"""Admission checks: what has to agree before a workload that holds quota may start."""

from collections.abc import Sequence
from typing import Literal

from shunter.errors import InvalidInputError
from shunter.model.validation import Model, Name, first_repeat, name, tuple_of

MAX_CHECKS = 64  # of one queue

CheckState = Literal["Pending", "Ready", "Retry", "Rejected"]


class AdmissionCheck(Model, frozen=True):
    """A condition that the host answers with `Scheduler.report_check`, such as a budget or machines being rented.

    A queue admits nothing while one of its checks is missing or not `active`. With `provisions`, the check brings up
    nodes, so pods are placed only once every check is ready.
    """

    name: Name
    active: bool = True
    provisions: bool = False


class CheckRule(Model, frozen=True):
    """A queue's use of a check, for workloads that get one of `flavors`, or for all if it names none."""

    name: Name
    flavors: Sequence[Name] = ()
    from_manifest: bool = False  # then it counts only with Config.controllers


def check_rules(value: object) -> tuple[CheckRule, ...]:
    items = [value] if isinstance(value, str | CheckRule) else value
    rules = tuple_of(lambda item: item if type(item) is CheckRule else CheckRule(name(item)), items)
    if repeat := first_repeat(rule.name for rule in rules):
        raise InvalidInputError(f"{repeat!r} appears twice")
    if len(rules) > MAX_CHECKS:
        raise InvalidInputError(f"{len(rules)} are more than the {MAX_CHECKS} allowed")
    return rules
