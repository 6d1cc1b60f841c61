"""Says why the declarations refuse a row."""

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import Array, Table
from kb.grammar.graph.refusals import refusals
from kb.grammar.model import RuleSet


def refusal_causes(rules: RuleSet, table: Table, rows: Array) -> list[str]:
    """For each of these refused rows, its first cause, such as "`spo2` is 5, but its range starts at 50"."""
    if not len(rows):
        return []
    grounds, refused = refusals(rules), table.take(rows)
    first = np.argmax(evaluate(rules, [each.test for each in grounds], refused).holds, axis=0)
    met = (grounds[index] for index in first.tolist())
    return [each.cause(refused[each.attribute.name].value(row)) for row, each in enumerate(met)]
