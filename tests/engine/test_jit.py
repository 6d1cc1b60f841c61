"""The private parts of numba that kb leans on, and the cache of compiled kernels."""

import json
import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from kb.engine.jit import kernel, object_code
from support import without_hooks


def test_a_kernel_has_no_runtime_to_allocate_with():
    @kernel
    def allocate(size):
        return np.empty(size).size

    with pytest.raises(numba.TypingError, match="empty"):
        allocate(3)


FILES = {
    "__init__.py": "",
    "sizes.py": "STEP = 1\n",
    "helper.py": """
from kb.engine.jit import inline
from sums.sizes import STEP

@inline
def step(x):
    return x + STEP
""",
    "main.py": """
import sys
from kb.engine.jit import kernel
from sums import helper

@kernel
def run(x):
    return helper.step(x)

print(run(10), "loaded" if run.stats.cache_hits else "compiled", "numba.np.linalg" in sys.modules)
""",
}


@pytest.fixture
def package(tmp_path):
    (tmp_path / "sums").mkdir()
    for name, text in FILES.items():
        (tmp_path / "sums" / name).write_text(text)
    return tmp_path / "sums"


def outcome(package):
    command = [sys.executable, "-B", "-c", "import sums.main"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package / "cache")}
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_a_kernel_loads_without_the_compiler_until_what_it_imports_changes(package):
    assert outcome(package) == ["11", "compiled", "True"]
    assert outcome(package) == ["11", "loaded", "False"]
    (package / "sizes.py").write_text("STEP = 2\n")
    assert outcome(package)[:2] == ["12", "compiled"]


def test_a_damaged_or_unwritable_cache_is_compiled_again(package):
    outcome(package)
    (saved,) = package.rglob("*.nbc")
    saved.write_bytes(saved.read_bytes()[:500] + bytes(100) + saved.read_bytes()[600:])
    assert outcome(package)[:2] == ["11", "compiled"]
    saved.unlink()
    saved.mkdir()
    assert outcome(package)[:2] == ["11", "compiled"]


def learn_and_decide_without(hooks, cache):
    """Checks the results, and gives the kinds of file that were cached."""
    command = [sys.executable, "-P", without_hooks.__file__, *hooks.split()]
    found = json.loads(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)}))
    assert found == ["low", "high", pytest.approx(math.exp(2) + math.log(2) + 2**1.5, rel=1e-12)]
    return {path.name.split(".")[0] for path in cache.rglob("*.nbc")} - {"parser"}


# Each run compiles for seconds, so hooks that do not hide one another's loss go together.
@pytest.mark.parametrize(
    "hooks",
    [
        "_nrt _index_key Listener",
        "no_cfunc_wrapper magic_tuple dumps",
        "no_cpython_wrapper FunctionCache",
        "_get_compiled_object reduce",
    ],
)
def test_a_numba_without_a_hook_still_learns_and_decides(tmp_path, hooks):
    assert learn_and_decide_without(hooks, tmp_path) == set()


def test_a_numba_that_cannot_load_what_it_saved_compiles_again(tmp_path):
    for hooks in ("CPUTargetOptions", "CPUTargetOptions rebuild"):
        assert "kernel" in learn_and_decide_without(hooks, tmp_path)


def test_code_that_needs_numba_is_not_saved_to_run_without_it():
    assert object_code(lambda x: x + 1, numba.int64)
    assert object_code(lambda x: math.gamma(x), numba.float64) is None
