import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import kb
from kb.learners.registry import METHODS
from kb.reduction.reduce import REDUCERS
from kb.sklearn import ReductSelector, RuleClassifier, RuleRegressor
from support.commands import PENGUINS

FRAME = pd.read_csv(PENGUINS)
X, Y = FRAME.drop(columns="species"), FRAME["species"]
LINE = np.arange(60.0).reshape(-1, 1) / 2


@pytest.mark.parametrize(
    "estimator",
    [RuleClassifier(), RuleClassifier("list"), RuleRegressor(), *map(ReductSelector, REDUCERS)],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("method", [name for name in METHODS if "many classes" not in METHODS[name].refuses])
def test_every_method_predicts_as_its_text_does_and_gives_chances(method):
    labels = Y.astype(pd.CategoricalDtype(["Gentoo", "Chinstrap", "Adelie"], ordered=method == "dominance"))
    model = pickle.loads(pickle.dumps(RuleClassifier(method).fit(X[::3], labels[::3])))
    predicted, chances = model.predict(X), model.predict_proba(X)
    assert list(model.classes_) == ["Adelie", "Chinstrap", "Gentoo"]
    assert list(predicted) == list(kb.parse(model.base_.text).predict(X))
    assert list(model.classes_[chances.argmax(axis=1)]) == list(predicted)
    assert chances.min() >= 0 and chances.sum(axis=1) == pytest.approx(1)
    assert model.score(X, Y) > 0.75


@pytest.mark.parametrize(
    "labels",
    [
        (10, 2),
        (True, False),
        (1.0, -1.0),
        ("NA", "None"),
        ("yes", "Yes"),
        ("a ", "a"),
        ("01", "1"),
        ("?", "+"),
    ],
    ids=repr,
)
def test_labels_keep_their_type_and_spelling(labels):
    y = np.repeat(labels, 30)
    model = RuleClassifier().fit(LINE, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict(LINE).dtype == y.dtype
    assert model.predict(LINE[[0, -1]]).tolist() == list(labels)


def test_the_regressor_predicts_as_its_text_does():
    y = np.maximum(3 * LINE[:, 0] - 20, 0).round()
    model = pickle.loads(pickle.dumps(RuleRegressor().fit(LINE, y)))
    assert model.score(LINE, y) > 0.99 and model.predict(LINE - 100).min() >= 0
    assert model.predict(LINE).tolist() == kb.parse(model.base_.text).predict(LINE).tolist()
    with pytest.raises(ValueError, match="use RuleClassifier"):
        RuleRegressor(start=kb.parse("target y: a, b")).fit(LINE, y)


def test_a_missing_label_is_refused():
    with pytest.raises(ValueError, match="None, NaN"):
        RuleClassifier().fit(LINE, ["a", "b", None] * 20)


def test_polars_and_pandas_give_the_rules_that_learn_gives():
    frame = pl.read_csv(PENGUINS, null_values=["NA", ""])
    expected = kb.learn(FRAME, "species", validate=False)
    assert RuleClassifier().fit(X, Y).base_ == expected
    assert RuleClassifier().fit(frame.drop("species"), frame["species"]).base_ == expected


def test_a_column_may_share_the_targets_name():
    model = RuleClassifier().fit(pd.DataFrame({"class": LINE[:, 0]}), LINE[:, 0] > 15)
    assert model.predict(pd.DataFrame({"class": [1.0, 29.0]})).tolist() == [False, True]


def test_reordered_columns_are_refused():
    with pytest.raises(ValueError, match="same order"):
        RuleClassifier().fit(X, Y).predict(X[X.columns[::-1]])


def test_costs_are_keyed_by_label_and_leave_the_chances_honest():
    y = (LINE[:, 0] + np.random.default_rng(0).normal(0, 8, 60) > 15).astype(int)
    plain, wary = RuleClassifier().fit(LINE, y), RuleClassifier(costs={1: 20}).fit(LINE, y)
    assert wary.predict(LINE).sum() > plain.predict(LINE).sum()
    assert wary.predict_proba(LINE) == pytest.approx(plain.predict_proba(LINE), abs=1e-6)


def test_an_undecided_row_gets_its_likeliest_class_and_keeps_its_chances():
    start = kb.parse("target y: a, b\ndecide by score\n  choose a if chance >= 1\n")
    model = RuleClassifier(start=start).fit(LINE, ["a"] * 20 + ["b"] * 40)
    assert list(model.base_.predict({"x0": [29.0]})) == [None]
    assert model.predict([[1.0], [29.0]]).tolist() == ["a", "b"]
    assert model.predict_proba([[29.0]])[0, 1] > 0.9


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_with_text_and_gaps_can_be_searched(output):
    pipeline = make_pipeline(ReductSelector().set_output(transform=output), RuleClassifier())
    grid = {"ruleclassifier__method": ["scorecard", "list"], "ruleclassifier__max_rules": [1, None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_["ruleclassifier__max_rules"] is None and search.best_score_ > 0.85


def test_the_selector_keeps_the_reducts_columns():
    selector = ReductSelector().fit(X, Y)
    assert selector.attributes_ == kb.reduce(FRAME, "species").attributes
    assert list(selector.get_feature_names_out()) == [name for name in X if name in selector.attributes_]
    assert selector.transform(X).shape == (len(X), len(selector.attributes_))


def test_chances_serve_scikit_learns_scorers():
    assert (
        cross_val_score(RuleClassifier(), X, Y, cv=2, scoring="roc_auc_ovr", error_score="raise").min() > 0.95
    )


@pytest.mark.parametrize("first", [np.ones(60), np.tile([0.5, 7.5], 30)], ids=["left out", "kept"])
def test_the_knowledge_base_names_an_arrays_columns_as_the_estimator_does(first):
    array, y = np.column_stack([first, LINE, np.ones(60)]), np.repeat([3, 7], 30)
    model = RuleClassifier().fit(array, y)
    base = kb.parse(model.base_.text)
    assert (
        base.predict(array).tolist() == base.infer(array).decision.tolist() == model.predict(array).tolist()
    )
    assert model.score(array, y) > 0.9


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_pipeline_takes_dates_beside_numbers(library):
    days = np.datetime64("2024-01-01", "ms") + np.arange(80) % 20 * np.timedelta64(1, "D")
    frame = library.DataFrame({"seen": days, "dose": np.arange(80) // 20 + 0.5})
    y = (np.arange(80) % 20 >= 10) & (np.arange(80) >= 40)
    pipeline = make_pipeline(ReductSelector(), RuleClassifier()).fit(frame, y)
    assert pipeline.score(frame, y) > 0.9
    assert "attribute seen: date" in pipeline[-1].base_.text


@pytest.mark.parametrize("unit", [1, 0.3])
@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_sample_weights_move_the_decision(unit, table):
    same, y = np.tile([0.5, 1.5], 30).reshape(-1, 1), np.repeat(["a", "b"], [40, 20])
    same = table(same)
    model = RuleClassifier().fit(same, y, sample_weight=np.where(y == "b", 6, 1) * unit)
    assert set(model.predict(same)) == {"b"}
    assert model.class_prior_ == pytest.approx([0.25, 0.75])


def test_a_refused_row_gets_no_class_and_no_chances():
    start = kb.parse("kb 3\nattribute x0: number; from 0 to 30")
    model = RuleClassifier(start=start).fit(LINE, np.repeat([0, 1], 30))
    with pytest.warns(UserWarning, match="range ends at 30"):
        assert model.predict([[29], [99]]).tolist() == [1, None]
        assert np.isnan(model.predict_proba([[29], [99]])).all(axis=1).tolist() == [False, True]


def test_a_kept_rule_scores_its_observed_rate():
    x = np.arange(1000.0)
    y = np.where((x % 10 == 0) & (x >= 500), "bad", "ok")
    start = kb.parse("target y: ok, bad\nattribute x0: number\nkeep if x0 >= 900 then bad")
    model = RuleClassifier(start=start).fit(x[:, None], y)
    assert model.predict([[950.0]]).tolist() == ["bad"]
    assert model.predict_proba([[950.0]])[0] == pytest.approx([0.1, 0.9], abs=0.01)


def test_a_heavy_row_is_named_by_its_place_in_x_despite_counts():
    x = np.arange(200.0) % 50
    y = np.where(np.arange(200) == 120, 1e7, x + 10)
    model = RuleRegressor().fit(x[:, None], y, sample_weight=np.where(np.arange(200) < 100, 3, 1))
    assert any("row 121 " in note for note in model.base_.notes)


@pytest.mark.parametrize(
    ("estimator", "decision"),
    [
        (RuleClassifier, "target y: a, b\ndecide y by first\nkeep if limit > 5 then a"),
        (RuleRegressor, "target y: number\ndecide y by score\nkeep if limit > 5 then +1"),
    ],
)
def test_a_row_that_a_linked_decision_stops_gets_no_result(estimator, decision):
    lookup = "target limit: number\nattribute x0: number\ndecide limit by first\nif x0 < 100 then x0\n"
    x = np.arange(60.0) % 12
    y = np.where(x < 3, "a", "b") if estimator is RuleClassifier else x
    model = estimator(start=kb.parse(lookup + decision)).fit(x[:, None], y)
    with pytest.warns(UserWarning, match="1 row got no result"):
        assert pd.isna(model.predict([[4.0], [200.0]])).tolist() == [False, True]
