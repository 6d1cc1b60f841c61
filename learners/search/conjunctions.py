"""The one search for conjunctions, and sequential covering by it. Users differ in goal and allowed tests."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kb.engine.buffers import aligned_empty
from kb.engine.table import Array, Floats
from kb.learners.search import beam
from kb.learners.search.bins import BINS, Binned, BinSide, Conjunction, NumberBins, Test

VALUE_COST = 0.25
"""Each value that a category test names past its first costs this share of a condition."""
_DEFAULT_DEPTH, _MOST_DEPTH = 6, 12
_NO_TESTS = np.empty((0, 3), np.int64)

Item = TypeVar("Item")

BEAM_WIDTH = 5
"""The rules of each length that a covering search extends. Its time grows in proportion."""
SMOOTHING = 2.0
"""The m of the m-estimate of a rule's precision, which keeps tiny pure rules from filling the beam."""


class Goal(NamedTuple):
    """What a search maximises: a rule's gain, less `penalty` for each condition.

    With `gradients`, a row's pair is its negative gradient and curvature, and the gain is that of a Newton
    step. Without, the pair is what covering the row wins and loses, and the gain is the difference, so long
    as the losses are at most `tolerance` of both together. `smoothing` counts against rules with few rows.
    A test also costs `multiplicity` × the log of the number of tests like it that its column offers, which
    corrects for multiple comparisons. With `both_sides`, a rule must also fail on the least rows.
    """

    gradients: bool
    penalty: float
    smoothing: float
    tolerance: float = 1.0
    multiplicity: float = 0.0
    both_sides: bool = False


class Found(NamedTuple):
    """A conjunction and its worth, which is its gain less the penalty for its conditions."""

    worth: float
    tests: Conjunction


def search_depth(max_conditions: int | None) -> int:
    """The most conditions that a rule may have, given the user's limit."""
    return min(max_conditions or _DEFAULT_DEPTH, _MOST_DEPTH)


def without(items: tuple[Item, ...], index: int) -> tuple[Item, ...]:
    return items[:index] + items[index + 1 :]


def condition_count(binned: Binned, tests: Conjunction) -> float:
    """The number of conditions, where a long list of values counts as more than one, and a code as two."""
    return complexity_of(binned, tests)[0]


def complexity_of(binned: Binned, tests: Conjunction) -> tuple[float, float]:
    """The tests' `condition_count`, and the log of the number of tests like them on the same columns."""
    if not (complexity := binned.complexities.get(tests)):
        conditions = log_choices = 0.0
        for test in tests:
            named = _named_values(binned, test)
            conditions += 2 if test.side == BinSide.EQUAL else 1 + VALUE_COST * max(named - 1, 0)
            if test.side not in (BinSide.MISSING, BinSide.KNOWN):
                log_choices += binned.layouts["log_choices"].item(test.column, named)
        complexity = binned.complexities[tests] = conditions, log_choices
    return complexity


def _named_values(binned: Binned, test: Test) -> int:
    view = binned.views[test.column]
    if isinstance(view, NumberBins) or test.side != BinSide.AMONG:
        return 1
    return beam.named_values(test.bins, test.bins.bit_count(), view.size, view.has_rest, binned.negations)


