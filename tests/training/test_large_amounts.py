"""Large amounts all count, in learning and in refitting."""

import numpy as np
import pytest

import kb


def policies(rows=2000, seed=0):
    """A table, its noiseless amounts, and a source of noise. The first 50 rows are in the zone."""
    random = np.random.default_rng(seed)
    size, region = random.integers(20, 200, rows), random.choice(list("abcd"), rows)
    truth = 100.0 + size + 50 * (region == "a")
    zone = np.where(np.arange(rows) < 50, "yes", "no")
    return (
        {"size": size, "region": region, "zone": zone, "y": truth + random.normal(0, 10, rows)},
        truth,
        random,
    )


def learned_and_refitted(data, weight=None, **options):
    base = kb.learn(data, amount=True, validate=False, weight=weight, **options)
    return base, kb.refit(base, data, weight=weight)


def assert_totals(data, *parts, weight=None, **options):
    """Each part's results, by the saved text, add up to its amounts, and so do those of the other rows."""
    weights = np.ones(len(data["y"])) if weight is None else weight
    for base in learned_and_refitted(data, weight, **options):
        results = kb.parse(base.text).predict(data)
        for rows in (*parts, ~np.any([np.zeros(len(results), bool), *parts], axis=0)):
            assert results[rows] @ weights[rows] == pytest.approx(data["y"][rows] @ weights[rows], rel=0.002)
    return results


def heavy_notes(base):
    return [note for note in base.notes if note.code == "heavy-rows"]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("struck", "size"), [(20, 1e4), (4, 1e5), (20, 1500), (50, 1e8), (50, -1e8)])
def test_a_zone_pays_for_its_own_large_amounts(struck, size, is_weighted):
    data, truth, random = policies()
    data["y"][:struck] += size * random.lognormal(0, 0.3, struck)
    weight = random.uniform(0.2, 3, 2000) if is_weighted else None
    results = assert_totals(data, data["zone"] == "yes", weight=weight)
    assert (results - truth)[50:].std() < 2


@pytest.mark.parametrize("above", [197, 180, 80])
def test_amounts_a_million_times_the_rest_are_cut_off_exactly(above):
    data, truth, _ = policies()
    is_large = (data["size"] > above) & (data["region"] != "b")
    data["y"][is_large] *= 1e6
    assert (assert_totals(data, is_large) - truth)[~is_large].std() < 3


def test_segments_on_two_scales_beside_blanks():
    data, _, random = policies()
    kind = random.choice(["vast", "large", "small", None], 2000, p=[0.01, 0.01, 0.88, 0.1])
    data["y"] *= np.select([kind == "vast", kind == "large"], [1e6, 100], 1)
    assert_totals({"kind": kind.tolist()} | data, kind == "vast", kind == "large")


def test_a_segment_obeys_limits_and_directions():
    data, _, _ = policies()
    data["y"][data["size"] > 195] *= 1e4
    assert kb.learn(data, max_rules=2, validate=False).rule_count == 2
    single = kb.learn(data, max_conditions=1, validate=False)
    assert single.condition_count == single.rule_count
    start = kb.parse("target y: number\nattribute size: number; lower is better")
    for base in learned_and_refitted(data, start=start):
        assert (base.predict(data | {"size": data["size"] + 5}) <= base.predict(data)).all()


@pytest.mark.parametrize("rule", ["zone = yes", "zone = no"])
def test_refit_finds_a_segment_on_either_side_of_a_rule(rule):
    data, _, _ = policies()
    data["y"][:20] *= 1e6
    text = f"target y: number\nattribute zone: yes, no\ndecide by score\nif {rule} then +1"
    results = kb.parse(kb.refit(kb.parse(text), data).text).predict(data)
    assert results[[0, -1]] == pytest.approx([data["y"][:50].mean(), data["y"][50:].mean()], rel=0.002)


def test_results_that_are_raised_to_0_still_add_up():
    data, truth, random = policies()
    data["y"] = np.maximum(truth - 200 + random.normal(0, 30, 2000), 0)
    assert assert_totals(data, weight=random.uniform(0.2, 3, 2000), max_conditions=1).min() > 0
    assert assert_totals(data, max_conditions=1, settings={"combine": "sum"}).min() == 0


def test_rows_outside_the_sample_and_blanks_in_kept_rules_count():
    data, _, _ = policies()
    data["y"][100:103] = 1e6
    assert_totals(data, settings={"sample": 200})
    data, _, _ = policies()
    start = kb.parse("target y: number\nattribute size: number\ndecide by score\nkeep if size > 100 then +90")
    assert_totals(data | {"size": np.where(np.arange(2000) % 3, data["size"], np.nan)}, start=start)


def test_one_amount_among_equal_ones_gets_no_rule():
    data = {"kind": ["odd", *["plain"] * 199], "y": [1e6, *[100] * 199]}
    assert kb.learn(data, amount=True, validate=False).rule_count == 0


def test_a_note_names_a_dominant_row_by_its_place_in_the_table():
    data, _, random = policies()
    data["y"][[5, 6, 700]] = np.nan, np.nan, 3e6
    for base in learned_and_refitted(data):
        assert "row 701 (3000000)" in heavy_notes(base)[0]


@pytest.mark.parametrize("kind", ["skewed", "explained"])
def test_no_note_names_ordinary_or_explained_rows(kind):
    data, _, random = policies()
    if kind == "skewed":
        data["y"] *= random.lognormal(0, 0.8, 2000)
    else:
        data["y"][:50] += 1e6
    assert not any(map(heavy_notes, learned_and_refitted(data)))


def test_rows_that_a_linked_decision_stops_are_not_fitted():
    text = (
        "target band: low, high\ntarget y: number\nattribute size: number\n"
        "decide band by first\nif size < 100 then low\nif size < 190 then high\n"
        "decide y by score\nif band = high then +1"
    )
    data, _, _ = policies()
    results, is_decided = kb.refit(kb.parse(text), data).predict(data), data["size"] < 190
    assert results[is_decided].sum() == pytest.approx(data["y"][is_decided].sum(), rel=0.002)
