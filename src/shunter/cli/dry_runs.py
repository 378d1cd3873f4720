"""What `plan` and `explain` have in common."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shunter.cli.commands import tell
from shunter.errors import InvalidInputError

if TYPE_CHECKING:
    from shunter.kube.cluster_files import Cluster

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="Manifests or dumps, in YAML or JSON; folders; - for standard input."),
]
Changes = Annotated[
    list[Path] | None, typer.Option("--with", metavar="FILE...", help="Apply these once the cluster has come to rest.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ListAll = Annotated[bool, typer.Option("--all", help="Don't shorten long lists.")]

LIST_LIMIT = 20


@contextmanager
def no_collections() -> Iterator[None]:
    """A dump is millions of containers without cycles, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def load(files: Sequence[Path], changes: Sequence[Path] | None) -> list["Cluster"]:
    """The cluster and, if there are changes, the cluster with them. Reports what was skipped or may mislead."""
    from shunter.kube.cluster_files import assemble
    from shunter.kube.documents import read_documents

    documents, changed = list(read_documents(files)), list(read_documents(changes or ()))
    for paths, found in ((files, documents), (changes, changed)):
        if paths and not found:
            raise InvalidInputError(f"there is no Kubernetes object in {', '.join(map(str, paths))}")
    clusters = [assemble(documents), *([assemble(documents, changed)] if changes else [])]
    for warning in clusters[-1].warnings[:50]:
        tell("warning", warning)
    if len(clusters[-1].warnings) > 50:
        tell("warning", f"{len(clusters[-1].warnings) - 50:,} more warnings; --json has them all")
    if skipped := clusters[-1].skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(LIST_LIMIT))
        tell("note", f"skipped {skipped.total():,} of the objects: {kinds}")
    return clusters
