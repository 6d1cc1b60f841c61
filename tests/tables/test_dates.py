"""Zones and two-digit years, by every route that a date can take."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kb
from kb.grammar.model import Attribute
from kb.tables.binding import read_table
from kb.tables.case import read_case
from kb.tables.training.examples import read_examples
from support.files import bound, refused, saved

DAY = Attribute("x", "date")
TIMES = [Attribute("x", "time"), Attribute("y", "time")]
BERLIN = ZoneInfo("Europe/Berlin")
AUTUMN = [datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN, fold=fold) for fold in (0, 1)]
SLA = (
    "target sla: met, late\nattribute sent: date\nattribute done: date\nlet wait = hours from sent to done\n"
)


def days(*moment):
    return (datetime(*moment) - datetime(1970, 1, 1)).total_seconds() / 86_400


def with_zones(values):
    return [(value, getattr(value, "zone", None)) for value in values]


def arff(folder, pattern, cells):
    rows = "".join(f"'{cell}'\n" for cell in cells)
    return saved(folder, f'@relation r\n@attribute x date "{pattern}"\n@data\n{rows}', "table.arff")


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("Z", 0), (" UTC", 0), ("+09", 9), ("-0330", -3.5), (" +05:45", 5.75), (" GMT-5", -5), ("", None)],
)
@pytest.mark.parametrize("clock", ["2024-03-01T09:00:00.250", "1 Mar 2024 9 am"])
def test_text_keeps_its_clock_and_its_zone(tmp_path, clock, zone, hours):
    cells = ["2024-03-01", clock + zone, "NA"]
    expected = [(days(2024, 3, 1), None), (days(2024, 3, 1, 9), hours and hours * 3600), (None, None)]
    assert with_zones(read_case({"x": cell}, [DAY])[0] for cell in cells) == expected
    as_json = saved(tmp_path, json.dumps([{"x": cell} for cell in cells]), "table.json")
    for data in (saved(tmp_path, {"x": cells}), as_json, pd.DataFrame({"x": pd.Categorical(cells)})):
        assert with_zones(bound(data, [DAY])[0]["x"]) == expected


@pytest.mark.parametrize(
    "column",
    [
        AUTUMN,
        pd.Series(AUTUMN),
        pd.Series(AUTUMN, dtype=object),
        pd.Series(AUTUMN).astype("category"),
        pl.from_arrow(pa.array(AUTUMN)),
        pa.array(AUTUMN).dictionary_encode(),
    ],
)
def test_typed_zones_follow_daylight_saving(column):
    expected = [(days(2024, 10, 27, 2, 30), 7200), (days(2024, 10, 27, 2, 30), 3600)]
    assert with_zones(bound({"x": column}, [DAY])[0]["x"]) == expected
    learning = read_examples(
        {"x": column, "y": ["a", "b"]}, given=kb.parse("target y: a, b\nattribute x: date").rules
    )
    assert learning.examples.table["x"].zones.tolist() == [7200, 3600]


def test_midnight_and_parts_keep_their_zones(tmp_path):
    moments = [datetime(2024, 3, 1, tzinfo=zone) for zone in (BERLIN, UTC, None)]
    expected = [(days(2024, 3, 1), zone) for zone in (3600, 0, None)]
    assert with_zones(read_case({"x": each}, [DAY])[0] for each in moments) == expected
    assert with_zones(bound({"x": moments}, [DAY])[0]["x"]) == expected
    for at, moment in enumerate(moments):
        pd.DataFrame({"x": [moment]}).to_parquet(tmp_path / f"{at}.parquet")
    assert with_zones(bound(tmp_path, [DAY])[0]["x"]) == expected


def test_arff_zones(tmp_path):
    path = arff(tmp_path, "yyyy-MM-dd HH:mm z", ["2024-03-01 09:00 PST", "2024-03-01 09:00 +0530"])
    assert with_zones(bound(path, [DAY])[0]["x"]) == [(days(2024, 3, 1, 9), zone) for zone in (-28800, 19800)]
    assert with_zones(bound(arff(tmp_path, "HH:mmX", ["06:00+02"]), TIMES[:1])[0]["x"]) == [(0.25, 7200)]
    with refused("line 4.*a zone that kb does not know"):
        bound(arff(tmp_path, "yyyy-MM-dd HH:mm z", ["2024-03-01 09:00 IST"]), [DAY])


def test_an_offset_that_no_zone_has_is_refused():
    with refused("is not a date"):
        bound({"x": ["2024-03-01T09:00+25:00"]}, [DAY])


@pytest.mark.parametrize("spell", [str, lambda moment: moment])
def test_a_let_between_zones_is_learned_from_true_hours(spell):
    rng = np.random.default_rng(0)
    waits, offsets = rng.integers(0, 10, 200).tolist(), rng.integers(-11, 12, 200).tolist()
    done = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=at) for at in range(200)]
    sent = [
        (end - timedelta(hours=wait)).astimezone(timezone(timedelta(hours=offset)))
        for end, wait, offset in zip(done, waits, offsets, strict=True)
    ]
    classes = ["late" if wait > 4 else "met" for wait in waits]
    table = {"sent": list(map(spell, sent)), "done": list(map(spell, done)), "sla": classes}
    base = kb.learn(table, start=kb.parse(SLA), method="list", validate=False)
    assert base.predict(table).tolist() == classes
    assert base.decide({name: cells[0] for name, cells in table.items()}).decision == classes[0]


def test_rows_are_ordered_by_their_instants():
    table = {"at": ["2024-03-01T09:00-05:00", "2024-03-01T12:00Z"], "x": [1, 2], "y": ["a", "b"]}
    assert read_examples(table, time="at").examples.times.tolist() == [
        days(2024, 3, 1, at) for at in (14, 12)
    ]
    with refused("row 2, column `at`.* names no zone"):
        read_examples(table | {"at": ["2024-03-01T09:00Z", "2024-03-01T12:00"]}, time="at")


@pytest.mark.parametrize("east", ["06:00+09:00", time(6, tzinfo=timezone(timedelta(hours=9)))])
def test_times_of_day_in_different_zones_are_refused(east):
    assert bound({"x": [east], "y": ["12:00+09"]}, TIMES)[0] == {"x": [0.25], "y": [0.5]}
    with refused("row 2: `x` and `y` are times of day in different zones"):
        read_table({"x": [None, east], "y": ["12:00Z"] * 2}, TIMES)
    with refused("different zones"):
        read_case({"x": east, "y": "12:00Z"}, TIMES)
    with refused("different zones"):
        read_examples({"x": [east] * 2, "y": ["12:00Z"] * 2, "z": ["a", "b"]})


def set_today(monkeypatch, year):
    monkeypatch.setattr("kb.tables.cells.dates.time.time", lambda: days(year, 1, 1) * 86_400)


@pytest.mark.parametrize("today", [2026, 2048])
@pytest.mark.parametrize(
    ("clauses", "digits", "year"),
    [
        ("date", "24", 2024),
        ("date", "55", 1955),
        ("date; up to 2030-01-01", "45", 1945),
        ("date; up to 2000-01-01", "24", 1924),
        ("date; from 2000-01-01", "55", 2055),
        ("date; usually 1950-01-01, 1990-01-01", "45", 1945),
        ("date; usually 1940-01-01, 1990-01-01", "24", 2024),
        ("date; usually 2025-01-01, 2035-01-01", "45", 2045),
        ("date; missing 2049-03-25", "49", None),
    ],
)
def test_declarations_settle_a_century_on_any_day(tmp_path, monkeypatch, today, clauses, digits, year):
    set_today(monkeypatch, today)
    attributes = kb.parse(f"target y: a, b\nattribute x: {clauses}").rules.attributes
    cell, expected = f"25/03/{digits}", [year and days(year, 3, 25)]
    assert read_case({"x": cell}, attributes) == expected
    for data in ({"x": [cell]}, {"x": [f"25 Mar {digits} 00:00"]}, arff(tmp_path, "dd/MM/yy", [cell])):
        assert bound(data, attributes)[0]["x"] == expected


def test_a_two_digit_year_in_the_future_is_ambiguous(tmp_path, monkeypatch):
    set_today(monkeypatch, 2026)
    path = saved(tmp_path, "x,y\n25/03/24 10:00,a\n25/03/45 10:00,b\n")
    fault = "line 3, column `x`: `25/03/45 10:00` could be in 1945, or in 2045.* four digits"
    with refused(fault):
        bound(path, [DAY])
    with refused(fault):
        read_examples(path)
    with refused("`x` in the case: `25/03/45` could be in 1945"):
        read_case({"x": "25/03/45"}, [DAY])
    assert bound({"x": [date(2045, 3, 25)]}, [DAY])[0]["x"] == [days(2045, 3, 25)]
