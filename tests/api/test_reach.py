"""A rule's figures count only the rows that reach it."""

import numpy as np
import pytest

import kb

FRONT = "attribute a: number; from 0 to 9\nattribute b: number\ndecide by first\n  old: if a > 6 then {}\n"
LATER_STAGES = {
    "first": "decide by first\n  new: if b > 3 then bad\n",
    "unique": "decide by unique\n  new: if b > 3 then bad\n",
    "score": "decide by score\n  new: if b > 3 then bad +2\n",
    "strongest": "decide by strongest\n  new: if b > 3 then bad\n",
    "vote": "decide by vote\n  new: if b > 3 then bad\n",
    "nearest": "decide by nearest\n  new: if at least 1 of (b > 3, b > 7) then bad\n",
    "bounds": "decide by bounds around good\n  new: if b > 3 then at least bad\n",
}


def staged_rows():
    """Rows of which some are refused, and a mask of those that get past `old`."""
    random = np.random.default_rng(0)
    a, b = random.integers(0, 12, (2, 200))
    return {"a": a, "b": b, "w": random.uniform(0.5, 3, 200)}, a <= 6


@pytest.mark.parametrize("ending", ["", "otherwise good\n"])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("policy", LATER_STAGES)
def test_a_rules_figures_count_only_the_rows_that_reach_it(policy, weight, ending):
    rows, reaches = staged_rows()
    is_bad = (rows["a"] > 6) | (rows["b"] % 3 == 0)
    base = kb.parse("target y: good < bad\n" + FRONT.format("bad") + LATER_STAGES[policy] + ending)
    found = base.evaluate(rows | {"y": np.where(is_bad, "bad", "good")}, weight=weight).statistics
    own = reaches & (rows["b"] > 3)
    assert (found["new"].rows, found["new"].right) == (own.sum(), is_bad[own].sum())
    assert found["new"].precision == pytest.approx(np.average(is_bad[own], weights=weight and rows["w"][own]))
    assert found["old"].rows == ((rows["a"] > 6) & (rows["a"] <= 9)).sum()
    if ending:
        assert found["otherwise"].rows == (0 if policy == "bounds" else (reaches & ~own).sum())


def test_so_do_those_of_an_amounts_ramp():
    rows, reaches = staged_rows()
    amounts = 100.0 * rows["a"] + rows["b"]
    ramp = "decide by score\n  new: if b > 3 fully at 11 then +8\notherwise 1\n"
    found = kb.parse("target y: number\n" + FRONT.format(900) + ramp).evaluate(
        rows | {"y": amounts}, weight="w"
    )
    degrees = reaches * np.clip((rows["b"] - 3) / 8, 0, 1)
    assert found.statistics["new"].rows == round(degrees.sum())
    assert found.statistics["new"].mean == pytest.approx(np.average(amounts, weights=degrees * rows["w"]))
    assert found.statistics["otherwise"].rows == (reaches & (degrees == 0)).sum()


def test_so_do_the_stored_figures():
    rows, reaches = staged_rows()
    rows |= {"y": np.where((rows["a"] > 6) | (rows["b"] > 5), "bad", "good")}
    front = FRONT.format("bad").replace("old", "keep old").replace("; from 0 to 9", "")
    base = kb.refit(kb.parse("target y: good, bad\n" + front + LATER_STAGES["score"]), rows)
    assert base.record.statistics["new"].rows == (reaches & (rows["b"] > 3)).sum()


def test_a_row_that_stops_for_want_of_another_decision_counts_only_in_the_stages_before():
    base = kb.parse(
        "target limit: number\ntarget y: good, bad\nattribute a: number\n"
        "decide limit by first\n  if a > 0 then 5\n"
        "decide y by score\n  early: if a < 9 then bad +1\n  choose bad if chance >= 0.9\n"
        "decide y by vote\n  needs: if limit > 3 then good\n  beside: if a < 9 then good\n"
        "decide y by vote\n  late: if a < 9 then good\n"
    )
    found = base.evaluate({"a": [0, 0, 1], "y": ["bad", "good", "good"]}).statistics
    assert {label: each.rows for label, each in found.items()} == {
        "early": 3,
        "needs": 1,
        "beside": 1,
        "late": 0,
    }


def test_so_do_the_bands_of_a_card():
    rows, reaches = staged_rows()
    rows |= {"y": np.where((rows["a"] > 6) | (rows["b"] % 3 == 0), "bad", "good")}
    front = FRONT.format("bad").replace("old", "keep old").replace("; from 0 to 9", "")
    card = "decide by score\n  odds of bad are 1 at 0 points and double every 1 points\n"
    base = kb.refit(kb.parse(f"target y: good, bad\n{front}{card}  keep new: if b > 3 then bad +2\n"), rows)
    assert sum(band.rows for band in base.card().attributes["b"]) == reaches.sum()
