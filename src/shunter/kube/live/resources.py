"""What to fetch, and where an API server keeps it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from shunter.kube.cluster_files import KINDS_READ
from shunter.kube.live.client import Client, ClusterError
from shunter.kube.values import KUEUE

CONFIG_MAP = "kueue-manager-config"
KINDS = {**KINDS_READ, "ConfigMap": ""}
"""By kind: its API group."""

_KUEUE_VERSIONS = ("v1beta2", "v1beta1")  # The readers know these, so they go before one that the server prefers.


class Resource(NamedTuple):
    kind: str
    api_version: str
    plural: str
    namespace: str = ""  # to keep to

    @property
    def path(self) -> str:
        where = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{_root(self.api_version)}{where}/{self.plural}"

    @property
    def query(self) -> Mapping[str, str]:
        """Of the ConfigMaps, only Kueue's own is asked for."""
        return {"fieldSelector": f"metadata.name={CONFIG_MAP}"} if self.kind == "ConfigMap" else {}


def discover(client: Client) -> list[Resource]:
    """The kinds that the server has, each in its best version."""
    groups = client.get("/apis", patient=False).get("groups")
    if not isinstance(groups, list):
        raise ClusterError(f"{client.server} doesn't answer like an API server")
    versions = {"": ["v1"]} | {group["name"]: list(_versions(group)) for group in groups}
    found: dict[str, Resource] = {}
    for group in dict.fromkeys(KINDS.values()):
        wanted = {kind for kind, home in KINDS.items() if home == group}
        for api_version in versions.get(group, ()):
            if wanted <= found.keys():
                break
            for item in client.get(_root(api_version))["resources"]:
                if item["kind"] in wanted and "/" not in item["name"]:
                    found.setdefault(item["kind"], Resource(item["kind"], api_version, item["name"]))
    # Workloads go last: a job that was read after them could seem to have none.
    return sorted(found.values(), key=lambda resource: resource.kind == "Workload")


def _versions(group: Any) -> Iterator[str]:
    served = [item["version"] for item in group["versions"]]  # in the server's order of preference
    known = [version for version in _KUEUE_VERSIONS if version in served] if group["name"] == KUEUE else []
    return (f"{group['name']}/{version}" for version in dict.fromkeys([*known, *served]))


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
