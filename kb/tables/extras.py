"""Reads the columns that describe rows and are not learned from: their weights, groups, times and counts."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kb.engine.table import MISSING, Array, Codes, Column, Examples, Floats
from kb.grammar.messages import KbError, option, phrase
from kb.grammar.model import Attribute, Kind
from kb.grammar.times import DAY
from kb.learners.rows.sampling import row_keys
from kb.tables.cells.readers import column_reader, typed_kind
from kb.tables.cells.spelling import Categories, StrayWords, drop_zero_decimals
from kb.tables.cells.untyped import Cells, CellSample, encode, is_textual
from kb.tables.formats.source import Block, Source
from kb.tables.options import ReadOptions
from kb.wording import counted, shown

Weight: TypeAlias = str | Sequence[float] | NDArray[Any] | None
"""The name of a column of weights, or one weight for each row of the table."""
Count: TypeAlias = str | Literal[1] | None
"""The name of a column that says how many cases each row stands for, or 1 to say that each is one."""

_MOST_DISTINCT = 0.75
"""In a summary, the rows' attributes repeat so often that at most this share of them are distinct."""
_BAD_WEIGHT = "is no weight. Every row needs a finite number that is 0 or more"
_BAD_COUNT = "is no count. Every row needs a whole number that is 0 or more"
_LARGEST_WEIGHT = 1e100
"""Larger weights are scaled down together, so that their squares cannot overflow."""
_MOST_CASES = 2.0**53
MOST_PIECES = 200_000
"""As many rows as a learner would sample from the long table that a summary stands for."""


