"""Runs independent tasks in worker processes on this machine, or on a Dask cluster."""

import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from kb.engine.threads import thread_count
from kb.extras import needs_extra
from kb.grammar.messages import KbError, command_text, option

Result = TypeVar("Result")

LOCAL = "local"
CONNECT_SECONDS = 10
"""How long to wait for a scheduler, and then for its first worker."""
RETURN_SECONDS = 60
"""How long to wait for a worker once all have gone."""
_MOST_DEATHS = 3
"""Local workers are started this many times for one task before it is given up."""


class _Call:
    """A task as one opaque object, since Dask would search lists and tuples for further tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments
        self.__name__ = function.__name__

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def run_tasks(
    cluster: str, function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """Yields `function(*each)` in order. `cluster` is `local` or the address of a running scheduler.

    The function must be importable on the workers, and safe to run twice: when a worker dies, its tasks
    start again on another.
    """
    calls = [_Call(function, each) for each in arguments]
    return _run_locally(calls) if cluster == LOCAL else _run_on_dask(cluster, calls)


def _run_locally(calls: Sequence[_Call]) -> Iterator[Any]:
    from concurrent.futures import BrokenExecutor

    waiting, deaths = deque(calls), 0
    while waiting:
        with suppress(BrokenExecutor), _local_workers(min(thread_count(), len(waiting))) as pool:
            futures = deque(pool.submit(call) for call in waiting)
            while futures:
                yield futures.popleft().result()
                waiting.popleft()
                deaths = 0
        deaths += 1
        if deaths == _MOST_DEATHS:
            raise _workers_died()


@contextmanager
def _local_workers(count: int) -> Iterator[Any]:
    """Processes that are reached through pipes alone, so that no other user can hand them work."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    with (
        lifeline,
        tempfile.TemporaryDirectory(prefix="kb-") as scratch,
        ProcessPoolExecutor(count, context, _start_worker, (lifeline, scratch)) as pool,
        held_end,
    ):
        yield pool


def _start_worker(lifeline: Any, scratch: str) -> None:
    """Sets a worker up to end as soon as its parent closes the lifeline or dies, even within a task."""

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["KB_THREADS"], tempfile.tempdir = "1", scratch
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_on_dask(address: str, calls: Sequence[_Call]) -> Iterator[Any]:
    with needs_extra("cluster"):
        from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KbError(
            "cluster-unreachable",
            f"cannot reach a Dask scheduler at `{address}` ({error}). "
            + option("cluster")
            + f" takes `{LOCAL}` or an address such as tcp://HOST:8786.",
        ) from error
    with closing(client):
        futures = deque(client.submit(call, pure=False) for call in calls)
        _await_worker(client, address, CONNECT_SECONDS)
        while futures:
            try:
                result = futures[0].result(timeout=1)
            except KilledWorker as error:
                raise _workers_died() from error
            except TimeoutError:
                if futures[0].status == "error":
                    futures[0].result()
                _await_worker(client, address, RETURN_SECONDS)
            else:
                futures.popleft()
                yield result


def _await_worker(client: Any, address: str, seconds: float) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        raise KbError(
            "no-workers",
            f"the Dask scheduler at `{address}` has had no workers for {seconds:g} seconds. "
            f"Start one with `dask worker {command_text(address)}`.",
        ) from None


def _workers_died() -> KbError:
    return KbError(
        "workers-died",
        "one task stopped every worker that tried it. The workers may be short of memory, "
        "or have another version of kb.",
    )
