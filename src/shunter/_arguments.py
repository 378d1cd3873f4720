"""Apply the model's rules to the arguments of a call."""

from collections.abc import Callable
from typing import Any, TypeVar

from shunter.errors import InvalidInputError

T = TypeVar("T")


def checked(name: str, rule: Callable[[Any], T], value: object) -> T:
    """Return the value in normal form, or raise the rule's error with the argument's name in front."""
    try:
        return rule(value)
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from None
