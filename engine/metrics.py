"""Measures of how good predictions are. To add one, add an entry to `MEASURES`.

numpy is imported only where rows are counted, so that stored results are quick to show.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from kb.grammar.model import Target, TargetKind

if TYPE_CHECKING:
    from kb.engine.table import Array, Codes, Floats


@dataclass(frozen=True)
class ClassResult:
    """One class's counts. Of its `rows`, `found` were decided rightly and `undecided` not at all.

    `false_alarms` are the rows of other classes that were given this one.
    """

    name: str
    rows: int
    found: int
    undecided: int
    false_alarms: int

    @property
    def recall(self) -> float | None:
        return share(self.found, self.rows)

    @property
    def precision(self) -> float | None:
        return share(self.found, self.found + self.false_alarms)


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, `counts[actual][decided]`. A last column has the undecided rows, none right."""

    classes: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, classes: Sequence[str], labels: Codes, decisions: Codes) -> Confusion:
        """Counts the rows. `labels` and `decisions` index `classes`, and a decision of -1 is undecided."""
        import numpy as np

        width = len(classes) + 1
        cells = np.bincount(labels * np.intp(width) + decisions % width, minlength=len(classes) * width)
        return cls(tuple(classes), tuple(map(tuple, cells.reshape(-1, width).tolist())))

    @property
    def row_count(self) -> int:
        return sum(map(sum, self.counts))

    @property
    def right(self) -> int:
        return sum(row[index] for index, row in enumerate(self.counts))

    @property
    def undecided(self) -> int:
        return sum(row[-1] for row in self.counts)

    @property
    def accuracy(self) -> float:
        return self.right / self.row_count

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return fmean(result.recall for result in self.by_class() if result.recall is not None)

    @property
    def majority(self) -> str:
        return max(self.by_class(), key=lambda result: result.rows).name

    @property
    def baseline(self) -> float:
        """The accuracy of always answering the majority class."""
        return max(map(sum, self.counts)) / self.row_count

    def by_class(self) -> list[ClassResult]:
        decided = [sum(column) for column in zip(*self.counts, strict=True)]
        return [
            ClassResult(name, sum(row), row[index], row[-1], decided[index] - row[index])
            for index, (name, row) in enumerate(zip(self.classes, self.counts, strict=True))
        ]

    def cost(self, costs: Mapping[str, float]) -> float:
        """The total cost. A mistake costs what `costs` gives the true class, or 1. Undecided is free."""
        return sum(
            costs.get(result.name, 1) * (result.rows - result.found - result.undecided)
            for result in self.by_class()
        )

    def cost_of_always(self, answer: str, costs: Mapping[str, float]) -> float:
        return sum(costs.get(each.name, 1) * each.rows for each in self.by_class() if each.name != answer)

    def cheapest_answer(self, costs: Mapping[str, float]) -> tuple[str, float]:
        """The class that costs least as the answer to every row, and that cost."""
        answer = max(self.by_class(), key=lambda each: costs.get(each.name, 1) * each.rows).name
        return answer, self.cost_of_always(answer, costs)

    def to_dict(self, costs: Mapping[str, float] | None = None) -> dict[str, Any]:
        """Every figure, in plain values. Shares run from 0 to 1."""
        return {
            "rows": self.row_count,
            "accuracy": self.accuracy,
            "baseline": self.baseline,
            "balanced_accuracy": self.balanced_accuracy,
            "undecided": self.undecided,
            "undecided_share": self.undecided / self.row_count,
            "cost": self.cost(costs) if costs else None,
            "baseline_cost": self.cheapest_answer(costs)[1] if costs else None,
            "classes": [
                vars(result) | {"recall": result.recall, "precision": result.precision}
                for result in self.by_class()
            ],
            "confusion": {
                name: dict(zip(self.classes, row, strict=False))
                for name, row in zip(self.classes, self.counts, strict=True)
            },
        }


