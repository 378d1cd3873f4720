"""Fair shares and quotas between the clients of one Dask cluster. Futures stay Dask's own.

Each function runs on Dask's scheduler. With an asynchronous client, await what it returns.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from shunter.errors import StateError
from shunter.hosts._dask_plugin import SharingPlugin
from shunter.hosts._dask_quotas import checked_objects
from shunter.model.config import Config
from shunter.model.config_reader import to_config

__all__ = ["explain", "queue_status", "share", "unshare", "use_queue"]


def share(
    client: Any, queues: Mapping[str, float] | Iterable[Any], config: Config | Mapping[str, Any] | None = None
) -> Any:
    """Put queues in front of the client's cluster, or add to or change those that it has.

    `queues` maps names to weights, or lists ClusterQueues and Cohorts, in which `cpu` counts threads. `config` is a
    scheduler's, and can't change later.
    """
    return client.run_on_scheduler(_share, *checked_objects(queues), None if config is None else to_config(config))


def unshare(client: Any) -> Any:
    """Remove the queues, and leave the tasks that wait in them to Dask."""
    return client.run_on_scheduler(_call, "withdraw")


def use_queue(client: Any, queue: str | None) -> Any:
    """Have all that this client submits from now on wait in a queue; with None, in no queue."""
    return client.run_on_scheduler(_call, "assign", client.id, queue)


def explain(client: Any, future: Any) -> Any:
    """The `Reason` that the task of a future, or with this key, waits in its queue."""
    return client.run_on_scheduler(_call, "explain", getattr(future, "key", future))


def queue_status(client: Any, queue: str) -> Any:
    """A queue's `QueueStatus`."""
    return client.run_on_scheduler(_call, "queue_status", queue)


def _share(weights: dict[str, Any], objects: list[Any], config: Config | None, *, dask_scheduler: Any) -> None:
    plugin = dask_scheduler.plugins.get(SharingPlugin.name)
    if plugin is None:
        plugin = SharingPlugin(dask_scheduler, config)
        dask_scheduler.add_plugin(plugin)
    elif config not in (None, plugin.config):
        raise StateError("this cluster is shared already, with another config; call unshare first")
    plugin.configure(weights, objects)


def _call(method: str, *arguments: Any, dask_scheduler: Any) -> Any:
    if SharingPlugin.name not in dask_scheduler.plugins:
        raise StateError("this cluster has no queues; call shunter.hosts.dask.share first")
    return getattr(dask_scheduler.plugins[SharingPlugin.name], method)(*arguments)
