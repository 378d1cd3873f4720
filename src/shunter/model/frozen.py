"""Dictionaries that can't change, so that the objects that hold them can be hashed and shared."""

from typing import Any, NoReturn, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class FrozenMap(dict[K, V]):
    """A dict that is as fast to read as any other, and refuses to be written."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping is frozen; make a changed copy of its owner with msgspec.structs.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class OrderedMap(FrozenMap[K, V]):
    """A FrozenMap whose order has a meaning: two of them are equal only if their keys come in the same order."""

    __slots__ = ()
    __hash__ = FrozenMap.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, OrderedMap):
            return list(self.items()) == list(other.items())
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


EMPTY: FrozenMap[Any, Any] = FrozenMap()
