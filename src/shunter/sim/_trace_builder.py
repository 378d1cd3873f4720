"""Where a reader's jobs are checked, put in order and become a `Trace`."""

import math
import struct
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunter.errors import InvalidInputError
from shunter.model.quantity import Amount
from shunter.model.workloads import PodSet
from shunter.sim._trace import (
    CPU,
    GPU,
    MAX_SECONDS,
    MEMORY,
    NO_NAME,
    TIMES,
    WHOLE_NUMBERS,
    Floats,
    Ints,
    Labels,
    Shape,
    ShapeKind,
    SkippedRows,
    Texts,
    Trace,
    UnusableRowError,
    ids_as_text,
    is_gpu,
)

_MAX_REQUEST = {CPU: 1e9, GPU: 1e9, MEMORY: 2.0**60}
_pack_row = struct.Struct("=4d4q").pack  # four times, then four whole numbers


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
        self._columns = {name: bytearray() for name in (*TIMES, *WHOLE_NUMBERS, *self.label_names)}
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
        columns = dict(zip(TIMES, times[:4], strict=True)) | dict(zip(WHOLE_NUMBERS, wholes[4:7], strict=True))
        self.extend(np.array(self._ids, object), labels, **columns)
        self._ids, self._rows = [], bytearray()

    def _joined(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._columns.pop(name), np.float64 if name in TIMES else np.int64)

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
        if not 0 <= amount <= _MAX_REQUEST[resource]:
            raise UnusableRowError("no positive size" if amount < 0 else "size out of range", f"{amount:g} {resource}")
        if amount:
            requests[resource] = Decimal(f"{amount:.3f}") if resource == CPU and amount % 1 else math.ceil(amount)
    if not (cpus or gpus):
        raise UnusableRowError("no positive size")
    return requests


def _main_resource(shapes: Sequence[Shape]) -> str:
    """GPUs if any job asks for one, or else CPUs, or else whatever there is."""
    requested = {name for shape in shapes for pods in shape for name, amount in pods.requests.items() if amount}
    return min(requested, key=lambda name: (not is_gpu(name), name != CPU, name), default=CPU)
