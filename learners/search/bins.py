"""Columns cut into at most 63 bins and one for missing values, and the tests that pick bins."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, reduce
from itertools import permutations
from typing import NamedTuple, cast

import numpy as np

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.jit import kernel
from kb.engine.lanes import LANES, load, popcount
from kb.engine.table import Array, Column, Floats, Table
from kb.engine.threads import map_threads
from kb.grammar.conditions import Compare, Condition, In, IsMissing, all_of
from kb.grammar.model import Attribute, Scale, Target
from kb.learners.writing.rounding import cut_between, instant_between

BINS = 64
MISSING_BIN = BINS - 1
COLUMN = np.dtype(
    [(name, np.int64) for name in ("size", "has_rest", "codes")]
    + [(name, np.float64, BINS) for name in ("typical", "log_choices")]
)
"""What the search knows of a column: its bins, the share of its typical values in each, and the log of the
number of tests on it that name so many values."""
_FEW_VALUES = 12
"""In a column with at most this many whole numbers, each may be a code."""
_SHORT_SCALE = 20
"""Up to this many values, the commonest are only the middle of a scale, so just negatives may be codes."""
_SPIKE_SHARE, _SPIKE_FACTOR = 0.02, 4
"""Past that, a whole number may be a code with this share of the rows, and this many times the median."""
_DISTINCT_CUTS = 10
"""Neighbouring cuts pick nearly the same rows, so a column offers about this many different ones at most."""
_MOST_PAGES, _LEAST_PAGE_ROWS = 16, 10
"""A column of many categories is searched as up to this many columns. Later ones name values this common."""
_FEW_CATEGORIES = 15
_MASK_CACHE_WORDS = 1 << 23
"""The cache of tests' masks is emptied when it passes this size, which is 64 MB."""


class BinSide(IntEnum):
    """The kinds of test. As flags, they say which kinds a search may use on a column."""

    ABOVE = 1
    BELOW = 2
    AMONG = 4
    MISSING = 8
    KNOWN = 16
    EQUAL = 32


class Test(NamedTuple):
    """A test on one column. `bins` has a bit for each bin that passes.

    A number test is decided by its `threshold` instead, and is soft if it is `fully` true only further on.
    """

    column: int
    side: int
    bins: int
    threshold: float = 0.0
    fully: float | None = None


Conjunction = tuple[Test, ...]