class Extras(NamedTuple):
    """As in `Examples`, for every row of a table. The weights do not yet include the counts."""

    weights: Floats | None
    groups: Codes | None
    times: Floats | None
    counts: Floats | None

    def of_rows(self, rows: Array) -> tuple[Array, "Extras"]:
        """The rows to use in place of these, and their extras.

        A row with a count is split into pieces that folds can be dealt from. Each piece is one case, unless
        that would make over MOST_PIECES. So time and memory do not grow with the counts.
        """
        counts = None
        if self.counts is not None:
            cases, room = self.counts[rows], max(MOST_PIECES - len(rows), MOST_PIECES // 2)
            share = 1.0 if cases.sum() <= MOST_PIECES else room / cases.sum()
            pieces = np.ceil(cases * share).astype(np.intp)
            sizes, left_over = (each.repeat(pieces) for each in np.divmod(cases, pieces.clip(1)))
            places = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
            rows, counts = rows.repeat(pieces), sizes + (places < left_over)
        arrays: tuple[Any, ...] = self.weights, self.groups, self.times
        weights, groups, times = (None if each is None else each[rows] for each in arrays)
        if counts is not None and counts.max(initial=1) > 1:
            weights = counts if weights is None else weights * counts
        return rows, Extras(weights, groups, times, counts)


class ExtraColumns:
    """Finds the columns that the options name. `names` has the table's own name for each, by option."""

    def __init__(
        self, source: Source, weight: Weight, group: str | None, time: str | None, count: Count
    ) -> None:
        self._source, self._weights = source, None if isinstance(weight, str) else weight
        named = {"weight": weight if isinstance(weight, str) else None, "group": group, "time": time}
        self._are_single = str(count) == "1" and source.lookup.find("1") is None
        named["count"] = None if self._are_single or count is None else str(count)
        self.names = {
            keyword: source.find_all([str(name)], "for " + option(keyword))[0]
            for keyword, name in named.items()
            if name is not None
        }

    def refuse_target(self, name: str) -> None:
        for keyword, own in self.names.items():
            if own == name:
                raise KbError("bad-option", option(keyword) + " names the target, and needs another column")

    def read(self, block: Block, is_used: Array, options: ReadOptions) -> Extras:
        """Reads a whole table. Only the rows where `is_used` is true must have good values."""
        return Extras(
            self._read_weights(block, is_used, options),
            self._read_groups(block, is_used, options) if "group" in self.names else None,
            self._read_times(block, is_used, options) if "time" in self.names else None,
            self._read_counts(block, is_used, options) if "count" in self.names else None,
        )

    def require_exposures(
        self, name: str, cells: Cells, exposures: Floats, amounts: Floats, rows: Array
    ) -> None:
        """Refuses any of these rows that has no time at risk, unless nothing happened in no time."""
        is_fine = np.isfinite(exposures) & ((exposures > 0) | ((exposures == 0) & (amounts == 0)))
        if (is_bad := ~is_fine & np.isin(np.arange(len(amounts)), rows)).any():
            why = "is no time at risk. Every row needs a number above 0, or 0 if its amount is 0 too"
            raise self._error("exposure", cells, is_bad, why, name)

    def refuse_likely_counts(self, examples: Examples) -> None:
        """Asks what whole weights mean, if rows often share their attributes but never their class too."""
        weights, rows = examples.weights, examples.row_count
        if "weight" not in self.names or "count" in self.names or self._are_single or weights is None:
            return
        if not examples.target.classes or (weights % 1).any() or weights.min() == weights.max():
            return
        keys = row_keys(examples)
        distinct, with_class = len(np.unique(keys)), len(np.unique(keys + examples.labels.astype(np.uint64)))
        if with_class == rows and distinct <= _MOST_DISTINCT * rows:
            name = self.names["weight"]
            fault = f"{self._source.label} looks like a summary: no row repeats, and {shown(name)} is whole. "
            as_cases = "If a row stands for so many cases, pass " + option("count", name) + " instead. "
            raise KbError(
                "weight-or-count",
                fault + as_cases + "If it is one case of that weight, add " + option("count", 1),
            )

    def _read_counts(self, block: Block, is_used: Array, options: ReadOptions) -> Floats:
        cells = block.cells[self.names["count"]]
        counts = np.where(is_used, self._read_quantities("count", "number", cells, options).values, 0.0)
        if (is_bad := ~((counts >= 0) & (counts == np.floor(counts)) & np.isfinite(counts))).any():
            raise self._error("count", cells, is_bad, _BAD_COUNT)
        if is_used.any() and not 0 < counts.clip(max=_MOST_CASES).sum() < _MOST_CASES:
            raise KbError("bad-count", f"{self._source.label}: the counts must add up to between 1 and 9e15")
        return counts

    def _read_weights(self, block: Block, is_used: Array, options: ReadOptions) -> Floats | None:
        source, name = self._source, self.names.get("weight")
        if name is not None:
            weights = self._read_quantities("weight", "number", block.cells[name], options).values
        elif self._weights is not None:
            weights = _as_weights(self._weights, block.row_count)
        elif source.weights is not None:
            weights = source.weights
        else:
            return None
        if (is_bad := is_used & ~(np.isfinite(weights) & (weights >= 0))).any():
            if name is not None:
                raise self._error("weight", block.cells[name], is_bad, _BAD_WEIGHT)
            row = int(is_bad.argmax())
            raise KbError("bad-weight", f"{source.place(row)}: {weights[row]:g} {_BAD_WEIGHT}")
        if is_used.any() and not weights[is_used].any():
            raise KbError("bad-weight", f"{source.label}: every weight is 0, so no row counts")
        weights = np.where(is_used, weights, 0.0)
        return weights / weights.max() if weights.max(initial=0) > _LARGEST_WEIGHT else weights

    def _read_groups(self, block: Block, is_used: Array, options: ReadOptions) -> Codes:
        cells = block.cells[self.names["group"]]
        coded = encode(cells)
        names = map(Categories((), options).read, coded.texts)
        groups = coded.renamed([name and drop_zero_decimals(name) for name in names]).codes
        if (is_bad := is_used & (groups == MISSING)).any():
            raise self._error("group", cells, is_bad, "is missing, and every row needs its group")
        return groups.astype(np.int32)

    def _read_times(self, block: Block, is_used: Array, options: ReadOptions) -> Floats:
        name = self.names["time"]
        cells = block.cells[name]
        kind = CellSample(encode(cells), options).kind if is_textual(cells) else typed_kind(cells)
        column = self._read_quantities("time", kind, cells, options)
        times = column.values
        if column.zones is not None:
            if (is_bad := is_used & column.known() & np.isnan(column.zones)).any():
                raise self._error("time", cells, is_bad, "names no zone, as others do, so it has no order")
            times = (np.rint(times * DAY) - column.zones) / DAY
        if (is_bad := is_used & ~np.isfinite(times)).any():
            raise self._error("time", cells, is_bad, "is no time, and every row needs one to be put in order")
        return times.copy()

    def _read_quantities(self, keyword: str, kind: Kind, cells: Cells, options: ReadOptions) -> Column:
        name = self.names[keyword]
        try:
            return column_reader(self._source, name, Attribute(name, kind), options).column(cells)
        except StrayWords as fault:
            raise KbError(f"bad-{keyword}", phrase(fault.first) + " (" + option(keyword) + ")") from None

    def _error(self, keyword: str, cells: Cells, is_bad: Array, why: str, name: str = "") -> KbError:
        row, coded = int(is_bad.argmax()), encode(cells)
        text = "" if coded.codes[row] == MISSING else coded.texts[coded.codes[row]]
        return self._source.cell_error(
            f"bad-{keyword}", row, name or self.names[keyword], text, f"{why} (" + option(keyword) + ")"
        )


def _as_weights(given: Any, row_count: int) -> Floats:
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise KbError("bad-weight", option("weight") + " takes a column's name, or numbers") from None
    if weights.shape != (row_count,):
        sizes = f" has {counted(weights.size, 'number')}, but the table has {counted(row_count, 'row')}"
        raise KbError("bad-weight", option("weight") + sizes + "; give a flat array with one for each")
    return weights
