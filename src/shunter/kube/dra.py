"""Dynamic resource allocation (DRA), as far as quota goes: the devices that pods claim, as amounts of resources."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from shunter.kube.inventory import Entry
from shunter.kube.jobs.roles import count_in
from shunter.kube.pod_specs import UNCOUNTED_CLAIMS
from shunter.kube.settings import Settings
from shunter.kube.values import timestamp, word
from shunter.model.fields import Fields
from shunter.model.frozen import EMPTY
from shunter.model.template import Container, PodTemplate
from shunter.model.validation import flag
from shunter.model.wording import show
from shunter.model.workloads import PodSet, Workload

KINDS = dict.fromkeys(("DeviceClass", "ResourceClaimTemplate"), "resource.k8s.io")


class _RefusedError(Exception):
    """Kueue would never admit the workload."""


class DeviceClaims:
    def __init__(self, by_kind: Mapping[str, Sequence[Entry]], settings: Settings) -> None:
        self._settings = settings
        self._templates = {entry.identity[1:]: entry for entry in by_kind["ResourceClaimTemplate"]}
        self._enabled = settings.has_gate("KueueDRAIntegration")
        backing = []
        for entry in by_kind["DeviceClass"]:
            with entry:
                if resource := entry.child("spec").get("extendedResourceName", word):
                    backing.append((-(entry.metadata.get("creationTimestamp", timestamp) or 0), entry.name, resource))
        self._class_of: dict[str, str] = {}  # by extended resource; of several, Kubernetes takes the newest
        if self._enabled and settings.has_gate("KueueDRAIntegrationExtendedResource"):
            self._class_of = {resource: name for _, name, resource in sorted(backing, reverse=True)}

    def concern(self, entry: Entry) -> bool:
        """Whether the workload that was just read from the entry may have devices."""
        return bool(self._class_of) or any(note.endswith(UNCOUNTED_CLAIMS) for note in entry.notes)

    def charge(self, workload: Workload, templates: Sequence[Fields], notes: list[str]) -> tuple[Workload, str | None]:
        """The workload with its devices, given each pod set's template. Also why Kueue would refuse it, if it would."""
        notes[:] = [note for note in notes if not note.endswith(UNCOUNTED_CLAIMS)]
        try:
            pod_sets = [
                self._charged(pod_set, template.child("spec"), workload.namespace or "", notes)
                for pod_set, template in zip(workload.pod_sets, templates, strict=True)
            ]
        except _RefusedError as refusal:
            notes.append(f"Kueue can't count its devices: {refusal}")
            return workload, notes[-1]
        return replace(workload, pod_sets=pod_sets), None

    def _charged(self, pod_set: PodSet, spec: Fields, namespace: str, notes: list[str]) -> PodSet:
        settings = self._settings
        claimed: Counter[Any] = Counter()
        for name, devices in self._claims(spec, namespace, notes):
            if name in settings.measured_classes:
                notes.append(f"devices of DeviceClass {show(name)} are not charged: its `sources` are not modelled")
            elif name in settings.device_classes:
                claimed[settings.device_classes[name]] += devices
            elif settings.given:
                raise _RefusedError(f"DeviceClass {show(name)} is not in deviceClassMappings")
            else:
                notes.append(f"devices of DeviceClass {show(name)} are not charged: no Configuration is in the files")
        renamed = {}
        for resource in sorted(pod_set.requests.keys() & self._class_of.keys()):
            name = self._class_of[resource]
            if name in settings.measured_classes:
                raise _RefusedError(f"{resource} stands for DeviceClass {show(name)}, which has `sources`")
            renamed[resource] = settings.device_classes.get(name, resource)
        if not (claimed or renamed):
            return pod_set
        template = pod_set.template or PodTemplate((Container(pod_set.requests),))
        return replace(pod_set, requests=EMPTY, template=replace(template, claimed=claimed, charged_as=renamed))

    def _claims(self, spec: Fields, namespace: str, notes: list[str]) -> Iterator[tuple[str, int]]:
        """Each DeviceClass that a pod asks for, with a number of devices."""
        for claim in spec.children("resourceClaims"):
            if not self._enabled:
                if self._settings.has_gate("KueueDRARejectWorkloadsWhenDRADisabled"):
                    raise _RefusedError("the feature gate KueueDRAIntegration is off")
            elif shared := claim.get("resourceClaimName", word):
                raise _RefusedError(f"it names the ResourceClaim {show(shared)}, and not a ResourceClaimTemplate")
            elif template := self._templates.get(
                (namespace, name := claim.get("resourceClaimTemplateName", word) or "")
            ):
                with template:
                    requests = list(_requests(template))
                yield from requests
            else:
                notes.append(f"its devices are not charged: ResourceClaimTemplate {show(name)} is not in the files")


def _requests(template: Entry) -> Iterator[tuple[str, int]]:
    for request in template.child("spec").child("spec").child("devices").children("requests"):
        exact = request.child("exactly") if "exactly" in request else request  # v1beta1 has no such level.
        if request.raw.get("firstAvailable"):
            raise _RefusedError(f"ResourceClaimTemplate {show(template.name)} uses firstAvailable")
        if exact.get("adminAccess", flag):
            continue
        if exact.choice("allocationMode", "ExactCount", "All") == "All":
            raise _RefusedError(f"ResourceClaimTemplate {show(template.name)} has the allocationMode All")
        yield exact.need("deviceClassName", word), count_in(exact, "count") or 1
