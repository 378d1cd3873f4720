"""The objects of some files, each under its own name, as a cluster would hold them after `kubectl apply`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any

from shunter.errors import InvalidInputError
from shunter.kube import openshift
from shunter.kube.documents import Document, parse_documents
from shunter.kube.manifest import Manifest
from shunter.kube.manifests import describe, labelled
from shunter.kube.values import CONFIG_GROUP, word

_CLUSTER_WIDE = frozenset(
    (
        "AdmissionCheck",
        "ClusterQueue",
        "ClusterTrainingRuntime",
        "Cohort",
        "DeviceClass",
        "Namespace",
        "Node",
        "PriorityClass",
        "ResourceFlavor",
        "RuntimeClass",
        "Topology",
        "WorkloadPriorityClass",
    )
)

Identity = tuple[str, str, str]
"""Kind, namespace and name."""


class Entry(Manifest):
    """A manifest that knows where it came from. An error inside `with entry:` gets that place and the object's name."""

    __slots__ = ("identity", "is_change", "is_implied", "replaced", "where")

    def __init__(self, raw: dict[str, Any], where: str, is_change: bool = False) -> None:
        self.raw, self.where, self.is_change = raw, where, is_change
        self.replaced: Entry | None = None  # what this change takes the place of
        self.is_implied = False  # a Configuration that an operator would write
        with self:
            super().__init__(raw)
            namespace = "" if self.kind in _CLUSTER_WIDE else self.namespace
            self.identity: Identity = (self.kind, namespace, self.metadata.get("name", word) or "")

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, InvalidInputError):
            raise InvalidInputError(f"{self.where}: {labelled(self.raw, error)}") from None

    @property
    def is_configuration(self) -> bool:
        return self.kind == "Configuration" and self.group in ("", CONFIG_GROUP)

    @property
    def is_live(self) -> bool:
        """Whether it has been through an API server, which has filled in its defaults."""
        return "uid" in self.metadata or "resourceVersion" in self.metadata


def take_inventory(documents: Iterable[Document], changes: Iterable[Document] = ()) -> list[Entry]:
    """Where two objects have one name, the later wins. One with only a generateName gets that prefix and a counter."""
    entries = [*_entries(documents, is_change=False), *_entries(changes, is_change=True)]
    taken = {entry.identity[1:] for entry in entries}
    counters: Counter[tuple[str, str]] = Counter()
    latest: dict[object, Entry] = {}
    for entry in entries:
        _, namespace, name = entry.identity
        if not name and "generateName" in entry.metadata:
            with entry:
                prefix = entry.metadata.need("generateName", word)
            while not name or (namespace, name) in taken:
                counters[namespace, prefix] += 1
                name = f"{prefix}{counters[namespace, prefix]}"
            taken.add((namespace, name))
            entry = Entry({**entry.raw, "metadata": {**entry.metadata.raw, "name": name}}, entry.where, entry.is_change)
        slot = "Configuration" if entry.is_configuration else (entry.group, entry.identity) if name else id(entry)
        if earlier := latest.get(slot):
            entry = _superseding(earlier, entry)
        latest[slot] = entry
    return list(latest.values())


def _entries(documents: Iterable[Document], is_change: bool) -> Iterator[Entry]:
    for raw, where in documents:
        entry = Entry(raw, where, is_change)
        if (entry.kind, entry.group) == ("Kueue", openshift.GROUP):
            with entry:
                written = Entry(openshift.as_configuration(entry), f"{where}: {describe(raw)}", is_change)
            written.notes, written.is_implied = entry.notes, True
            yield written
            continue
        data = raw.get("data") if entry.kind == "ConfigMap" else None
        inner = [
            document
            for field, text in (data.items() if isinstance(data, dict) else ())
            if isinstance(text, str) and f"{CONFIG_GROUP}/" in text
            for document in parse_documents(text, f"{where}: {describe(raw)}: data.{field}")
        ]
        yield from [Entry(*document, is_change) for document in inner] or [entry]


def _superseding(earlier: Entry, later: Entry) -> Entry:
    if earlier.is_change == later.is_change:
        if earlier.is_implied != later.is_implied:
            return later if earlier.is_implied else earlier
        if any(earlier.raw.get(part) != later.raw.get(part) for part in ("spec", "value")) or later.is_configuration:
            later.notes.append(f"replaces the one at {earlier.where}")
        later.replaced = earlier.replaced
        return later
    if later.is_configuration:
        return later
    # Applying a manifest leaves alone what the server wrote.
    kept = {field: earlier.metadata.raw.get(field) for field in ("creationTimestamp", "uid", "ownerReferences")}
    metadata = kept | {field: value for field, value in later.metadata.raw.items() if value is not None}
    status = later.raw.get("status") or earlier.raw.get("status")
    merged = Entry({**later.raw, "metadata": metadata, "status": status}, later.where, is_change=True)
    merged.replaced = earlier
    return merged
