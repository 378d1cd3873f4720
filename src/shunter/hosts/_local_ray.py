"""A Ray cluster on this machine that contacts nothing outside it.

Left to its defaults, Ray finds its address by routing towards a public DNS server, and listens there. Even with usage
statistics and the dashboard off, its API server queries the cloud metadata addresses and tells usage-stats.ray.io that
statistics are off. No setting prevents that, and jobs don't need the server, so it isn't started.
"""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any
from unittest.mock import patch

from shunter._extras import require
from shunter.errors import StateError

_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def local_cluster(*nodes: Mapping[str, Any], system_config: Mapping[str, Any] | None = None) -> Iterator[Any]:
    """Start a private Ray on loopback, connect to it, and stop it at the end. Yields its `ray.cluster_utils.Cluster`.

    Each of `nodes` is the arguments of one `Cluster.add_node`, such as `{"num_cpus": 4, "labels": {"rack": "r1"}}`.
    The first is the head, which can't be removed.
    """
    ray = require("ray", extra="ray")
    if ray.is_initialized():
        raise StateError("this process is connected to Ray already; use that cluster, or call ray.shutdown()")
    head, *workers = nodes or [{}]
    with contextlib.ExitStack() as stack:
        variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray's processes on loopback.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Or Ray would keep one in the home folder.
            "RAY_TMPDIR": stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)),
        }
        stack.enter_context(patch.dict(os.environ, variables))
        # `patch` raises if a later Ray lacks one of these names, which is better than starting with its defaults.
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # read at import
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))

        cluster = require("ray.cluster_utils", extra="ray").Cluster()
        stack.callback(cluster.shutdown)
        settings = {"include_dashboard": False, "no_monitor": True, "_system_config": dict(system_config or {})}
        cluster.add_node(**head, **settings, node_ip_address=_LOOPBACK)
        for worker in workers:
            cluster.add_node(**worker, node_ip_address=_LOOPBACK)
        stack.callback(ray.shutdown)
        ray.init(address=cluster.address, _node_ip_address=_LOOPBACK)
        yield cluster
