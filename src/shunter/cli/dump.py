"""`shunter dump`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.commands import tell
from shunter.cli.dry_runs import Files, documents_in, no_collections, require_input
from shunter.cli.live_options import Kubeconfig, KubeContext, Live, access_of, connect
from shunter.cli.trace_options import check_output


def register(app: typer.Typer) -> None:
    app.command()(dump)


def dump(
    context: typer.Context,
    files: Files = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, gzipped if it ends in .gz.")
    ] = None,
    live: Live = False,
    kube_context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Write what scheduling needs of a cluster, as JSON.

    Images, commands, environment variables and volumes are left out, so that it can go into a bug report.
    """
    import gzip

    from shunter.kube.dumps import dump_of

    access = access_of(context)
    require_input(files, access)
    output = None if output == Path("-") else output
    check_output("--output", output, *(files or ()))
    with no_collections():
        documents = documents_in(files)
        if access is not None:
            client = connect(access)
            from shunter.kube.live.gaps import warnings_for
            from shunter.kube.live.reading import read_cluster

            reading = read_cluster(client)
            documents[:0] = reading.documents()
            for warning in warnings_for(reading.gaps()):
                tell("warning", warning)
        data = dump_of(documents)
    if output is None:
        sys.stdout.write(data.decode())
    else:
        output.write_bytes(gzip.compress(data) if output.suffix.lower() == ".gz" else data)
