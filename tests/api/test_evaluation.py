import json
import pickle

import numpy as np
import pytest
from sklearn import metrics

import kb

RULES = """kb 2
target y: good, bad
attribute x: number; from 0 to 100
decide by score
  r1: if x > 10 fully at 30 then bad +2
  r2: always good +1
"""
ROWS = {
    "x": [0, 15, 25, 30, 40, 5, 7],
    "team": list("aabbbab"),
    "w": [1, 1, 2, 1, 3, 2, 9],
    "y": ["good", "good", "bad", "good", "bad", "bad", None],
}


def test_figures_wrong_rows_and_subgroups():
    result = kb.parse(RULES).evaluate(ROWS, by="team", weight="w")
    chances = 1 / (1 + np.exp(1 - 2 * np.array([0, 0.25, 0.75, 1, 1, 0])))
    true, weights = [0, 0, 1, 0, 1, 1], ROWS["w"][:6]
    assert result.log_loss == pytest.approx(metrics.log_loss(true, chances, sample_weight=weights))
    assert result.auc == pytest.approx(metrics.roc_auc_score(true, chances, sample_weight=weights))
    assert [(each["row"], each["decided"]) for each in result.mistakes()] == [(4, "bad"), (6, "good")]
    assert [(each.name, each.rows, each.scores["accuracy"]) for each in result.subgroups] == [
        ("a", 3, 2 / 4),
        ("b", 3, 5 / 6),
    ]
    same = kb.parse(RULES).evaluate(ROWS, by="team", sample_weight=np.array(ROWS["w"]))
    assert json.dumps(same.to_dict(), allow_nan=False) == json.dumps(result.to_dict())


def test_a_rule_of_points_counts_each_row_by_its_degree():
    statistics = kb.parse(RULES).evaluate(ROWS).statistics["r1"]
    assert (statistics.rows, statistics.precision) == (3, pytest.approx(1.75 / 3))


def test_refused_rows_are_counted_apart():
    result = kb.parse(RULES).evaluate({"x": [0, 500, 40, 45], "y": ["good", "bad", "bad", "good"]})
    figures = result.to_dict()
    assert (figures["refused"], figures["undecided"], figures["accuracy"]) == (1, 0, 0.5)
    assert sum(band.rows for band in result.curves[0].bands) == 3
    assert any("row 2" in note and "500" in note for note in result.notes)


def test_groups_widen_the_interval_and_times_give_periods():
    random = np.random.default_rng(0)
    x = random.uniform(0, 40, 100)
    once = {"x": x, "y": np.where(x + random.normal(0, 15, 100) > 25, "bad", "good"), "who": np.arange(100)}
    often = {name: np.repeat(each, 5) for name, each in once.items()}
    base = kb.parse(RULES)
    assert base.evaluate(often, group="who").auc_interval == pytest.approx(base.evaluate(once).auc_interval)
    assert np.ptp(base.evaluate(often).auc_interval) < np.ptp(base.evaluate(once).auc_interval) / 2
    periods = base.evaluate(once, time="who").periods
    assert [(each.name, each.rows) for each in periods][::4] == [("0 to 19", 20), ("80 to 99", 20)]
    assert [each.rows for each in base.evaluate(once, by="x").subgroups] == [25] * 4


def test_the_record_survives_the_store_and_holds_no_folder(tmp_path):
    folder = tmp_path / "client_smith"
    folder.mkdir()
    lines = (f"{x},{1 + x % 3},{'bad' if x % 10 > 2 and x > 40 else 'good'}\n" for x in range(100, 0, -1))
    (folder / "loans.csv").write_text("x,w,y\n" + "".join(lines))
    (folder / "start.rules").write_text("target y: good, bad\nattribute x: number\n")
    base = kb.learn(folder / "loans.csv", start=folder / "start.rules", weight="w")
    assert (base.record.training.source, base.record.settings["from"]) == ("loans.csv", "start.rules")
    assert b"client_smith" not in pickle.dumps(base)
    store = kb.Store(tmp_path / "kb.db")
    store.save(base)
    validation = store.load("loans").record.validation
    assert validation == base.record.validation and validation.scores == base.record.validation.scores
    assert validation.attribute_folds == {"x": 5} and validation.curves[0].bands
    assert store.load("loans").record.statistics == base.record.statistics
