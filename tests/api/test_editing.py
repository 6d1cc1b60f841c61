"""Statistics outlive an edit only while they are still true."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.engine.engine import Engine
from kb.engine.outcomes import Confusion
from kb.evaluation.statistics import rule_statistics
from kb.record import Record, RuleStatistics, Training, Validation
from support.strategies import rows_for, rule_sets
from support.tables import make_table, table_of_rows

TEXT = """
target y: a, b
attribute x: number
define big = x > 7
decide by first
  f1: if x < 2 then a
  f2: if x < 4 then b
decide by score
  s1: if big then a +1
  s2: if x > 5 then b +2
otherwise a
"""


def measured(rules, table, labels):
    engine = Engine(rules)
    statistics = rule_statistics(engine, table, labels, engine.infer(table))
    validation = Validation(5, Confusion.of(rules.classes, labels, labels))
    return kb.KnowledgeBase(rules, record=Record(statistics=statistics, validation=validation))


@pytest.fixture
def base():
    return measured(kb.parse(TEXT).rules, make_table({"x": range(10)}), np.arange(10, dtype=np.int32) % 2)


def test_a_first_stage_counts_the_rows_that_reach_a_rule(base):
    rows = {label: each.rows for label, each in base.record.statistics.items()}
    assert rows == {"f1": 2, "f2": 2, "s1": 2, "s2": 4, "otherwise": 2}
    assert "#> 4 rows, 50% b" in base.export() and "#>" not in base.text


def test_rows_that_fall_to_the_nearest_rule_count_for_otherwise():
    text = "target y: a, b\nattribute x: number\nsimilarity gaussian: x 1\ndecide by first as s\n"
    rules = kb.parse(text + "if similarity to (x = 0) >= 0.9 then a\notherwise nearest in s").rules
    statistics = measured(
        rules, make_table({"x": [0, 5, 6]}), np.array([0, 0, 1], np.int32)
    ).record.statistics
    assert [(each.rows, each.right) for each in statistics.values()] == [(1, 1), (2, 1)]


@pytest.mark.parametrize(
    ("old", "new", "still_true"),
    [
        ("x < 2", "x < 3", set()),
        ("x < 4", "x < 5", {"f1"}),
        ("x > 7", "x > 8", {"f1", "f2", "s2"}),
        ("b +2", "a +2", {"f1", "f2", "s1", "otherwise"}),
        ("b +2", "b +3", {"f1", "f2", "s1", "s2", "otherwise"}),
        ("y: a, b", "z: a, b", set()),
    ],
)
def test_an_edit_drops_the_figures_that_it_affects(base, old, new, still_true):
    record = base.edited(TEXT.replace(old, new)).record
    assert set(record.statistics) == still_true
    assert record.hand_edited and record.validation is None


def test_comments_labels_and_reasons_change_no_figure(base):
    assert base.edited(TEXT + "# A thought.").record == base.record
    record = base.edited(
        TEXT.replace("f2: if x < 4 then b", 'keep mine: if x < 4 then b because "so"')
    ).record
    assert record.validation == base.record.validation
    assert record.statistics["mine"] == base.record.statistics["f2"]


@settings(max_examples=60)
@given(rule_sets(), st.data())
def test_figures_that_outlive_dropping_or_moving_a_rule_are_true(rules, data):
    rows = data.draw(rows_for(rules))
    table, labels = (
        table_of_rows(rules.attributes, rows),
        np.arange(len(rows), dtype=np.int32) % len(rules.classes),
    )
    stages = tuple(
        replace(stage, rules=tuple(data.draw(st.permutations(stage.rules)))[: data.draw(st.integers(1, 9))])
        for stage in rules.stages
    )
    after = rules.revised(stages=stages)
    truth = measured(after, table, labels).record.statistics
    for label, carried in measured(rules, table, labels).edited(after).record.statistics.items():
        assert (carried.rows, carried.right) == (truth[label].rows, truth[label].right)


LINKED = """
attribute x: number
attribute z: number
let twice = 2 * x
target size: small, large
target y: a, b
target fee: number
decide size by first
  n1: if z > 4 then large
decide y by score
  s1: if twice > 7 then a +1
  s2: if size = large then b +2
  s3: if x > 1 then b +1
decide fee by first
  p1: if y = a then 5
