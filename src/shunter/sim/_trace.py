"""A job history as columns, and the account of the rows that are not in it."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from shunter.model.workloads import PodSet

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Texts = NDArray[Any]
"""A column of text: UTF-8 bytes of one width, which NumPy can work on, or else objects of str."""
Shape = tuple[PodSet, ...]
ShapeKind = Literal["totals", "pods", "workloads"]
"""`totals` may be cut into pods to fit nodes. Only Kueue's `workloads` name their resources as a cluster does."""

CPU, GPU, MEMORY = "cpu", "gpu", "memory"
SHARES_A_GPU = "ask for part of a GPU, and take a whole one"
NO_NAME = "(none)"
LOCAL_QUEUE = "local-queue"  # the label, as namespace/name, of a job that was a Kueue Workload

MAX_SECONDS = 1e11  # three thousand years; larger times are in another unit, or are junk

TIMES, WHOLE_NUMBERS = ("submit", "runtime", "estimate", "recorded_wait"), ("line", "priority", "shape")


class UnusableRowError(Exception):
    """One row can't become a job. Readers count it under `reason` and go on."""

    def __init__(self, reason: str, value: str = "") -> None:
        self.reason, self.value = reason, value


@dataclass
class Skipped:
    """The rows left out for one reason."""

    count: int
    first_line: int
    example: str = ""  # the offending value on that line


class SkippedRows(dict[str, Skipped]):
    """By reason."""

    def add(self, reason: str, line: int, example: str = "", count: int = 1) -> None:
        earlier = self.get(reason)
        if earlier is not None and earlier.first_line <= line:
            earlier.count += count
        else:
            self[reason] = Skipped(count + (earlier.count if earlier else 0), line, example[:200])

    def sentences(self) -> list[str]:
        return [
            f"{reason}: {rows.count:,} (first at line {rows.first_line}{rows.example and f': {rows.example}'})"
            for reason, rows in self.items()
        ]


@dataclass(frozen=True)
class Labels:
    """A text column, such as each job's account."""

    names: list[str]
    codes: Ints  # per job, an index into `names`


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Trace:
    """A job history, as `read_trace` returns it. Read a file once to simulate it many times.

    Jobs are in order of arrival, equal arrivals in file order. Times are seconds; NaN is unknown.
    """

    name: str
    id_source: Texts | Ints  # what `id` is made from, which takes far less memory
    line: Ints
    submit: Floats  # since `origin`
    runtime: Floats
    estimate: Floats
    recorded_wait: Floats
    priority: Ints
    shape: Ints  # index into `shapes`
    shapes: list[Shape]
    gpu_shares: list[float]  # by shape, the part of its one GPU that it needs; 0 if it needs whole ones
    labels: dict[str, Labels]
    queue_by: str | None  # the label that names a job's queue unless the scenario says otherwise
    resource: str  # the one that sizes and resource-seconds count
    capacity: int | None  # of `resource`, if the file states it
    origin: float | None  # seconds since the epoch, if the file has dates
    shapes_are: ShapeKind
    skipped: SkippedRows
    notes: list[str]

    def __len__(self) -> int:
        return len(self.submit)

    @cached_property
    def id(self) -> NDArray[np.object_]:
        """The id of each job, as text: its line number, if the file has none."""
        return ids_as_text(self.id_source)

    def take(self, jobs: Ints | slice) -> "Trace":
        """Some of the jobs, in the same order, with the same times, shapes and label names."""
        columns = {name: getattr(self, name)[jobs] for name in ("id_source", *TIMES, *WHOLE_NUMBERS)}
        labels = {name: Labels(label.names, label.codes[jobs]) for name, label in self.labels.items()}
        return replace(self, labels=labels, **columns)

    def with_gpu_shares(self) -> "Trace":
        """The same jobs, of which those that need part of one GPU ask for just that, in thousandths."""

        def shared(pods: PodSet, share: float) -> PodSet:
            thousandths = math.ceil(Decimal(str(share)) * 1000)
            return structs.replace(pods, requests={**pods.requests, GPU: Decimal(thousandths) / 1000})

        pairs = zip(self.shapes, self.gpu_shares, strict=True)
        shapes = [(shared(shape[0], share),) if share else shape for shape, share in pairs]
        return replace(self, shapes=shapes, notes=[note for note in self.notes if SHARES_A_GPU not in note])

    def amounts(self, resource: str) -> Floats:
        """Each job's total request."""
        totals = [float(sum(pods.requests.get(resource, 0) * pods.count for pods in shape)) for shape in self.shapes]
        return np.array(totals)[self.shape]

    def resources(self) -> list[str]:
        """Everything requested, the main resource first."""
        requested = {name for shape in self.shapes for pods in shape for name in pods.requests}
        return [self.resource, *sorted(requested - {self.resource})]


def ids_as_text(source: Texts | Ints) -> NDArray[np.object_]:
    as_text: Any = bytes.decode if source.dtype.kind == "S" else str
    return np.fromiter(map(as_text, source.tolist()), object, len(source))


def is_gpu(resource: str) -> bool:
    return resource.rpartition("/")[2] == GPU
