"""Statistics outlive an edit only while they are still true."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.engine.engine import Engine
from kb.engine.metrics import Confusion
from kb.measure.statistics import rule_statistics
from kb.record import Record, Validation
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
        ("x < 2", "x < 3", {"s1", "s2"}),
        ("x < 4", "x < 5", {"f1", "s1", "s2"}),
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
    after = replace(rules, stages=stages)
    truth = measured(after, table, labels).record.statistics
    for label, carried in measured(rules, table, labels).edited(after).record.statistics.items():
        assert (carried.rows, carried.right) == (truth[label].rows, truth[label].right)