"""


@pytest.mark.parametrize(
    ("old", "new", "still_true", "is_validated"),
    [
        ("2 * x", "3 * x", "s2 s3", False),
        ("z > 4", "z > 5", "s1 s3", False),
        ("attribute z: number", "attribute z: number; missing 9", "s1 s3", False),
        ("attribute x: number", "attribute x: number; usually 3", "s2", False),
        ("attribute z: number", "attribute z: number; from 0 to 5", "", False),
        ("attribute z: number", "attribute z: number\nattribute id: text; required", "", False),
        ("then 5", "then 6 * x", "s1 s2 s3", True),
        ("n1:", "renamed:", "s1 s2 s3", True),
        ("then 5", "then 5\nexample: x = 1 gives twice = 2", "s1 s2 s3", True),
    ],
)
def test_an_edit_reaches_the_measurements_of_all_that_depends_on_it(old, new, still_true, is_validated):
    rules, table = kb.parse(LINKED).rules, make_table({"x": range(10), "z": range(10)})
    record = measured(rules.only("y"), table, np.arange(10, dtype=np.int32) % 2).record
    edited = kb.KnowledgeBase(rules, record=record).edited(LINKED.replace(old, new)).record
    assert (list(edited.statistics), bool(edited.validation)) == (still_true.split(), is_validated)


def test_a_changed_amount_loses_its_own_statistics_only():
    text = "attribute x: number\ntarget fee: number\nlow: if x < 2 then 1\nhigh: if x < 9 then 2 * x"
    statistics = {"low": RuleStatistics(2, 0), "high": RuleStatistics(7, 0)}
    base = replace(kb.parse(text), record=Record(statistics=statistics))
    assert list(base.edited(text.replace("then 1", "then 3")).record.statistics) == ["high"]


def test_the_store_lists_every_decision_and_one_change_is_one_line(tmp_path):
    store = kb.Store(tmp_path / "kb.db")
    first = store.save(kb.parse(LINKED), "fees")
    second = store.save(first.edited(LINKED.replace("z > 4", "z > 4.000001 and x > 0")))
    with closing(sqlite3.connect(store.path)) as db:
        labels = [label for (label,) in db.execute("select rule from rules where version = 1")]
    assert labels == ["n1", "s1", "s2", "s3", "p1"]
    lines = zip(first.export().splitlines(), second.export().splitlines(), strict=True)
    assert sum(old != new for old, new in lines) == 1


def test_an_edit_keeps_the_figures_of_the_decisions_that_it_cannot_change():
    sizes = list(range(200))
    table = {
        "size": sizes,
        "weight": [size * 7 % 200 for size in sizes],
        "big": ["yes" if size > 120 else "no" for size in sizes],
        "heavy": ["yes" if size * 7 % 200 > 60 else "no" for size in sizes],
    }
    policy = kb.parse(
        "target big: no, yes\ntarget heavy: no, yes\nattribute size: number\nattribute weight: number\n"
        "decide big by first\n  b1: if size > 100 then yes\notherwise no\n"
        "decide heavy by first\n  h1: if weight > 50 then yes\notherwise no\n"
    )
    base = kb.refit(kb.refit(policy, table, target="big"), table, target="heavy")
    assert {"b1", "h1"} <= set(base.record.statistics)

    assert set(base.edited(base.text.replace("size > 100", "size > 110")).record.statistics) == {
        "h1",
        "otherwise",
    }
    assert set(base.edited(base.text.replace("weight > 50", "weight > 55")).record.statistics) == {"b1"}


def with_figures(text):
    """The rules with made-up figures for each rule, as if they had been fitted for `fee`."""
    rules = kb.parse(text).rules
    statistics = {rule.label: RuleStatistics(10, 0, mean=2.0) for rule in rules.written_rules}
    return kb.KnowledgeBase(
        rules, record=Record(training=Training("t", "f", 10, {}, target="fee"), statistics=statistics)
    )


SEVERAL = """\
target zone: near, far
target fee: number
attribute size: number
attribute kg: number
define heavy = kg > 5
decide zone, fee by first
  small: if size < 2 then near, 1
  large: if size < 9 then far, if heavy then 3 else 2
"""


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("size: number", 'size: number; label "Size"', {"small", "large"}),
        ("near, far\n", "near, far; internal\n", {"small", "large"}),
        ("then near", "then far", {"small", "large"}),
        ("near, 1", "near, 4", {"large"}),
        ("kg > 5", "kg > 6", set()),
        ("size: number", "size: whole number", set()),
        ("size: number", 'size: number; unit "m"', set()),
    ],
)
def test_an_edit_of_several_results_keeps_the_figures_that_are_still_true(old, new, kept):
    assert with_figures(SEVERAL).edited(SEVERAL.replace(old, new)).record.statistics.keys() == kept
