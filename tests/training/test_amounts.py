"""Amounts, from reading the target to measuring, fitting and storing."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import kb
from kb.learners.validation import deal_folds
from kb.tables.options import ReadOptions
from kb.tables.training.examples import read_examples

PRICES = """\
target price: number
attribute area: number
attribute garden: yes, no
decide by score
  base: always +100000
  large: if area > 50 fully at 150 then +50000
  green: if garden = yes then +1000
"""


def houses(rows=600, seed=0, noise=5000):
    random = np.random.default_rng(seed)
    area, garden = random.uniform(30, 200, rows).round(), random.choice(["yes", "no"], rows)
    price = 80_000 + 120_000 * np.clip((area - 50) / 100, 0, 1) + 25_000 * (garden == "yes")
    return pd.DataFrame(
        {"area": area, "garden": garden, "price": (price + random.normal(0, noise, rows)).round()}
    )


def points(base):
    return {rule.label: rule.points for rule in base.rules.rules}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.arange(400) / 7, "amount"),
        (np.arange(400), "amount"),
        (1000 + np.arange(400) % 30 * 17, "amount"),
        (np.repeat(np.arange(25), [100, 90, 70, 50, 30, 20, 12, 11, *[1] * 17]), "amount"),
        (np.arange(400) % 26, "class"),
        (np.arange(400) % 5, "class"),
    ],
)
def test_what_is_taken_as_an_amount(values, kind):
    table = read_examples({"x": np.arange(400) % 7, "y": values})
    assert table.examples.target.kind == kind
    assert ("target-is-amount" in [note.code for note in table.notes]) == (kind == "amount")


def test_the_user_can_say_which_it_is():
    table = {"x": [1, 2, 3, 4] * 9, "y": [0, 5, None, 2] * 9}
    assert read_examples(table, amount=True).examples.labels.tolist() == [0, 5, 2] * 9
    assert read_examples(houses(), bins=3).examples.class_count == 3
    assert read_examples(houses(30), options=ReadOptions(as_category=["price"])).examples.class_count == 30
    with pytest.raises(kb.KbError, match="cannot go with"):
        read_examples(table, bins=2, amount=True)


def test_a_word_among_amounts_is_named():
    with pytest.raises(kb.KbError, match="`POA`"):
        read_examples({"x": [1, 2] * 100, "y": [*map(str, range(1000, 1199)), "POA"]})


def test_a_column_that_restates_the_amount_is_noted():
    notes = read_examples(houses().assign(log=lambda each: np.log(each.price)), "price").notes
    assert [note for note in notes if note.code == "possible-leak" and note.startswith("`log` alone")]


def test_folds_share_out_the_amounts():
    examples = read_examples(houses()).examples
    first, second = (deal_folds(examples, seed=seed) for seed in (0, 1))
    assert np.ptp([examples.labels[each.test].mean() for each in first]) < 0.05 * examples.labels.std()
    assert len(np.intersect1d(first[0].test, second[0].test)) < len(first[0].test) / 2


@pytest.mark.parametrize(
    "options", [{"balanced": True}, {"costs": {"a": 2}}, {"recall": {"a": 0.9}}, {"method": "list"}]
)
def test_what_needs_classes_is_refused(options):
    with pytest.raises(kb.KbError, match="`price` is an amount") as error:
        kb.learn(houses(), **options)
    assert error.value.code == "needs-classes"


def test_a_reduct_needs_classes():
    with pytest.raises(kb.KbError, match="bins=4"):
        kb.reduce(houses())


def test_eval_agrees_with_scikit_learn():
    table, base = houses().assign(w=np.arange(600) % 3 + 1.0), kb.parse(PRICES)
    result, predicted = base.evaluate(table, weight="w", by="garden"), base.predict(table)
    expected = [
        measure(table.price, predicted, sample_weight=table.w)
        for measure in (metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error)
    ]
    assert [result.r2, result.mae, result.rmse] == pytest.approx(expected)
    green = table[table.garden == "yes"]
    mean = np.average(green.price, weights=green.w)
    assert (result.statistics["green"].rows, result.statistics["green"].precision) == (len(green), None)
    assert result.statistics["green"].mean == pytest.approx(mean)
    assert result.subgroups[1].means["actual"] == pytest.approx(mean)
    assert result.mistakes(1)[0]["row"] == abs(predicted - table.price).argmax() + 1


def test_a_row_without_an_amount_is_not_free():
    base = kb.parse("target y: number\nattribute x: number\nif x > 2 then 10")
    result = base.evaluate({"x": [1, 2, 3, 4], "y": [-8, None, 10, 10]})
    assert (result.undecided, result.mae) == (1, 4)
    assert result.to_dict()["baseline_mae"] == 8


def test_refit_finds_the_points_around_those_that_are_kept():
    fitted = kb.refit(kb.parse(PRICES), houses())
    assert points(fitted) == pytest.approx({"base": 80_000, "large": 120_000, "green": 25_000}, abs=1500)
    assert all(each % 100 == 0 for each in points(fitted).values())
    kept = kb.refit(kb.parse(PRICES.replace("green:", "keep green:")), houses())
    assert points(kept) == pytest.approx({"base": 92_000, "large": 120_000, "green": 1000}, abs=3000)


def test_a_few_slips_move_only_the_refitted_level():
    table = houses()
    table.loc[[3, 90, 400], "price"] = [9e9, 4e8, 7e8]
    fitted = kb.refit(kb.parse(PRICES), table)
    assert (points(fitted)["large"], points(fitted)["green"]) == pytest.approx((120_000, 25_000), abs=1500)
    assert fitted.predict(table).sum() == pytest.approx(table.price.sum(), rel=0.002)


def test_a_few_large_amounts_that_a_rule_explains_go_to_that_rule():
    table = houses().assign(price=lambda each: each.price + 5e7 * (each.area > 198))
    fitted = points(kb.refit(kb.parse(PRICES + "  estate: if area > 198 then +1"), table))
    assert (fitted["estate"], fitted["green"]) == pytest.approx((5e7, 25_000), rel=0.05)


def test_refit_obeys_directions():
    rising = kb.refit(kb.parse(PRICES.replace("area: number", "area: number, higher is better")), houses())
    assert points(rising)["large"] == pytest.approx(120_000, abs=1500)
    falling = PRICES.replace("area: number", "area: number, lower is better")
    assert points(kb.refit(kb.parse(falling), houses()))["large"] == 0
    mirrored = kb.refit(kb.parse(falling), houses().assign(price=lambda each: 300_000 - each.price))
    assert points(mirrored) == pytest.approx({"base": 220_000, "large": -120_000, "green": -25_000}, abs=1500)


def test_validation_of_an_amount_is_stored(tmp_path):
    fitted = kb.refit(kb.parse(PRICES), houses().assign(street=np.arange(600) // 6), group="street")
    store = kb.Store(tmp_path / "kb.sqlite")
    store.save(fitted, "houses")
    record = store.newest("houses").record
    assert record.validation == fitted.record.validation and record.statistics == fitted.record.statistics
    assert record.validation.scores["rmse"] == pytest.approx(5000, rel=0.1)
    assert (record.validation.target, record.validation.accuracy) == ("price", None)


def test_refit_declares_percentages():
    text = "target y: number\nattribute used: number\ndecide by score\nif used > 50 then +1"
    fitted = kb.refit(kb.parse(text), {"used": ["20%", "80%"] * 10, "y": [1, 5] * 10})
    assert fitted.rules.attribute_by_name["used"].percent


def test_an_array_counts_its_columns_from_x0_where_the_rules_do():
    text = "target x2: number\nattribute x0: number\nattribute x1: number\ndecide by score\nif x1 > 0 then +1"
    array = np.array([[5, 0, 10], [5, 1, 17]] * 20)
    fitted = kb.refit(kb.parse(text), array)
    assert fitted.predict(array[:2]) == pytest.approx([10, 17], abs=0.05)
    assert fitted.evaluate(array).r2 > 0.999


def test_a_refused_category_is_not_also_called_unseen():
    result = kb.parse(PRICES).evaluate({"area": [60, 70], "garden": ["yes", "maybe"], "price": [1, 2]})
    assert [note.code for note in result.notes] == ["rows-refused", "rows-without-amount"]


def test_copied_rows_keep_the_mean_amount():
    rng = np.random.default_rng(0)
    size = rng.normal(size=600)
    price = 10 + size + rng.normal(0, 4, 600)
    rows = np.repeat(np.arange(600), np.where(price > 12, 5, 1))
    table = {"size": size[rows], "other": rng.normal(size=600)[rows], "price": price[rows]}
    results = kb.learn(table, validate=False).predict(table)
    assert results.mean() == pytest.approx(price[rows].mean(), rel=0.03)
