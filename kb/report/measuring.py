"""What the page's own measurements share: a sample of the rows, and the predictions for it."""

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import REFUSED
from kb.engine.outcomes import Predictions, kind_of
from kb.engine.table import Array, Column, Examples, Table
from kb.evaluation.labelled import Labelled

MOST_ROWS = 10_000
MOST_TESTS = 500_000_000
"""Rows × conditions: what all the runs for one section of the page may cost together."""


def usable_rows(base: KnowledgeBase, rows: Labelled) -> Array:
    """The rows of a known outcome that the rules do not refuse, in a shuffled order that is always the same.

    Rows with weights are drawn by those, so that the plain mean over any stretch of the result is a fair one.
    """
    is_usable = ((rows.labels >= 0) | (base.target.kind == "amount")) & (
        base.engine.infer(rows.table).rule != REFUSED
    )
    random, usable = np.random.default_rng(0), np.flatnonzero(is_usable)
    if rows.weights is None or not len(usable):
        return random.permutation(usable)
    return random.choice(usable, MOST_ROWS, p=rows.weights[usable] / rows.weights[usable].sum())


def with_column(table: Table, column: Column) -> Table:
    """The table with this column in place of the one of its name."""
    columns = (column if each.name == column.name else each for each in table.columns)
    return Table(tuple(columns), table.row_count)


def predict(base: KnowledgeBase, table: Table, labels: Array) -> Predictions:
    examples, costs = Examples(table, base.target, labels), base.record.costs_for(base.rules)
    return kind_of(base.target).predict(base.engine, examples, costs).with_every_row_scored()
