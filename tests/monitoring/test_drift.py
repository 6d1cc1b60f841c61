"""Drift between tables whose difference is known."""

import json
import math
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kb
from kb.monitoring import population
from kb.tables.binding import read_table
from support.commands import EXAMPLES, ROOT, run, run_json
from support.manual import blocks, printed_by

RULES = """kb 3
target y: no, yes
attribute x: number
decide by first
  r1: if x > 0 then yes
otherwise no
"""


def loans(count, seed=0, income=40_000):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(math.log(income), 0.5, count).round(2),
            "job": random.choice(["fixed", "freelance", "none"], count, p=[0.6, 0.3, 0.1]),
            "spare": random.normal(50, 10, count).round(3),
        }
    )
    risk = 2.5 * (frame.income < 30_000) + 2.5 * (frame.job == "none") - 2.5
    return frame.assign(outcome=np.where(random.logistic(size=count) < risk, "bad", "good"))


def learn(frame, **options):
    return kb.learn(frame, "outcome", "scorecard", validate=False, **options)


@pytest.fixture(scope="module")
def base():
    return learn(loans(4000))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shift_of(then, now, rules=RULES):
    return kb.drift(kb.parse(rules), {"x": now}, {"x": then})["x"]


def codes(found):
    return [note.code for note in found.notes]


def test_the_training_table_has_not_moved(base):
    found = kb.drift(base, loans(4000))
    assert {"income", "job", "outcome (decision)"} < {each.title for each in found.shifts}
    assert [(each.psi, each.moved) for each in found.shifts] == [(0, ())] * len(found.shifts)


def test_a_fall_in_income_is_found_and_worded(base):
    now = loans(5000, 1, income=26_000).drop(columns="outcome")
    found = kb.drift(base, now)
    assert found.shifts[0].name == "income" and found["income"].verdict == "large"
    assert found["job"].verdict == "stable" and not found["job"].moved
    cut, *shares = re.fullmatch(
        r"more rows below ([\d,]+): (\d+)% then, (\d+)% now", found["income"].moved[0]
    ).groups()
    true = [round(100 * (each.income < float(cut.replace(",", ""))).mean()) for each in (loans(4000), now)]
    assert list(map(int, shares)) == true
    assert found["outcome"].moved[0].startswith("more rows decided `bad`")
    assert found["outcome (chance of bad)"].psi > 0.25


def test_a_flag_has_the_textbook_index():
    shift = shift_of([0] * 900 + [1] * 100, [0] * 700 + [1] * 300)
    assert shift.psi == pytest.approx(0.2 * math.log(3) + 0.2 * math.log(9 / 7))
    assert shift.moved == ("more rows at 1: 10% then, 30% now",)


def test_a_rare_flag_and_a_constant_can_move():
    rare = shift_of([0] * 990 + [1] * 10, [0] * 900 + [1] * 100)
    assert rare.moved == ("more rows above 0: 1% then, 10% now",)
    assert shift_of([7] * 500, [7] * 300).psi == 0
    constant = shift_of([7] * 500, [7] * 150 + [3] * 150)
    assert constant.verdict == "large" and constant.unseen_now == 0.5


def test_an_empty_column_and_infinite_values_give_finite_figures():
    values = [*range(500), math.inf, -math.inf]
    assert shift_of(values, [math.nan] * 200).moved == ("more rows missing: 0% then, 100% now",)
    assert 5 < shift_of([math.nan] * 200, values).psi < 20


def test_missing_and_unseen_values(base):
    now = loans(2000, 2)
    now.loc[:399, "income"], now.loc[:199, "job"] = np.nan, "gig"
    found = kb.drift(base, now)
    assert (found["income"].missing_then, found["income"].missing_now) == (0, 0.2)
    assert found["income"].moved == ("more rows missing: 0% then, 20% now",)
    assert found["job"].unseen_now == 0.1
    assert found["job"].moved == ("more rows with an unseen value: 0% then, 10% now",)


