"""A Dask cluster on this machine, which stands for one that a user runs."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

LOOPBACK = "127.0.0.1"


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """Worker processes of one thread each, which listen on loopback only and serve no pages."""
    import dask
    from distributed import LocalCluster

    settings: dict[str, object] = {
        f"distributed.{server}.http.routes": [] for server in ("scheduler", "worker")
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            scheduler_port=0,
            dashboard_address=None,
            # Dask opens an HTTP port even without a dashboard, and would take the usual one.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env={"KB_THREADS": "1"},
        ) as cluster,
    ):
        try:
            yield cluster
        finally:
            cluster.sync(_stop, list(cluster.workers.values()))


async def _stop(workers: list[Any]) -> None:
    """Closes the workers at once. Dask itself would wait seconds for running tasks after Ctrl-C."""
    await asyncio.gather(*(worker.close(timeout=1) for worker in workers), return_exceptions=True)