class ConjunctionSearch:
    """A beam search for the conjunctions that best meet a goal.

    `pairs` is (table rows, 2), as `Goal` describes, and only the indices in `rows` are read. `sides`
    (columns,) holds the `BinSide` flags of the tests that each column may take.
    """

    def __init__(self, binned: Binned, pairs: Floats, rows: Array, goal: Goal, sides: Array) -> None:
        self._binned = binned
        self._pairs = pairs
        self._rows = rows.astype(np.uint32, copy=False)
        self._goal = goal
        self._sides = sides
        stated = (goal.gradients, goal.smoothing, goal.tolerance, goal.penalty, VALUE_COST, goal.multiplicity)
        sums = beam.sum_pairs(pairs, self._rows)
        most_rows = binned.table.row_count - (binned.min_rows if goal.both_sides else 0)
        self._goals = np.array([(*stated, binned.negations, binned.min_rows, most_rows, *sums)], beam.GOAL)
        self._space = aligned_empty((beam.TILE, BINS, 2)), np.zeros(BINS, np.int64), np.empty(BINS, np.int64)

    def best(self, depth: int, width: int, given: Conjunction = ()) -> list[Found]:
        """The best rule of each length that adds up to `depth` tests to `given`, best first."""
        steps = self._grow(depth, width, given)
        conditions, log_choices = complexity_of(self._binned, given)
        spent = self._goal.penalty * conditions + self._goal.multiplicity * log_choices
        found: dict[Conjunction, float] = {}
        for level, slots in enumerate(steps):
            if slots[0][-1] > -math.inf:
                found.setdefault(self._trace(steps, level, 0, given), slots[0][-1] - spent)
        return sorted((Found(worth, tests) for tests, worth in found.items()), reverse=True)

    def promising(self, depth: int, width: int, least_share: float = -math.inf) -> list[Conjunction]:
        """Every rule that was in the beam, after the best one of its length.

        A length is left out if its best rule gains less than `least_share` of its price.
        """
        steps = self._grow(depth, width, ())
        levels = [
            level for level, (best, *_) in enumerate(steps) if not best[-1] < (least_share - 1) * best[4]
        ]
        places = ((level, slot) for level in levels for slot in range(width + 1))
        found = (
            self._trace(steps, level, slot, ())
            for level, slot in places
            if steps[level][slot][-1] > -math.inf
        )
        return list(dict.fromkeys(found))

    def refine(self, found: Found) -> Found:
        """Chooses each test again given the others, which may merge it into one of them."""
        for test in found.tests:
            others = tuple(other for other in found.tests if other != test)
            if 0 < len(others) < len(found.tests):
                for rival in self.best(1, 1, others):
                    merged = self._goal.penalty * (len(others) + 1 - len(rival.tests))
                    if rival.worth + merged > found.worth + 1e-9:
                        found = Found(rival.worth + merged, rival.tests)
        return found

    def sharpen(self, tests: Conjunction) -> Conjunction:
        """Moves each threshold to its best place among the raw values, which bins only approach."""
        for index, test in enumerate(tests):
            view = self._binned.views[test.column]
            if self._binned.is_threshold(test) and isinstance(view, NumberBins) and view.nexts is not None:
                others = without(tests, index)
                tests = (*tests[:index], self._sharpen(test, view, others), *tests[index + 1 :])
        return tests

    def _sharpen(self, test: Test, view: NumberBins, others: Conjunction) -> Test:
        if view.distinct <= view.size or self._binned.min_rows:
            return test
        rows = self._rows[self._binned.holds(others)[self._rows]]
        values = self._binned.columns[test.column].values[rows]
        sign = -1.0 if test.side == BinSide.ABOVE else 1.0
        order = np.argsort(sign * values)[: np.count_nonzero(~np.isnan(values))]
        values, sums = values[order], self._pairs.take(rows[order], axis=0).cumsum(axis=0)
        place = beam.best_raw_cut(values, sums, self._goals)
        if place < 0:
            return test
        threshold = view.between(*sorted(values[place : place + 2].tolist()))
        return test._replace(threshold=threshold)

    def _grow(self, depth: int, width: int, given: Conjunction) -> list[list[tuple[Any, ...]]]:
        binned = self._binned
        if not len(self._rows) or not binned.views:
            return []
        steps = np.empty((depth, width + 1), beam.STEP)
        buffers = np.empty((2, width + 1, len(self._rows)), np.uint32)
        tests = np.array([test[:3] for test in given], np.int64) if given else _NO_TESTS
        table = binned.by_row, binned.layouts, self._sides, self._pairs, self._rows
        levels = beam.grow(
            *table, tests, self._goals, steps, buffers, np.empty((2, width + 1), np.int64), *self._space
        )
        listed: list[list[Any]] = steps[:levels].tolist()
        return listed

    def _trace(
        self, steps: list[list[tuple[Any, ...]]], level: int, slot: int, given: Conjunction
    ) -> Conjunction:
        """The tests on the way to a step, with those of one kind on one column merged."""
        path = []
        for above in range(level, -1, -1):
            slot, column, side, bins = steps[above][slot][:4]
            path.append((column, side, bins))
        tests = {test[:2]: test for test in given}
        for column, side, bins in reversed(path):
            earlier = tests.get((column, side))
            tests[column, side] = self._binned.test(column, side, bins & earlier.bins if earlier else bins)
        return self._binned.merged(tuple(tests.values()))


@dataclass(frozen=True)
class RuleLimits:
    """What a rule must meet.

    Of the unwanted and newly covered rows that it takes, at most the share `tolerance` may be unwanted. The
    newly covered rows must outnumber the unwanted ones by more than `penalty` for each condition.
    """

    tolerance: float = 0.0
    penalty: float = 0.01
    max_conditions: int = 8
    max_rules: int = 10_000


def cover(
    binned: Binned, wanted: Array, unwanted: Array, sides: Array, limits: RuleLimits
) -> list[Conjunction]:
    """Rules for the `wanted` rows that avoid the `unwanted` ones (flags or weights), none of them redundant.

    `sides` says which tests each column may take: `binned.any_side` or `binned.sides_towards(...)`.
    """
    goal = Goal(False, limits.penalty, SMOOTHING, limits.tolerance)
    pairs = np.column_stack([wanted, unwanted]).astype(np.float64)
    rules: list[Conjunction] = []
    left = wanted.astype(np.float64)
    while left.any() and len(rules) < limits.max_rules:
        search = ConjunctionSearch(binned, pairs, np.flatnonzero(left + unwanted), goal, sides)
        found = search.best(limits.max_conditions, BEAM_WIDTH)
        if not found or found[0].worth <= 0:
            break
        rules.append(_shortened(binned, search.refine(found[0]).tests, left, unwanted, limits))
        left[binned.holds(rules[-1])] = 0
    return _without_redundant(binned, rules, wanted > 0)


def _shortened(
    binned: Binned, tests: Conjunction, wanted: Array, unwanted: Array, limits: RuleLimits
) -> Conjunction:
    def worth(rule: Conjunction) -> float:
        holds = binned.holds(rule)
        won, lost = wanted[holds].sum(), unwanted[holds].sum()
        allowed = lost <= limits.tolerance * (won + lost)
        return float(won - lost - limits.penalty * condition_count(binned, rule)) if allowed else -np.inf

    for test in tests:
        others = tuple(other for other in tests if other != test)
        if others and worth(others) >= worth(tests):
            tests = others
    return tests


def _without_redundant(binned: Binned, rules: list[Conjunction], wanted: Array) -> list[Conjunction]:
    times_covered = sum((binned.holds(tests) for tests in rules), np.zeros(len(wanted), np.int64))
    needed = []
    for tests in reversed(rules):
        rows = binned.holds(tests) & wanted
        if (times_covered[rows] > 1).all():
            times_covered -= rows
        else:
            needed.append(tests)
    return needed[::-1]
