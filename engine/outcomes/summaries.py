"""What is kept of a test once its rows are gone: a confusion matrix, a summary of amounts, and curves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kb.engine.table import Codes, Floats

_MOST_MISTAKES = 15
_DOMINANT = 0.8
"""Where one class has more than this share of the rows, accuracy says little of the others."""

Cell = tuple[str, str, int]
"""The actual class, the decided class, and how many rows have both."""


@dataclass(frozen=True)
class ClassResult:
    """One class's counts. Of its `rows`, `found` were decided rightly and `undecided` not at all.

    `false_alarms` are the rows of other classes that were given this one. `recall` and `precision` weigh
    the rows, if they have weights.
    """

    name: str
    rows: int
    found: int
    undecided: int
    false_alarms: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, `counts[actual][decided]`. A last column counts the undecided rows, as wrong.

    Where rows have weights, `weights` has each cell's total, and every share and cost is taken from those.
    """

    classes: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    weights: tuple[tuple[float, ...], ...] | None = None

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        labels: Codes,
        decisions: Codes,
        weights: Floats | None = None,
        counts: Floats | None = None,
    ) -> Confusion:
        """Counts the cases. `labels` and `decisions` index `classes`, and a decision of -1 is undecided."""
        import numpy as np

        width = len(classes) + 1
        cells = labels * np.intp(width) + decisions % width

        def matrix(by_row: Floats | None, dtype: type) -> tuple[tuple[Any, ...], ...]:
            totals = np.bincount(cells, by_row, minlength=len(classes) * width)
            return tuple(map(tuple, totals.astype(dtype).reshape(-1, width).tolist()))

        cases = matrix(counts, int)
        weighed = None if weights is None else matrix(weights, float)
        return cls(tuple(classes), cases, None if counts is not None and weighed == cases else weighed)

    @property
    def _cells(self) -> Sequence[Sequence[float]]:
        return self.weights or self.counts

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
    def class_totals(self) -> dict[str, float]:
        """The rows of each class, or their weight."""
        return dict(zip(self.classes, map(sum, self._cells), strict=True))

    @property
    def total(self) -> float:
        return sum(self.class_totals.values())

    @property
    def accuracy(self) -> float:
        return sum(row[index] for index, row in enumerate(self._cells)) / self.total

    @property
    def undecided_share(self) -> float:
        return sum(row[-1] for row in self._cells) / self.total

    def decided_share(self, name: str) -> float:
        """The share of all the rows that were given this class."""
        return sum(row[self.classes.index(name)] for row in self._cells) / self.total

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return self.macro_average(lambda each: each.recall or 0)

    def macro_average(self, of_class: Callable[[ClassResult], float]) -> float:
        """The plain mean of a figure over the classes that have rows."""
        figures = [of_class(each) for each in self.by_class() if each.recall is not None]
        return math.fsum(figures) / len(figures)

    @property
    def majority(self) -> str:
        return self.cheapest_answer({})[0]

    @property
    def baseline(self) -> float:
        """The accuracy of always answering the majority class."""
        return max(self.class_totals.values()) / self.total

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of giving every row the classes' shares as its chances."""
        total = self.total
        return sum(part / total * math.log(total / part) for part in self.class_totals.values() if part)

    @property
    def rare_class(self) -> ClassResult | None:
        """The results of the rarest class, if one class dominates the rows."""
        if not _DOMINANT < self.baseline < 1:
            return None
        return self.by_class()[self.classes.index(class_of_interest(self.class_totals, {}))]

    def by_class(self) -> list[ClassResult]:
        cells = self._cells
        decided = list(map(sum, zip(*self.counts, strict=True)))
        decided_weight = list(map(sum, zip(*cells, strict=True)))
        return [
            ClassResult(
                name,
                sum(row),
                row[index],
                row[-1],
                decided[index] - row[index],
                share(cells[index][index], sum(cells[index])),
                share(cells[index][index], decided_weight[index]),
            )
            for index, (name, row) in enumerate(zip(self.classes, self.counts, strict=True))
        ]

    def cost(self, costs: Mapping[str, float]) -> float:
        """The total cost. A row that is wrong or undecided costs what `costs` gives its class, or 1."""
        return sum(
            costs.get(name, 1) * (sum(row) - row[index])
            for index, (name, row) in enumerate(zip(self.classes, self._cells, strict=True))
        )

    def cost_of_always(self, answer: str, costs: Mapping[str, float]) -> float:
        return sum(costs.get(name, 1) * rows for name, rows in self.class_totals.items() if name != answer)

    def cheapest_answer(self, costs: Mapping[str, float]) -> tuple[str, float]:
        """The class that costs least as the answer to every row, and that cost."""
        totals = self.class_totals
        answer = max(totals, key=lambda name: costs.get(name, 1) * totals[name])
        return answer, self.cost_of_always(answer, costs)

    def to_dict(self, costs: Mapping[str, float] | None = None) -> dict[str, Any]:
        """Every figure, in plain values. Shares run from 0 to 1."""
        return {
            "rows": self.row_count,
            "accuracy": self.accuracy,
            "baseline": self.baseline,
            "balanced_accuracy": self.balanced_accuracy,
            "undecided": self.undecided,
            "undecided_share": self.undecided_share,
            "cost": self.cost(costs) if costs else None,
            "baseline_cost": self.cheapest_answer(costs)[1] if costs else None,
            "classes": [dict(vars(result)) for result in self.by_class()],
            "confusion": {
                name: dict(zip(self.classes, row, strict=False))
                for name, row in zip(self.classes, self.counts, strict=True)
            },
        }

    def stored(self) -> dict[str, Any]:
        return {"accuracy": self.accuracy, **vars(self)}


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def class_of_interest(totals: Mapping[str, float], costs: Mapping[str, float]) -> str:
    """Of the classes that have rows, the dearest to miss, or else the rarest."""
    return max(reversed(list(totals)), key=lambda name: (totals[name] > 0, costs.get(name, 1), -totals[name]))