@dataclass(frozen=True)
class AmountSummary:
    """The true amounts that a model was tested on. `deviation` is the RMSE of always answering `mean`."""

    row_count: int
    mean: float
    deviation: float


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model predicted for some rows, beside their true outcomes. Every measure reads one of these.

    `outcomes` and `predicted` have shape (rows,). They hold amounts, or indices into `target.classes` with
    -1 for undecided. `chances` has shape (rows, classes). `costs` are as in `Confusion.cost`.
    """

    target: Target
    outcomes: Array
    predicted: Array
    chances: Floats | None = None
    costs: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion.of(self.target.classes, self.outcomes, self.predicted)

    @property
    def summary(self) -> Confusion | AmountSummary:
        """What is worth keeping once the rows are gone."""
        if self.target.kind == "class":
            return self.confusion
        return AmountSummary(len(self.outcomes), float(self.outcomes.mean()), float(self.outcomes.std()))

    def scores(self) -> dict[str, float | None]:
        """Every measure of this kind of target, by name. It is None where these rows do not define it."""
        return {name: each.of(self) for name, each in MEASURES.items() if each.target == self.target.kind}


@dataclass(frozen=True)
class Measure:
    """A named way to score predictions for one kind of `target`. It may also need chances or costs.

    `by_row` gives each row's own score, where the measure is their mean; models are paired by it.
    A table shows it under `heading`, as a percentage if it `is_share`. `line` formats it as a line of text,
    unless it is shown with the confusion matrix.
    """

    heading: str
    target: TargetKind
    compute: Callable[[Predictions], float | None]
    needs: Literal["chances", "costs"] | None = None
    higher_is_better: bool = True
    by_row: Callable[[Predictions], Array] | None = None
    is_share: bool = False
    line: str | None = None

    def of(self, predictions: Predictions) -> float | None:
        given = {None: True, "chances": predictions.chances is not None, "costs": bool(predictions.costs)}
        return self.compute(predictions) if given[self.needs] else None


def _mean_error(rows: Predictions, power: int) -> float:
    return float((abs(rows.predicted - rows.outcomes) ** power).mean())


def _r_squared(rows: Predictions) -> float | None:
    """The share of the outcomes' variance that is explained. None if they are all the same."""
    is_constant = rows.outcomes.min() == rows.outcomes.max()
    return None if is_constant else 1 - _mean_error(rows, 2) / float(rows.outcomes.var())


MEASURES = {
    "accuracy": Measure(
        "accuracy",
        "class",
        lambda rows: rows.confusion.accuracy,
        by_row=lambda rows: rows.predicted == rows.outcomes,
        is_share=True,
    ),
    "balanced_accuracy": Measure(
        "balanced", "class", lambda rows: rows.confusion.balanced_accuracy, is_share=True
    ),
    "cost": Measure(
        "cost", "class", lambda rows: rows.confusion.cost(rows.costs), "costs", higher_is_better=False
    ),
    "auc": Measure(
        "AUC",
        "class",
        lambda rows: None if rows.chances is None else auc(rows.outcomes, rows.chances),
        "chances",
        is_share=True,
        line="AUC {:.3f} (0.5 is chance, 1 is perfect)",
    ),
    "r2": Measure("R²", "amount", _r_squared, line="R² {:.3f} (0 is the mean's, 1 is perfect)"),
    "mae": Measure(
        "MAE", "amount", lambda rows: _mean_error(rows, 1), higher_is_better=False, line="MAE {:,.6g}"
    ),
    "rmse": Measure(
        "RMSE",
        "amount",
        lambda rows: _mean_error(rows, 2) ** 0.5,
        higher_is_better=False,
        line="RMSE {:,.6g}",
    ),
}
COMPARABLE = [name for name, each in MEASURES.items() if each.target == "class" and each.needs != "costs"]
"""The measures by which methods can be compared."""


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def auc(labels: Codes, scores: Floats) -> float | None:
    """The area under the ROC curve: the mean of each class against the rest. None with under two classes.

    `scores` has shape (rows, classes). An undecided row has none, and ranks as if the classes were even.
    """
    import numpy as np

    scores = np.where(np.nansum(scores, axis=1, keepdims=True) > 0, scores, 1 / scores.shape[1])
    present = np.flatnonzero(np.bincount(labels)[: scores.shape[1]])
    if not len(present) or labels.min() == labels.max():
        return None
    return fmean(_area(labels == index, scores[:, index]) for index in present)


def _area(positive: Array, scores: Floats) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    negatives, positives = scores[~positive], scores[positive]
    negatives.sort()
    positives.sort()
    wins = negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    return float(wins / (2 * len(positives) * len(negatives)))
