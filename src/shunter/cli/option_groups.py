"""Lets a command take its options as a few dataclasses, which several commands can share."""

import functools
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter, signature
from typing import Any


def option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter in its place, and hand the command the dataclasses."""
    declared = signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in declared.items() if is_dataclass(each.annotation)}

    @functools.wraps(command)
    def run(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field.name: options.pop(field.name) for field in fields(group)})
        command(**options)

    flat = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name, each in declared.items()
        for parameter in (signature(groups[name]).parameters.values() if name in groups else [each])
    ]
    vars(run)["__signature__"] = signature(command).replace(parameters=flat)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
