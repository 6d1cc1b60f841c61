"""The private parts of numba that kb leans on, and the cache of compiled kernels."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from kb.engine.jit import kernel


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
