"""The measures of chances, against scikit-learn and scipy."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import kb
from kb.engine.outcomes import MEASURES, Predictions, gives_chances, judging_measure
from kb.evaluation.cutoffs import find_cut_offs
from kb.grammar.model import Target


def predictions(classes=2, weighted=False, rows=600, seed=0):
    random = np.random.default_rng(seed)
    labels = np.maximum(random.integers(-2, classes, rows), 0)
    chances = random.integers(1, 9, (rows, classes)) + 2.0 * np.eye(classes)[labels]
    chances /= chances.sum(axis=1, keepdims=True)
    weights = random.uniform(0.2, 5, rows) if weighted else None
    target = Target("y", tuple("abcd"[:classes]))
    return Predictions(target, labels, chances.argmax(axis=1), chances, weights=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_every_measure_equals_scikit_learns(classes, weighted):
    rows = predictions(classes, weighted)
    true, by = rows.outcomes, {"sample_weight": rows.weights}
    chances = rows.chances[:, 1] if classes == 2 else rows.chances
    assert rows.scores() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(true, rows.predicted, **by),
            "balanced_accuracy": metrics.balanced_accuracy_score(true, rows.predicted, **by),
            "precision": metrics.precision_score(true, rows.predicted, average="macro", **by),
            "recall": metrics.recall_score(true, rows.predicted, average="macro", **by),
            "f1": metrics.f1_score(true, rows.predicted, average="macro", **by),
            "cost": None,
            "auc": metrics.roc_auc_score(true, chances, multi_class="ovr", **by),
            "log_loss": metrics.log_loss(true, chances, **by),
            "brier": metrics.brier_score_loss(true, chances, **by),
        }
    )
    precisions = metrics.precision_score(true, rows.predicted, average=None, **by)
    assert [each.precision for each in rows.confusion.by_class()] == pytest.approx(precisions)


def test_ks_the_roc_curve_and_calibration_equal_the_references():
    rows = predictions()
    (curves,), true, chances = rows.curves(), rows.outcomes, rows.chances[:, 1]
    assert curves.name == "b"
    assert curves.ks == pytest.approx(stats.ks_2samp(chances[true == 1], chances[true == 0]).statistic)
    across, up, _ = metrics.roc_curve(true, chances, drop_intermediate=False)
    assert set(curves.roc) <= {
        (round(x, 4), round(y, 4)) for x, y in zip(across.tolist(), up.tolist(), strict=True)
    }
    assert (curves.roc[0], curves.roc[-1]) == ((0, 0), (1, 1))
    fit = LogisticRegression(C=1e9, tol=1e-9).fit(np.log(chances / (1 - chances))[:, None], true)
    assert curves.slope == pytest.approx(fit.coef_.item(), rel=1e-4)
    assert sum(band.rows * band.observed for band in curves.bands) == pytest.approx(true.sum())
    assert sum(band.rows * band.chance for band in curves.bands) == pytest.approx(chances.sum())
    for cut in find_cut_offs(rows, "b").table:
        flagged = chances >= cut.chance
        expected = flagged.mean(), metrics.recall_score(true, flagged), metrics.precision_score(true, flagged)
        assert (cut.flagged, cut.recall, cut.precision) == pytest.approx(expected)


@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (2, True), (4, False)])
def test_the_interval_covers_the_true_auc_about_95_times_in_100(classes, weighted):
    true = predictions(classes, rows=100_000).scores()["auc"]
    intervals = [predictions(classes, weighted, 300, seed).auc_with_interval[1] for seed in range(300)]
    assert 0.91 < np.mean([low < true < high for low, high in intervals]) < 0.99


def test_models_are_judged_by_cost_then_log_loss_and_deciding_nothing_is_never_free():
    rows = predictions()
    silent = rows.target, rows.outcomes, np.full(600, -1), np.full((600, 2), np.nan)
    assert judging_measure(rows, rows) == "log_loss"
    assert judging_measure(rows, Predictions(*silent, ranks_only=True)) == "accuracy"
    assert judging_measure(Predictions(*silent, {"b": 5})) == "cost"
    assert (
        MEASURES["cost"].by_row(Predictions(*silent, {"b": 5})).tolist() == (1 + 4 * rows.outcomes).tolist()
    )
    assert Predictions(*silent).scores()["log_loss"] == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("decide by score\nif x > 1 then a +1\nalways b +0.5", True),
        ("if x > 1 then a confidence 0.8\notherwise b confidence 0.7", True),
        ("if x > 1 then a\notherwise b", False),
        ("decide by vote\nif x > 1 then a\nif x < 5 then b", False),
    ],
)
def test_only_points_and_stated_confidences_are_chances(lines, expected):
    assert gives_chances(kb.parse(f"target y: a, b\nattribute x: number\n{lines}").rules) == expected


def slow_delong(is_positive, scores, weights, groups):
    """The AUC and its variance from every pair of rows, by Obuchowski's (1997) form of DeLong's method."""
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    wins = np.array([[(np.sign(scores[p] - scores[n]) + 1) / 2 for n in negatives] for p in positives])
    up, down = (weights[rows] / weights[rows].sum() for rows in (positives, negatives))
    auc = up @ wins @ down
    sides = []
    for rows, moves in ((positives, up * (wins @ down - auc)), (negatives, down * (up @ wins - auc))):
        sides.append({group: moves[groups[rows] == group].sum() for group in set(groups[rows])})
    variance = sum(len(side) / (len(side) - 1) * sum(each**2 for each in side.values()) for side in sides)
    count = len(set(groups))
    shared = sum(move * sides[1].get(group, 0) for group, move in sides[0].items())
    return auc, variance + 2 * count / (count - 1) * shared


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("positives", "negatives"), [(3, 4), (5, 200), (10, 90), (60, 6)])
def test_the_interval_is_delongs(positives, negatives, weighted, grouped):
    random, count = np.random.default_rng(positives), positives + negatives
    labels = (np.arange(count) < positives).astype(int)
    chances = (random.integers(1, 7, count) + labels) / 10
    weights = random.uniform(0.2, 5, count) if weighted else None
    groups = np.arange(count) % (count // 2) if grouped else None
    rows = Predictions(
        Target("y", ("a", "b")), labels, labels, np.c_[1 - chances, chances], weights=weights, groups=groups
    )
    auc, variance = slow_delong(
        labels == 1, chances, rows.row_weights, groups if grouped else np.arange(count)
    )
    reach = stats.norm.ppf(0.975) * variance**0.5 / (auc * (1 - auc))
    assert rows.auc_with_interval[0] == pytest.approx(auc)
    assert rows.auc_with_interval[1] == pytest.approx(
        special.expit(special.logit(auc) + np.array([-reach, reach]))
    )


def test_one_row_or_group_of_a_class_gives_no_interval():
    target, chances = Target("y", ("a", "b")), np.array([0.5, 0.4, 0.1, 0.6, 0.2, 0.3])

    def interval(labels, groups=None):
        rows = Predictions(
            target, np.array(labels), np.array(labels), np.c_[1 - chances, chances], groups=groups
        )
        return rows.auc_with_interval[1]

    assert interval([1, 1, 0, 0, 0, 0]) is not None
    assert interval([1, 0, 0, 0, 0, 0]) is None
    assert interval([1, 1, 0, 0, 0, 0], np.array([0, 0, 1, 2, 3, 4])) is None
