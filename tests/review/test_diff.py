import json
import math
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.cli import cli
from kb.record import Record
from support import reference
from support.strategies import rows_for, rule_sets

HEAD = "target y: A, B\nattribute x: number\nattribute z: number\nattribute c: a, b\n"
ROWS = {"x": list(range(20)), "y": ["B"] * 10 + ["A"] * 10}


def base(text, head=HEAD):
    return kb.parse(head + text.replace("; ", "\n"))


def split_at(threshold, head=HEAD):
    return base(f"if x >= {threshold} then A; otherwise B", head)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("if x > 1 then A # a comment", "IF x > 1.0 THEN A", []),
        ("if x between 1 and 2 then A", "if not x > 2 and x >= 1 then A", ["reworded rule r1"]),
        ("if c in (a, b) then A", "new: if c in (b, a) then A", ["reworded rule new"]),
        ("if x > 1 then A", "if x > 2 then A", ["changed rule r1"]),
        ("if x > 1 then A", "if x > 1 then B confidence 0.5", ["changed rule r1"]),
        ("if x > 1 then A", "if z > 1 then B; if x > 1 then A", ["added rule r1", "reworded rule r2"]),
        ("p: if x > 1 then A; q: if z > 1 then B", "q: if z > 1 then B", ["removed rule p"]),
        (
            "p: if x > 1 then A; q: if z > 1 then B",
            "q: if z > 1 then B; p: if x > 1 then A",
            ["moved rule q"],
        ),
        (
            "decide by score; p: always A +1; q: always B +2",
            "decide by score; q: always B +2; p: always A +1",
            [],
        ),
        (
            "define d = x > 1; if d then A",
            "define d = x > 2; if d then A",
            ["changed definition d", "changed rule r1"],
        ),
        ("if x > 1 then A", "decide by vote; if x > 1 then A", ["changed stage 1"]),
        ("decide by score", "decide by score; choose A if chance >= 0.3", ["added thresholds of stage 1"]),
        (
            "decide by vote as p; decide by vote as q",
            "decide by vote as q; decide by vote as p",
            ["moved stage q"],
        ),
        (
            "decide by vote as p; always A; decide by vote as q",
            "decide by vote as p; decide by vote as q; always A",
            ["moved rule r1"],
        ),
        ("otherwise A", "otherwise B", ["changed otherwise"]),
    ],
)
def test_changes(before, after, expected):
    assert [f"{each.kind} {each.subject}" for each in kb.diff(base(before), base(after)).changes] == expected


@settings(max_examples=50)
@given(st.data())
def test_shuffled_rules_said_to_mean_the_same_decide_alike(data):
    rules = data.draw(rule_sets())
    stages = tuple(
        replace(stage, rules=tuple(data.draw(st.permutations(stage.rules)))) for stage in rules.stages
    )
    shuffled = replace(rules, stages=stages)
    difference = kb.diff(kb.KnowledgeBase(rules), kb.KnowledgeBase(shuffled))
    assert {change.kind for change in difference.changes} <= {"moved"}
    for row in data.draw(rows_for(rules)) if difference.same_meaning else ():
        assert reference.infer(rules, row).decision == reference.infer(shuffled, row).decision


def test_rows_fixed_and_broken():
    effect = kb.diff(split_at(2), split_at(11), ROWS).effect
    assert (effect.fixed, effect.broken) == (list(range(3, 11)), [11])
    assert effect.p_value == pytest.approx(2 * (math.comb(9, 0) + math.comb(9, 1)) / 2**9)
    assert "7 rows better, which is unlikely to be chance" in effect.verdict
    assert next(effect.rows()) == {
        "row": 11,
        "effect": "broken",
        "actual": "A",
        "before": "A",
        "after": "B",
        "rule_before": "r1",
        "rule_after": "otherwise",
    }
    assert (
        "2 rows worse, which could well be chance" in kb.diff(split_at(10), split_at(8), ROWS).effect.verdict
    )


def test_classes_are_compared_by_name_and_rows_keep_their_numbers():
    reordered = split_at(10, HEAD.replace("A, B", "B, C, A"))
    effect = kb.diff(split_at(8), reordered, ROWS | {"y": [None, *ROWS["y"][1:]]}).effect
    assert (effect.fixed, effect.broken, effect.after.confusion.row_count) == ([9, 10], [], 19)


def test_costs_get_a_verdict_of_their_own():
    costly = replace(split_at(11), record=Record(settings={"costs": {"A": 5}}))
    verdict = kb.diff(costly, split_at(8), ROWS).effect.verdict
    assert "1 row worse" in verdict
    assert "The cost falls by 3, which could well be chance" in verdict


def test_the_command_compares_a_version_with_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["x,y", *(f"{x % 20},{'AB'[x % 20 < 10]}" for x in range(100))]
    (tmp_path / "train.csv").write_text("\n".join(lines))
    (tmp_path / "new.csv").write_text("\n".join(lines[:21]))
    (tmp_path / "edit.rules").write_text(split_at(12).text, encoding="utf-8")
    run = CliRunner().invoke
    run(cli, ["learn", "train.csv", "--method", "list", "--no-validate"])
    result = run(cli, ["diff", "train", "edit.rules", "--data", "train.csv"])
    assert "On 100 rows: 0 fixed, 10 broken" in result.stdout
    assert "training data" in result.stderr
    assert "no earlier version" in run(cli, ["diff", "train"]).stderr
    run(cli, ["import", "edit.rules", "--name", "train"])
    result = json.loads(run(cli, ["diff", "--data", "new.csv", "--format", "json"]).stdout)
    assert (result["before"], result["broken"], result["training_data"]) == ("train@1", 2, False)


def test_a_difference_prints_as_a_summary():
    printed = str(kb.diff(split_at(10), split_at(8), ROWS)).splitlines()
    assert printed[0] == "Changed rule r1: condition" and printed[1].endswith("0 fixed, 2 broken")
