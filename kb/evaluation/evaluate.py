"""Measures a knowledge base on rows whose outcome is known."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.outcomes import MEASURES, Confusion, Predictions, kind_of, score_text
from kb.engine.outcomes.kind import plain_values
from kb.engine.outcomes.summaries import ClassCurves
from kb.engine.table import Column
from kb.evaluation.cutoffs import CutOff, CutOffs, find_cut_offs
from kb.evaluation.fairness import Fairness, measure_fairness
from kb.evaluation.labelled import (
    Labelled,
    RowRoles,
    choose_decision,
    read_costs,
    read_rows,
    require_one_outcome,
)
from kb.evaluation.statistics import rule_statistics
from kb.evaluation.subgroups import Subgroup, groups_of, measure_parts, periods_of
from kb.explain.results import refusal_causes, rule_labels
from kb.grammar.messages import Note, option
from kb.grammar.model import RuleSet
from kb.record import Record, RuleStatistics
from kb.tables.extras import Count, Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import all_shown, counted


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How the rules did on a table. `scores` are by name in `MEASURES`, and `statistics` by rule label.

    `subgroups` has the figures for each value of a column, and `periods` those for each span of time.
    `fairness` compares the decisions that the subgroups get.
    """

    scores: Mapping[str, float | None]
    statistics: Mapping[str, RuleStatistics]
    is_training_data: bool
    notes: tuple[Note, ...]
    _rules: RuleSet = field(repr=False)
    _reading: Labelled = field(repr=False)
    _decisions: Decisions = field(repr=False)
    predictions: Predictions = field(repr=False)
    subgroups: tuple[Subgroup, ...] = ()
    periods: tuple[Subgroup, ...] = ()
    fairness: Fairness | None = None

    @property
    def confusion(self) -> Confusion:
        """Its last column has the undecided and the refused rows."""
        return self.predictions.confusion

    @property
    def costs(self) -> Mapping[str, float]:
        """What missing a row of a class costs, where that is not 1."""
        return self.predictions.costs

    @property
    def accuracy(self) -> float:
        """From 0 to 1. An undecided or refused row is not right."""
        return self.confusion.accuracy

    @property
    def cost(self) -> float | None:
        return self.scores.get("cost")

    @property
    def auc(self) -> float | None:
        return self.scores.get("auc")

    @property
    def auc_interval(self) -> tuple[float, float] | None:
        """DeLong's 95% interval. Where rows have groups, each group counts as one observation."""
        return self.predictions.scored.auc_with_interval[1]

    @property
    def log_loss(self) -> float | None:
        return self.scores.get("log_loss")

    @property
    def brier(self) -> float | None:
        return self.scores.get("brier")

    @property
    def ks(self) -> float | None:
        """For two classes. With more, each of `curves` has its own, as it has its own `slope`."""
        return self.curves[0].ks if len(self.curves) == 1 else None

    @property
    def calibration_slope(self) -> float | None:
        return self.curves[0].slope if len(self.curves) == 1 else None

    @cached_property
    def curves(self) -> tuple[ClassCurves, ...]:
        return self.predictions.scored.curves()

    @cached_property
    def cut_offs(self) -> dict[str, list[CutOff]]:
        """For each class of `curves`, what follows from flagging more and more of the rows."""
        return {name: each.table for name, each in self.all_cut_offs.items()}

    @cached_property
    def all_cut_offs(self) -> dict[str, CutOffs]:
        """As `cut_offs`, at any chance."""
        rows, points = self._reading, self._decisions.points
        return {
            each.name: find_cut_offs(
                self.predictions, each.name, rows.money, rows.value.name if rows.value else None, points
            )
            for each in self.curves
        }

    @property
    def refused(self) -> int:
        return self.predictions.case_count(self._decisions.rule == REFUSED)

    @property
    def r2(self) -> float | None:
        return self.scores.get("r2")

    @property
    def mae(self) -> float | None:
        return self.scores.get("mae")

    @property
    def rmse(self) -> float | None:
        return self.scores.get("rmse")

    @property
    def undecided(self) -> int:
        """The rows that got no decision, although they were not refused."""
        return self.predictions.case_count(self._decisions.classes < 0) - self.refused

    def mistakes(self, limit: int | None = None) -> list[dict[str, Any]]:
        """The rows that were given a wrong class, most confident first. Rows count from 1.

        For a numeric target they are the rows with an amount, largest error first.
        """
        wrong, columns = self.predictions.kind.mistakes(self.predictions, self._decisions)
        columns = {"row": self._reading.rows + 1, **columns}
        if self._reading.counts is not None:  # The pieces of one row are one mistake.
            wrong = wrong[np.sort(np.unique(self._reading.rows[wrong], return_index=True)[1])]
        labels, rules = rule_labels(self._rules.main), self._decisions.rule
        return [
            plain_values(columns, row) | {"rule": labels.get(rules.item(row))}
            for row in wrong[:limit].tolist()
        ]

    def to_dict(self) -> dict[str, Any]:
        return self.figures() | {"mistakes": self.mistakes(self.predictions.kind.most_mistakes)}

    def figures(self) -> dict[str, Any]:
        """All of `to_dict` but the mistakes, which on a long table take longer than the rest."""
        is_undecided = (self._decisions.classes < 0) & (self._decisions.rule != REFUSED)
        ranking = {
            "auc_interval": self.auc_interval,
            "ks": self.ks,
            "calibration_slope": self.calibration_slope,
        }
        figure = self.predictions.kind.rule_figure
        return self.predictions.summary.to_dict(self.costs) | {
            **self.scores,
            "undecided": self.undecided,
            "undecided_share": self.predictions.mean(is_undecided),
            "refused": self.refused,
            **(ranking if "auc" in self.scores else {}),
            "training_data": self.is_training_data,
            "rules": [
                {"rule": label, "rows": each.rows, figure: getattr(each, figure), "decided": each.decided}
                for label, each in self.statistics.items()
            ],
            "curves": [
                asdict(each) | {"cut_offs": list(map(asdict, self.cut_offs[each.name]))}
                for each in self.curves
            ],
            "subgroups": [each.to_dict() for each in self.subgroups],
            "periods": [each.to_dict() for each in self.periods],
            "fairness": self.fairness.to_dict() if self.fairness else None,
        }


