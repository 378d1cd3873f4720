"""Gang placement on its own, for a host that has a scheduler already."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from msgspec.structs import force_setattr, replace

from shunter._kernels.topology.calls import GangRequest, occupy, vacate
from shunter._kernels.topology.gang import Gang
from shunter._kernels.topology.node_placer import NodePlacer
from shunter._kernels.topology.usage import GangLayout
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.model.cluster import HOSTNAME, Node, Topology
from shunter.model.frozen import FrozenMap
from shunter.model.queues import ResourceFlavor
from shunter.model.validation import MAX_INT32
from shunter.model.wording import show
from shunter.model.workloads import PodSet, PodSetAssignment, PodSetsLike, Workload
from shunter.results import PlacementFailure

__all__ = ["Placement"]

_FLAVOR = "default"

Assignment = dict[str, dict[str, int]]
"""Pods by host, for each pod set."""


class _Placed(NamedTuple):
    pod_sets: Sequence[PodSet]
    gang: Gang
    layout: GangLayout


class Placement:
    """Put gangs of pods on nodes as Kueue's topology-aware scheduling does, with no queues and no quotas.

    >>> from shunter import Node, PodSet, TopologyRequest
    >>> placement = Placement(["rack"], [Node(name, {"gpu": 8}, {"rack": "r1"}) for name in ("a", "b")])
    >>> placement.place("train", PodSet({"gpu": 4}, 3, topology=TopologyRequest(required="rack")))
    {'main': {'a': 2, 'b': 1}}

    `levels` are node labels, widest first; the host is always the last level. `balanced` and `least_free` are
    Kueue's gates TASBalancedPlacement and TASProfileMixed. A call that raises or returns None has changed nothing.
    """

    def __init__(
        self, levels: Sequence[str] = (), nodes: Iterable[Node] = (), *, balanced: bool = False, least_free: bool = True
    ) -> None:
        topology = Topology(_FLAVOR, levels or [HOSTNAME])
        if HOSTNAME not in topology.levels:
            topology = Topology(_FLAVOR, [*topology.levels, HOSTNAME])
        self._levels = topology.levels[:-1]
        self._placed: dict[str, _Placed] = {}
        self._placer = NodePlacer(balanced=balanced, least_free=least_free)
        self._placer.set_flavor(ResourceFlavor(_FLAVOR, topology=_FLAVOR), topology)
        self._flavor = self._placer.flavor_id(_FLAVOR)
        for node in nodes:
            self.set_node(node)

    def __len__(self) -> int:
        return len(self._placed)

    def __contains__(self, key: object) -> bool:
        return key in self._placed

    def set_node(self, node: Node) -> None:
        """Add or update a node. Its name stands in for a missing host name label; without `pods`, any number fit."""
        if not isinstance(node, Node):
            raise InvalidInputError(f"expected a Node, got {show(node)}")
        for level in self._levels:
            if level not in node.labels:
                raise InvalidInputError(f"Node {node.name!r}: labels: there is none for the level {level!r}")
        if HOSTNAME not in node.labels or "pods" not in node.allocatable:
            node = copy(node)  # `replace` would validate it all again, at several times the cost of the rest.
            force_setattr(node, "labels", FrozenMap({HOSTNAME: node.name, **node.labels}))
            force_setattr(node, "allocatable", FrozenMap({"pods": MAX_INT32, **node.allocatable}))
        self._placer.set_node(node)

    def remove_node(self, name: str) -> None:
        """Forget a node. Gangs keep their pods on it until they are repaired or released."""
        if name not in self._placer.inventory.nodes:
            raise UnknownKeyError(f"there is no node {show(name)}")
        self._placer.remove_node(name)

    def place(self, key: str, pod_sets: PodSetsLike) -> Assignment | None:
        """Find room for all pods and hold it under `key`, or return None."""
        checked = _checked(key, pod_sets)
        self._require_new(key)
        gang, request = self._request(checked)
        return self._hold(key, checked, gang, request.place())

    def adopt(self, key: str, pod_sets: PodSetsLike, assignment: Mapping[str, Mapping[str, int]]) -> None:
        """Hold the room of pods that run already, whether or not they fit and their nodes are known."""
        checked = _checked(key, pod_sets)
        self._require_new(key)
        names = [pod_set.name for pod_set in checked]
        if not isinstance(assignment, Mapping) or assignment.keys() != set(names):
            raise InvalidInputError(f"gang {key!r}: expected pods by host for each of {names}, got {show(assignment)}")
        placed_sets = [
            (index, _FLAVOR, _domains(key, each, assignment[each.name])) for index, each in enumerate(checked)
        ]
        gang = self._placer.compile_gang(checked)
        self._hold(key, checked, gang, self._placer.load_layout(gang, placed_sets))

    def release(self, key: str) -> None:
        """Free a gang's room."""
        vacate(self._placer, self._get(key).layout)
        del self._placed[key]

    def resize(self, key: str, count: int, pod_set: str | None = None) -> Assignment | None:
        """Grow or shrink a pod set, or return None. The pods that remain stay put, unless one's node is gone."""
        old = self._get(key)
        names = [each.name for each in old.pod_sets]
        name = names[0] if pod_set is None and len(names) == 1 else pod_set
        if name not in names:
            raise InvalidInputError(f"gang {key!r}: pod_set: expected one of {names}, got {show(pod_set)}")
        checked = _checked(key, [replace(each, count=count) if each.name == name else each for each in old.pod_sets])
        gang, request = self._request(checked)
        vacate(self._placer, old.layout)
        try:
            layout = request.place(old.layout)
        finally:
            occupy(self._placer, old.layout)
        return self._hold(key, checked, gang, layout)

    def repair(self, key: str, host: str) -> Assignment | None:
        """Move a gang's pods off a host that was removed, cordoned or isn't ready, or return None. The rest stay."""
        old = self._get(key)
        if not isinstance(host, str) or not old.layout.uses_host(host):
            raise StateError(f"gang {key!r} has no pods on {show(host)}")
        request = GangRequest(self._placer, old.gang, self._asks(old.pod_sets))
        return self._hold(key, old.pod_sets, old.gang, request.repair(old.layout, host))

    def assignment(self, key: str) -> Assignment:
        """Where a gang's pods are."""
        placed = self._get(key)
        return {
            pod_set.name: {host: pods for (host,), pods in (placed.layout.domains(index) or {}).items()}
            for index, pod_set in enumerate(placed.pod_sets)
        }

    def fits(self, pod_sets: PodSetsLike) -> bool:
        """Whether `place` would succeed."""
        return self._request(_checked("gang", pod_sets))[1].can_place()

    def explain(self, pod_sets: PodSetsLike) -> PlacementFailure | None:
        """Why `place` would fail, or None if it wouldn't. O(nodes)."""
        return self._request(_checked("gang", pod_sets))[1].diagnose()

    def check_invariants(self) -> None:
        """Recompute everything that is cached; for tests."""
        self._placer.check_invariants([placed.layout for placed in self._placed.values()])

    def _get(self, key: str) -> _Placed:
        if key not in self._placed:
            raise UnknownKeyError(f"no gang is placed under the key {show(key)}")
        return self._placed[key]

    def _require_new(self, key: str) -> None:
        if key in self._placed:
            raise StateError(f"gang {key!r} is placed already; release or resize it")

    def _asks(self, pod_sets: Sequence[PodSet]) -> list[tuple[int, int, int]]:
        return [(index, self._flavor, pod_set.count) for index, pod_set in enumerate(pod_sets) if pod_set.count]

    def _request(self, pod_sets: Sequence[PodSet]) -> tuple[Gang, GangRequest]:
        gang = self._placer.compile_gang(pod_sets)
        return gang, GangRequest(self._placer, gang, self._asks(pod_sets))

    def _hold(self, key: str, pod_sets: Sequence[PodSet], gang: Gang, layout: GangLayout | None) -> Assignment | None:
        if layout is None:
            return None
        if key in self._placed:
            self.release(key)
        occupy(self._placer, layout)
        self._placed[key] = _Placed(pod_sets, gang, layout)
        return self.assignment(key)


