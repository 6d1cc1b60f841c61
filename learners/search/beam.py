"""The kernels of the conjunction search: a beam over histograms of two sums a row.

Wherever a function takes a `goal`, that is a `GOAL` record, and a `layout` is a `bins.COLUMN` record.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import add_pair, popcount
from kb.engine.table import Array, Floats
from kb.learners.search.bins import BINS, MISSING_BIN, BinSide

TILE = 24
"""Columns whose histograms are filled together, which keeps them in the first-level cache."""

STEP = np.dtype(
    [
        ("parent", np.int64),
        ("column", np.int64),
        ("side", np.int64),
        ("bins", np.int64),
        ("cost", np.float64),
        ("first", np.float64),
        ("second", np.float64),
        ("worth", np.float64),
    ]
)
"""One test added to the rule `parent` of the level above, with its price and its rows' sums."""

GOAL = np.dtype(
    [
        ("gradients", np.int64),
        ("smoothing", np.float64),
        ("tolerance", np.float64),
        ("penalty", np.float64),
        ("value_cost", np.float64),
        ("multiplicity", np.float64),
        ("negations", np.int64),
        ("min_rows", np.int64),
        ("max_rows", np.int64),
        ("first", np.float64),
        ("second", np.float64),
    ]
)
"""What the search looks for, and the two sums over all its rows. See `conjunctions.Goal`."""

_ABOVE, _, _AMONG, _MISSING, _KNOWN, _EQUAL = (int(side) for side in BinSide)
_PATIENCE = 2
"""The search ends after this many levels in a row that do not beat its best rule."""

Choice = tuple[float, int, float, float, float]
"""A test's worth or promise, its bins, the cost of its rule, and the two sums of its rows."""
NOTHING = (-math.inf, 0, 0.0, 0.0, 0.0)


@kernel
def grow(
    by_row: Array,
    columns: Array,
    sides: Array,
    pairs: Floats,
    rows: Array,
    given: Array,
    goals: Array,
    steps: Array,
    buffers: Array,
    counts: Array,
    histogram: Floats,
    supports: Array,
    order: Array,
) -> int:
    """Runs the beam search, extending the `given` tests (rows of column, side and bins) level by level.

    It returns the number of levels that it filled.
    In `steps` (depth, width + 1), place 0 of a level gets its best rule, with the gain less the penalty as
    its `worth`. The other places get the beam, with each rule's promise. An unused place keeps -inf.
    `columns` holds `bins.COLUMN` records. `buffers` (2, width + 1, rows), `counts` (2, width + 1),
    `histogram`, `supports` (BINS,) and `order` are work space.
    """
    goal, width = goals[0], steps.shape[1] - 1
    counts[0, 1] = _filter(by_row, rows, len(rows), 0, -1, buffers[0, 1])
    for test in range(len(given)):
        column = given[test, 0]
        bins = _with_blanks(given[test, 2], given[test, 1], columns[column], goal)
        counts[0, 1] = _filter(by_row, buffers[0, 1], counts[0, 1], column, bins, buffers[0, 1])
    best, stalled = -math.inf, 0
    for level in range(len(steps)):
        here = level % 2
        for step in steps[level]:
            _record(step, 0, 0, 0, NOTHING)
        for slot in range(1, (width if level else 1) + 1):
            if level:
                step = steps[level - 1, slot]
                if step.worth == -math.inf:
                    continue
                source, count = buffers[1 - here, step.parent], counts[1 - here, step.parent]
                bins = _with_blanks(step.bins, step.side, columns[step.column], goal)
                counts[here, slot] = _filter(by_row, source, count, step.column, bins, buffers[here, slot])
            left, count = buffers[here, slot], counts[here, slot]
            for start in range(0, len(columns), TILE):
                stop = min(start + TILE, len(columns))
                _fill(by_row, columns, pairs, left, count, start, stop, histogram)
                for column in range(start, stop):
                    if sides[column]:
                        if goal.min_rows:
                            _count(by_row, left, count, column, supports)
                        sums, place = histogram[column - start], (level, slot, column)
                        _scan(sums, supports, columns[column], sides[column], goal, steps, place, order)
        stalled = 0 if steps[level, 0].worth > best or best <= 0 else stalled + 1
        best = max(best, steps[level, 0].worth)
        if stalled == _PATIENCE:
            return level + 1
    return len(steps)


