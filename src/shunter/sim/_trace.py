"""A job history as columns, and the account of the rows that are not in it."""

import math
import struct
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.model.quantity import Amount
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
MAX_AMOUNT = {CPU: 1e9, GPU: 1e9, MEMORY: 2.0**60}

_TIMES, _WHOLE_NUMBERS = ("submit", "runtime", "estimate", "recorded_wait"), ("line", "priority", "shape")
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
        return ids_as_text(self.id_source)

    def take(self, jobs: Ints | slice) -> "Trace":
        """Some of the jobs, in the same order, with the same times, shapes and label names."""
        columns = {name: getattr(self, name)[jobs] for name in ("id_source", *_TIMES, *_WHOLE_NUMBERS)}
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


@dataclass
class TraceBuilder:
    """Collects a reader's jobs, one at a time or in columns."""

    name: str
    label_names: Sequence[str] = ()
    skipped: SkippedRows = field(default_factory=SkippedRows)
    remarks: Counter[str] = field(default_factory=Counter)  # jobs that were kept, by what the user should know

    def __post_init__(self) -> None:
        self._shapes: dict[tuple[Shape, float], int] = {}
        self._shape_of_totals: dict[tuple[float, float, float], int] = {}
        self._label_codes: dict[str, dict[str, int]] = {name: {} for name in self.label_names}
        self._columns = {name: bytearray() for name in (*_TIMES, *_WHOLE_NUMBERS, *self.label_names)}
        self._id_pieces: list[Texts | Ints] = []
        # What `add` was given, and `extend` has yet to see
        self._ids: list[str] = []
        self._rows = bytearray()
        self._label_rows: dict[tuple[str, ...], int] = {}

    def shape(self, pod_sets: Shape, gpu_share: float = 0) -> int:
        return self._shapes.setdefault((pod_sets, gpu_share), len(self._shapes))

    def sized(self, cpus: float = 0, gpus: float = 0, memory: float = 0) -> int:
        """The shape of a job with these totals. Only CPUs come in fractions, as in Kubernetes."""
        totals = (cpus, gpus, memory)
        shape = self._shape_of_totals.get(totals)
        if shape is None:
            shape = self._shape_of_totals[totals] = self.shape((PodSet(requests_of(*totals)),), gpus * (gpus < 1))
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
        self._ids.append(job_id)
        label_row = self._label_rows.setdefault(labels, len(self._label_rows))
        self._rows += _pack_row(submit, runtime, estimate, recorded_wait, line, priority, shape, label_row)

    def extend(self, ids: Texts | Ints, labels: Sequence[Labels], **columns: Floats | Ints) -> None:
        """Add many jobs. `columns` has each of the numbers that `add` takes."""
        submit, runtime = columns["submit"], columns["runtime"]
        usable = (runtime > 0) & (runtime < MAX_SECONDS) & (np.abs(submit) < MAX_SECONDS)
        for job in np.flatnonzero(~usable).tolist():
            line = int(columns["line"][job])
            if 0 < runtime[job] < MAX_SECONDS:
                self.skipped.add("submit time out of range", line, f"{submit[job]:g}")
            else:
                self.skipped.add("no positive run time" if runtime[job] <= 0 else "run time out of range", line)
        for (name, known), label in zip(self._label_codes.items(), labels, strict=True):
            codes = np.array([known.setdefault(text, len(known)) for text in label.names], np.int64)
            columns[name] = codes[label.codes]
        kept = slice(None) if usable.all() else usable
        self._id_pieces.append(ids[kept])
        for name, column in columns.items():
            self._columns[name] += column[kept].tobytes()

    def _extend_by_rows(self) -> None:
        times, wholes = (np.frombuffer(self._rows, kind).reshape(-1, 8).T for kind in (np.float64, np.int64))
        labels = [Labels([row[at] for row in self._label_rows], wholes[7]) for at in range(len(self.label_names))]
        columns = dict(zip(_TIMES, times[:4], strict=True)) | dict(zip(_WHOLE_NUMBERS, wholes[4:7], strict=True))
        self.extend(np.array(self._ids, object), labels, **columns)
        self._ids, self._rows = [], bytearray()

    def _joined(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._columns.pop(name), np.float64 if name in _TIMES else np.int64)

    def _joined_ids(self) -> Texts | Ints:
        pieces, self._id_pieces = self._id_pieces, []
        alike = len({piece.dtype.kind for piece in pieces}) == 1
        return np.concatenate(pieces if alike else [*map(ids_as_text, pieces)])

    def build(
        self,
        *,
        resource: str | None = None,
        queue_by: str | None = None,
        capacity: int | None = None,
        origin: float | None = None,
        shapes_are: ShapeKind = "totals",
    ) -> Trace:
        """This uses the builder up."""
        if self._ids:
            self._extend_by_rows()
        self.skipped = SkippedRows(sorted(self.skipped.items(), key=lambda item: item[1].first_line))
        if not self._columns["line"]:
            problem = "no row is a usable job" if self.skipped else "it has no rows of jobs"
            raise InvalidInputError("; ".join([problem, *self.skipped.sentences()]))
        submit, line = self._joined("submit"), self._joined("line")
        in_order = (submit[1:] >= submit[:-1]).all() and (line[1:] >= line[:-1]).all()
        order = slice(None) if in_order else np.lexsort((line, submit))
        submit, line, ids = submit[order], line[order], self._joined_ids()[order]
        runtime, estimate, wait, priority, shape = (
            self._joined(name)[order] for name in ("runtime", "estimate", "recorded_wait", "priority", "shape")
        )
        if origin is not None:
            origin, submit = origin + float(submit[0]), submit - submit[0]
        if repeats := _repeats(ids):
            self.remarks["repeat an earlier job's id, and count as jobs of their own"] = repeats
        shapes = [shape for shape, _ in self._shapes]
        return Trace(
            name=self.name,
            id_source=ids,
            line=line,
            submit=submit,
            runtime=runtime,
            estimate=np.where((estimate > 0) & (estimate < MAX_SECONDS), estimate, np.nan),
            recorded_wait=np.where((wait >= 0) & (wait < MAX_SECONDS), wait, np.nan),
            priority=priority,
            shape=shape,
            shapes=shapes,
            gpu_shares=[share for _, share in self._shapes],
            labels={
                name: _folded([*texts], self._joined(name)[order], line) for name, texts in self._label_codes.items()
            },
            queue_by=queue_by,
            resource=resource or _main_resource(shapes),
            capacity=capacity,
            origin=origin,
            shapes_are=shapes_are,
            skipped=self.skipped,
            notes=[f"Jobs that {remark}: {count:,}." for remark, count in self.remarks.items()],
        )


