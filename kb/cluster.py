"""Runs independent tasks on a Dask cluster."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from kb.engine.threads import thread_count
from kb.extras import needs_extra
from kb.grammar.messages import KbError, option

Result = TypeVar("Result")

LOCAL = "local"
CONNECT_SECONDS = 10
_STOP_SECONDS = 1
_LOOPBACK = "127.0.0.1"


def run_tasks(
    cluster: str, function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """Yields `function(*each)` in order. `cluster` is `local` or the address of a running scheduler.

    The function must be importable on the workers, and safe to run twice: when a worker dies, its tasks
    start again on another.
    """
    with needs_extra("cluster"):
        from distributed import KilledWorker

    with _connect(cluster) as client:
        # Each tuple travels as one opaque object, since Dask would search lists and tuples for tasks.
        waiting = [client.submit(_Call(function, each), pure=False) for each in arguments][::-1]
        try:
            while waiting:
                yield waiting.pop().result()
        except KilledWorker as error:
            raise KbError(
                "workers-died",
                "one task stopped every worker that tried it. The workers may be short of memory, "
                "or have another version of kb.",
            ) from error


class _Call:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments
        self.__name__ = function.__name__

    def __call__(self) -> Any:
        return self.function(*self.arguments)


@contextmanager
def _connect(cluster: str) -> Iterator[Any]:
    from distributed import Client

    with ExitStack() as stack:
        scheduler = stack.enter_context(local_cluster(thread_count())) if cluster == LOCAL else cluster
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise KbError(
                "cluster-unreachable",
                f"cannot reach a Dask scheduler at `{cluster}` ({error}). "
                + option("cluster")
                + f" takes `{LOCAL}` or an address such as tcp://HOST:8786.",
            ) from error
        yield stack.enter_context(closing(client))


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
            host=_LOOPBACK,
            scheduler_port=0,
            dashboard_address=None,
            # Dask opens an HTTP port even without a dashboard, and would take the usual one.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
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
    await asyncio.gather(*(worker.close(timeout=_STOP_SECONDS) for worker in workers), return_exceptions=True)
