"""Tables written as xlsx."""

from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pytest

from kb.grammar.messages import KbError
from kb.tables.writer import open_output
from support.commands import run


def test_each_value_keeps_its_type_and_none_is_a_formula(tmp_path):
    texts = ["=1+1", "007", "{=A1}", "<r><t>&</t></r>", "https://example.org"]
    table = pa.table(
        {
            "=text": texts,
            "number": [1.5, None, float("nan"), float("inf"), -2.0],
            "key": [1, 2**60 + 1, None, None, None],
            "day": [date(2024, 3, 1), date(1850, 1, 1), None, None, None],
            "truth": [True, False, None, None, None],
        }
    )
    with open_output(tmp_path / "out.xlsx") as output:
        output.write(table.slice(0, 2))
        output.write(table.slice(2))
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(zip(*sheet.values, strict=True)) == [
        ("=text", *texts),
        ("number", 1.5, None, None, "inf", -2),
        ("key", 1, str(2**60 + 1), None, None, None),
        ("day", datetime(2024, 3, 1), "1850-01-01", None, None, None),
        ("truth", True, False, None, None, None),
    ]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


@pytest.mark.parametrize(("values", "cause"), [(["a"] * 4, "3 rows"), (["a" * 40_000], "40,000 in row 1")])
def test_a_result_that_does_not_fit_leaves_no_file(tmp_path, monkeypatch, values, cause):
    monkeypatch.setattr("kb.tables.xlsx_writer.MOST_ROWS", 4)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KbError, match=cause), open_output(tmp_path / "out.xlsx") as output:
        for value in values:
            output.write(pa.table({"x": [value]}))
    assert list(tmp_path.iterdir()) == []


def test_infer_writes_a_workbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.rules").write_text("target y: 0, 1\nattribute x: number\nif x > 2 then 1\notherwise 0\n")
    (tmp_path / "a.csv").write_text("id,x,size,note\n007,1.5,10,=A1\n008,3,20.5,b\n")
    run("infer a.csv --kb a.rules --keep-all -o out.xlsx")
    headings, *rows = openpyxl.load_workbook("out.xlsx").active.values
    columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
    assert columns["decision"] == (0, 1)
    assert columns["id"] == ("007", "008")
    assert columns["note"] == ("=A1", "b")
    assert columns["x"] == (1.5, 3)
    assert columns["size"] == (10, 20.5)


def test_amounts_are_shown_in_full_and_units_as_they_were(tmp_path):
    table = pa.table({"due": [4.3, 12345678901.23], "ltv": ["7%", "-0.50%"], "cost": ["$30", "-$2.5"]})
    with open_output(tmp_path / "out.xlsx", untyped=True) as output:
        output.write(table)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [[(cell.value, cell.number_format) for cell in row] for row in sheet["A2:C3"]] == [
        [(4.3, "General"), (0.07, "0%"), (30, '"$"0')],
        [(12345678901.23, "0.00"), (-0.005, "0.00%"), (-2.5, '"$"0.0')],
    ]
    assert sheet.column_dimensions["A"].width > len("12345678901.23")
