"""Measures a knowledge base on rows whose class is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kb.engine.engine import Engine
from kb.engine.metrics import Confusion, auc
from kb.engine.table import Codes, Table
from kb.grammar.messages import KbError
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
    """The rows that have a class. A label may be UNKNOWN_CLASS."""

    table: Table
    labels: Codes
    fingerprint: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Evaluation:
    """`statistics` are by rule label. `costs` say what missing a row of a class costs, where not 1."""

    confusion: Confusion
    auc: float | None
    statistics: Mapping[str, RuleStatistics]
    costs: Mapping[str, float]
    is_training_data: bool
    notes: tuple[str, ...]

    @property
    def accuracy(self) -> float:
        """From 0 to 1. An undecided row is not right."""
        return self.confusion.accuracy

    @property
    def cost(self) -> float | None:
        return self.confusion.cost(self.costs) if self.costs else None

    def to_dict(self) -> dict[str, Any]:
        return self.confusion.to_dict(self.costs) | {
            "auc": self.auc,
            "training_data": self.is_training_data,
            "rules": [
                {"rule": label, "rows": each.rows, "precision": each.precision, "decided": each.decided}
                for label, each in self.statistics.items()
            ],
        }


def evaluate(
    engine: Engine, record: Record, data: Data, costs: Mapping[Any, float] | None, options: ReadOptions
) -> Evaluation:
    """With no `costs`, those that the rules were learned with apply."""
    assert engine.rules.target
    prices = read_costs(costs or {}, engine.rules.target)
    return evaluate_rows(engine, record, read_labelled(engine.rules, record, data, options), prices)


def read_costs(costs: Mapping[Any, float], target: Target) -> dict[str, float]:
    """A class is found as it is in a cell, so `True` names `true` and `1.0` names `1`."""
    classes = Categories(target.classes, DEFAULTS)
    prices = {classes.read(cell_text(name)) or str(name): float(cost) for name, cost in costs.items()}
    check_costs(prices, target)
    return prices


def evaluate_rows(
    engine: Engine, record: Record, reading: Labelled, costs: Mapping[str, float] | None = None
) -> Evaluation:
    table, labels, classes = reading.table, reading.labels, engine.rules.classes
    if (labels == UNKNOWN_CLASS).any():
        labels, classes = np.where(labels == UNKNOWN_CLASS, len(classes), labels), (*classes, OTHER_CLASS)
    decisions = engine.infer(table, scores=True)
    assert decisions.scores is not None
    is_training_data = record.was_trained_on(reading.fingerprint)
    return Evaluation(
        Confusion.of(classes, labels, decisions.classes),
        auc(labels, decisions.scores),
        rule_statistics(engine, table, reading.labels, decisions),
        costs or record.costs,
        is_training_data,
        (*reading.notes, *([_training_note(record)] if is_training_data else [])),
    )


def read_labelled(rules: RuleSet, record: Record, data: Data, options: ReadOptions) -> Labelled:
    reading = read_table(data, rules.used_attributes, target=rules.target, options=options)
    table, labels = reading.table, reading.labels
    assert labels is not None and reading.fingerprint is not None
    if not (labels >= 0).any():
        cause = f"has a class of these rules ({listed(rules.classes)})" if len(labels) else "is in the table"
        raise KbError("TODO", " ".join([f"no row {cause}.", *reading.notes]))
    if (labels == NO_TARGET).any():
        rows = np.flatnonzero(labels != NO_TARGET)
        table, labels = table.take(rows), labels[rows]
    return Labelled(
        table, labels, reading.fingerprint, (*reading.notes, *record.reading_notes(options.missing))
    )


def _training_note(record: Record) -> str:
    validation = record.validation
    known = f" On rows not learned from, accuracy was {percent(validation.accuracy)}." if validation else ""
    return f"this is the training data of these rules, so these figures flatter them.{known}"
