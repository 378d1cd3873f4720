"""`shunter plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shunter.cli.commands import SeveralValues, tell
from shunter.cli.dry_runs import (
    LIST_LIMIT,
    AsJson,
    At,
    Changes,
    Files,
    ListAll,
    documents_in,
    no_collections,
    read_source,
    report,
    time_at,
)
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of
from shunter.errors import InvalidInputError, ShunterError

if TYPE_CHECKING:
    from shunter.kube.cluster_files import Cluster
    from shunter.kube.source import Source

Words = list[str] | None
_FINALIZED = ("AdmissionCheck", "ClusterQueue", "ResourceFlavor", "Topology")


def register(app: typer.Typer) -> None:
    app.command(cls=SeveralValues)(plan)


def plan(
    context: typer.Context,
    files: Files = None,
    changes: Changes = None,
    without: Annotated[Words, typer.Option(metavar="KIND/NAME...", help="Plan the deletion of these objects.")] = None,
    drain: Annotated[Words, typer.Option(metavar="NODE...", help="Plan a maintenance of these nodes.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For what --with and --without give no namespace.")
    ] = None,
    at: At = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if anything would be evicted or can never run.")
    ] = False,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Also if an object would be refused or can't be judged, or a queue can't admit."),
    ] = False,
    format: Annotated[
        Literal["text", "json", "markdown"], typer.Option(help="markdown writes a comment for a pull request.")
    ] = "text",
    as_json: AsJson = False,
    list_all: ListAll = False,
    live: Live = False,
    kube_context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show what would start, be evicted and wait.

    With --with, --without or --drain, only what the change leads to is shown and checked.
    """
    from shunter.cli.review import Review, print_failure
    from shunter.plan.dry_run import dry_run
    from shunter.plan.gate import objections

    if as_json and format == "markdown":
        raise InvalidInputError("choose one of --json and --format markdown")
    try:
        with no_collections():
            access = access_of(context)
            source = read_source(files, access, whole=("Job", "Workload") if strict else ())
            after, interrupted = _changed(source, changes, without, drain, namespace)
            clusters = [source.cluster, after] if after else [source.cluster]
            report(clusters[-1])
            run = dry_run(clusters, time_at(at, source.cluster, live=access is not None))
            found = objections(source.cluster if after else None, clusters[-1], source.unread) if strict else None
            review = Review(run, interrupted, found, checked=check or strict)
            review.print("json" if as_json else format, None if list_all else LIST_LIMIT)
    except ShunterError as error:
        if format == "markdown":
            print_failure(error)
        raise
    raise typer.Exit(1 if review.fails else 0)


def _changed(
    source: "Source", changes: list[Path] | None, without: Words, drain: Words, namespace: str | None
) -> tuple["Cluster | None", dict[str, int]]:
    """The cluster after the change, if there is one, and how many pods each workload would lose with the nodes."""
    from shunter.plan import edits

    if not (changes or without or drain):
        return None, {}
    cluster = source.cluster
    documents = edits.in_namespace(documents_in(changes), namespace or source.namespace)
    gone = edits.find_objects(cluster, [*(without or ()), *(f"node/{_bare(name)}" for name in drain or ())], namespace)
    # A node that is deleted takes its pods with it, just as a drained one does.
    nodes = [entry for entry in cluster.entries if entry.kind == "Node" and entry.identity in gone]
    gone -= {node.identity for node in nodes}
    if kinds := sorted({kind for kind, _, _ in gone if kind in _FINALIZED}):
        tell("note", f"Kueue puts off deleting a {' or '.join(kinds)} that is in use; this plan takes it as gone")
    after = source.changed([*documents, *map(edits.drained, nodes)], edits.without(cluster, gone) if gone else None)
    return after, edits.pods_on(cluster, [node.name for node in nodes]) if nodes else {}


def _bare(node: str) -> str:
    """`kubectl get -o name` writes node/NAME."""
    return node.rpartition("/")[2]
