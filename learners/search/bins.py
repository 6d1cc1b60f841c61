"""Columns cut into at most 63 bins and one for missing values, and the tests that pick bins."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.jit import kernel
from kb.engine.lanes import load, popcount
from kb.engine.table import Array, Column, Floats, Table
from kb.engine.threads import map_threads
from kb.grammar.conditions import Compare, Condition, In, IsMissing, all_of
from kb.grammar.model import Scale
from kb.learners.shared.rounding import cut_between

BINS = 64
MISSING_BIN = BINS - 1
_MASK_CACHE_WORDS = 1 << 23
"""The cache of tests' masks is emptied when it passes this size, which is 64 MB."""


class BinSide(IntEnum):
    """The kinds of test. As flags, they say which kinds a search may use on a column."""

    ABOVE = 1
    BELOW = 2
    AMONG = 4
    MISSING = 8
    KNOWN = 16


class Test(NamedTuple):
    """A test on one column. `bins` has a bit for each bin that passes.

    A number test is decided by its `threshold` instead, and is soft if it has a `width`.
    """

    column: int
    side: int
    bins: int
    threshold: float = 0.0
    width: float = 0.0


Conjunction = tuple[Test, ...]


@dataclass(frozen=True, eq=False)
class NumberBins:
    """Bin i holds the values up to `tops[i]`. `nexts[i]` is the next value seen, or None for given cuts."""

    tops: Floats
    nexts: Floats | None
    distinct: int
    _cuts: dict[int, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.tops) + 1

    def cut(self, index: int) -> float:
        if index not in self._cuts:
            top = float(self.tops[index])
            self._cuts[index] = top if self.nexts is None else cut_between(top, float(self.nexts[index]))
        return self._cuts[index]


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """The bin of each category. With `has_rest`, the last bin pools those too rare to name."""

    bin_of: Array
    has_rest: bool = False

    @property
    def size(self) -> int:
        return int(self.bin_of.max(initial=0)) + 1


class Binned:
    """A table as bin numbers: `by_row` is (rows, columns), and `views` says what each column's bins hold.

    A column with an entry in `scales` is tested only at that scale's cuts or groups.
    """

    def __init__(self, table: Table, scales: Mapping[str, Scale] | None = None) -> None:
        self.table = table
        made = map_threads(lambda column: _bin(column, (scales or {}).get(column.name)), table.columns)
        self.views = [view for view, _ in made]
        self.by_column = [bins for _, bins in made]
        self.by_row = np.column_stack(self.by_column) if made else np.empty((table.row_count, 0), np.uint8)
        self.sizes = np.array([view.size for view in self.views], np.int64)
        self.rests = np.array([isinstance(view, CategoryBins) and view.has_rest for view in self.views], bool)
        self._ordered = [
            not column.is_category or (column.attribute.ordered and column.name not in (scales or {}))
            for column in table.columns
        ]
        self._masks: dict[Test, Array] = {}

    @cached_property
    def any_side(self) -> Array:
        """For each column, every kind of test that it can take."""
        sides = [BinSide.ABOVE | BinSide.BELOW if ordered else BinSide.AMONG for ordered in self._ordered]
        gaps = [BinSide.MISSING | BinSide.KNOWN if MISSING_BIN in bins else 0 for bins in self.by_column]
        return np.array(sides, np.int64) | np.array(gaps, np.int64)

    def sides_towards(self, better: bool | None) -> Array:
        """`any_side`, but a directed column only tests for better values, for worse ones, or (None) not."""
        sides = self.any_side.copy()
        for index, column in enumerate(self.table.columns):
            if column.attribute.better:
                rising = (column.attribute.better == "higher") == better
                sides[index] &= 0 if better is None else BinSide.ABOVE if rising else BinSide.BELOW
        return sides

    def test(self, column: int, side: int, bins: int) -> Test:
        view = self.views[column]
        if isinstance(view, NumberBins) and side <= BinSide.BELOW:
            below = view.size - bins.bit_count() if side == BinSide.ABOVE else bins.bit_count()
            return Test(column, side, bins, view.cut(below - 1))
        return Test(column, side, bins)

    def is_threshold(self, test: Test) -> bool:
        return test.side <= BinSide.BELOW and isinstance(self.views[test.column], NumberBins)

    def mask(self, tests: Iterable[Test]) -> Array:
        """The rows, as packed bits, where the crisp form of every test holds."""
        masks: Array = reduce(np.bitwise_and, map(self._mask, tests), self._all_rows)
        return masks

    def holds(self, tests: Iterable[Test]) -> Array:
        return unpack_mask(self.mask(tests), self.table.row_count)

    def condition(self, tests: Iterable[Test]) -> Condition:
        """The tests in their order, but with both bounds on an attribute together."""
        by_column: dict[int, list[Test]] = {}
        for test in tests:
            by_column.setdefault(test.column, []).append(test)
        return all_of(*(self._write(test) for own in by_column.values() for test in sorted(own)))

    @cached_property
    def _all_rows(self) -> Array:
        return pack_mask(np.ones(self.table.row_count, bool))

    def _mask(self, test: Test) -> Array:
        mask = self._masks.get(test)
        if mask is None:
            if self.is_threshold(test):
                values = self.table.columns[test.column].values
                holds = values > test.threshold if test.side == BinSide.ABOVE else values <= test.threshold
            else:
                holds = _passing(test.bins).take(self.by_column[test.column])
            if len(self._masks) * len(self._all_rows) > _MASK_CACHE_WORDS:
                self._masks.clear()
            mask = self._masks[test] = pack_mask(holds)
        return mask

    def _write(self, test: Test) -> Condition:
        column, view = self.table.columns[test.column], self.views[test.column]
        if test.side in (BinSide.MISSING, BinSide.KNOWN):
            return IsMissing(column.name, negated=test.side == BinSide.KNOWN)
        above = test.side == BinSide.ABOVE
        if isinstance(view, NumberBins):
            if test.width:
                return Compare(column.name, ">" if above else "<", test.threshold, test.width)
            return Compare(column.name, ">" if above else "<=", test.threshold)
        passes = _passing(test.bins)[view.bin_of].tolist()
        inside = [name for name, passed in zip(column.attribute.categories, passes, strict=True) if passed]
        if test.side != BinSide.AMONG:
            return Compare(column.name, ">=" if above else "<=", inside[0 if above else -1])
        outside = [
            name for name, passed in zip(column.attribute.categories, passes, strict=True) if not passed
        ]
        negated = bool(test.bins >> (view.size - 1) & 1) if view.has_rest else 0 < len(outside) < len(inside)
        named = outside if negated else inside
        if len(named) == 1:
            return Compare(column.name, "!=" if negated else "=", named[0])
        return In(column.name, tuple(named), negated)


