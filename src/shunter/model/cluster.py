"""Namespaces, nodes and what else the cluster holds besides queues and workloads."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from shunter.model.constraints import Taint
from shunter.model.quantity import Amount

HOSTNAME = "kubernetes.io/hostname"


class Namespace(Struct, frozen=True):
    name: str
    labels: Mapping[str, str] = {}


class LimitRange(Struct, frozen=True):
    name: str
    namespace: str = "default"


class Topology(Struct, frozen=True):
    name: str
    levels: Sequence[str]  # node labels, widest first


class Node(Struct, frozen=True):
    name: str
    allocatable: Mapping[str, Amount]
    labels: Mapping[str, str] = {}
    taints: Sequence[Taint] = ()
    ready: bool = True
    unschedulable: bool = False


class Pod(Struct, frozen=True):
    """A pod that takes room on a node and belongs to no workload."""

    name: str
    node: str | None  # None while it takes no room: unbound, ended, or placed by a workload
    requests: Mapping[str, Amount] = {}
    namespace: str = "default"
