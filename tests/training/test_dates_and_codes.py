"""What learning makes of dates, of numbers that are codes, and of columns that give the target away."""

import numpy as np
import pytest

import kb


def notes(base, code):
    return [str(note) for note in base.notes if note.code == code]


def hires(hours=24 * 40):
    at = np.datetime64("2024-03-04T00:00") + np.arange(hours) * np.timedelta64(1, "h")
    hour, weekday = np.arange(hours) % 24, np.arange(hours) // 24 % 7
    truth = 10 + 50 * ((hour > 6) & (hour < 19)) + 20 * (weekday > 4)
    return {
        "at": at.astype(str).tolist(),
        "hires": truth + np.random.default_rng(0).normal(0, 3, hours),
    }, truth


def test_the_parts_of_a_date_that_earn_a_rule_become_let_lines():
    data, truth = hires()
    base = kb.learn(data)
    assert sorted(let.name for let in base.rules.lets) == ["at_hour", "at_weekday"]
    assert np.abs(kb.parse(base.text).predict({"at": data["at"]}) - truth).max() < 3
    assert not notes(base, "validated-by-time")
    again = kb.learn(data, start=base, validate=False)
    assert [let.name for let in again.rules.lets] == [let.name for let in base.rules.lets]


@pytest.mark.parametrize("method", ["scorecard", "card"])
def test_the_time_between_two_dates_is_learned(method):
    random = np.random.default_rng(0)
    opened, days = np.datetime64("2020-01-01") + random.integers(900, size=500), random.integers(60, size=500)
    dates = {"closed": (opened + days).astype(str).tolist(), "opened": opened.astype(str).tolist()}
    late = np.where(days > 30, "yes", "no")
    base = kb.learn(dates | {"late": late}, method=method, validate=False)
    assert "let days_from_opened_to_closed = days from opened to closed" in base.text
    assert np.mean(kb.parse(base.text).predict(dates) == late) > 0.98


def test_a_date_with_a_direction_gives_no_parts():
    start = kb.parse("target hires: number\nattribute at: date; higher is better")
    assert not kb.learn(hires()[0], start=start, validate=False).rules.lets


@pytest.mark.parametrize(("name", "is_timed"), [("day", True), ("born", False)])
def test_a_trend_is_validated_on_the_latest_rows(name, is_timed):
    days = (np.datetime64("2024-01-01") + np.arange(150)).astype(str).tolist()
    base = kb.learn({name: days, "sales": 5 * np.arange(150) + np.random.default_rng(0).normal(0, 9, 150)})
    assert bool(notes(base, "validated-by-time")) == is_timed
    assert base.record.validation.folds == (1 if is_timed else 5)


def test_whole_numbers_are_categories_where_their_order_says_nothing():
    random = np.random.default_rng(0)
    place, age = random.integers(30, size=(2, 1200))
    truth = random.normal(0, 10, 30)[place] + 8 * np.sin(age / 3)
    data = {"district": 4100 + place, "age": 20 + age, "rent": 100 + truth + random.normal(0, 3, 1200)}
    base = kb.learn(data, validate=False)
    assert [each.kind for each in base.rules.attributes] == ["category", "number"]
    assert (kb.parse(base.text).predict(data) - truth).std() < 2
    declared = kb.learn(data, start=kb.parse("attribute district: number"), validate=False)
    assert declared.rules.attribute_by_name["district"].kind == "number"


def test_a_column_that_is_filled_in_for_one_class_may_be_a_leak():
    random = np.random.default_rng(0)
    returned = random.random(300) < 0.4
    desk = np.where(returned ^ (np.arange(300) < 4), random.integers(1, 5, 300), np.nan)
    other = np.where(random.random(300) < 0.5, np.nan, 1.5)
    (note,) = notes(
        kb.learn({"desk": desk, "other": other, "returned": returned}, validate=False), "possible-leak"
    )
    assert "`desk`" in note and "`other`" not in note


@pytest.mark.parametrize("noise", [0, 5])
def test_columns_that_add_up_to_the_amount_may_be_a_leak(noise):
    random = np.random.default_rng(0)
    members, guests, wind = random.integers(900, size=(3, 200))
    total = members + guests + random.normal(0, noise, 200).round()
    base = kb.learn({"members": members, "guests": guests, "wind": wind, "total": total}, validate=False)
    found = [note.split(" together")[0] for note in notes(base, "possible-leak")]
    assert found == ([] if noise else ["`members`, `guests`"])
