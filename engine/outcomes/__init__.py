"""Measures of how good predictions are. To add one, add an entry to `MEASURES`.

numpy is imported only where rows are counted, so that stored results are quick to show.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, harmonic_mean
from typing import TYPE_CHECKING, Any, Literal

from kb.engine.outcomes.confusion import ClassResult
from kb.engine.outcomes.confusion import Confusion as Confusion
from kb.engine.outcomes.curves import ClassCurves
from kb.grammar.model import Otherwise, RuleSet, Target, TargetKind

if TYPE_CHECKING:
    from kb.engine.engine import Decisions
    from kb.engine.outcomes.chances import RankedRows
    from kb.engine.table import Array, Codes, Floats

MOST_CURVES = 10


@dataclass(frozen=True)
class AmountSummary:
    """The true amounts that a model was tested on.

    `deviation` is the RMSE of always answering `mean`, and `absolute_deviation` is its MAE.
    """

    row_count: int
    mean: float
    deviation: float
    absolute_deviation: float = 0.0

    def to_dict(self, costs: Mapping[str, float]) -> dict[str, Any]:
        """As `Confusion.to_dict`. No cost applies to an amount."""
        baselines = {"baseline_mae": self.absolute_deviation, "baseline_rmse": self.deviation}
        return {"rows": self.row_count, "mean": self.mean, **baselines}


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model predicted for some rows, beside their true outcomes. Every measure reads one of these.

    `outcomes` and `predicted` have shape (rows,). They hold amounts, or indices into `target.classes` with
    -1 for undecided. `chances` has shape (rows, classes), and a row without any counts as if they were even.
    With `ranks_only` they are scores that order the rows, but are not chances: see `gives_chances`.
    `unscored` marks rows that were decided without chances, which every measure of chances leaves out.
    `costs` are as in `Confusion.cost`. `weights` and `groups` are as in `Examples`.
    """

    target: Target
    outcomes: Array
    predicted: Array
    chances: Floats | None = None
    costs: Mapping[str, float] = field(default_factory=dict)
    weights: Floats | None = None
    groups: Codes | None = None
    ranks_only: bool = False
    unscored: Array | None = None

    @classmethod
    def of_amounts(
        cls, target: Target, outcomes: Floats, amounts: Floats, weights: Floats | None, groups: Codes | None
    ) -> Predictions:
        """A row that was given no amount is scored as if it had been given the mean outcome."""
        import numpy as np

        filled = np.where(np.isnan(amounts), np.average(outcomes, weights=weights), amounts)
        return cls(target, outcomes, filled, weights=weights, groups=groups)

    @cached_property
    def confusion(self) -> Confusion:
        if self.target.kind == "amount":
            raise AttributeError("an amount has no confusion matrix and no accuracy; see `scores`")
        return Confusion.of(self.target.classes, self.outcomes, self.predicted, self.weights)

    @property
    def has_chances(self) -> bool:
        return self.chances is not None and not self.ranks_only

    @property
    def scored(self) -> Predictions:
        """The rows on which chances are measured. If all are `unscored`, they have no chances."""
        return self if self.unscored is None else self._scored

    @cached_property
    def _scored(self) -> Predictions:
        assert self.unscored is not None
        rows = replace(self, unscored=None)
        return replace(rows, chances=None) if self.unscored.all() else rows.take(~self.unscored)

    @property
    def summary(self) -> Confusion | AmountSummary:
        """The confusion matrix or the summary of the amounts, which can be stored without the rows."""
        if self.target.kind == "class":
            return self.confusion
        mean = self.mean(self.outcomes)
        return AmountSummary(
            len(self.outcomes), mean, _variance(self) ** 0.5, self.mean(abs(self.outcomes - mean))
        )

    def scores(self) -> dict[str, float | None]:
        """Every measure of this kind of target, by name. It is None where these rows do not define it."""
        return {name: each.of(self) for name, each in MEASURES.items() if each.target == self.target.kind}

    def mean(self, by_row: Array) -> float:
        """The weighted mean of a figure that each row has."""
        return float((by_row * self.row_weights).sum() / self.row_weights.sum())

    def take(self, rows: Array) -> Predictions:
        arrays = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: each[rows] for name, each in arrays.items() if each is not None})

    @cached_property
    def row_weights(self) -> Floats:
        import numpy as np

        return np.ones(len(self.outcomes)) if self.weights is None else self.weights

    @cached_property
    def filled_chances(self) -> Floats:
        from kb.engine.outcomes.chances import filled

        assert self.chances is not None
        return filled(self.chances, len(self.target.classes))

    @cached_property
    def ranked_classes(self) -> list[str]:
        """The classes that can be ranked against the rest, commonest first.

        Two classes mirror each other, so only one is listed: the dearer to miss, or else the rarer.
        """
        if self.chances is None:
            return []
        totals = {name: total for name, total in self.confusion.class_totals.items() if total}
        if len(totals) < 2:
            return []
        names = sorted(totals, key=lambda name: -totals[name])
        if len(self.target.classes) == 2:
            return [max(reversed(names), key=lambda name: self.costs.get(name, 1))]
        return [name for name in names if self.target.classes.index(name) < self.chances.shape[1]]

    def ranked(self, name: str) -> RankedRows:
        from kb.engine.outcomes.chances import RankedRows

        index = self.target.classes.index(name)
        return RankedRows(self.outcomes == index, self.filled_chances[:, index], self.row_weights)

    def curves(self) -> tuple[ClassCurves, ...]:
        """ROC points and calibration bands for the first few of `ranked_classes`."""
        return tuple(map(self._curves, self.ranked_classes[:MOST_CURVES]))

    def _curves(self, name: str) -> ClassCurves:
        """Calibration leaves out the rows that were given no chances."""
        assert self.chances is not None
        ranked = self.ranked(name)
        curves = ClassCurves(name, ranked.auc, ranked.ks(), ranked.roc())
        is_scored = self.chances.sum(axis=1) > 0
        if self.has_chances and not is_scored.all():
            scored = self.take(is_scored)
            if not 0 < scored.confusion.class_totals[name] < scored.confusion.total:
                return curves
            ranked = scored.ranked(name)
        return replace(curves, bands=ranked.bands(), slope=ranked.slope()) if self.has_chances else curves

    @cached_property
    def auc_with_interval(self) -> tuple[float | None, tuple[float, float] | None]:
        """The area under the ROC curve, as the mean of each class against the rest, and its 95% interval.

        There is no interval if a class has only one row or group, since that shows nothing of its spread.
        """
        import numpy as np

        from kb.engine.outcomes.chances import auc_interval, delong_error

        count = len(self.ranked_classes)
        if not count:
            return None, None
        area, influences = 0.0, np.zeros(len(self.outcomes))
        for ranked in map(self.ranked, self.ranked_classes):
            area += ranked.auc
            influences += ranked.influences()
        counted = self.row_weights > 0
        classes, groups = self.outcomes[counted], None if self.groups is None else self.groups[counted]
        error = delong_error(influences[counted] / count, classes, groups)
        return area / count, None if error is None else auc_interval(area / count, error)


