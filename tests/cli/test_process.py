"""What only a real process shows: imports, signals, pipes and completion."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kb
from kb.cli import PIPE_CLOSED
from support.commands import run
from support.processes import stoppable

KB = [sys.executable, "-m", "kb"]


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "rich", "lark", "sqlite_utils"}),
        ("learn --help", {"numpy", "rich", "lark", "sqlite_utils"}),
        ("fmt field_guide.rules", {"numpy", "rich", "sqlite_utils"}),
        ("show rules", {"numba", "pyarrow", "networkx", "pandas.core"}),
        ("infer penguins.csv --explain", {"pandas.core", "scipy._lib"}),
        ("learn penguins.csv", {"pandas.core", "scipy._lib"}),
    ],
)
def test_a_command_imports_only_what_it_needs(command, unwanted):
    run("import field_guide.rules")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *KB[1:], *command.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & unwanted


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*KB, "show", "rules", "field_guide.rules"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (PIPE_CLOSED, b"")


@pytest.mark.parametrize(("stop", "said"), [(signal.SIGINT, "Interrupted.\n"), (signal.SIGTERM, "")])
def test_the_first_compile_is_announced_and_ctrl_c_saves_nothing(folder, stop, said):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "empty")}
    with stoppable([*KB, "learn", "penguins.csv"], stderr=subprocess.PIPE, env=environment) as process:
        assert "compiling" in process.stderr.readline()
        process.send_signal(stop)
        assert process.stderr.read() == said
    assert process.returncode == 128 + stop and not Path("kb.db").exists()


def test_the_shell_completes_stored_names_and_rule_files():
    kb.Store().save(kb.load("field_guide.rules"), "first")
    assert "_KB_COMPLETE" in run("completion bash").stdout
    asked = {"_KB_COMPLETE": "bash_complete", "COMP_WORDS": "kb show rules fi", "COMP_CWORD": "3"}
    assert run("", env=asked).stdout.split() == ["plain,first", "plain,field_guide.rules"]


@pytest.mark.parametrize(
    ("start", "tuned"),
    [
        ("cli.main()", True),
        ("cli.ORDINARY_PROCESS = {'list'}; cli.main()", False),
        ("cli.cli()", False),
    ],
)
def test_only_main_tunes_the_process_and_a_command_can_decline(start, tuned):
    probe = (
        "import atexit, gc; from importlib.util import find_spec; from kb import cli; "
        "usual = gc.get_threshold(); "
        "atexit.register(lambda: print(not find_spec('pandas'), gc.get_threshold() != usual)); "
    )
    done = subprocess.run([sys.executable, "-c", probe + start, "list"], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == f"{tuned} {tuned}"
