"""Chooses the rows and columns that a pairwise method learns from."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Codes, Column, Examples, Table
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import AUTO_CELLS, AUTO_ROWS, MAX_ROWS

_LEAST_AUTO_ROWS = 500


def affordable(examples: Examples, options: Options, monitor: Monitor) -> Examples:
    """At most `max_rows` rows, and only the columns that vary among them."""
    examples = _without_constants(examples)
    limit = options.settings[MAX_ROWS.key]
    if limit == "auto":
        limit = min(AUTO_ROWS, max(_LEAST_AUTO_ROWS, AUTO_CELLS // max(len(examples.table.columns), 1)))
    if examples.row_count <= int(limit):
        return examples
    rows = stratified_sample(examples.labels, int(limit), options.seed)
    monitor.note(
        f"Learned from a stratified sample of {len(rows):,} of the {examples.row_count:,} rows; "
        "`--set max_rows=N` changes that."
    )
    return _without_constants(examples.take(rows))


def stratified_sample(labels: Codes, size: int, seed: int) -> Array:
    """Rising row numbers, with the classes in proportion. Every class keeps a row, even past `size`."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    is_first = np.diff(labels[by_class], prepend=-1) != 0
    others = by_class[~is_first]
    wanted = max(size - int(is_first.sum()), 0)
    spread = others[(2 * np.arange(wanted) + 1) * len(others) // max(2 * wanted, 1)]
    return np.sort(np.concatenate([by_class[is_first], spread]))


def _without_constants(examples: Examples) -> Examples:
    columns = tuple(filter(_varies, examples.table.columns))
    return Examples(Table(columns, examples.row_count), examples.target, examples.labels)


def _varies(column: Column) -> bool:
    known = column.values[column.known()]
    return bool(len(known) and known.min() < known.max())
