"""Refused rows, blanks and labels, through every way to decide."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import kb
from kb.inference import infer_file
from kb.inference.folder import infer_folder
from support.commands import run

VISAS = """kb 3
target visa: deny, grant
attribute years: number; from 0 to 120
attribute banned: yes, no
if years < 16 then deny
if banned = yes then deny
otherwise grant
"""
POINTS = """kb 3
target loan: good, bad
attribute vip: yes, no
attribute pay: number; usually 10, 30
attribute debt: number
if vip = yes then good
decide by score
always good +1
if pay > 20 then good +1
if debt > 5 then bad +2
"""
ROWS = {"years": [30, 130, 9, 40], "banned": ["no", "no", "no", "yse"]}
CAUSE = "`years` is 130, but its range ends at 120"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "visas.rules").write_text(VISAS)
    (tmp_path / "a.csv").write_text("years,banned\n30,no\n")
    (tmp_path / "b.csv").write_text("years,banned\n30,no\n130,no\n9,no\n40,yse\n")
    return tmp_path


def test_infer_goes_on_past_refused_rows_and_counts_them():
    result = run("infer b.csv --kb visas.rules --explain")
    assert result.stdout.splitlines()[2] == f'2,,,refused,"Refused: {CAUSE}."'
    assert f"Refused 2 of 4 rows. The first is row 2: {CAUSE}." in " ".join(result.stderr.split())
    assert "No rule decides" not in result.stderr
    assert "Row 2: (refused)\n" in run("infer b.csv --kb visas.rules --explain --format table").stdout


def test_a_folder_has_one_note_for_all_its_parts():
    summary = infer_folder(kb.parse(VISAS), ["a.csv", "b.csv"], "out")
    refusals = [note for note in summary.notes if note.code == "rows-refused"]
    assert refusals == [f"Refused 2 of 5 rows. The first is b.csv, row 2: {CAUSE}."]
    assert (summary.refused, summary.undecided) == (2, 0)


def test_strict_fails_and_writes_nothing(folder):
    base = kb.parse(VISAS)
    assert "b.csv, row 2" in run("infer b.csv --kb visas.rules --strict -o out.csv", code=1).stderr
    run("infer a.csv --kb visas.rules --strict")
    for attempt in (
        lambda: base.infer(ROWS, strict=True),
        lambda: infer_file(base, ROWS, "out.csv", strict=True),
        lambda: infer_folder(base, ["a.csv", "b.csv"], "out", strict=True),
    ):
        with pytest.raises(kb.KbError, match=f"row 2: {CAUSE}"):
            attempt()
    assert not list(folder.glob("out*"))


def test_predict_warns_and_decide_raises():
    base = kb.parse(VISAS)
    with pytest.warns(UserWarning, match="Refused 2 of 4 rows") as caught:
        assert base.predict(ROWS).tolist() == ["grant", None, "deny", None]
    assert caught[0].filename == __file__
    with pytest.raises(kb.KbError, match=f"^the case is refused: {CAUSE}$"):
        base.decide({"years": 130})
    assert "`yse`" in run("infer --kb visas.rules --case years=20 --case banned=yse", code=1).stderr


def test_an_old_rule_labelled_refused_is_no_refusal():
    base = kb.parse("kb 1\ntarget t: a, b\nattribute x: number\nrefused: if x > 1 then a")
    summary = infer_file(base, {"x": [2, 0]}, "out.csv", strict=True)
    assert (summary.refused, summary.undecided) == (0, 1)


@pytest.mark.parametrize(
    "stray",
    [
        {"baned": "yes"},
        {"is_banned_now": "?"},
        {"ban": "x"},
        {"blocked": True},
        {"person": {"banned": "yes"}},
    ],
)
def test_a_key_that_may_mean_an_absent_attribute_is_refused(stray):
    with pytest.raises(kb.KbError, match=next(iter(stray))):
        kb.parse(VISAS).decide({"years": 30, **stray})


def test_other_keys_are_ignored():
    base, extras = kb.parse(VISAS), {"id": 1, "caseId": 7, "order_id": 0, "note": "call back", "visa": "deny"}
    assert base.decide(extras).decision == "grant"
    assert base.decide({"years": 30, "banned": None, "blocked": "yes", "fee": 9}).decision == "grant"
    assert base.decide({"Years": 30, "BANNED": "", "blocked": "yes"}).decision == "grant"
    assert base.decide({"fee": 9, "banned": "no"}).decision == "grant"


def test_blanks_count_only_where_a_row_met_a_rule_that_uses_them():
    rows = {"vip": ["yes", "no", "no", "no"], "pay": [None, None, None, 5], "debt": [None, 1, 1, 1]}
    assert kb.parse(POINTS).infer(rows).notes == (
        "2 of 4 rows lacked a value that the rules use: `pay` in 2. Typical values stood in.",
    )
    assert not kb.parse(VISAS).infer({"years": [9], "banned": [None]}).notes
    (note,) = kb.parse(VISAS).infer({"years": [30], "banned": [None]}).notes
    assert note.endswith("`banned` in 1. No typical values stood in.")


def test_a_blank_with_its_own_points_needs_no_typical_values():
    card = (
        "target y: a, b\nattribute x: number\ndecide by score\nif x > 1 then b +2\nif x is missing then b +1"
    )
    assert [note.code for note in kb.parse(card).infer({"x": [None, 2]}).notes] == ["values-missing"]


def test_points_without_typical_values_say_so(folder):
    counted, failing = kb.parse(POINTS).infer({"vip": ["no"], "pay": [None], "debt": [None]}).notes
    assert counted.endswith("Typical values stood in only for `pay`.")
    assert failing.command_line == (
        "The points have no typical values for `debt`, so a blank counted as failing each test. "
        "`kb refit` adds them."
    )
    (folder / "points.rules").write_text(POINTS)
    assert "values for `debt`" in run("infer --kb points.rules --case pay=3 --format table").stderr


@pytest.mark.parametrize("line", ["choose bad if chance >= 0.2", "cost of missing bad: 5"])
def test_an_unlikely_class_has_a_chance_and_no_confidence(folder, line):
    case = {"vip": "no", "pay": 1, "debt": 1}
    assert kb.parse(POINTS).decide(case).headline == "good, with confidence 73.1%"
    assert kb.parse(POINTS + line).decide(case).headline == "bad, with a chance of 26.9%"
    (folder / "points.rules").write_text(POINTS + line)
    printed = run("infer --kb points.rules --explain --format table", input="vip,pay,debt\nno,1,1\n").stdout
    assert printed.startswith("Row 1: bad, with a chance of 26.9%")


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        ("0", "1", [0, 1]),
        ("1.0", "1.50", [1.0, 1.5]),
        ("FALSE", "TRUE", [False, True]),
        ('"1.0"', '"1.50"', ["1.0", "1.50"]),
        ("007", "8", ["007", "8"]),
    ],
)
def test_labels_have_the_type_that_the_text_shows(folder, low, high, labels):
    text = f"kb 3\ntarget t: {low}, {high}\nattribute x: number\nif x < 0 then {low}\nif x > 0 then {high}"
    base, rows = kb.parse(kb.parse(text).text), {"x": [-1, 1, 0]}
    for name in ("out.json", "out.parquet", "out.csv"):
        infer_file(base, rows, name)
    for found in (
        base.predict(rows).tolist(),
        [*base.predict({"x": [-1, 1]}).tolist(), None],
        base.infer(rows).decision.tolist(),
        [base.decide({"x": x}).decision for x in rows["x"]],
        [row["decision"] for row in json.loads((folder / "out.json").read_text())],
        pyarrow.parquet.read_table("out.parquet")["decision"].to_pylist(),
    ):
        assert found == [*labels, None]
        assert type(found[1]) is type(labels[1])
    assert base.infer(rows).to_pandas()["decision"].tolist()[:2] == labels
    assert base.decide({"x": 1}).scores == dict(zip(labels, [0, 1], strict=True))
    assert (folder / "out.csv").read_text().splitlines()[2].split(",")[1] == high.strip('"')


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (1.0, 1.5), ("1.0", "1.50")], ids=repr)
def test_learned_labels_come_back_as_they_went_in(labels):
    rows = {"x": np.arange(60) / 2, "y": np.repeat(labels, 30)}
    base = kb.learn(rows, "y", validate=False)
    assert (kb.parse(base.text).predict(rows) == rows["y"]).mean() > 0.9


def test_a_kept_dictionary_with_a_null_goes_to_pandas():
    town = pa.DictionaryArray.from_arrays([0, 1], ["Oslo", None])
    table = pa.table({"years": [30, 9], "banned": ["no", "no"], "town": town})
    kept = kb.parse(VISAS).infer(table, keep=["town"]).to_pandas()["town"]
    assert kept[0] == "Oslo" and kept.isna().tolist() == [False, True]


def test_a_pickle_holds_no_folder(folder):
    (folder / "t.csv").write_text("x,same,t\n" + "".join(f"{n / 2},1,{'ab'[n > 20]}\n" for n in range(40)))
    for base in (kb.load(folder / "visas.rules"), kb.learn(folder / "t.csv", "t", validate=False)):
        assert folder.name.encode() not in pickle.dumps(base)
        assert pickle.loads(pickle.dumps(base)) == base
