"""A run that is stopped leaves no draft and no temporary folder."""

import gzip
import os
import signal
import subprocess
import sys
import time

import pytest

import kb
from kb.inference import infer_file
from kb.learners.method import Monitor

RULES = "target y: a, b\nattribute x: number\nif x > 1 then a\notherwise b\n"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "scratch"


@pytest.mark.parametrize("threads", ["1", "2"])
def test_an_interrupt_between_batches(tmp_path, scratch, monkeypatch, threads):
    class Interrupting(Monitor):
        def progress(self, task, done, total=None):
            assert os.listdir(scratch)
            raise KeyboardInterrupt

    monkeypatch.setenv("KB_THREADS", threads)
    monkeypatch.setattr("kb.tables.formats.delimited._BLOCK_BYTES", 1)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(b"x\n" + b"1.5\n" * 500_000))
    with pytest.raises(KeyboardInterrupt) as held:
        infer_file(kb.parse(RULES), tmp_path / "in.csv.gz", scratch / "out.csv", monitor=Interrupting())
    # The command exits at once, while the traceback still holds every frame.
    assert held.traceback and not os.listdir(scratch)


def test_sigterm(tmp_path, scratch):
    (tmp_path / "model.rules").write_text(RULES)
    command = [sys.executable, "-m", "kb", "infer", "--kb", "model.rules", "-o", "scratch/out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path) as process:
        while process.poll() is None and not list(scratch.glob("kb-*/piped")):
            time.sleep(0.02)
        assert list(scratch.glob(".out.csv.*"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) != 0
    assert not os.listdir(scratch)
