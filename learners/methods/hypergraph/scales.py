"""Each attribute's ladder of nested scales."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.grammar.messages import KbError
from kb.grammar.model import Scale
from kb.learners.reducts import Flags, Rows
from kb.learners.search.bins import MISSING_BIN, Binned
from kb.learners.writing.rounding import cut_between

FINEST_BANDS = 32
PAPER_LEVELS = 10
APART = 1e9
"""Positions of different categories, or of a missing and a known value, are at least about this far apart."""


@dataclass(frozen=True, eq=False)
class Ladder:
    """An attribute's nested scales, from the coarsest at level 1 to the raw values at the top level.

    `cells` gives each row's cell in the finest partition, whose last cell is for missing values. `groups` is
    (levels below the top, cells) and gives each cell's group. `sizes` counts each level's groups with rows.
    """

    column: Column
    cells: Array
    groups: Array
    sizes: tuple[int, ...]
    write_scale: Callable[[int], Scale]

    @property
    def top(self) -> int:
        return len(self.sizes)

    def scale(self, level: int) -> Scale | None:
        return None if level == self.top else self.write_scale(level - 1)

    def values(self, level: int, rows: Rows | slice) -> Floats:
        """One number a row. Two are equal, or both NaN, exactly where the level puts rows in one group."""
        if level == self.top:
            return self.column.values[rows].astype(np.float64, copy=False)
        values: Floats = self.groups[level - 1].astype(np.float64).take(self.cells[rows])
        return values

    def separates(self, pairs: Rows) -> Flags:
        """For each level and pair of rows, whether their values differ."""
        groups, raw = self.groups[:, self.cells[pairs]], self.column.values[pairs]
        both_missing = np.isnan(raw).all(axis=0)
        return np.vstack([groups[:, 0] != groups[:, 1], (raw[0] != raw[1]) & ~both_missing])

    def gaps(self, pairs: Rows) -> Floats:
        """How far apart each pair of rows is at each level. A value at a scale is its group's mean."""
        if self.column.is_category:
            return np.where(self.separates(pairs), APART, 0.0)
        totals = np.bincount(self.cells, self.positions(slice(None)), self.groups.shape[1])
        counts = np.bincount(self.cells, minlength=self.groups.shape[1])
        means = [
            (np.bincount(each, totals) / np.bincount(each, counts).clip(1))[each] for each in self.groups
        ]
        places = np.array([*(each[self.cells[pairs]] for each in means), self.positions(pairs)])
        gaps: Floats = np.abs(places[:, 0] - places[:, 1])
        return gaps

    def positions(self, rows: Rows | slice) -> Floats:
        """Raw values in standard deviations from the mean."""
        values = self.column.values[rows]
        if self.column.is_category:
            return values * APART
        unit, mean, deviation = self._spread
        return np.where(np.isnan(values), APART, (values / unit - mean) / deviation)

    @cached_property
    def _spread(self) -> tuple[float, float, float]:
        """A unit that keeps squares from overflowing, and the mean and standard deviation in that unit."""
        known = self.column.values[self.column.known()]
        if not len(known):
            return 1.0, 0.0, 1.0
        unit = float(max(-known.min(), known.max())) or 1.0
        known /= unit
        return unit, float(known.mean()), float(known.std()) or 1.0


def build_ladder(column: Column, declared: Sequence[Scale], automatic: str | None) -> Ladder:
    """A column's ladder: its declared scales, or else any `automatic` kind, and then its raw values."""
    if column.is_category:
        return _declared_ladder(column, declared, *_category_cells(column, declared))
    if declared or not automatic:
        return _declared_ladder(column, declared, *_interval_cells(column, declared))
    return _automatic_ladder(column, _merged_neighbours if automatic == "paper" else _bands)


def _category_cells(column: Column, scales: Sequence[Scale]) -> tuple[Array, list[Array]]:
    """Each row's cell, and each scale's group for each cell. An unnamed category is a group of its own."""
    categories = column.attribute.categories
    groups = []
    for scale in scales:
        named = {name: group for group, (_, names) in enumerate(scale.groups) for name in names}
        alone = len(scale.groups)
        own = [named.get(name, alone + code) for code, name in enumerate(categories)]
        groups.append(np.array([*own, alone + len(categories)]))
    return np.where(column.values == MISSING, len(categories), column.values), groups


def _interval_cells(column: Column, scales: Sequence[Scale]) -> tuple[Array, list[Array]]:
    cuts = np.array(sorted({cut for scale in scales for cut in scale.cuts}), np.float64)
    return _cells(column, cuts), [_cell_groups(cuts, np.array(scale.cuts)) for scale in scales]


