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


def _incomplete_domain(running: Mapping[Path, int], level: int, size: int, lost: int) -> Path | None:
    pods: Counter[Path] = Counter()
    for path, count in running.items():
        pods[path[:level]] += count
    return next((domain for domain, count in pods.items() if (count + lost) % size == 0), None)