def test_refused_and_undecided_rows_are_results():
    rules = RULES.replace("otherwise no\n", "").replace("number", "number; required")
    found = kb.drift(kb.parse(rules), {"x": [1] * 50 + [0] * 30 + [None] * 20}, {"x": [1] * 100})
    assert {each.label: each.now for each in found["y"].bins} == {
        "yes": 0.5,
        "(undecided)": 0.3,
        "(refused)": 0.2,
    }


def test_dates_that_move_on_raise_no_alarm_but_earlier_ones_do():
    rules = RULES.replace("number", "date").replace("x > 0", "x > 2001-01-01")
    then, later, earlier = (pd.date_range(f"{year}-01-01", periods=365) for year in (2020, 2021, 2019))
    moved_on = shift_of(then, later, rules)
    assert moved_on.psi == 0 and "moved on" in moved_on.moved[0]
    assert shift_of(then, earlier, rules).verdict == "large"
    assert shift_of(then, [*later, *[pd.NaT] * 365], rules).verdict == "large"


def test_very_many_categories_are_pooled():
    rules, random = RULES.replace("number", "text").replace("x > 0", "x = c1"), np.random.default_rng(0)
    then, now = ([f"c{each}" for each in random.integers(0, 5000, 30_000)] for _ in range(2))
    shift = shift_of(then, now, rules)
    assert len(shift.bins) == 51 and shift.psi < 0.02 and shift.unseen_now == 0


def test_small_samples_are_seldom_called_drift(base):
    shifts = [kb.drift(base, loans(25, seed))["income"] for seed in range(1, 41)]
    assert sum(each.psi > 0.25 for each in shifts) > 15
    assert sum(each.verdict in ("moderate", "large") for each in shifts) <= 2
    assert "small-sample" in codes(kb.drift(base, loans(25, 1)))


def test_amounts_lets_and_every_target_are_compared():
    rules = kb.parse(
        "kb 3\ntarget fee: number\ntarget y: no, yes\nattribute x: number\nlet twice = 2 * x\n"
        "decide fee by first\n  f1: always twice + 1\n"
        "decide y by first\n  r1: if fee > 100 then yes\notherwise no\n"
    )
    found = kb.drift(rules, {"x": np.arange(50.0, 150, 0.1)}, {"x": np.arange(0.0, 100, 0.1)})
    assert {each.title for each in found.above(0.25)} == {"x", "twice", "fee (amount)", "y (decision)"}


def test_parts_and_slices_count_as_the_whole(base, folder, monkeypatch):
    then, now = loans(900, 3), loans(900, 4, income=30_000)
    whole = kb.drift(base, now, then)
    for name, frame in {"then": then, "now": now}.items():
        (folder / name).mkdir()
        for start in (0, 300, 600):
            frame.sort_values("job")[start : start + 300].to_csv(folder / name / f"{start}.csv", index=False)
    monkeypatch.setattr(population, "_CELLS_AT_ONCE", 200)
    parts = kb.drift(base, "now", "then")
    assert parts.shifts == whole.shifts and (parts.row_count, parts.reference_row_count) == (900, 900)


def test_weights_shape_the_reference():
    frame = loans(3000)
    weights = np.where(frame.job == "none", 5, 1)
    found = kb.drift(learn(frame, weight=weights), frame.loc[frame.index.repeat(weights)])
    assert max(each.psi for each in found.shifts) == 0 and "weighted-reference" in codes(found)


def test_an_edit_keeps_the_attributes_and_drops_the_results(base):
    text = base.text.replace("decide by", "decide by first\n  own: if spare > 70 then bad\n\ndecide by", 1)
    found = kb.drift(base.edited(text), loans(4000))
    assert {each.title: each.psi for each in found.shifts} == {"income": 0, "job": 0, "spare": 0}
    assert codes(found) == ["not-compared"] and "`outcome`" in found.notes[0]
    assert found.to_dict()["not_compared"] == ["outcome"]
    kb.Store("kb.db").save(base.edited(text), "edited")
    loans(500).to_csv("new.csv", index=False)
    assert re.search(r"outcome +not compared", run("drift new.csv --format table").stdout)
    assert "outcome,,,,not compared" in run("drift new.csv").stdout
    assert kb.drift(base.edited(base.text + "# a remark\n"), loans(4000))["outcome"].psi == 0


