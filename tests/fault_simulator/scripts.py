"""Cuts a failed run down to a few calls that fail in the same way, and writes them as a script."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import fields, replace

from fault_simulator.host import Host
from shunter import ShunterError, ShunterWarning

CLOSING_STEPS = [("audit", ("invariants",), {}), ("audit", ("nothing_is_lost",), {})]


def kind_of(error):
    """What is left of a message without the particulars, which come after a colon or have digits."""
    return type(error).__name__ + ": " + re.sub(r"\S*\d\S*", "_", str(error).split(": ")[0])[:80]


def failure_of(config, steps):
    host = Host(config)
    try:
        for method, arguments, keywords in steps:
            getattr(host, method)(*arguments, **keywords)
    except Exception as error:
        return kind_of(error)
    return None


def simpler(value):
    """Versions of a model object, or of a tuple of them, with one thing less."""
    if isinstance(value, Struct):
        for field in fields(value):
            old = getattr(value, field.name)
            for new in [field.default] * (not field.required and old != field.default) + list(simpler(old)):
                with suppress(ShunterError):
                    yield replace(value, **{field.name: new})
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            for new in [()] * (len(value) > 1) + [(each,) for each in simpler(item)]:
                yield (*value[:index], *new, *value[index + 1 :])


def fewer_steps(steps, fails):
    size = max(1, len(steps) // 2)
    while size:
        for start in reversed(range(0, len(steps), size)):
            if fails(shorter := steps[:start] + steps[start + size :]):
                steps = shorter
        size //= 2
    return steps


def simplest(value, fails):
    """Only what is shorter counts as simpler, since a default can be longer than what it replaces."""
    while True:
        shorter = (each for each in simpler(value) if len(source(each)) < len(source(value)))
        if (better := next(filter(fails, shorter), None)) is None:
            return value
        value = better


def shrink(config, steps):
    """A simpler config and fewer steps, or None if the calls alone don't fail."""
    with warnings.catch_warnings(action="ignore", category=ShunterWarning):
        if (kind := failure_of(config, steps)) is None:  # A move's own assertion, which the audits should confirm.
            steps = steps + CLOSING_STEPS
            kind = failure_of(config, steps)
        before = None
        while kind is not None and before != (config, steps):
            before = config, list(steps)
            steps = fewer_steps(steps, lambda fewer, config=config: failure_of(config, fewer) == kind)
            config = simplest(config, lambda other, steps=steps: failure_of(other, steps) == kind)
            for index, (method, arguments, keywords) in enumerate(steps):
                if method in ("apply", "submit"):

                    def fails(thing, config=config, method=method, earlier=steps[:index], later=steps[index + 1 :]):
                        return failure_of(config, [*earlier, (method, (thing,), {}), *later]) == kind

                    steps[index] = method, (simplest(arguments[0], fails),), keywords
    return kind and (config, steps)


def source(value):
    if isinstance(value, Struct):
        given = [(field, getattr(value, field.name)) for field in fields(value)]
        parts = [
            source(item) if field.required else f"{field.name}={source(item)}"
            for field, item in given
            if item != field.default
        ]
        return f"{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(source, value)) + "]"
    if isinstance(value, Decimal):
        return repr(str(value))
    return f"float('{value}')" if value != value else repr(value)


def line_of(method, arguments, keywords):
    parts = [*map(source, arguments), *(f"{name}={source(value)}" for name, value in keywords.items())]
    return f"s.{method}({', '.join(parts)})"


def script_of(config, steps):
    lines = ["from fault_simulator import Host", "from shunter import *", "", f"s = Host({source(config)})"]
    return "\n".join(lines + [line_of(*step) for step in steps])
