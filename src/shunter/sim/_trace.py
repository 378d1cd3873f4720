"""A job history as columns, and the account of the rows that are not in it."""

import math
import struct
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.model.quantity import Amount
from shunter.model.workloads import PodSet

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Shape = tuple[PodSet, ...]
ShapeKind = Literal["totals", "pods", "workloads"]
"""`totals` may be cut into pods to fit nodes. Only Kueue's `workloads` name their resources as a cluster does."""

CPU, GPU, MEMORY = "cpu", "gpu", "memory"
SHARES_A_GPU = "ask for part of a GPU, and take a whole one"
NO_NAME = "(none)"
LOCAL_QUEUE = "local-queue"  # the label, as namespace/name, of a job that was a Kueue Workload

MAX_SECONDS = 1e11  # three thousand years; larger times are in another unit, or are junk
MAX_AMOUNT = {CPU: 1e9, GPU: 1e9, MEMORY: 2.0**60}

_pack_row = struct.Struct("=4d4q").pack  # four times, then four whole numbers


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
    """Jobs in order of arrival, equal arrivals in file order. Times are seconds; NaN is unknown."""

    name: str
    id: NDArray[np.object_]
    line: Ints
    submit: Floats  # since `origin`
    runtime: Floats
    estimate: Floats
    recorded_wait: Floats
    priority: Ints
    shape: Ints  # index into `shapes`
    shapes: list[Shape]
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

    def amounts(self, resource: str) -> Floats:
        """Each job's total request."""
        totals = [float(sum(pods.requests.get(resource, 0) * pods.count for pods in shape)) for shape in self.shapes]
        return np.array(totals)[self.shape]

    def resources(self) -> list[str]:
        """Everything requested, the main resource first."""
        requested = {name for shape in self.shapes for pods in shape for name in pods.requests}
        return [self.resource, *sorted(requested - {self.resource})]


@dataclass
class TraceBuilder:
    """Collects a reader's rows in flat arrays: about 150 bytes a job."""

    name: str
    label_names: Sequence[str] = ()
    skipped: SkippedRows = field(default_factory=SkippedRows)
    remarks: Counter[str] = field(default_factory=Counter)  # jobs that were kept, by what the user should know

    def __post_init__(self) -> None:
        self._ids: list[str] = []
        self._rows = bytearray()
        self._shapes: dict[Shape, int] = {}
        self._shape_of_totals: dict[tuple[float, float, float], int] = {}
        self._label_rows: dict[tuple[str, ...], int] = {}

    def shape(self, pod_sets: Shape) -> int:
        return self._shapes.setdefault(pod_sets, len(self._shapes))

    def sized(self, cpus: float = 0, gpus: float = 0, memory: float = 0) -> int:
        """The shape of a job with these totals. Only CPUs come in fractions, as in Kubernetes."""
        totals = (cpus, gpus, memory)
        shape = self._shape_of_totals.get(totals)
        if shape is None:
            shape = self._shape_of_totals[totals] = self.shape((PodSet(requests_of(*totals)),))
        return shape

    def add(
        self,
        line: int,
        job_id: str,
        submit: float,
        runtime: float,
        shape: int,
        labels: tuple[str, ...] = (),
        estimate: float = math.nan,
        recorded_wait: float = math.nan,
        priority: int = 0,
    ) -> None:
        if not 0 < runtime < MAX_SECONDS:
            raise UnusableRowError("no positive run time" if runtime <= 0 else "run time out of range")
        if not -MAX_SECONDS < submit < MAX_SECONDS:
            raise UnusableRowError("submit time out of range", f"{submit:g}")
        self._ids.append(job_id)
        label_row = self._label_rows.setdefault(labels, len(self._label_rows))
        self._rows += _pack_row(submit, runtime, estimate, recorded_wait, line, priority, shape, label_row)

    def build(
        self,
        *,
        resource: str | None = None,
        queue_by: str | None = None,
        capacity: int | None = None,
        origin: float | None = None,
        shapes_are: ShapeKind = "totals",
    ) -> Trace:
        if not self._ids:
            problem = "no row is a usable job" if self.skipped else "it has no rows of jobs"
            raise InvalidInputError("; ".join([problem, *self.skipped.sentences()]))
        times = np.frombuffer(self._rows).reshape(-1, 8)[:, :4]
        order = np.argsort(times[:, 0], kind="stable")
        submit, runtime, estimate, wait = (column[order] for column in times.T)
        line, priority, shape, label_row = (
            column[order] for column in np.frombuffer(self._rows, np.int64).reshape(-1, 8)[:, 4:].T
        )
        if origin is not None:
            origin, submit = origin + float(submit[0]), submit - submit[0]
        if repeats := len(self._ids) - len(set(self._ids)):
            self.remarks["repeat an earlier job's id, and count as jobs of their own"] = repeats
        shapes = list(self._shapes)
        return Trace(
            name=self.name,
            id=np.array(self._ids, object)[order],
            line=line,
            submit=submit,
            runtime=runtime,
            estimate=np.where((estimate > 0) & (estimate < MAX_SECONDS), estimate, np.nan),
            recorded_wait=np.where((wait >= 0) & (wait < MAX_SECONDS), wait, np.nan),
            priority=priority,
            shape=shape,
            shapes=shapes,
            labels={name: self._labels(index, label_row) for index, name in enumerate(self.label_names)},
            queue_by=queue_by,
            resource=resource or _main_resource(shapes),
            capacity=capacity,
            origin=origin,
            shapes_are=shapes_are,
            skipped=self.skipped,
            notes=[f"Jobs that {remark}: {count:,}." for remark, count in self.remarks.items()],
        )

    def _labels(self, index: int, label_row: Ints) -> Labels:
        """Names that differ only in letter case are one name, spelled as most jobs spell it."""
        texts = [unicodedata.normalize("NFKC", row[index]).strip() or NO_NAME for row in self._label_rows]
        uses: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(label_row).tolist(), strict=True):
            uses[text] += count
        spelling = {text.casefold(): text for text, _ in reversed(uses.most_common())}
        names = sorted(spelling.values())
        code_of = {name.casefold(): code for code, name in enumerate(names)}
        return Labels(names, np.array([code_of[text.casefold()] for text in texts], np.int64)[label_row])


def requests_of(cpus: float, gpus: float, memory: float) -> Mapping[str, Amount]:
    requests: dict[str, Amount] = {}
    for resource, amount in ((CPU, cpus), (GPU, gpus), (MEMORY, memory)):
        if not 0 <= amount <= MAX_AMOUNT[resource]:
            raise UnusableRowError("no positive size" if amount < 0 else "size out of range", f"{amount:g} {resource}")
        if amount:
            requests[resource] = Decimal(f"{amount:.3f}") if resource == CPU and amount % 1 else math.ceil(amount)
    if not (cpus or gpus):
        raise UnusableRowError("no positive size")
    return requests


def is_gpu(resource: str) -> bool:
    return resource.rpartition("/")[2] == GPU


def _main_resource(shapes: Sequence[Shape]) -> str:
    """GPUs if any job asks for one, or else CPUs, or else whatever there is."""
    requested = {name for shape in shapes for pods in shape for name, amount in pods.requests.items() if amount}
    return min(requested, key=lambda name: (not is_gpu(name), name != CPU, name), default=CPU)
