"""A reading as a cluster."""

from collections.abc import Sequence

from shunter.errors import InvalidInputError
from shunter.kube.cluster_files import assemble
from shunter.kube.documents import Document
from shunter.kube.live.gaps import FORBIDDEN, warnings_for
from shunter.kube.live.reading import Reading
from shunter.kube.source import Source

_MAX_LEFT_OUT = 20  # Each costs another assembly.


def live_source(reading: Reading, files: Sequence[Document] = ()) -> Source:
    """`files` add to the cluster's objects, or replace them.

    Anyone who may create a job can create one that the readers refuse, so such an object is left out with a warning.
    """
    documents = {document.where: document for document in reading.documents()}
    left_out: list[str] = []
    while True:
        try:
            cluster = assemble(readable := [*documents.values(), *files])
            break
        except InvalidInputError as error:
            if documents.pop(str(error).partition(": ")[0], None) is None or len(left_out) == _MAX_LEFT_OUT:
                raise
            left_out.append(f"{error}; it is left out")
    gaps = reading.gaps()
    if any(entry.is_configuration for entry in cluster.entries):
        gaps.pop("ConfigMap", None)
    unread = sorted(kind for kind, cause in gaps.items() if cause == FORBIDDEN)
    return Source(readable, cluster, unread, [*warnings_for(gaps), *left_out])