def _repeats(ids: Texts | Ints) -> int:
    if ids.dtype.kind == "i":
        return 0  # They are the line numbers.
    if ids.dtype.kind == "S" and ids.itemsize <= 8:
        keys = np.sort(ids.astype("S8").view(np.int64))
        return int(np.count_nonzero(keys[1:] == keys[:-1]))
    return len(ids) - len(set(ids.tolist()))


def _folded(texts: Sequence[str], codes: Ints, line: Ints) -> Labels:
    """Names that differ only in letter case are one name, spelled as most jobs spell it, or else the first."""
    texts = [unicodedata.normalize("NFKC", text).strip() or NO_NAME for text in texts]
    counts, first_lines = np.bincount(codes, minlength=len(texts)), np.full(len(texts), line.max())
    np.minimum.at(first_lines, codes, line)
    uses: Counter[str] = Counter()
    for code in np.argsort(first_lines, kind="stable").tolist():
        uses[texts[code]] += int(counts[code])
    spelling = {text.casefold(): text for text, count in reversed(uses.most_common()) if count}
    names = sorted(spelling.values())
    code_of = {name.casefold(): code for code, name in enumerate(names)}
    return Labels(names, np.array([code_of.get(text.casefold(), 0) for text in texts], np.int64)[codes])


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
