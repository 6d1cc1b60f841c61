"""Reads the columns that describe rows and are not learned from: their weights, groups and times."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kb.engine.table import MISSING, Array, Codes, Column, Floats
from kb.grammar.messages import KbError, option, phrase
from kb.grammar.model import Attribute, Kind
from kb.grammar.times import DAY
from kb.tables.cells.readers import column_reader, typed_kind
from kb.tables.cells.spelling import Categories, StrayWords, drop_zero_decimals
from kb.tables.cells.untyped import Cells, CellSample, encode, is_textual
from kb.tables.formats.source import Block, Source
from kb.tables.options import ReadOptions
from kb.wording import counted

Weight: TypeAlias = str | Sequence[float] | NDArray[Any] | None
"""The name of a column of weights, or one weight for each row of the table."""

_BAD_WEIGHT = "is no weight. Every row needs a finite number that is 0 or more"


class Extras(NamedTuple):
    """The `weights`, `groups` and `times` of `Examples`, for every row of a table."""

    weights: Floats | None
    groups: Codes | None
    times: Floats | None


class ExtraColumns:
    """Finds the columns that the options name. `names` has the table's own name for each, by option."""

    def __init__(self, source: Source, weight: Weight, group: str | None, time: str | None) -> None:
        self._source, self._weights = source, None if isinstance(weight, str) else weight
        named = {"weight": weight if isinstance(weight, str) else None, "group": group, "time": time}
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
        )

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
        return np.where(is_used, weights, 0.0)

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

    def _error(self, keyword: str, cells: Cells, is_bad: Array, why: str) -> KbError:
        row, coded = int(is_bad.argmax()), encode(cells)
        text = "" if coded.codes[row] == MISSING else coded.texts[coded.codes[row]]
        return self._source.cell_error(
            f"bad-{keyword}", row, self.names[keyword], text, f"{why} (" + option(keyword) + ")"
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