@dataclass(frozen=True, eq=False)
class NumberBins:
    """Bin i holds the values up to `tops[i]`. `nexts[i]` is the next value seen, or None for given cuts.

    `codes` has the value of each bin that a test may pick by `=`. If `timed`, some value has a time of day.
    """

    tops: Floats
    nexts: Floats | None
    distinct: int
    codes: dict[int, float] = field(default_factory=dict)
    timed: bool = False
    _cuts: dict[int, float] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.tops) + 1

    def cut(self, index: int) -> float:
        if index not in self._cuts:
            top = float(self.tops[index])
            self._cuts[index] = top if self.nexts is None else self.between(top, float(self.nexts[index]))
        return self._cuts[index]

    def between(self, below: float, above: float) -> float:
        """A readable threshold that `below` does not exceed and `above` does.

        Among times it lies just before a round instant, and is written with `>=` or `<`. Only those two mean
        the same however finely the instant is written.
        """
        if self.timed:
            return math.nextafter(instant_between(below, above), -math.inf)
        return cut_between(below, above)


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

    A column with an entry in `scales` is tested only at that scale's cuts or groups. One with too many
    categories for its bins appears again at the end of `columns`, to name the rarer ones.

    Without `negations`, no test is written with `!=` or `not in`. A search finds only rules that hold on
    `min_rows` of its rows. If `neutral`, it counts a missing value as the attribute's typical values.
    If it `pools_rare` values, no test names one of many categories unless that has ten rows.
    """

    def __init__(
        self,
        table: Table,
        scales: Mapping[str, Scale] | None = None,
        negations: bool = True,
        min_rows: int = 1,
        neutral: bool = False,
        pools_rare: bool = False,
    ) -> None:
        self.table, self.negations, self._neutral = table, negations, neutral
        self.min_rows = min_rows if min_rows > 1 else 0
        pages = map_threads(
            lambda column: _bin(column, (scales or {}).get(column.name), pools_rare), table.columns
        )
        made = [(column, *own[0]) for column, own in zip(table.columns, pages, strict=True)]
        made += [
            (column, *page) for column, own in zip(table.columns, pages, strict=True) for page in own[1:]
        ]
        self.columns = [column for column, _, _ in made]
        self.views = [view for _, view, _ in made]
        self.by_column = [bins for _, _, bins in made]
        self.by_row = np.column_stack(self.by_column) if made else np.empty((table.row_count, 0), np.uint8)
        self.has_missing = [bool((bins == MISSING_BIN).any()) for bins in self.by_column]
        self._ordered = [
            not column.is_category or (column.attribute.ordered and column.name not in (scales or {}))
            for column in self.columns
        ]
        self._masks: dict[Test, Array] = {}
        self._tests: dict[tuple[int, int, int], Test] = {}
        self.complexities: dict[Conjunction, tuple[float, float]] = {}

    @cached_property
    def layouts(self) -> Array:
        """A `COLUMN` record for each column."""
        layouts = np.zeros(len(self.views), COLUMN)
        for index, (layout, view) in enumerate(zip(layouts, self.views, strict=True)):
            layout["size"] = view.size
            if isinstance(view, NumberBins):
                layout["codes"] = sum(1 << own for own in view.codes)
            else:
                layout["has_rest"] = view.has_rest
            if self._ordered[index]:
                layout["log_choices"] = math.log(min(max(view.size - 1, 1), _DISTINCT_CUTS))
            else:
                sets = [math.comb(view.size, named) if view.size > 2 else 1 for named in range(view.size + 1)]
                layout["log_choices"][: len(sets)] = [math.log(count) for count in sets]
            if self._neutral and self.has_missing[index]:
                layout["typical"] = _typical_shares(self.columns[index].attribute, view)
        return layouts

    @cached_property
    def any_side(self) -> Array:
        """For each column, every kind of test that it can take, but `=` on a number."""
        sides = np.where(self._ordered, BinSide.ABOVE | BinSide.BELOW, BinSide.AMONG).astype(np.int64)
        sides[self.has_missing] |= BinSide.MISSING | BinSide.KNOWN
        return sides

    @cached_property
    def code_sides(self) -> Array:
        """`EQUAL` for each column with codes. Covering does worse with it, and finds a code by two bounds."""
        return np.where(self.layouts["codes"] != 0, int(BinSide.EQUAL), 0)

    def sides_towards(self, better: bool | None, target: Target | None = None) -> Array:
        """`any_side`, but a directed column only tests for better values, for worse ones, or (None) not.

        Given the `target`, the better values are those that favour its later classes.
        """
        sides = self.any_side.copy()
        for index, attribute in enumerate(column.attribute for column in self.columns):
            if attribute.better:
                higher = attribute.direction(target) > 0 if target else attribute.better == "higher"
                sides[index] &= 0 if better is None else BinSide.ABOVE if higher == better else BinSide.BELOW
        return sides

    def test(self, column: int, side: int, bins: int) -> Test:
        key = column, side, bins
        return self._tests.get(key) or self._tests.setdefault(key, self._new_test(*key))

    def _new_test(self, column: int, side: int, bins: int) -> Test:
        view = self.views[column]
        if isinstance(view, NumberBins) and side == BinSide.EQUAL:
            return Test(column, side, bins, view.codes[bins.bit_length() - 1])
        if isinstance(view, NumberBins) and side <= BinSide.BELOW:
            below = view.size - bins.bit_count() if side == BinSide.ABOVE else bins.bit_count()
            return Test(column, side, bins, view.cut(below - 1))
        return Test(column, side, bins)

    def merged(self, tests: Conjunction) -> Conjunction:
        """The tests, with one `=` in place of any two bounds that leave only a code between them."""
        for low, high in permutations(tests, 2):
            if low.column == high.column and (low.side, high.side) == (BinSide.ABOVE, BinSide.BELOW):
                view, bins = self.views[low.column], low.bins & high.bins
                if (
                    isinstance(view, NumberBins)
                    and bins.bit_count() == 1
                    and bins.bit_length() - 1 in view.codes
                ):
                    others = (test for test in tests if test not in (low, high))
                    return self.merged((*others, self.test(low.column, BinSide.EQUAL, bins)))
        return tests

    def is_threshold(self, test: Test) -> bool:
        return test.side <= BinSide.BELOW and isinstance(self.views[test.column], NumberBins)

    def mask(self, tests: Iterable[Test]) -> Array:
        """The rows, as packed bits, where the crisp form of every test holds. The array may be shared."""
        masks = [self._mask(test) for test in tests]
        return reduce(np.bitwise_and, masks) if masks else self._all_rows

    def holds(self, tests: Iterable[Test]) -> Array:
        return unpack_mask(self.mask(tests), self.table.row_count)

    def condition(self, tests: Iterable[Test]) -> Condition:
        """The tests in their order, but with both bounds on an attribute together."""
        by_column: dict[str, list[Test]] = {}
        for test in tests:
            by_column.setdefault(self.columns[test.column].name, []).append(test)
        return all_of(
            *(
                self.written(test)
                for own in by_column.values()
                for test in sorted(own, key=lambda test: test[:4])
            )
        )

    @cached_property
    def _all_rows(self) -> Array:
        return pack_mask(np.ones(self.table.row_count, bool))

    def _mask(self, test: Test) -> Array:
        mask = self._masks.get(test)
        if mask is None:
            if self.is_threshold(test):
                values = self.columns[test.column].values
                mask = pack_mask(
                    values > test.threshold if test.side == BinSide.ABOVE else values <= test.threshold
                )
            else:
                mask = np.empty_like(self._all_rows)
                _mask_bins(self.by_column[test.column], test.bins, mask)
            if len(self._masks) * len(self._all_rows) > _MASK_CACHE_WORDS:
                self._masks.clear()
            self._masks[test] = mask
        return mask

    def written(self, test: Test) -> Condition:
        column, view = self.columns[test.column], self.views[test.column]
        if test.side in (BinSide.MISSING, BinSide.KNOWN):
            return IsMissing(column.name, negated=test.side == BinSide.KNOWN)
        above = test.side == BinSide.ABOVE
        if isinstance(view, NumberBins):
            return _number_test(column.attribute, view, test)
        passes = _passing(test.bins)[view.bin_of].tolist()
        inside = [name for name, passed in zip(column.attribute.categories, passes, strict=True) if passed]
        if test.side != BinSide.AMONG:
            return Compare(column.name, ">=" if above else "<=", inside[0 if above else -1])
        outside = [
            name for name, passed in zip(column.attribute.categories, passes, strict=True) if not passed
        ]
        negated = bool(test.bins >> (view.size - 1) & 1) if view.has_rest else 0 < len(outside) < len(inside)
        negated &= self.negations
        named = outside if negated else inside
        if len(named) == 1:
            return Compare(column.name, "!=" if negated else "=", named[0])
        return In(column.name, tuple(named), negated)


def _passing(bins: int) -> Array:
    return unpack_mask(np.array([bins], np.int64), BINS)


@kernel
def _mask_bins(by_column: Array, bins: int, masks: Array) -> None:
    for word in range(len(masks)):
        own, mask = by_column[word * LANES : (word + 1) * LANES], 0
        for row in range(len(own)):
            mask |= (bins >> own[row] & 1) << row
        masks[word] = mask


def _number_test(attribute: Attribute, view: NumberBins, test: Test) -> Compare:
    name, above = attribute.name, test.side == BinSide.ABOVE
    if test.side == BinSide.EQUAL:
        return Compare(name, "=", test.threshold)
    if test.fully is not None:
        return Compare(name, ">" if above else "<", test.threshold, fully=test.fully)
    if view.timed:
        return Compare(name, ">=" if above else "<", math.nextafter(test.threshold, math.inf))
    # A test that passes only the first or the last value names it, unless that is the top of a count.
    if view.nexts is not None and len(view.tops) and not attribute.better:
        code = view.codes.get(view.size - 1 if above else 0)
        if code is not None and not above and code <= test.threshold < view.nexts[0]:
            return Compare(name, "=", code)
        if code is not None and above and view.tops[-1] <= test.threshold < code:
            return Compare(name, "=" if view.size == 2 or code > view.tops[-1] + 1 else ">=", code)
    return Compare(name, ">" if above else "<=", test.threshold)


def _typical_shares(attribute: Attribute, view: NumberBins | CategoryBins) -> Floats:
    """The share of the attribute's typical values that falls in each bin: (BINS,)."""
    shares = np.zeros(BINS)
    code_of = {name: code for code, name in enumerate(attribute.categories)}
    for value, share in attribute.typical_weights():
        if isinstance(view, NumberBins):
            shares[np.searchsorted(view.tops, cast(float, value))] += share
        elif value in code_of:
            shares[view.bin_of[code_of[value]]] += share
    return shares


