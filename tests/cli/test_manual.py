"""The manual's examples run and print what it shows, its links resolve, and it leaves no command out."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import click
import pytest

import kb
from kb.cli import cli
from support.commands import EXAMPLES, ROOT, run
from support.manual import BLOCK, blocks, page, printed_by

OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
NUMBER = re.compile(r"\d[\d,.]*")
PAGES = [
    "tutorial",
    "commands",
    "python",
    "language",
    "policy",
    "tariff",
    "tables",
    "infer",
    "validation",
    "audit",
    "drift",
    "checks",
    "store",
    "report",
    "deploy",
    "export",
    "excel",
    "methods/scorecard",
    "methods/card",
    "methods/list",
    "methods/amounts",
    "methods/hypergraph",
    "methods/dominance",
    "methods/afs",
    "methods/neighborhood",
    "methods/hypernetwork",
    "../examples/README",
]
"""The example of serve.md needs a server, so tests/serve runs it."""


def assert_prints(language, example, shown):
    """`...` stands for what the page leaves out. The figures of a learned model may differ."""

    def words(text):
        return " ".join((NUMBER.sub("0", text) if "learn" in example else text).split())

    rest = words(printed_by(language, example))
    for part in map(words, shown.split("...")):
        assert part in rest
        rest = rest[rest.index(part) + len(part) :]


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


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


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda stream: True, raising=False)
    monkeypatch.setenv("COLUMNS", "110")


@pytest.mark.usefixtures("terminal")
@pytest.mark.parametrize("name", PAGES)
def test_the_opening_example_prints_what_the_page_shows(name):
    (language, example), (_, shown), *_ = BLOCK.findall(page(f"{name}.md"))
    assert_prints(language, example, shown)


def test_every_relative_link_resolves():
    broken = []
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), EXAMPLES / "README.md"]:
        prose = BLOCK.sub("", path.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert not broken


def test_every_command_is_listed_and_every_option_has_help():
    listed = page("commands.md")
    for name, command in commands():
        assert f"`{' '.join(name.split()[:2])}`" in listed
        assert all(each.help or each.hidden for each in command.params if isinstance(each, click.Option))


def test_every_option_in_the_manuals_commands_exists():
    known = {each for _, command in commands() for option in command.params for each in option.opts}
    pages = (path.read_text(encoding="utf-8") for path in ROOT.glob("docs/**/*.md"))
    written = [line for text in pages for line in re.findall(r"(?:^|`)kb [a-z][^`|#\n]*", text, re.MULTILINE)]
    assert {option for line in written for option in OPTION.findall(line)} - known <= {"--help"}


def test_the_tariff_examples_run_and_keep_the_capped_factor():
    printed_by("sh", "".join(blocks("tariff.md", "sh")))
    assert "if zone = city then × 1.3" in kb.load("policies@2").text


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


@pytest.mark.usefixtures("terminal")
@pytest.mark.parametrize("name", ["infer", "checks"])
def test_later_examples_print_what_the_page_shows(name):
    pairs = pairwise(BLOCK.findall(page(f"{name}.md")))
    _, *later = ((example, shown) for (language, example), (_, shown) in pairs if language == "sh")
    assert later
    for example, shown in later:
        assert_prints("sh", example, shown)


def test_the_audit_leads_to_new_rules_and_rules_imitate_a_black_box():
    printed_by("sh", "".join(blocks("audit.md", "sh")[1:]))
    assert 0.09 < kb.load("alerts").evaluate("examples/loans.csv").confusion.decided_share("bad") <= 0.1
    names = {}
    exec("".join(blocks("audit.md", "python")), names)
    assert names["rules"].rule_count <= 15 and names["rules"].record.validation.accuracy > 0.9


def test_the_inference_example_runs():
    assert "Chinstrap" in printed_by("python", "".join(blocks("infer.md", "python")))


def test_the_comparing_and_scikit_learn_examples_run():
    for line in "".join(blocks("compare.md", "sh")).splitlines():
        run(line.removeprefix("kb ") + (" --folds 2" if "compare" in line else " --no-validate"))
    exec("".join(blocks("compare.md", "python") + blocks("sklearn.md", "python")), {})
    assert "hypergraph+cart" in Path("ranks.svg").read_text()


def test_the_export_examples_run():
    run("learn penguins.csv --no-validate")
    printed_by("sh", "".join(blocks("export.md", "sh")))
    assert json.loads(run("export --format json").stdout)["target"]["name"] == "species"


def test_the_store_queries_find_rows():
    run("learn penguins.csv")
    with closing(sqlite3.connect("kb.db")) as connection:
        assert all(connection.execute(query).fetchall() for query in blocks("store.md", "sql"))


def test_the_card_examples_run_and_give_the_rules_shown():
    for line in "".join(blocks("methods/card.md", "sh")).splitlines():
        run(line.removeprefix("kb "))
    _, shown = blocks("methods/card.md", "text")
    assert shown.removesuffix("  ...\n") in kb.load("loans@1").text
    exec("".join(blocks("methods/card.md", "python")), {})


@pytest.mark.usefixtures("terminal")
def test_the_readme_shows_what_is_learned_and_a_policy_that_passes_its_checks():
    (shown,), (policy,) = (blocks("../README.md", language) for language in ("text", "rules"))
    assert_prints("sh", "kb learn examples/loans.csv", shown.replace("\n", " ...\n"))
    Path("policy.rules").write_text(policy, encoding="utf-8")
    run("check policy.rules --strict")
    exec("".join(blocks("../README.md", "python")), {})
