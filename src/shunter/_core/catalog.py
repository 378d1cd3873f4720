"""The applied objects by name, and what each change to them means for the kernels."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from sys import float_info
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from shunter._core.compiler import compile_checks, compile_flavor, compile_limits
from shunter._core.policy import tracker_of
from shunter._core.settings import new_cycle, new_placer, queue_policy_of
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state import controllers, edits
from shunter._kernels.state.queues import Flavor, Queue
from shunter._kernels.state.workloads import QueueBinding
from shunter.errors import InvalidInputError, UnknownKeyError
from shunter.model.checks import AdmissionCheck, CheckRule
from shunter.model.cluster import LimitRange, Namespace, Node, Pod, Topology
from shunter.model.config import Config
from shunter.model.constraints import Selector
from shunter.model.devices import check_limit_range, check_node
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from shunter.model.workloads import WorkloadPriorityClass

if TYPE_CHECKING:
    from shunter._kernels.topology.node_placer import NodePlacer

MAX_COHORT_DEPTH = 100
KINDS: tuple[type, ...] = (
    Topology, Node, Pod, ResourceFlavor, AdmissionCheck, Cohort, ClusterQueue, Namespace, LimitRange, LocalQueue,
    WorkloadPriorityClass,
)  # fmt: skip


def name_of(thing: Any) -> str:
    return f"{thing.namespace}/{thing.name}" if isinstance(thing, LocalQueue | LimitRange | Pod) else str(thing.name)


class Catalog:
    """One scheduler's objects and kernels. `apply` and `remove` keep the two in step."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.cycle = new_cycle(config)
        self.store = self.cycle.store
        self.store.bind = self._bind
        self.tracker = tracker_of(self.store)
        self.objects: dict[type, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.queues: dict[str, Queue] = {}
        # A queue also lives on for the workloads that run in it, or that name it before it is applied.
        self.named_queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()
        self.cohorts: dict[str, QuotaNode] = {}
        self.placer: NodePlacer | None = None
        self._flavors: dict[str, Flavor] = {ANY_FLAVOR: compile_flavor(ResourceFlavor(ANY_FLAVOR))}
        self._selectors: dict[str, Selector] = {}  # of the queues that take only some namespaces
        self._queues_of_flavor = _Index()
        self._queues_of_check = _Index()
        self._local_queues_of_queue = _Index()
        self._limit_ranges_of_namespace = _Index()
        if config.packing:
            self.need_placer()  # It learns from the first workload on.

    def apply(self, new: Any) -> None:
        name = name_of(new)
        old = self.objects[type(new)].get(name)
        if isinstance(new, LimitRange):
            check_limit_range(new, self.config.devices)
        elif isinstance(new, Node):
            check_node(new, self.config.devices)
            self.store.waiting.wake(None)  # even if the node is as it was
        if new != old:
            if isinstance(new, Cohort):
                self._check_parent(new)
            elif isinstance(new, Topology):
                self.need_placer()
            self.objects[type(new)][name] = new
            self._follow(name, old, new)

    def remove(self, kind: type, name: str) -> Any:
        if name not in self.objects[kind]:
            raise UnknownKeyError(f"there is no {kind.__name__} {name!r}")
        old = self.objects[kind].pop(name)
        self._follow(name, old, None)
        return old

    def _follow(self, name: str, old: Any, new: Any) -> None:
        handlers: dict[type, Callable[[str, Any, Any], None]] = {
            Topology: self._topology_changed,
            Node: self._node_changed,
            Pod: self._pod_changed,
            ResourceFlavor: self._flavor_changed,
            AdmissionCheck: self._check_changed,
            Cohort: self._cohort_changed,
            ClusterQueue: self._queue_changed,
            Namespace: self._namespace_changed,
            LimitRange: self._limit_range_changed,
            LocalQueue: self._local_queue_changed,
            WorkloadPriorityClass: self._priority_class_changed,
        }
        handlers[type(new or old)](name, old, new)
        self.store.touch()

    def queue_named(self, name: str) -> Queue:
        queue = self.named_queues.get(name)
        if queue is None:
            queue = self.named_queues[name] = Queue(self.store.tree, name)
        return queue

    def missing_for(self, queue: ClusterQueue) -> list[tuple[str, str]]:
        """The kind and name of each object without which the queue admits nothing."""
        missing = []
        for name in _flavors_of(queue):
            if name not in self._flavors:
                flavor = self.objects[ResourceFlavor].get(name)
                missing.append(("ResourceFlavor", name) if flavor is None else ("Topology", flavor.topology))
        checks = self.objects[AdmissionCheck]
        return missing + [("AdmissionCheck", rule.name) for rule in self.checks_of(queue) if rule.name not in checks]

    def checks_of(self, queue: ClusterQueue | None) -> list[CheckRule]:
        """The checks that count: a manifest's do only with `Config.controllers`."""
        return [rule for rule in (queue.checks if queue else ()) if self.config.controllers or not rule.from_manifest]

    def inactive_checks(self, queue: ClusterQueue) -> list[str]:
        checks = [self.objects[AdmissionCheck].get(rule.name) for rule in self.checks_of(queue)]
        return [check.name for check in checks if check and not check.active]

    def need_placer(self) -> "NodePlacer":
        if self.placer is None:
            placer = new_placer(self.config)
            for node in self.objects[Node].values():
                placer.set_node(node)
            for pod in self.objects[Pod].values():
                placer.set_pod(pod)
            self.placer = placer
            self.store.set_placer(placer)
        return self.placer

    def _node_changed(self, name: str, old: Node | None, new: Node | None) -> None:
        if self.placer is not None:
            if new:
                self.placer.set_node(new)
            else:
                self.placer.remove_node(name)
        self.store.waiting.wake(None)

    def _pod_changed(self, name: str, old: Pod | None, new: Pod | None) -> None:
        if self.placer is not None and new:
            self.placer.set_pod(new)
        elif self.placer is not None and old:
            self.placer.remove_pod(old.namespace, old.name)
        if old and old.node:
            self.store.waiting.wake(None)

    def _topology_changed(self, name: str, old: Topology | None, new: Topology | None) -> None:
        for flavor in self.objects[ResourceFlavor].values():
            if flavor.topology == name:
                self._flavor_changed(flavor.name, flavor, flavor)

    def _flavor_changed(self, name: str, old: ResourceFlavor | None, new: ResourceFlavor | None) -> None:
        topology = self.objects[Topology].get(new.topology) if new and new.topology else None
        previous = self._flavors.pop(name, None)
        if new and topology:
            self.need_placer().set_flavor(new, topology)
            self._flavors[name] = compile_flavor(new, self.placer)
        else:
            if previous and previous.placer_id >= 0:
                self.need_placer().remove_flavor(name)
            if name == ANY_FLAVOR or (new and not new.topology):
                self._flavors[name] = compile_flavor(new or ResourceFlavor(name))
        if new and new.topology and new is not old:
            self.store.waiting.wake(None)  # as in Kueue, where it takes the path of a change to the nodes
        for queue in self._queues_of_flavor[name]:
            self._configure(self.queues[queue], self.objects[ClusterQueue][queue])

    def _check_changed(self, name: str, old: AdmissionCheck | None, new: AdmissionCheck | None) -> None:
        for queue in self._queues_of_check[name]:
            self._configure(self.queues[queue], self.objects[ClusterQueue][queue], only_if_mended=True)

    def _cohort_named(self, name: str) -> QuotaNode:
        if name not in self.cohorts:
            self.cohorts[name] = QuotaNode(self.store.tree, name)
        return self.cohorts[name]

    def _check_parent(self, cohort: Cohort) -> None:
        path, parent = [cohort.name], cohort.parent
        while parent is not None:
            path.append(parent)
            if parent == cohort.name:
                raise InvalidInputError(f"Cohort {cohort.name!r}: parent: makes a cycle: {' -> '.join(path)}")
            above = self.objects[Cohort].get(parent)
            parent = above and above.parent
        depth = len(path) - 1 + (_levels(self.cohorts[cohort.name]) if cohort.name in self.cohorts else 1)
        if depth > MAX_COHORT_DEPTH:
            raise InvalidInputError(
                f"Cohort {cohort.name!r}: parent: {cohort.parent!r} makes a tree {depth} cohorts deep; "
                f"the limit is {MAX_COHORT_DEPTH}"
            )

    def _clear_watchlist(self) -> None:
        if self.cycle.watchlist is not None:
            self.cycle.watchlist.clear()

    def _place(self, node: QuotaNode, parent: str | None, spec: Cohort | ClusterQueue | None) -> None:
        """Put a node into the quota tree. A cohort that is neither applied nor named any more is forgotten."""
        self._clear_watchlist()
        old_parent, old_limits = node.parent, list(node.limits.items())
        limits = compile_limits(spec.quota, self.config.devices) if spec else {}
        node.set_quota(self._cohort_named(parent) if parent else None, limits, float(spec.weight) if spec else 1)
        if self.tracker and node.parent is not old_parent:
            self.tracker.move(node, old_parent)
        if node.parent is not old_parent or list(limits.items()) != old_limits or not node.is_queue:
            node.outdate_progress()
        self.store.waiting.reshaped()
        self.store.waiting.wake(node)
        if old_parent is not None and old_parent is not node.parent:
            old_parent.outdate_progress()
            self.store.waiting.wake(old_parent)
        for cohort in (node, old_parent):
            if cohort and not (cohort.is_queue or cohort.members or cohort.name in self.objects[Cohort]):
                del self.cohorts[cohort.name]

    def _cohort_changed(self, name: str, old: Cohort | None, new: Cohort | None) -> None:
        self._place(self._cohort_named(name), new.parent if new else None, new)

    def _queue_changed(self, name: str, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        queue = self.queues[name] = self.queue_named(name)
        if old is None and not queue.n_holding:
            queue.reset_totals()  # An Admission that the host has kept may have kept a removed queue alive.
        for flavor in _flavors_of(old) if old else ():
            self._queues_of_flavor.discard(flavor, name)
        for flavor in _flavors_of(new) if new else ():
            self._queues_of_flavor.add(flavor, name)
        for rule in self.checks_of(old):
            self._queues_of_check.discard(rule.name, name)
        for rule in self.checks_of(new):
            self._queues_of_check.add(rule.name, name)
        self._selectors.pop(name, None)
        if new and new.namespaces is not None and new.namespaces != Selector():
            self._selectors[name] = new.namespaces
        supervision = (queue.checks, queue.stopped, queue.draining, queue.exists)
        self._place(queue, new.cohort if new else None, new)
        self._configure(queue, new)
        if new is None:
            del self.queues[name]
        elif self.tracker and old and old.strategy != new.strategy:
            self.tracker.reorder(queue)
        local_queues = [self.objects[LocalQueue][key] for key in self._local_queues_of_queue[name]]
        bindings = [self._rebind(None, name), *(self._rebind(local.namespace, local.name) for local in local_queues)]
        if supervision != (queue.checks, queue.stopped, queue.draining, queue.exists):
            controllers.review_queue(self.store, queue, [binding for binding in bindings if binding])

    def _configure(self, queue: Queue, spec: ClusterQueue | None, only_if_mended: bool = False) -> None:
        """Compile a queue, and wake it."""
        self._clear_watchlist()
        exists, was_admitting = spec is not None, queue.admitting
        complete = spec is not None and not (self.missing_for(spec) or self.inactive_checks(spec))
        spec = spec or ClusterQueue(queue.name)
        groups = [
            (group.resources, [self._flavors[name] for name in group.flavors if name in self._flavors])
            for group in spec.quota
        ]
        queue.configure(queue_policy_of(spec), groups, exists, complete, spec.stop_policy)
        sharing = self.config.usage_sharing is not None
        queue.set_supervision(
            *compile_checks(self.checks_of(spec), _flavors_of(spec), self.objects[AdmissionCheck]),
            sharing and spec.usage_based,
            sharing or self.config.readiness is not None,
        )
        self.store.waiting.list_queue(queue)
        if not only_if_mended or queue.admitting > was_admitting:
            self.store.waiting.wake(queue)

    def _local_queue_changed(self, key: str, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if old:
            self._local_queues_of_queue.discard(old.cluster_queue, key)
        if new:
            self._local_queues_of_queue.add(new.cluster_queue, key)
        local = new or old
        assert local is not None
        if self.config.usage_sharing:
            self._follow_usage(key, old, new, self.config.usage_sharing.weights)
        self._rebind(local.namespace, local.name)

    def _follow_usage(
        self, key: str, old: LocalQueue | None, new: LocalQueue | None, weights: Mapping[str, float]
    ) -> None:
        assert self.store.meter is not None
        if new is None:
            del self.store.meter.by_name[key]
            return
        usage = self.store.meter.open(key)
        usage.weight = float(new.weight)
        stated = new.consumed or new.sampled_at is not None
        if stated and not (old and (old.consumed, old.sampled_at) == (new.consumed, new.sampled_at)):
            total = sum(weights.get(resource, 1) * float(amount) for resource, amount in sorted(new.consumed.items()))
            usage.consumed = min(total, float_info.max)
            usage.sampled_at = usage.sampled_at if new.sampled_at is None else new.sampled_at

    def _namespace_changed(self, name: str, old: Namespace | None, new: Namespace | None) -> None:
        for binding in list(self.store.bindings.get(name, {}).values()):
            self._bind(binding)
        before, after = (namespace.labels if namespace else {} for namespace in (old, new))
        for queue, selector in self._selectors.items():
            if selector.matches(after) and not selector.matches(before):
                self.store.waiting.wake(self.queues[queue])

    def _limit_range_changed(self, key: str, old: LimitRange | None, new: LimitRange | None) -> None:
        limit_range = new or old
        assert limit_range is not None
        index = self._limit_ranges_of_namespace
        (index.add if new else index.discard)(limit_range.namespace, key)
        limit_ranges = tuple(self.objects[LimitRange][each] for each in index[limit_range.namespace])
        edits.set_limit_ranges(self.store, limit_range.namespace, limit_ranges)

    def _priority_class_changed(self, name: str, old: object, new: WorkloadPriorityClass | None) -> None:
        if new:
            self.store.priorities[name] = new.value
        else:
            del self.store.priorities[name]
        for slot in self.store.of_priority_class(name):
            edits.update(self.store, slot, slot.workload, slot.reclaimed)

    def _rebind(self, namespace: str | None, name: str) -> QueueBinding | None:
        if binding := self.store.bindings.get(namespace, {}).get(name):
            self._bind(binding)
        return binding

    def local_queue_of(self, binding: QueueBinding) -> LocalQueue | None:
        return (
            None if binding.namespace is None else self.objects[LocalQueue].get(f"{binding.namespace}/{binding.name}")
        )

    def _bind(self, binding: QueueBinding) -> None:
        """Point a binding at its queue. A workload without a namespace names a ClusterQueue, whatever its selector."""
        if binding.namespace is None:
            edits.rebind(self.store, binding, self.queues.get(binding.name), "None", False, None)
            return
        local = self.local_queue_of(binding)
        spec = self.objects[ClusterQueue].get(local.cluster_queue) if local else None
        namespace = self.objects[Namespace].get(binding.namespace)
        matches = (
            spec and spec.namespaces is not None and spec.namespaces.matches(namespace.labels if namespace else {})
        )
        edits.rebind(
            self.store,
            binding,
            self.queues[spec.name] if spec else None,
            local.stop_policy if local else "None",
            not matches,
            self.store.meter.by_name[name_of(local)] if local and self.store.meter else None,
        )


class _Index:
    """Names by name, in sorted order, without empty entries."""

    def __init__(self) -> None:
        self._members: defaultdict[str, set[str]] = defaultdict(set)

    def __getitem__(self, name: str) -> list[str]:
        return sorted(self._members.get(name, ()))

    def add(self, name: str, member: str) -> None:
        self._members[name].add(member)

    def discard(self, name: str, member: str) -> None:
        self._members[name].discard(member)
        if not self._members[name]:
            del self._members[name]


def _flavors_of(queue: ClusterQueue) -> list[str]:
    return [flavor for group in queue.quota for flavor in group.flavors]


def _levels(cohort: QuotaNode) -> int:
    return 1 + max((_levels(member) for member in cohort.members if not member.is_queue), default=0)
