"""A script that takes private parts out of numba, as a new release might, and then learns and decides."""

import json
import sys
from types import ModuleType

import numba
from numba.core import caching, codegen, cpu, event, options, serialize

import kb

FORMULA = "attribute x: number\ntarget y: number\nif x > 1 then exp(x) + ln(x) + x ^ 1.5\notherwise 0"


def is_called_by_kb():
    return sys._getframe(2).f_globals["__name__"].startswith("kb.")


def hide(owner, name):
    """Hides a name from kb alone, as numba still needs it."""
    original = getattr(owner, name)

    def get(instance):
        if is_called_by_kb():
            raise AttributeError(name)
        return original if isinstance(owner, ModuleType) else original.__get__(instance)

    if isinstance(owner, ModuleType):
        owner.__class__ = type("Module", (ModuleType,), {name: property(get)})
    else:
        setattr(owner, name, property(get))


def drop_option(name):
    delattr(cpu.CPUTargetOptions.__bases__[0], name)


def refuse_option(name):
    """For an option that numba also passes to itself."""
    njit = numba.njit

    def strict_njit(*arguments, **given):
        assert name not in given or not is_called_by_kb()
        return njit(*arguments, **given)

    numba.njit = strict_njit
    cpu.CPUTargetOptions = options.include_default_options("_nrt", "no_cfunc_wrapper")


HOOKS = {
    "_nrt": lambda: drop_option("_nrt"),
    "no_cfunc_wrapper": lambda: drop_option("no_cfunc_wrapper"),
    "no_cpython_wrapper": lambda: refuse_option("no_cpython_wrapper"),
    "CPUTargetOptions": lambda: hide(cpu, "CPUTargetOptions"),
    "FunctionCache": lambda: hide(caching, "FunctionCache"),
    "dumps": lambda: hide(serialize, "dumps"),
    "_index_key": lambda: hide(caching.Cache, "_index_key"),
    "reduce": lambda: setattr(caching.CompileResultCacheImpl, "reduce", lambda self: None),
    "rebuild": lambda: setattr(caching.CompileResultCacheImpl, "rebuild", lambda self: None),
    "_get_compiled_object": lambda: hide(codegen.CPUCodeLibrary, "_get_compiled_object"),
    "magic_tuple": lambda: hide(codegen.CPUCodegen, "magic_tuple"),
    "Listener": lambda: hide(event, "Listener"),
}

if __name__ == "__main__":
    for hook in sys.argv[1:]:
        HOOKS[hook]()
    sizes = [row % 10 for row in range(200)]
    table = {"x": sizes, "y": ["high" if size > 4 else "low" for size in sizes]}
    classes = kb.learn(table, method="list", validate=False).predict({"x": [4, 5]})
    print(json.dumps([*classes, kb.parse(FORMULA).decide({"x": 2}).decision]))
