import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

import kb
from kb.cli.infer import SHOWN_ROWS
from support.commands import run

RULES = """
target risk: good, bad
attribute age: number
attribute "a=b": "<=50K", ">50K", ...
if age < 25 and "a=b" = "<=50K" then bad confidence 0.8 because "young"
decide by score
if age > 40 ± 5 then good +2
"""
DATA = "id,a=b,age\n007,<=50K,20\n=1+1,>50K,50\n9,other,30\n"
DECIDED = "row,decision,confidence,rule\n1,bad,0.8,r1\n2,good,0.880797078,r2\n3,,,\n"
INFER = "infer --kb risk.rules"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "risk.rules").write_text(RULES, encoding="utf-8")
    (tmp_path / "new.csv").write_text(DATA)
    return tmp_path


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_in_a_pipe_with_notes_apart():
    result = run(f"{INFER} new.csv")
    assert result.stdout == DECIDED
    assert "unseen category in 1 row" in result.stderr and "No rule decides 1 of 3 rows" in result.stderr


@pytest.mark.parametrize("name", ["", "-"])
def test_standard_input(name):
    assert run(f"{INFER} {name}", input=DATA).stdout == DECIDED


def test_the_store_is_the_default_and_is_never_written_over():
    run("import risk.rules")
    assert run("infer new.csv").stdout == DECIDED
    for command in ("infer", INFER):
        assert "is an input" in run(f"{command} new.csv -o kb.db", code=1).stderr


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pandas.read_csv),
        ("out.csv.gz", pandas.read_csv),
        ("out.tsv", pandas.read_table),
        ("out.parquet", pandas.read_parquet),
        ("out.json", pandas.read_json),
        ("out.jsonl", lambda name: pandas.read_json(name, lines=True)),
    ],
)
def test_every_format(name, read):
    result = run(f"{INFER} new.csv --scores --explain --reasons 1 -o {name}")
    assert (result.stdout, f"Wrote 3 rows to {name}" in result.stderr) == ("", True)
    frame = read(name)
    assert list(frame)[4:] == ["score_good", "score_bad", "reason_1", "explanation"]
    assert frame.decision.fillna("").tolist() == ["bad", "good", ""]
    np.testing.assert_allclose(frame.score_bad, [0.8, 0.119202922, np.nan])
    assert frame.explanation[0].endswith("young.")


def test_kept_cells_stay_as_they_are_but_for_formulas():
    assert [row["id"] for row in records(run(f"{INFER} new.csv --keep id").stdout)] == ["007", "'=1+1", "9"]
    assert records(run(f"{INFER} new.csv --keep id --raw").stdout)[1]["id"] == "=1+1"
    rows = json.loads(run(f"{INFER} new.csv --keep-all --format json").stdout)
    assert list(rows[1].items())[4:] == [("id", "=1+1"), ("a=b", ">50K"), ("age", "50")]


def test_a_kept_column_never_hides_a_result():
    data = {"age": [50], "a=b": [None], "Decision": ["x"], "input_Decision": ["y"], "row": [9]}
    result = kb.load("risk.rules").infer(data, keep=["Decision", "input_Decision", "row"])
    assert list(next(iter(result)).items())[4:] == [
        ("input_input_Decision", "x"),
        ("input_Decision", "y"),
        ("input_row", 9),
    ]
    assert "Kept `row` as `input_row`." in result.notes


def test_one_case():
    case = '--case age=20 --case "a=b=<=50K"'
    assert run(f"{INFER} {case}").stdout == "".join(DECIDED.splitlines(keepends=True)[:2])
    assert "age is 20 (below 25)" in records(run(f"{INFER} {case} --explain").stdout)[0]["explanation"]
    shown = run(f"{INFER} {case} --format table --scores --reasons 1").stdout
    assert shown.startswith("bad, with confidence 80.0%") and "Scores: good 20.0%" in shown
    assert records(run(f"{INFER} --case AGE=50").stdout)[0]["decision"] == "good"
    assert "not a category" in run(f"{INFER} --case a=b=rich --format table").stderr


