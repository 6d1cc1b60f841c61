"""Drift on seeded random tables: the index against a slow count, and the verdicts against what was done."""

import math
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import kb
from kb.monitoring.population import training_counts
from kb.record import Record, Training
from kb.tables.binding import read_table
from support.commands import EXAMPLES, ROOT

ROWS, SEEDS = 3000, range(3)
NUMBER = "target y: number\nattribute x: number\ndecide by first\n  always 2 * x\n"
TEXT = "target y: no, yes\nattribute x: text\nif x = c1 then yes\notherwise no\n"


def mostly(value, share):
    return lambda random, count: np.where(
        random.random(count) < share, value, random.lognormal(5, 0.7, count)
    )


def coded(size, power=0):
    shares = 1 / np.arange(1, size + 1) ** power
    return lambda random, count: np.char.add(
        "c", random.choice(size, count, p=shares / shares.sum()).astype(str)
    )


SMOOTH = {
    "normal": lambda random, count: random.normal(50, 10, count),
    "skewed": lambda random, count: random.lognormal(10, 0.6, count).round(2),
    "tiny": lambda random, count: random.lognormal(-12, 1, count),
}
LUMPY = {
    "rates": lambda random, count: random.choice([0.025, 0.0275, 0.03], count),
    "twelve": lambda random, count: random.integers(1, 13, count) * 1.0,
    "ages": lambda random, count: random.integers(18, 60, count) * 1.0,
    "counts": lambda random, count: random.poisson(1.5, count) * 1.0,
}
THIN_TAILED = {"zeros": mostly(0, 0.93), "rare": mostly(0, 0.98), "capped": mostly(5000, 0.9)}
NUMBERS = SMOOTH | LUMPY | THIN_TAILED
TEXTS = {"few": coded(5), "200": coded(200), "600": coded(600), "zipf": coded(300, 1), "ids": coded(100_000)}


def with_counts(text, values):
    base = kb.parse(text)
    counts = training_counts(
        base.rules, "y", read_table({"x": values}, base.rules.used_attributes).table, None
    )
    return replace(base, record=Record(training=Training("", "", len(values), {}, counts=counts)))


@pytest.fixture(params=["stored", "reference"])
def drift(request):
    def compare(then, now, text=None):
        text = text or (NUMBER if then.dtype.kind == "f" else TEXT)
        if request.param == "stored":
            return kb.drift(with_counts(text, then), {"x": now})
        return kb.drift(kb.parse(text), {"x": now}, {"x": then})

    return compare


def samples(name, sizes=(ROWS, ROWS)):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        yield *((NUMBERS | TEXTS)[name](random, size) for size in sizes), random


def in_bin(label, value):
    """Reads a band's label as a person would."""
    if label == "(missing)" or math.isnan(value):
        return label == "(missing)" and math.isnan(value)
    ends = re.findall(r"(at or above|above|below|up to|at) (\S+)", label)
    signs = {"at or above": (0, 1), "above": (1,), "below": (-1,), "up to": (-1, 0), "at": (0,)}
    return all(np.sign(value - float(end.replace(",", ""))) in signs[word] for word, end in ends)


def slow_index(then, now):
    """The index of two lists of the bins that rows fall in."""
    before, after, total = Counter(then), Counter(now), 0
    for label in before.keys() | after.keys():
        old, new = before[label] / len(then), after[label] / len(now)
        old, new = old or min(0.5 / len(then), new), new or min(0.5 / len(now), old)
        total += (new - old) * math.log(new / old)
    return total


@pytest.mark.parametrize("name", NUMBERS)
def test_the_index_is_that_of_a_slow_count_in_the_same_bands(name, drift):
    for then, now, random in samples(name, (700, 400)):
        now = now * random.choice([1, 1, 1.5, 40, np.nan], len(now))
        shift = drift(then, now)["x"]
        places = [
            [[each.label for each in shift.bins if in_bin(each.label, x)] for x in side]
            for side in (then, now)
        ]
        assert {len(own) for side in places for own in side} == {1}
        assert shift.psi == pytest.approx(
            slow_index(*([own for (own,) in side] for side in places)), rel=1e-4
        )


