"""`shunter plan`."""

from typing import Annotated

import typer

from shunter.cli.commands import SeveralValues
from shunter.cli.dry_runs import LIST_LIMIT, AsJson, Changes, Files, ListAll, load, no_collections


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(plan)


def plan(
    files: Files,
    changes: Changes = None,
    as_json: AsJson = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if anything would be evicted or can never run.")
    ] = False,
    list_all: ListAll = False,
) -> None:
    """Show what would start, be evicted and wait.

    With --with, only what the change leads to is shown and checked.
    """
    from shunter.cli.console import print_json
    from shunter.cli.page import Page
    from shunter.cli.plan_text import print_plan
    from shunter.plan.as_json import plan_json
    from shunter.plan.dry_run import dry_run

    with no_collections():
        run = dry_run(load(files, changes))
        if as_json:
            print_json(plan_json(run))
        else:
            print_plan(Page(None if list_all else LIST_LIMIT), run)
    raise typer.Exit(1 if check and run.is_harmful else 0)
