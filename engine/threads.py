"""The thread pool that kernels run on."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from kb.grammar.errors import KbError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_PREFIX = "kb-worker"


def thread_count() -> int:
    """`KB_THREADS`, else the cores that this process may use."""
    wanted = os.environ.get("KB_THREADS")
    if not wanted:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not wanted.isdecimal() or int(wanted) < 1:
        raise KbError(f"KB_THREADS must be a whole number from 1 up, not `{wanted}`")
    return int(wanted)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order. Inside a worker it runs in place, so nested calls cannot starve the pool."""
    items = list(items)
    if len(items) < 2 or thread_count() == 1 or threading.current_thread().name.startswith(_WORKER_PREFIX):
        return [function(item) for item in items]
    return list(_pool(os.getpid(), thread_count()).map(function, items))


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(size, _WORKER_PREFIX)
