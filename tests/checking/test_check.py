import json

import numpy as np
import pytest
from click.testing import CliRunner

import kb
from kb.checking.on_text import analyse
from kb.cli import cli
from kb.learners.registry import METHODS

HEAD = "target y: ill, well\nattribute age: number\nattribute dose: number\nattribute ward: east, west\n"


@pytest.fixture(scope="module")
def data():
    chance = np.random.default_rng(0)
    age = chance.integers(20, 90, 200).astype(float)
    dose = np.where(np.arange(200) % 2, np.nan, chance.uniform(1, 5, 200).round(1))
    is_ill = (age > 60) | (dose > 4)
    return {"age": age, "dose": dose, "ward": ["east", "west"] * 100, "y": np.where(is_ill, "ill", "well")}


def codes(text, data):
    base = kb.parse(HEAD + text.replace("; ", "\n") + "\notherwise well")
    return [(problem.rule, problem.code) for problem in kb.check(base, data)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("if age > 60 then ill", []),
        ("if age > 600 then ill", [("r1", "range"), ("r1", "never-fires")]),
        ("if age = 50.5 then ill", [("r1", "never-fires")]),
        ("if age > 60 then ill; if age > 70 then ill", [("r2", "shadowed")]),
        ("if age > 60 then ill; if age > 70 or age = 50.5 then ill", [("r2", "never-fires")]),
        ("if age < 50 then ill", [("r1", "mostly-wrong")]),
        ("if dose > 4 then ill", [("r1", "missing")]),
        ("if age > 60 then ill; if dose is missing then well; if dose > 4 then ill", []),
        ("decide by vote; if age < 50 then ill", [("r1", "mostly-wrong")]),
        ("decide by score; if age > 60 then ill -2", [("r1", "mostly-wrong")]),
        ("decide by score; if age > 60 then well -2", []),
        ("decide by score; if age > 91 ± 10 then ill +2", []),
        # The second rule runs against the base rate, but corrects the first.
        ("decide by score; if age > 30 then ill +5; if age > 30 and age < 61 then ill -6", []),
        ("decide by score; if age > 20 then well +9; if age < 70 then ill +2", []),
    ],
)
def test_findings_on_data(text, expected, data):
    assert codes(text, data) == expected


def test_data_without_the_target_gets_the_other_checks(data):
    base = kb.parse(f"{HEAD}if dose > 4 then well\notherwise ill")
    findings = kb.check(base, {"dose": data["dose"]})
    assert [problem.code for problem in findings] == ["missing"]
    assert "did not look for wrong rules" in findings.notes[0]


def test_refused_rows_are_counted_and_left_out():
    base = kb.parse("target y: a, b\nattribute x: number; from 0 to 9\nif x > 5 then a\notherwise b")
    findings = kb.check(base, {"x": [1, 70, 80, 90, 6], "y": list("bbbba")})
    assert findings == []
    assert "refuse 3 of 5 rows" in findings.notes[0] and "in row 2, `x` is 70" in findings.notes[0]
    assert "refuse 1 of 1 row" in kb.check(base, {"x": [70], "y": ["a"]}).notes[0]


def test_a_rule_is_not_skipped_where_typical_values_stand_in(data):
    head = HEAD.replace("dose: number", "dose: number; usually 2, 5")
    assert kb.check(kb.parse(f"{head}decide by score\nif dose > 4 then ill +1\notherwise well"), data) == []


def test_stored_ranges_stand_in_for_data(data):
    learned = kb.learn(data, "y", method="list", validate=False)
    edited = learned.edited(learned.text.replace("decide by first", "decide by first\nif age > 600 then ill"))
    assert [problem.code for problem in kb.check(edited)] == ["range"]


@pytest.mark.parametrize("method", METHODS)
def test_learned_rules_pass_clean(method, data):
    base = kb.learn(data, "y", method=method, validate=False, start=kb.parse("target y: ill < well"))
    assert kb.check(base) == []
    assert kb.check(base, data) == []
    assert kb.check(kb.parse(base.export()), data) == []


