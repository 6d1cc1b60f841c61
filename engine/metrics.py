"""How good decisions are. Only counting imports numpy, so stored results are quick to show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kb.engine.table import Array, Codes, Floats


@dataclass(frozen=True)
class ClassResult:
    """Of a class's `rows`, `found` got it and `undecided` got none. `false_alarms` got it wrongly."""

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
    """`counts[actual][decided]`, with a last column for undecided rows, which count as not right."""

    classes: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, classes: Sequence[str], labels: Codes, decisions: Codes) -> Confusion:
        """`labels` and `decisions` index `classes`; a decision of -1 is undecided."""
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
        """A wrong decision costs what `costs` gives the true class, else 1. An undecided row is free."""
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


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def auc(labels: Codes, scores: Floats) -> float | None:
    """The area under the ROC curve: the mean of each class against the rest. None with under two classes.

    An undecided row has no scores, and ranks as if every class were equally likely.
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
