import csv
import io
import json
import shutil

import numpy as np
import pytest

import kb
from support.commands import EXAMPLES, run
from support.manual import blocks, printed_by


@pytest.fixture
def visits(folder):
    """150 patients with 4 visits each. `x` ranks a rare class, and never makes it the likelier."""
    random = np.random.default_rng(0)
    with (folder / "visits.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["patient", "seen", "w", "x", "y"])
        for row in range(600):
            x = round(random.random(), 3)
            seen = f"2024-{1 + row // 50:02}-{1 + row % 28:02}"
            writer.writerow(
                [
                    f"p{row % 150}",
                    seen,
                    1 + row % 2,
                    x,
                    "ill" if random.random() < 0.3 * (x > 0.6) else "well",
                ]
            )
    return "visits.csv"


ROLES = "--group", "patient", "--time", "seen", "--weight", "w"


def test_learn_shows_a_useful_ranking_as_useful(visits):
    result = run("learn", visits, "--group", "patient", "--ignore", "seen")
    assert "each patient in one fold" in result.stdout and "AUC 0.8" in result.stdout
    assert "log loss" in result.stdout and "not clearly more accurate" not in result.stderr
    assert "equally common" in run("learn", visits, *ROLES, "--balanced").stdout


def test_every_command_takes_the_columns_that_describe_rows(visits):
    learned = json.loads(run("learn", visits, *ROLES, "--recall", "ill=0.8", "--format", "json").stdout)
    assert learned["validation"]["rows"] == pytest.approx(120, abs=3)
    assert next(each for each in learned["validation"]["classes"] if each["name"] == "ill")["recall"] >= 0.8
    assert kb.load("visits").text.count("never used") == 3
    assert "flattered" in run("refit", visits, *ROLES).stdout
    figures = json.loads(run("eval", visits, *ROLES, "--by", "w", "--format", "json").stdout)
    assert [each["rows"] for each in figures["subgroups"]] == [300, 300]
    assert figures["periods"][0]["name"].startswith("2024-01-01 to 2024-03")
    lines = list(csv.reader(io.StringIO(run("eval", visits, *ROLES, "--all", "--format", "csv").stdout)))
    assert ["auc_interval_low", "", str(figures["auc_interval"][0])] in lines
    assert sum(each[0] == "mistake_actual" for each in lines) == len(figures["mistakes"]) > 0
    assert "Cut-offs: flagging rows as ill" in run("eval", visits, *ROLES, "--format", "table").stdout
    shown = run("compare", visits, *ROLES[2:], "--methods", "scorecard,list", "--format", "table").stdout
    assert "Tested on the latest rows, best log loss first" in shown


def test_compare_judges_by_what_every_method_gives(visits):
    def metric(*methods, **keywords):
        return kb.compare(visits, methods=methods, ignore=["patient", "seen"], folds=2, **keywords).metric

    assert metric("scorecard", "list") == "log_loss"
    assert metric("scorecard", "neighborhood") == "accuracy"
    assert metric("scorecard", "list", costs={"ill": 5}) == "cost"
    run("compare", visits, "--ignore", "patient", "--methods", "list,neighborhood", "-o", "folds.csv")
    with open("folds.csv", newline="") as file:
        assert {each["log_loss"] for each in csv.DictReader(file) if each["method"] == "neighborhood"} == {""}


def test_learn_says_when_the_rules_hold_training_rows(visits):
    assert "training rows" in run("learn", visits, "--method", "neighborhood", "--no-validate").stderr
    assert "training rows" not in run("learn", visits, "--no-validate").stderr


def test_the_examples_of_the_manual_run(folder):
    shutil.copytree(EXAMPLES, folder / "examples")
    assert "choose bad if chance >= 0.167" in printed_by("sh", blocks("validation.md", "sh")[-1])
    exec(*blocks("validation.md", "python"), {})


@pytest.mark.parametrize("label", ["2024{:02}", "2024-03-{:02}", "Northern and Western Region {:02}"])
@pytest.mark.parametrize("options", [(), ("--cost", "ill=5")])
def test_each_subgroup_has_whole_lines_at_80_columns(label, options, folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    labels = [label.format(number) for number in range(1, 25)]
    lines = (f"{labels[row % 24]},{row % 7},{'ill' if row % 5 == 0 else 'well'}\n" for row in range(2400))
    (folder / "rows.csv").write_text("part,x,y\n" + "".join(lines))
    (folder / "own.rules").write_text(
        "target y: well, ill\nattribute x: number\ndecide by score\nif x > 3 then ill +2\nalways well +1\n"
    )
    shown = run("eval rows.csv --kb own.rules --by part --format table", *options).stdout
    tables = [table.splitlines() for table in shown[shown.index("By part") :].split("\n\n")]
    for _, headings, *rows in tables:
        assert [row[: len(labels[0])] for row in rows] == labels
        assert max(map(len, [headings, *rows])) <= 80
    assert all(heading in "".join(table[1] for table in tables) for heading in ("log loss", "precision"))
