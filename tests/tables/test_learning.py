"""Types, categories, classes and left-out columns, when learning."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.parser import parse_rules
from kb.tables.training.examples import read_examples
from support.files import learned, lists_of, refused, saved


@pytest.fixture
def column(tmp_path):
    """Reads cells from a file, where they stand three times over beside a target."""

    def read(cells, **options):
        rows = len(cells) * 3
        path = saved(tmp_path, {"x": cells * 3, "y": ["p", "q", *"p" * (rows - 2)]})
        columns, notes = learned(path, **options)
        return columns["x"][: len(cells)], notes

    return read


def test_missing_numbers(column):
    assert column(["1", "2.5", "", "?", "NA", "N/A", "null", "None", "NaN", "-"]) == (
        [1, 2.5, *[None] * 8],
        "",
    )


def test_missing_categories(column):
    cells, notes = column(["red", "None", "-", "", "?", "NA", "N/A", "null", "NaN"])
    assert cells == ["red", "None", "-", *[None] * 6]
    assert "12 rows" in notes and "--missing" in notes


def test_the_missing_option_settles_it(column):
    assert column(["NA", "EU", "unknown", ""], missing=("unknown",)) == (["NA", "EU", None, None], "")
    assert column(["1", "2", "-999.0", "NA"], missing=("-999",)) == ([1, 2, None, None], "")


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["2", "4", "5more"],
        ["12345678901234567891", "12345678901234567892"],
        ["1.2.3", "1.2.10"],
        ["10-19", "20-29"],
        ["+", "-"],
        ["Na", "Cl"],
    ],
)
def test_categories_that_look_like_something_else(column, cells):
    assert column(cells) == (cells, "")


def test_numbers_are_exact_on_any_scale(column):
    numbers = [1e-9, 1.0000000000000002e-9, 1e12 + 0.001, 0.1 + 0.2, -1.7976931348623157e308, 5e-324]
    assert column([repr(number) for number in numbers])[0] == numbers
    assert column([f"{number!r}%" for number in numbers])[0] == numbers
    assert column(["USD 45", "$1,200", "1e-9", "007.5", "１２"])[0] == [45, 1200, 1e-9, 7.5, 12]


def test_a_late_decimal_is_not_rounded(tmp_path):
    path = saved(tmp_path, "x,y\n" + "1,p\n2,q\n" * 300_000 + "2.5,p\n")
    assert read_examples(path).examples.table["x"].values[-1] == 2.5


def test_booleans_in_any_spelling(column):
    assert column(["true", "true", "TRUE", "True", "yes", "false"])[0] == ["true"] * 5 + ["false"]
    assert column(["no", "no", "No", "NO", "Y", "yes", "yes"])[0] == ["no"] * 4 + ["yes"] * 3


def test_boolean_columns_and_targets():
    frame = pd.DataFrame({"x": pd.array([True, None, False], "boolean"), "y": [True, False, False]})
    assert learned(frame)[0] == {"x": ["true", None, "false"], "y": ["true", "false", "false"]}


def test_spellings_merge_into_the_commonest(column):
    cells, notes = column(["New York", "New York", "new york", " NEW  YORK ", "Oslo"])
    assert cells == ["New York"] * 4 + ["Oslo"]
    assert "`new york` as `New York`" in notes


@pytest.mark.parametrize("cells", [["Aa", "aa", "AA"], ["good", "good."]])
def test_near_twins_stay_apart_with_a_note(column, cells):
    read, notes = column(cells)
    assert read == cells
    assert "apart" in notes


def test_dates_ask_which_comes_first(column):
    with refused("line 2, .*`01/02/1970`.*--day-first or --month-first"):
        column(["01/02/1970", "03/01/1970"])
    assert column(["01/02/1970", "03/01/1970"], day_first=True)[0] == [31, 2]
    assert column(["01/02/1970", "03/01/1970"], day_first=False)[0] == [1, 59]
    with pytest.raises(KbError, match="line 3, .*`01/13/1970` is not a date with the day first"):
        column(["13/01/1970", "01/13/1970"])


def test_useless_columns_are_left_out():
    rows = range(40)
    columns = {
        "patient": [row + 1 for row in rows],
        "CustomerID": [row * 37 % 41 for row in rows],
        "code": [f"A{row}" for row in rows],
        "remark": [f"seen on ward {row % 30} today" for row in rows],
        "site": ["Oslo"] * 40,
        "blank": [None] * 40,
        "ticked": ["x", None, None, None] * 10,
        "paid": [row * 37 % 41 for row in rows],
        "y": [row % 3 for row in rows],
    }
    training = read_examples(columns)
    assert list(lists_of(training.examples.table)) == ["ticked", "paid"]
    assert training.left_out == dict.fromkeys(["patient", "CustomerID", "code"], "an identifier") | {
        "remark": "free text",
        "site": "constant",
        "blank": "empty",
    }
    assert all(name in str(training.notes) for name in training.left_out)
    assert len(read_examples(columns, every_column=True).examples.table.columns) == 8
    declared = RuleSet(attributes=(Attribute("code", "category"), Attribute("patient", "number")))
    assert not {"code", "patient"} & set(read_examples(columns, given=declared).left_out)


@pytest.mark.parametrize(
    "leak",
    [lambda row: "ab"[row % 2], lambda row: row % 2 * 100 + row / 7, lambda row: row % 2 * row or None],
)
def test_a_leak_is_learned_with_a_note(leak):
    rows = range(600)
    columns, notes = learned(
        {"leak": list(map(leak, rows)), "fair": [r % 7 for r in rows], "y": [0, 1] * 300}
    )
    assert "leak" in columns
    assert notes.startswith("`leak` alone gives away")


def test_rows_without_a_target_are_left_out():
    training = read_examples({"x": [5, 6, 7, 8], "y": ["a", None, "b", "?"]})
    assert lists_of(training.examples.table) == {"x": [5, 7]}
    assert training.rows.tolist() == [0, 2]
    assert training.notes == ("Left out 2 rows without a target.",)


def test_classes_come_most_frequent_first():
    assert read_examples({"x": range(6), "y": list("cbbbaa")}).examples.target == Target("y", ("b", "a", "c"))


def test_three_hundred_numbered_classes():
    labels = [*range(300), *range(100), *range(100)] * 6
    assert learned({"x": [0.5, 1.5] * 1500, "y": labels})[0]["y"] == list(map(str, labels))


def test_an_ordered_categorical_keeps_its_order():
    levels = pd.Categorical(["high", "low", "low"], ["low", "mid", "high"], ordered=True)
    examples = read_examples(
        pd.DataFrame({"x": levels, "n": pd.Categorical([1, 2, 1]), "y": levels})
    ).examples
    assert examples.target == Target("y", ("low", "mid", "high"), ordered=True)
    assert examples.table["x"].attribute == Attribute("x", "category", ("low", "mid", "high"), ordered=True)
    assert examples.table["n"].attribute == Attribute("n", "category", ("1", "2"))


def test_target_and_ignored_columns_are_found_by_name():
    columns = {"The Class": ["a", "b"], "x": [1, 2], "z": [3, 4], "note": ["p", "q"]}
    assert list(lists_of(read_examples(columns, "theclass", ["NOTE"]).examples.table)) == ["x", "z"]
    assert read_examples(columns, ignore=["note"]).examples.target.name == "z"
    with pytest.raises(KbError, match="no column `nope` to ignore; did you mean `note`"):
        read_examples(columns, ignore=["nope"])


def test_declarations_are_obeyed():
    size = Attribute("Size", "category", ("NA", "1", "2", "3"), ordered=True, better="higher")
    given = RuleSet.of(
        Target("y", ("low", "mid", "high"), True, (10, 20)), attributes=(size, Attribute("absent", "number"))
    )
    columns = {"y": [10, 10.5, 21, None], "size": ["2.0", "NA", "1", "1"]}
    examples = read_examples(columns, given=given).examples
    assert (examples.target, examples.labels.tolist()) == (given.target, [0, 1, 2])
    assert examples.table["Size"].attribute == size
    assert lists_of(examples.table) == {"Size": ["2", "NA", "1"]}
    named = columns | {"y": ["high", "LOW", "low", "mid"]}
    assert read_examples(named, given=given).examples.labels.tolist() == [2, 0, 0, 1]
    with pytest.raises(KbError, match="row 4, column `size`: `9` has no place in the declared order"):
        read_examples(columns | {"size": [1, 1, 2, 9]}, given=given)


def test_a_text_attribute_is_spelled_as_the_given_rules_spell_it():
    given = parse_rules("target y: a, b\nattribute city: text\nkeep if city = Oslo then a")
    training = read_examples({"city": ["OSLO", "Rome"], "y": ["a", "b"]}, given=given)
    assert (lists_of(training.examples.table), training.notes) == ({"city": ["Oslo", "Rome"]}, ())


def test_undeclared_values_join_an_unordered_list():
    given = RuleSet.of(Target("y", ("b", "a")), attributes=(Attribute("x", "category", ("q", "p")),))
    training = read_examples({"x": ["p", "new", "p"], "y": ["a", "a", "c"]}, given=given)
    assert training.examples.target.classes == ("b", "a", "c")
    assert training.examples.table["x"].attribute.categories == ("q", "p", "new")
    assert len(training.notes) == 2


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_bins_make_ordered_classes_of_equal_size(scale):
    values = np.random.default_rng(0).normal(size=120) * scale
    examples = read_examples({"x": np.arange(120) % 7, "y": values}, bins=4).examples
    assert examples.target.ordered
    assert examples.class_sizes().tolist() == [30] * 4
    assert examples.labels.tolist() == [sum(value > cut for cut in examples.target.cuts) for value in values]
    assert all(float(f"{cut:.4g}") == cut for cut in examples.target.cuts)


def test_repeated_values_make_fewer_bins():
    training = read_examples({"x": range(10), "y": [0] * 8 + [5, 5]}, bins=3)
    assert training.examples.target == Target("y", ("up_to_2", "over_2"), True, (2,))
    assert "2 classes, not 3" in training.notes[0]


def test_a_matrix_is_read_by_columns():
    matrix = np.array([[0.5, 3, 0], [1.5, 4, 1]])
    assert learned(matrix)[0] == {"x1": [0.5, 1.5], "x2": [3, 4], "x3": ["0", "1"]}


def test_reading_and_writing_a_file_does_not_import_pandas(tmp_path):
    script = """
import sys, pyarrow
from kb.tables.training import examples as learning
from kb.tables import writer as writing
from kb.tables import binding
examples = learning.read_examples("table.csv").examples
attributes = [column.attribute for column in examples.table.columns]
with writing.open_output("out.csv") as output:
    for batch in binding.read_batches("table.csv", attributes, keep_all=True):
        output.write(pyarrow.RecordBatch.from_arrays(list(batch.kept.values()), list(batch.kept)))
sys.exit("pandas" in sys.modules)
"""
    saved(tmp_path, {"x": ["1", "NA", "$5"], "day": ["2024-01-02", "", "3 May 2024"], "y": ["=a", "b,", "c"]})
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
