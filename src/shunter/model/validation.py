"""The base of all model objects, which checks and normalises each field as its annotation says.

A *rule* takes what the user gave and returns the normal form, or raises InvalidInputError. `rule_for` derives one from
a type: a Sequence becomes a tuple, a Mapping a FrozenMap, an int fits 32 bits, a float is finite, and
`Annotated[T, rule]` names its own. Every rule accepts its own output, so objects can be copied with changes. A second
rule in the annotation is for the codec, which applies it to the stored value first.
"""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from math import isfinite
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import astuple, fields, force_setattr

from shunter.errors import InvalidInputError
from shunter.model.frozen import EMPTY, FrozenMap
from shunter.model.quantity import parse_quantity
from shunter.model.wording import did_you_mean, show

Rule = Callable[[Any], Any]

MAX_INT32 = 2**31 - 1
_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"(\d++\.?+\d*+|\.\d++)({'|'.join(_SECONDS_IN)})"


def text(value: object) -> str:
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, str):
        raise InvalidInputError(f"expected a string, got {show(value)}")
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"{show(value)} is not valid Unicode") from None


def name(value: object) -> str:
    if type(value) is str and value and value.isascii():
        return value
    if result := text(value):
        return result
    raise InvalidInputError("must not be empty")


def from_base64(value: object) -> bytes:
    try:
        return b64decode(text(value), validate=True)
    except ValueError:
        raise InvalidInputError(f"{show(value)} is not Base64") from None


def flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise InvalidInputError(f"expected true or false, got {show(value)}")


def integer(value: object, least: int = -MAX_INT32 - 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            quoted = "; write it without quotes" if isinstance(value, str) and value.isdigit() else ""
            raise InvalidInputError(f"expected a whole number, got {show(value)}{quoted}")
        value = int(value)
    if not least <= value <= MAX_INT32:
        raise InvalidInputError(f"{show(value)} is not between {least} and {MAX_INT32}")
    return value


def seconds(value: object) -> float:
    """A finite number of seconds; a datetime counts from the epoch."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, (float, int, datetime, Decimal, Real)) and not isinstance(value, bool):
        try:
            result = value.timestamp() if isinstance(value, datetime) else float(value)
            if isfinite(result):
                return result
        except (OverflowError, ValueError):
            pass
    raise InvalidInputError(f"expected a finite number of seconds, got {show(value)}")


def length_of_time(value: object) -> float:
    """Seconds or a timedelta."""
    if isinstance(value, datetime):
        raise InvalidInputError(f"expected a length of time, got the date {value}")
    return seconds(value)


def duration(value: object) -> float:
    """A length of time, zero or more."""
    if (result := length_of_time(value)) < 0:
        raise InvalidInputError(f"{result:g} seconds is negative")
    return result


def positive_duration(value: object) -> float:
    if not (result := duration(value)):
        raise InvalidInputError("must be above zero")
    return result


def written_duration(value: object) -> float:
    """Seconds, from a number of them or from Kubernetes' spelling, such as "1h30m"."""
    if not isinstance(value, str) or value == "0":
        return duration(0 if value == "0" else value)
    if not re.fullmatch(f"({_DURATION_PART})+", value):
        raise InvalidInputError(f"{show(value)} is not a length of time like 90s, 30m or 1h30m")
    return duration(sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_DURATION_PART, value)))


Name = Annotated[str, name]
Duration = Annotated[float, duration]
PositiveDuration = Annotated[float, positive_duration]
Count = Annotated[int, partial(integer, least=0)]
PositiveCount = Annotated[int, partial(integer, least=1)]


def one_of(choices: Sequence[str], value: object) -> str:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    raise InvalidInputError(
        f"{show(value)} is not one of {', '.join(map(repr, choices))}{did_you_mean(value, choices)}"
    )


def tuple_of(rule: Rule, value: Any) -> tuple[Any, ...]:
    if type(value) not in (tuple, list) and (
        isinstance(value, (str, bytes, Mapping, set, frozenset)) or not isinstance(value, Iterable)
    ):
        raise InvalidInputError(f"expected a list, got {show(value)}")
    return tuple(map(rule, value))


def map_of(key_rule: Rule, value_rule: Rule, value: object) -> FrozenMap[Any, Any]:
    if not isinstance(value, (dict, Mapping)):
        raise InvalidInputError(f"expected a mapping, got {show(value)}")
    result = {}
    for key, item in value.items():
        try:
            result[key_rule(key)] = value_rule(item)
        except InvalidInputError as error:
            raise InvalidInputError(f"{show(key)}: {error}") from None
    return FrozenMap(result) if result else EMPTY


def amounts(value: object) -> FrozenMap[str, Any]:
    return map_of(name, parse_quantity, value)


def instance_of(cls: type, value: object) -> Any:
    if type(value) is cls:
        return value
    raise InvalidInputError(f"expected a {cls.__name__}, got {show(value)}")


def _record(rules: Sequence[Rule], value: object) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list) or len(value) != len(rules):
        raise InvalidInputError(f"expected a tuple of {len(rules)}, got {show(value)}")
    return tuple(rule(item) for rule, item in zip(rules, value, strict=True))


def _optional(rule: Rule, value: object) -> Any:
    return None if value is None else rule(value)


def rule_for(hint: Any) -> Rule:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        rule: Rule = args[1]
        return rule
    if origin is Literal:
        return partial(one_of, args)
    if origin in (Union, UnionType):
        rule = parse_quantity if Decimal in args else rule_for(args[0])
        return partial(_optional, rule) if NoneType in args else rule
    if origin is Sequence or (origin is tuple and args[-1] is ...):
        return partial(tuple_of, rule_for(args[0]))
    if origin is tuple:
        return partial(_record, [rule_for(arg) for arg in args])
    if origin is Mapping:
        return partial(map_of, rule_for(args[0]), rule_for(args[1]))
    scalars: dict[type, Rule] = {str: text, bool: flag, int: integer, float: seconds}
    return scalars.get(hint) or partial(instance_of, hint)


@cache
def _rules(cls: type[Struct]) -> list[tuple[str, object, Rule]]:
    return [(field.name, field.default, rule_for(field.type)) for field in fields(cls)]


def first_repeat(items: Iterable[Any]) -> Any:
    """The first item that equals an earlier one, or None."""
    seen = set()
    for item in items:
        if item in seen:
            return item
        seen.add(item)
    return None


class Model(Struct, frozen=True):
    """Immutable, hashable, equal by value, and valid if it exists."""

    def __post_init__(self) -> None:
        for value, (field, default, rule) in zip(astuple(self), _rules(type(self)), strict=False):
            if value is not default:
                try:
                    if (normal := rule(value)) is not value:
                        force_setattr(self, field, normal)
                except InvalidInputError as error:
                    raise self._invalid(f"{field}: {error}") from None
        self._check()

    def _check(self) -> None:
        """Apply the rules that span several fields."""

    def _invalid(self, problem: str) -> InvalidInputError:
        label = getattr(self, "name", None) or getattr(self, "key", None)
        return InvalidInputError(f"{type(self).__name__}{f' {show(label)}' if label else ''}: {problem}")
