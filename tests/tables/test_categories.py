"""Text is compared as text, and learned rules tell apart the categories that learning told apart."""

import json

import pandas as pd
import pytest

import kb
from kb.grammar.model import Attribute, Target
from kb.tables.binding import read_table
from support.files import bound, learned, saved

CODE = Attribute("x", "category", ("250.10", "V58"))


def test_a_number_among_text_keeps_its_type_in_json_and_in_parts(tmp_path):
    rows = [{"x": 250.1}, {"x": "250.1"}, {"x": None}]
    assert bound(saved(tmp_path, json.dumps(rows)), [CODE])[0]["x"] == ["250.10", "250.1", None]
    parts = [saved(tmp_path, json.dumps([row]), f"{at}.json") for at, row in enumerate(rows)]
    assert bound(parts, [CODE])[0]["x"] == ["250.10", "250.1", None]
    assert bound(pd.DataFrame({"x": pd.Categorical([250.1])}), [CODE])[0]["x"] == ["250.10"]


def test_classes_and_missing_codes_match_by_value():
    labels = read_table({"y": ["0.50", "1.0"]}, [], Target("y", ("1", "0.5"))).labels
    assert labels.tolist() == [1, 0]
    coded = Attribute("x", "category", ("a",), missing=("9.9",))
    assert bound({"x": ["9.90", "a"]}, [coded])[0]["x"] == [None, "a"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "2.0", "5more"], ["1", "1", "2", "5more"]),
        (["250", "250.0", "250.00", "250.1", "250.10", "V58"], None),
        (["1", "01", "1.0", "x"], None),
    ],
)
def test_zero_decimals_are_dropped_only_where_deciding_drops_them(cells, expected):
    columns, _ = learned({"x": cells * 4, "y": ["p", "q"] * 2 * len(cells)})
    assert columns["x"] == (expected or cells) * 4


@pytest.mark.parametrize("method", ["scorecard", "list"])
@pytest.mark.parametrize("twins", [("Aa", "aa"), ("02134", "2134"), ("250", "250.0")])
@pytest.mark.parametrize(("other_count", "start"), [(3, None), (3, "attribute x: text"), (120, None)])
def test_learned_rules_keep_twins_apart(method, twins, other_count, start):
    cells = [*twins] * 60 + ["9.5", *(f"code{at}" for at in range(other_count))] * 4
    classes = ["p" if cell == twins[0] else "q" for cell in cells]
    start = start and kb.parse(f"target y: p, q\n{start}\n")
    base = kb.learn({"x": cells, "y": classes}, method=method, start=start, validate=False)
    assert kb.parse(base.text).predict({"x": cells}).tolist() == classes
