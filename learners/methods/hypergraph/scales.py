"""Each attribute's ladder of nested scales, and the granules: the rows that some scales cannot tell apart.

Rows are grouped by a 64-bit hash of their values, in linear time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import MISSING, Array, Codes, Column, Floats, Table
from kb.engine.threads import map_threads, thread_count
from kb.grammar.messages import KbError
from kb.grammar.model import Scale
from kb.learners.pairwise.points import spans
from kb.learners.reducts import Flags, Rows, Selection
from kb.learners.search.bins import MISSING_BIN, Binned, group_numbers
from kb.learners.writing.rounding import cut_between

FINEST_BANDS = 32
PAPER_LEVELS = 10
APART = 1e9
"""Positions of different categories, or of a missing and a known value, are at least about this far apart."""

ROWS_A_TASK = 1 << 16
_MOST_PARTS = 4
"""Keys are shared among at most this many threads, since each must read all of them to find its own."""
# The constants of SplitMix64.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SHIFTS = np.uint64(30), np.uint64(27), np.uint64(31)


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
    """Each row's cell, and each scale's group for each cell. The last cell is for missing values."""
    categories = column.attribute.categories
    groups = [
        np.array([*group_numbers(categories, each), len(each.groups) + len(categories)]) for each in scales
    ]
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


@dataclass(frozen=True, eq=False)
class _Hashed:
    """Some `rows`, in order, with the hash of each one's values under the `selection`."""

    selection: Selection
    rows: Rows
    keys: Array


@dataclass(frozen=True, eq=False)
class MixedGroups(_Hashed):
    """The rows whose group holds several classes, with the first row of each one's group."""

    firsts: Rows

    def clashing(self, labels: Codes) -> Rows:
        """The places among `rows` of those whose class is not that of their group's first row."""

        def among(span: slice) -> Rows:
            differs = labels.take(self.rows[span]) != labels.take(self.firsts[span])
            return np.flatnonzero(differs) + int(span.start)

        return np.concatenate(map_threads(among, _shares(len(self.rows))))


class Granules:
    """Groups the rows by a selection. It updates the last selection's hashes, so a similar one is cheap."""

    def __init__(self, ladders: Sequence[Ladder], labels: Codes) -> None:
        self._ladders, self._labels = ladders, labels
        rows, keys = np.arange(len(labels)), np.zeros(len(labels), np.uint64)
        self._all = _Hashed(np.zeros(len(ladders), np.int64), rows, keys)
        self._last: MixedGroups | None = None

    def mixed(self, selection: Selection) -> MixedGroups:
        """The mixed groups. A finer selection than the last only regroups the rows that were mixed."""
        last = self._last
        if last is not None and (selection == last.selection).all():
            return last
        if last is not None and (selection >= last.selection).all():
            hashed = self._rehash(replace(last, keys=last.keys.copy()), selection)
        else:
            hashed = self._all = self._rehash(self._all, selection)
        rows, keys, is_whole = hashed.rows, hashed.keys, len(hashed.rows) == len(self._labels)
        firsts, is_mixed = _group(keys, self._labels if is_whole else self._labels.take(rows))

        def mixed_among(span: slice) -> tuple[Array, ...]:
            places = np.flatnonzero(is_mixed.take(firsts[span]))
            own_rows, own_keys, own_firsts = (each[span].take(places) for each in (rows, keys, firsts))
            return own_rows, own_keys, own_firsts if is_whole else rows.take(own_firsts)

        self._last = MixedGroups(hashed.selection, *_joined(map_threads(mixed_among, _shares(len(rows)))))
        return self._last

    def _rehash(self, old: _Hashed, selection: Selection) -> _Hashed:
        """The same rows under another selection. It writes over the old keys."""
        keys, is_whole = old.keys, len(old.rows) == len(self._labels)

        def rehash(span: slice) -> None:
            rows = span if is_whole else old.rows[span]
            for attribute in np.flatnonzero(old.selection != selection).tolist():
                for level, sign in ((old.selection[attribute], -1), (selection[attribute], 1)):
                    if level:
                        _add_hashes(keys[span], self._ladders[attribute].values(level, rows), attribute, sign)

        map_threads(rehash, spans(len(keys), ROWS_A_TASK))
        return _Hashed(selection.copy(), old.rows, keys)


def _shares(row_count: int) -> list[slice]:
    """A span of rows for each thread that has enough to do, and at least one."""
    return spans(row_count, max(-(-row_count // thread_count()), ROWS_A_TASK)) or [slice(0, 0)]


def _joined(pieces: list[tuple[Array, ...]]) -> Sequence[Array]:
    return map_threads(np.concatenate, zip(*pieces, strict=True)) if pieces[1:] else pieces[0]


def count_conflicts(mixed: MixedGroups, labels: Codes) -> int:
    """The pairs of rows that share a group and not a class."""
    with_class = mixed.keys + labels[mixed.rows].astype(np.uint64) * _GOLDEN
    sizes, class_sizes = np.bincount(mixed.firsts), np.bincount(_group(with_class, labels[mixed.rows])[0])
    return int(sizes @ sizes - class_sizes @ class_sizes) // 2


def _group(keys: Array, labels: Codes) -> tuple[Rows, Flags]:
    """For each row, the first row with its key; and for each such first row, whether its group is mixed."""
    firsts, is_mixed = np.empty(len(keys), np.intp), np.zeros(len(keys), bool)
    parts = min(thread_count(), _MOST_PARTS, len(keys) // ROWS_A_TASK + 1)

    def link(part: int) -> None:
        own = np.empty(len(keys) + 1, np.uint32)
        own = own[: _list_part(keys, part, parts, own)]
        _link_equal_keys(keys, labels, own, np.zeros(4 << len(own).bit_length(), np.uint32), firsts, is_mixed)

    map_threads(link, range(parts))
    return firsts, is_mixed


@kernel
def _add_hashes(keys: Array, values: Floats, attribute: int, sign: int) -> None:
    """Adds each value's hash to its row's key, or subtracts it. All NaNs hash alike, as do both zeros."""
    salt = np.uint64(attribute + 1) * _GOLDEN
    for row in range(len(keys)):
        value = values[row]
        bits = np.float64(np.inf if np.isnan(value) else value + 0.0).view(np.uint64) + salt
        bits = (bits ^ (bits >> _SHIFTS[0])) * _MIXERS[0]
        bits = (bits ^ (bits >> _SHIFTS[1])) * _MIXERS[1]
        keys[row] += (bits ^ (bits >> _SHIFTS[2])) * np.uint64(sign)


@kernel
def _list_part(keys: Array, part: int, parts: int, own: Array) -> int:
    """Lists the rows whose keys fall in one of several equal parts, and returns how many they are."""
    count = 0
    for row in range(len(keys)):
        own[count] = row
        count += np.int64(keys[row] >> np.uint64(32)) * parts >> 32 == part
    return count


@kernel
def _link_equal_keys(
    keys: Array, labels: Codes, own: Array, slots: Array, firsts: Rows, is_mixed: Flags
) -> None:
    """The loop of `_group` for its `own` rows. `slots` is an open-addressed hash table of rows, from 1."""
    last_slot = np.uint64(len(slots) - 1)
    for row in own:
        slot = keys[row] & last_slot
        while slots[slot] != 0 and keys[slots[slot] - 1] != keys[row]:
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] == 0:
            slots[slot] = row + 1
        first = slots[slot] - 1
        firsts[row] = first
        # Writing every time would make the threads fight over the cache line.
        if not is_mixed[first] and labels[first] != labels[row]:
            is_mixed[first] = True
