"""How much the decisions rest on each attribute."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.table import Table
from kb.export.listing import Statistics
from kb.measure.evaluation import Labelled

_MOST_ROWS = 10_000
_FEWEST_ROWS = 200
_MOST_TESTS = 500_000_000
"""Rows × conditions × attributes: what all the shuffles together may cost."""


@dataclass(frozen=True)
class Importance:
    """How much one attribute matters. `weight` runs from 0 to 1, and `accuracy_lost` needs data."""

    attribute: str
    rule_count: int
    weight: float
    accuracy_lost: float | None = None


def importances(base: KnowledgeBase, statistics: Statistics, rows: Labelled | None) -> list[Importance]:
    """Ranks the attributes: with rows, by the share of decisions that shuffling each one changes."""
    found = _from_rules(base, statistics)
    if rows and found:
        found = _by_shuffling(base, rows, found)
    return sorted(found, key=lambda each: -each.weight)


def _from_rules(base: KnowledgeBase, statistics: Statistics) -> list[Importance]:
    """Importance without data: each rule's rows times its points, shared among its attributes."""
    rules = base.rules
    uses: Counter[str] = Counter()
    weights = dict.fromkeys((attribute.name for attribute in rules.used_attributes), 0.0)
    is_counted = all(rule.label in statistics for rule in rules.rules if rule.condition)
    for rule in rules.rules:
        names = [attribute.name for attribute in rules.attributes_in([rule.condition])]
        uses.update(names)
        for name in names:
            reach = statistics[rule.label].rows if is_counted else 1
            weights[name] += reach * abs(1 if rule.points is None else rule.points) / len(names)
    total = sum(weights.values()) or 1
    return [Importance(name, uses[name], weight / total) for name, weight in weights.items()]


def _by_shuffling(base: KnowledgeBase, rows: Labelled, found: list[Importance]) -> list[Importance]:
    """Permutation importance. A small table's rows are repeated, to even out the luck of one shuffle."""
    count = int(np.clip(_MOST_TESTS // (base.condition_count * len(found)), _FEWEST_ROWS, _MOST_ROWS))
    random = np.random.default_rng(0)
    chosen = np.resize(random.permutation(rows.table.row_count), count)
    table, labels = rows.table.take(chosen), rows.labels[chosen]
    before, order = base.engine.decide(table), random.permutation(count)

    def shuffled(each: Importance) -> Importance:
        columns = (
            replace(column, values=column.values[order]) if column.name == each.attribute else column
            for column in table.columns
        )
        after = base.engine.decide(Table(tuple(columns), count))
        lost = float(np.mean(before == labels) - np.mean(after == labels))
        return replace(each, weight=float(np.mean(after != before)), accuracy_lost=lost)

    return list(map(shuffled, found))
