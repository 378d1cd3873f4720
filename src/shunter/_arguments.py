"""Apply the model's rules to the arguments of a call."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shunter.errors import InvalidInputError
from shunter.model.wording import show

T = TypeVar("T")


def checked(name: str, rule: Callable[[Any], T], value: object) -> T:
    """Return the value in normal form, or raise the rule's error with the argument's name in front."""
    try:
        return rule(value)
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from None


def as_list(values: Any) -> list[Any]:
    """NumPy's own conversion is much faster than iterating, and gives Python's types."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInputError(f"expected a list or an array, got {show(values)}")
    return list(values)