def filled_cells(confusion: Confusion) -> Iterator[Cell]:
    """The cells that have any rows, apart from those of undecided rows."""
    for actual, row in zip(confusion.classes, confusion.counts, strict=True):
        for decided, count in zip(confusion.classes, row, strict=False):
            if count:
                yield actual, decided, count


def commonest_mistakes(confusion: Confusion) -> list[Cell]:
    mistakes = (cell for cell in filled_cells(confusion) if cell[0] != cell[1])
    return sorted(mistakes, key=lambda cell: -cell[2])[:_MOST_MISTAKES]


@dataclass(frozen=True)
class LiftBand:
    """Rows with similar predicted rates, and their weighted totals. Without an exposure, each row has 1."""

    rows: int
    exposure: float
    actual: float
    expected: float


@dataclass(frozen=True)
class AmountSummary:
    """The true amounts that a model was tested on.

    `deviation` is the RMSE of always answering `mean`, and `absolute_deviation` is its MAE. Rules that
    multiply also have `bands`, from the lowest predicted rate to the highest.
    """

    row_count: int
    mean: float
    deviation: float
    absolute_deviation: float = 0.0
    bands: tuple[LiftBand, ...] = ()

    @property
    def actual_to_expected(self) -> float | None:
        return share(sum(each.actual for each in self.bands), sum(each.expected for each in self.bands))

    def to_dict(self, costs: Mapping[str, float]) -> dict[str, Any]:
        """As `Confusion.to_dict`. No cost applies to an amount."""
        baselines = {"baseline_mae": self.absolute_deviation, "baseline_rmse": self.deviation}
        lift = {"actual_to_expected": self.actual_to_expected, "bands": list(map(asdict, self.bands))}
        return {"rows": self.row_count, "mean": self.mean, **baselines, **(lift if self.bands else {})}

    def stored(self) -> dict[str, Any]:
        return {"summary": asdict(self)}


Summary = Confusion | AmountSummary


@dataclass(frozen=True)
class CalibrationBand:
    """Rows with similar chances of a class: their mean `chance`, and the share `observed` to be of it."""

    rows: int
    chance: float
    observed: float


@dataclass(frozen=True)
class ClassCurves:
    """One class against the rest.

    `roc` has points (false alarm rate, recall) from (0, 0) to (1, 1), and `ks` is the greatest gap between
    the two. `bands` rise in chance. `slope` is the calibration slope: 1 is right, and less is overconfident.
    Scores that are not chances have no bands and no slope.
    """

    name: str
    auc: float
    ks: float
    roc: tuple[tuple[float, float], ...]
    bands: tuple[CalibrationBand, ...] = ()
    slope: float | None = None
