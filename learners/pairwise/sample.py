"""Chooses the rows and columns that a pairwise method learns from."""

from dataclasses import replace

from kb.engine.table import Column, Examples
from kb.grammar.messages import Note, option
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import AUTO_CELLS, AUTO_ROWS, MAX_ROWS
from kb.learners.pairwise.points import Points
from kb.learners.rows.sampling import stratified_sample

_LEAST_AUTO_ROWS = 500
"""However wide the table is, `max_rows=auto` keeps this many rows."""
_COMMON_FROM_ROWS = 4
_COMMON_FROM_SHARE = 0.01
"""A category is rare if it has fewer rows than both this share and `_COMMON_FROM_ROWS`."""


def affordable(examples: Examples, options: Options, monitor: Monitor) -> Examples:
    """The examples, or a stratified sample of them if they have more than `max_rows` rows."""
    limit = options.settings[MAX_ROWS.key]
    if limit == "auto":
        width = max(sum(map(_varies, examples.table.columns)), 1)
        limit = min(AUTO_ROWS, max(_LEAST_AUTO_ROWS, AUTO_CELLS // width))
    if examples.row_count <= int(limit):
        return examples
    rows = stratified_sample(examples.labels, int(limit), options.seed)
    told = f"Learned from a stratified sample of {len(rows):,} of the {examples.row_count:,} rows; "
    fix = option("settings", {MAX_ROWS.key: examples.row_count})
    monitor.note(Note("sampled", told + fix + " uses them all."))
    return examples.take(rows)


def informative(examples: Examples, without_rare: bool = False) -> Points:
    """The columns that vary, as points. `without_rare` treats rare categories as missing values."""
    table = examples.table.select(column.name for column in examples.table.columns if _varies(column))
    points = Points.of(replace(examples, table=table))
    least = min(_COMMON_FROM_ROWS, _COMMON_FROM_SHARE * examples.row_count)
    return points.hiding_rare(least) if without_rare else points


def _varies(column: Column) -> bool:
    """Whether a column has two different values. For a category, missing counts as a value."""
    values = column.values if column.is_category else column.values[column.known()]
    return bool(len(values) and values.min() < values.max())
