"""The hosts that taints, selectors and affinity keep some pods off."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from shunter._kernels.topology.tree import Leaf, Tree
from shunter._kernels.topology.views import CHUNK_SIZE
from shunter.model.matching import node_exclusion
from shunter.model.workloads import PodSet


class NodeFilter:
    """For each leaf of a tree, why pods like those of `pod_set` may not go there. The tree keeps it up to date."""

    def __init__(self, tree: Tree, pod_set: PodSet) -> None:
        self.pod_set = pod_set
        self.excluded: NDArray[np.int32] = np.zeros(-(-len(tree.leaves) // CHUNK_SIZE) * CHUNK_SIZE, np.int32)
        self._causes: Counter[str] | None = None
        self._tolerations = tree.flavor.tolerations
        self._by_host = tree.by_host  # As in Kueue, a domain of several nodes bars nothing.
        if not tree.by_host:
            return
        if pod_set.node_selector:
            self.excluded[:] = 1
            fewest = min((tree.labelled(*label) for label in pod_set.node_selector.items()), key=len)
            self.judge(fewest)
        elif pod_set.affinity is not None:
            self.judge(tree.leaves)
        else:
            self.judge(leaf for leaf in tree.leaves if leaf.node.taints)

    def causes(self, tree: Tree) -> Counter[str]:
        """The excluded nodes by cause."""
        if self._causes is None:
            self._causes = Counter()
            for position in np.flatnonzero(self.excluded[: len(tree.leaves)]).tolist():
                self._causes[str(self._cause(tree.leaves[position]))] += len(tree.leaves[position].members)
        return self._causes

    def judge(self, leaves: Iterable[Leaf]) -> None:
        self._causes = None
        for leaf in leaves:
            self.excluded[leaf.position] = self._cause(leaf) is not None

    def renumber(self, origins: NDArray[np.int32]) -> None:
        """Follow the leaves, which were at `origins` or, where that is -1, are new and yet to be judged."""
        self.excluded = self.excluded[origins] if len(self.excluded) else np.zeros_like(origins)

    def _cause(self, leaf: Leaf) -> str | None:
        return node_exclusion(leaf.node, self.pod_set, self._tolerations) if self._by_host else None
