"""An amount, through the commands."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

import kb
from support.commands import run, run_json


@pytest.fixture(autouse=True)
def rents(folder):
    random = np.random.default_rng(0)
    area, floor = random.integers(20, 120, 400), random.integers(0, 4, 400)
    rent = (9 * area + 150 * (floor == 3) + random.normal(0, 20, 400)).round()
    lines = (f"{a},{f},{r:.0f}\n" for a, f, r in zip(area, floor, rent, strict=True))
    Path("rents.csv").write_text("area,floor,rent\n" + "".join(lines))


def test_learn_takes_many_numbers_as_an_amount():
    result = run("learn rents.csv")
    assert "as an amount" in result.stderr and "--bins N" in result.stderr
    assert "R² 0.99" in result.stdout and "by always answering the mean" in result.stdout
    base = kb.load("rents")
    assert "target rent: number; from 0" in base.text
    assert base.predict({"area": [100], "floor": [3]}) == pytest.approx([1050], abs=30)
    assert run_json("list")[0]["accuracy"] is None


def test_learn_and_eval_give_their_figures_as_data():
    learned = run_json("learn rents.csv")
    assert (learned["kind"], learned["accuracy"]) == ("amount", None)
    assert learned["validation"]["rmse"] < 30 < 200 < learned["validation"]["baseline_rmse"]
    figures = run_json("eval rents.csv --by floor")
    assert figures["subgroups"][3]["mean_actual"] > figures["subgroups"][0]["mean_actual"] + 50
    rows = csv.DictReader(io.StringIO(run("eval rents.csv").stdout))
    assert [float(row["value"]) for row in rows if row["measure"] == "mae"] == [figures["mae"]]
    assert "The largest errors" in run("eval rents.csv --format table").stdout
    assert "is an amount" in run("eval rents.csv --min-accuracy 0.5", code=1).stderr


def test_few_numbers_are_classes_unless_an_amount_is_asked_for():
    assert run_json("learn rents.csv --target floor --no-validate")["kind"] == "class"
    assert run_json("learn rents.csv --target floor --amount --no-validate")["kind"] == "amount"


def test_another_method_points_the_way():
    said = run("learn rents.csv --method list", code=1).stderr
    assert "--bins 4" in said and "--method scorecard" in said


def test_compare_and_auto_judge_by_the_errors():
    result = run_json("compare rents.csv --methods scorecard,auto,list --folds 2")
    assert result["metric"] == "r2" and min(each["r2"] for each in result["results"]) > 0.98
    assert [each["method"] for each in result["skipped"]] == ["list"]
    assert "the metrics are r2, mae, rmse" in run("compare rents.csv --metric auc", code=1).stderr
    assert "RMSE" in run("learn rents.csv --method auto --no-validate").stderr


def test_kept_points_and_lets_carry_into_an_amount():
    Path("own.rules").write_text(
        "target rent: number\nattribute area: number, higher is better\nattribute floor: number\n"
        "let rooms = area / 25; higher is better\ndecide by score\nkeep top: if floor = 3 then +150\n"
    )
    run("learn rents.csv --from own.rules --no-validate")
    base = kb.load("rents")
    assert [rule.label for rule in base.rules.rules if "floor" in str(rule.condition)] == ["top"]
    assert (np.diff(base.predict({"area": np.arange(200), "floor": np.zeros(200)})) >= 0).all()
    assert base.evaluate("rents.csv").rmse < 30
