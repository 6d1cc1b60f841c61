"""Says why the declarations refuse a row."""

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import Array, Table
from kb.grammar.graph.refusals import refusals
from kb.grammar.model import RuleSet
from kb.grammar.phrases import print_value
from kb.wording import shown


def refusal_causes(rules: RuleSet, table: Table, rows: Array) -> list[str]:
    """For each of these refused rows, its first cause, such as "`spo2` is 5, but its range starts at 50"."""
    if not len(rows):
        return []
    grounds, refused = refusals(rules), table.take(rows)
    first = np.argmax(evaluate(rules, [each.test for each in grounds], refused).holds, axis=0)
    causes = []
    for row, index in enumerate(first.tolist()):
        attribute, _, cause = grounds[index]
        value = refused[attribute.name].value(row)
        if cause.startswith("is VALUE") and value is not None:
            spelled = shown(value) if isinstance(value, str) else print_value(value, attribute)
            cause = cause.replace("VALUE", spelled, 1)
        causes.append(f"{shown(attribute.name)} {cause}")
    return causes
