"""Results that are dates, internal targets, and typed numbers among ranges of text."""

import json
from datetime import date, datetime

import pandas
import pyarrow as pa
import pyarrow.parquet
import pytest
from python_calamine import CalamineWorkbook

import kb
from kb.grammar.messages import KbError
from kb.inference import batches, infer_file
from support.commands import run

TEXT = """kb 3
target months: number; internal
target reminder: date
target due: date; label "Due date"
attribute filed: date
attribute size: whole number
decide months by first
  if size > 2 then 3
otherwise 1
decide reminder by first
otherwise due - 1 week
decide due by first
otherwise filed + months months
example: filed = 2025-01-31, size = 1 gives due = 2025-02-28, months = 1
"""
BASE = kb.parse(TEXT)
DAYS = {"filed": ["2025-01-31", None], "size": [1, 3]}
MOMENTS = {"filed": ["2025-01-31", None, "2025-01-01 14:30"], "size": [1, 3, 3]}
DUE = [date(2025, 2, 28), None, datetime(2025, 4, 1, 14, 30)]


def test_python_gets_dates_and_no_internal_target():
    decision = BASE.decide({"filed": "2025-01-31", "size": 1})
    assert decision.results == {"reminder": date(2025, 2, 21), "due": DUE[0]}
    assert (decision.decision, decision.headline) == (DUE[0], "Due date = 2025-02-28")
    assert "Decision months = 1" in decision.explanation
    assert BASE.decide({"filed": "9999-12-31", "size": 1}).decision is None
    assert BASE.predict(MOMENTS).tolist() == BASE.infer(MOMENTS).decision.tolist() == DUE
    result = BASE.infer(DAYS)
    assert result.columns == ["row", "decision", "confidence", "rule", "reminder"]
    assert [row["reminder"] for row in result] == [date(2025, 2, 21), None]


def test_text_formats_get_iso_dates(tmp_path):
    for name in ("out.json", "out.csv"):
        infer_file(BASE, MOMENTS, tmp_path / name)
    spelled = [row["decision"] for row in json.loads((tmp_path / "out.json").read_text())]
    assert spelled == ["2025-02-28", None, "2025-04-01T14:30:00"]
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "1,2025-02-28,,otherwise,2025-02-21"
    (tmp_path / "due.rules").write_text(TEXT)
    pandas.DataFrame(DAYS).to_csv(tmp_path / "in.csv", index=False)
    assert (
        " 2025-02-28 " in run("infer --format table --kb", tmp_path / "due.rules", tmp_path / "in.csv").stdout
    )


def test_typed_formats_get_dates_unless_a_later_batch_has_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_CELLS_A_BATCH", 2)
    infer_file(BASE, DAYS, tmp_path / "days.parquet")
    infer_file(BASE, MOMENTS, tmp_path / "moments.parquet")
    infer_file(BASE, DAYS, tmp_path / "days.xlsx")
    assert pyarrow.parquet.read_table(tmp_path / "days.parquet")["decision"].type == pa.date32()
    assert pyarrow.parquet.read_table(tmp_path / "moments.parquet")["decision"][2].as_py() == DUE[2]
    assert (
        CalamineWorkbook.from_path(tmp_path / "days.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[1][1]
        == DUE[0]
    )


def test_a_failing_example_shows_the_date():
    with pytest.raises(KbError, match="expected due = 2025-03-01, got 2025-02-28"):
        kb.parse(TEXT.replace("due = 2025-02-28", "due = 2025-03-01")).require_no_errors()


def test_drift_compares_dates_and_leaves_out_internal_targets():
    then, now = (
        {"filed": [f"{year}-01-{day % 28 + 1:02}" for day in range(200)], "size": [1] * 200}
        for year in (2025, 2024)
    )
    drift = kb.drift(BASE, now, reference=then)
    assert {each.name for each in drift.shifts} == {"filed", "size", "reminder", "due"}
    assert drift["due"].verdict == "large" and "before 2025-02-" in drift["due"].moved[0]


def test_a_date_is_neither_learned_nor_measured():
    data = MOMENTS | {"due": ["2025-02-28"] * 3}
    for work in (BASE.evaluate, lambda rows: kb.refit(BASE, rows), lambda rows: kb.learn(rows, start=BASE)):
        with pytest.raises(KbError) as caught:
            work(data)
        assert caught.value.code == "date-target"


def test_a_target_that_shares_a_stage_is_measured_but_not_learned():
    base = kb.parse(
        "kb 3\ntarget a: p, q\ntarget b: r, s\nattribute x: number\n"
        "decide a, b by first\n if x > 1 then p, r\notherwise q, s"
    )
    data = {"x": [0, 2] * 9, "a": ["q", "p"] * 9, "b": ["s", "s", "r"] * 6}
    assert base.evaluate(data, target="a").scores["accuracy"] == 1
    for work in (lambda: kb.learn(data, start=base, target="a"), lambda: kb.refit(base, data, target="a")):
        with pytest.raises(KbError, match="`a` is decided together with `b`"):
            work()


def test_points_that_are_a_formula_are_not_refitted():
    base = kb.parse("kb 3\ntarget y: number\nattribute x: number\ndecide by score\n keep r1: always +0.5 * x")
    data = {"x": [1, 2], "y": [3, 4]}
    for work in (lambda: kb.refit(base, data), lambda: kb.learn(data, start=base)):
        with pytest.raises(KbError, match="the points of rule `r1` are a formula"):
            work()


def ranges(*ends):
    rules = "".join(
        f'if zip between "{low}" and "{high}" then {place}\n' for place, (low, high) in enumerate(ends, 1)
    )
    return kb.parse(f"kb 3\ntarget zone: number\nattribute zip: text\n{rules}otherwise 0")


def test_a_typed_number_gets_back_the_zeros_of_the_bounds():
    base = ranges(("00700", "00799"), ("70000", "79999"))
    assert [base.decide({"zip": each}).decision for each in (750, 750.0, "00750", 75000, 5)] == [
        1,
        1,
        1,
        2,
        0,
    ]
    assert base.predict(pandas.DataFrame({"zip": [750, 75000, None]})).tolist() == [1, 2, 0]
    assert ranges(("038.00", "038.99")).predict({"zip": [38.0, 38.9, 380.0]}).tolist() == [1, 1, 0]


def test_a_typed_number_that_fits_bounds_of_two_lengths_is_refused():
    base = ranges(("00700", "00799"), ("700", "799"))
    assert base.decide({"zip": 75000}).decision == 2
    for work in (lambda: base.decide({"zip": 750}), lambda: base.predict({"zip": [750]})):
        with pytest.raises(KbError, match="may stand for `00750` or `750`"):
            work()
