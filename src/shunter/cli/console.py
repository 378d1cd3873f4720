"""Output for people and for programs. Importing this module imports Rich."""

import json

import msgspec
from rich.console import Console


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # All commands end the same way.


def console(*, stderr: bool = False) -> Console:
    """A console that honours NO_COLOR and reads no markup in strings. Pass users' text through `printable` first."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(data: object) -> None:
    """Print plain data, Decimals included, as ASCII. Indenting afterwards lets `json` use its fast encoder."""
    print(msgspec.json.format(json.dumps(data, default=float, allow_nan=False)))
