"""What is kept on disk between runs: the parser's table and the machine's code."""

import os
import platform
import subprocess
import sys

import llvmlite.binding as llvm
import numba
import pytest

from kb.caching import CachedFile
from kb.engine.jit import object_code
from kb.engine.machine import loading

DECIDE = """
import sys, kb
base = kb.parse("attribute x: number\\ntarget y: a, b\\nif x ^ 0.5 > 2 then a\\notherwise b")
print(*base.predict({"x": [9, 1]}), "numba" in sys.modules)
"""


@pytest.fixture
def saved(tmp_path):
    CachedFile("table", 1, b"source", str(tmp_path)).write(b"content")
    (path,) = tmp_path.iterdir()
    return path


def read(path, variant=1, source=b"source"):
    return CachedFile("table", variant, source, str(path.parent)).read()


def test_a_file_is_read_only_for_its_own_source_and_variant(saved):
    assert [read(saved), read(saved, variant=2), read(saved, source=b"edited")] == [b"content", None, None]


def test_a_half_written_file_is_passed_over(saved):
    saved.write_bytes(saved.read_bytes()[:-1])
    assert read(saved) is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_a_file_that_others_can_write_is_passed_over(saved):
    saved.chmod(0o664)
    assert read(saved) is None


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root can give a file away")
def test_another_users_file_is_passed_over(saved):
    os.chown(saved, 54321, -1)
    assert read(saved) is None


def test_the_machine_is_linked_with_the_memory_manager_that_arm_needs(monkeypatch):
    managers, create = [], llvm.create_mcjit_compiler

    def spy(module, target, use_lmm):
        managers.append(use_lmm)
        return create(module, target, use_lmm)

    symbol, code = object_code(lambda table, start, stop: None, *[numba.int64] * 3)
    monkeypatch.setattr(llvm, "create_mcjit_compiler", spy)
    for setting in ("", "0", "1"):
        monkeypatch.setenv("NUMBA_USE_LLVMLITE_MEMORY_MANAGER", setting)
        run, _linker = loading._link(symbol, code)
        assert run(0, 0, 0) <= 0  # numba's codes for a return.
    assert managers == [platform.machine().lower() in ("arm64", "aarch64"), False, True]


def test_deciding_needs_numba_only_to_compile(tmp_path):
    def decide():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", DECIDE], env=environment, text=True).split()

    assert decide() == ["a", "b", "True"]
    written = {path.name.split(".")[0]: path.stat().st_mtime_ns for path in tmp_path.glob("*.nbc")}
    assert sorted(written) == ["machine", "parser"]
    assert decide() == ["a", "b", "False"]
    assert sorted(path.stat().st_mtime_ns for path in tmp_path.glob("*.nbc")) == sorted(written.values())


def test_the_process_that_compiles_ahead_runs_to_its_end():
    assert subprocess.run([sys.executable, "-P", "-m", "kb.training.compiling"]).returncode == 0