def _passing(bins: int) -> Array:
    return unpack_mask(np.array([bins], np.int64), BINS)


def _bin(column: Column, scale: Scale | None) -> tuple[NumberBins | CategoryBins, Array]:
    """A column's bins, and the bin of each row."""
    if column.is_category:
        groups = _group_categories(column, scale)
        return groups, np.append(groups.bin_of, MISSING_BIN).astype(np.uint8).take(column.values)
    view = _given_cuts(scale.cuts) if scale else _even_cuts(column.values)
    tops = np.full(BINS, np.inf)
    tops[: len(view.tops)] = view.tops
    bins = np.empty(len(column.values), np.uint8)
    _find_bins(column.values, tops, bins)
    return view, bins


@kernel
def _find_bins(values: Floats, tops: Floats, bins: Array) -> None:
    limits = load(tops, 0)
    for row in range(len(values)):
        bins[row] = MISSING_BIN if np.isnan(values[row]) else popcount(limits < values[row])


def _given_cuts(cuts: Sequence[float]) -> NumberBins:
    kept = np.array(cuts, np.float64)[_even_ends(np.ones(len(cuts) + 1))]
    return NumberBins(kept, None, len(kept) + 1)


def _even_cuts(values: Floats) -> NumberBins:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = _even_ends(counts)
    return NumberBins(distinct[ends], distinct[ends + 1], len(distinct))


def _even_ends(counts: Array) -> Array:
    """Splits items with these counts into bins of about equal size, and gives the index before each cut.

    A very common item takes one bin, not its share of them.
    """
    if len(counts) <= MISSING_BIN:
        return np.arange(len(counts) - 1)
    sizes = counts.astype(np.float64)
    for _ in range(4):
        sizes = np.minimum(counts, sizes.sum() / MISSING_BIN)
    running = np.cumsum(sizes)
    ends = np.unique(np.searchsorted(running, running[-1] * np.arange(1, MISSING_BIN) / MISSING_BIN))
    return ends[ends < len(counts) - 1]


def _group_categories(column: Column, scale: Scale | None) -> CategoryBins:
    categories = column.attribute.categories
    counts = np.bincount(column.values + 1, minlength=len(categories) + 1)[1:]
    group_of = np.arange(len(categories))
    if scale:
        named = {name: group for group, (_, names) in enumerate(scale.groups) for name in names}
        groups = [named.get(name, len(scale.groups) + code) for code, name in enumerate(categories)]
        group_of = np.unique(groups, return_inverse=True)[1]
    elif column.attribute.ordered:
        return CategoryBins(np.searchsorted(_even_ends(counts + 1), group_of))
    sizes = np.bincount(group_of, counts)
    if len(sizes) <= MISSING_BIN:
        return CategoryBins(group_of)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return CategoryBins(np.minimum(rank, MISSING_BIN - 1)[group_of], has_rest=True)