ROW_FIELDS = ("outcomes", "predicted", "chances", "weights", "groups", "unscored")
"""The fields of `Predictions` that have an entry for each row."""


@dataclass(frozen=True)
class Measure:
    """A named way to score predictions for one kind of `target`. It may also need scores, chances or costs.

    `by_row` gives each row's own score, before its weight. The measure is their weighted mean, or for a
    cost their weighted sum, or for RMSE the root of their mean. Paired comparisons of models use these
    scores. A table shows the measure under `heading`, as a percentage if it `is_share`. `line` is the format
    of a measure that is shown on a line of its own.
    """

    heading: str
    target: TargetKind
    compute: Callable[[Predictions], float | None]
    needs: Literal["scores", "chances", "costs"] | None = None
    higher_is_better: bool = True
    by_row: Callable[[Predictions], Array] | None = None
    is_share: bool = False
    line: str | None = None

    def of(self, predictions: Predictions) -> float | None:
        if self.needs in ("scores", "chances"):
            predictions = predictions.scored
        given = {
            None: True,
            "scores": predictions.chances is not None,
            "chances": predictions.has_chances,
            "costs": bool(predictions.costs),
        }
        return self.compute(predictions) if given[self.needs] else None


def _cost_by_row(rows: Predictions) -> Array:
    import numpy as np

    prices = np.array([rows.costs.get(name, 1) for name in rows.target.classes], float)
    return np.where(rows.predicted == rows.outcomes, 0.0, prices[rows.outcomes])


def _chance_of_outcome(rows: Predictions) -> Array:
    import numpy as np

    return np.take_along_axis(rows.filled_chances, rows.outcomes[:, None], 1)[:, 0]


def _log_loss_by_row(rows: Predictions) -> Array:
    import numpy as np

    from kb.engine.outcomes.chances import LEAST_CHANCE

    losses: Array = np.log(1 / np.maximum(_chance_of_outcome(rows), LEAST_CHANCE))
    return losses


def _brier_by_row(rows: Predictions) -> Array:
    """The squared errors of a row's chances. By custom only one of two classes counts."""
    assert rows.chances is not None
    errors: Array = (rows.filled_chances**2).sum(axis=1) - 2 * _chance_of_outcome(rows) + 1
    return errors / 2 if rows.chances.shape[1] == 2 else errors


def _loss(heading: str, by_row: Callable[[Predictions], Array]) -> Measure:
    return Measure(heading, "class", lambda rows: rows.mean(by_row(rows)), "chances", False, by_row)