def evaluate(
    engine: Engine,
    record: Record,
    data: Data,
    costs: Mapping[Any, float] | None = None,
    options: ReadOptions = DEFAULTS,
    *,
    target: str | None = None,
    weight: Weight = None,
    sample_weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    by: str | None = None,
    value: str | None = None,
) -> Evaluation:
    """Reads `data` and measures the rules on it. With no `costs`, the rules' own apply.

    `group` widens the intervals, since a subject's rows are not independent. `time` adds the figures of each
    period, and `by` those of each value of a column. `value` names a column of money for the cut-offs.
    `count` says how many cases a row stands for. `target` picks one decision of several.
    """
    whole = choose_decision(engine.rules, target)
    assert whole.target
    require_one_outcome(whole)
    prices = read_costs(costs or {}, whole.target)
    engine = Engine(whole.only()) if whole.others else engine
    roles = RowRoles.of(weight, sample_weight, group, time, count)
    also = [str(name) for name in (by, time) if name is not None]
    reading = read_rows(engine.rules, data, options, roles, also, value=value)
    result = evaluate_rows(engine, record, reading, prices)
    if by is not None:
        result = with_subgroups(result, reading.table[str(by)], options)
    if reading.times is not None:
        periods = periods_of(reading.times, reading.table[str(time)])
        result = replace(result, periods=measure_parts(result.predictions, periods))
    if value is not None and not result.curves:
        text = option("value") + " prices the cut-offs between classes, and there are none here"
        result = replace(result, notes=(*result.notes, Note("value-unused", text)))
    return result


def with_subgroups(result: Evaluation, column: Column, options: ReadOptions = DEFAULTS) -> Evaluation:
    """The result with the figures of each value of a column of its rows, and for classes their fairness."""
    rows, parts = result.predictions, list(groups_of(column, result._rules, options))
    fairness = measure_fairness(rows, column.name, parts) if rows.target.classes else None
    return replace(result, subgroups=measure_parts(rows, parts), fairness=fairness)


def evaluate_rows(
    engine: Engine, record: Record, reading: Labelled, costs: Mapping[str, float] | None = None
) -> Evaluation:
    rules, table = engine.rules, reading.table
    require_one_outcome(rules)
    record = record.about(rules)
    decisions = engine.infer(table, scores=True)
    examples = reading.examples(rules.main.target)
    predictions = kind_of(examples.target).predictions(
        rules, decisions, examples, costs or record.costs_for(rules)
    )
    return Evaluation(
        predictions.scores(),
        rule_statistics(engine, table, reading.labels, decisions, reading.weights, reading.counts),
        record.was_trained_on(reading.fingerprint),
        (
            *reading.notes,
            *_unscored_notes(rules, predictions, decisions),
            *_notes(rules, record, reading, decisions),
        ),
        rules,
        reading,
        decisions,
        predictions,
    )


def _unscored_notes(rules: RuleSet, predictions: Predictions, decisions: Decisions) -> Iterator[Note]:
    if predictions.unscored is not None:
        labels, deciding = rule_labels(rules.main), decisions.rule[predictions.unscored]
        yield Note(
            "rows-without-chances",
            f"AUC, log loss, calibration and cut-offs leave out {counted(len(deciding), 'row')} decided "
            f"without a chance, by {all_shown(labels[each] for each in np.unique(deciding))}. "
            "A rule that decides alone gives a chance if it states a `confidence`.",
        )


def _notes(rules: RuleSet, record: Record, reading: Labelled, decisions: Decisions) -> Iterator[Note]:
    refused = np.flatnonzero(decisions.rule == REFUSED)
    if len(refused):
        (cause,) = refusal_causes(rules, reading.table, refused[:1])
        first = f"In row {reading.rows[refused[0]] + 1:,}, {cause}."
        counting = ", of which none is right" if rules.classes else ""
        yield Note("rows-refused", f"Refused {counted(len(refused), 'row')}{counting}. {first}")
    if not rules.classes and (lacking := int(np.count_nonzero(decisions.classes < 0))):
        text = f"{counted(lacking, 'row')} got no amount. The figures count such rows as if given the mean."
        yield Note("rows-without-amount", text)
    if record.was_trained_on(reading.fingerprint):
        text = "this is the training data of these rules, so these figures flatter them."
        if record.validation:
            name = record.validation.headline_measure
            score = score_text(name, record.validation.scores[name])
            text += f" On rows not learned from, {MEASURES[name].heading} was {score}."
        yield Note("training-data", text)
