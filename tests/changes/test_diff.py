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
        ("if x > 1 then A", "if z > 1 then B; if x > 1 then A", ["added rule r1"]),
        (
            "if x > 1 then A; if x > 5 then A",
            "if x > 9 then A; if x > 1 then A; if x > 5 then A",
            ["added rule r1"],
        ),
        (
            "p: if x > 1 then A; if z > 1 then B",
            "if x > 1 then A; otherwise B",
            ["removed rule r1", "added otherwise", "reworded rule r1"],
        ),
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
        (
            "decide by score; if x > 0.4 ± 0.3 then A +1",
            "decide by score; if x > 0.1 fully at 0.7 then A +1",
            ["reworded rule r1"],
        ),
        ("if x > 5 ± 2 then A", "if x > 3 fully at 7 then A", ["changed rule r1"]),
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
    shuffled = rules.revised(stages=stages)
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


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("number", "number; required", "now `required`"),
        ("number; in %; never used", "number", "no longer `in %`, no longer `never used`"),
        ("number; from 0 to 9", "number; from 0 to 5", "now `from 0 to 5` (was `from 0 to 9`)"),
        ("number", "number; missing -9; higher favours A", "now `higher favours A`, now `missing -9`"),
        ("a, b, ...", "a, c", "adds c, drops b, other values are now refused"),
        ("a 50%, b 50%", "a 40%, b 60%; closed", "other values are now refused, other typical values"),
    ],
)
def test_each_clause_is_told_in_words(before, after, said):
    (change,) = kb.diff(
        *(kb.parse(f"target y: A, B\nattribute x: {each}") for each in (before, after))
    ).changes
    assert change.heading == f"Changed attribute x: {said}"


def scorecard(points, ramp="5 fully at 15", usually="", more=""):
    head = f"target y: A, B\nattribute x: number{usually}\n"
    return base(f"decide by score; if x > {ramp} then A +{points}; always B +{points / 2}; {more}", head)


def test_costs_and_ramps_are_told_in_words():
    difference = kb.diff(scorecard(2), scorecard(2, "5 fully at 9", more="cost of missing A: 4"))
    assert [each.heading for each in difference.changes] == [
        "Added cost of missing A: from 1 to 4",
        "Changed rule r1: condition (x is now a ramp from 5 to 9, was a ramp from 5 to 15)",
    ]


def test_typical_values_make_one_change_and_come_last(tmp_path):
    for name, typical, points in (("a", 1, 1), ("b", 2, 3)):
        declared = "".join(f"attribute {each}: number; usually {typical}, 9\n" for each in "pqr")
        rules = f"if p > 1 then A +1\nif q > 1 and r > 1 then B +{points}"
        (tmp_path / f"{name}.rules").write_text(f"target y: A, B\n{declared}decide by score\n{rules}")
    paths = [str(tmp_path / f"{name}.rules") for name in "ab"]
    assert [each.subject for each in kb.diff(*paths).changes] == ["rule r2", "typical values"]
    assert "usually" not in CliRunner().invoke(cli, ["diff", *paths]).stdout
    assert "usually 2, 9" in CliRunner().invoke(cli, ["diff", *paths, "--all"]).stdout
    assert kb.diff(
        scorecard(1, usually="; usually 1, 2"), scorecard(1, usually="; usually 2, 1")
    ).same_meaning


def test_chances_are_judged_by_log_loss():
    effect = kb.diff(scorecard(0), scorecard(6), ROWS).effect
    leads = [6 * min(max((x - 5) / 10, 0), 1) - 3 for x in ROWS["x"]]
    loss = sum(math.log1p(math.exp(lead if x < 10 else -lead)) for x, lead in enumerate(leads)) / 20
    assert (effect.measure, effect.better) == ("log_loss", "after")
    assert effect.verdict.startswith(f"Log loss is better, from 0.6931 to {loss:.4f}, which is unlikely")
    assert kb.diff(scorecard(6), scorecard(2), ROWS).effect.verdict.startswith(
        "No decision changes.\nLog loss is worse"
    )


@pytest.mark.parametrize("cost", ["", "cost of missing A: 5"])
def test_rules_that_decide_nothing_never_win(cost):
    idle = scorecard(8, more=f"choose A if chance >= 1; {cost}")
    assert kb.diff(scorecard(6, more=cost), idle, ROWS).effect.better == "before"


def test_a_ranking_that_accuracy_would_discard_is_pointed_out():
    rare = ROWS | {"y": ["B"] * 18 + ["A"] * 2}
    assert (
        "the earlier rules rank the rows better"
        in kb.diff(scorecard(6), base("otherwise B"), rare).effect.verdict
    )


def test_weights_can_turn_the_verdict():
    rows = ROWS | {"w": [1] * 10 + [9] + [1] * 9}
    assert kb.diff(split_at(8), split_at(11), rows).effect.better == "after"
    weighed = kb.diff(split_at(8), split_at(11), rows, weight="w").to_dict()
    assert (weighed["better"], weighed["accuracy_after"]) == ("before", pytest.approx(19 / 28))


def test_rows_without_a_class_are_listed(tmp_path):
    limited = split_at(11, HEAD.replace("x: number", "x: number; from 1 to 99"))
    for name, rules in (("a", split_at(9)), ("b", limited)):
        (tmp_path / f"{name}.rules").write_text(rules.text)
    arguments = ["diff", str(tmp_path / "a.rules"), str(tmp_path / "b.rules"), "--data", "-"]
    printed = CliRunner().invoke(cli, arguments, input="x\n0\n9\n10\n11\n").stdout
    assert "On 4 rows: 3 decided otherwise\nChanges: 2 from A to B, 1 from B to refused." in printed
    effect = kb.diff(split_at(9), limited, {"x": [9, 10], "y": [None, "A"]}).effect
    assert (effect.unjudged, effect.broken) == ([1], [2])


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


@pytest.mark.parametrize(
    ("old", "new", "reworded"), [("", "", 0), ("r{}: ", "r{}: ", 0), ("a{}: ", "b{}: ", 80)]
)
def test_real_changes_come_first_and_renumbering_is_none(old, new, reworded, tmp_path):
    def rates(name, label, table):
        lines = (f"{label.format(n)}if zone = {zone} then {rate}" for n, (zone, rate) in enumerate(table, 1))
        (tmp_path / name).write_text("target rate: number\nattribute zone: number\n" + "\n".join(lines))
        return str(tmp_path / name)

    table = {zone: zone for zone in range(1, 82)}
    files = rates("a.rules", old, table.items()), rates("b.rules", new, ({0: 0} | table | {70: 7000}).items())
    kinds = [change["kind"] for change in kb.diff(*files).to_dict()["changes"]]
    assert kinds == ["added", "changed"] + ["reworded"] * reworded
    assert "if zone = 70 then 7000" in CliRunner().invoke(cli, ["diff", *files]).stdout


def test_a_moved_threshold_is_judged_by_what_it_trades():
    strict, lax = (scorecard(6, more=f"choose A if chance >= {cut}; otherwise B") for cut in (0.9, 0.2))
    rows = ROWS | {"y": ["B"] * 12 + ["A"] * 8}
    effect = kb.diff(strict, lax, rows).effect
    assert effect.measure == "accuracy" and "Log loss" not in effect.verdict
    assert "from 30.0% to 60.0%, those found from 6 to 8 of 8, and false alarms from 0 to 4" in effect.verdict
    assert "pays if a missed A costs more than 2 times" in effect.verdict
    assert effect.swap_set.swapped_in == effect.swap_set.swapped_out == ()


def test_rows_are_swapped_in_and_out_at_an_equal_rate():
    rows = {"x": range(21), "z": [0] * 17 + [9, 9, 0, 0], "y": [None] + ["B"] * 14 + ["A"] * 6}
    difference = kb.diff(base("if z > 5 or x = 1 or x = 2 then A; otherwise B"), scorecard(6), rows)
    swaps = difference.to_dict()["swap_set"]
    # The chances are equal from x = 15 up, so the two rows there that were flagged stay so.
    assert (swaps["flagged"], swaps["swapped_in"], swaps["swapped_out"]) == (0.2, (2, 3), (16, 17))
    assert (swaps["rate_in"], swaps["rate_out"]) == (0, 1)
    assert (swaps["bad_rate_before"], swaps["bad_rate_after"]) == (4 / 16, 2 / 16)


def test_a_change_of_amounts_has_its_total():
    old, new = (
        base(f"if x > 9 then {fee}; otherwise 1", "target fee: number\nattribute x: number\n")
        for fee in (3, 4)
    )
    difference = kb.diff(old, new, {"x": ROWS["x"]})
    assert "The total rises by 10 (25.0%), from 40 to 50." in difference.effect.verdict
    assert difference.to_dict()["total_change"] == 10


RATES = """\
target zone: near, far
target fee: number; unit "$"
attribute zip: text
attribute size: number
decide zone, fee by first
  | zip | zone | fee |
  | 001 | near | 1   |
  | 002 | near | 1   |
  | 003 | far  | 3   |
  | 004 | far  | 4   |
otherwise far, 9
"""


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"far  | 3": "far  | 3.5"}, ["Changed rule r3: fee from 3 to 3.5"]),
        ({"far  | 3": "near | size"}, ["Changed rule r3: zone from far to near, fee from 3 to size"]),
        ({"| 002": "| 005"}, ["Changed rule r2: condition"]),
        ({"  | 001": "  | 000 | far | 3 |\n  | 001"}, ["Added rule r1"]),
        (
            {"  | 001 | near | 1   |\n": "", "otherwise": "| 009 | near | 1 |\notherwise"},
            ["Removed rule r1", "Added rule r4"],
        ),
        ({"far, 9": "far, 8"}, ["Changed otherwise of zone, fee: fee from 9 to 8"]),
        ({"otherwise far, 9": ""}, ["Removed otherwise of zone, fee"]),
        ({"by first": "by unique"}, ["Changed stage 1 of zone, fee"]),
        ({"001": "00x", "002": "001", "00x": "002"}, ["Reworded stage 1: the rows are in another order"]),
        ({"size: number": "size: whole number"}, ["Changed attribute size: now whole number, was number"]),
        ({"size: number": 'size: number; unit "kg"'}, ['Changed attribute size: now `unit "kg"`']),
        ({"zip: text": 'zip: text; label "Postcode"'}, ["Reworded attribute zip: label"]),
        ({'"$"': '"$"; label "Fee"'}, ["Reworded target fee: label"]),
        ({'"$"': '"€"'}, ['Changed target fee: now `unit "€"` (was `unit "$"`)']),
        ({"near, far": "near, far; internal"}, ["Changed target zone: now internal"]),
    ],
)
def test_a_table_with_several_results_has_one_change_for_each_edit(edits, expected):
    text = RATES
    for old, new in edits.items():
        text = text.replace(old, new)
    assert [each.heading for each in kb.diff(kb.parse(RATES), kb.parse(text)).changes] == expected


def test_the_order_of_rows_that_overlap_is_a_change():
    head = "target fee: number\nattribute size: number\ndecide by first\n| size | fee |\n"
    found = kb.diff(kb.parse(head + "| < 1 | 1 |\n| < 2 | 2 |"), kb.parse(head + "| < 2 | 2 |\n| < 1 | 1 |"))
    assert [each.kind for each in found.changes] == ["moved"]


def test_a_new_layout_or_a_joining_of_stages_changes_no_decision():
    declarations, rows = (
        RATES.partition("decide")[0],
        [("001", "near", 1), ("002", "near", 1), ("003", "far", 3), ("004", "far", 4)],
    )
    lines = "decide zone, fee by first\n" + "".join("if zip = {} then {}, {}\n".format(*row) for row in rows)
    found = kb.diff(kb.parse(f"{declarations}{lines}otherwise far, 9"), kb.parse(RATES))
    assert [each.heading for each in found.changes] == [
        "Reworded layout of stage 1 of zone, fee: now a table"
    ]
    apart = "".join(
        f"decide {name} by first\n"
        + "".join(f"if zip = {row[0]} then {row[at]}\n" for row in rows)
        + f"otherwise {last}\n"
        for name, at, last in (("zone", 1, "far"), ("fee", 2, 9))
    )
    assert kb.diff(kb.parse(declarations + apart), kb.parse(RATES)).same_meaning
    assert not kb.diff(
        kb.parse(declarations + apart.replace("then 4", "then 5")), kb.parse(RATES)
    ).same_meaning
