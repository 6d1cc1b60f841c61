import numpy as np
import pytest

import kb


def table(seed, rows=2000, classes=("ok", "bad")):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(3)
    points = np.stack([0 * a, 1.5 * a - 2, 2 * b - 0.5][: len(classes)])
    return {
        "a": a,
        "b": b,
        "y": np.array(classes)[(points + random.gumbel(size=points.shape)).argmax(axis=0)],
    }


def recall(confusion):
    return confusion.by_class()[confusion.classes.index("bad")].recall


@pytest.mark.parametrize("classes", [("ok", "bad"), ("ok", "bad", "late")])
def test_a_recall_holds_on_new_rows_and_every_row_is_decided(classes):
    base = kb.learn(table(0, classes=classes), recall={"bad": 0.9})
    assert 0.9 <= recall(base.record.validation.confusion) < 0.94
    fresh = kb.parse(base.text).evaluate(table(1, 20_000, classes)).confusion
    assert recall(fresh) == pytest.approx(0.9, abs=0.04) and not fresh.undecided
    assert all(each.found for each in fresh.by_class())


def test_a_budget_holds_on_new_rows_in_learn_and_in_refit():
    base = kb.learn(table(0), budget={"bad": 0.05}, validate=False)
    assert base.record.validation is None
    assert np.mean(base.predict(table(1, 20_000)) == "bad") == pytest.approx(0.05, abs=0.012)
    fitted = kb.refit(base, table(2), budget={"bad": 0.3})
    assert 0.27 < fitted.record.validation.confusion.decided_share("bad") <= 0.3
    assert np.mean(fitted.predict(table(1, 20_000)) == "bad") == pytest.approx(0.3, abs=0.03)


def test_a_budget_that_tied_rows_leave_unspent_is_explained():
    base = kb.learn(table(0), budget={"bad": 0.01}, crisp=True, max_rules=1)
    assert "bad" not in base.predict(table(0))
    assert any("The next rows share one chance" in note for note in base.notes)


def test_rows_that_kept_rules_flag_come_out_of_the_budget():
    start = kb.parse("target y: ok, bad\nattribute b: number\nkeep k1: if b > 1.5 then bad")
    data = table(0)
    assert 0.17 < np.mean(kb.learn(data, start=start, budget={"bad": 0.2}).predict(data) == "bad") <= 0.2
    with pytest.raises(kb.KbError, match="another stage"):
        kb.learn(data, start=start, budget={"bad": 0.02})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"recall": {"bda": 0.9}}, "not a class"),
        ({"recall": {"bad": 90}}, "up to 1"),
        ({"recall": 0.9}, "needs a class"),
        ({"recall": {"bad": 0.9}, "budget": {"bad": 0.1}}, "give one"),
        ({"recall": {"bad": 0.9}, "costs": {"bad": 5}}, "give one"),
    ],
)
def test_a_bad_goal_is_refused(keywords, message):
    with pytest.raises(kb.KbError, match=message):
        kb.learn(table(0, 100), **keywords)


def stepped(seed, rows=8000):
    """A rare class whose chance has four steps. The highest holds 1.5% of the rows."""
    random = np.random.default_rng(seed)
    a, b = random.integers(100, size=(2, rows))
    chance = 0.01 * np.where(a > 89, 6, 1) * np.where(b > 84, 5, 1)
    roles = {"day": np.arange(rows) // 80, "who": np.arange(rows) % 2000, "w": random.choice([1, 2.5], rows)}
    return {**roles, "a": a, "b": b, "y": np.where(random.random(rows) < chance, "bad", "ok")}


@pytest.mark.parametrize("goal", [{"budget": {"bad": 0.02}}, {"recall": {"bad": 0.4}}])
@pytest.mark.parametrize("roles", [{}, {"time": "day"}, {"group": "who"}, {"weight": "w"}])
@pytest.mark.parametrize("method", ["scorecard", "card"])
def test_what_is_reported_is_true_of_the_saved_rules(method, roles, goal):
    for seed in range(3):
        data = stepped(seed)
        weights, is_bad = data["w"] if "weight" in roles else np.ones(8000), data["y"] == "bad"
        ignore = {"day", "who", "w"} - set(roles.values())
        learned = kb.learn(data, method=method, crisp=True, ignore=ignore, **roles, **goal)
        for base in (learned, kb.refit(learned, data, **roles, **goal)):
            is_flagged = kb.parse(base.text).predict(data) == "bad"
            flagged = np.average(is_flagged, weights=weights)
            found = np.average(is_flagged[is_bad], weights=weights[is_bad])
            assert 0.01 < flagged <= 0.02 if "budget" in goal else found >= 0.4 and flagged < 0.3
            (note,) = (each for each in base.notes if each.code == "threshold-set")
            assert f"flags {flagged:.1%} of rows as bad, and finds {found:.1%}" in note
            tested = base.record.validation.confusion.decided_share("bad")
            assert tested == pytest.approx(flagged, rel=0.5 if "time" in roles else 0.05)


def test_a_budget_holds_on_the_latest_rows_when_they_are_riskier():
    data = table(0, 5000) | {"day": np.arange(5000)}
    data["a"] = data["a"] + 0.3 * (data["day"] >= 4000)
    is_flagged = kb.learn(data, "y", time="day", budget={"bad": 0.05}).predict(data) == "bad"
    assert 0.04 < is_flagged[4000:].mean() <= 0.05


def test_a_goal_that_is_not_given_again_is_named():
    base = kb.learn(table(0), budget={"bad": 0.05})
    for again in (kb.refit(base, table(1)), kb.learn(table(1), start=base, validate=False)):
        assert any("--budget bad=0.05" in note.command_line for note in again.notes)
