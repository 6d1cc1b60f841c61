"""Splits rows into subgroups, by a column's values or by period, and measures each."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kb.engine.outcomes import Predictions
from kb.engine.outcomes.summaries import share
from kb.engine.table import Array, Column, Floats
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.times import DAY
from kb.tables.binding import read_table
from kb.tables.options import ReadOptions

PERIODS = 5
MOST_LINES = 60
"""How many subgroups a reader can take in. Dates are gathered until they make no more."""
_MOST_NUMBERS = 12
_MOST_WHOLE_NUMBERS = 40
_ROWS_FOR_A_CODE = 5
_RANGES = 4
_MISSING = "(missing)"

Parts = Iterator[tuple[str, Array]]
"""Each part's name, and the numbers of its rows."""


@dataclass(frozen=True)
class Subgroup:
    """The figures of some rows. `scores` are by name in `MEASURES`.

    `classes` has, for each class, the share of these rows that are of it (`actual`), the share given it
    (`decided`), its mean `chance`, and its `recall` and `precision`. For a numeric target, `means` has the
    mean of the `actual` amounts and that of the `predicted` ones.
    """

    name: str
    rows: int
    scores: dict[str, float | None]
    auc_interval: tuple[float, float] | None
    classes: dict[str, dict[str, float | None]] = field(default_factory=dict)
    means: dict[str, float] = field(default_factory=dict)

    @property
    def actual_to_expected(self) -> float | None:
        return share(self.means["actual"], self.means["predicted"]) if self.means else None

    def to_dict(self) -> dict[str, Any]:
        fields = dict(vars(self))
        means = {f"mean_{name}": each for name, each in fields.pop("means").items()}
        if means:
            del fields["auc_interval"]
            fields["actual_to_expected"] = self.actual_to_expected
        return {**fields.pop("scores"), **means, **fields}


def groups_of(column: Column, rules: RuleSet, options: ReadOptions) -> Parts:
    """A part for each value, or for each range of a quantity. An unused column comes as text."""
    is_used = any(each.name == column.name for each in rules.used_attributes)
    yield from _values(column, _typed(column, options), is_used)
    if not column.known().all():
        yield _MISSING, np.flatnonzero(~column.known())


def periods_of(times: Floats, column: Column) -> Parts:
    """Periods with about equal numbers of rows, earliest first, and named by the cells of `column`."""
    return _ranges(times, PERIODS, column)


def measure_parts(predictions: Predictions, parts: Iterable[tuple[str, Array]]) -> tuple[Subgroup, ...]:
    return tuple(_measured(name, predictions.take(rows)) for name, rows in parts)


def _measured(name: str, rows: Predictions) -> Subgroup:
    interval = rows.scored.auc_with_interval[1]
    return Subgroup(name, rows.case_count(), rows.scores(), interval, **rows.kind.breakdown(rows))


def _values(column: Column, typed: Column, is_used: bool) -> Parts:
    """The parts of the rows that have a value. `typed` is the same column, from `_typed`."""
    known, kind = column.known(), typed.attribute.kind
    values = typed.values[known]
    may_gather = not (is_used and column.is_category)
    if may_gather and kind == "number" and _is_quantity(values, is_used):
        yield from _ranges(typed.values, _RANGES, column)
    elif may_gather and kind in ("date", "time") and len(np.unique(values)) > MOST_LINES:
        yield from _by_calendar(typed)
    else:
        # Cells stay apart as they are written, since two codes may be one number, as `07` and `7` are.
        runs = _runs(column.values, known, lambda ordered: ordered)
        runs.sort(key=lambda rows: (typed.value(rows[0]), _cell(column, rows[0])))
        yield from ((_cell(column, rows[0]), rows) for rows in runs)


def _typed(column: Column, options: ReadOptions) -> Column:
    """The column as numbers, dates or times, if it was read as text and every cell is one."""
    name, texts = column.name, list(column.attribute.categories)
    for kind in ("number", "date", "time") if texts else ():
        with suppress(KbError):
            read = read_table({name: texts}, [Attribute(name, kind)], options=options).table[name]
            if read.known().all():
                return Column(read.attribute, np.append(read.values, np.nan)[column.values])
    return column


def _is_quantity(numbers: Floats, is_used: bool) -> bool:
    """Whether numbers are best cut into ranges. Whole numbers that rows share are codes, such as years."""
    distinct = np.unique(numbers)
    if len(distinct) <= _MOST_NUMBERS:
        return False
    if (distinct != distinct.round()).any():
        return True
    if len(distinct) <= _MOST_WHOLE_NUMBERS:
        return False
    return is_used or len(numbers) < _ROWS_FOR_A_CODE * len(distinct)


def _by_calendar(column: Column) -> Parts:
    """Times by the hour, and dates by the finest of day, month and year that makes few enough parts."""
    known = column.known()
    moments = (np.where(known, column.values, 0) * DAY).round().astype("datetime64[s]")
    for unit in "h" if column.attribute.kind == "time" else "DMY":
        periods = moments.astype(f"datetime64[{unit}]")
        if len(np.unique(periods[known])) <= MOST_LINES:
            break
    for rows in _runs(periods, known, lambda ordered: ordered):
        period = periods[rows[0]]
        yield "{0:%H}:00 to {0:%H}:59".format(period.item()) if unit == "h" else str(period), rows


def _ranges(values: Floats, count: int, column: Column) -> Parts:
    """Up to `count` ranges of about equal size. Equal values stay together."""

    def range_of(ordered: Array) -> Array:
        middles = (ordered.searchsorted(ordered, "left") + ordered.searchsorted(ordered, "right")) // 2
        ranges: Array = middles * count // len(ordered)
        return ranges

    for rows in _runs(values, ~np.isnan(values), range_of):
        yield " to ".join(dict.fromkeys(_cell(column, row) for row in (rows[0], rows[-1]))), rows


def _runs(values: Array, known: Array, part_of: Callable[[Array], Array]) -> list[Array]:
    """The known rows in order of their values, split wherever `part_of` those values changes."""
    rows = np.flatnonzero(known)
    rows = rows[values[rows].argsort(kind="stable")]
    parts = part_of(values[rows])
    return np.split(rows, np.flatnonzero(parts[1:] != parts[:-1]) + 1) if len(rows) else []


def _cell(column: Column, row: int) -> str:
    value = column.value(row)
    if value is None:
        return _MISSING
    return value if isinstance(value, str) else print_value(value, column.attribute)
