"""Refitting under declarations: typical values, directions, weights, refusals and costs."""

from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners import refit
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.refit import refit_rules
from support.learning import Listener
from support.tables import make_examples, make_table, table_of_rows

RAMP = "decide by score\nif x > 20 fully at 80 then bad +1\n"


@pytest.fixture(scope="module")
def examples():
    random = np.random.default_rng(0)
    x, job = random.integers(101, size=6000), random.choice(["a", "b", "c"], 6000)
    bad = random.logistic(size=6000) < 3 * np.clip((x - 20) / 60, 0, 1) - 2
    return make_examples({"x": x, "job": job.tolist(), "risk": np.where(bad, "bad", "good")}, "risk")


def refitted(text, examples, **options):
    rules = refit_rules(parse_rules("target risk: good, bad\n" + text), examples, **options)
    assert parse_rules(print_rules(rules)) == rules
    return rules


def chance_of_bad(rules, **row):
    return Engine(rules).infer(table_of_rows(rules.used_attributes, [row]), scores=True).scores[0, 1]


@pytest.mark.parametrize("job", ["text", "a, b, c", "a, b, ..."])
def test_a_scorecard_gains_typical_values(examples, job):
    rules = refitted(f"attribute x: number\nattribute job: {job}\n{RAMP}if job = a then bad +1", examples)
    assert rules.rules[0].points == pytest.approx(3, abs=0.25)
    assert chance_of_bad(rules) == pytest.approx(examples.labels.mean(), abs=0.06)
    assert dict(rules.attribute_by_name["job"].typical_weights())["a"] == pytest.approx(1 / 3, abs=0.02)
    assert rules.attribute_by_name["job"].unlisted == ("refused" if job == "a, b, c" else "allowed")


def test_costs_choices_and_typical_values_stay(examples):
    lines = [
        "attribute x: number; usually 1, 2, 3, 4, 5",
        "cost of missing bad: 4",
        "choose bad if chance >= 0.2",
    ]
    text = print_rules(refitted(f"{lines[0]}\n{lines[1]}\n{RAMP}{lines[2]}\notherwise good", examples))
    assert all(line in text for line in lines)


def test_refused_rows_are_left_out(examples):
    listener, text = Listener(), "attribute x: number; up to 60\nif x > 30 then bad\notherwise good"
    within = examples.take(np.flatnonzero(examples.table["x"].values <= 60))
    assert refitted(text, examples, monitor=listener) == refitted(text, within)
    assert [note.code for note in listener.notes] == ["rows-refused"]


@pytest.mark.parametrize("stage", [RAMP, "if x > 50 then bad\notherwise good"])
def test_weights_restore_the_true_rate(examples, stage):
    thinned = examples.take(np.flatnonzero((examples.labels == 1) | (np.arange(6000) % 4 == 0)))
    weighed = replace(thinned, weights=np.where(thinned.labels == 1, 1.0, 4.0))
    whole, restored = (refitted("attribute x: number\n" + stage, each) for each in (examples, weighed))
    for x in (10.0, 90.0):
        assert chance_of_bad(restored, x=x) == pytest.approx(chance_of_bad(whole, x=x), abs=0.06)


def test_a_long_table_is_sampled(examples, monkeypatch):
    monkeypatch.setattr(refit, "_MOST_CELLS", 9000)
    rules = refitted("attribute x: number\n" + RAMP, examples, monitor=(listener := Listener()))
    assert "3,000 of the 6,000 rows" in listener.notes[0]
    assert rules.rules[0].points == pytest.approx(3, abs=0.35)


def test_points_never_turn_against_a_direction(examples):
    text = "attribute x: number; higher favours good\n" + RAMP
    assert refitted(text, examples).rules[0].points == 0
    assert refitted(text.replace("higher", "lower"), examples).rules[0].points == pytest.approx(3, abs=0.25)
    with pytest.raises(KbError, match="`r2` can count both more and less"):
        refitted(text + "if x between 3 and 9 then bad +1", examples)


def test_ordered_classes_stay_monotone_on_rows_that_are_not():
    random = np.random.default_rng(0)
    a, b = random.integers(100, size=(2, 1500))
    grades = np.digitize(a + b + random.normal(0, 15, 1500), [60, 100, 140])
    given = parse_rules(
        "target grade: 0 < 1 < 2 < 3\n"
        "attribute a: number, higher is better\nattribute b: number, higher is better"
    )
    first, second = (
        make_examples({"a": a, "b": b, "grade": each}, "grade").under(given.target)
        for each in (grades, np.array([0, 2, 1, 3])[grades])
    )
    learned = learn_rules(first, "scorecard", Options(given=given))
    grid = make_table({"a": np.repeat(range(100), 100), "b": np.tile(range(100), 100)})
    for rows in (first, second):
        decisions = Engine(refit_rules(learned, rows)).decide(grid).reshape(100, 100)
        assert min(np.diff(decisions, axis=axis).min() for axis in (0, 1)) == 0
        assert (decisions[0, 0], decisions[-1, -1]) == (0, 3)
