"""Chooses the rows and columns that a pairwise method learns from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kb.engine.table import MISSING, Column, Examples, Table
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import AUTO_CELLS, AUTO_ROWS, MAX_ROWS
from kb.learners.pairwise.points import Points
from kb.learners.shared.sampling import stratified_sample

_LEAST_AUTO_ROWS = 500
_COMMON_FROM_ROWS = 4
_COMMON_FROM_SHARE = 0.01


def affordable(examples: Examples, options: Options, monitor: Monitor) -> Examples:
    """At most `max_rows` rows."""
    limit = options.settings[MAX_ROWS.key]
    if limit == "auto":
        width = max(sum(map(_varies, examples.table.columns)), 1)
        limit = min(AUTO_ROWS, max(_LEAST_AUTO_ROWS, AUTO_CELLS // width))
    if examples.row_count <= int(limit):
        return examples
    rows = stratified_sample(examples.labels, int(limit), options.seed)
    monitor.note(
        f"Learned from a stratified sample of {len(rows):,} of the {examples.row_count:,} rows; "
        "`--set max_rows=N` changes that."
    )
    return examples.take(rows)


def informative(examples: Examples, without_rare: bool = False) -> Points:
    """The columns that vary. `without_rare` hides categories so rare that a rule would only memorise rows."""
    columns = [column for column in examples.table.columns if _varies(column)]
    if without_rare:
        least = min(_COMMON_FROM_ROWS, _COMMON_FROM_SHARE * examples.row_count)
        columns = [_hide_rare(column, least) if column.is_category else column for column in columns]
    table = Table(tuple(column for column in columns if column.known().any()), examples.row_count)
    return Points.of(replace(examples, table=table))


def _hide_rare(column: Column, least: float) -> Column:
    _, places, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    return replace(column, values=np.where(counts[places] >= least, column.values, MISSING))


def _varies(column: Column) -> bool:
    """A category that is either ticked or blank does vary."""
    values = column.values if column.is_category else column.values[column.known()]
    return bool(len(values) and values.min() < values.max())
