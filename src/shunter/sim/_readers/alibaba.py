"""The pod list and node list of Alibaba's 2023 GPU cluster trace."""

from functools import cache

from shunter.errors import InvalidInputError
from shunter.model.cluster import HOSTNAME, Node
from shunter.model.constraints import AffinityTerm, Requirement
from shunter.model.workloads import PodSet
from shunter.sim._readers.bulk import AmbiguousCellError
from shunter.sim._readers.cells import ABSENT, Cells
from shunter.sim._readers.dates import Dates
from shunter.sim._readers.table import BYTES_IN, Column, Table
from shunter.sim._trace import SHARES_A_GPU, SkippedRows, Trace, UnusableRowError
from shunter.sim._trace_builder import TraceBuilder, requests_of

GPU_MODEL = "gpu-model"

_SIZES = {"cpus": "cpumilli", "gpus": "numgpu", "memory": "memorymib"}
POD_VOCABULARY = {
    "id": "name",
    "submit": "creationtime",
    "start": "scheduledtime",
    "end": "deletiontime",
    **_SIZES,
    "gpu-share": "gpumilli",
    "gpu-models": "gpuspec",
    "qos": "qos",
}
NODE_VOCABULARY = {"name": "sn name node", **_SIZES, "gpus": "gpu gpus numgpu", "gpu-model": "model"}


def _totals(read: Cells, columns: dict[str, Column], cells: list[str]) -> tuple[float, float, float]:
    milli_cpus, gpus, mebibytes = (read.number(columns[name], cells[columns[name].index]) for name in _SIZES)
    return milli_cpus / 1000, gpus, mebibytes * BYTES_IN["mib"]


def _text(columns: dict[str, Column], name: str, cells: list[str]) -> str:
    text = cells[columns[name].index].strip() if name in columns else ""
    return "" if text.lower() in ABSENT else text


def read_pods(table: Table) -> Trace:
    columns = table.columns(POD_VOCABULARY)
    for name in ("submit", "start", "end", *_SIZES):
        if name not in columns:
            raise table.missing(f"a pod's {name}", name)
    times = [columns[name] for name in ("submit", "start", "end")]
    builder = TraceBuilder(table.source.path.name, ("qos",))
    read = Cells(table, [*times, *(columns[name] for name in _SIZES)])
    dates = Dates(read, times)

    @cache
    def shape_of(totals: tuple[float, float, float], models: str, share: float) -> int:
        affinity = [AffinityTerm([Requirement(GPU_MODEL, "In", sorted(set(models.split("|"))))])] if models else None
        return builder.shape((PodSet(requests_of(*totals), affinity=affinity),), share * (totals[1] == 1))

    def add_job(line: int, cells: list[str]) -> None:
        if not _text(columns, "start", cells):
            raise UnusableRowError("never started")
        submit, start, end = (dates.read(column, cells[column.index]) for column in times)
        share = read.number(columns["gpu-share"], text) / 1000 if (text := _text(columns, "gpu-share", cells)) else 0
        shares_a_gpu = 0 < share < 1
        try:
            shape = shape_of(
                _totals(read, columns, cells), _text(columns, "gpu-models", cells), share if shares_a_gpu else 0
            )
        except InvalidInputError as error:
            raise UnusableRowError("not a valid pod", str(error)) from None
        labels = (_text(columns, "qos", cells),)
        name = _text(columns, "id", cells) or str(line)
        builder.add(line, name, submit, end - start, shape, labels, recorded_wait=start - submit)
        if shares_a_gpu and end > start:
            builder.remarks[SHARES_A_GPU] += 1

    table.read_rows(add_job, builder.skipped)
    return builder.build(shapes_are="pods")


def read_nodes(table: Table) -> list[Node]:
    """A cluster with a node missing would give wrong answers, so here a bad row is an error."""
    columns = table.columns(NODE_VOCABULARY)
    if not columns.keys() >= {"name", *_SIZES}:
        raise InvalidInputError(
            "a node list is a CSV with the columns sn (or name), cpu_milli, memory_mib and gpu; "
            "give manifests of Nodes with --cluster"
        )
    read = Cells(table, [columns[name] for name in _SIZES])
    nodes: dict[str, Node] = {}
    skipped = SkippedRows()
    for line, cells in table.rows(skipped):
        name = cells[columns["name"].index].strip()
        try:
            if name in nodes:
                raise UnusableRowError("a repeated name", name)
            model = _text(columns, "gpu-model", cells)
            labels = {HOSTNAME: name, GPU_MODEL: model} if model else {HOSTNAME: name}
            nodes[name] = Node(name, requests_of(*_totals(read, columns, cells)), labels)
        except UnusableRowError as row:
            skipped.add(row.reason, line, row.value)
        except AmbiguousCellError:
            skipped.add("an amount has a decimal or thousands mark; write it without", line)
        except InvalidInputError as error:
            raise InvalidInputError(f"line {line}, {error}") from None
    if skipped or not nodes:
        raise InvalidInputError("; ".join(["not every row is a node" if skipped else "no nodes", *skipped.sentences()]))
    return list(nodes.values())