def test_an_edit_to_how_a_column_is_read_drops_its_counts(base):
    attributes = [replace(each, missing=(0.0,) * (each.name == "income")) for each in base.rules.attributes]
    edited = base.edited(replace(base.rules, attributes=tuple(attributes)))
    assert {each.subject.name for each in edited.record.training.counts} == {"job", "spare"}


def test_a_refit_renews_all_counts(base):
    now = loans(2000, 5, income=25_000)
    refitted = kb.refit(base, now)
    assert max(each.psi for each in kb.drift(refitted, now).shifts) == 0
    assert {each.subject.name: each.rows for each in refitted.record.training.counts}["spare"] == 2000


def test_columns_that_no_rule_uses_are_renewed_but_never_fail_a_refit():
    rules = kb.parse(RULES.replace("decide", "attribute spare: number\ndecide"))
    rows = {"x": [0, 1, 1] * 40, "spare": [5, 6, 7] * 40, "y": ["no", "yes", None] * 40}
    counts = {each.subject.name: each for each in kb.refit(rules, rows).record.training.counts}
    assert (counts["spare"].cuts, counts["spare"].rows) == ((5, 5, 6, 6), 80)
    unreadable = kb.refit(rules, rows | {"spare": ["word"] * 120})
    assert {each.subject.name for each in unreadable.record.training.counts} == {"x", "y"}


def test_stored_counts_hold_no_extremes_and_no_rare_text():
    frame = loans(600)
    frame.loc[:2, "job"] = "Ada Lovelace"
    rules = kb.parse(
        RULES.replace("x: number", "income: number\nattribute job: text").replace("x > 0", "income > 0")
    )
    counts = population.training_counts(
        rules.rules, "y", read_table(frame, rules.rules.attributes).table, None
    )
    by_name = {each.subject.name: each for each in counts}
    assert by_name["job"].categories == ("fixed", "freelance", "none")
    cuts = by_name["income"].cuts
    assert len(cuts) == 11 and not set(cuts) & set(frame.income)
    assert frame.income.min() < cuts[1] and cuts[-2] < frame.income.max()
    frame.loc[frame.income.nlargest(4).index, "income"] = 1e9
    frame.loc[frame.income.nsmallest(4).index, "income"] = 1
    table = read_table(frame, rules.rules.attributes).table
    assert population.training_counts(rules.rules, "y", table, None)[0].cuts == cuts


def test_stored_counts_are_bounded_on_wide_tables(monkeypatch):
    monkeypatch.setattr(population, "MOST_UNUSED_ATTRIBUTES", 3)
    frame = loans(300).assign(**{f"n{k}": np.random.default_rng(k).normal(size=300) for k in range(20)})
    learned = learn(frame)
    attributes = [each for each in learned.record.training.counts if each.subject.part == "attribute"]
    assert len(attributes) == len(learned.rules.used_attributes) + 3


def test_the_command(base):
    kb.Store("kb.db").save(replace(base, name="loans"))
    assert kb.load("loans").record.training.counts == base.record.training.counts
    loans(3000, 1).to_csv("same.csv", index=False)
    loans(3000, 1, income=24_000).to_csv("poorer.csv", index=False)
    assert run("drift same.csv --max 0.25").stdout.startswith("name,part,psi,")
    alarm = run("drift poorer.csv --max 0.25 --format table", code=1)
    assert "income: more rows below" in alarm.stdout and "passes 0.25 for `income`" in alarm.stderr
    assert "chance for" not in alarm.stderr
    with open("poorer.csv", "rb") as file:
        piped = run("drift poorer.csv --reference - --format json", input=file.read())
    assert {each["psi"] for each in json.loads(piped.stdout)["shifts"]} == {0}
    assert run_json("drift poorer.csv")["shifts"][0]["name"] == "income"
    loans(12, 1).to_csv("few.csv", index=False)
    assert "that may be chance for" in run("drift few.csv --max 0.05", code=1).stderr
    loans(0).to_csv("none.csv", index=False)
    assert "none.csv has no rows" in run("drift none.csv", code=1).stderr


