"""Measures a knowledge base on rows whose class is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kb.engine.engine import Engine
from kb.engine.metrics import Confusion, Predictions, gives_chances
from kb.engine.table import Codes, Table
from kb.grammar.messages import KbError, Note, phrase
from kb.grammar.model import RuleSet, Target
from kb.learners.shared.costs import check_costs
from kb.measure.statistics import rule_statistics
from kb.record import Record, RuleStatistics
from kb.tables.binding import NO_TARGET, UNKNOWN_CLASS, read_table
from kb.tables.cells.spelling import Categories, cell_text
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import listed, percent

OTHER_CLASS = "(another class)"
"""Stands for the classes that the rules do not list. Their rows can never be right."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows of a table that have a class. `labels` index the rules' classes, or are UNKNOWN_CLASS."""

    table: Table
    labels: Codes
    fingerprint: str
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Evaluation:
    """How the rules did on a table. `scores` are by name in `MEASURES`, and `statistics` by rule label.

    `costs` say what missing a row of a class costs, where that is not 1.
    """

    confusion: Confusion
    scores: Mapping[str, float | None]
    statistics: Mapping[str, RuleStatistics]
    costs: Mapping[str, float]
    is_training_data: bool
    notes: tuple[Note, ...]

    @property
    def accuracy(self) -> float:
        """From 0 to 1. An undecided row is not right."""
        return self.confusion.accuracy

    @property
    def cost(self) -> float | None:
        return self.scores["cost"]

    @property
    def auc(self) -> float | None:
        return self.scores["auc"]

    def to_dict(self) -> dict[str, Any]:
        return self.confusion.to_dict(self.costs) | {
            **self.scores,
            "training_data": self.is_training_data,
            "rules": [
                {"rule": label, "rows": each.rows, "precision": each.precision, "decided": each.decided}
                for label, each in self.statistics.items()
            ],
        }


def evaluate(
    engine: Engine, record: Record, data: Data, costs: Mapping[Any, float] | None, options: ReadOptions
) -> Evaluation:
    """Reads `data` and measures the rules on it. With no `costs`, those they were learned with apply."""
    assert engine.rules.target
    prices = read_costs(costs or {}, engine.rules.target)
    return evaluate_rows(engine, record, read_labelled(engine.rules, record, data, options), prices)


def read_costs(costs: Mapping[Any, float], target: Target) -> dict[str, float]:
    """Checked costs by class name. Keys are read as cells are, so `True` names `true` and `1.0` names `1`."""
    classes = Categories(target.classes, DEFAULTS)
    prices = {classes.read(cell_text(name)) or str(name): float(cost) for name, cost in costs.items()}
    check_costs(prices, target)
    return prices


def evaluate_rows(
    engine: Engine, record: Record, reading: Labelled, costs: Mapping[str, float] | None = None
) -> Evaluation:
    table, labels, target = reading.table, reading.labels, engine.rules.target
    assert target
    if (labels == UNKNOWN_CLASS).any():
        labels = np.where(labels == UNKNOWN_CLASS, len(target.classes), labels)
        target = replace(target, classes=(*target.classes, OTHER_CLASS))
    decisions = engine.infer(table, scores=True)
    predictions = Predictions(
        target,
        labels,
        decisions.classes,
        decisions.scores,
        costs or record.costs_for(engine.rules),
        ranks_only=not gives_chances(engine.rules),
    )
    is_training_data = record.was_trained_on(reading.fingerprint)
    return Evaluation(
        predictions.confusion,
        predictions.scores(),
        rule_statistics(engine, table, reading.labels, decisions),
        predictions.costs,
        is_training_data,
        (*reading.notes, *([_training_note(record)] if is_training_data else [])),
    )


def read_labelled(rules: RuleSet, record: Record, data: Data, options: ReadOptions) -> Labelled:
    reading = read_table(data, rules.used_attributes, target=rules.target, options=options)
    table, labels = reading.table, reading.labels
    assert labels is not None and reading.fingerprint is not None
    if not (labels >= 0).any():
        cause = f"has a class of these rules ({listed(rules.classes)})" if len(labels) else "is in the table"
        notes = (" " + phrase(note) for note in reading.notes)
        raise KbError("no-rows", sum(notes, phrase(f"no row {cause}.")))
    if (labels == NO_TARGET).any():
        rows = np.flatnonzero(labels != NO_TARGET)
        table, labels = table.take(rows), labels[rows]
    return Labelled(
        table, labels, reading.fingerprint, (*reading.notes, *record.reading_notes(options.missing))
    )


def _training_note(record: Record) -> Note:
    validation = record.validation
    known = f" On rows not learned from, accuracy was {percent(validation.accuracy)}." if validation else ""
    return Note(
        "training-data", f"this is the training data of these rules, so these figures flatter them.{known}"
    )
