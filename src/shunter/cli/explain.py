"""`shunter explain`."""

import os
from typing import Annotated

import typer

from shunter.cli.commands import SeveralValues
from shunter.cli.dry_runs import LIST_LIMIT, AsJson, Changes, Files, ListAll, load, no_collections
from shunter.errors import InvalidInputError


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(explain)


def explain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A Workload or its job, as NAME or NAMESPACE/NAME.")],
    files: Files,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Where to look for NAME.")] = None,
    changes: Changes = None,
    as_json: AsJson = False,
    list_all: ListAll = False,
) -> None:
    """Say why a workload waits, and what would admit it."""
    from shunter.cli.console import print_json
    from shunter.cli.explain_text import print_diagnosis
    from shunter.cli.page import Page
    from shunter.plan.as_json import diagnosis_json
    from shunter.plan.diagnosis import diagnose, find_key
    from shunter.plan.dry_run import dry_run

    if os.path.exists(name) and not os.path.exists(last := files[-1]) and not last.suffix and str(last) != "-":
        raise InvalidInputError(f"there is no file {last}; if that is the workload's name, it goes first")
    with no_collections():
        clusters = load(files, changes)
        key = find_key(clusters[-1], name, namespace)
        run = dry_run(clusters)
    diagnosis = diagnose(run, key)
    if as_json:
        print_json(diagnosis_json(run, diagnosis))
    else:
        print_diagnosis(Page(None if list_all else LIST_LIMIT), run, diagnosis)
