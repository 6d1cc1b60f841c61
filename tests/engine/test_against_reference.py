"""The engine gives what the plain interpreter gives, and both give what the language says."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.engine.engine import Engine, evaluate
from kb.grammar import conditions as c
from kb.grammar.lowering import Lowering
from kb.grammar.parser import parse_rules
from support import reference
from support.strategies import POLICIES, rows_for, rule_sets
from support.tables import table_of_rows


def close(expected):
    """Sums in another order may round to the next ninth decimal."""
    return pytest.approx(math.nan if expected is None else expected, abs=2e-9, nan_ok=True)


def check_engine(rules, rows):
    rows = [reference.as_declared(rules, row) for row in rows]
    engine, table = Engine(rules), table_of_rows(rules.used_attributes, rows)
    expected = [reference.infer(rules, row) for row in rows]
    assert engine.decide(table).tolist() == [each.decision for each in expected]
    for found in (engine.infer(table), scored := engine.infer(table, scores=True)):
        assert found.classes.tolist() == [each.decision for each in expected]
        assert found.rule.tolist() == [each.rule for each in expected]
        assert found.stage.tolist() == [each.stage for each in expected]
        assert found.confidence.tolist() == [close(each.confidence) for each in expected]
    for row, scores, each in zip(rows, scored.scores.tolist(), expected, strict=True):
        assert scores == close(each.scores or [math.nan] * len(scores))
        alone = engine.infer_case([row.get(attribute.name) for attribute in rules.used_attributes])
        assert alone == (each.decision, close(each.confidence), each.rule, each.stage)


@pytest.mark.parametrize("policies", [*([policy] for policy in POLICIES), POLICIES], ids="-".join)
@settings(max_examples=30)
@given(st.data())
def test_decisions(policies, data):
    rules = data.draw(rule_sets(policies))
    check_engine(rules, data.draw(rows_for(rules, 12, 12)))


@settings(max_examples=60)
@given(st.data())
def test_every_part_of_a_condition_and_its_negation(data):
    rules = data.draw(rule_sets(["score", "nearest"]))
    rows = data.draw(rows_for(rules, 8, 8))
    ranks = [part for rule in rules.rules for part in rules.walk(rule.condition) if isinstance(part, c.Rank)]
    concepts = {part for rank in ranks for part in rank.parts if isinstance(part, c.IsWord)}
    parts = [part for rule in rules.rules for part in rules.walk(rule.condition) if part not in concepts]
    conditions = parts + [c.Not(part) for part in parts]
    lower = Lowering(rules)
    found = evaluate(rules, [lower(each) for each in conditions], table_of_rows(rules.attributes, rows))
    for index, row in enumerate(rows):
        plain = reference.Interpreter(rules, row)
        assert found.holds[:, index].tolist() == [plain.holds(each) is True for each in conditions]
        assert found.degrees[:, index].tolist() == close([plain.degree(each) for each in conditions])
        for part, measure in zip(parts, found.measures[:, index], strict=False):
            if isinstance(part, c.Near | c.Rank | c.AtLeast):
                assert measure == close(plain.measure(part))


@settings(max_examples=30)
@given(st.data(), st.sampled_from([1, 63, 64, 65, 511, 512, 513, 1089]))
def test_a_row_gets_the_same_in_any_batch_and_coverage_counts_it(data, size):
    rules = data.draw(rule_sets())
    rows = data.draw(rows_for(rules, 6, 6))
    picks = np.random.default_rng(size).integers(len(rows), size=size)
    engine, small = Engine(rules), table_of_rows(rules.used_attributes, rows)
    few, many = engine.infer(small, scores=True), engine.infer(small.take(picks), scores=True)
    for name in ("classes", "confidence", "rule", "stage", "scores"):
        np.testing.assert_array_equal(getattr(many, name), getattr(few, name)[picks])
    np.testing.assert_array_equal(engine.decide(small.take(picks)), few.classes[picks])

    labels = np.arange(len(rows), dtype=np.int32) % len(rules.classes)
    each_row = np.array([reference.coverage(rules, [row], [k]) for row, k in zip(rows, labels, strict=True)])
    np.testing.assert_array_equal(engine.coverage(small.take(picks), labels[picks]), each_row[picks].sum(0))


HEAD = """
target t: A < B < C
attribute x: number
attribute y: number
attribute size: small < medium < large, ...
term x is high: 0 -> 0, 10 -> 1
similarity gaussian: x 1, size
distance connection 0.1: x 10, y 10, size
"""
SOFTMAX = math.exp(1) / (math.exp(1) + 2)
RANKS = """
concept x is big: highest
concept y is near: nearest 0
decide by strongest
if rank(x is big and y is near) then B
reference x, y:
(1, 3)
(2, -1)
(?, 5)
(9, 9)
"""
BY_HAND = [
    ("if not x > 1 then A\notherwise B", {}, ("B", None, "otherwise")),
    ("if x > 1 or y > 1 then A confidence 0.8", {"y": 2.0}, ("A", 0.8, "r1")),
    ("if not (x > 1 and y > 1) then A", {"y": 2.0}, (None, None, None)),
    ("if not (x > 1 and y > 1) then A", {"y": 0.0}, ("A", None, "r1")),
    ("if size < large then A\nif size != large then B", {"size": "huge"}, ("B", None, "r2")),
    ("if not at least 2 of (x > 1, y > 1, size = small) then A", {"x": 2.0, "y": 0.0}, (None, None, None)),
    ("if x is high then C", {"x": 5.0}, ("C", None, "r1")),
    ("decide by score\nif x > 3 ± 0.5 then B +4", {"x": 2.75}, ("B", SOFTMAX, "r1")),
    ("decide by score\nif x > 3 ± 0.5 then B +4", {"x": 2.5}, (None, None, None)),
    ("decide by score\nalways B +5\nif x > 0 then B +0.1\nalways B -4.1", {"x": 1.0}, ("B", SOFTMAX, "r2")),
    ("decide by score\nalways B +0.1\nalways B +0.2\nalways A +0.3\nalways C -99", {}, ("A", 0.5, "r3")),
    ("decide by score\nalways C -99\nif x > 0 then B -98", {"x": 1.0}, ("A", 1.0, "r2")),
    ("decide by score\nalways A +1\nchoose C if chance >= 0.2", {}, ("C", (1 - SOFTMAX) / 2, "otherwise")),
    (
        "decide by score\nalways A +1\nchoose C if chance >= 0.3\notherwise B",
        {},
        ("B", (1 - SOFTMAX) / 2, "otherwise"),
    ),
    (
        "decide by strongest\nif x is high then C confidence 0.5\nalways A confidence 0.3",
        {"x": 8.0},
        ("C", 0.4, "r1"),
    ),
    ("decide by vote\nif x > 0 then C\nif y > 0 then B\nalways C", {"x": 1.0, "y": 1.0}, ("C", 2 / 3, "r1")),
    (
        "decide by vote\nif similarity to (x = 1) >= 0.5 then A\nif similarity to (x = 0) >= 0.5 then B",
        {"x": 0.25},
        ("B", 0.5, "r2"),
    ),
    (
        "decide by nearest\nif distance to (x = 0) <= 9 then A\nif distance to (x = 0, y = 0) <= 2 then B",
        {"x": 1.0, "y": -1.0},
        ("B", None, "r2"),
    ),
    (
        "decide by first as s\nif at least 2 of (x > 0, y > 0) then A\n"
        "if at least 1 of (y > 0) and x > 5 then B\notherwise nearest in s",
        {"x": 1.0, "y": -1.0},
        ("A", None, "r1"),
    ),
    ("decide by bounds around B\nif x > 0 then at least C confidence 0.9", {"x": 1.0}, ("C", 0.9, "r1")),
    ("decide by bounds around B\nalways at least C\nalways at most A", {}, ("B", None, "otherwise")),
    (RANKS, {"x": 2.0, "y": 2.0}, ("B", 0.5, "r1")),
    (RANKS, {"x": 2.0}, (None, None, None)),
]


@pytest.mark.parametrize(("text", "row", "expected"), BY_HAND)
def test_cases_worked_by_hand(text, row, expected):
    rules = parse_rules(HEAD + text)
    assert reference.labelled(rules, row) == pytest.approx(expected)
    check_engine(rules, [row])


def test_a_long_list_skips_no_row():
    text = "\n".join(f"if x < {n} and size != small then {'ABC'[n % 3]}" for n in range(70))
    rules = parse_rules(HEAD + text)
    rows = [{"x": n / 16, "size": "small" if n % 97 == 0 else "large"} for n in range(1200)]
    check_engine(rules, rows[::7])
    decided = Engine(rules).infer(table_of_rows(rules.used_attributes, rows)).rule
    assert decided.tolist() == [-1 if n % 97 == 0 or n >= 69 * 16 else n // 16 + 1 for n in range(1200)]


def test_rules_without_stages():
    rules = parse_rules(HEAD + "otherwise C confidence 0.8")
    check_engine(rules, [{}])
    check_engine(rules.revised(otherwise=None), [{}])
