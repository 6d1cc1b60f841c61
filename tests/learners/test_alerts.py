"""Alert rules: a list that flags one class within a budget, a recall or a precision."""

from dataclasses import replace

import numpy as np
import pytest

import kb
from support.commands import EXAMPLES, run

HEAD = "target y: ok, fraud\nattribute amount: number\nattribute hour: number\n"


def payments(seed=0, count=4000):
    """Fraud is likely in two patterns, of 3% and 4% of the rows, and very rare elsewhere."""
    random = np.random.default_rng(seed)
    amount, hour = random.integers(0, 1000, count), random.integers(0, 24, count)
    channel = random.choice(["shop", "web", "phone"], count)
    chances = np.select([amount > 970, (channel == "web") & (hour < 3)], [0.8, 0.4], 0.005)
    table = {"amount": amount, "hour": hour, "channel": channel, "noise": random.random(count)}
    return table | {"y": np.where(random.random(count) < chances, "fraud", "ok")}


def figures(base, table, weights=None):
    flags, is_fraud = base.predict(table) == "fraud", table["y"] == "fraud"
    weights = np.ones(len(flags)) if weights is None else weights
    found = weights[flags & is_fraud].sum()
    return {
        "budget": weights[flags].sum() / weights.sum(),
        "recall": found / weights[is_fraud].sum(),
        "precision": found / weights[flags].sum(),
    }


def learn(table=None, **options):
    return kb.learn(table or payments(), "y", "list", **{"validate": False} | options)


@pytest.mark.parametrize(
    ("kind", "share", "recall", "precision"),
    [
        ("budget", 0.03, 0.45, 0.7),
        ("budget", 0.08, 0.8, 0.4),
        ("recall", 0.8, 0.75, 0.45),
        ("precision", 0.7, 0.45, 0.65),
    ],
)
def test_the_goal_is_met_by_rules_that_hold_up_on_new_rows(kind, share, recall, precision):
    base = learn(**{kind: {"fraud": share}})
    reached, new = figures(base, payments())[kind], figures(base, payments(1))
    assert reached <= share if kind == "budget" else reached >= share
    assert new["recall"] > recall and new["precision"] > precision
    assert {rule.conclusion for rule in base.rules.rules} == {
        "fraud"
    } and base.rules.otherwise.conclusion == "ok"
    confidences = [rule.confidence for rule in base.rules.rules]
    assert confidences == sorted(confidences, reverse=True)
    (stage,) = base.rules.stages
    backwards = base.edited(base.rules.revised(stages=(replace(stage, rules=stage.rules[::-1]),)))
    assert (backwards.predict(payments()) == base.predict(payments())).all()


def test_a_budget_weighs_the_rows_and_limits_are_obeyed():
    table = payments() | {"w": np.where(payments()["y"] == "ok", 5.0, 1.0)}
    base = learn(table, budget={"fraud": 0.02}, weight="w", max_rules=2, max_conditions=1)
    assert 0.005 < figures(base, table, table["w"])["budget"] <= 0.02
    assert base.condition_count == base.rule_count <= 2


@pytest.mark.parametrize(("kind", "share"), [("budget", 0.07), ("recall", 0.8)])
def test_new_rules_add_to_the_kept_ones_within_what_is_left(kind, share):
    start = kb.parse(HEAD + "keep large: if amount > 970 then fraud")
    base = learn(start=start, validate=True, **{kind: {"fraud": share}})
    reached = figures(base, payments())
    assert base.rules.rules[0].label == "large" and "channel = web" in base.text
    assert 0.05 < reached["budget"] <= (share if kind == "budget" else 0.1) and reached["recall"] >= 0.8
    assert any("On rows not learned from, such rules flag" in note for note in base.notes)


def test_goals_that_cannot_be_met_are_refused_with_the_cause():
    with pytest.raises(kb.KbError, match="the kept rules alone flag 1"):
        learn(start=kb.parse(HEAD + "keep wide: if amount > 850 then fraud"), budget={"fraud": 0.05})
    noise = {name: payments()[name] for name in ("noise", "y")}
    with pytest.raises(kb.KbError, match="none that was found is right so often"):
        learn(noise, precision={"fraud": 0.5})
    base = learn(noise, budget={"fraud": 0.05})
    assert not base.rule_count and "No new rule was found" in base.notes[-1]


def test_a_declared_direction_is_obeyed():
    start = kb.parse(HEAD.replace("hour: number", "hour: number; higher favours fraud"))
    assert "hour <" in learn(budget={"fraud": 0.07}).text
    assert "hour <" not in learn(start=start, budget={"fraud": 0.07}).text


def test_one_class_of_several_can_be_flagged():
    base = kb.learn(EXAMPLES / "penguins.csv", method="list", recall={"Chinstrap": 0.9}, validate=False)
    found = {each.name: each for each in base.evaluate(EXAMPLES / "penguins.csv").confusion.by_class()}
    assert found["Chinstrap"].recall >= 0.9 and found["Chinstrap"].precision > 0.9


def test_a_scorecard_meets_a_precision_by_its_threshold(tmp_path):
    base = kb.learn(payments(), precision={"fraud": 0.6})
    assert 0.6 <= figures(base, payments())["precision"] < 0.8
    with pytest.raises(kb.KbError, match="even the likeliest rows"):
        kb.learn({name: payments()[name] for name in ("hour", "y")}, precision={"fraud": 0.9})
    learned = run(
        f"learn --method list --precision bad=0.5 --no-validate --db '{tmp_path}/kb.db'",
        EXAMPLES / "loans.csv",
    )
    assert "with a precision of 5" in learned.stderr
