"""The profile of a table's columns, and the attributes that stand in for others."""

import numpy as np
import pandas
import pytest

import kb
from kb.training.association import association
from support.commands import EXAMPLES, run, run_json
from support.tables import make_column

LOANS = EXAMPLES / "loans.csv"
RULES = """target y: good, bad
attribute debt: number
decide by score
  base: always bad -3
  owes: if debt > -2 fully at 2 then bad +4
"""


def borrowers(count=4000):
    random = np.random.default_rng(0)
    debt, arrears, noise = random.normal(size=(3, count))
    is_woman = random.random(count) < 0.5
    is_part_time = random.random(count) < np.where(is_woman, 0.85, 0.1)
    is_bad = debt + arrears + is_part_time + random.logistic(size=count) > 1.5
    return {
        "id": np.arange(count),
        "debt": debt,
        "owed": debt * 100 + random.normal(0, 10, count),
        "arrears": arrears,
        "noise": noise,
        "sex": np.where(is_woman, "female", "male"),
        "hours": np.where(is_part_time, "part", "full"),
        "same": np.ones(count),
        "y": np.where(is_bad, "bad", "good"),
    }


def by_name(profile):
    return {each.name: each for each in profile.columns}


def test_the_bands_count_what_their_names_say_and_give_the_information_value():
    frame = pandas.read_csv(LOANS)
    is_bad = frame["outcome"] == "bad"
    for column in kb.columns(LOANS).columns:
        cells, value = frame[column.name], 0
        assert (column.blanks, column.distinct, column.event) == (cells.isna().sum(), cells.nunique(), "bad")
        for band in column.bands:
            if band.band == "(missing)":
                rows = cells.isna()
            elif band.band[0] in "<>":
                rows = frame.eval(" and ".join(f"{column.name} {each}" for each in band.band.split(" and ")))
            else:
                rows = cells.astype(str) == band.band
            good, bad = rows[~is_bad].mean(), rows[is_bad].mean()
            expected = rows.sum(), is_bad[rows].mean(), np.log(good / bad)
            assert (band.rows, band.rate, band.weight_of_evidence) == pytest.approx(expected)
            value += (good - bad) * np.log(good / bad)
        assert sum(band.rows for band in column.bands) == len(frame)
        assert column.information_value == pytest.approx(value)


def test_a_code_keeps_a_band_of_its_own():
    assert by_name(kb.columns(LOANS))["months_on_file"].bands[0].band == "-9"


def test_columns_that_are_left_out_say_why_and_noise_is_not_called_strong():
    found = by_name(kb.columns(borrowers(), ignore=["sex"]))
    assert {name: each.left_out for name, each in found.items() if each.left_out} == {
        "id": "an identifier",
        "same": "constant",
        "sex": "never used",
    }
    assert (found["debt"].strength, found["noise"].strength) == ("strong", "none")
    assert by_name(kb.columns(borrowers(60)))["noise"].strength in ("could be chance", "none")


def test_rules_explain_each_strong_column_that_they_do_without():
    found = by_name(kb.columns(borrowers(), base=kb.parse(RULES)))
    assert (found["debt"].is_used, found["noise"].is_used, found["noise"].unused) == (True, False, None)
    assert (found["owed"].stand_in, found["owed"].unused) == ("debt", "`debt` carries much the same news")
    assert (found["arrears"].stand_in, found["arrears"].unused) == (None, "it has news that the rules miss")


def test_an_amount_has_means_and_weights_count():
    table = borrowers() | {"y": borrowers()["debt"] * 3, "w": np.arange(4000) % 3}
    bands = by_name(kb.columns(table, "y", weight="w"))["hours"].bands
    for band in bands:
        rows = table["hours"] == band.band
        assert band.mean == pytest.approx(np.average(table["y"][rows], weights=table["w"][rows]))
    assert len(bands) == 2


@pytest.mark.parametrize("correlation", [0, 0.4, 0.8])
def test_the_association_of_normal_numbers_is_about_their_correlation(correlation):
    covariance = [[1, correlation], [correlation, 1]]
    left, right = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 5000).T
    found = association(make_column("a", left), make_column("b", right))
    assert found == pytest.approx(correlation, abs=0.08)


def test_many_categories_are_not_taken_for_a_stand_in_by_chance():
    random = np.random.default_rng(0)
    districts, sexes = random.integers(0, 150, 400).astype(str), random.choice(["f", "m"], 400)
    assert association(make_column("sex", sexes), make_column("district", districts)) < 0.4


@pytest.mark.parametrize("declared", [False, True])
def test_learning_names_the_attribute_that_stands_in_for_a_banned_one(declared):
    start = kb.parse("attribute sex: female, male; never used")
    base = kb.learn(borrowers(), validate=False, **({"start": start} if declared else {"ignore": ["sex"]}))
    (note,) = (each for each in base.notes if each.code == "stands-in")
    assert note.startswith("`sex` is never used, but the rules use `hours` (0.7") and "debt" not in note


def test_the_command_gives_a_table_json_and_csv():
    assert {"name", "information_value"} <= set(run_json("columns", LOANS)["columns"][0])
    assert "weight of evidence" in run("columns --format table", LOANS).stdout
    assert "weight_of_evidence" in run("columns --format csv", LOANS).stdout.splitlines()[0]


def test_a_class_that_the_rules_lack_can_be_profiled():
    table = borrowers()
    table["y"] = np.where(table["arrears"] > 1.5, "lost", table["y"])
    arrears = by_name(kb.columns(table, base=kb.parse(RULES)))["arrears"]
    assert (arrears.event, arrears.unused) == ("lost", "it has news that the rules miss")
