"""Nested cases and tables fill dotted names."""

import json

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

import kb
from kb.grammar.messages import KbError

BASE = kb.parse("""kb 3
target y: number
attribute loan.rate: number
attribute loan.term.years: number
attribute age: number
decide by first
  if loan.rate is missing then age
otherwise loan.rate * loan.term.years + age
""")
ROWS = [{"loan": None, "age": 1}, {"loan": {"rate": 4, "term": {"years": 10}}, "age": 2}]


def saved(path):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), path)
    else:
        path.write_text(
            json.dumps({"rows": ROWS}) if path.suffix == ".json" else "\n".join(map(json.dumps, ROWS))
        )
    return path


@pytest.mark.parametrize(
    "make",
    [
        list,
        pandas.DataFrame,
        polars.DataFrame,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        lambda rows: pa.Table.from_pylist(rows).to_pandas(types_mapper=pandas.ArrowDtype),
        lambda rows: {"loan": {"rate": [None, 4], "term.years": [None, 10]}, "age": [1, 2]},
    ],
)
def test_frames(make):
    assert BASE.predict(make(ROWS)).tolist() == [1, 42]


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows.parquet"])
def test_files(name, tmp_path):
    result = BASE.infer(saved(tmp_path / name), keep=["loan.rate"])
    assert [(row["decision"], row["loan.rate"]) for row in result] == [(1, None), (42, 4)]


def test_cases():
    assert [BASE.decide(row).decision for row in ROWS] == [1, 42]
    assert BASE.decide({"Loan": {"Rate": 4}, "loan.term": {"years": 10}, "age": 2}).decision == 42


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"loan": {"rate": 4}, "loan.rate": 5}, "gives `loan.rate` twice"),
        ({"loan": {"rates": 4}}, "did you mean `loan.rate`"),
        ({"loan": [{"rate": 4}]}, "holds a `list`"),
    ],
)
def test_a_doubtful_case_is_refused(case, cause):
    with pytest.raises(KbError, match=cause):
        BASE.decide(case | {"age": 2})


def test_a_table_cannot_give_a_name_twice(tmp_path):
    rows = [ROWS[1] | {"loan.rate": 5}]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    for data in (rows, tmp_path / "rows.json"):
        with pytest.raises(KbError, match="gives `loan.rate` twice"):
            BASE.predict(data)
