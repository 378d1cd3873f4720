"""What all manifests have in common."""

from shunter.kube.values import label, word
from shunter.model.fields import Fields


class Manifest(Fields):
    """The top of one Kubernetes object."""

    __slots__ = ("_conditions", "group", "kind", "metadata", "version")

    def __init__(self, raw: object, notes: list[str] | None = None) -> None:
        super().__init__(raw, notes=notes)
        self.kind = self.need("kind", word)
        self.group, _, self.version = (self.get("apiVersion", word) or "").rpartition("/")
        self.metadata = self.child("metadata")
        self._conditions: dict[str, Fields] | None = None

    @property
    def name(self) -> str:
        return self.metadata.need("name", word)

    @property
    def namespace(self) -> str:
        return self.metadata.get("namespace", word) or "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def old(self) -> bool:
        """Whether a Kueue object uses the spellings from before v1beta2."""
        return self.version in ("v1alpha1", "v1beta1")

    def label(self, name: str) -> str | None:
        return self.metadata.child("labels").get(name, label) if "labels" in self.metadata else None

    def annotation(self, name: str) -> str | None:
        return self.metadata.child("annotations").get(name, label) if "annotations" in self.metadata else None

    def conditions(self) -> dict[str, Fields]:
        """The status conditions by type."""
        if self._conditions is None:
            self._conditions = {item.need("type", word): item for item in self.child("status").children("conditions")}
        return self._conditions

    def true_conditions(self) -> dict[str, Fields]:
        return {
            kind: item for kind, item in self.conditions().items() if item.raw.get("status") in ("True", "true", True)
        }
