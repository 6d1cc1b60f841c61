"""Commands whose output stream is not UTF-8, as a pipe on Windows is not."""

import os
import subprocess
import sys

import pytest

RULES = "target y: 是, 否\nattribute x: number\ndecide by first\n  if x > 1 then 是\notherwise 否\n"


@pytest.mark.parametrize("command", ["show rules", "show rules --format json", "show rules --format table"])
def test_a_pipe_gets_utf8(tmp_path, command):
    (tmp_path / "y.rules").write_text(RULES, encoding="utf-8")
    arguments = [sys.executable, "-m", "kb", *command.split(), tmp_path / "y.rules"]
    assert (
        "是" in subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()
    )
