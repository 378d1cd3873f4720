"""Gang placement on its own, for a host that has a scheduler already."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Literal

from msgspec.structs import force_setattr, replace

from shunter._arguments import checked as checked_as
from shunter._kernels.topology.calls import GangRequest, occupy, vacate
from shunter._kernels.topology.gang import Gang
from shunter._kernels.topology.node_placer import NodePlacer
from shunter._kernels.topology.usage import GangLayout
from shunter._room import Limits, Placed, RoomSearch, checked_plan, stale
from shunter.errors import InvalidInputError, StateError, UnknownKeyError
from shunter.model.cluster import HOSTNAME, Node, Topology
from shunter.model.config import Config
from shunter.model.devices import PlacedPod, check_node, check_requests
from shunter.model.frozen import FrozenMap
from shunter.model.queues import ResourceFlavor
from shunter.model.validation import MAX_INT32, Count, Name, rule_for, text
from shunter.model.wording import show
from shunter.model.workloads import PodSet, PodSetAssignment, PodSetsLike, Workload
from shunter.moves import Assignment, Costs, Movable, RoomPlan
from shunter.results import PlacementFailure

__all__ = ["Placement"]

_FLAVOR = "default"
_MAX_KNOWN = 1024
_DEVICES = rule_for(Mapping[Name, Sequence[Count]])


class Placement:
    """Put gangs of pods on nodes as Kueue's topology-aware scheduling does, with no queues and no quotas.

    >>> from shunter import Node, PodSet, TopologyRequest
    >>> placement = Placement(["rack"], [Node(name, {"gpu": 8}, {"rack": "r1"}) for name in ("a", "b")])
    >>> placement.place("train", PodSet({"gpu": 4}, 3, topology=TopologyRequest(required="rack")))
    {'main': {'a': 2, 'b': 1}}

    `levels` are node labels, widest first; the host is always the last level. `balanced` and `least_free` are
    Kueue's gates TASBalancedPlacement and TASProfileMixed. The resources in `devices` are numbered devices that pods
    can share, and `packing` chooses hosts so as to strand least of them. A call that raises or returns None has changed
    nothing.
    """

    def __init__(
        self,
        levels: Sequence[str] = (),
        nodes: Iterable[Node] = (),
        *,
        balanced: bool = False,
        least_free: bool = True,
        devices: Sequence[str] = (),
        packing: Literal["least-fragmentation"] | None = None,
    ) -> None:
        self._devices = tuple(Config(devices=devices, packing=packing).devices)
        topology = Topology(_FLAVOR, levels or [HOSTNAME])
        if HOSTNAME not in topology.levels:
            topology = Topology(_FLAVOR, [*topology.levels, HOSTNAME])
        self._levels = topology.levels[:-1]
        self._placed: dict[str, Placed] = {}
        self._known: dict[PodSet, tuple[Sequence[PodSet], GangRequest]] = {}  # checked and compiled already
        self._placer = NodePlacer(
            balanced=balanced, least_free=least_free, devices=self._devices, packing=bool(packing)
        )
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
        check_node(node, self._devices)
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
        known = self._known.get(pod_sets) if type(pod_sets) is PodSet else None
        if known is None or not (type(key) is str and key.isascii() and key):
            checked = self._checked(key, pod_sets)
            known = checked, self._request(checked)
            if type(pod_sets) is PodSet:
                if len(self._known) >= _MAX_KNOWN:
                    self._known.clear()
                self._known[pod_sets] = known
        self._require_new(key)
        checked, request = known
        layout = request.place()
        return None if layout is None else self._add(key, checked, request.gang, layout)

    def adopt(
        self,
        key: str,
        pod_sets: PodSetsLike,
        assignment: Mapping[str, Mapping[str, int]] | Sequence[PlacedPod],
    ) -> None:
        """Hold the room of pods that run already, whether or not they fit and their nodes are known.

        Given as `pods` lists them, they keep their devices; given by host, they get some.
        """
        checked = self._checked(key, pod_sets)
        self._require_new(key)
        names = [pod_set.name for pod_set in checked]
        pods: Sequence[PlacedPod] | None = None
        if isinstance(assignment, list | tuple) and all(isinstance(pod, PlacedPod) for pod in assignment):
            pods, assignment = assignment, {name: {} for name in names} | _count_by_host(assignment)
        if not isinstance(assignment, Mapping) or assignment.keys() != set(names):
            raise InvalidInputError(f"gang {key!r}: expected pods by host for each of {names}, got {show(assignment)}")
        parts = []
        for index, pod_set in enumerate(checked):
            domains = _domains(key, pod_set, assignment[pod_set.name])
            parts.append((index, _FLAVOR, domains, None if pods is None else _indices(pod_set, domains, pods) or None))
        gang = self._placer.compile_gang(checked)
        self._add(key, checked, gang, self._placer.load_layout(gang, parts))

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
        resized = [replace(each, count=count) if each.name == name else each for each in old.pod_sets]
        checked = self._checked(key, resized)
        request = self._request(checked)
        vacate(self._placer, old.layout)
        try:
            layout = request.place(old.layout)
        finally:
            occupy(self._placer, old.layout)
        return self._move(key, checked, layout)

    def repair(self, key: str, host: str) -> Assignment | None:
        """Move a gang's pods off a host that was removed, cordoned or isn't ready, or return None. The rest stay.

        On a host with devices out of service, only the pods that have those move.
        """
        old = self._get(key)
        if not isinstance(host, str) or not old.layout.uses_host(host):
            raise StateError(f"gang {key!r} has no pods on {show(host)}")
        return self._move(key, old.pod_sets, self._request(old.pod_sets).repair(old.layout, host))

    def assignment(self, key: str) -> Assignment:
        """Where a gang's pods are."""
        placed = self._get(key)
        return placed.layout.assignment(placed.pod_sets)

    def pods(self, key: str) -> list[PlacedPod]:
        """Each of a gang's pods, with its host and its devices."""
        placed = self._get(key)
        return placed.layout.pods(placed.pod_sets)

    def fits(self, pod_sets: PodSetsLike) -> bool:
        """Whether `place` would succeed."""
        return self._request(self._checked("gang", pod_sets)).can_place()

    def explain(self, pod_sets: PodSetsLike) -> PlacementFailure | None:
        """Why `place` would fail, or None if it wouldn't. O(nodes)."""
        return self._request(self._checked("gang", pod_sets)).diagnose()

    def make_room(
        self, pod_sets: PodSetsLike, *, max_moves: int = 4, movable: Movable = None, cost: Costs = None
    ) -> RoomPlan | None:
        """The cheapest moves found after which the pods fit and every moved gang has a place, or None. Changes nothing.

        `movable` is the keys that may move, or a test of a key. `cost` prices a key's move; the default is its pods.
        """
        checked = self._checked("gang", pod_sets)
        limits = Limits(self._placed, max_moves, movable, cost)
        return RoomSearch(self._placer, self._placed, checked, self._asks(checked)).plan(limits)

    def carry_out(self, key: str, pod_sets: PodSetsLike, plan: RoomPlan) -> Assignment:
        """Make a plan's moves and place the pods under `key`, all at once. Raises StateError if it no longer holds."""
        checked = self._checked(key, pod_sets)
        self._require_new(key)
        found = RoomSearch(self._placer, self._placed, checked, self._asks(checked)).layouts(checked_plan(plan))
        if found is None:
            raise stale(key)
        for moved, layout in found[1].items():
            self._move(moved, self._placed[moved].pod_sets, layout)
        return self._add(key, checked, self._placer.compile_gang(checked), found[0])

    def check_invariants(self) -> None:
        """Recompute everything that is cached; for tests."""
        self._placer.check_invariants([placed.layout for placed in self._placed.values()])

    def _get(self, key: str) -> Placed:
        if key not in self._placed:
            raise UnknownKeyError(f"no gang is placed under the key {show(key)}")
        return self._placed[key]

    def _require_new(self, key: str) -> None:
        if key in self._placed:
            raise StateError(f"gang {key!r} is placed already; release or resize it")

    def _asks(self, pod_sets: Sequence[PodSet]) -> list[tuple[int, int, int]]:
        return [(index, self._flavor, pod_set.count) for index, pod_set in enumerate(pod_sets) if pod_set.count]

    def _request(self, pod_sets: Sequence[PodSet]) -> GangRequest:
        return GangRequest(self._placer, self._placer.compile_gang(pod_sets), self._asks(pod_sets))

    def _add(self, key: str, pod_sets: Sequence[PodSet], gang: Gang, layout: GangLayout) -> Assignment:
        if self._placer.mix is not None:
            self._placer.mix.observe(gang)
        return self._hold(key, pod_sets, layout)

    def _move(self, key: str, pod_sets: Sequence[PodSet], layout: GangLayout | None) -> Assignment | None:
        if layout is None:
            return None
        self.release(key)
        return self._hold(key, pod_sets, layout)

    def _hold(self, key: str, pod_sets: Sequence[PodSet], layout: GangLayout) -> Assignment:
        occupy(self._placer, layout)
        self._placed[key] = Placed(pod_sets, layout)
        return layout.assignment(pod_sets)

    def _checked(self, key: str, pod_sets: PodSetsLike) -> Sequence[PodSet]:
        """Validate as for a workload, and refuse what would leave pods without a node."""
        checked = Workload(key, "", pod_sets).pod_sets
        for pod_set in checked:
            if pod_set.min_count is not None:
                raise InvalidInputError(f"PodSet {pod_set.name!r}: min_count needs a Scheduler; try counts with `fits`")
            if pod_set.topology and (slices := pod_set.topology.slices) and pod_set.count % slices[0][1]:
                raise InvalidInputError(
                    f"PodSet {pod_set.name!r}: count: {pod_set.count} is no multiple of {slices[0][1]}, a slice"
                )
        check_requests(checked, self._devices)
        return checked


