"""The runner on a Ray cluster: shunter chooses the jobs and their nodes, and Ray runs them there."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from shunter._arguments import checked
from shunter.errors import InvalidInputError
from shunter.hosts._checks import Check
from shunter.hosts._family import KILL_SECONDS
from shunter.hosts._local_ray import local_cluster
from shunter.hosts._ray_demand import Demand
from shunter.hosts._ray_gang import RAY_NAMES, NodeLostError, ray, require_connection, run_on_ray
from shunter.hosts._runs import Ending, Run
from shunter.hosts.runner import Duration, Runner, with_improvements
from shunter.model import validation
from shunter.model.cluster import HOSTNAME, Node, Topology
from shunter.model.config import Config
from shunter.model.devices import MAX_DEVICES
from shunter.model.queues import ANY_FLAVOR, ClusterQueue, ResourceFlavor

__all__ = ["RayRunner", "local_cluster"]

_TOPOLOGY = "ray"
_NODE_POLL_SECONDS = 1.0
_OUR_NAMES = {theirs: ours for ours, theirs in RAY_NAMES.items()}

_log = logging.getLogger(__name__)


class RayRunner(Runner):
    """A `Runner` whose jobs run on the Ray cluster that this process is connected to.

    Ray's nodes are the topology, under their IDs. `levels` are the node labels that group them, widest first. A job
    that is asked to stop is killed if it hasn't after `grace_period` seconds. With `autoscale`, Ray's autoscaler is
    asked for room for all that the quotas would admit.
    """

    def __init__(
        self,
        objects: Iterable[Any] = (),
        config: Config | Mapping[str, Any] | None = None,
        *,
        levels: Sequence[str] = (),
        improvements: Iterable[str] | str | None = None,
        grace_period: Duration = 10.0,
        checks: Mapping[str, Check] | None = None,
        autoscale: bool = False,
    ) -> None:
        require_connection()
        labels = checked("levels", partial(validation.tuple_of, validation.name), levels)
        self._topology = Topology(_TOPOLOGY, [*(label for label in labels if label != HOSTNAME), HOSTNAME])
        self._demand = Demand() if checked("autoscale", validation.flag, autoscale) else None
        self._nodes: dict[str, Node] = {}
        self._syncing = threading.Lock()  # So that an older list of nodes never follows a newer one.
        objects = checked("objects", partial(validation.tuple_of, lambda obj: obj), objects)
        config = with_improvements(config, improvements)
        config = replace(config, devices=sorted({*config.devices, *_divisible(objects)}))
        super().__init__(objects, config, improvements=config.improvements, grace_period=grace_period, checks=checks)

    def apply(self, obj: Any) -> None:
        """Like `Runner.apply`. A flavor without a topology gets Ray's, since every pod needs a node."""
        if isinstance(obj, Topology) and obj.levels[-1] != HOSTNAME:
            raise InvalidInputError(f"Topology {obj.name!r}: on Ray, the last level must be {HOSTNAME!r}")
        if isinstance(obj, Node):
            raise InvalidInputError(f"Node {obj.name!r}: nodes come from Ray; start it there")
        if isinstance(obj, ResourceFlavor) and obj.topology is None:
            obj = replace(obj, topology=_TOPOLOGY)
        super().apply(obj)

    def _prepare(self, objects: Iterable[Any]) -> None:
        self._numbered = ()  # Ray chooses the devices itself.
        self.apply(self._topology)
        self.apply(ResourceFlavor(ANY_FLAVOR))
        self._sync_nodes()

    def _work(self) -> None:
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch_nodes, args=(ended,), name="shunter Ray nodes", daemon=True)
        watcher.start()
        try:
            super()._work()
        finally:
            ended.set()
            watcher.join()

    def _watch_nodes(self, ended: threading.Event) -> None:
        while not ended.wait(_NODE_POLL_SECONDS) and ray.is_initialized():
            try:
                self._sync_nodes()
                if self._demand is not None:
                    self._demand.follow(self._scheduler, self._lock)
            except Exception:
                _log.exception("could not read Ray's nodes or ask for more; trying again")
        if self._demand is not None and ray.is_initialized():
            self._demand.request([])

    def _sync_nodes(self) -> None:
        with self._syncing:
            alive = {
                entry["NodeID"]: _to_node(entry, self._scheduler.config.devices)
                for entry in ray.nodes()
                if entry["Alive"]
            }
            if alive == self._nodes:
                return
            with self.locked() as scheduler:
                for name, node in alive.items():
                    if self._nodes.get(name) != node:
                        scheduler.apply(node)
                        self._nodes[name] = node
                for name in sorted(self._nodes.keys() - alive.keys()):
                    self._carry_out(scheduler.fail_node(name))
                    del self._nodes[name]

    def _execute(self, run: Run) -> list[Any] | Ending:
        try:
            # A little longer than the grace period, which a subprocess's own pod needs to kill it.
            return run_on_ray(run, self._grace_period + 2 * KILL_SECONDS)
        except NodeLostError:
            self._sync_nodes()
            return Ending.STOPPED


def _divisible(objects: Iterable[Any]) -> set[str]:
    """The resources that Ray shares out by the unit and its fractions, as far as they are known by now."""
    names = {
        name for obj in objects if isinstance(obj, ClusterQueue) for group in obj.quota for name in group.resources
    }
    nodes = [_to_node(entry, ()).allocatable for entry in ray.nodes() if entry["Alive"]]
    amounts = [(name, amount) for node in nodes for name, amount in node.items()]
    plain = {name for name, amount in amounts if amount > MAX_DEVICES or amount % 1}
    accelerators = {name for name in names if name.startswith("accelerator_type:")}
    return {"gpu", *accelerators, *(name for name, _ in amounts)} - plain - {"cpu", "memory", "pods"}


def _to_node(entry: Mapping[str, Any], devices: Sequence[str]) -> Node:
    allocatable = {"pods": validation.MAX_INT32}  # Unlike Kubernetes, Ray has no such limit.
    for name, amount in entry["Resources"].items():
        if not name.startswith("node:"):  # One for each address, which would widen every node's row.
            allocatable[_OUR_NAMES.get(name, name)] = amount
    for name in allocatable.keys() & devices:
        allocatable[name] = min(int(allocatable[name]), MAX_DEVICES)
    return Node(entry["NodeID"], allocatable, {**entry["Labels"], HOSTNAME: entry["NodeID"]})