def _cell_groups(cuts: Floats, coarser: Floats) -> Array:
    return np.append(np.searchsorted(coarser, np.append(cuts, np.inf)), len(coarser) + 1)


def _declared_ladder(column: Column, scales: Sequence[Scale], cells: Array, groups: list[Array]) -> Ladder:
    seen = np.flatnonzero(np.bincount(cells))
    sizes = [len(np.unique(each[seen])) for each in groups]
    order = sorted(range(len(scales)), key=sizes.__getitem__)
    for coarse, fine in pairwise(order):
        if np.unique([groups[coarse][seen], groups[fine][seen]], axis=1).shape[1] > sizes[fine]:
            raise KbError(
                "scales-cross",
                f"the scales `{scales[coarse].word}` and `{scales[fine].word}` of `{column.name}` cross. "
                "Each group of the finer must lie inside one of the coarser; change or remove a `scale` line",
            )
    ordered = np.array(groups)[order] if scales else np.empty((0, cells.max() + 1), np.int64)
    distinct = len(seen) if column.is_category else len(np.unique_counts(column.values).values)
    return Ladder(column, cells, ordered, (*sorted(sizes), distinct), lambda index: scales[order[index]])


def _automatic_ladder(column: Column, find_levels: Callable[[Array], dict[str, Array]]) -> Ladder:
    """A ladder whose cuts lie in gaps between values.

    `find_levels` takes the rows of each distinct value. It returns the scales by name, coarsest first, each
    as the index of the last value below each cut. A scale that repeats another or the raw values is dropped.
    """
    distinct, counts = np.unique_counts(column.values[column.known()])
    words, levels = [], [np.empty(0, np.intp)]
    for word, ends in find_levels(counts).items():
        if len(levels[-1]) < len(ends) < len(distinct) - 1:
            words.append(word)
            levels.append(ends)
    cuts, levels = distinct[levels[-1]], levels[1:]
    groups = np.array([_cell_groups(cuts, distinct[each]) for each in levels], np.int64)
    has_missing = int(counts.sum() < len(column.values))
    sizes = (*(len(each) + 1 + has_missing for each in levels), len(distinct) + has_missing)
    gaps = [(distinct[each], distinct[each + 1]) for each in levels]

    def write_scale(index: int) -> Scale:
        below, above = (side.tolist() for side in gaps[index])
        written = map(cut_between, below, above) if column.attribute.kind == "number" else below
        return Scale(column.name, words[index], tuple(written))

    return Ladder(column, _cells(column, cuts), groups.reshape(-1, len(cuts) + 2), sizes, write_scale)


def _cells(column: Column, cuts: Floats) -> Array:
    """Each row's interval between the cuts, or one more for a missing value. A kernel bins few cuts."""
    if not 0 < len(cuts) < MISSING_BIN:
        return np.searchsorted(np.append(cuts, np.inf), column.values).astype(np.int32)
    finest = {column.name: Scale(column.name, "", tuple(cuts.tolist()))}
    (bins,) = Binned(Table((column,), len(column.values)), finest).by_column
    cells: Array = np.minimum(bins, len(cuts) + 1)
    return cells


def _bands(counts: Array) -> dict[str, Array]:
    """Scales of 2, 4, 8, 16 and 32 bands. Each cut lies in the gap nearest its quantile."""
    ends = _nearest_gaps(np.cumsum(counts)[:-1], counts.sum() * np.arange(1, FINEST_BANDS) / FINEST_BANDS)
    levels = (np.unique(ends[step - 1 :: step]) for step in (16, 8, 4, 2, 1))
    return {f"bands{len(each) + 1}": each for each in levels}


def _merged_neighbours(counts: Array) -> dict[str, Array]:
    """The paper's levels 10 to 2, where level t cuts the sorted rows after every t of them.

    Each cut moves to the nearest cut of the level before, so that equal values stay together and levels nest.
    """
    below = np.cumsum(counts)[:-1]
    ends, levels = np.arange(len(below)), {}
    for size in range(2, PAPER_LEVELS + 1):
        ends = ends[np.unique(_nearest_gaps(below[ends], np.arange(size, counts.sum(), size)))]
        levels[f"level{size}"] = ends
    return dict(reversed(levels.items()))


def _nearest_gaps(below: Array, wanted: Array) -> Array:
    """For each `wanted` number of rows, the index of the gap that has the nearest number `below` it."""
    return np.searchsorted((below[:-1] + below[1:]) / 2, wanted if len(below) else [])
