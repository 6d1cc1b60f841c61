"""Rules that multiply: learning, refitting and measuring them, with exposures and counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import d2_tweedie_score

import kb
from kb.engine.table import Examples, Table
from kb.grammar.model import Target
from kb.learners.additive.fitter import AdditiveProblem, Priors
from kb.learners.additive.losses import TweedieLoss
from kb.sklearn import RuleRegressor

TARIFF = """
target claims: number
attribute years: number
attribute age: number
attribute town: no, yes
decide by product
  base: always × 0.1
  time: always × years
  young: if age < 30 then × 1.5
  urban: if town = yes then × 1.5
"""


def policies(rows=12_000, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"age": random.integers(18, 80, rows), "town": random.choice(["no", "yes"], rows)})
    table["noise"], table["years"] = random.normal(size=rows), random.uniform(0.1, 2, rows).round(2)
    rates = 0.2 * scale * np.where(table.age < 30, 3, 1) * np.where(table.town == "yes", 2, 1)
    return table.assign(claims=random.poisson(rates * table.years))


def rate(base, **case):
    return base.decide({"age": 55, "town": "no", "years": 1, "noise": 0} | case).decision


def factors(base):
    return {rule.label: rule.factor for rule in base.rules.rules if rule.factor}


@pytest.fixture(scope="module")
def learned():
    return kb.learn(policies(), exposure="years")


def test_the_kernel_gives_half_the_tweedie_deviance():
    random = np.random.default_rng(0)
    amounts, exposures = random.poisson(2, 700).astype(float), random.uniform(0.5, 1, 700)
    loss = TweedieLoss(Examples(Table((), 700), Target("y", ()), amounts), np.ones(700), exposures)
    fit = AdditiveProblem(loss, Priors(intercept=0.0)).start()
    rates, weights, mean = loss.truth[0, :700], loss.weights[:700], np.exp(fit.intercepts[0].points)
    assert mean == pytest.approx(np.average(rates, weights=weights), rel=1e-2)
    assert fit.loss == pytest.approx(
        weights @ (2 * rates / mean**0.5 - 4 * rates**0.5 + 2 * mean**0.5), rel=1e-4
    )


def test_a_tariff_finds_the_true_factors(learned):
    assert "always × years" in learned.text and "noise >" not in learned.text
    assert rate(learned) == pytest.approx(0.2, rel=0.12)
    assert rate(learned, age=22) / rate(learned) == pytest.approx(3, rel=0.12)
    assert rate(learned, town="yes") / rate(learned) == pytest.approx(2, rel=0.1)
    assert rate(learned, years=40) == pytest.approx(40 * rate(learned))


def test_the_results_add_up_and_are_never_zero(learned):
    table = policies()
    results = learned.predict(table)
    assert results.sum() == pytest.approx(table.claims.sum(), rel=0.002) and results.min() > 0


def test_a_blank_is_typical(learned):
    assert rate(learned) < rate(learned, age=None) < rate(learned, age=20)


def test_the_evidence_chooses_between_adding_and_multiplying():
    random = np.random.default_rng(1)
    a, b, c, noise = random.uniform(1, 3, (4, 2000))
    for amounts, policy, other in (
        (a + 2 * b + c, "score", "product"),
        (np.exp(a / 2 + b / 2 + c), "product", "sum"),
    ):
        table = {"a": a, "b": b, "c": c, "y": amounts + noise}
        assert kb.learn(table, validate=False).rules.stages[0].policy == policy
        assert kb.learn(table, settings={"combine": other}, validate=False).rules.stages[0].policy != policy


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"settings": {"combine": "sum"}}, {}, "combine=sum"),
        ({}, {"claims": -1}, "negative amount"),
        ({}, {"years": -1}, "row 1.*no time at risk"),
        ({}, {"years": None}, "no time at risk"),
        ({}, {"years": 0, "claims": 1}, "no time at risk"),
        ({"ignore": ["years"]}, {}, "no other use"),
        ({"target": "town"}, {}, "needs numbers"),
    ],
)
def test_what_cannot_multiply_is_refused(options, change, message):
    table = policies(300)
    for name, value in change.items():
        table.loc[0, name] = value
    with pytest.raises(kb.KbError, match=message):
        kb.learn(table, exposure="years", **options)


def test_a_segment_of_large_amounts_does_not_raise_the_others():
    random = np.random.default_rng(2)
    is_large = np.arange(2000) < 40
    table = {"large": is_large, "y": random.gamma(8, 12.5, 2000) * np.where(is_large, 1000, 1)}
    results = kb.learn(table, settings={"combine": "product"}, validate=False).predict(table)
    assert results[~is_large].mean() == pytest.approx(100, rel=0.1)


def test_an_odd_row_cannot_run_away_and_the_ceiling_follows_the_table():
    random = np.random.default_rng(3)
    table = pd.DataFrame(
        np.eye(4)[random.integers(0, 4, 3000)] * (random.random((3000, 1)) < 0.5)
    ).add_prefix("x")
    table["y"] = random.poisson(20.0 ** table.sum(axis=1))
    base = kb.learn(table, amount=True, settings={"combine": "product"}, validate=False)
    assert base.decide(dict.fromkeys(table.columns[:4], 1)).decision <= 1.1 * table.y.max()
    dearer = table.assign(y=100 * table.y)
    for newer in (kb.refit(base, dearer), kb.learn(dearer, start=base, settings={"combine": "product"})):
        assert newer.predict(table).sum() == pytest.approx(dearer.y.sum(), rel=0.002)
        assert newer.text.count("runs away") == 1


def test_refitting_keeps_the_exposure_and_the_pinned_factors():
    table = policies()
    refitted = kb.refit(kb.parse(TARIFF), table)
    assert factors(refitted) == pytest.approx({"base": 0.2, "young": 3, "urban": 2}, rel=0.08)
    pinned = kb.refit(kb.parse(TARIFF.replace("urban:", "keep urban:")), table)
    assert factors(pinned)["urban"] == 1.5
    assert pinned.predict(table).sum() == pytest.approx(table.claims.sum(), rel=0.002)


@pytest.mark.parametrize("pinned", ["urban:", "time:"])
def test_learning_again_takes_the_exposure_from_the_text(pinned):
    table = policies()
    base = kb.learn(table, start=kb.parse(TARIFF.replace(pinned, f"keep {pinned}")), validate=False)
    assert base.text.count("× years") == 1 and f"keep {pinned}" in base.text
    assert base.predict(table).sum() == pytest.approx(table.claims.sum(), rel=0.002)


def test_directions_hold_in_learning_and_refitting():
    declared = TARIFF.replace("age: number", "age: number, higher is better")
    for base in (kb.learn(policies(), start=kb.parse(declared)), kb.refit(kb.parse(declared), policies())):
        assert rate(base, age=20) <= rate(base, age=70)


def test_the_measures_agree_with_their_definitions(learned):
    table = policies(3000, seed=5)
    result, expected = learned.evaluate(table, by="town"), learned.predict(table)
    rates = (expected / table.years).round(9)
    saved = d2_tweedie_score(table.claims / table.years, rates, sample_weight=table.years, power=1)
    totals = table.groupby(rates)[["years", "claims"]].sum().cumsum()
    across, up = (np.append(0, totals[name] / totals[name].iloc[-1]) for name in totals)
    assert result.scores["d2"] == pytest.approx(saved)
    assert result.scores["gini"] == pytest.approx(1 - 2 * np.trapezoid(up, across))
    figures = result.to_dict()
    assert sum(band["actual"] for band in figures["bands"]) == table.claims.sum()
    urban = table.town == "yes"
    assert figures["subgroups"][1]["actual_to_expected"] == pytest.approx(
        table.claims[urban].sum() / expected[urban].sum()
    )


def test_a_change_and_a_comparison_are_judged_by_deviance(learned):
    table = policies(3000, seed=5)
    effect = kb.diff(kb.parse(TARIFF), learned, table).effect
    assert (effect.measure, effect.better) == ("deviance", "after")
    assert kb.compare(table, exposure="years", folds=2).metric == "d2"


def test_the_store_and_the_report_keep_the_lift(learned, tmp_path):
    store = kb.Store(tmp_path / "kb.db")
    store.save(learned, "tariff")
    loaded = kb.load("tariff", tmp_path / "kb.db")
    assert loaded.record.validation.summary == learned.record.validation.summary
    page = kb.report_page(loaded, policies(500, seed=5))
    assert "deviance saved" in page and "Actual and expected rates by band" in page


def test_the_regressor_takes_an_exposure():
    table = policies(3000)
    model = RuleRegressor(exposure="years").fit(table.drop(columns="claims"), table.claims)
    assert "always × years" in model.base_.text


def test_counts_that_tail_off_are_amounts_but_numbered_classes_are_not():
    random = np.random.default_rng(0)
    kinds = [
        kb.learn({"x": random.random(3000), "y": values}, validate=False).target.kind
        for values in (
            random.poisson(0.1, 3000),
            random.poisson(3, 3000),
            random.choice(3, 3000, p=[0.7, 0.2, 0.1]),
        )
    ]
    assert kinds == ["amount", "amount", "class"]


def cells(scale):
    sizes = np.array([990, 10, 970, 30, 900, 100, 700, 300]) * scale
    return pd.DataFrame({"grade": [*"AABBCCDD"], "y": ["good", "bad"] * 4, "n": sizes})


@pytest.mark.parametrize("method", ["scorecard", "list", "card"])
def test_a_summary_learns_and_validates_as_its_long_table(method):
    summary = cells(1)
    long = kb.learn(summary.loc[summary.index.repeat(summary.n)].drop(columns="n"), method=method)
    short = kb.learn(summary, "y", method, count="n")
    assert short.rules.stages == long.rules.stages
    assert short.record.validation.confusion == long.record.validation.confusion
    assert short.record.statistics == long.record.statistics


def test_huge_counts_take_no_more_work():
    summary = cells(10**9)
    base = kb.learn(summary, count="n")
    chances = [base.decide({"grade": grade}).scores["bad"] for grade in "ABCD"]
    assert chances == pytest.approx([0.01, 0.03, 0.1, 0.3], rel=0.1)
    result = base.evaluate(summary, count="n")
    assert base.record.training.row_count == result.confusion.row_count == 4 * 10**12
    assert result.accuracy == pytest.approx(0.89) and len(result.mistakes()) == 4


def test_whole_weights_on_a_summary_must_be_explained():
    with pytest.raises(kb.KbError, match="looks like a summary"):
        kb.learn(cells(1), weight="n")
    assert kb.learn(cells(1), weight="n", count=1).record.training.row_count == 8


@pytest.mark.parametrize("bad", [-1, 0.5, None, np.inf])
def test_a_bad_count_names_its_row(bad):
    with pytest.raises(kb.KbError, match="row 3"):
        kb.learn(cells(1).assign(n=[1, 2, bad, 4, 5, 6, 7, 8]), count="n")


@pytest.mark.parametrize("heavy", [1000, 1e305])
def test_one_heavy_row_does_not_erase_the_rules(heavy):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    table = {"x": x, "w": np.append(heavy, np.ones(1999)), "y": x + random.normal(size=2000) > 0}
    assert kb.learn(table, weight="w").predict({"x": [-2.0, 2.0]}).tolist() == [False, True]


def test_a_factor_is_worth_the_deviance_that_it_saves():
    table, right = policies(), TARIFF.replace("× 0.1", "× 0.25")
    base, without = (
        kb.parse(right + "  wrong: if age > 60 then × 3"),
        kb.parse(right).evaluate(table).scores["deviance"],
    )
    saves = {each.rule: each.saves for each in base.worth(table).rules}
    assert saves["wrong"] == pytest.approx(len(table) * (without - base.evaluate(table).scores["deviance"]))
    assert saves["wrong"] < 0 < saves["young"]
