"""The list's tiers of risk, and the settings that limit its rules."""

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.refit import refit_rules
from support.learning import learn, mixed_columns
from support.tables import make_examples, make_table


def claims(seed=0, factor=1.0):
    """The chance of fraud is 30% for two kids, else 10% abroad, else 1%."""
    random = np.random.default_rng(seed)
    kids, abroad = random.choice(5, 8000, p=[0.4, 0.3, 0.1, 0.1, 0.1]), random.random(8000) < 0.25
    fraud = random.random(8000) < factor * np.select([kids == 2, abroad], [0.3, 0.1], 0.01)
    where = np.where(abroad, "abroad", "home").tolist()
    return {
        "kids": kids,
        "where": where,
        "noise": random.random(8000),
        "claim": np.where(fraud, "fraud", "ok"),
    }


def test_a_rare_class_gets_tiers_with_their_chances():
    rules = learn(claims(), "list")
    assert [rule.conclusion for rule in rules.rules] == ["ok", "ok"]
    confidences = [each.confidence for each in (*rules.rules, rules.otherwise)]
    assert confidences == pytest.approx([0.7, 0.9, 0.99], rel=0.05)
    assert "if kids = 2 then ok" in print_rules(rules)
    assert rules.rules[0].because == f"{100 * (1 - confidences[0]):.3g}% chance of fraud"


@pytest.mark.parametrize(("options", "flagged"), [({"costs": {"fraud": 5}}, 1), ({"balanced": True}, 2)])
def test_class_weights_choose_the_tiers_that_are_flagged(options, flagged):
    assert [rule.conclusion for rule in learn(claims(), "list", **options).rules].count("fraud") == flagged


def test_the_stated_risk_follows_new_rows():
    first, milder = learn(claims(), "list"), make_examples(claims(1, 0.5), "claim")
    for rules in (refit_rules(first, milder), learn_rules(milder, "list", Options(given=first))):
        assert float(rules.rules[0].because.split("%")[0]) == pytest.approx(15, abs=3)


def test_tiers_obey_directions():
    given = parse_rules("target claim: ok, fraud\nattribute kids: number; higher favours fraud")
    rules = learn(claims(), "list", given=given)
    table = make_table({"kids": range(5), "where": ["home"] * 5, "noise": [0.5] * 5})
    risks = Engine(rules).infer(table, scores=True).scores[:, 1]
    assert (np.diff(risks) >= 0).all() and risks[-1] > 3 * risks[0]


@pytest.mark.parametrize(
    "shares", [(0.5, 0.5), (0.93, 0.07), (0.4, 0.3, 0.3), (0.2,) * 5, (0.5, 0.35, 0.1, 0.05)]
)
@pytest.mark.parametrize("rows", [150, 2000])
def test_noise_gives_no_rules(shares, rows):
    random = np.random.default_rng(rows)
    columns = {f"x{index}": random.normal(size=rows) for index in range(10)}
    columns |= {f"c{index}": random.choice(list("abcdefgh"), rows).tolist() for index in range(10)}
    assert learn(columns | {"y": random.choice(len(shares), rows, p=shares)}, "list").rule_count == 0


@pytest.mark.parametrize(("columns", "least"), [(claims(), 1000), (mixed_columns(400), 60)])
def test_every_rule_decides_the_least_rows(columns, least):
    rules = learn(columns, "list", settings={"min_rows": least})
    deciding = Engine(rules).infer(make_table(columns)).rule
    assert np.bincount(deciding[deciding >= 0], minlength=rules.rule_count).min() >= least


def test_negations_can_be_forbidden():
    columns = {"c": list("abcde") * 80, "x": np.repeat([0, 1], 200)}
    columns["y"] = [c != "a" and x == 1 for c, x in zip(columns["c"], columns["x"], strict=True)]
    assert "c != a" in print_rules(learn(columns, "list"))
    text = print_rules(learn(columns, "list", settings={"negations": False}))
    assert "!=" not in text and "not in" not in text
