"""`shunter replay`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.commands import tell
from shunter.errors import InvalidInputError, ShunterError


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, gzipped or not; - for standard input.")],
) -> None:
    """Feed a log of events to a scheduler and print its decisions.

    Prints a line of JSON for each event that has a result. Exits 1 if a result differs from its event's "expect".
    """
    from shunter.kube.events import read_events
    from shunter.kube.replay import Replayer

    replayer, differences = Replayer(), 0
    for event, where in read_events(file):
        try:
            result = replayer.feed(event)
        except ShunterError as error:
            raise InvalidInputError(f"{where}: {error}") from None
        if result is not None:
            print(json.dumps(result))
        if "expect" in event and _filled(event["expect"]) != _filled(result):
            differences += 1
            tell("differs", f"{where}: expected {json.dumps(event['expect'])}")
    raise typer.Exit(1 if differences else 0)


def _filled(result: object) -> object:
    return {name: member for name, member in result.items() if member} if isinstance(result, dict) else result or {}
