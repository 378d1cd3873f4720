"""Kueue's Configuration, with the parts that concern its controllers and not the scheduler."""

from shunter.kube.inventory import Entry
from shunter.kube.jobs import framework_of
from shunter.kube.queues import read_selector
from shunter.kube.server_defaults import NAME_LABEL
from shunter.kube.values import word, words
from shunter.model.config_reader import read_config
from shunter.model.constraints import Requirement, Selector
from shunter.model.fields import Fields
from shunter.model.validation import flag

_NEEDING_PODS = frozenset(map(framework_of, ("Deployment", "StatefulSet", "LeaderWorkerSet")))


class Settings:
    """Those of `entry`, or Kueue's defaults if it is None."""

    def __init__(self, entry: Entry | None, controllers: bool) -> None:
        self.given = entry is not None
        fields = Fields({}) if entry is None else entry
        resources = fields.child("resources")
        self.device_classes: dict[str, str] = {}  # the resource that each is charged as
        self.measured_classes: set[str] = set()  # those charged by a counter or capacity, not by the device
        for mapping in resources.children("deviceClassMappings", ("name", "deviceClassNames", "sources")):
            names = mapping.need("deviceClassNames", words)
            self.device_classes |= dict.fromkeys(names, mapping.need("name", word))
            self.measured_classes.update(names if mapping.raw.get("sources") else ())
        rest = {**fields.raw, "resources": {**resources.raw, "deviceClassMappings": None}}
        self.config = read_config(Fields(rest, notes=fields.notes), controllers)
        self._gates = fields.child("featureGates").raw
        self.manages_all = bool(fields.get("manageJobsWithoutQueueName", flag))
        own_namespaces = ["kube-system", fields.get("namespace", word) or "kueue-system"]
        self.managed_namespaces = read_selector(fields, "managedJobsNamespaceSelector") or Selector(
            expressions=[Requirement(NAME_LABEL, "NotIn", own_namespaces)]
        )
        integrations = fields.child("integrations")
        integrations.unsupported("podOptions", "managedJobsNamespaceSelector alone decides which pods are Kueue's")
        self._frameworks = set(integrations.get("frameworks", words) or ())
        if self._frameworks & _NEEDING_PODS:
            self._frameworks.add("pod")

    def has_gate(self, name: str) -> bool:
        """For a feature gate that is on by default."""
        return self._gates.get(name) is not False

    def integrates(self, kind: str) -> bool:
        """Without a list, every kind counts: a Configuration in the files is often only a part of the real one."""
        return not self._frameworks or framework_of(kind) in self._frameworks
