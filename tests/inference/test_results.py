"""Amounts, lists of classes, points and other targets, by every way of deciding."""

import json
import math

import pyarrow.parquet as pq
import pytest

import kb
from kb.inference import infer_file
from kb.inference.folder import infer_folder

CLINIC = """
attribute weight: number; from 1 to 400
attribute height: number
attribute visits: number
attribute smokes: yes, no
let bmi = weight / height ^ 2
target rule: heavy, smoker
target level: 1, 2
target fee: number; from 0 to 50
decide rule by all
  a: if bmi >= 25 then heavy
  b: if smokes = yes then smoker
decide level by first
  c: if rule = heavy then 2
  d: if rule = smoker then 1
decide fee by first
  e: if level = 2 then 0.1 + 0.2 * visits
  f: if level = 1 then 60 / visits
"""
ROWS = {
    "weight": [64, 50, 50, 50, 900],
    "height": [1.6, 2, 2, None, 2],
    "visits": [1, 1, 0, None, 1],
    "smokes": ["yes", "yes", "yes", "no", "no"],
}
CARD = """
attribute records: yes, no
target risk: good, bad
decide by score
  odds of good are 50 at 600 points and double every 20 points
  always good +560
  if records = no then good +40
"""


def test_a_table_gets_amounts_and_a_column_for_each_other_target():
    result = kb.parse(CLINIC).infer(ROWS)
    assert result.columns == ["row", "decision", "confidence", "rule", "target_rule", "level"]
    assert result.decision.tolist() == pytest.approx([0.3, 50, math.nan, math.nan, math.nan], 0, 0, True)
    assert result.rule.tolist() == ["e", "f", "f", None, "refused"]
    assert result["target_rule"].tolist() == ["heavy; smoker", "smoker", "smoker", None, None]
    assert result["level"].tolist() == [2, 1, 1, None, None]
    assert result.notes[1:3] == (
        "1 of 5 rows got no amount: the deciding line's arithmetic lacked a value, or had no finite result.",
        "1 of 5 rows lacked a value that the rules use: `height` in 1. No typical values stood in.",
    )


def test_predict_gives_floats_or_joined_classes():
    base = kb.parse(CLINIC)
    with pytest.warns(UserWarning, match="Refused 1 of 5 rows"):
        amounts = base.predict(ROWS)
        lists = kb.KnowledgeBase(base.rules.only("rule")).predict(ROWS)
    assert amounts.dtype == float and amounts[:2].tolist() == [0.3, 50] and math.isnan(amounts[4])
    assert lists.tolist() == ["heavy; smoker", "smoker", "smoker", None, None]


def test_a_case_has_every_result_and_let_value():
    decision = kb.parse(CLINIC).decide({name: cells[0] for name, cells in ROWS.items()})
    assert decision.results == {"rule": "heavy; smoker", "level": 2, "fee": 0.3}
    assert (decision.decision, decision.rule, decision.points) == (0.3, "e", None)
    assert (decision.values["bmi"], decision.headline) == (25, "fee = 0.3")


@pytest.mark.parametrize(
    ("case", "fault"),
    [({"bmi": 30}, "`bmi` is worked out.*`weight`, `height`"), ({"weight": 9, "hieght": 2}, "mean `height`")],
)
def test_a_key_in_place_of_an_attribute_behind_a_let_is_refused(case, fault):
    with pytest.raises(kb.KbError, match=fault):
        kb.parse(CLINIC).decide(case)


def test_scores_add_the_points_of_an_odds_line():
    base = kb.parse(CARD)
    result = base.infer({"records": ["no", "yes"]}, scores=True)
    assert result.columns[4:] == ["score_good", "score_bad", "points"]
    assert result["points"].tolist() == [600, 560]
    assert base.decide({"records": "no"}).points == 600


def test_every_format_and_a_folder_hold_the_same_results(tmp_path):
    base = kb.parse(CLINIC)
    for ending in ("csv", "jsonl", "parquet"):
        infer_file(base, ROWS, tmp_path / f"out.{ending}")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "1,0.3,,e,heavy; smoker,2"
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert rows == pq.read_table(tmp_path / "out.parquet").to_pylist() == list(base.infer(ROWS))
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("weight,height,visits,smokes\n64,1.6,1,yes\n50,2,0,yes\n")
    assert infer_folder(base, tmp_path / "in", tmp_path / "out").without_amount == 1
    assert (tmp_path / "out/a.csv").read_text().splitlines()[1] == "1,0.3,,e,heavy; smoker,2"
