import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import kb
from kb.comparison.baselines import MOST_CATEGORIES, MixedNaiveBayes, build_pipeline
from kb.learners.baselines import BASELINES
from kb.learners.validation import deal_folds
from kb.sklearn import ReductSelector
from kb.tables.training.examples import read_examples
from support.commands import PENGUINS, run


def generated(rows=200):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, rows)).round(2)
    y = np.where(a + b / 2 + noise > 1.3, "rare", "usual")
    return pd.DataFrame({"a": a, "b": np.where(np.arange(rows) % 9, b * 100, np.nan), "y": y})


def by_hand(frame, model):
    X, y = frame.drop(columns="y"), frame["y"]
    for split in deal_folds(read_examples(frame).examples, 3):
        decided = model.fit(X.iloc[split.train], y[split.train]).predict(X.iloc[split.test])
        yield metrics.f1_score(y[split.test], decided, average="macro")


def by_method(comparison):
    return {row["method"]: row for row in comparison.results}


@pytest.mark.parametrize(
    ("entry", "estimator"),
    [
        ("knn:k=3", KNeighborsClassifier(3)),
        ("cart:max_depth=3", DecisionTreeClassifier(max_depth=3, random_state=0)),
        ("naive-bayes", GaussianNB()),
        ("lda", LinearDiscriminantAnalysis()),
        ("lda:shrinkage=auto", LinearDiscriminantAnalysis("lsqr", "auto")),
        ("svm:c=10:kernel=poly", SVC(C=10, kernel="poly")),
        ("logistic:c=0.1", LogisticRegression(C=0.1)),
    ],
)
def test_a_baseline_is_scikit_learns_own_pipeline_on_each_fold(entry, estimator):
    expected = by_hand(generated(), make_pipeline(SimpleImputer(), StandardScaler(), estimator))
    found = kb.compare(generated(), methods=entry, folds=3).folds
    assert [fold.scores["f1"] for fold in found] == pytest.approx(list(expected))


def test_a_reduct_is_found_in_each_fold_and_passes_on_that_folds_means():
    steps = ReductSelector(scaled=True, settings={"tolerance": 0.5}), SimpleImputer(), StandardScaler(), SVC()
    comparison = kb.compare(generated(), methods="hypergraph:tolerance=0.5+svm,svm", folds=3)
    reduced, whole = ([fold.scores["f1"] for fold in comparison.folds[at::2]] for at in (0, 1))
    assert reduced == pytest.approx(list(by_hand(generated(), make_pipeline(*steps)))) and reduced != whole


def test_results_show_the_attributes_kept():
    table = {"a": np.arange(60) % 6 + 0.5, "b": np.arange(60) % 7 + 0.5, "y": np.arange(60) % 6 > 2}
    comparison = kb.compare(table, methods="hypergraph+list,dominance+knn:k=1,list", folds=2)
    kept = {name: (row["attributes"], row["kept"]) for name, row in by_method(comparison).items()}
    assert kept == {"hypergraph+list": (1, "a"), "dominance+knn:k=1": (1, "a"), "list": (None, "")}
    shown = run("compare --methods pawlak+cart,lda --metric f1 --folds 2 --format table", PENGUINS).stdout
    assert "Kept by pawlak+cart: " in shown and "F1" in shown


def test_every_baseline_takes_text_and_gaps_and_only_a_tree_has_a_size():
    results = by_method(kb.compare(PENGUINS, "species", [*BASELINES, "cart:max_depth=2"], folds=2))
    assert len(results) == 7 and min(row["accuracy"] for row in results.values()) > 0.9
    assert [results["cart:max_depth=2"][each] for each in ("rules", "conditions")] == [4, 8]
    assert {name for name, row in results.items() if row["rules"] is None} == set(BASELINES) - {"cart"}
    assert {name for name, row in results.items() if row["log_loss"]} == {"naive-bayes", "lda", "logistic"}


def test_a_category_with_very_many_values_is_encoded_narrowly():
    codes = np.arange(6000.0).reshape(-1, 1) % 3000
    encoder = build_pipeline("knn", {"k": 1, "votes": "uniform"}, False, 0, 0, 1)[:-1].fit(codes)
    assert encoder.transform([[5], [9999]]).shape == (2, MOST_CATEGORIES)


def test_naive_bayes_multiplies_a_normal_density_and_a_smoothed_share():
    X, y = np.array([[1.0, 0], [3, 0], [2, 1], [4, 1], [6, 1]]), np.array([0, 0, 1, 1, 1])
    densities = np.exp(-((3 - np.array([2, 4])) ** 2) / 2 / [1, 8 / 3]) / np.sqrt([1, 8 / 3])
    joint = np.array([2, 3]) * densities * [1 / 5, 4 / 6]
    chances = MixedNaiveBayes(1, 1).fit(X, y).predict_proba(np.array([[3.0, 1]]))
    assert chances[0] == pytest.approx(joint / joint.sum())


@pytest.mark.parametrize("entry", ["knn:k=15", "cart:max_depth=2", "naive-bayes", "lda", "svm", "logistic"])
def test_costs_balance_and_weights_favour_the_rare_class(entry):
    def result(**options):
        return kb.compare(generated(600), methods=entry, folds=2, **options).results[0]

    plain = result()
    assert result(balanced=True)["recall"] > plain["recall"]
    assert result(costs={"rare": 4})["recall"] > plain["recall"]
    weights = np.where(generated(600)["y"] == "rare", 4, 1)
    if BASELINES[entry.split(":")[0]].weighs_rows:
        assert result(weight=weights)["recall"] > plain["recall"]
    else:
        with pytest.raises(kb.KbError, match="cannot weigh rows"):
            result(weight=weights)


def test_amounts_go_to_the_baselines_with_a_regression_form():
    table = generated().assign(y=lambda rows: 5000 + 1000 * rows["a"])
    comparison = kb.compare(table, methods=[*BASELINES, "pawlak+knn"], folds=2)
    assert set(by_method(comparison)) == {"knn", "cart", "svm"} and comparison.results[-1]["r2"] > 0.8
    assert [each.reason.code for each in comparison.skipped] == ["needs-classes"] * 4


def test_a_baseline_that_cannot_run_is_skipped_and_limits_and_samples_are_noted(tmp_path):
    generated().to_csv(tmp_path / "t.csv", index=False)
    notes = run("compare --methods knn:k=500,svm:max_rows=50 --max-rules 3", tmp_path / "t.csv").stderr
    assert "skipped knn:k=500" in notes and "sample of the rows: svm:max_rows=50" in notes
    assert "--max-rules limits kb's own methods" in notes


def test_declared_groups_and_bans_reach_the_classifier():
    colours = np.tile(["red", "pink", "blue", "navy"], 15)
    table = {
        "colour": colours,
        "leak": np.arange(60) % 4,
        "y": np.where(np.arange(60) % 4 < 2, "warm", "cold"),
    }
    text = "attribute colour: red, pink, blue, navy\nattribute leak: number; never used\n"
    start = kb.parse(text + "scale colour tone: reds = (red, pink), blues = (blue, navy)\n")
    results = kb.compare(table, methods="hypergraph+list,hypergraph+cart", start=start, folds=2).results
    assert [(row["accuracy"], row["kept"]) for row in results] == [(1, "colour")] * 2


def test_without_scikit_learn_the_error_names_the_extra_at_once():
    probe = (
        "import sys; sys.modules['sklearn'] = None; import kb; kb.compare('absent.csv', methods='list,knn')"
    )
    assert (
        "`sklearn` extra"
        in subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stderr
    )
