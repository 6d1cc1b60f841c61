"""What every kind of outcome provides, and the predictions and measures in which it does so."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from kb.engine.outcomes.summaries import ClassCurves, Confusion, Summary
from kb.grammar.model import RuleSet, Target, TargetKind

if TYPE_CHECKING:
    from kb.engine.engine import Decisions, Engine
    from kb.engine.outcomes.chances import RankedRows
    from kb.engine.outcomes.rates import Rates
    from kb.engine.table import Array, Codes, Examples, Floats

MOST_CURVES = 10
KINDS: dict[TargetKind, OutcomeKind] = {}
"""Each subclass of `OutcomeKind` is entered here under its name."""


def kind_of(target: Target) -> OutcomeKind:
    return KINDS[target.kind]


class KindWording(NamedTuple):
    """The words of one kind, each shown here as it is for classes."""

    described: str  # The target "has classes".
    one: str  # No row has "a class".
    result: str  # No "decision" changes.
    quality: str  # "How often it is right"
    measured: str  # "accuracy" was not measured.
    changed: str  # 3 rows are "decided otherwise".
    better: str  # A row is "fixed".
    worse: str  # A row is "broken".
    counted_worse: str  # 2 fixed, 1 "broken"


class OutcomeKind(ABC):
    """All that depends on what sort of thing a target is.

    `link` names the function that takes the expected outcome to a total of points, and `loss` the entry in
    the learners' table of losses. Of the `measures`, `plain_measure` is the one that any rows define, the
    first defined one of `headline_measures` sums a test up, and `change_measures` describe a change.
    `rule_figure` is the field of a rule's statistics that applies. `no_outcome` is the label of a row that
    has none. A result lists up to `most_mistakes` rows.
    """

    name: TargetKind
    link: str
    loss: str
    measures: Mapping[str, Measure]
    plain_measure: str
    headline_measures: tuple[str, ...]
    change_measures: tuple[str, ...]
    rule_figure: Literal["precision", "mean"]
    no_outcome: float
    most_mistakes: int | None
    words: KindWording

    def __init_subclass__(cls) -> None:
        KINDS[cls.name] = cls()

    @abstractmethod
    def is_known(self, labels: Array) -> Array:
        """A mask of the rows whose outcome the rules could give."""

    @abstractmethod
    def predictions(
        self, rules: RuleSet, decisions: Decisions, examples: Examples, costs: Mapping[str, float]
    ) -> Predictions:
        """The engine's decisions, made with scores, beside the outcomes of the same rows."""

    def predict(self, engine: Engine, examples: Examples, costs: Mapping[str, float]) -> Predictions:
        return self.predictions(engine.rules, engine.infer(examples.table, scores=True), examples, costs)

    @abstractmethod
    def summarise(self, rows: Predictions) -> Summary: ...

    @abstractmethod
    def read_summary(self, stored: Mapping[str, Any]) -> Summary | None:
        """The summary whose `stored` fields are among these, if it is of this kind."""

    @abstractmethod
    def baseline(self, examples: Examples) -> float:
        """The plain measure of the best constant answer."""

    @abstractmethod
    def breakdown(self, rows: Predictions) -> dict[str, Any]:
        """What the rows are and what they were given, as fields of a subgroup."""

    @abstractmethod
    def mistakes(self, rows: Predictions, decisions: Decisions) -> tuple[Array, dict[str, Array]]:
        """The rows that were decided wrongly, worst first, and columns that describe every row."""

    def judging_measure(self, sides: Sequence[Predictions]) -> str:
        """The measure by which models are judged. It has `by_row`, and penalises an undecided row."""
        return self.plain_measure

    def shown_measures(self, rows: Predictions | None) -> tuple[str, ...]:
        """Those of `change_measures` that suit the model which made these predictions."""
        return self.change_measures

    @abstractmethod
    def results(self, target: Target, decisions: Decisions) -> Array:
        """What each row was given, as people see it. It is None or NaN for a row that got nothing."""

    @abstractmethod
    def differ(self, old: Array, new: Array) -> Array:
        """A mask of the rows where two sets of `results` differ."""

    @abstractmethod
    def compare(self, old: Side, new: Side, changed: Array, costs: Mapping[str, float]) -> RowComparison:
        """Judges the `changed` rows, and gives each side its predictions."""

    def verdict_measures(self, rows: RowComparison, gain_in: Callable[[str], float]) -> list[str]:
        """The measures that a verdict on a change speaks of, the judging one first."""
        return [self.plain_measure]

    @abstractmethod
    def remarks(self, rows: RowComparison, measure: str | None, better: str | None) -> Iterator[str]:
        """What else to say of a change, which `measure` judged in favour of the side `better`."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model predicted for some rows, beside their true outcomes. Every measure reads one of these.

    `outcomes` and `predicted` have shape (rows,). They hold amounts, or indices into `target.classes` with
    -1 for undecided. `chances` has shape (rows, classes), and a row without any counts as if they were even.
    With `ranks_only` they are scores that order the rows, but are not chances: see `gives_chances`.
    `unscored` marks rows that were decided without chances, which every measure of chances leaves out.
    `costs` are as in `Confusion.cost`. `weights`, `groups` and `counts` are as in `Examples`. A model that
    `multiplies` factors is judged as a tariff, on rows with these `exposures`.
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
    counts: Floats | None = None
    exposures: Floats | None = None
    multiplies: bool = False

    @property
    def kind(self) -> OutcomeKind:
        return kind_of(self.target)

    @cached_property
    def confusion(self) -> Confusion:
        if not self.target.classes:
            raise AttributeError("an amount has no confusion matrix and no accuracy; see `scores`")
        return Confusion.of(self.target.classes, self.outcomes, self.predicted, self.weights, self.counts)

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

    def with_every_row_scored(self) -> Predictions:
        """For comparing row by row, where none can be left out: if any is unscored, the scores only rank."""
        return self if self.unscored is None else replace(self, ranks_only=True, unscored=None)

    @property
    def summary(self) -> Summary:
        return self.kind.summarise(self)

    def scores(self) -> dict[str, float | None]:
        """Every measure of this kind of target, by name. It is None where these rows do not define it."""
        return {name: each.of(self) for name, each in self.kind.measures.items()}

    def mean(self, by_row: Array) -> float:
        """The weighted mean of a figure that each row has."""
        return float((by_row * self.row_weights).sum() / self.row_weights.sum())

    def case_count(self, rows: Array | slice = slice(None)) -> int:
        return len(self.outcomes[rows]) if self.counts is None else int(self.counts[rows].sum())

    def take(self, rows: Array) -> Predictions:
        arrays = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: each[rows] for name, each in arrays.items() if each is not None})

    @cached_property
    def row_weights(self) -> Floats:
        import numpy as np

        return np.ones(len(self.outcomes)) if self.weights is None else self.weights

    @cached_property
    def rates(self) -> Rates | None:
        """The amounts as counts or costs. None if any is negative, or all are 0."""
        from kb.engine.outcomes.rates import Rates

        if self.target.classes or not (self.outcomes.min() >= 0 and self.mean(self.outcomes) > 0):
            return None
        return Rates(self.outcomes, self.predicted, self.exposures, self.row_weights, self.counts)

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
        return RankedRows(
            self.outcomes == index, self.filled_chances[:, index], self.row_weights, self.counts
        )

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


ROW_FIELDS = ("outcomes", "predicted", "chances", "weights", "groups", "unscored", "counts", "exposures")
"""The fields of `Predictions` that have an entry for each row."""


@dataclass(frozen=True)
class Measure:
    """A named way to score predictions for one kind of `target`. It may also need scores, chances or costs.

    `by_row` gives each row's own score, before its weight. The measure is their weighted mean, or for a
    cost their weighted sum, or for RMSE the root of their mean. Paired comparisons of models use these
    scores. A table shows the measure under `heading`, as a percentage if it `is_share` and as an amount if
    it `has_units`. `line` is the format of a measure that is shown on a line of its own.
    """

    heading: str
    target: TargetKind
    compute: Callable[[Predictions], float | None]
    needs: Literal["scores", "chances", "costs"] | None = None
    higher_is_better: bool = True
    by_row: Callable[[Predictions], Array] | None = None
    is_share: bool = False
    has_units: bool = False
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


@dataclass(frozen=True, eq=False)
class Side:
    """One of two models on the same table. Some of the `examples` may have no outcome.

    Once the two are compared, `predictions` has the rows that are judged, unless there are none.
    """

    rules: RuleSet
    decisions: Decisions
    examples: Examples
    rule_labels: Mapping[int, str]
    predictions: Predictions | None = None

    @property
    def confusion(self) -> Confusion:
        if self.predictions is None:
            raise AttributeError("no row has a class, so there is no confusion matrix")
        return self.predictions.confusion

    @cached_property
    def scores(self) -> Mapping[str, float | None]:
        return self.predictions.scores() if self.predictions else {}

    @cached_property
    def results(self) -> Array:
        return kind_of(self.examples.target).results(self.examples.target, self.decisions)

    def rule(self, row: int) -> str | None:
        return self.rule_labels.get(self.decisions.rule.item(row))


@dataclass(frozen=True, eq=False)
class RowComparison:
    """Two models, row by row. `actual` has the true outcomes, in the form of a side's `results`.

    `fixed`, `broken` and `other` list the changed rows with a known outcome, and `unjudged` the rest. Rows
    count from 1, and those that moved furthest come first.
    """

    before: Side
    after: Side
    actual: Array
    fixed: list[int]
    broken: list[int]
    other: list[int]
    unjudged: list[int]

    @staticmethod
    def of(old: Side, new: Side, actual: Array, changed: Array, judged: Array, gains: Array) -> RowComparison:
        """`changed` and `judged` are masks, and `gains` has how much better each row became."""
        rows = changed.nonzero()[0]
        rows = rows[(-abs(gains[rows])).argsort(kind="stable")]
        groups = judged & (gains > 0), judged & (gains < 0), judged & (gains == 0), ~judged
        return RowComparison(old, new, actual, *((rows[group[rows]] + 1).tolist() for group in groups))

    @property
    def changed_count(self) -> int:
        return len(self.fixed) + len(self.broken) + len(self.other) + len(self.unjudged)


def plain_values(columns: Mapping[str, Array], row: int) -> dict[str, Any]:
    """One row of these columns as Python's own values, with None for NaN."""
    values = {name: each.item(row) for name, each in columns.items()}
    return {
        name: None if isinstance(each, float) and math.isnan(each) else each for name, each in values.items()
    }