def _macro(heading: str, of_class: Callable[[ClassResult], float]) -> Measure:
    """The plain mean of a figure over the classes that have rows."""

    def compute(rows: Predictions) -> float:
        return fmean(of_class(each) for each in rows.confusion.by_class() if each.recall is not None)

    return Measure(heading, "class", compute, is_share=True)


def _mean_error(rows: Predictions, power: int) -> float:
    return rows.mean(_errors(rows, power))


def _errors(rows: Predictions, power: int) -> Array:
    errors: Array = abs(rows.predicted - rows.outcomes) ** power
    return errors


def _variance(rows: Predictions) -> float:
    return rows.mean((rows.outcomes - rows.mean(rows.outcomes)) ** 2)


def _r_squared(rows: Predictions) -> float | None:
    """The share of the outcomes' variance that is explained. None if they are all the same."""
    counted = rows.outcomes[rows.row_weights > 0]
    return None if counted.min() == counted.max() else 1 - _mean_error(rows, 2) / _variance(rows)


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
    # A class that is never predicted has a precision of 0. An undecided row lowers only its class's recall.
    "precision": _macro("precision", lambda each: each.precision or 0),
    "recall": _macro("recall", lambda each: each.recall or 0),
    "f1": _macro("F1", lambda each: harmonic_mean([each.precision or 0, each.recall or 0])),
    "cost": Measure(
        "cost",
        "class",
        lambda rows: rows.confusion.cost(rows.costs),
        "costs",
        higher_is_better=False,
        by_row=_cost_by_row,
    ),
    "auc": Measure("AUC", "class", lambda rows: rows.auc_with_interval[0], "scores"),
    "log_loss": _loss("log loss", _log_loss_by_row),
    "brier": _loss("Brier", _brier_by_row),
    "r2": Measure("R²", "amount", _r_squared, line="R² {:.3f} (0 is the mean's, 1 is perfect)"),
    "mae": Measure(
        "MAE", "amount", lambda rows: _mean_error(rows, 1), higher_is_better=False, line="MAE {:,.6g}"
    ),
    "rmse": Measure(
        "RMSE",
        "amount",
        lambda rows: _mean_error(rows, 2) ** 0.5,
        higher_is_better=False,
        by_row=lambda rows: _errors(rows, 2),
        line="RMSE {:,.6g}",
    ),
}


def judging_measure(*sides: Predictions) -> str:
    """The measure by which models are judged: cost if there is one, else log loss, else accuracy.

    For amounts it is RMSE. Log loss needs chances from every side. Each of these has `by_row`, and each
    penalises a row that is undecided or refused. Give all the sides the same costs.
    """
    if any(side.target.kind == "amount" for side in sides):
        return "rmse"
    given = {"cost": any(side.costs for side in sides), "log_loss": all(side.has_chances for side in sides)}
    return judging_measure_among({name for name, is_given in given.items() if is_given})


def judging_measure_among(names: Container[str]) -> str:
    """As `judging_measure`, from the names of the measures that every side has. It prefers R² to RMSE."""
    return next((name for name in ("cost", "log_loss", "r2", "rmse") if name in names), "accuracy")


def gives_chances(rules: RuleSet) -> bool:
    """Whether the rules' scores are chances: they come from points, or from a list with stated confidences.

    Shares of votes and strengths are not, and neither is the certainty of a rule that states no confidence.
    """
    if any(stage.traits.concludes == "points" for stage in rules.stages):
        return True
    if not all(stage.traits.in_order for stage in rules.stages):
        return False
    stated = [rule.confidence for rule in rules.rules if not rule.keep]
    if isinstance(rules.otherwise, Otherwise):
        stated.append(rules.otherwise.confidence)
    return bool(stated) and None not in stated


def decided_without_chances(rules: RuleSet, decisions: Decisions) -> Array:
    """For rules that give chances, the rows that were decided with none. `decisions` must have scores.

    Votes or strengths decided them, or a rule that states no confidence, whose score of 1 is no chance.
    """
    import numpy as np

    assert decisions.scores is not None
    ranking = [
        number
        for number, stage in enumerate(rules.stages)
        if stage.traits.totals and stage.traits.concludes != "points"
    ]
    is_certain = np.isnan(decisions.confidence) & (decisions.scores.max(axis=1) == 1)
    found: Array = (decisions.classes >= 0) & (is_certain | np.isin(decisions.stage, ranking))
    return found


@dataclass(frozen=True)
class OutcomeKind:
    """What a kind of target means for fitting and measuring. `loss` names an entry of the table of losses."""

    loss: str


_KINDS = {"class": OutcomeKind("log_loss"), "amount": OutcomeKind("squared_error")}


def kind_of(target: Target) -> OutcomeKind:
    return _KINDS[target.kind]