@kernel
def sum_pairs(pairs: Floats, rows: Array) -> tuple[float, float]:
    first = second = 0.0
    for row in rows:
        first += pairs[row, 0]
        second += pairs[row, 1]
    return first, second


@inline
def _with_blanks(bins: int, side: int, layout: Any, goal: Any) -> int:
    """A test's bins, and the missing values too if most of the column's typical values pass.

    The test does not hold on those rows, so they stay out where rows are counted.
    """
    share = 0.0
    for index in range(layout.size):
        share += layout.typical[index] if bins >> index & 1 else 0.0
    return bins | -1 << MISSING_BIN if share >= 0.5 and side != _KNOWN and not goal.min_rows else bins


@inline
def _count(by_row: Array, rows: Array, count: int, column: int, supports: Array) -> None:
    for index in range(BINS):
        supports[index] = 0
    for index in range(count):
        supports[by_row[rows[index], column]] += 1


@inline
def _filter(by_row: Array, rows: Array, count: int, column: int, bins: int, kept: Array) -> int:
    """Copies to `kept` those of the first `count` rows that are in `bins`, and returns how many."""
    found = np.uint64(0)
    for index in range(count):
        row = rows[np.uint64(index)]
        kept[found] = row
        found += np.uint64((bins >> by_row[row, np.uint64(column)]) & 1)
    return np.int64(found)  # type: ignore[return-value]


@inline
def _fill(
    by_row: Array,
    columns: Array,
    pairs: Floats,
    rows: Array,
    count: int,
    start: int,
    stop: int,
    histogram: Floats,
) -> None:
    """Sums the rows' pairs into `histogram` (TILE, BINS, 2), for the columns `start` to `stop`."""
    for column in range(stop - start):
        histogram[column, MISSING_BIN, 0] = histogram[column, MISSING_BIN, 1] = 0.0
        for index in range(columns[start + column].size):
            histogram[column, index, 0] = histogram[column, index, 1] = 0.0
    for index in range(count):
        row = rows[np.uint64(index)]
        first, second, bins = pairs[row, 0], pairs[row, 1], by_row[row]
        for column in range(stop - start):
            add_pair(histogram, 2 * (column * BINS + bins[np.uint64(start + column)]), first, second)


@inline
def _scan(
    sums: Floats,
    supports: Array,
    layout: Any,
    sides: int,
    goal: Any,
    steps: Array,
    where: tuple[int, int, int],
    order: Array,
) -> None:
    """Records a column's best and most promising test of each kind, from its histogram `sums` (BINS, 2).

    `where` is the level, the slot of the rule being extended, and the column.
    """
    (level, slot, column), size = where, layout.size
    spent = steps[level - 1, slot].cost if level else 0.0
    has_missing = sums[MISSING_BIN, 0] != 0 or sums[MISSING_BIN, 1] != 0
    known_first = known_second = 0.0
    known_rows = 0
    for index in range(size):
        known_first += sums[index, 0]
        known_second += sums[index, 1]
        known_rows += supports[index]
        if has_missing:
            sums[index, 0] += layout.typical[index] * sums[MISSING_BIN, 0]
            sums[index, 1] += layout.typical[index] * sums[MISSING_BIN, 1]
    filled = _filled_bins(sums, size - (layout.has_rest and not goal.negations), order)
    for kind in range(6):
        side = 1 << kind
        if not sides & side:
            continue
        cost = spent if _already_tests(steps, level, slot, column, side) else spent + goal.penalty
        if side in (_MISSING, _KNOWN):
            best = promising = NOTHING
            if has_missing and (known_first != 0 or known_second != 0):
                blanks = -1 << MISSING_BIN, sums[MISSING_BIN, 0], sums[MISSING_BIN, 1], supports[MISSING_BIN]
                known = (1 << size) - 1, known_first, known_second, known_rows
                test = blanks if side == _MISSING else known
                best, promising = better(best, promising, test, cost, goal)
        elif side == _EQUAL:
            best, promising = best_codes(sums, supports, layout, goal, order[:filled], cost)
        elif side == _AMONG:
            best, promising = best_sets(sums, supports, layout, goal, order[:filled], cost)
        else:
            best, promising = best_cuts(sums, supports, layout, goal, order[:filled], cost, side == _ABOVE)
        if best[0] > steps[level, 0].worth:
            _record(steps[level, 0], slot, column, side, best)
        place = _weakest(steps[level], promising[3], promising[4])
        if place and promising[0] > steps[level, place].worth:
            _record(steps[level, place], slot, column, side, promising)


