"""Reading for rules that exist: a table, its batches and a single case agree."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, Target
from kb.tables.binding import NO_TARGET, UNKNOWN_CLASS, read_batches, read_table
from kb.tables.case import read_case
from kb.tables.cells import numbers
from kb.tables.options import ReadOptions
from support.files import bound, lists_of, refused, saved

X, DAY = Attribute("x", "number"), Attribute("x", "date")


def listing(*categories):
    return Attribute("x", "category", categories)


@pytest.mark.parametrize(
    ("attribute", "cells", "expected"),
    [
        (X, ["1.5", " 2 ", "NA", "-", "", "$1,200", "3,5"], [1.5, 2, None, None, None, 1200, 3.5]),
        (X, ["45%", "0", "NA", "-2.5 %"], [45, 0, None, -2.5]),
        (X, [1e-9, 1e12 + 0.5, float("nan"), None, float("inf")], [1e-9, 1e12 + 0.5, None, None, np.inf]),
        (X, [np.float32(0.1), np.float32(2.5)], [0.1, 2.5]),
        (X, [True, False], [1, 0]),
        (X, ["TRUE", "false"], [1, 0]),
        (DAY, ["1970-01-03", "Jan 4, 1970", "13/01/1970", "19700102", "?"], [2, 3, 12, 1, None]),
        (DAY, [datetime(1969, 12, 31, 18), datetime(1970, 1, 2, 12), None], [-0.25, 1.5, None]),
        (DAY, [date(1970, 1, 5)], [4]),
        (
            listing("New York"),
            ["new york", "NewYork ", "Rome", "", "NA"],
            [*["New York"] * 2, "Rome", None, None],
        ),
        (listing("Aa", "aa"), ["aa", " Aa", "AA"], ["aa", "Aa", "AA"]),
        (listing("NA", "?"), ["NA", "?", "null"], ["NA", "?", None]),
        (listing("1", "5more"), ["1.0", "1", "1,000"], ["1", "1", "1,000"]),
        (listing("1", "2.5"), [1.0, 2.5, 3.0, float("nan")], ["1", "2.5", "3", None]),
        (listing("1.1", "2beta"), ["1.10"], ["1.10"]),
        (listing("02134", "7"), ["2134", "007"], ["02134", "007"]),
        (listing("no", "yes"), [True, False, None], ["yes", "no", None]),
        (listing("False", "True"), ["TRUE", "0", "y"], ["True", "False", "True"]),
        (
            Attribute("x", "category", tested=("Oslo", "NA", "Aa", "1")),
            ["OSLO", "NA", "aa", "1.0"],
            ["Oslo", "NA", "Aa", "1"],
        ),
        (Attribute("x", "category", tested=("US",)), ["us", "Us "], ["US", "US"]),
        (Attribute("x", "category", tested=("Aa", "aa")), ["aa", "Aa", "AA"], None),
        (Attribute("x", "category", tested=("F",)), ["f", "N", "0"], ["F", "N", "0"]),
        (listing("250.1", "250"), ["250.10", "250.0", "250.1", "250"], None),
        (listing("250.0", "V58"), ["250.00", "250"], ["250.00", "250.0"]),
        (listing("250.10", "7", "1.5"), [250.1, 7.0, Decimal("1.50")], ["250.10", "7", "1.5"]),
        (listing("250.10", "V58"), [250.1, "250.1", "V58"], ["250.10", "250.1", "V58"]),
        (listing(), ["007", " a ", "?"], ["007", "a", None]),
        (listing('a "b", c', "=1", "and", "北京"), ['a "b", c', "=1", "and", "北京"], None),
    ],
)
def test_a_cell_reads_the_same_in_a_file_a_frame_and_a_case(tmp_path, attribute, cells, expected):
    expected = expected or cells
    assert [read_case({"x": cell}, [attribute])[0] for cell in cells] == expected
    assert bound({"x": cells}, [attribute])[0]["x"] == expected
    assert [bound({"x": [cell]}, [attribute])[0]["x"][0] for cell in cells] == expected
    if all(isinstance(cell, str) for cell in cells):
        for rows in (slice(None), *(slice(at, at + 1) for at in range(len(cells)))):
            path = saved(tmp_path, {"row": range(len(cells))[rows], "x": cells[rows]})
            (batch,) = read_batches(path, [attribute])
            assert lists_of(batch.table)["x"] == expected[rows]


def test_columns_bind_by_name_and_only_those_used_are_needed(tmp_path):
    path = saved(tmp_path, "junk,Bill Length,x,X\nwords,1,2,3\n")
    attributes = [Attribute("X", "number"), X, Attribute("billlength", "number")]
    assert bound(path, attributes)[0] == {"X": [3], "x": [2], "billlength": [1]}
    assert read_case({"Bill Length": 1, "x": 2, "X": 3}, attributes) == [3, 2, 1]
    assert read_table(path, []).table.row_count == 1


def test_a_column_that_is_missing_or_ambiguous_is_an_error():
    with pytest.raises(KbError, match="no column `island` that the rules need; did you mean `iland`"):
        bound({"iland": [1]}, [Attribute("island", "number")])
    with pytest.raises(KbError, match="no column `X`"):
        bound({"x": [1]}, [X, Attribute("X", "number")])
    assert read_case({"x": 1}, [X, Attribute("X", "number")]) == [1, None]
    with pytest.raises(KbError, match="`age` could be any of `Age`, `AGE`"):
        bound({"Age": [1], "AGE": [2]}, [Attribute("age", "number")])


def test_a_file_of_one_column(tmp_path):
    assert bound(saved(tmp_path, "x\n1,5\n2,25\n"), [X])[0] == {"x": [1.5, 2.25]}
    assert bound(saved(tmp_path, 'x\n""\n1\n""\n'), [X])[0] == {"x": [None, 1, None]}
    assert bound(saved(tmp_path, "x\nward 1\nward 2\n"), [listing()])[0] == {"x": ["ward 1", "ward 2"]}


def test_unseen_categories_are_counted():
    _, notes = bound({"x": ["a", "new", "new", "other", None]}, [listing("a")])
    assert notes == "`x` has an unseen category in 3 rows: `new`, `other`."


def test_a_case_that_cannot_be_read():
    assert read_case({}, [X]) == [None]
    with pytest.raises(KbError, match="`x` in the case: `tall` is not a number"):
        read_case({"x": "tall"}, [X])
    with refused("--day-first"):
        read_case({"x": "01/02/2024"}, [DAY])


def test_labels_tell_a_missing_target_from_an_unknown_class():
    reading = read_table({"y": ["B", "a", "", "c"]}, [], Target("y", ("a", "b")))
    assert reading.labels.tolist() == [1, 0, NO_TARGET, UNKNOWN_CLASS]
    assert len(reading.notes) == 2
    banded = Target("y", ("low", "high"), True, (10,))
    assert read_table({"y": [10, 11, None]}, [], banded).labels.tolist() == [0, 1, NO_TARGET]
    assert read_table({"y": ["high", "low"]}, [], banded).labels.tolist() == [1, 0]


def test_kept_columns_stay_as_they_are_spelled(tmp_path):
    (batch,) = read_batches(saved(tmp_path, "id,x,other\n007,1.50,a\n"), [X], keep=["x", "ID"])
    assert {name: cells.to_pylist() for name, cells in batch.kept.items()} == {"x": ["1.50"], "id": ["007"]}


def test_batches_agree_when_categories_and_spellings_change_late(tmp_path):
    rows = 200_000
    text = "x,c,pad\n" + f"1.5,early,{'.' * 20}\n" * rows + "NA,late,\n$2,EARLY,\n"
    batches = read_batches(saved(tmp_path, text), [X, Attribute("c", "category", ("late", "early"))])
    tables = [batch.table for batch in batches]
    assert len(tables) > 1
    assert sum(table.row_count for table in tables) == rows + 2
    assert lists_of(tables[-1].take(np.arange(-3, 0))) == {
        "x": [1.5, None, 2],
        "c": ["early", "late", "early"],
    }
    with pytest.raises(KbError, match=f"line {rows + 4}, column `x`: `oops`"):
        list(read_batches(saved(tmp_path, text + "oops,late,\n"), [X]))


def test_float_columns_are_not_copied():
    values = np.arange(5.0)
    for data in ({"x": values}, pd.DataFrame({"x": values}, copy=False)):
        assert np.shares_memory(read_table(data, [X]).table["x"].values, values)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.booleans())
def test_any_number_survives_both_conventions(tmp_path, values, german):
    swap = str.maketrans(",.", ".," if german else ",.")
    mark = "," if german else "."
    for spelling in ("{!r}", "{:,}"):
        texts = [spelling.format(value).translate(swap) for value in values]
        assert [numbers.read_number(text, numbers.BY_DECIMAL[mark]) for text in texts] == values
        path = saved(tmp_path, "x;y\n" + "".join(f"{text};a\n" for text in texts))
        assert bound(path, [X], decimal=mark)[0]["x"] == values


def streamed(path, **options):
    batches = read_batches(path, [X], options=ReadOptions(**options))
    return np.concatenate([batch.table["x"].values for batch in batches])


PLAIN = st.from_regex(r"-?([0-9]{1,20}\.?[0-9]{0,8}|\.[0-9]{1,15})", fullmatch=True)


@given(st.lists(st.just("") | PLAIN, min_size=1), st.sampled_from(".,"))
def test_plain_numbers_are_read_as_python_reads_them(tmp_path, cells, mark):
    expected = np.array([float(cell or "nan") for cell in cells])
    path = saved(tmp_path, "x;y\n" + "".join(f"{cell.replace('.', mark)};a\n" for cell in cells))
    np.testing.assert_array_equal(streamed(path, decimal=mark), expected)
    np.testing.assert_array_equal(read_table({"x": cells}, [X]).table["x"].values, expected)


@pytest.mark.parametrize(
    ("mark", "late", "value"),
    [(".", "1,234", 1234), (",", "1.234", 1234), (".", " NA", np.nan), (".", "-", np.nan)],
)
def test_no_row_is_lost_or_repeated_around_a_number_that_arrow_cannot_parse(
    tmp_path, monkeypatch, mark, late, value
):
    monkeypatch.setattr("kb.tables.formats.delimited._BLOCK_BYTES", 1)
    rows = "".join(f"{row};a\n" for row in range(150_000))
    values = streamed(saved(tmp_path, f"x;y\n{rows}{late};a\n{rows}"), decimal=mark)
    np.testing.assert_array_equal(values, np.r_[:150_000, value, :150_000])


@given(
    st.lists(st.none() | st.text("bé", min_size=1, max_size=20)), st.sampled_from(["string", "large_string"])
)
def test_a_slice_of_arrow_text_keeps_its_cells(cells, kind):
    assert bound({"x": pa.array(["skipped", *cells], kind)[1:]}, [listing()])[0]["x"] == cells
