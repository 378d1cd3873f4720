"""What the commands that read a cluster have in common."""

import gc
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shunter.cli.commands import tell
from shunter.cli.live_options import connect
from shunter.errors import InvalidInputError
from shunter.kube.live.access import Access

if TYPE_CHECKING:
    from shunter.kube.cluster_files import Cluster
    from shunter.kube.documents import Document
    from shunter.kube.source import Source

Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE", help="Manifests or dumps, in YAML or JSON; folders; - for standard input."),
]
Changes = Annotated[
    list[Path] | None, typer.Option("--with", metavar="FILE...", help="Apply these once the cluster has come to rest.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ListAll = Annotated[bool, typer.Option("--all", help="Don't shorten long lists.")]
At = Annotated[
    str | None, typer.Option("--at", metavar="TIME", help="Let timers fire up to then: a date, now, or +30m.")
]

LIST_LIMIT = 20
_MAX_WARNINGS = 50


@contextmanager
def no_collections() -> Iterator[None]:
    """A dump is millions of containers without cycles, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def load(
    files: Sequence[Path] | None,
    changes: Sequence[Path] | None,
    access: Access | None = None,
    namespace: str | None = None,
) -> list["Cluster"]:
    """The cluster and, if there are changes, the cluster with them. Reports what was skipped or may mislead."""
    return stages(read_source(files, access), changes, namespace)


def stages(source: "Source", changes: Sequence[Path] | None, namespace: str | None) -> list["Cluster"]:
    """On a live cluster, a change that names no namespace goes where kubectl would put it."""
    from shunter.plan.edits import in_namespace

    clusters = [source.cluster]
    if changes:
        home = (namespace or source.namespace) if source.namespace else None
        clusters.append(source.changed(in_namespace(documents_in(changes), home)))
    report(clusters[-1])
    return clusters


def read_source(files: Sequence[Path] | None, access: Access | None, whole: Collection[str] = ()) -> "Source":
    """The files, on top of the live cluster if there is one. Objects of the kinds in `whole` are not trimmed."""
    from shunter.kube.cluster_files import assemble
    from shunter.kube.source import Source

    require_input(files, access)
    documents = documents_in(files)
    if access is None:
        return Source(documents, assemble(documents))
    client = connect(access)
    from shunter.kube.live.assembly import live_source
    from shunter.kube.live.reading import read_cluster

    source = live_source(read_cluster(client, whole), documents)
    source.namespace = client.namespace
    return source


def require_input(files: Sequence[Path] | None, access: Access | None) -> None:
    if not files and access is None:
        raise InvalidInputError("give the cluster's files, or --live to read it from its API server")


def documents_in(paths: Sequence[Path] | None) -> list["Document"]:
    from shunter.kube.documents import read_documents

    documents = list(read_documents(paths or ()))
    if paths and not documents:
        raise InvalidInputError(f"there is no Kubernetes object in {', '.join(map(str, paths))}")
    for path in paths or ():
        if path.is_file() and not path.stat().st_size:  # as a failed `kubectl get > FILE` leaves it
            tell("warning", f"{path}: the file is empty")
    return documents


def tell_warnings(warnings: Sequence[str], most: int = _MAX_WARNINGS) -> None:
    for warning in warnings[:most]:
        tell("warning", warning)
    if len(warnings) > most:
        tell("warning", f"{len(warnings) - most:,} more warnings; --json has them all")


def report(cluster: "Cluster") -> None:
    tell_warnings(cluster.warnings)
    if skipped := cluster.skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(LIST_LIMIT))
        tell("note", f"skipped {skipped.total():,} of the objects: {kinds}")


def seconds_in(option: str, text: str) -> float:
    """A length of time, in Kubernetes' spelling or with days in front."""
    from shunter.model.validation import written_duration

    parts = re.fullmatch(r"(\d{1,6})d(.*)", spelt := text.replace(" ", "").lower())
    try:
        return 86400 * int(parts[1]) + written_duration(parts[2] or 0) if parts else written_duration(spelt)
    except InvalidInputError:
        raise InvalidInputError(f"{option}: {text!r} is not a length of time like 90s, 30m, 1h30m or 2d") from None


def time_at(at: str | None, cluster: "Cluster", *, live: bool) -> float | None:
    """What --at means. +30m counts from now in a live cluster, and otherwise from the latest time in the files."""
    from shunter.kube.values import timestamp
    from shunter.plan.times import moment

    if at is None:
        return None
    at, latest = at.strip(), cluster.latest_time
    if at.lower() == "now":
        return max(time.time(), latest)
    if at.startswith("+"):
        return max(time.time() if live else 0, latest) + seconds_in("--at", at[1:])
    try:
        when = timestamp(at.upper().removesuffix(" UTC"))
    except InvalidInputError:
        raise InvalidInputError(f"--at: {at!r} is not a date like 2026-01-31T12:00:00Z, now, or +30m") from None
    if when < latest:
        tell("warning", f"--at changes nothing, as the cluster has reached {moment(latest)} already")
    return when