def _bin(
    column: Column, scale: Scale | None, pools_rare: bool
) -> list[tuple[NumberBins | CategoryBins, Array]]:
    """A column's bins and the bin of each row, once for each time that it is searched."""
    if column.is_category:
        return [
            (groups, np.append(groups.bin_of, MISSING_BIN).astype(np.uint8).take(column.values))
            for groups in _group_categories(column, scale, pools_rare)
        ]
    view = _given_cuts(scale.cuts) if scale else _even_cuts(column)
    tops = np.full(BINS, np.inf)
    tops[: len(view.tops)] = view.tops
    bins = np.empty(len(column.values), np.uint8)
    _find_bins(column.values, tops, bins)
    return [(view, bins)]


@kernel
def _find_bins(values: Floats, tops: Floats, bins: Array) -> None:
    limits = load(tops, 0)
    for row in range(len(values)):
        bins[row] = MISSING_BIN if np.isnan(values[row]) else popcount(limits < values[row])


def _given_cuts(cuts: Sequence[float]) -> NumberBins:
    kept = np.array(cuts, np.float64)[_even_ends(np.ones(len(cuts) + 1))]
    return NumberBins(kept, None, len(kept) + 1)


def _even_cuts(column: Column) -> NumberBins:
    """Bins of about equal size, where each number that may be a code has one to itself."""
    distinct, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    is_whole, is_number = distinct == np.floor(distinct), column.attribute.kind == "number"
    is_code = is_whole & is_number
    if len(distinct) > _FEW_VALUES or not is_code.all():
        is_code &= counts >= _SPIKE_SHARE * counts.sum()
        if len(distinct) <= _SHORT_SCALE:
            is_code &= distinct < 0
        elif is_code.any():
            is_code &= counts >= _SPIKE_FACTOR * np.median(counts)
    places = np.flatnonzero(is_code)[:_FEW_VALUES]
    for_codes = 2 * len(places) if len(counts) > MISSING_BIN else 0
    ends = _even_ends(counts, MISSING_BIN - for_codes)
    if for_codes:
        ends = np.union1d(ends, np.clip([*places, *(places - 1)], 0, len(counts) - 2))
    codes = dict(zip(np.searchsorted(ends, places).tolist(), distinct[places].tolist(), strict=True))
    timed = column.attribute.kind == "time" or not (is_number or is_whole.all())
    return NumberBins(distinct[ends], distinct[ends + 1], len(distinct), codes, timed)


