"""Model objects as plain lists, dicts, strings and numbers, for snapshots and event logs.

Fields go by name and defaults are left out, so data written today still loads after fields are added.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from msgspec import NODEFAULT, Struct
from msgspec.structs import astuple, fields

from shunter.errors import InvalidInputError
from shunter.model.frozen import OrderedMap
from shunter.model.validation import Rule, tuple_of
from shunter.model.wording import show

S = TypeVar("S", bound=Struct)


def encode(value: object) -> Any:
    """Turn a model object into builtins that JSON and MessagePack keep exactly."""
    if isinstance(value, Struct):
        return {
            field: encode(item)
            for (field, default), item in zip(_defaults(type(value)).items(), astuple(value), strict=True)
            if item is not default and item != default
        }
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        # A JSON object promises no order, and its keys are strings.
        if isinstance(value, OrderedMap) or isinstance(next(iter(value), ""), tuple):
            return [encode(pair) for pair in value.items()]
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return f"{value:f}" if isinstance(value, Decimal) else value


def decode(cls: type[S], data: object) -> S:
    """Rebuild and validate what `encode` made of an instance of `cls`."""
    if not isinstance(data, dict):
        raise InvalidInputError(f"{cls.__name__}: expected a mapping, got {show(data)}")
    defaults, decoders = _defaults(cls), _decoders(cls)
    for field in data:
        if field not in defaults:
            raise InvalidInputError(f"{cls.__name__}: unknown field {show(field)}; is it from a newer release?")
    for field, default in defaults.items():
        if default is NODEFAULT and field not in data:
            raise InvalidInputError(f"{cls.__name__}: {field} is missing")
    return cls(**{field: item if item is None else decoders[field](item) for field, item in data.items()})


@cache
def _defaults(cls: type[Struct]) -> dict[str, object]:
    return {field.name: field.default for field in fields(cls)}


@cache
def _decoders(cls: type[Struct]) -> dict[str, Rule]:
    return {field.name: _decoder(field.type) for field in fields(cls)}


def _decoder(hint: Any) -> Rule:
    """Rebuild nested objects and mappings only: the constructors do the rest."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated and len(args) > 2:
        rule: Rule = args[2]
        return rule
    if origin in (Annotated, Union, UnionType):
        return _decoder(args[0])
    if origin is Sequence:
        return partial(tuple_of, _decoder(args[0]))
    if origin is Mapping:
        return partial(_decode_mapping, _decoder(args[1]))
    if isinstance(hint, type) and issubclass(hint, Struct):
        return partial(decode, hint)
    return lambda item: item


def _decode_mapping(decoder: Rule, data: Any) -> dict[Any, Any]:
    try:
        pairs = data.items() if isinstance(data, dict) else data
        mapping = {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
    except (TypeError, ValueError):
        raise InvalidInputError(f"expected a mapping or a list of pairs, got {show(data)}") from None
    return {key: decoder(item) for key, item in mapping.items()}