def test_the_real_process_explains_a_case():
    command = [sys.executable, "-m", "kb", *INFER.split(), "--case", "age=50", "--explain"]
    assert "age is 50" in subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_tables_for_a_person(folder, monkeypatch):
    lines = run(f"{INFER} new.csv --format table").stdout.splitlines()
    assert [line.split() for line in lines[2:]] == [["2", "good", "88.1%", "r2"], ["3", "(undecided)"]]
    explained = run(f"{INFER} new.csv --format table --explain --keep id").stdout
    assert explained.startswith("Row 1: bad, with confidence 80.0%, by r1\n    id: 007\n    r1: says bad")
    (folder / "long.csv").write_text("id,a=b,age\n" + f"\x1b[2J{'x' * 99},>50K,50\n" * (SHOWN_ROWS + 1))
    monkeypatch.setenv("COLUMNS", "80")
    result = run(f"{INFER} long.csv --format table --keep id")
    assert result.stdout.count("\\u001b[2J") == SHOWN_ROWS and f"of {SHOWN_ROWS + 1} rows" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("new.csv -o new.csv", 1, "is an input"),
        ("new.csv -o risk.rules", 1, "is an input"),
        ("absent.csv", 1, "absent.csv"),
        ("'absent*.csv'", 1, "matches no files"),
        ("new.csv --keep name", 1, "no column `name`"),
        ("new.csv --reasons 101", 1, "0 to 100"),
        ("--case ages=3", 1, "did you mean `age`"),
        ("--case age=old", 1, "`old`"),
        ("--case age", 2, "NAME=VALUE"),
        ("--case age=1 --case Age=2", 2, "twice"),
        ("--case age=1 new.csv", 2, "not both"),
        ("new.csv --format table -o out.csv", 2, "for the screen"),
        ("new.csv --cluster local", 2, "into a folder"),
        ("-o out/", 1, "named files"),
    ],
)
def test_mistakes(arguments, code, message, folder):
    assert message in run(f"{INFER} {arguments}", code=code).stderr
    assert sorted(path.name for path in folder.iterdir()) == ["new.csv", "risk.rules"]


def test_rows_count_on_across_batches_and_a_late_error_leaves_no_file(folder):
    ages = np.arange(300_000) % 70
    text = "a=b,age\n" + "".join(f"<=50K,{age}.00000\n" for age in ages)
    (folder / "long.csv").write_text(text)
    run(f"{INFER} long.csv -o out.parquet --keep age")
    table = pyarrow.parquet.read_table("out.parquet")
    assert table["row"].to_pylist() == list(range(1, len(ages) + 1))
    assert table["rule"].to_pylist() == ["r1" if age < 25 else "r2" if age > 35 else None for age in ages]
    (folder / "long.csv").write_text(text + "<=50K,old\n")
    assert "line 300002" in run(f"{INFER} long.csv -o out.csv", code=1).stderr
    assert not (folder / "out.csv").exists()


def test_explanations_and_kept_columns_stay_with_their_rows_across_slices():
    ages = np.arange(20_000) + 100
    result = kb.load("risk.rules").infer({"age": ages, "a=b": [None] * len(ages)}, keep=["age"], reasons=1)
    assert all(f"age is {row['age']} " in row["reason_1"] and row["row"] == row["age"] - 99 for row in result)


def test_the_result_in_python():
    frame = pandas.read_csv("new.csv").set_index("id")
    result = kb.load("risk.rules").infer(frame, scores=True)
    assert result.decision.tolist() == kb.load("risk.rules").predict(frame).tolist() == ["bad", "good", None]
    assert result.rule.tolist() == ["r1", "r2", None]
    np.testing.assert_allclose(result.confidence, [0.8, 0.880797078, np.nan])
    assert frame.join(result.to_pandas()).loc["007", "score_bad"] == 0.8
    assert polars.DataFrame(result).shape == pa.table(result).shape == (len(result), len(result.columns))


def test_no_rows_and_no_rules():
    empty = kb.load("risk.rules").infer({"age": [], "a=b": []}, scores=True, explain=True, reasons=1)
    assert (len(empty), len(empty.columns), empty.decision.tolist()) == (0, 8, [])
    constant = kb.parse("target t: a, b\notherwise b").infer("new.csv", explain=True, reasons=1)
    assert [(row["decision"], row["rule"]) for row in constant] == [("b", "otherwise")] * 3


def test_an_empty_cell_is_kept_as_null(folder):
    (folder / "gaps.csv").write_text('id,a=b,age\n,x,0.12345678901234567\n"",x,\n7,x,3\n')
    rows = json.loads(run(f"{INFER} gaps.csv --keep id --keep age --format json").stdout)
    assert [(row["id"], row["age"]) for row in rows] == [
        (None, "0.12345678901234567"),
        (None, None),
        ("7", "3"),
    ]