@inline
def _filled_bins(sums: Floats, size: int, order: Array) -> int:
    filled = 0
    for index in range(size):
        order[filled] = index
        filled += (sums[index, 0] != 0) | (sums[index, 1] != 0)
    return filled


@inline
def _already_tests(steps: Array, level: int, slot: int, column: int, side: int) -> bool:
    for above in range(level - 1, -1, -1):
        step = steps[above, slot]
        if step.column == column and step.side == side:
            return True
        slot = step.parent
    return False


@inline
def _weakest(level: Array, first: float, second: float) -> int:
    """The beam's least promising place, or 0 if it already holds a rule that covers the same rows."""
    place = 1
    for slot in range(1, len(level)):
        step = level[slot]
        if abs(step.first - first) + abs(step.second - second) < 1e-9 * (abs(first) + second):
            return 0
        if step.worth < level[place].worth:
            place = slot
    return place


@inline
def _record(step: Any, parent: int, column: int, side: int, found: Choice) -> None:
    step.parent, step.column, step.side = parent, column, side
    step.worth, step.bins, step.cost, step.first, step.second = found


@inline
def _gain_and_promise(first: float, second: float, goal: Any) -> tuple[float, float]:
    """What a rule with these sums gains, and how promising it is to extend. Purity counts for promise."""
    if first <= 0:
        return -math.inf, -math.inf
    if goal.gradients:
        step = first / (second + goal.smoothing)
        others = goal.first - first
        other_step = others / (goal.second - second + goal.smoothing)
        gain = 0.5 * (first * step + others * other_step - goal.first**2 / (goal.second + goal.smoothing))
        if step <= other_step or gain <= 0:
            return -math.inf, -math.inf
        return gain, gain * gain * step
    prior = goal.first / (goal.first + goal.second)
    lift = (first + goal.smoothing * prior) / (first + second + goal.smoothing) - prior
    if lift <= 0:
        return -math.inf, -math.inf
    return first - second if second <= goal.tolerance * (first + second) else -math.inf, first * lift * lift


@inline
def better(
    best: Choice, promising: Choice, test: tuple[int, float, float, int], cost: float, goal: Any
) -> tuple[Choice, Choice]:
    """The best and the most promising test so far, given one more's bins, two sums and rows."""
    bins, first, second, support = test
    if support >= goal.min_rows and (not goal.min_rows or support <= goal.max_rows):
        gain, promise = _gain_and_promise(first, second, goal)
        if gain - cost > best[0]:
            best = (gain - cost, bins, cost, first, second)
        if promise > promising[0]:
            promising = (promise, bins, cost, first, second)
    return best, promising


@inline
def best_cuts(
    sums: Floats, supports: Array, layout: Any, goal: Any, filled: Array, cost: float, is_above: bool
) -> tuple[Choice, Choice]:
    """Tries a cut between each two `filled` bins. Until the end, a choice holds its place for its bins."""
    best = promising = NOTHING
    first, second, support, cost = 0.0, 0.0, 0, cost + goal.multiplicity * layout.log_choices[1]
    for taken in range(len(filled) - 1):
        index = np.uint64(filled[np.uint64(len(filled) - 1 - taken if is_above else taken)])
        first += sums[index, 0]
        second += sums[index, 1]
        support += supports[index]
        best, promising = better(best, promising, (taken, first, second, support), cost, goal)
    size = layout.size
    return _with_bins(best, filled, size, is_above), _with_bins(promising, filled, size, is_above)


