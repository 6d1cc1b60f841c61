"""How kb compiles its kernels.

Only this file, kernel_cache.py and `where_stored` use numba's private names. If one is gone, plain `njit`
gives the same results more slowly. tests/engine/test_jit.py checks both that and their presence.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.extending import intrinsic, register_jitable

from kb.engine.compiling import announce_compiling

Function = TypeVar("Function", bound=Callable[..., Any])


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of these private options that this numba has."""
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


# Kernels never allocate, so they can do without reference counts, which cost an atomic per array view.
_OPTIONS = {"error_model": "numpy", **_if_known(no_cfunc_wrapper=True, _nrt=False)}


def kernel(function: Function) -> Function:
    """Compiled on first use, cached on disk, and run without the GIL. It cannot allocate arrays."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no writable folder, or without numba's hooks, each process compiles for itself.
    with suppress(RuntimeError, ImportError, AttributeError, TypeError):
        from kb.engine.kernel_cache import KernelCache

        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A part of kernels, compiled into each caller."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def object_code(function: Callable[..., Any], *parameters: Any) -> tuple[str, bytes] | None:
    """The symbol and code of a kernel that takes only numbers, or None if it cannot run without numba.

    By numba's convention, two pointers come before its parameters: for its result, and for an exception.
    """
    options = _OPTIONS | _if_known(no_cpython_wrapper=True)
    if not {"no_cpython_wrapper", "no_cfunc_wrapper", "_nrt"} <= options.keys():
        return None
    dispatcher = numba.njit(parameters, **options)(function)
    with suppress(AttributeError, TypeError):
        compiled = dispatcher.overloads[parameters]
        module, symbol = (
            llvm.parse_assembly(dispatcher.inspect_llvm(parameters)),
            compiled.fndesc.mangled_name,
        )
        if _stands_alone(module) and len(list(module.get_function(symbol).arguments)) == 2 + len(parameters):
            return symbol, compiled.library._get_compiled_object()
    return None


def _stands_alone(module: Any) -> bool:
    """Whether code needs nothing of numba's. LLVM would end the process over a symbol that it cannot find."""
    values = (*module.functions, *module.global_variables)
    return all(each.name.startswith("llvm.") for each in values if each.is_declaration)


@intrinsic  # type: ignore[untyped-decorator]
def _array_at(_: Any, table: Any, index: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_type, word = signature.return_type, values[1].type
        row = builder.gep(builder.inttoptr(values[0], word.as_pointer()), [builder.mul(values[1], word(3))])
        address, *shape = (builder.load(builder.gep(row, [word(at)])) for at in range(1 + array_type.ndim))
        array = context.make_array(array_type)(context, builder)
        size = word(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
        strides = [*(builder.mul(width, size) for width in shape[1:]), size]
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return kind.instance_type(numba.int64, numba.int64, kind), generate


array_at: Callable[[int, int, Any], Any] = _array_at
"""In such a kernel, an array of a numba type. A row of the table at an address has its place and shape."""


with suppress(ImportError, AttributeError):
    from numba.core import event

    class _CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce_compiling()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", _CompileListener())
