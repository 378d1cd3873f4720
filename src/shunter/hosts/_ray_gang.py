"""One run on Ray: a placement group on the chosen nodes, and in it an actor for each pod."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from shunter._extras import require
from shunter.errors import StateError
from shunter.hosts._runs import Ending, PodInfo, Run, StopRequest, run_pod
from shunter.model.quantity import Amount

ray = require("ray", extra="ray")

RAY_NAMES = {"cpu": "CPU", "gpu": "GPU"}  # Other resources are spelled the same.

_POLL_SECONDS = 0.05
_PING_SECONDS = 30.0
_CREATION_SECONDS = 5.0


class NodeLostError(Exception):
    """A node of the run is dead, so the run has to start over elsewhere."""


class _Pod:
    """Unlike a task, an actor can be asked to stop before it is killed."""

    def __init__(self) -> None:
        self._request = StopRequest()

    def ping(self) -> None:
        pass

    def run(self, call: Callable[[], Any], pod: PodInfo) -> Any:
        return run_pod(call, pod, self._request)

    def stop(self) -> None:
        self._request.make()


_PodActor = ray.remote(max_concurrency=2)(_Pod)


def require_connection() -> None:
    """Without one, most of Ray's functions would start a new cluster, with its defaults."""
    if not ray.is_initialized():
        raise StateError("not connected to Ray; use ray.init(address=...) or shunter.hosts.ray.local_cluster()")


def run_on_ray(run: Run, patience: float) -> list[Any] | Ending:
    """Run the pods, killing those that are still running `patience` seconds after a request to stop."""
    require_connection()
    pods = run.pods
    if any(pod.node is None for pod in pods):
        raise StateError(f"job {run.key!r} was given no nodes; it has to request a resource that a queue covers")
    requests = {pod_set.name: pod_set.requests for pod_set in run.pod_sets}
    bundles = [bundle_of(requests[pod.pod_set]) for pod in pods]
    group = ray.util.placement_group(bundles, bundle_label_selector=[{"ray.io/node-id": pod.node} for pod in pods])
    actors: list[Any] = []
    try:
        # Ray 2.61 never gets back the resources of a group that is removed while it is being created. So a request to
        # stop is heeded only once the group exists, or has been stuck for a while.
        while not group.wait(_CREATION_SECONDS):
            if run.request.done():
                return Ending.STOPPED
        if run.request.done():
            return Ending.STOPPED
        actors += (_create_actor(group, rank, bundle) for rank, bundle in enumerate(bundles))
        return _run_actors(run, pods, actors, patience)
    except BaseException:
        require_connection()
        # A dead node's pods fail, and may take their peers with them, before Ray reports it.
        for actor in actors:
            _await_verdict(actor)
        if {pod.node for pod in pods} - {node["NodeID"] for node in ray.nodes() if node["Alive"]}:
            raise NodeLostError from None
        raise
    finally:
        require_connection()
        for actor in actors:
            ray.kill(actor)
        ray.util.remove_placement_group(group)


def bundle_of(requests: Mapping[str, Amount]) -> dict[str, float]:
    return {RAY_NAMES.get(name, name): float(amount) for name, amount in requests.items() if amount}


def _create_actor(group: Any, rank: int, bundle: dict[str, float]) -> Any:
    others = dict(bundle)
    return _PodActor.options(
        num_cpus=others.pop("CPU", 0),
        num_gpus=others.pop("GPU", 0),
        memory=others.pop("memory", None),
        resources=others,
        scheduling_strategy=ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, rank),
    ).remote()


def _run_actors(run: Run, pods: list[PodInfo], actors: list[Any], patience: float) -> list[Any] | Ending:
    # No pod begins until all have their process.
    if not _all_end_before([run.watch(actor.ping.remote().future()) for actor in actors], run.request):
        return run.cut_short()
    call = ray.put(run.call)
    results = [run.watch(actor.run.remote(call, pod).future()) for actor, pod in zip(actors, pods, strict=True)]
    if not _all_end_before(results, run.request):
        for actor in actors:
            actor.stop.remote()
        if late := wait(results, patience).not_done:
            for actor, result in zip(actors, results, strict=True):
                if result in late:
                    ray.kill(actor)
            wait(late)
            return run.cut_short()
    return run.outcome(results)


def _all_end_before(futures: list[Future[Any]], request: StopRequest) -> bool:
    for future in futures:
        wait([future, request], return_when=FIRST_COMPLETED)
    return not request.done()


def _await_verdict(actor: Any) -> None:
    """Wait while Ray can't tell whether an actor is alive."""
    while True:
        try:
            ray.get(actor.ping.remote(), timeout=_PING_SECONDS)
        except ray.exceptions.ActorUnavailableError:
            time.sleep(_POLL_SECONDS)
            continue
        except ray.exceptions.RayError:
            pass  # It is dead, or still waits for its node.
        return
