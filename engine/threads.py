"""The thread pool that kernels run on."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from kb.grammar.messages import KbError

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def thread_count() -> int:
    """`KB_THREADS`, else the cores that this process may use."""
    wanted = os.environ.get("KB_THREADS")
    if not wanted:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not wanted.isdecimal() or int(wanted) < 1:
        raise KbError("bad-option", f"KB_THREADS must be a whole number from 1 up, not `{wanted}`")
    return int(wanted)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Calls the function on each item, on the pool's threads, and gives the results in order.

    Inside a worker it runs in place, so nested calls cannot starve the pool. That is also where a worker
    gives up once its caller has been interrupted.
    """
    items = list(items)
    nested = hasattr(_worker, "abandoned")
    if nested and _worker.abandoned.is_set():
        raise CancelledError
    if nested or len(items) < 2 or (size := thread_count()) == 1:
        return [function(item) for item in items]
    abandoned = threading.Event()

    def work(item: Item) -> Result:
        _worker.abandoned = abandoned
        return function(item)

    try:
        return list(_pool(os.getpid(), size).map(work, items))
    finally:
        abandoned.set()


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(size, "kb")
