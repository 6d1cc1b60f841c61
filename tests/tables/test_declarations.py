"""Reading for rules that exist: a file, a frame and a single case obey the declarations alike."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.tables.binding import read_batches, read_table
from kb.tables.case import read_case
from support.files import bound, lists_of, refused, saved


def declared(clauses):
    return parse_rules(f"kb 3\ntarget y: a, b\nattribute x: {clauses}\notherwise a").attributes


def at(hour, minute=0, second=0, day=0):
    return (day * 86_400 + hour * 3600 + minute * 60 + second) / 86_400


def zone(hours):
    return timezone(timedelta(hours=hours))


@pytest.mark.parametrize(
    ("clauses", "cells", "expected"),
    [
        (
            "number; missing -9, refused",
            ["-9", "-9.0", " refused", "-8", "#REF!"],
            [None, None, None, -8, None],
        ),
        ("number; missing -9", [-9, 3, -9.0], [None, 3, None]),
        ("number; missing inf", [float("inf"), 3], [None, 3]),
        (
            "date; missing 1970-01-09, 0",
            ["1970-01-09", "9 Jan 1970", "0", "1970-01-02"],
            [None, None, None, 1],
        ),
        ("date; missing 1970-01-09", [date(1970, 1, 9), date(1970, 1, 2)], [None, 1]),
        ("date; missing 1970-01-09", ["9 Jan 1970 06:00", "9 Jan 1970 00:00"], [8.25, None]),
        ('time; missing "00:00", never', ["0:00", "never", "06:00"], [None, None, 0.25]),
        ("yes, no; missing unknown, 9", ["TRUE", "Unknown", "9.0", "maybe"], ["yes", None, None, "maybe"]),
        ("text; missing na", ["na", "Na", "nb"], [None, None, "nb"]),
        ("red 60%, blue 40%", ["RED", "green", "blue"], ["red", None, "blue"]),
        ("red 60%, blue 40%; closed", ["green"], ["green"]),
        ("red 60%, ...", ["green"], ["green"]),
        ("number; in %", ["45%", "0.5%", "45", "0", "-0.5", ""], [45, 0.5, 45, 0, -0.5, None]),
        ("number; in %", ["0.45", "1", "1%"], [AMBIGUOUS_PERCENT, AMBIGUOUS_PERCENT, 1]),
        ("number; in %; missing 1", [0.45, 1, 1.5], [AMBIGUOUS_PERCENT, None, 1.5]),
        ("number", ["$56.7M", "12k", "$1.1 bn", "($3m)", "0.3B"], [56_700_000, 12_000, 1.1e9, -3e6, 3e8]),
        ("number", [10**400, -(10**5000), 1], [np.inf, -np.inf, 1]),
        ("number; usually 0.3, 0.7, 1.3", ["0.5%", "3%"], [0.5, 3]),
        ("number", ["9" * 400], [np.inf]),
        ("number", [timedelta(minutes=2), pd.Timedelta("1.5s"), None], [120, 1.5, None]),
        ("number", [np.timedelta64(3, "s")], [3]),
        (
            "time",
            ["9:15", "12:05 AM", "12:00:07.9 pm", "5 p.m."],
            [at(9, 15), at(0, 5), at(12, 0, 7), at(17)],
        ),
        ("time", [time(9, 15, 1, 999_999), None], [at(9, 15, 1), None]),
        (
            "date",
            ["1970-01-02T18:00:59.999999999-05:00", "1/13/1970 6:30 PM", "2 Jan 1970", "NA"],
            [at(18, 0, 59, day=1), at(18, 30, day=12), 1, None],
        ),
        ("date", [date(1970, 1, 1), datetime(1970, 1, 1, 18)], [0, 0.75]),
        (
            "date",
            [datetime(1970, 1, 1, 6, tzinfo=zone(9)), datetime(1970, 1, 1, 18, tzinfo=zone(-8)), None],
            [0.25, 0.75, None],
        ),
        ("date", [datetime(1970, 1, 1, 6), datetime(1970, 1, 1, 18, tzinfo=zone(3))], [0.25, 0.75]),
    ],
)
def test_every_route_reads_a_cell_as_declared(tmp_path, clauses, cells, expected):
    attributes = declared(clauses)
    assert [read_case({"x": cell}, attributes)[0] for cell in cells] == expected
    assert [bound({"x": [cell]}, attributes)[0]["x"][0] for cell in cells] == expected
    assert bound({"x": cells}, attributes)[0]["x"] == expected
    assert bound(pl.DataFrame(pl.Series("x", cells, pl.Object)), attributes)[0]["x"] == expected
    if all(isinstance(cell, str) for cell in cells):
        (batch,) = read_batches(saved(tmp_path, {"row": range(len(cells)), "x": cells}), attributes)
        assert lists_of(batch.table)["x"] == expected


@given(st.datetimes(datetime(1000, 1, 1)))
def test_a_moment_is_the_same_double_by_every_route(moment):
    attributes = declared("date")
    expected = (moment - datetime(1970, 1, 1)) // timedelta(seconds=1) / 86_400
    forms = [moment, moment.replace(tzinfo=UTC), str(moment), f"{moment}Z", f"{moment:%d %b %Y %I:%M:%S %p}"]
    for form in forms:
        assert read_case({"x": form}, attributes) == bound({"x": [form]}, attributes)[0]["x"] == [expected]


def test_a_typed_zone_gives_the_time_on_its_own_clock():
    moments = pd.to_datetime(["1970-01-02 06:00"]).tz_localize("Asia/Tokyo")
    assert bound(pd.DataFrame({"x": moments}), declared("date"))[0] == {"x": [1.25]}


def test_spark_timestamps_do_not_wrap(tmp_path):
    table = pa.table({"x": [datetime(9999, 12, 31, 12), datetime(1500, 1, 1)]})
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert bound(tmp_path / "t", declared("date"))[0] == {"x": [2_932_896.5, -171_664]}


def test_categories_that_count_as_missing_are_still_counted():
    _, notes = bound({"x": ["red", "green", "green", "n/k"]}, declared('red 60%, blue 40%; missing "n/k"'))
    assert notes == "`x` has an unseen category in 2 rows: `green`. It counts as missing."


def test_a_percentage_that_is_not_declared_gets_a_note():
    columns, notes = bound({"x": ["45%"]}, declared("number"))
    assert columns == {"x": [45]}
    assert "not declared `in %`" in notes
    assert read_table({"x": ["45%"]}, declared("number")).table["x"].attribute.percent


@pytest.mark.parametrize(
    ("clauses", "cell", "message"),
    [
        ("number; in %", "$30", "is in \\$, but the rules declare it `in %`"),
        ("number; usually 0.1, 0.4, 0.9", "45%", "expect a fraction; write it as 0.45"),
        ("number", "12m", "is not a number"),
        ("date", "45352", "spreadsheet's day number"),
        ("date", "2024-03-01 25:00", "`2024-03-01 25:00` is not a date"),
        ("time", "13:00 PM", "is not a time of day"),
    ],
)
def test_a_cell_that_would_be_misread_is_refused(clauses, cell, message):
    with refused(f"row 1, column `x`: .*{message}"):
        bound({"x": [cell]}, declared(clauses))
    with refused(f"`x` in the case: .*{message}"):
        read_case({"x": cell}, declared(clauses))


@pytest.mark.parametrize("clauses", ["number", "text"])
@pytest.mark.parametrize("case", [{"person": {"x": 1}}, {"x": [1]}, {"x": {"value": 1}}, {"x": np.ones(2)}])
def test_a_nested_case_is_refused(clauses, case):
    with pytest.raises(
        KbError, match="in the case holds a `(dict|list|ndarray)`; an attribute takes one value"
    ):
        read_case(case, declared(clauses))


def test_nested_extras_do_no_harm_to_a_complete_case():
    assert read_case({"x": 1, "tags": ["new"]}, declared("number")) == [1]
