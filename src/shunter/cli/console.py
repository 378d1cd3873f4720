"""Output for people and for programs."""

import json
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from rich.console import Console


def console(*, stderr: bool = False) -> "Console":
    """A console that honours NO_COLOR and reads no markup in strings. Pass users' text through `printable` first."""
    from rich.console import Console  # JSON needn't wait for it.

    class PipedConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # All commands end the same way.

    return PipedConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(data: object) -> None:
    """Print plain data, Decimals included, as ASCII. Indenting afterwards lets `json` use its fast encoder."""
    print(msgspec.json.format(json.dumps(data, default=float, allow_nan=False)))
