"""How kb compiles its kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from kb.engine.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Only this file and kernel_cache.py use numba's private names. tests/engine/test_jit.py checks them.
# Kernels never allocate, so they can do without reference counts, which cost an atomic per array view.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compiled on first use, cached on disk, and run without the GIL. It cannot allocate arrays."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process instead.
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A part of kernels, compiled into each caller."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Calls back whenever a kernel is not in the cache and starts to compile."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            callback()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
