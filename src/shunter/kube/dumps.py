"""The file that `shunter dump` writes."""

from collections.abc import Iterable

import msgspec

from shunter.errors import InvalidInputError
from shunter.kube.cluster_files import KINDS_READ
from shunter.kube.documents import Document
from shunter.kube.trimming import trimmed


def dump_of(documents: Iterable[Document]) -> bytes:
    """A List of the objects that play a part, trimmed, each on a line of its own."""
    lines = []
    for raw, where in documents:
        kind = str(raw["kind"])
        if kind in KINDS_READ or kind in ("ConfigMap", "Configuration"):
            item = trimmed(raw)
            try:
                lines += [msgspec.json.encode(item)] if kind != "ConfigMap" or item.get("data") else []
            except (RecursionError, TypeError, UnicodeError, ValueError) as error:
                raise InvalidInputError(f"{where}: can't be written as JSON: {error}") from None
    return b'{"apiVersion":"v1","kind":"List","items":[\n' + b",\n".join(lines) + b"\n]}\n"
