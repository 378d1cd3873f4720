"""Checking the columns of `Scheduler.submit_columns`."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

from shunter._arguments import as_list, checked
from shunter._kernels.state import bulk
from shunter._kernels.state.store import Store
from shunter.errors import InvalidInputError
from shunter.model.validation import MAX_INT32, first_repeat, instance_of, name, tuple_of
from shunter.model.workloads import Workload

Column = Iterable[Any] | None

_OWN_FIELDS = ("uid", "replaces", "status", "priority_class")


def submit(
    store: Store,
    like: Workload | Sequence[Workload],
    keys: Iterable[str],
    kinds: Column,
    priorities: Column,
    created: Column,
    max_runtimes: Column,
) -> None:
    likes = checked("submit_columns: like", _templates, like)
    names = checked("submit_columns: keys", _keys, keys)
    if kinds is None and len(likes) != 1:
        raise InvalidInputError(f"submit_columns: kinds: say which of the {len(likes)} workloads each row is like")

    def column(field: str, values: Column, code: str, valid: Callable[[Any], bool], expected: str) -> Any:
        return checked(f"submit_columns: {field}", lambda _: _numbers(values, len(names), code, valid, expected), None)

    bulk.add_rows(
        store,
        likes,
        names,
        column("kinds", kinds, "q", lambda n: 0 <= n < len(likes), f"0 to {len(likes) - 1}"),
        column("priorities", priorities, "q", lambda n: -MAX_INT32 - 1 <= n <= MAX_INT32, "a 32-bit integer"),
        column("created", created, "d", lambda time: -inf < time < inf, "a finite time"),
        column("max_runtimes", max_runtimes, "d", lambda time: 0 < time < inf, "a finite time above zero"),
    )


def _templates(like: object) -> list[Workload]:
    likes = tuple_of(lambda item: instance_of(Workload, item), [like] if isinstance(like, Workload) else like)
    for workload in likes:
        for field in _OWN_FIELDS:
            if getattr(workload, field) is not None:
                raise InvalidInputError(f"{workload.key!r} has a {field}, which rows can't share")
    return list(likes)


def _keys(values: object) -> list[str]:
    keys = as_list(values)
    if not (set(map(type, keys)) <= {str} and all(keys) and all(map(str.isascii, keys))):
        keys = list(tuple_of(name, keys))
    if len(set(keys)) < len(keys):
        raise InvalidInputError(f"{first_repeat(keys)!r} is there twice")
    return keys


def _numbers(values: Column, length: int, code: str, valid: Callable[[Any], bool], expected: str) -> Any:
    """NaN stands for no time."""
    if values is None:
        return None
    try:
        numbers = array(code, as_list(values))
    except (TypeError, OverflowError) as error:
        raise InvalidInputError(f"expected {expected} in each row: {error}") from None
    if len(numbers) != length:
        raise InvalidInputError(f"has {len(numbers):,} rows, but there are {length:,} keys")
    total = sum(numbers)
    given = numbers if total == total else [number for number in numbers if number == number]
    for extreme in (min(given), max(given)) if given else ():
        if not valid(extreme):
            raise InvalidInputError(f"row {numbers.index(extreme)}: expected {expected}, got {extreme}")
    return numbers
