"""A cluster together with the documents that it was assembled from."""

from collections.abc import Sequence

from shunter.kube.cluster_files import Cluster, assemble
from shunter.kube.documents import Document


class Source:
    def __init__(
        self, documents: list[Document], cluster: Cluster, unread: Sequence[str] = (), caveats: Sequence[str] = ()
    ) -> None:
        """`unread` are the kinds that a live cluster didn't let us read. `caveats` warn of all that is missing."""
        self.documents, self.cluster, self.unread, self._caveats = documents, cluster, unread, caveats
        self.namespace: str | None = None  # of the kubeconfig's context
        cluster.warnings[:0] = caveats

    def changed(self, changes: Sequence[Document], remaining: Sequence[Document] | None = None) -> Cluster:
        """The cluster after a change. `remaining` stands in for the documents, where the change deletes some."""
        cluster = assemble(self.documents if remaining is None else remaining, changes)
        cluster.warnings[:0] = self._caveats
        return cluster
