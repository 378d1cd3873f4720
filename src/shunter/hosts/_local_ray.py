"""A Ray cluster on this machine that contacts nothing outside it.

Left to its defaults, Ray finds its address by routing towards a public DNS server, and listens there. Even with usage
statistics and the dashboard off, its API server queries the cloud metadata addresses and tells usage-stats.ray.io that
statistics are off. No setting prevents that, and jobs don't need the server, so it isn't started.
"""

import contextlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any
from unittest.mock import patch

from shunter._extras import require
from shunter.errors import InvalidInputError, StateError
from shunter.model.wording import show

_LOOPBACK = "127.0.0.1"
_PATCHES: dict[str, dict[str, Any]] = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": {"new": False},  # read at import
    "ray._private.node.Node.start_api_server": {},
}


@contextlib.contextmanager
def local_cluster(
    *nodes: Mapping[str, Any], system_config: Mapping[str, Any] | None = None, join: str | None = None
) -> Iterator[Any]:
    """Start a private Ray on loopback, connect to it, and stop it at the end. Yields its `ray.cluster_utils.Cluster`.

    Each of `nodes` is the arguments of one `Cluster.add_node`, such as `{"num_cpus": 4, "labels": {"rack": "r1"}}`.
    The first is the head, which can't be removed.

    With `join`, the `address` of a cluster that another process has started so, it only connects, and yields None. It
    needs that process's `RAY_AUTH_TOKEN`, which a child inherits.
    """
    ray = require("ray", extra="ray")
    if ray.is_initialized():
        raise StateError("this process is connected to Ray already; use that cluster, or call ray.shutdown()")
    if join is not None and (nodes or system_config or not re.fullmatch(r"127\.0\.0\.1:\d+", str(join))):
        raise InvalidInputError(f"join: expected {_LOOPBACK}:PORT, and no nodes or system_config, got {show(join)}")
    head, *workers = nodes or [{}]
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _variables(stack, is_new=join is None)))
        _patch_ray(stack, ray.__version__)
        cluster = None
        if join is None:
            cluster = require("ray.cluster_utils", extra="ray").Cluster()
            stack.callback(cluster.shutdown)
            settings = {"include_dashboard": False, "no_monitor": True, "_system_config": dict(system_config or {})}
            cluster.add_node(**head, **settings, node_ip_address=_LOOPBACK)
            for worker in workers:
                cluster.add_node(**worker, node_ip_address=_LOOPBACK)
        stack.callback(ray.shutdown)
        ray.init(address=join if cluster is None else cluster.address, _node_ip_address=_LOOPBACK)
        yield cluster


def _variables(stack: contextlib.ExitStack, is_new: bool) -> dict[str, str]:
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray's processes on loopback.
    }
    if is_new:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
        variables["RAY_TMPDIR"] = folder
        variables["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # Or Ray would keep one in the home folder.
    return variables


def _patch_ray(stack: contextlib.ExitStack, version: str) -> None:
    for name, options in _PATCHES.items():
        try:
            stack.enter_context(patch(name, **options))
        except (AttributeError, ImportError) as error:
            raise StateError(
                f"Ray {version} has no {name}, which local_cluster needs to keep it on this machine, so nothing was "
                "started; use Ray 2.61, or start Ray yourself"
            ) from error
