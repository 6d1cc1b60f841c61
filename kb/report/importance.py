"""How much the decisions rest on each attribute."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.outcomes import MEASURES, Predictions, judging_measure
from kb.evaluation.labelled import Labelled
from kb.grammar.meaning import columns_read
from kb.grammar.model import Otherwise
from kb.record import Statistics
from kb.report.measuring import MOST_ROWS, MOST_TESTS, predict, usable_rows, with_column

_FEWEST_ROWS = 200


@dataclass(frozen=True)
class Importance:
    """How much one attribute matters.

    With data, `weight` is how much worse the `measure` gets for each row when the attribute is shuffled, and
    `changed` is the share of decisions that then change. A squared error is given as a share of the amounts'
    variance. Without data, `weight` is a share of the rules' weight.
    """

    attribute: str
    rule_count: int
    weight: float
    measure: str | None = None
    changed: float | None = None


def importances(base: KnowledgeBase, statistics: Statistics, rows: Labelled | None) -> list[Importance]:
    """Ranks the attributes that the rules test: with rows, by the harm that shuffling each one does."""
    found = _from_rules(base, statistics)
    if rows and found:
        found = _by_shuffling(base, rows, found)
    return sorted(found, key=lambda each: -each.weight)


def _from_rules(base: KnowledgeBase, statistics: Statistics) -> list[Importance]:
    """Importance without data: each rule's rows times its points, shared among its attributes."""
    rules = base.rules
    uses: Counter[str] = Counter()
    weights = dict.fromkeys((attribute.name for attribute in rules.used_attributes), 0.0)
    is_counted = all(rule.label in statistics for rule in rules.all_rules if rule.condition)
    endings = (each.otherwise for each in rules.deciders if isinstance(each.otherwise, Otherwise))
    for line in endings:
        uses.update(name for name in columns_read(line, rules) if name in weights)
    for rule in rules.all_rules:
        names = [name for name in columns_read(rule, rules) if name in weights]
        uses.update(names)
        for name in names:
            reach = statistics[rule.label].rows if is_counted and rule.condition else 1
            weights[name] += reach * abs(1 if rule.points is None else rule.points) / len(names)
    total = sum(weights.values()) or 1
    return [Importance(name, uses[name], weight / total) for name, weight in weights.items() if uses[name]]


def _by_shuffling(base: KnowledgeBase, rows: Labelled, found: list[Importance]) -> list[Importance]:
    """Permutation importance. A small table's rows are repeated, to even out the luck of one shuffle."""
    usable = usable_rows(base, rows)
    if not len(usable):
        return found
    count = int(np.clip(MOST_TESTS // max(base.condition_count * len(found), 1), _FEWEST_ROWS, MOST_ROWS))
    chosen, order = np.resize(usable, count), np.random.default_rng(1).permutation(count)
    table, labels = rows.table.take(chosen), rows.labels[chosen]
    before = predict(base, table, labels)
    name = "squared_error" if base.target.kind == "amount" else judging_measure(before)

    def harm(found: Predictions) -> float:
        if name == "squared_error":
            return found.mean((found.predicted - labels) ** 2) / (labels.var() or 1)
        measure = MEASURES[name]
        assert measure.by_row
        return found.mean(measure.by_row(found)) * (-1 if measure.higher_is_better else 1)

    def shuffled(each: Importance) -> Importance:
        column = table[each.attribute]
        after = predict(base, with_column(table, column.take(order)), labels)
        loss = harm(after) - harm(before)
        changed = before.mean(after.predicted != before.predicted)
        return replace(each, weight=loss + 0.0, measure=name, changed=changed)

    return list(map(shuffled, found))
