import numpy as np
import pytest
from sklearn import metrics

from kb.engine.metrics import Confusion, auc
from kb.wording import percent


def test_undecided_rows_are_not_right_and_cost_nothing():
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
    assert confusion.cost({"bad": 5}) == 6
    assert confusion.cheapest_answer({"bad": 5}) == ("bad", 4)


@pytest.mark.parametrize("classes", [2, 4])
def test_auc_equals_scikit_learns_with_ties(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=300)
    scores = random.integers(1, 4, (300, classes)) + np.eye(classes)[labels]
    scores /= scores.sum(axis=1, keepdims=True)
    expected = metrics.roc_auc_score(labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr")
    assert auc(labels, scores) == pytest.approx(expected)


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
