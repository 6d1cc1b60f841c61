"""What every kind of outcome must provide, and a record's figures by decision."""

import json

import numpy as np
import pytest

import kb
from kb.engine.outcomes.kind import KINDS
from kb.record import by_decision, by_label

SAMPLES = {
    "class": ("target y: a, b\nattribute x: number\nif x > {} then b\notherwise a", ["a", "a", "b", "b"]),
    "amount": ("target y: number\nattribute x: number\nif x > {} then 9\notherwise 1", [1, 2, 8, 9]),
}


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_measures_stores_and_compares(name):
    kind, (text, outcomes) = KINDS[name], SAMPLES[name]
    table = {"x": [0, 1, 2, 3], "y": outcomes}
    worse, better = kb.parse(text.format(2)), kb.parse(text.format(1))
    rows = better.evaluate(table).predictions
    assert rows.kind is kind
    assert {kind.plain_measure, *kind.headline_measures, *kind.change_measures} <= set(rows.scores())
    stored = json.loads(json.dumps(rows.summary.stored()))
    assert [each for other in KINDS.values() if (each := other.read_summary(stored))] == [rows.summary]
    effect = kb.diff(worse, better, table).effect
    assert (effect.fixed, effect.broken, effect.better) == ([3], [], "after")
    assert [row["effect"] for row in effect.rows()] == [kind.words.better]


def test_a_record_is_about_the_decision_that_was_fitted_last():
    x = np.arange(40)
    table = {"x": x, "big": np.where(x > 20, "yes", "no"), "huge": np.where(x > 30, "yes", "no")}
    policy = kb.parse(
        "target big: no, yes\ntarget huge: no, yes\nattribute x: number\n"
        "decide big by first\n  b1: if x > 20 then yes\notherwise no\n"
        "decide huge by first\n  h1: if x > 30 then yes\notherwise no\n"
    )
    base = kb.refit(kb.refit(policy, table, target="huge"), table, target="big")
    decisions = by_decision(base.rules, base.record.statistics)
    assert {name: list(own) for name, own in decisions.items()} == {
        "big": ["b1"],
        "huge": ["h1", "otherwise"],
    }
    assert by_label(base.rules, decisions) == base.record.statistics
    assert base.record.fitted_target(base.rules) == "big"
    assert base.only("big").record == base.record
    assert base.only("huge").record.training is None
