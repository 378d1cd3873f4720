"""A reading of a cluster that watches keep current."""

import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from queue import SimpleQueue
from threading import Event, Thread

from shunter.kube.documents import Document
from shunter.kube.live.client import Client, ClusterError
from shunter.kube.live.reading import Objects, Reading, document_of, list_objects, read_cluster, read_kind
from shunter.kube.live.resources import Resource, discover

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5
_DISCOVERY_SECONDS = 60


class Mirror:
    """A thread for each kind follows its watch and queues the changes. Only `poll` touches `reading`.

    `observe` is given every version of every object that comes by, even of one that is deleted before the next poll.
    """

    def __init__(self, client: Client, observe: Callable[[Document], None] = lambda document: None) -> None:
        self.reading = Reading()
        self.failures: dict[str, str] = {}  # by kind: why its objects may be out of date
        self._client, self._observe = client, observe
        self._changes: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._changed, self._closed = False, Event()
        self._followed: set[str] = set()  # kinds
        self._adopt(read_cluster(client))
        self._start(self._find_new_kinds)

    def poll(self) -> bool:
        """Take in what has arrived, and say whether the reading has changed."""
        self._changed = False
        for _ in range(self._changes.qsize()):
            self._changes.get()()
        return self._changed

    def close(self) -> None:
        """Each thread ends with its present request."""
        self._closed.set()

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:  # A dead thread would leave the reading stale without a word.
                self._changes.put(partial(_raise, error))

        Thread(target=run, daemon=True).start()

    def _follow(self, resource: Resource, version: str | None) -> None:
        pause, failing = _FIRST_PAUSE_SECONDS, False
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                if version is None:
                    objects, version = list_objects(self._client, resource)
                    self._changes.put(partial(self._replace, resource, objects))
                with self._client.watch(resource.path, resource.query, version) as events:
                    if failing:
                        self._changes.put(partial(self.failures.pop, resource.kind, None))
                        failing = False
                    for event in events:
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            document = document_of(resource, event["object"])
                            self._changes.put(partial(self._update, resource, document, event["type"] == "DELETED"))
            except ClusterError as error:
                if error.status == HTTPStatus.NOT_FOUND and version is None:
                    self._changes.put(partial(self._forget, resource))
                    return
                # After a broken connection the watch is resumed, so that no deletion goes unseen.
                if error.status is not None:
                    version = None
                if error.status != HTTPStatus.GONE:
                    self._changes.put(partial(self.failures.__setitem__, resource.kind, str(error)))
                    failing = True
            if time.monotonic() - started > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            else:
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _find_new_kinds(self) -> None:
        """An integration may be installed, a version replaced or a permission granted at any time."""
        while not self._closed.wait(_DISCOVERY_SECONDS):
            found = Reading()
            try:
                for resource in discover(self._client):
                    if resource.kind not in self._followed:
                        read_kind(self._client, resource, found)
            except ClusterError:
                continue  # The watches report it.
            self._changes.put(partial(self._adopt, found))

    def _adopt(self, found: Reading) -> None:
        self.reading.forbidden |= found.forbidden
        for resource, version in found.versions.items():
            if resource.kind not in self._followed:
                self._followed.add(resource.kind)
                self.reading.forbidden.discard(resource.kind)
                self._replace(resource, found.objects[resource])
                self._start(self._follow, resource, version)

    def _forget(self, resource: Resource) -> None:
        del self.reading.objects[resource]
        self._changed = True
        self._followed.discard(resource.kind)
        self.failures.pop(resource.kind, None)

    def _replace(self, resource: Resource, objects: Objects) -> None:
        self._changed |= self.reading.objects.get(resource) != objects
        self.reading.objects[resource] = objects
        for document in objects.values():
            self._observe(document)

    def _update(self, resource: Resource, document: Document, deleted: bool) -> None:
        self._observe(document)
        objects = self.reading.objects[resource]
        earlier = objects.pop(document.where, None)
        if not deleted:
            objects[document.where] = document
        self._changed |= deleted or document != earlier  # Most events, such as heartbeats, touch nothing that is kept.


def _raise(error: Exception) -> None:
    raise error
