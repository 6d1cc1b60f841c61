"""The manual's examples run, and it leaves no command out."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import click
import pytest

import kb
from kb.cli import cli
from support.commands import EXAMPLES, ROOT, run

DESCRIBED_ON_OTHER_PAGES = {"reduce", "compare", "infer", "report", "check", "diff"}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def commands(group=cli, prefix="kb"):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


@pytest.fixture(autouse=True)
def examples(folder):
    shutil.copytree(EXAMPLES, folder / "examples")


def test_every_command_and_option_is_documented():
    manual = page("commands.md")
    for name, command in commands():
        assert f"### `{name}" in manual
        if command.name not in DESCRIBED_ON_OTHER_PAGES:
            for option in command.params:
                spellings = [each for each in option.opts + option.secondary_opts if each.startswith("--")]
                assert not spellings or any(each in manual + page("tables.md") for each in spellings), (
                    spellings
                )


def test_the_tutorial_runs_and_its_edit_helps(monkeypatch):
    (typed,) = blocks("tutorial.md", "rules")

    def type_the_edit(filename):
        draft = Path(filename)
        draft.write_text(draft.read_text().replace("decide by first", typed + "decide by first"))

    monkeypatch.setattr(click, "edit", type_the_edit)
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        result = run(line.removeprefix("kb "))
        assert "warning[" not in result.stderr and ("--case" not in line or "Gentoo" in result.stdout)
    learned, edited = (kb.load(f"penguins@{version}").evaluate("penguins.csv") for version in (1, 2))
    assert edited.accuracy > learned.accuracy
    assert "keep torgersen" in kb.load("penguins@3").text


def test_the_python_examples_run():
    exec("".join(blocks("python.md", "python")), {})
    assert kb.load("birds").version == 3


def test_the_store_queries_find_rows():
    run("learn penguins.csv")
    with closing(sqlite3.connect("kb.db")) as connection:
        assert all(connection.execute(query).fetchall() for query in blocks("store.md", "sql"))