@inline
def _with_bins(choice: Choice, filled: Array, size: int, is_above: bool) -> Choice:
    """The cut goes halfway across bins that these rows leave empty."""
    if choice[0] == -math.inf:
        return choice
    lower = len(filled) - 2 - choice[1] if is_above else choice[1]
    below = (1 << (filled[lower] + filled[lower + 1] + 1) // 2) - 1
    return choice[0], (1 << size) - 1 - below if is_above else below, choice[2], choice[3], choice[4]


@inline
def best_sets(
    sums: Floats, supports: Array, layout: Any, goal: Any, filled: Array, cost: float
) -> tuple[Choice, Choice]:
    """Tries the sets of the categories with the best ratios, which it sorts `filled` by."""
    _sort_by_ratio(sums, filled, goal)
    best = promising = NOTHING
    first, second, support, bins, size = 0.0, 0.0, 0, 0, layout.size
    for taken in range(1, len(filled) + (layout.has_rest and not goal.negations)):
        index = filled[taken - 1]
        first += sums[index, 0]
        second += sums[index, 1]
        support += supports[index]
        bins |= 1 << index
        chosen = _widen(bins, filled, taken, size, layout.has_rest) if goal.negations else bins
        named = named_values(chosen, popcount(chosen), size, layout.has_rest, goal.negations)
        own = (
            cost
            + goal.penalty * goal.value_cost * (named - 1)
            + goal.multiplicity * layout.log_choices[named]
        )
        best, promising = better(best, promising, (chosen, first, second, support), own, goal)
    return best, promising


@inline
def best_codes(
    sums: Floats, supports: Array, layout: Any, goal: Any, filled: Array, cost: float
) -> tuple[Choice, Choice]:
    """Tries `=` for each code. The first and the last bin are left to the cuts."""
    best = promising = NOTHING
    cost += goal.penalty + goal.multiplicity * layout.log_choices[1]
    for index in filled:
        if layout.codes >> index & 1 and 0 < index < layout.size - 1:
            test = (1 << index, sums[index, 0], sums[index, 1], supports[index])
            best, promising = better(best, promising, test, cost, goal)
    return best, promising


@inline
def _sort_by_ratio(sums: Floats, order: Array, goal: Any) -> None:
    for end in range(1, len(order)):
        moving, place = order[end], end
        ratio = _ratio(sums[moving, 0], sums[moving, 1], goal)
        while place and _ratio(sums[order[place - 1], 0], sums[order[place - 1], 1], goal) < ratio:
            order[place] = order[place - 1]
            place -= 1
        order[place] = moving


@inline
def _ratio(first: float, second: float, goal: Any) -> float:
    ratio: float = first / (second + goal.smoothing + (0.0 if goal.gradients else first))
    return ratio


@inline
def _widen(bins: int, order: Array, taken: int, size: int, has_rest: bool) -> int:
    """Lets in the bins that these rows leave empty, where that makes the test shorter to write."""
    if not (bins >> (size - 1) & 1 if has_rest else 2 * taken > len(order)):
        return bins
    widened: int = (1 << size) - 1
    for index in range(taken, len(order)):
        widened ^= 1 << order[index]
    return widened


@inline
def named_values(bins: int, inside: int, size: int, has_rest: bool, negations: bool) -> int:
    """How many values a test lists that lets `inside` bins through."""
    if not negations:
        return inside
    if has_rest:
        return size - inside if bins >> (size - 1) & 1 else inside
    return min(inside, size - inside)


@kernel
def best_raw_cut(values: Floats, sums: Floats, goals: Array) -> int:
    """The place in sorted values after which to cut, given the running sums; -1 if no cut gains."""
    best, place = -math.inf, -1
    for index in range(len(values) - 1):
        if values[index] != values[index + 1]:
            gain = _gain_and_promise(sums[index, 0], sums[index, 1], goals[0])[0]
            if gain > best:
                best, place = gain, index
    return place
