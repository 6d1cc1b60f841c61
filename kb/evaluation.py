"""Measures a knowledge base on rows whose class is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.metrics import Confusion, auc
from kb.engine.table import Codes, Table
from kb.grammar.errors import KbError
from kb.grammar.model import Target
from kb.learners.costs import check_costs
from kb.record import RuleStatistics
from kb.statistics import rule_statistics
from kb.tables.binding import NO_TARGET, UNKNOWN_CLASS, read_table
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.spelling import Categories, cell_text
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
    base: KnowledgeBase, data: Data, costs: Mapping[Any, float] | None, options: ReadOptions
) -> Evaluation:
    """With no `costs`, those that the rules were learned with apply."""
    prices = read_costs(costs or {}, base.target)
    return evaluate_rows(base, read_labelled(base, data, options), prices)


def read_costs(costs: Mapping[Any, float], target: Target) -> dict[str, float]:
    """A class is found as it is in a cell, so `True` names `true` and `1.0` names `1`."""
    classes = Categories(target.classes, DEFAULTS)
    prices = {classes.read(cell_text(name)) or str(name): float(cost) for name, cost in costs.items()}
    check_costs(prices, target)
    return prices


def evaluate_rows(
    base: KnowledgeBase, reading: Labelled, costs: Mapping[str, float] | None = None
) -> Evaluation:
    engine = base.engine
    table, labels, classes = reading.table, reading.labels, base.classes
    if (labels == UNKNOWN_CLASS).any():
        labels, classes = np.where(labels == UNKNOWN_CLASS, len(classes), labels), (*classes, OTHER_CLASS)
    decisions = engine.infer(table, scores=True)
    assert decisions.scores is not None
    is_training_data = base.was_trained_on(reading.fingerprint)
    return Evaluation(
        Confusion.of(classes, labels, decisions.classes),
        auc(labels, decisions.scores),
        rule_statistics(engine, table, reading.labels, decisions),
        costs or base.record.costs,
        is_training_data,
        (*reading.notes, *([_training_note(base)] if is_training_data else [])),
    )


def read_labelled(base: KnowledgeBase, data: Data, options: ReadOptions) -> Labelled:
    reading = read_table(data, base.rules.used_attributes, target=base.target, options=options)
    table, labels = reading.table, reading.labels
    assert labels is not None and reading.fingerprint is not None
    if not (labels >= 0).any():
        cause = (
            f"has a class of {base.reference} ({listed(base.classes)})" if len(labels) else "is in the table"
        )
        raise KbError(" ".join([f"no row {cause}.", *reading.notes]))
    if (labels == NO_TARGET).any():
        rows = np.flatnonzero(labels != NO_TARGET)
        table, labels = table.take(rows), labels[rows]
    return Labelled(table, labels, reading.fingerprint, (*reading.notes, *base.reading_notes(options)))


def _training_note(base: KnowledgeBase) -> str:
    validation = base.record.validation
    known = f" On rows not learned from, accuracy was {percent(validation.accuracy)}." if validation else ""
    return f"this is the training data of {base.reference}, so these figures flatter it.{known}"
