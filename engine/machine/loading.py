"""Calls the machine's kernel. Its code is saved whole, so that deciding need not import numba.

That import takes a third of the time of a small `kb infer`, and 60 MB.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module

import llvmlite
import llvmlite.binding as llvm

from kb.caching import CachedFile, source_digest
from kb.engine.buffers import address_of
from kb.engine.table import Array

_KERNEL = "kb.engine.machine.kernel"
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3)
_loading = threading.Lock()


def bound_kernel(*arrays: Array) -> Callable[[int, int], object]:
    """The kernel's `run` on these contiguous arrays, as a function of the rows to start and stop at."""
    numbers = [number for each in arrays for number in (address_of(each), len(each), each.shape[-1])]
    table = (ctypes.c_int64 * len(numbers))(*numbers)
    with _loading:
        run = partial(_load()[0], ctypes.addressof(table))
    vars(run)["arrays"] = table, arrays  # They must live as long as their addresses are in use.
    return run


@cache
def _load() -> tuple[Callable[[int, int, int], object], object]:
    """The kernel, and the object that keeps its code in memory. The first run links it as later ones do."""
    saved = CachedFile("machine", _processor(), llvmlite.__version__.encode() + source_digest(_KERNEL))
    if content := saved.read():
        name, _, code = content.partition(b"\n")
        return _link(name.decode(), code)
    source = import_module(_KERNEL)
    if (compiled := source.as_object_code()) is None:
        return source.as_numba_kernel(), None
    symbol, code = compiled
    saved.write(symbol.encode() + b"\n" + code)
    return _link(symbol, code)


def _link(symbol: str, code: bytes) -> tuple[Callable[[int, int, int], object], object]:
    """Links with MCJIT, as numba does.

    On 64-bit ARM, code must lie near its constants. Only llvmlite's memory manager for MCJIT sees to that.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if sys.platform == "win32":
        _use_pythons_c_library()
    triple = llvm.get_process_triple()
    is_arm = triple.startswith(("arm64", "aarch64"))
    use_manager = bool(int(os.environ.get("NUMBA_USE_LLVMLITE_MEMORY_MANAGER") or is_arm))
    target = llvm.Target.from_triple(triple).create_target_machine(jit=True)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target, use_lmm=use_manager)
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    result, exception = (ctypes.pointer(ctypes.c_void_p()) for _ in range(2))
    return partial(_SIGNATURE(linker.get_function_address(symbol)), result, exception), linker


def _use_pythons_c_library() -> None:
    """Windows has two, which differ in the last digit, and LLVM would take the older one."""
    library = ctypes.CDLL("ucrtbase")
    for name in ("exp", "log", "pow"):
        llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


def _processor() -> tuple[object, ...]:
    """What decides the instructions that numba uses: the processor, and numba's settings."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    features = ""
    with suppress(RuntimeError):  # LLVM cannot list them on every platform.
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features, settings
