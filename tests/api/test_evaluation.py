import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import kb

RULES = """kb 3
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


def names_by(values, rules=RULES):
    rows = {"x": np.arange(len(values)) % 50, "y": np.resize(["good", "bad", "good"], len(values))}
    return [each.name for each in kb.parse(rules).evaluate(rows | {"by": values}, by="by").subgroups]


USING_BY = RULES.replace("decide", "attribute by: {}\ndecide") + "  r3: if by is missing then bad +1\n"


@pytest.mark.parametrize(
    "codes",
    [
        [100 * year + month for year in (2024, 2025) for month in range(1, 10)],
        range(1990, 2025),
        range(7, 2100, 7),
        ["007", "07", "7", "10"],
        [f"{day:02}/{month:02}/2024" for month in (1, 2) for day in (5, 13, 28)],
    ],
)
def test_codes_and_dates_get_a_subgroup_each_in_their_order(codes):
    assert names_by(np.random.default_rng(0).permutation(np.repeat(codes, 6))) == list(map(str, codes))


def test_only_quantities_are_cut_into_ranges():
    assert names_by(np.arange(400) * 130) == names_by(np.arange(400) * 130, USING_BY.format("number"))
    assert len(names_by(np.arange(400) * 130)) == len(names_by(np.arange(400) % 20 / 8)) == 4
    assert len(names_by(np.arange(800) % 80, USING_BY.format("number"))) == 4
    assert len(names_by(np.arange(800) % 18, USING_BY.format("number"))) == 18
    assert len(names_by(np.arange(80), USING_BY.format("text"))) == 80


@pytest.mark.parametrize("rules", [RULES, USING_BY.format("date")])
@pytest.mark.parametrize(
    ("unit", "count", "expected"),
    [
        ("h", 72, (3, "2024-01-01", "2024-01-03")),
        ("D", 540, (18, "2024-01", "2025-06")),
        ("W", 500, (10, "2024", "2033")),
    ],
)
def test_many_dates_are_gathered_by_the_calendar(unit, count, expected, rules):
    dates = np.datetime64("2024-01-01") + np.arange(count) * np.timedelta64(1, unit)
    *names, blank = names_by([None, *dates.astype("datetime64[m]").astype(str)[::-1]], rules)
    assert (len(names), names[0], names[-1], blank) == (*expected, "(missing)")


def test_many_times_are_gathered_by_the_hour():
    times = [f"{hour:02}:{minute:02}" for hour in (9, 14) for minute in range(60)]
    assert names_by(times) == ["09:00 to 09:59", "14:00 to 14:59"]


@pytest.mark.parametrize("policy", ["first", "vote", "strongest"])
def test_a_rule_that_states_no_confidence_feeds_no_measure_of_chances(policy):
    random = np.random.default_rng(0)
    x = random.uniform(0, 100, 400)
    rows = pd.DataFrame({"x": x, "y": np.where(random.random(400) < x / 200, "bad", "good"), "top": x > 90})
    front = RULES.replace("decide", f"decide by {policy}\n  own: if x > 90 then bad\ndecide")
    result, rest = kb.parse(front).evaluate(rows, by="top"), kb.parse(RULES).evaluate(rows[x <= 90])
    for figure in ("log_loss", "brier", "auc", "auc_interval", "curves", "cut_offs"):
        assert getattr(result, figure) == getattr(rest, figure)
    assert result.confusion.row_count == 400
    assert [each.scores["log_loss"] for each in result.subgroups] == [rest.log_loss, None]
    assert f"leave out {(x > 90).sum()} rows decided without a chance, by `own`" in result.notes[0]


def test_a_stated_confidence_is_a_chance_and_so_is_one_that_meets_no_threshold():
    stated = RULES.replace("decide", "decide by first\n  own: if x > 35 then bad confidence 0.9\ndecide")
    result = kb.parse(stated + "  choose bad if chance >= 0.7\notherwise good\n").evaluate(ROWS)
    assert sum(band.rows for band in result.curves[0].bands) == 6