@pytest.mark.parametrize("policy", ["first", "vote"])
def test_a_note_excuses_gaps_only_while_it_is_true(policy, data):
    rows = (data["dose"] > 4).sum()
    assert codes(f"decide by {policy}; if dose > 4 then ill # mine; #> {rows} rows", data) == []
    assert codes(f"decide by {policy}; if dose > 4.5 then ill #> {rows} rows", data) == [("r1", "missing")]


def test_a_cost_does_not_make_a_well_fitted_rule_wrong():
    # Within each ward the old are ill less often, but most of them lie in the sicker ward.
    cells = [("east", 80, 50, 50), ("east", 30, 14, 6), ("west", 80, 1, 19), ("west", 30, 20, 180)]
    rows = [(ward, age, y) for ward, age, ill, well in cells for y in ["ill"] * ill + ["well"] * well]
    table = dict(zip(("ward", "age", "y"), map(list, zip(*rows, strict=True)), strict=True))
    points = "decide by score\nif ward = east then ill +3\nif age > 60 then well +0.8\nalways well +2.2"
    assert kb.check(kb.parse(f"{HEAD}cost of missing ill: 3\n{points}"), table) == []


def test_a_refit_does_not_excuse_a_wrong_rule(data):
    fitted = kb.refit(kb.parse(f"{HEAD}if age < 50 then ill\notherwise well"), data)
    assert [problem.code for problem in kb.check(fitted, data)] == ["mostly-wrong"]


def test_rows_that_fall_through_are_not_held_against_the_nearest_rule(data):
    rule = "if at least 2 of (age > 80, age > 85) then ill"
    assert kb.check(kb.parse(f"{HEAD}decide by first as all\n{rule}\notherwise nearest in all"), data) == []


def test_a_learned_rule_is_reported_once_its_attribute_goes_missing(data):
    base = kb.learn(data, "y", method="list", validate=False)
    assert "missing" in {problem.code for problem in kb.check(base, data | {"age": np.full(200, np.nan)})}


def test_the_command(tmp_path):
    path = tmp_path / "a.rules"
    path.write_text(f"{HEAD}if age > 5 and age < 3 then ill\notherwise well")
    run = CliRunner().invoke
    result = run(cli, ["check", str(path)])
    assert result.exit_code == 0
    assert result.stdout.startswith(f"{path}:5:1: warning[never]: rule r1 can never hold\n    if age > 5")
    assert run(cli, ["check", str(path), "--strict"]).exit_code == 1
    path.write_text(f"{HEAD}if aeg > 5 then ill")
    result = run(cli, ["check", str(path), "--format", "json"])
    assert result.exit_code == 1
    assert [each["code"] for each in json.loads(result.stdout)] == ["unknown-attribute"]


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("if age >= 90 then ill", []),
        ("if age < 10 then ill", ["r1"]),
        ("if ward = east then ill", ["r1"]),
        # The second rule beats only the rows that the first leaves.
        ("if age >= 90 then ill; if age >= 80 then ill", []),
    ],
)
def test_a_rule_for_a_rare_class_is_judged_by_its_lift(text, wrong):
    age, turn = np.divmod(np.arange(10_000), 100)
    is_ill = turn < np.select([age >= 90, age >= 80], [40, 4])
    table = {"age": age, "ward": ["east", "west"] * 5000, "y": np.where(is_ill, "ill", "well")}
    assert codes(text, table) == [(label, "mostly-wrong") for label in wrong]


def test_an_analysis_has_the_warnings_of_check_with_their_ranges():
    text = "target y: a, b\nattribute x: number\nif x > 2\n  and x < 1 then a  # never\notherwise b"
    [problem] = analyse(text).problems
    assert [problem] == kb.check(kb.parse(text))
    assert (problem.line, problem.column, problem.end_line, problem.end_column) == (3, 1, 4, 19)
