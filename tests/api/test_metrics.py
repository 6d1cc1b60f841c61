import numpy as np
import pytest
from sklearn import metrics

from kb.engine.outcomes import MEASURES, Confusion, Predictions
from kb.grammar.model import Target
from kb.record import Validation
from kb.wording import percent


def test_undecided_rows_are_not_right_and_cost_as_misses():
    labels, decisions = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, -1, 1, 0, -1])
    confusion = Confusion.of(["good", "bad", "absent"], labels, decisions)
    assert confusion.counts == ((2, 1, 0, 1), (1, 1, 0, 1), (0, 0, 0, 0))
    assert (confusion.accuracy, confusion.baseline, confusion.undecided) == (3 / 7, 4 / 7, 2)
    assert confusion.balanced_accuracy == pytest.approx((2 / 4 + 1 / 3) / 2)
    assert [(each.found, each.rows, each.false_alarms) for each in confusion.by_class()] == [
        (2, 4, 1),
        (1, 3, 1),
        (0, 0, 0),
    ]
    assert confusion.cost({"bad": 5}) == 12
    assert confusion.cheapest_answer({"bad": 5}) == ("bad", 4)


def auc(labels, scores):
    return Predictions(Target("y", ("a", "b")), labels, labels, scores).scores()["auc"]


def test_auc_ranks_undecided_rows_in_the_middle_and_needs_two_classes():
    scores = np.array([[0.9, 0.1], [np.nan, np.nan], [0.2, 0.8]])
    assert auc(np.array([0, 0, 1]), scores) == auc(np.array([0, 1, 1]), scores) == 1
    assert auc(np.array([1, 1, 1]), scores) is None


def test_rounding_never_claims_all_or_none():
    assert [percent(share, 0) for share in (0, 0.001, 0.5, 0.999, 1, None)] == [
        "0%",
        "1%",
        "50%",
        "99%",
        "100%",
        "",
    ]


def test_measures_of_amounts_equal_scikit_learns():
    outcomes, noise = np.random.default_rng(0).normal(0, 2, (2, 200))
    predicted = outcomes + noise
    assert Predictions(Target("price", ()), outcomes, predicted).scores() == pytest.approx(
        {
            "r2": metrics.r2_score(outcomes, predicted),
            "mae": metrics.mean_absolute_error(outcomes, predicted),
            "rmse": metrics.root_mean_squared_error(outcomes, predicted),
            "d2": None,
            "gini": None,
            "deviance": None,
        }
    )
    assert [MEASURES[name].higher_is_better for name in ("r2", "mae", "rmse")] == [True, False, False]


def test_a_constant_amount_has_no_r_squared_and_its_validation_no_accuracy():
    predictions = Predictions(Target("price", ()), np.full(3, 0.1), np.full(3, 1.1))
    validation = Validation(1, predictions.summary, predictions.scores())
    assert [validation.scores[name] for name in ("r2", "d2", "mae", "rmse")] == [None, None, 1, 1]
    assert validation.scheme == "a holdout of 3 rows" and validation.accuracy is None


def test_a_measure_is_none_without_the_chances_or_costs_that_it_needs():
    rows = Target("y", ("a", "b")), np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0])
    plain = {
        "accuracy": 0.75,
        "balanced_accuracy": 0.5,
        "precision": 0.375,
        "recall": 0.5,
        "f1": pytest.approx(3 / 7),
        "cost": None,
        "auc": None,
        "log_loss": None,
        "brier": None,
    }
    assert Predictions(*rows).scores() == plain
    chances = np.array([[0.9, 0.1]] * 3 + [[0.6, 0.4]])
    assert Predictions(*rows, chances, {"b": 5}, ranks_only=True).scores() == plain | {"cost": 5, "auc": 1}
