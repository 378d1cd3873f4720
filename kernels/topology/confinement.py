"""Where pods may go that join others which are already running. A domain is given as the start of its leaves' paths."""

from collections import Counter
from collections.abc import Collection, Mapping

from shunter._kernels.topology.gang import PodSetRequest
from shunter._kernels.topology.tree import Tree

Path = tuple[str, ...]
Slices = tuple[tuple[str, int], ...]


def domains_for_growth(tree: Tree, request: PodSetRequest, running: Collection[Path]) -> list[Path | None]:
    """The domains to try in turn for the new pods of a required or preferred request. None stands for anywhere."""
    if request.required or not running or request.level not in tree.level_of:
        return [_required_domain(tree, request, running)]
    first, level = next(iter(running)), tree.level_of[request.level]
    return [*(first[:n] for n in range(level, 0, -1) if all(path[:n] == first[:n] for path in running)), None]


def rules_for_repair(
    tree: Tree, request: PodSetRequest, running: Mapping[Path, int], lost: int
) -> tuple[Path | None, Slices]:
    """The domain that the replacements of `lost` pods must go to, if any, and the slices that they must form.

    Whole slices are replaced anywhere that the request allows. A part of one goes where it fills the gap.
    """
    layers = request.kind.slices
    n_broken = sum(lost % size != 0 for _, size in layers)  # Inner sizes divide outer ones, so these come first.
    if not n_broken:
        return _required_domain(tree, request, running), layers
    label, size = layers[n_broken - 1]
    for domain, gap in _gaps(tree, running, label, size).items():
        if domain and gap == lost % size:
            return domain, layers[n_broken:][-1:]  # As in Kueue, only the innermost layer still binds.
    return None, layers


def next_repair(
    tree: Tree, request: PodSetRequest, running: Mapping[Path, int], beside: Collection[Path], lost: int
) -> tuple[int, Path | None, Slices]:
    """After several hosts have failed: how many of the `lost` pods to replace next, where, and in what slices.

    Broken slices are made whole first, from the inside out. `beside` has the leaves of the rest of the set's group.
    """
    layers = request.kind.slices
    for layer, (label, size) in reversed(list(enumerate(layers))):
        for domain, gap in _gaps(tree, running, label, size).items():
            if 0 < gap <= lost:
                return gap, domain or None, layers[layer + 1 :]
    return lost, _required_domain(tree, request, running or beside), layers


def _required_domain(tree: Tree, request: PodSetRequest, running: Collection[Path]) -> Path | None:
    """The domain to which running pods tie a required request."""
    if request.required and running and request.level in tree.level_of:
        return next(iter(running))[: tree.level_of[request.level]]
    return None


def _gaps(tree: Tree, running: Mapping[Path, int], label: str, size: int) -> dict[Path, int]:
    """The pods that each domain of a level lacks for whole slices. An unknown level is the whole tree, `()`."""
    level = tree.level_of.get(label, 0)
    pods: Counter[Path] = Counter()
    for path, count in running.items():
        pods[path[:level]] += count
    return {domain: -count % size for domain, count in pods.items()}
