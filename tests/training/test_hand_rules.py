"""What learning and refitting do with rules that people wrote: confidences, and warnings of lost edits."""

from dataclasses import replace

import numpy as np
import pytest

import kb
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.validation import cross_validate, deal_folds
from kb.tables.training.examples import read_examples

KEEP = "target y: ok, fraud\nattribute amount: number\nkeep big: if amount > 980 then fraud\notherwise ok\n"
CARD = """\
target y: good, bad
attribute used: number
decide by score
  odds of good are 50 at 600 points and double every 20 points
  always good +530
  if used <= 30 then good +10
  if used <= 70 then good +10
  choose good if points >= 600
otherwise bad confidence 0.18
"""


def payments(seed=0, rate=0.05, rows=8000):
    random = np.random.default_rng(seed)
    amount, tries = random.integers(1000, size=rows), random.integers(100, size=rows)
    chance = np.where(amount > 980, rate, np.where(tries > 97, 0.3, 0.004))
    return {"amount": amount, "tries": tries, "y": np.where(random.random(rows) < chance, "fraud", "ok")}


def observed(data, weights=None):
    is_big = data["amount"] > 980
    return np.average(data["y"][is_big] == "fraud", weights=None if weights is None else weights[is_big])


def confidence(base):
    return kb.parse(base.text).rules.rules[0].confidence


def warns(base):
    return any("holds hand edits" in note for note in base.notes)


@pytest.mark.parametrize("method", ["scorecard", "list", "card"])
def test_a_kept_rule_ranks_by_its_observed_rate(method):
    data = payments()
    base = kb.learn(data, method=method, start=kb.parse(KEEP))
    assert confidence(base) == pytest.approx(observed(data), abs=0.002)
    assert base.record.validation.scores["log_loss"] < 0.05
    assert base.evaluate(data).log_loss < 0.05


def test_refit_measures_a_kept_rule_with_the_weights():
    data = payments()
    weights = np.where(data["y"] == "ok", 3.0, 1.0)
    fitted = kb.refit(kb.parse(KEEP), data, weight=weights)
    assert confidence(fitted) == pytest.approx(observed(data, weights), abs=0.002)


def test_a_measured_confidence_is_measured_again_and_a_written_one_stays():
    first, later = kb.learn(payments(), start=kb.parse(KEEP), validate=False), payments(1, rate=0.5)
    comment, stated = first.rules.rules[0].layout.above[0], confidence(first)
    for text, expected in (
        (first.text, observed(later)),
        (first.text.replace(f"confidence {stated}", "confidence 0.9"), 0.9),
        (first.text.replace(f"#{comment}", ""), stated),
        (KEEP.replace("then fraud", "then fraud confidence 1"), 1),
    ):
        for again in (kb.learn(later, start=kb.parse(text), validate=False), kb.refit(kb.parse(text), later)):
            assert confidence(again) == pytest.approx(expected, abs=0.01)
            assert again.text.count("was measured") == (text == first.text)


def test_a_fold_measures_a_kept_rule_on_its_own_rows():
    data = payments(rate=0.3)
    given = kb.learn(data, start=kb.parse(KEEP), validate=False).rules
    examples = read_examples(data, given=given).examples
    splits = deal_folds(examples)
    trials = cross_validate(examples, lambda rows: learn_rules(rows, "list", Options(given=given)), splits)
    for trial, split in zip(trials, splits, strict=True):
        own = observed({name: cells[split.train] for name, cells in data.items()})
        assert trial.rules.rules[0].confidence == pytest.approx(own, abs=0.008)


def test_a_kept_rule_that_only_test_rows_meet_is_not_tested_as_certain():
    data = payments()
    base = kb.learn(data | {"day": data["amount"]}, start=kb.parse(KEEP), time="day")
    assert base.record.validation.scores["log_loss"] < 0.1


def test_a_kept_rule_that_no_row_meets_gets_no_confidence():
    assert confidence(kb.learn(payments(), start=kb.parse(KEEP.replace("980", "5000")))) is None


def test_learning_again_warns_only_of_edits_that_are_lost(tmp_path):
    path = tmp_path / "keep.rules"
    path.write_text(KEEP)
    first = kb.learn(payments(), start=path, validate=False)

    def again(start, previous=first):
        return kb.learn(payments(1, rate=0.2), start=start, previous=previous, validate=False)

    assert not warns(again(path))
    assert not warns(again(kb.parse(KEEP + "attribute tries: number"), previous=kb.parse(KEEP)))
    assert warns(again(None))
    assert warns(again(kb.parse(KEEP.replace("980", "990"))))
    stage = first.rules.stages[1]
    tuned = replace(stage, rules=(replace(stage.rules[0], points=9.0), *stage.rules[1:]))
    assert warns(again(path, first.edited(first.rules.revised(stages=(first.rules.stages[0], tuned)))))
    path.write_text(KEEP.replace("980", "990"))
    assert not warns(again(path))
    path.write_text(KEEP.replace("keep big", "big"))
    assert warns(again(path))


def test_rows_that_meet_no_choose_line_keep_their_own_chances():
    random = np.random.default_rng(0)
    used = random.integers(100, size=4000)
    data = {"used": used, "y": np.where(random.random(4000) < 0.05 + used / 300, "bad", "good")}
    for base in (kb.refit(kb.parse(CARD), data), kb.learn(data, method="card", start=kb.parse(CARD))):
        assert base.text.rstrip().endswith("otherwise bad")
