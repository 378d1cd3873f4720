"""One reading of a whole cluster."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from shunter.kube.documents import Document
from shunter.kube.live.client import Client, ClusterError
from shunter.kube.live.gaps import ABSENT, FORBIDDEN
from shunter.kube.live.resources import KINDS, Resource, discover
from shunter.kube.trimming import trimmed
from shunter.kube.values import KUEUE

Objects = dict[str, Document]
"""Those of one kind, by their place."""

_KUEUE_NAMESPACE = "kueue-system"
_LIST_ATTEMPTS = 3


@dataclass
class Reading:
    objects: dict[Resource, Objects] = field(default_factory=dict)
    versions: dict[Resource, str] = field(default_factory=dict)  # the resource version of each list
    forbidden: set[str] = field(default_factory=set)  # kinds

    def documents(self) -> list[Document]:
        """In an order that depends on the objects alone."""
        kinds = sorted(self.objects, key=lambda resource: resource.kind)
        return [self.objects[resource][place] for resource in kinds for place in sorted(self.objects[resource])]

    def gaps(self) -> dict[str, str]:
        """Why each missing kind is missing. An integration that isn't installed has no jobs, so it leaves no gap."""
        counts = {resource.kind: len(objects) for resource, objects in self.objects.items()}
        gaps = {kind: ABSENT for kind, group in KINDS.items() if group == KUEUE and kind not in counts}
        gaps |= {"ConfigMap": ABSENT} | dict.fromkeys(self.forbidden, FORBIDDEN)
        if counts.get("ConfigMap") or counts.get("Kueue"):  # OpenShift keeps the settings in the latter.
            del gaps["ConfigMap"]
        return gaps


def read_cluster(client: Client, whole: Collection[str] = ()) -> Reading:
    """Objects keep only what scheduling needs, except those of the kinds in `whole`."""
    reading = Reading()
    for resource in discover(client):
        read_kind(client, resource, reading, whole=resource.kind in whole)
    return reading


def read_kind(client: Client, resource: Resource, reading: Reading, *, whole: bool = False) -> None:
    # Anyone can name a ConfigMap like Kueue's, so other namespaces count only if the usual one has none.
    places = [resource._replace(namespace=_KUEUE_NAMESPACE), resource] if resource.kind == "ConfigMap" else [resource]
    for place in places:
        try:
            objects, version = list_objects(client, place, whole=whole)
        except ClusterError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            if error.status == HTTPStatus.FORBIDDEN and place is places[-1]:
                reading.forbidden.add(resource.kind)
        else:
            if objects or place is places[-1]:
                reading.objects[place], reading.versions[place] = objects, version
                reading.forbidden.discard(resource.kind)
                return


def list_objects(client: Client, resource: Resource, *, whole: bool = False) -> tuple[Objects, str]:
    """All objects of a kind as of one resource version, and that version."""
    attempts = _LIST_ATTEMPTS
    while True:
        objects: Objects = {}
        try:
            for page in client.pages(resource.path, resource.query):
                objects |= _by_place(document_of(resource, item, whole=whole) for item in page["items"] or ())
            return objects, page["metadata"]["resourceVersion"]
        except ClusterError as error:
            attempts -= 1
            if error.status != HTTPStatus.GONE or not attempts:  # Gone: the version expired between two pages.
                raise


def document_of(resource: Resource, item: Mapping[str, Any], *, whole: bool = False) -> Document:
    raw = {"apiVersion": resource.api_version, "kind": resource.kind, **item}  # The items of a list may lack both.
    metadata = raw["metadata"]
    place = "/".join(filter(None, (resource.plural, metadata.get("namespace"), metadata["name"])))
    return Document(raw if whole else trimmed(raw), place)


def _by_place(documents: Iterable[Document]) -> Objects:
    return {document.where: document for document in documents}
