import csv
import io
import shlex
from pathlib import Path

import pytest

import kb
from kb.learners.registry import METHODS
from support.commands import run, run_json


def write_loans(path="loans.csv"):
    """A tenth of the rows are bad, and most of those are in a band where under half are."""
    rows = [
        f"A{row:05},{row % 40},{'bad' if row % 40 > 29 and row % 7 < 3 else 'good'}" for row in range(840)
    ]
    Path(path).write_text("\n".join(["id,debt,risk", *rows]))


def test_learn_tells_the_whole_story_and_its_next_command_runs():
    result = run("learn penguins.csv")
    for expected in (
        "Target: species (the last column",
        "decide by score",
        "precision",
        "not learned from",
        "Baseline 44.2%",
        " of 68",
    ):
        assert expected in result.stdout
    assert "Saved penguins@1" in result.stderr
    run(shlex.join(shlex.split(result.stderr.splitlines()[-1])[2:]))


def test_learn_names_what_it_left_out_and_points_to_costs_for_a_neglected_class():
    write_loans()
    result = run("learn loans.csv")
    assert "Left out: id" in result.stdout and "--cost bad=5" in result.stderr
    assert "choose bad" in run("learn loans.csv --cost bad=5").stdout
    costs = [run_json(f"eval loans.csv --kb loans@{version} --cost bad=5")["cost"] for version in (1, 2)]
    assert costs[1] < costs[0]
    assert run_json("eval loans.csv")["cost"] == costs[1]


def test_learning_over_hand_edits_says_where_they_are_and_from_carries_them():
    run("import field_guide.rules --name penguins")
    said = run("learn penguins.csv --no-validate").stderr
    assert "penguins@1 holds hand edits" in said and "--from penguins@1" in said
    assert "hand edits" not in run("learn penguins.csv --no-validate --from penguins@1").stderr
    assert "keep torgersen" in kb.load().text and "# Where the bird" in kb.load().text


def test_unchanged_rules_keep_their_labels():
    run("learn penguins.csv --no-validate")
    Path("penguins.rules").write_text(kb.load().text.replace(" r1:", " mine:"))
    run("import penguins.rules")
    run("learn penguins.csv --no-validate")
    assert kb.load("penguins@3") == kb.load("penguins@2")


def test_eval_gives_the_same_figures_in_every_format():
    guide = Path("field_guide.rules")
    guide.write_text(guide.read_text().replace("otherwise Adelie", ""))
    figures = run_json("eval penguins.csv --kb field_guide.rules")
    assert figures["undecided"] == 1 and figures["confusion"]["Gentoo"]["Gentoo"] == 123
    rows = csv.DictReader(io.StringIO(run("eval penguins.csv --kb field_guide.rules").stdout))
    assert [float(row["value"]) for row in rows if row["measure"] == "accuracy"] == [figures["accuracy"]]
    table = run("eval penguins.csv --kb field_guide.rules --format table").stdout
    for expected in (
        f"{figures['accuracy']:.1%}",
        "Undecided 0.3%",
        "123 of 124",
        "AUC",
        "actual \\ decided",
    ):
        assert expected in table
    assert not Path("kb.db").exists()


def test_eval_says_when_the_data_is_the_training_data_and_can_gate():
    run("learn penguins.csv --no-validate")
    assert "training data" in run("eval penguins.csv --min-accuracy 0.9").stderr
    assert (
        "below --min-accuracy"
        in run("eval penguins.csv --kb field_guide.rules --min-accuracy 1", code=1).stderr
    )


def test_refit_saves_a_version():
    run("import field_guide.rules")
    assert "Saved field_guide@2" in run("refit penguins.csv").stderr
    assert [each["action"] for each in run_json("log")] == ["refit", "import"]
    assert run_json("show rules")[0]["rows"] == 52


def test_methods_lists_every_setting():
    listed = {(row["method"], row["setting"]) for row in run_json("methods")}
    assert listed >= {(method.name, each.key) for method in METHODS.values() for each in method.settings}
    assert all(name in run("methods --format table").stdout for name in METHODS)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("learn nowhere.csv", 1, "nowhere.csv"),
        ("learn penguins.csv --target specie", 1, "species"),
        ("learn penguins.csv --set nonsense=1", 1, "no setting"),
        ("learn penguins.csv --cost Emperor=5", 1, "Emperor"),
        ("learn penguins.csv --name a@1", 1, "--name a_1"),
        ("learn penguins.csv --db penguins.csv", 1, "not a kb store"),
        ("learn penguins.csv --db nowhere/kb.db", 1, "folder"),
        ("learn penguins.csv --cost Adelie", 2, "CLASS=COST"),
        ("learn penguins.csv --cost Adelie=-1", 2, "--cost"),
        ("learn penguins.csv --method magic", 2, "scorecard"),
        ("eval penguins.csv", 1, "kb learn"),
        ("eval penguins.csv --kb field_guide.rules --cost Emperor=2", 1, "not a class"),
        ("show reduct field_guide.rules", 1, "no reduct"),
        ("import penguins.csv", 1, "error["),
        ("lern", 2, "Did you mean 'learn'"),
    ],
)
def test_a_mistake_is_explained_and_saves_nothing(command, code, message):
    assert message in run(command, code=code).stderr
    assert not Path("kb.db").exists()
