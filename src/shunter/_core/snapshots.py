"""A scheduler's whole state as bytes. docs/snapshots.md describes the format."""

import gc
import hashlib
import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import astuple

from shunter._core.adoption import build_admission
from shunter._core.catalog import KINDS, Catalog
from shunter._core.snapshot_placement import restore_placement, with_placement
from shunter._kernels.persist.copying import Copier
from shunter._kernels.persist.policy import restore_policy, save_policy
from shunter._kernels.persist.policy_records import SavedPolicy
from shunter._kernels.persist.records import Count, Saved, SavedStore
from shunter._kernels.persist.restoring import Restorer
from shunter._kernels.persist.saving import save
from shunter._kernels.state.store import Store
from shunter.errors import InvalidInputError, ShunterError
from shunter.model import codec
from shunter.model.config import Config
from shunter.model.timeouts import TimeLimit
from shunter.model.workloads import PodSet, Workload, WorkloadStatus

MAGIC = b"shunter\n"
VERSION = 2
_HEADER = struct.Struct(">8sIQ32s")  # magic, version, length of the body, its SHA-256


class State(msgspec.Struct):
    """A scheduler's state as objects, which a fork shares with its original."""

    config: Config
    objects: list[Any]
    store: SavedStore
    workloads: list[Workload]
    pod_sets: list[tuple[PodSet, ...]]
    policy: SavedPolicy | None
    orders: list[int] | None = None  # of submission
    source: Store | None = None  # for a fork: it still has the plain workloads


class _SavedWorkload(Saved, frozen=True):
    """The fields of Workload, in its order."""

    key: str
    queue: str
    pod_sets: Count  # index into the table
    priority: int | None = None
    created: float | None = None
    namespace: str | None = None
    priority_class: str | None = None
    uid: str | None = None
    active: bool = True
    gate: str | None = None
    max_runtime: float | None = None
    elastic: bool = False
    replaces: str | None = None
    status: dict[str, Any] | None = None
    time_limit: dict[str, Any] | None = None
    payload: bytes | None = None


class _Body(Saved, frozen=True):
    config: dict[str, Any]
    objects: list[tuple[str, dict[str, Any]]]
    pod_sets: list[list[dict[str, Any]]]
    workloads: list[_SavedWorkload]
    ledger: SavedStore
    policy: SavedPolicy | None = None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Making millions of objects that all stay alive would have the cycle collector walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def capture(catalog: Catalog, for_fork: bool = False) -> State:
    queues = [
        queue for name, queue in sorted(catalog.named_queues.items()) if name in catalog.queues or queue.n_holding
    ]
    cohorts = [cohort for _, cohort in sorted(catalog.cohorts.items())]
    store, workloads, orders, pod_sets = save(catalog.cycle, queues, cohorts, not for_fork)
    store = with_placement(catalog, store, pod_sets)
    objects = [thing for kind in KINDS for thing in catalog.objects[kind].values()]
    policy = save_policy(catalog.tracker, queues, catalog.cohorts) if catalog.tracker else None
    source = catalog.store if for_fork else None
    return State(catalog.config, objects, store, workloads, list(pod_sets), policy, orders, source)


@_collector_paused()
def fill(catalog: Catalog, state: State) -> None:
    """Give a new catalog the state."""
    try:
        for thing in state.objects:
            catalog.apply(thing)
        catalog.store.observer = None
        restorer = Restorer(catalog.cycle, state.pod_sets, catalog.queue_named, partial(build_admission, catalog))
        copier = Copier(state.source, catalog.store, catalog.queue_named) if state.source else None
        restorer.restore(state.store, state.workloads, catalog.cohorts, state.orders, copier)
        restore_placement(catalog, state.store, state.pod_sets)
        if catalog.tracker:
            restore_policy(catalog.tracker, state.policy or SavedPolicy(), catalog.named_queues, catalog.cohorts)
    except (ShunterError, ValueError, LookupError, OverflowError) as error:
        raise InvalidInputError(f"the snapshot is inconsistent: {error}") from error


@_collector_paused()
def encode(state: State) -> bytes:
    table = {pod_sets: index for index, pod_sets in enumerate(state.pod_sets)}
    workloads = []
    for workload in state.workloads:
        key, queue, pod_sets, *rest, status, time_limit, payload = astuple(workload)
        fields: tuple[Any, ...] = (
            key,
            queue,
            table.setdefault(pod_sets, len(table)),
            *rest,
            status and codec.encode(status),
            time_limit and codec.encode(time_limit),
            payload,
        )
        workloads.append(_SavedWorkload(*fields))
    objects = [(type(thing).__name__, codec.encode(thing)) for thing in state.objects]
    pod_set_table = [codec.encode(pod_sets) for pod_sets in table]
    config = codec.encode(state.config)
    body = msgspec.msgpack.encode(_Body(config, objects, pod_set_table, workloads, state.store, state.policy))
    return _HEADER.pack(MAGIC, VERSION, len(body), hashlib.sha256(body).digest()) + body


@_collector_paused()
def decode(data: bytes | bytearray | memoryview) -> State:
    kinds = {kind.__name__: kind for kind in KINDS}
    packed = _checked_body(data)
    try:
        body = msgspec.msgpack.decode(packed, type=_Body)
        pod_sets = [tuple(codec.decode(PodSet, pod_set) for pod_set in each) for each in body.pod_sets]
        workloads = []
        for saved in body.workloads:
            key, queue, index, *rest, status, time_limit, payload = astuple(saved)
            status = None if status is None else codec.decode(WorkloadStatus, status)
            time_limit = None if time_limit is None else codec.decode(TimeLimit, time_limit)
            fields: tuple[Any, ...] = (key, queue, pod_sets[index], *rest, status, time_limit, payload)
            workloads.append(Workload(*fields))
        objects: list[Any] = [codec.decode(kinds[kind], encoded) for kind, encoded in body.objects]
        return State(codec.decode(Config, body.config), objects, body.ledger, workloads, pod_sets, body.policy)
    except (ValueError, LookupError, RecursionError, msgspec.DecodeError) as error:
        raise InvalidInputError(f"the snapshot is malformed, or from a newer release: {error}") from error


def _checked_body(data: bytes | bytearray | memoryview) -> memoryview:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidInputError(f"a snapshot is bytes, not {type(data).__name__}; Scheduler.load takes a path")
    view = memoryview(bytes(data))
    if not MAGIC.startswith(view[: len(MAGIC)]):
        raise InvalidInputError(f"this is not a shunter snapshot: it starts with {bytes(view[:16])!r}")
    if len(view) < _HEADER.size:
        raise InvalidInputError(f"the snapshot is truncated: its {len(view)} bytes are less than a header")
    _, version, length, digest = _HEADER.unpack_from(view)
    body = view[_HEADER.size :]
    if version > VERSION:
        raise InvalidInputError(
            f"the snapshot has the newer format version {version}; this shunter reads up to {VERSION}"
        )
    if len(body) < length:
        raise InvalidInputError(f"the snapshot is truncated: its body has {len(body)} of {length} bytes")
    if version < 1 or len(body) > length or hashlib.sha256(body).digest() != digest:
        raise InvalidInputError("the snapshot is corrupt: its header doesn't match its contents")
    return body


def write_atomically(target: str | os.PathLike[str], data: bytes) -> None:
    """Whenever the process dies, the path has either the old contents or the new."""
    path = Path(target).resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            if path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