def test_rules_without_counts_ask_for_a_reference(folder):
    (folder / "own.rules").write_text(RULES)
    (folder / "new.csv").write_text("x\n1\n")
    assert "with --reference" in run("drift new.csv --kb own.rules", code=1).stderr
    (old,) = (each for each in (ROOT / "tests/store/format_1").iterdir() if "sql" in each.suffix)
    (folder / "kb.db").write_bytes(old.read_bytes())
    with closing(sqlite3.connect("kb.db")) as connection:
        (name,) = connection.execute("select name from versions").fetchone()
    assert "with --reference" in run(f"drift new.csv --kb {name}", code=1).stderr


def test_the_report_shows_drift_for_new_rows_only(base):
    page = kb.report_page(base, loans(1000, 1, income=24_000))
    assert '<section id="drift">' in page and "more rows below" in page
    assert 'id="drift"' not in kb.report_page(base, loans(4000))
    bare = replace(base, record=replace(base.record, training=replace(base.record.training, counts=())))
    assert "nothing was compared" in kb.report_page(bare, loans(1000, 1))


def test_the_report_compares_the_rows_without_an_outcome_too(base):
    recent = loans(1000, 2, income=20_000).assign(outcome=None)
    rows = pd.concat([loans(1000, 1), recent], ignore_index=True)
    page, income = kb.report_page(base, rows), kb.drift(base, rows)["income"]
    assert income.verdict == "large" and f">{income.psi:.3f}<" in page and "The 2,000 rows" in page
    weighed = kb.report_page(base, rows.assign(w=[1] * 1000 + [3] * 999 + [None]), weight="w")
    repeated = rows.loc[rows.index.repeat([1] * 1000 + [3] * 999 + [0])]
    assert f">{kb.drift(base, repeated)['income'].psi:.3f}<" in weighed


def test_unseen_values_are_decided_as_blanks_but_counted_apart(base):
    now = loans(2000, 2)
    now.loc[:199, "job"] = "gig"
    assert "more rows with an unseen value: 0% then, 10% now" in kb.report_page(base, now)
    blanked = now.assign(job=now.job.where(now.job != "gig"))
    assert (
        kb.drift(base, now)["outcome (chance of bad)"] == kb.drift(base, blanked)["outcome (chance of bad)"]
    )
    for renewed in (kb.refit(base, now), learn(now, start=base)):
        assert kb.drift(renewed, now)["job"].psi == 0


def test_the_examples_of_the_manual_run(folder):
    shutil.copytree(EXAMPLES, folder / "examples")
    assert "too few rows" in printed_by("sh", blocks("drift.md", "sh")[-1])
    assert "large ('more rows below" in printed_by("python", *blocks("drift.md", "python"))


@pytest.mark.parametrize(
    "command", ["learn - --target outcome --from old.rules --name new", "refit - --kb new"]
)
def test_a_pipe_is_counted_as_a_file_is(command, folder):
    declared = "target outcome: bad, good\nattribute job: fixed 60%, freelance 40%\nattribute spare: number\n"
    (folder / "old.rules").write_text(declared + "decide by score\nkeep r1: if job = fixed then good +1\n")
    run("import old.rules --name new")
    now = loans(2000, 2)
    run(command, input=now.to_csv(index=False))
    assert kb.drift(kb.load("new"), now)["job"].psi == 0
    assert "spare" in {each.subject.name for each in kb.load("new").record.training.counts}
