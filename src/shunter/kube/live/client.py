"""GET requests to an API server. Answers stay plain JSON, which loads far faster than the client's model objects."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from threading import Lock
from typing import Any

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject

from shunter.errors import ShunterError
from shunter.kube.live.access import Access
from shunter.kube.live.kubeconfig import client_settings

PAGE_SIZE = 500
WATCH_SECONDS = 120  # A watch is renewed this often, which also finds a connection that died in silence.
_CONNECT_SECONDS, _READ_SECONDS = 5, 60
_MAX_CONNECTIONS = 64  # one for each watch
_BUSY_RETRIES = urllib3.Retry(
    connect=0, read=False, other=0, status=3, status_forcelist=[HTTPStatus.TOO_MANY_REQUESTS], raise_on_status=False
)


class ClusterError(ShunterError):
    """The API server refused a request, with an HTTP `status`, or didn't answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, access: Access) -> None:
        self._settings, self.namespace = client_settings(access)
        self._settings.connection_pool_maxsize = _MAX_CONNECTIONS
        self.server: str = self._settings.host
        self._access, self._credentials = access, Lock()
        with self._translating():
            self._pool = RESTClientObject(self._settings).pool_manager

    def get(self, path: str, query: Mapping[str, object] = {}, *, patient: bool = True) -> Any:
        """Without patience, a server that takes the connection and says nothing counts as unreachable."""
        seconds = self._access.request_timeout or (_READ_SECONDS if patient else _CONNECT_SECONDS)
        with self._translating():
            return msgspec.json.decode(self._open(path, query, seconds, "gzip").data, type=dict)

    def pages(self, path: str, query: Mapping[str, object]) -> Iterator[Any]:
        page = self.get(path, {**query, "limit": PAGE_SIZE})
        yield page
        while token := page["metadata"].get("continue"):
            yield (page := self.get(path, {**query, "limit": PAGE_SIZE, "continue": token}))

    @contextmanager
    def watch(self, path: str, query: Mapping[str, object], version: str) -> Iterator[Iterator[Any]]:
        """The events after a resource version, until the server ends the watch."""
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
        with self._translating():
            query = {**query, **options, "resourceVersion": version}
            with self._open(path, query, WATCH_SECONDS + 15, "identity") as response:
                yield map(_event, response)

    def _open(self, path: str, query: Mapping[str, object], seconds: float, encoding: str) -> Any:
        headers = urllib3.HTTPHeaderDict(
            {"Accept": "application/json", "Accept-Encoding": encoding, "User-Agent": "shunter"}
        )
        with self._credentials:  # An expired token runs the exec plugin, which may ask the user to log in.
            for credential in self._settings.auth_settings().values():
                headers[credential["key"]] = credential["value"]
        if self._access.as_user:
            headers["Impersonate-User"] = self._access.as_user
        for group in self._access.as_groups:
            headers.add("Impersonate-Group", group)
        response = self._pool.request(
            "GET",
            self.server + path,
            fields=dict(query),
            headers=headers,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
            retries=_BUSY_RETRIES,
            redirect=False,
            preload_content=False,
        )
        if response.status == HTTPStatus.OK:
            return response
        try:
            message = msgspec.json.decode(response.data, type=dict).get("message")
        except msgspec.DecodeError:
            message = None
        if response.status == HTTPStatus.UNAUTHORIZED:
            message = "it doesn't accept the credentials; log in again"
        raise ClusterError(f"{self.server} answered {response.status}: {message or response.reason}", response.status)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause: BaseException = getattr(error, "reason", None) or error
            if isinstance(cause, urllib3.exceptions.NewConnectionError):
                cause = cause.__cause__ or cause
            silent = isinstance(cause, urllib3.exceptions.TimeoutError)
            raise ClusterError(f"can't reach {self.server}: {'no answer in time' if silent else cause}") from None
        except msgspec.DecodeError:
            raise ClusterError(f"{self.server} doesn't answer like an API server") from None


def _event(line: bytes) -> Any:
    event = msgspec.json.decode(line)
    if event["type"] == "ERROR":
        raise ClusterError(event["object"].get("message", "the watch failed"), event["object"].get("code"))
    return event
