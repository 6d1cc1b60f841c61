"""What learning's reader was told or found ends up in the declarations."""

import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kb.grammar.model import Attribute, Target
from kb.grammar.parser import parse_rules
from kb.tables.binding import read_table
from kb.tables.options import ReadOptions
from kb.tables.training.examples import read_examples
from support.files import learned, lists_of, refused, saved

Y = ["a", "b", "a", "b"]


def start(*lines):
    return parse_rules("\n".join(["kb 3", "target y: a, b", *lines, "otherwise a"]))


def attributes(training):
    return {column.name: column.attribute for column in training.examples.table.columns}


@pytest.mark.parametrize("as_file", [True, False])
def test_missing_codes_go_on_the_columns_where_they_occur(tmp_path, as_file):
    table = {
        "pay": [5, -99.0, 7, None],
        "age": [1, 2, 3, None],
        "kids": ["1", "refused", "2", "NA"],
        "job": ["p", "Refused", "q", "-99"],
        "left": ["1970-01-02", "9999-12-31", "1970-01-03", ""],
        "y": Y,
    }
    options = ReadOptions(missing=("-99", "refused", "9999-12-31", "NA"))
    training = read_examples(saved(tmp_path, table) if as_file else table, options=options)
    assert {name: each.missing for name, each in attributes(training).items()} == {
        "pay": (-99,),
        "age": (),
        "kids": ("refused",),
        "job": ("-99", "refused"),
        "left": (2_932_896,),
    }
    again = read_table(table, list(attributes(training).values()))
    assert lists_of(again.table) == lists_of(training.examples.table)


def test_percentages_timestamps_and_clock_times_are_declared(tmp_path):
    table = {
        "used": ["45%", "0.5%", "0", "80%"],
        "at": [f"1970-01-02 {hour}:00" for hour in ("06", "12", "18", "00")],
        "opens": ["06:00", "12:00", "6 PM", ""],
        "y": Y,
    }
    training = read_examples(saved(tmp_path, table))
    assert list(attributes(training).values()) == [
        Attribute("used", "number", percent=True),
        Attribute("at", "date"),
        Attribute("opens", "time"),
    ]
    assert lists_of(training.examples.table) == {
        "used": [45, 0.5, 0, 80],
        "at": [1.25, 1.5, 1.75, 1],
        "opens": [0.25, 0.5, 0.75, None],
    }


def test_rows_that_the_declarations_refuse_are_left_out():
    given = start(
        "attribute ok: yes, no",
        "attribute spo2: number; from 50 to 100; missing 0; required",
        "attribute used: number; in %",
    )
    table = {
        "ok": ["yes", "no", "yess", "no", "no", "no"],
        "spo2": [90, 95, 90, 5, 0, 90],
        "used": ["5%", "50", "5%", "5%", "5%", "0.5"],
        "y": list("ababab"),
    }
    training = read_examples(table, given=given)
    assert training.rows.tolist() == [0, 1]
    assert tuple(attributes(training).values()) == given.attributes
    assert training.notes == (
        "Left out 4 rows that the declarations refuse (2 for `spo2`, 1 for `ok`, 1 for `used`). "
        "The first is the table, row 3: `ok` is `yess`, which is none of yes, no.",
    )
    with refused("refuse every row.*row 1: `spo2` is 5,"):
        read_examples(table | {"spo2": [5] * 6}, given=given)


def test_a_users_shares_make_other_values_missing():
    training = read_examples({"x": list("pqrr"), "y": Y}, given=start("attribute x: p 50%, q 50%"))
    assert lists_of(training.examples.table) == {"x": ["p", "q", None, None]}
    assert "Read `r` in `x` as missing, in 2 rows" in training.notes[0]


def test_unused_columns_are_declared_without_their_values():
    table = {
        "age": ["1", "2", "3", "4"],
        "name": list("pqrs"),
        "x": [1, 2, 2, 4],
        "y": Y,
        "sex": list("ffmm"),
    }
    training = read_examples(table, ignore=["name", "AGE"], given=start("attribute sex: text; never used"))
    assert list(attributes(training)) == ["x"]
    assert training.never_used == (
        Attribute("age", "number", never_used=True),
        Attribute("name", "category", never_used=True),
    )


def test_a_class_without_rows_stays():
    given = parse_rules("target y: a, c, b\notherwise a")
    assert read_examples({"x": range(4), "y": Y}, given=given).examples.target.classes == ("a", "c", "b")


EXTRAS = {
    "x": [1, 2, 4, 8],
    "y": ["a", "b", None, "a"],
    "w": [2, 0.5, None, 0],
    "who": ["7", "9", "", "7.0"],
    "day": ["3 Jan 1970", "1970-01-02 12:00", "", "1970-01-01"],
}