@pytest.mark.parametrize("name", ["few", "200", "zipf"])
def test_so_is_that_of_categories(name, drift):
    for then, now, _ in samples(name):
        shift = drift(then, now)["x"]
        named = {each.label for each in shift.bins}
        places = ([each if each in named else "(other)" for each in side] for side in (then, now))
        assert shift.psi == pytest.approx(slow_index(*places), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("name", NUMBERS | TEXTS)
def test_the_same_population_raises_no_alarm(name, drift):
    for then, now, _ in samples(name):
        assert not drift(then, now).above(0.1)
    for then, now, _ in (*samples(name, (1000, 1000)), *samples(name, (5000, 100))):
        assert {each.verdict for each in drift(then, now).shifts} <= {"stable", "too few rows"}


@pytest.mark.parametrize("name", [*LUMPY, *THIN_TAILED, "normal"])
def test_nor_does_negligible_jitter_on_either_side(name, drift):
    for then, _, random in samples(name):
        noisy = then + random.uniform(-1e-6, 1e-6, ROWS)
        for now in (then + 1e-6, then - 1e-6, then.astype(np.float32).astype(float), noisy):
            assert not drift(then, now).above(0.01) and not drift(now, then).above(0.01)


@pytest.mark.parametrize("name", SMOOTH | LUMPY)
def test_shifts_of_place_spread_tail_and_blanks_are_found(name, drift):
    for then, now, random in samples(name):
        some, middle = random.random(ROWS) < 0.08, np.median(then)
        for moved in (
            now + then.std(),
            middle + 2.5 * (now - middle),
            np.where(some, 100 * (now + middle), now),
            np.where(some, np.nan, now),
        ):
            found = drift(then, moved)
            assert found["x"].verdict == found["y"].verdict == "large"


@pytest.mark.parametrize("name", THIN_TAILED)
@pytest.mark.parametrize("factor", [100, 5, 0.01])
def test_a_tail_is_seen_where_one_value_has_most_rows(name, factor, drift):
    for then, now, _ in samples(name):
        found = drift(then, np.where(now == np.median(now), now, factor * now))
        assert {each.name for each in found.shifts if each.verdict == "large"} == {"x", "y"}
        if name != "rare" and factor == 100:
            assert found["x"].verdict == found["y"].verdict == "large"


def test_a_small_step_of_a_shared_value_is_no_jitter(drift):
    for values, step in (([2.5, 3.5, 4.5], 0.1), ([0.02], 0.005), ([202401], 1), ([0, 999_999], 1)):
        then = np.resize(values, 600) * 1.0
        assert drift(then, then + step)["x"].verdict == "large"


@pytest.mark.parametrize(
    ("name", "share"),
    [("few", 0.1), ("200", 0.4), ("200", 0.15), ("600", 0.15), ("zipf", 0.25), ("ids", 0.15)],
)
def test_a_new_code_is_large_and_unseen(name, share, drift):
    for then, now, random in samples(name):
        is_new = random.random(ROWS) < share
        shift = drift(then, np.where(is_new, "NEW", now))["x"]
        assert shift.verdict == "large" and shift.unseen_now == pytest.approx(is_new.mean(), abs=0.01)
        assert shift.moved[0].startswith("more rows with `NEW`")


def test_a_rare_listed_code_that_spreads_is_large_but_not_unseen(drift):
    text = TEXT.replace("text", ", ".join(f"c{each}" for each in range(200)))
    for then, now, random in samples("200"):
        assert not drift(then, now, text).above(0.1)
        shift = drift(then, np.where(random.random(ROWS) < 0.3, "c99", now), text)["x"]
        assert (shift.verdict, shift.unseen_now) == ("large", 0)


def test_a_reference_tells_many_new_codes_from_an_old_one_that_spreads():
    for then, now, random in samples("200"):
        some = random.random(ROWS) < 0.3
        renamed, spread = np.where(some, np.char.add("new", now), now), np.where(some, "c99", now)
        shifts = [kb.drift(kb.parse(TEXT), {"x": each}, {"x": then})["x"] for each in (renamed, spread)]
        assert [each.verdict for each in shifts] == ["large", "large"]
        assert [each.unseen_now for each in shifts] == pytest.approx([some.mean(), 0], abs=1e-5)


def test_counts_of_an_earlier_release_are_read(tmp_path):
    store = kb.Store(shutil.copy(ROOT / "tests/store/language_2/store.sqlite", tmp_path))
    assert not kb.drift(store.load("learned_card"), EXAMPLES / "loans.csv").above(0)
    then, now, random = next(samples("200"))
    base = with_counts(TEXT, then)
    counts = tuple(replace(each, cuts=()) for each in base.record.training.counts)
    base = replace(base, record=Record(training=replace(base.record.training, counts=counts)))
    assert not kb.drift(base, {"x": now}).above(0.1)
    shift = kb.drift(base, {"x": np.where(random.random(ROWS) < 0.4, "NEW", now)})["x"]
    assert shift.verdict == "large" and "`NEW`: at most 5% then" in shift.moved[0]
