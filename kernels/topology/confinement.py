"""Where pods may go that join others which are already running. A domain is given as the start of its leaves' paths."""

from collections import Counter
from collections.abc import Collection, Mapping

from shunter._kernels.topology.gang import PodSetRequest
from shunter._kernels.topology.tree import Tree

Path = tuple[str, ...]
Slices = tuple[tuple[str, int], ...]


def domains_for_growth(tree: Tree, request: PodSetRequest, running: Collection[Path]) -> list[Path | None]:
    """The domains to try in turn for the new pods of a required or preferred request. None stands for anywhere."""
    if not running or request.level not in tree.level_of:
        return [None]
    first, level = next(iter(running)), tree.level_of[request.level]
    if request.required:
        return [first[:level]]
    return [*(first[:n] for n in range(level, 0, -1) if all(path[:n] == first[:n] for path in running)), None]


def rules_for_repair(
    tree: Tree, request: PodSetRequest, running: Mapping[Path, int], lost: int
) -> tuple[Path | None, Slices]:
    """The domain that the replacements of `lost` pods must go to, if any, and the slices that they must form."""
    slices = request.kind.slices
    broken = bool(slices) and lost % slices[0][1] != 0
    within = None
    if broken:
        label, size = next(layer for layer in reversed(slices) if lost % layer[1])
        if label in tree.level_of:
            within = _incomplete_domain(running, tree.level_of[label], size, lost)
    elif request.required and running and request.level in tree.level_of:
        within = next(iter(running))[: tree.level_of[request.level]]
    if broken and within is not None:
        slices = tuple(layer for layer in slices if lost % layer[1] == 0)[-1:]
    return within, slices


def next_repair(
    tree: Tree, request: PodSetRequest, running: Mapping[Path, int], beside: Collection[Path], lost: int
) -> tuple[int, Path | None, Slices]:
    """After several hosts have failed: how many of the `lost` pods to replace next, where, and in what slices.

    Broken slices are made whole first, from the inside out. `beside` has the leaves of the rest of the set's group.
    """
    slices = request.kind.slices
    for layer, (label, size) in reversed(list(enumerate(slices))):
        for domain, count in _pods_by_domain(running, tree.level_of.get(label, 0)).items():
            if 0 < -count % size <= lost:
                return -count % size, domain or None, slices[layer + 1 :]
    anchor = next(iter(running or beside), None)
    if anchor is None or not request.required or request.level not in tree.level_of:
        return lost, None, slices
    return lost, anchor[: tree.level_of[request.level]], slices


def _pods_by_domain(running: Mapping[Path, int], level: int) -> Counter[Path]:
    pods: Counter[Path] = Counter()
    for path, count in running.items():
        pods[path[:level]] += count
    return pods


def _incomplete_domain(running: Mapping[Path, int], level: int, size: int, lost: int) -> Path | None:
    pods = _pods_by_domain(running, level)
    return next((domain for domain, count in pods.items() if (count + lost) % size == 0), None)
