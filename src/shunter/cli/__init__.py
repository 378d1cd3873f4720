"""The `shunter` command. Each subcommand has a module with `register(app)`, and imports what is slow only when run."""

import gc
import io
import sys
from typing import Annotated

import typer

from shunter.cli import audit, demo, dump, explain, forecast, init_cluster, plan, replay, simulate
from shunter.cli.commands import Commands

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"shunter {version('shunter')}")
        raise typer.Exit


@app.callback()
def _shunter(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Make Kueue's scheduling decisions from manifests, dumps, job traces or a live cluster."""


for _module in (plan, explain, audit, dump, replay, forecast, simulate, init_cluster, demo):
    _module.register(app)


def main() -> None:
    run(sys.argv[1:], "shunter")


def run(words: list[str], name: str, access: object = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal can't spell is no reason to stop.
    # Imports make many objects and little garbage. Collecting among them, and again at exit, takes a tenth of a second.
    gc.set_threshold(100_000)
    try:
        app(words, prog_name=name, obj=access)
    finally:
        gc.freeze()
