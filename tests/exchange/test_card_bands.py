"""A card's bands and totals, in Python, on the command line and in the report."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import kb
from kb.cli import cli
from kb.tables.training.examples import read_examples

LOANS = Path(__file__).parents[2] / "examples" / "loans.csv"
WRITTEN = """
target risk: well, ill
attribute age: number
attribute ward: a, b, "<i>c", ...
attribute seen: date; required
decide by score
  odds of ill are 1 at 4 points and double every 1 points
  always ill +1
  old: if age >= 65 then ill +2
  if age between 18 and 40 then well +1
  if age = 99 then ill +1
  if ward in (a, "<i>c") then ill +1
  if ward is missing then ill +2
  if seen > 2024-03-01 then ill +1
  choose ill if points >= 3
otherwise well
"""


@pytest.fixture(scope="module")
def learned():
    return kb.learn(LOANS, method="card", validate=False)


def show(*arguments):
    return CliRunner().invoke(cli, ["show", "card", *map(str, arguments)])


def test_a_written_card_has_bands_without_counts():
    card = kb.parse(WRITTEN).card()
    assert {name: [(each.band, each.points) for each in own] for name, own in card.attributes.items()} == {
        "age": [
            ("99", 3),
            ("under 18", 0),
            ("from 18, up to 40", -1),
            ("over 40, under 65", 0),
            ("from 65, except 99", 2),
            ("missing", 0),
        ],
        "ward": [('a, "<i>c"', 1), ("b", 0), ("any other", 0), ("missing", 2)],
        "seen": [("before 2024-03-02", 0), ("from 2024-03-02", 1)],
    }
    assert card.start == 1 and not card.has_counts
    assert [each.points for each in card.totals] == list(range(8))
    assert [each.chance for each in card.totals[3:6]] == pytest.approx([1 / 3, 1 / 2, 2 / 3])
    assert [each.decision for each in card.totals[2:4]] == ["well", "ill"]


def test_bands_count_the_training_rows_and_add_up_as_the_engine_does(learned):
    card, frame = learned.card(), pd.read_csv(LOANS)
    assert all(sum(band.rows for band in bands) == len(frame) for bands in card.attributes.values())
    for name, label, rows in (
        ("income", "missing", frame.income.isna()),
        ("months_on_file", "-9", frame.months_on_file == -9),
    ):
        (band,) = (each for each in card.attributes[name] if each.band == label)
        assert (band.rows, band.rate) == (rows.sum(), pytest.approx((frame.outcome[rows] == "bad").mean()))
    result = learned.engine.infer(read_examples(LOANS).examples.table, scores=True)
    by_bands = sum(band.points * band.rows for bands in card.attributes.values() for band in bands)
    assert result.points.sum() == by_bands
    chance_of = {each.points: each.chance for each in card.totals}
    assert [chance_of[total] for total in result.points] == pytest.approx(result.scores[:, 1])


def test_an_edit_keeps_only_the_counts_that_stay_true(learned):
    edited = learned.edited(learned.text.replace("late_payments > 1 ", "late_payments > 2 ")).card()
    assert [band.rows is not None for band in edited.attributes["late_payments"]] == [
        True,
        False,
        False,
        True,
    ]
    assert edited.attributes["income"] == learned.card().attributes["income"]


def test_a_long_scale_lists_round_totals_and_those_beside_a_threshold():
    base = kb.learn(LOANS, method="card", settings={"base": 600}, validate=False)
    totals = base.edited(base.text + "choose good if points >= 533\notherwise bad").card().totals
    decisions = {each.points: each.decision for each in totals}
    assert len(totals) < 50 and [decisions[each] for each in (530, 532, 533, 540)] == [
        "bad",
        "bad",
        "good",
        "good",
    ]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("age >= 65", "age >= 65 and ward = a", "`old` tests 2 attributes"),
        ("age >= 65", "age >= 65 ± 5", "`old` is soft"),
        ("age >= 65", "age * 2 >= 65", "`old` has arithmetic"),
        ("odds of", "# odds of", "no `odds` line"),
    ],
)
def test_other_rules_are_refused_with_the_reason(old, new, reason):
    with pytest.raises(kb.KbError, match=reason):
        kb.parse(WRITTEN.replace(old, new).replace("points >= 3", "chance >= 0.3")).card()


def test_the_command_shows_a_stored_card_in_each_format(learned, tmp_path):
    store = tmp_path / "kb.db"
    CliRunner().invoke(cli, ["learn", str(LOANS), "--method", "card", "--no-validate", "--db", str(store)])
    table, text, rows = (show("--db", store, "--format", each).stdout for each in ("table", "json", "csv"))
    assert json.loads(text) == learned.card().to_dict()
    assert "rate of bad" in table and "missing, or any other" in table and "chance of bad" in table
    parts = [row["part"] for row in csv.DictReader(io.StringIO(rows))]
    assert parts.count("total") == len(learned.card().totals) and parts[:2] == ["start", "band"]


def test_the_report_has_the_card_with_the_counts_of_its_data():
    frame = pd.DataFrame(
        {"age": [70, 70, 20], "ward": "a", "seen": "2024-01-01", "risk": ["ill", "well", "well"]}
    )
    bare, full = (kb.report_page(kb.parse(WRITTEN), data) for data in (None, frame))
    assert "Points card" in bare and "&lt;i&gt;c" in bare and "<i>c" not in bare and "Rate of" not in bare
    assert "if the points are at least 3" in bare and "0.7 points" not in bare
    assert "50.0%" in full.split("from 65, except 99")[1].split("</tr>")[0]
