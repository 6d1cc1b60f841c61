"""What kb does differently on Windows, so that it behaves the same. These tests run anywhere."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kb.cli import PIPE_CLOSED, windows
from kb.files import reason
from kb.grammar import messages as shells
from kb.grammar.messages import option


@pytest.fixture
def shell(request, monkeypatch):
    monkeypatch.setattr(shells, "sys", type("Windows", (), {"platform": "win32"}))
    monkeypatch.setenv("PROMPT", "$P$G")
    if request.param == "powershell":
        monkeypatch.delenv("PROMPT")
    return request.param


@pytest.mark.parametrize("shell", ["cmd", "powershell"], indirect=True)
@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("prêts@2", "prêts@2"),
        ("my loans.csv", '"my loans.csv"'),
        ("<=50K=5", '"<=50K=5"'),
        (",", '","'),
        ("@a", '"@a"'),
        ("-n.a", '"-n.a"'),
        ("O'Neil 5%", '"O\'Neil 5%"'),
        ("C:\\my data\\", '"C:\\my data\\\\"'),
    ],
)
def test_a_hint_is_the_same_in_both_shells(shell, word, typed):
    assert option("missing", word).command_line == f"--missing {typed}"


@pytest.mark.parametrize("shell", ["cmd", "powershell"], indirect=True)
def test_a_hint_keeps_its_own_shell_from_expanding_it(shell):
    typed = {"cmd": '"$5\'s" "%OS"%"" "6"" nail"', "powershell": "'$5''s' \"%OS%\" '6\" nail'"}
    assert shells.command_text("$5's", "%OS%", '6" nail') == typed[shell]


def test_only_the_home_folder_and_files_to_format_are_expanded(monkeypatch):
    monkeypatch.setenv("OS", "Windows_NT")
    literal = ["infer", "*.csv", "--case", "a=%OS%", "--missing", "$OS", "--missing", "~"]
    assert windows.expanded([*literal, "--db", "~/kb.db"]) == [*literal, "--db", f"{Path.home()}/kb.db"]
    assert windows.expanded(["fmt", "--check", "field*.rules"]) == ["fmt", "--check", "field_guide.rules"]


@pytest.mark.skipif(not hasattr(os, "eventfd"), reason="it needs a file that fails as a Windows pipe does")
def test_a_pipe_that_fails_as_an_invalid_argument_is_closed():
    script = (
        "import click; from kb.cli import cli, main, windows; "
        "cli.get_command = lambda *_: click.Command('short', callback=print); "
        "windows.report_closed_pipes(); main()"
    )
    counter = os.eventfd(0)  # Linux refuses to write under eight bytes to it, with the same error.
    done = subprocess.run([sys.executable, "-c", script, "short"], stdout=counter, stderr=subprocess.PIPE)
    os.close(counter)
    assert (done.returncode, done.stderr) == (PIPE_CLOSED, b"")


def test_an_error_of_windows_keeps_its_own_words():
    error = OSError(errno.EACCES, "The file is being used by another process")
    assert reason(error) == os.strerror(errno.EACCES)
    error.winerror = 32
    assert reason(error) == "The file is being used by another process"