def _even_ends(counts: Array, bins: int = MISSING_BIN) -> Array:
    """Splits items with these counts into bins of about equal size, and gives the index before each cut.

    A very common item takes one bin, not its share of them.
    """
    if len(counts) <= bins:
        return np.arange(len(counts) - 1)
    sizes = counts.astype(np.float64)
    for _ in range(4):
        sizes = np.minimum(counts, sizes.sum() / bins)
    running = np.cumsum(sizes)
    ends = np.unique(np.searchsorted(running, running[-1] * np.arange(1, bins) / bins))
    return ends[ends < len(counts) - 1]


def group_numbers(categories: Sequence[str], scale: Scale) -> list[int]:
    """Each category's group at a scale. One that the scale does not name is a group of its own."""
    named = {name: group for group, (_, names) in enumerate(scale.groups) for name in names}
    return [named.get(name, len(scale.groups) + code) for code, name in enumerate(categories)]


def _group_categories(column: Column, scale: Scale | None, pools_rare: bool) -> list[CategoryBins]:
    categories = column.attribute.categories
    counts = np.bincount(column.values + 1, minlength=len(categories) + 1)[1:]
    group_of = np.arange(len(categories))
    if scale:
        group_of = np.unique(group_numbers(categories, scale), return_inverse=True)[1]
    elif column.attribute.ordered:
        return [CategoryBins(np.searchsorted(_even_ends(counts + 1), group_of))]
    sizes = np.bincount(group_of, counts)
    pools_rare &= bool(np.count_nonzero(sizes) > _FEW_CATEGORIES and sizes.min() < _LEAST_PAGE_ROWS)
    if len(sizes) <= MISSING_BIN and not pools_rare:
        return [CategoryBins(group_of)]
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    rest = MISSING_BIN - 1
    common = 0 if scale else min(int((sizes >= _LEAST_PAGE_ROWS).sum()), _MOST_PAGES * rest)
    pages = []
    for first in range(0, max(common, 1), rest):
        size = min(rest, common - first) if first or pools_rare else rest
        place = np.where((first <= rank) & (rank < first + size), rank - first, size)
        pages.append(CategoryBins(place[group_of], has_rest=True))
    return pages
