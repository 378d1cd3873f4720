"""A file of finished Workloads, one line of JSON each, that outlasts their deletion from the cluster."""

from pathlib import Path
from typing import Any

import msgspec

from shunter.errors import InvalidInputError
from shunter.kube.documents import Document
from shunter.kube.manifest import Manifest
from shunter.kube.trimming import trimmed

_START = b'{"apiVersion":'


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: set[object] = set()
        if path.suffix.lower() == ".gz":
            raise InvalidInputError(f"{path}: a history is appended to, so it can't be gzipped")
        with path.open("a+b") as file:
            file.seek(0)
            for number, line in enumerate(file, 1):
                ended = line.endswith(b"\n")
                try:
                    if line.strip():
                        self._known.add(_identity(msgspec.json.decode(line)))
                except (msgspec.DecodeError, AttributeError, KeyError, RecursionError, TypeError):
                    if ended or not line.startswith(_START[: len(line)]):
                        raise InvalidInputError(f"{path}, line {number}: not a line of a history") from None
                    file.truncate(file.tell() - len(line))  # An earlier run was cut off as it wrote.
                else:
                    if not ended:
                        file.write(b"\n")

    def record(self, document: Document) -> None:
        """Append it, if it is a finished Workload that the file doesn't have."""
        raw = document.raw
        finished = raw["kind"] == "Workload" and "Finished" in Manifest(raw).true_conditions()
        if finished and _identity(raw) not in self._known:
            with self._path.open("ab") as file:
                file.write(msgspec.json.encode(trimmed(raw), order="sorted") + b"\n")
            self._known.add(_identity(raw))


def _identity(raw: Any) -> object:
    metadata = raw["metadata"]
    return metadata.get("uid") or (metadata.get("namespace"), metadata.get("name"))
