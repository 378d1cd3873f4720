"""The options that point a command at a live cluster."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from shunter.cli.trace_options import check_extra
from shunter.errors import InvalidInputError
from shunter.kube.live.access import Access

if TYPE_CHECKING:
    from shunter.kube.live.client import Client

Live = Annotated[bool, typer.Option("--live", help="Read the cluster that kubectl would talk to.")]
KubeContext = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="With --live: the kubeconfig's context to use.")
]
Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="With --live: the kubeconfig to use.")
]


def access_of(context: typer.Context) -> Access | None:
    """The cluster to read, if the command is to read one. Under kubectl, a command that is given no files is."""
    options, plugin = context.params, isinstance(context.obj, Access)
    access: Access = context.obj if plugin else Access()
    access = replace(
        access,
        context=options["kube_context"] or access.context,
        kubeconfig=options["kubeconfig"] or access.kubeconfig,
    )
    if options["live"] or (plugin and "files" in options and not options["files"]):
        return access
    if access != Access():
        raise InvalidInputError("options such as --context and --kubeconfig need --live")
    return None


def connect(access: Access) -> "Client":
    check_extra("--live", "kubernetes", "live")
    from shunter.kube.live.client import Client

    return Client(access)