def _checked(key: str, pod_sets: PodSetsLike) -> Sequence[PodSet]:
    """Validate as for a workload, and refuse what would leave pods without a node."""
    checked = Workload(key, "", pod_sets).pod_sets
    for pod_set in checked:
        if pod_set.min_count is not None:
            raise InvalidInputError(f"PodSet {pod_set.name!r}: min_count needs a Scheduler; try counts with `fits`")
        if pod_set.topology and pod_set.topology.slices and pod_set.count % (size := pod_set.topology.slices[0][1]):
            raise InvalidInputError(
                f"PodSet {pod_set.name!r}: count: {pod_set.count} is no multiple of {size}, a slice"
            )
    return checked


def _domains(key: str, pod_set: PodSet, hosts: Mapping[str, int]) -> dict[tuple[str, ...], int]:
    if not isinstance(hosts, Mapping):
        raise InvalidInputError(f"gang {key!r}: expected pods by host for {pod_set.name!r}, got {show(hosts)}")
    domains = PodSetAssignment(pod_set.name, pod_set.count, {}, {}, {(host,): n for host, n in hosts.items()}).domains
    held = {domain: pods for domain, pods in (domains or {}).items() if pods}
    if (pods := sum(held.values())) != pod_set.count:
        raise InvalidInputError(f"gang {key!r}: {pod_set.name!r} has {pod_set.count} pods, but {pods} are assigned")
    return held