def test_weights_groups_and_times_are_not_learned_from():
    examples = read_examples(EXTRAS, weight="w", group="who", time="day").examples
    assert (examples.target.name, list(lists_of(examples.table))) == ("y", ["x"])
    assert examples.weights.tolist() == [2, 0.5, 0]
    assert examples.groups.tolist() == [0, 1, 0]
    assert examples.times.tolist() == [2, 1.5, 0]
    assert read_examples(EXTRAS, "y", weight=np.arange(4)).examples.weights.tolist() == [0, 1, 3]
    assert read_table(EXTRAS, [], examples.target, weight="w").weights.tolist() == [2, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("changed", "asked", "message"),
    [
        ({"w": [1, -1, 1, 1]}, {"weight": "w"}, "row 2, column `w`: `-1` is no weight"),
        ({"w": ["1", "lots", "1", "1"]}, {"weight": "w"}, "row 2, column `w`: `lots` is not a number"),
        ({"w": [0] * 4}, {"weight": "w"}, "every weight is 0"),
        ({}, {"weight": [1, 1, 1, np.nan]}, "row 4: nan is no weight"),
        ({}, {"weight": [1, 1]}, "has 2 numbers, but the table has 4 rows"),
        ({"who": [1, 1, 1, None]}, {"group": "who"}, "row 4, column `who`: .* is missing"),
        ({"day": [1, None, 1, 1]}, {"time": "day"}, "row 2, column `day`: .* is no time"),
        ({}, {"group": "y"}, "--group names the target"),
    ],
)
def test_bad_weights_groups_and_times_are_refused(changed, asked, message):
    with refused(message):
        read_examples(EXTRAS | changed, "y", **asked)


@pytest.mark.parametrize(
    ("cells", "classes", "in_file", "in_frame"),
    [
        ([1, 1, 0], ("1", "0"), "number", "number"),
        (["1.0", "1.0", "1.50"], ("1.0", "1.50"), "number", "text"),
        (["TRUE", "TRUE", "FALSE"], ("TRUE", "FALSE"), "boolean", "text"),
        (["01", "01", "02"], ("01", "02"), "text", "text"),
    ],
)
def test_classes_keep_their_spelling_and_type(tmp_path, cells, classes, in_file, in_frame):
    table = {"x": [1, 2, 4], "y": cells}
    assert read_examples(saved(tmp_path, table)).examples.target == Target("y", classes, labels=in_file)
    for frame in (table, pl.DataFrame(table), pd.DataFrame(table).astype({"y": "category"})):
        assert read_examples(frame).examples.target == Target("y", classes, labels=in_frame)


def test_a_number_in_two_spellings_is_one_class_only_in_a_file(tmp_path):
    table = {"x": range(4), "y": ["1.0", "1", "1.0", "0.0"]}
    assert learned(saved(tmp_path, table))[0]["y"] == ["1.0", "1.0", "1.0", "0.0"]
    assert learned(table)[0]["y"] == table["y"]
    assert read_examples({"x": [1, 2], "y": [True, False]}).examples.target.labels == "boolean"


def test_declared_values_are_never_merged_by_case():
    cells = ["hid", "hId", "hid", "hId"]
    table = {"x": cells, "y": cells}
    assert learned(table, as_category=("x", "y"))[0] == table
    assert learned(pd.DataFrame(table, dtype="category"))[0] == table
    assert learned(pl.DataFrame(table).cast(pl.Categorical))[0] == table


def test_one_message_lists_every_stray_word_and_its_command_settles_them(tmp_path):
    numbers = [str(row * 7 % 40) for row in range(40)]
    table = {
        "age": ["not known", "ask", *numbers[2:]],
        "ward": [*numbers[:-1], "ICU"],
        "job": ["p", "q", "NA", "q"] * 10,
        "y": Y * 10,
    }
    saved(tmp_path, table)
    command = [sys.executable, "-m", "kb", "learn", "table.csv"]
    message = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "`not known`, `ask` in `age`; `ICU` in `ward`" in message
    assert "--as-category age --as-category ward" in message
    suggested = shlex.split(message.splitlines()[-1])
    assert suggested[:3] == ["kb", "learn", "table.csv"]
    assert suggested[4::2] == ["NA", "not known", "ask", "ICU"]
    columns, _ = learned(tmp_path / "table.csv", missing=suggested[4::2])
    assert (columns["age"][:3], columns["job"][:3]) == ([None, None, 14], ["p", "q", None])


def test_identifiers_of_every_sort_are_left_out():
    rows = range(120)
    table = {
        "ref": [700_000 + row * row for row in rows],
        "idno": [row * 37 % 127 for row in rows],
        "patientid": [row * 41 % 127 for row in rows],
        "title": [f"Film {row % 100}" for row in rows],
        "Subject": [row // 6 for row in rows],
        "visit_id": [f"V{row // 3}" for row in rows],
        "store_id": [row % 8 for row in rows],
        "household": [row % 7 for row in rows],
        "paid": [row * 43 % 127 for row in rows],
        "y": Y * 30,
    }
    training = read_examples(table)
    assert [name for name in table if name not in training.left_out] == ["store_id", "household", "paid", "y"]
    assert any(note.command_line.endswith("pass --group Subject.") for note in training.notes)


def test_numbers_that_look_like_a_spreadsheets_dates_get_a_note():
    days = [20_000 + 300 * row for row in range(40)]
    _, notes = learned({"birth_date": days, "pay": days, "seen": range(45_300, 45_340), "y": Y * 10})
    assert notes.startswith("Read `birth_date`, `seen` as numbers, which look like a spreadsheet's day")
