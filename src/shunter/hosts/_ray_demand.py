"""What to ask of Ray's autoscaler, which can't see jobs that wait in a queue.

Nodes for jobs that wait for quota would stand idle. So the demand is what a scheduler with the same queues and no nodes
admits.
"""

from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

from msgspec.structs import replace

from shunter._extras import require
from shunter.hosts._ray_gang import bundle_of
from shunter.model.cluster import LimitRange, Namespace
from shunter.model.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from shunter.model.workloads import Workload
from shunter.scheduler import Scheduler

_QUOTA_KINDS: tuple[type, ...] = (ResourceFlavor, Cohort, ClusterQueue, Namespace, LimitRange, LocalQueue)


class Demand:
    def __init__(self) -> None:
        self._basis: object = None
        self._bundles: list[dict[str, float]] = []

    def follow(self, scheduler: Scheduler, lock: AbstractContextManager[Any]) -> None:
        with lock:
            objects: list[Any] = list(chain.from_iterable(map(scheduler.objects, _QUOTA_KINDS)))
            workloads: list[Workload] = scheduler.objects(Workload)
            holding = {each.key for each in workloads if scheduler.admission(each.key) is not None}
        if (objects, workloads, holding) == self._basis:
            return
        quotas = Scheduler(scheduler.config)
        for each in objects:
            quotas.apply(replace(each, topology=None) if isinstance(each, ResourceFlavor) else each)
        for turn in (True, False):
            for workload in workloads:
                if (workload.key in holding) == turn:
                    quotas.submit(
                        replace(workload, pod_sets=[replace(each, topology=None) for each in workload.pod_sets])
                    )
            quotas.settle(0)
        wanted = [each for each in workloads if each.key in holding or quotas.admission(each.key) is not None]
        self.request([bundle_of(pods.requests) for each in wanted for pods in each.pod_sets for _ in range(pods.count)])
        self._basis = (objects, workloads, holding)

    def request(self, bundles: list[dict[str, float]]) -> None:
        if bundles != self._bundles:
            require("ray.autoscaler.sdk", extra="ray").request_resources(bundles=bundles)
            self._bundles = bundles