def _count_by_host(pods: Iterable[PlacedPod]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for pod in pods:
        hosts = counts.setdefault(checked_as("pod_set", text, pod.pod_set), {})
        hosts[pod.host] = hosts.get(checked_as("host", text, pod.host), 0) + 1
    return counts


def _indices(
    pod_set: PodSet, domains: Iterable[tuple[str, ...]], pods: Iterable[PlacedPod]
) -> dict[str, list[Sequence[int]]]:
    """By resource, the devices of a pod set's pods in the order of their hosts."""
    rank = {host: number for number, (host,) in enumerate(domains)}
    indices: dict[str, list[Sequence[int]]] = {}
    for pod in sorted((pod for pod in pods if pod.pod_set == pod_set.name), key=lambda pod: rank[pod.host]):
        for resource, held in checked_as("devices", _DEVICES, pod.devices).items():
            indices.setdefault(resource, []).append(held)
    return indices


def _domains(key: str, pod_set: PodSet, hosts: Mapping[str, int]) -> dict[tuple[str, ...], int]:
    if not isinstance(hosts, Mapping):
        raise InvalidInputError(f"gang {key!r}: expected pods by host for {pod_set.name!r}, got {show(hosts)}")
    domains = PodSetAssignment(pod_set.name, pod_set.count, {}, {}, {(host,): n for host, n in hosts.items()}).domains
    held = {domain: pods for domain, pods in (domains or {}).items() if pods}
    if (pods := sum(held.values())) != pod_set.count:
        raise InvalidInputError(f"gang {key!r}: {pod_set.name!r} has {pod_set.count} pods, but {pods} are assigned")
    return held
