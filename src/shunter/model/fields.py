"""A reader of Kubernetes-style mappings that knows where it is, so that errors and warnings can name the field."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from shunter.errors import InvalidInputError, ShunterWarning
from shunter.model.frozen import EMPTY
from shunter.model.validation import one_of
from shunter.model.wording import did_you_mean, show

T = TypeVar("T")

_MAPPINGS, _LISTS = (dict, Mapping), (list, tuple)  # Testing for dict first is much the faster.
_MAX_SUGGESTIONS = 20  # for one document: each takes a search


class Fields:
    """One mapping of a document. As in Kubernetes, a null is the same as a missing field."""

    __slots__ = ("notes", "path", "raw")

    def __init__(self, raw: object, path: str = "", notes: list[str] | None = None) -> None:
        if not isinstance(raw, _MAPPINGS):
            raise InvalidInputError(f"{path}{': ' if path else ''}expected a mapping, got {show(raw)}")
        self.raw: Mapping[str, Any] = raw
        self.path = path
        self.notes = [] if notes is None else notes  # warnings, shared by the whole document

    def __contains__(self, name: str) -> bool:
        return self.raw.get(name) is not None

    def at(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def invalid(self, name: str, problem: object) -> InvalidInputError:
        return InvalidInputError(f"{self.at(name)}: {problem}")

    def get(self, name: str, rule: Callable[[Any], T]) -> T | None:
        value = self.raw.get(name)
        try:
            return None if value is None else rule(value)
        except InvalidInputError as error:
            raise self.invalid(name, error) from None

    def need(self, name: str, rule: Callable[[Any], T]) -> T:
        value = self.get(name, rule)
        if value is None:
            near = did_you_mean(name, [key for key in self.raw if isinstance(key, str) and key != name])
            raise self.invalid(name, f"is missing{near.replace('did you mean', 'is it misspelt as')}")
        return value

    def choice(self, name: str, default: str, *others: str) -> Any:
        """The value of an enumerated field."""
        return default if self.raw.get(name) in (None, "") else self.get(name, partial(one_of, (default, *others)))

    def child(self, name: str, known: Collection[str] | None = None) -> "Fields":
        """The mapping under `name`, empty if there is none. With `known`, its other fields get a warning."""
        value = self.raw.get(name)
        child = Fields(EMPTY if value is None else value, self.at(name), self.notes)
        return child if known is None else child.expect(known)

    def children(self, name: str, known: Collection[str] | None = None) -> list["Fields"]:
        """The mappings in the list under `name`."""
        items = self.raw.get(name)
        if items is None:
            return []
        if not isinstance(items, _LISTS):
            raise self.invalid(name, f"expected a list, got {show(items)}")
        path = self.at(name)
        return [Fields(item, f"{path}[{index}]", self.notes).expect(known) for index, item in enumerate(items)]

    def expect(self, known: Collection[str] | None) -> "Fields":
        if known is not None:
            for key in self.raw:
                if key not in known:
                    near = did_you_mean(key, known) if len(self.notes) < _MAX_SUGGESTIONS else ""
                    self.notes.append(f"unknown field {show(self.at(str(key)))} is ignored{near}")
        return self

    def unsupported(self, name: str, consequence: str) -> None:
        """Warn if the field is set."""
        if self.raw.get(name):
            self.notes.append(f"{self.at(name)} is not modelled: {consequence}")

    def build(self, cls: Callable[..., T], *args: object, **kwargs: object) -> T:
        """Construct a model object from this mapping's values; a keyword that is None takes its default."""
        try:
            return cls(*args, **{name: value for name, value in kwargs.items() if value is not None})
        except InvalidInputError as error:
            raise InvalidInputError(f"{self.path}: {error}" if self.path else error) from None


def warn(label: str, notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(f"{label}: {note}" if label else note, ShunterWarning, stacklevel=3)
