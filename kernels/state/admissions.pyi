from typing import Any, final

from shunter.model.devices import PlacedPod
from shunter.model.workloads import PodSetAssignment

@final
class Admission:
    def to_dict(self) -> dict[str, Any]: ...
    @property
    def key(self) -> str:
        """The workload's key."""
    @property
    def queue(self) -> str: ...
    @property
    def at(self) -> float: ...
    @property
    def _reserved_at(self) -> float: ...
    @property
    def revised(self) -> bool:
        """Whether the workload runs already, and only its pod counts or nodes have changed."""
    @property
    def pod_sets(self) -> tuple[PodSetAssignment, ...]: ...
    @property
    def pods(self) -> list[PlacedPod]: ...
    @property
    def flavors(self) -> dict[str, str]: ...
    @property
    def domains(self) -> dict[str, int]: ...

@final
class Eviction:
    def to_dict(self) -> dict[str, Any]: ...
    @property
    def key(self) -> str:
        """The workload's key."""
    @property
    def by(self) -> str | None:
        """The preemptor's key, if there is one."""
    @property
    def reason(self) -> str:
        """The cause, such as "InClusterQueue" or "NodeFailures"."""

@final
class Decisions:
    def to_dict(self) -> dict[str, Any]: ...
    @property
    def admitted(self) -> list[Admission]:
        """Workloads to start."""
    @property
    def admitted_keys(self) -> list[str]:
        """Their keys alone."""
    @property
    def preempted(self) -> list[Eviction]:
        """Victims to stop, and then `release`."""
    @property
    def evicted(self) -> list[Eviction]:
        """Workloads to stop and `release` for any other reason."""
    @property
    def replaced(self) -> dict[str, str]:
        """The key of each workload slice that is gone, with its successor's."""
    @property
    def reserved(self) -> list[Admission]:
        """Workloads that have got quota, and wait for their checks."""
    @property
    def unreserved(self) -> dict[str, str]:
        """The keys of those that have lost such quota and need no `release`, each with the cause."""
    @property
    def deactivated(self) -> dict[str, str]:
        """The keys of those that won't run again unless they are made active, each with the cause."""
    @property
    def changed(self) -> bool:
        """Whether another cycle at the same time could decide more."""
