"""A dump of Kueue Workloads, of which the finished ones are the history."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from shunter.errors import InvalidInputError
from shunter.kube.documents import Document, parse_documents, read_documents
from shunter.kube.files import format_of, read_text
from shunter.kube.manifest import Manifest
from shunter.kube.manifests import from_manifest
from shunter.kube.values import timestamp
from shunter.model.workloads import Workload
from shunter.sim._trace import LOCAL_QUEUE, Shape, SkippedRows, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder

_PLACE = re.compile(r"(?:, line (\d+))?(?:, (item \d+))*$")


def read_workloads(path: Path) -> Trace:
    builder = TraceBuilder(path.name, ("cluster-queue", LOCAL_QUEUE, "namespace"))
    for raw, where in _documents(path, builder.skipped):
        place = _PLACE.search(where)
        line, item = (int(place[1] or 1), place[2]) if place else (1, None)
        try:
            if raw["kind"] != "Workload":
                raise UnusableRowError("not a Workload", str(raw["kind"]))
            _add_job(builder, line, from_manifest(raw), Manifest(raw))
        except UnusableRowError as row:
            builder.skipped.add(row.reason, line, ", ".join(filter(None, (item, row.value))))
        except InvalidInputError as error:
            builder.skipped.add("not a valid Workload", line, ", ".join(filter(None, (item, str(error)))))
    try:
        return builder.build(queue_by="cluster-queue", origin=0, shapes_are="workloads")
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def _documents(path: Path, skipped: SkippedRows) -> Iterator[Document]:
    if format_of(path) != ".jsonl":
        return read_documents([path])
    text = read_text(path)
    whole, _, last = text.rpartition("\n")
    try:
        json.loads(last.strip() or "{}")
    except (ValueError, RecursionError):  # The file may be growing.
        skipped.add("an unfinished last line", text.count("\n") + 1)
        text = whole
    return parse_documents(text, str(path), ".json")


def _add_job(builder: TraceBuilder, line: int, workload: Workload, manifest: Manifest) -> None:
    conditions = manifest.true_conditions()
    if "Finished" not in conditions:
        raise UnusableRowError("not finished", workload.key)
    # A workload holds quota from its reservation on, even while admission checks keep it from starting.
    reserved = conditions.get("QuotaReserved") or conditions.get("Admitted")
    if reserved is None:
        raise UnusableRowError("never started", workload.key)
    if workload.created is None:
        raise UnusableRowError("no creationTimestamp", workload.key)
    start, end = (condition.need("lastTransitionTime", timestamp) for condition in (reserved, conditions["Finished"]))
    if end <= start:
        raise UnusableRowError("no positive run time", workload.key)
    admitted_by = manifest.child("status").child("admission").get("clusterQueue", str)
    builder.add(
        line,
        workload.key,
        workload.created,
        end - start,
        builder.shape(_as_it_ran(workload)),
        (admitted_by or workload.queue, f"{workload.namespace}/{workload.queue}", workload.namespace or ""),
        workload.max_runtime or math.nan,
        start - workload.created,
        workload.priority or 0,
    )


def _as_it_ran(workload: Workload) -> Shape:
    """The recorded run time belongs to the number of pods that were admitted, so that number is fixed."""
    counts = {held.name: held.count for held in workload.status.assignments} if workload.status else {}
    return tuple(
        pods if pods.min_count is None else replace(pods, count=counts.get(pods.name, pods.count), min_count=None)
        for pods in workload.pod_sets
    )
