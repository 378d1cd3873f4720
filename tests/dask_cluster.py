"""A Dask cluster for tests and benchmarks."""

from distributed import LocalCluster


def private_dask(n_workers, threads, **options):
    """Worker processes on loopback, with no dashboard.

    In-process workers would look up a route to a public DNS server, and the scheduler's HTTP port would be a fixed one.
    """
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        processes=True,
        n_workers=n_workers,
        threads_per_worker=threads,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )
