import math
from datetime import date

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.explain.results import spelled_value
from kb.explain.values import spell_cells
from kb.explain.weighing import LISTED_OF_LONG_STAGE, LONG_STAGE
from support import arithmetic, reference
from support.databases import arrow_table
from support.strategies import PLAIN_NAMES, rows_for, rule_sets

HEAD = """
target risk: good, bad
attribute age: number
attribute debt: number
attribute home: own, rent, free
attribute since: date
term debt is high: 0 -> 0, 10 -> 1
similarity gaussian: age 10, home
"""
SCORECARD = """
define young = age < 30 ± 4
decide by first
  fraud: if since > 2024-01-01 and debt > 50 then bad because "a new account in deep debt"
decide by score
  youth: if young and home != own then bad +2 because "no record yet"
  owner: if home = own then good +3
  clear: if not debt is high then good +1
  base: always good +0.5
"""


def cases_of(data, rules, count):
    table = arrow_table(rules.attributes, rows := data.draw(rows_for(rules, count, count)))
    return rows, table, table.to_pylist()


def plain_rule_sets(*policies):
    return rule_sets(*([policies] if policies else []), names=st.sampled_from(PLAIN_NAMES))


@settings(max_examples=80)
@given(st.data())
def test_any_decision_is_explained_alike_alone_and_in_a_table(data):
    if is_plain := data.draw(st.booleans()):
        rules = data.draw(plain_rule_sets())
        rows, table, cases = cases_of(data, rules, 4)
    else:
        rules, rows = data.draw(arithmetic.policies()), data.draw(arithmetic.rows)[:4]
        cases = (table := arrow_table(rules.attributes, rows)).to_pylist()
    base = kb.KnowledgeBase(rules, "any", 1)  # Stored rules may overlap.
    results = base.infer(table, explain=True, reasons=2)
    by_label = {rule.label: rule for rule in rules.all_rules}
    for index, (row, case, result) in enumerate(zip(rows, cases, results, strict=True)):
        [alone] = base.infer(table.slice(index, 1), explain=True, reasons=2)
        assert alone | {"row": index + 1} == result
        if result["explanation"].startswith("Refused: "):
            with pytest.raises(kb.KbError) as refusal:
                base.decide(case)
            assert str(refusal.value).endswith(result["explanation"][len("Refused: ") : -1])
            continue
        decision = base.decide(case)
        assert (decision.decision, decision.rule) == (result["decision"], result["rule"])
        assert decision.rule in [None, "otherwise", *(each.rule for each in decision.counted)]
        for line in decision.explanation.splitlines():
            assert (
                line.strip().removeprefix("— ").removesuffix(".") in result["explanation"]
                or not line.isprintable()
            )
        for each in decision.counted + decision.reasons:
            condition = by_label[each.rule].condition
            assert bool(each.tests) == (condition is not None)
            if is_plain:
                plain = reference.Interpreter(rules, reference.as_declared(rules, row))
                assert each.degree in (pytest.approx(plain.degree(condition)), plain.holds(condition) is True)
        codes = [
            text.partition(":")[0].partition(" for ")[0]
            for text in (result["reason_1"], result["reason_2"])
            if text
        ]
        assert codes == [each.attribute or each.rule for each in decision.reasons[:2]]


@settings(max_examples=40)
@given(st.data())
def test_points_add_up_and_reasons_are_ranked_by_what_they_cost_the_other_outcome(data):
    rules = data.draw(plain_rule_sets("score"))
    stage = rules.stages[0]
    base = kb.KnowledgeBase(rules, "any", 1)  # Stored rules may overlap.
    rows, table, cases = cases_of(data, rules, 4)
    for row, case, label in zip(rows, cases, base.infer(table).rule, strict=True):
        row = reference.as_declared(rules, row)
        if label == "refused" or reference.infer(rules, row).stage != 0:
            continue
        decision, plain = base.decide(case), reference.Interpreter(rules, row)
        sums = plain.sums(stage)
        for name, total in sums.items():
            own = [each.points for each in decision.counted if each.conclusion == name]
            assert sum(own) == pytest.approx(total, abs=1e-8)
        other = max((name for name in sums if name != decision.decision), key=sums.get)
        costs = {}
        for rule in stage.rules:
            for_other = rule.points * {other: 1, decision.decision: -1}.get(rule.conclusion, 0)
            cost = reference.rounded(max(for_other, 0) - for_other * plain.degree(rule.condition))
            if cost > 0 and rule.condition:
                costs[rule.label] = cost
        assert [each.rule for each in decision.reasons] == sorted(costs, key=lambda label: -costs[label])
        assert [abs(each.points) for each in decision.reasons] == pytest.approx(sorted(costs.values())[::-1])


def test_a_scorecard_case_in_full():
    decision = kb.parse(HEAD + SCORECARD).decide({"age": 28, "debt": 8, "home": "rent"})
    assert str(decision) == (
        "bad, with confidence 69.0%\n\n"
        "Points: bad +1.5, good +0.7\n\n"
        "youth: gives bad +1.5, as\n"
        "    age is 28 (counts 75% as below 30 ± 4)\n"
        "    home is rent (not own)\n"
        "    — no record yet\n"
        "base: always gives good +0.5\n"
        "clear: gives good +0.2, as\n"
        "    debt is 8 (counts 20% as not high)\n\n"
        "Missing: since"
    )
    assert [(each.rule, each.points, each.missed) for each in decision.reasons] == [
        ("owner", 3, True),
        ("youth", 1.5, False),
        ("clear", 0.8, True),
    ]
    assert str(decision.reasons[0]) == "owner: would give good +3, but\n    home is rent (not own)"
    age = decision.counted[0].tests[0]
    assert (age.test, age.value, age.holds, age.degree) == ("age < 30 ± 4", 28, True, 0.75)
    assert decision.scores == pytest.approx({"good": 1 / (1 + math.exp(0.8)), "bad": decision.confidence})


@pytest.mark.parametrize(
    ("text", "case", "explanation", "reason"),
    [
        (
            SCORECARD,
            {"since": date(2024, 3, 1), "debt": 60, "age": 1, "home": "own"},
            "fraud: says bad, as since is 2024-03-01 (after 2024-01-01), debt is 60 (above 50)"
            " — a new account in deep debt.",
            "fraud: says bad",
        ),
        (
            "if age between 18 and 30 and home in (own, free) then good\notherwise bad",
            {"age": 20, "home": "rent"},
            "No rule decides this case outright, so `otherwise` does.",
            "r1: would say good, but home is rent (none of own, free)",
        ),
        ("if age > 1 then good", {"age": None}, "No rule decides this case. Missing: age.", "r1: would say"),
        (
            "decide by score\nif age > 1 then good +1\n"
            "choose bad if chance >= 0.5\nchoose good if chance >= 0.9",
            {"age": 2},
            "No rule decides this case. Points: good +1, bad 0; the chance of bad, 26.9%, is below the 50% "
            "needed; the chance of good, 73.1%, is below the 90% needed. "
            "r1: gives good +1, as age is 2 (above 1).",
            None,
        ),
        (
            "decide by score\nif age > 1 then good +1\nif debt < 1 then good +2\nchoose bad if chance >= 0.2",
            {"age": 2, "debt": 1},
            "No rule counts for this decision; too little counts against it. Points: good +1, bad 0; the "
            "chance of bad, 26.9%, reaches the 20% needed. r1: gives good +1, as age is 2 (above 1).",
            "r2: would give good +2, but debt is 1 (not below 1)",
        ),
        (
            "decide by vote\nif age > 1 then good\nif at least 1 of (age < 0, debt > 0) then bad\nalways bad",
            {"age": 2, "debt": 1},
            "Votes: bad 2, good 1. r2: votes for bad, as 1 of 2 tests hold (1 needed), "
            "debt is 1 (above 0), though age is 2 (not below 0). r3: always votes for bad. "
            "r1: votes for good, as age is 2 (above 1).",
            "r2: votes for bad",
        ),
        (
            "decide by strongest\nif debt is high then bad confidence 0.5",
            {"debt": 8},
            "Strength: bad 0.4, good 0. r1: says bad with strength 0.4, as debt is 8 (counts 80% as high).",
            "r1: says bad",
        ),
        (
            "decide by nearest as s\nif similarity to (age = 30, home = own) >= 0.9 then good\n"
            "otherwise nearest in s",
            {"age": 30, "home": "rent"},
            "No rule decides this case outright, so the nearest one does. "
            "r1: says good, as similarity is 0.5 (below 0.9) [age 30 against 30, home rent against own].",
            "r1: says good",
        ),
    ],
)
def test_each_policy_in_words(text, case, explanation, reason):
    [row] = kb.parse(HEAD + text).infer([case], explain=True, reasons=1)
    assert row["explanation"] == explanation
    assert row["reason_1"] is None if reason is None else row["reason_1"].startswith(reason)


def test_bounds_show_the_tightest_of_each_kind():
    base = kb.parse(
        "target t: A < B < C < D\nattribute x: number\ndecide by bounds around A\n"
        "if x > 1 then at least B\nif x > 2 then at least C\n"
        "if x < 9 then at most C\nif x < 99 then at most D"
    )
    assert [each.effect for each in base.decide({"x": 5}).counted] == ["says at least C", "says at most C"]
    assert base.decide({"x": 0}).explanation.startswith("No rule sets a bound at this class")


def test_a_long_vote_lists_its_closest_rules():
    lines = [f"if similarity to (age = {age}) >= 0.1 then good" for age in range(LONG_STAGE + 1)]
    decision = kb.parse(HEAD + "decide by vote\n" + "\n".join(lines)).decide({"age": 10.2})
    assert [each.rule for each in decision.counted] == ["r11", "r12", "r10", "r13", "r9"][
        :LISTED_OF_LONG_STAGE
    ]
    assert f"good {LONG_STAGE + 1}" in decision.explanation


def test_deciding_does_not_explain_until_asked(monkeypatch):
    monkeypatch.setattr("kb.explain.story.Story", None)
    assert kb.parse(HEAD + SCORECARD).decide({"home": "own"}).rule == "owner"


def test_a_case_is_read_as_a_row_would_be():
    base = kb.parse(HEAD + SCORECARD)
    expected = {"age": 28, "debt": None, "home": "rent", "since": None}
    assert base.decide({"Age": "28", "home": " RENT", "debt": "NA", "id": 7}).values == expected
    assert base.decide(pandas.Series({"age": 28, "home": "rent", "debt": math.nan})).values == expected
    assert base.decide({"age": 28, "home": "rent", "debt": None, "debts": 5}).values == expected
    for case, message in (({"debts": 5}, "did you mean `debt`"), ({"age": "old"}, "`old`"), ([1], "dict")):
        with pytest.raises(kb.KbError, match=message):
            base.decide(case)


@pytest.mark.parametrize("kind", ["number", "date"])
def test_cells_spelled_in_bulk_are_spelled_as_one_cell_is(kind):
    random = np.random.default_rng(0)
    edges = [
        0,
        -0.0,
        1,
        1e-4,
        9.99e-5,
        -1e-4,
        1e15 + 0.5,
        1e16,
        1e300,
        5e-324,
        np.inf,
        -np.inf,
        np.nan,
        0.1 + 0.2,
    ]
    values = np.append(random.normal(size=2000) * 10.0 ** random.integers(-8, 18, 2000), edges)
    assert spell_cells(values, kind).tolist() == [spelled_value(value, kind) for value in values.tolist()]
