"""Proposes conjunctions for a scorecard, by a search over gradients, and softens their thresholds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from kb.engine.jit import kernel
from kb.engine.lanes import pad_rows
from kb.engine.table import Array, Floats
from kb.learners.additive import Fit, Ramp, Term
from kb.learners.bins import Binned, Conjunction, NumberBins, Side, Test
from kb.learners.scorecard.restraint import Prices
from kb.learners.scoring import written_classes
from kb.learners.search import Goal, Search, cost_of

SMOOTH = 0.3
WIDTH = 3
SAMPLE = 3000
_SURE_TO_MATTER = 0.02
SHARE = 0.3
LOCAL = 0.2
BIG = 3000
KEEP = 1
NARROW = -1.0
UNIT = 1.0
DISCOUNT = 1.0
SINGLES = 0
FEW = 2


class ConjunctionProposer:
    """A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones."""

    def __init__(
        self, binned: Binned, sides: dict[range, Array], prices: Prices, depth: int, crisp: bool, seed: int
    ) -> None:
        self.binned = binned
        self._sides = sides
        self.prices = prices
        self._class_count = max((classes.stop for classes in sides), default=0)
        self._depth = depth
        self._crisp = crisp
        self._seed = seed
        self._softness = cache(self._measure_softness)
        self.extent = cache(self._measure_extent)

    def propose(self, fit: Fit, classes: range) -> list[Term]:
        search = self.search(fit, classes)
        found = search.best(self._depth, WIDTH)
        if found:
            found.insert(0, search.refine(found[0]))
        rules = list(dict.fromkeys(each.tests for each in found))
        if self._crisp:
            rules = [search.sharpen(tests) for tests in rules]
        if fit.problem.row_count <= BIG:
            return [self.term(classes, tests) for tests in rules]
        terms = [self.term(classes, tests) for tests in rules[:KEEP]]
        terms += [self.rebuilt(term, term.rule, ()) for term in terms[:1] if term.ramps]
        return terms

    def search(self, fit: Fit, classes: range) -> Search:
        goal = Goal(True, DISCOUNT * self.prices.further, SMOOTH)
        return Search(self.binned, *self._sample(fit, classes), goal, self._sides[classes])

    def simplify(self, term: Term) -> Iterator[Term]:
        for index in range(len(term.rule) if len(term.rule) > 1 else 0):
            tests = term.rule[:index] + term.rule[index + 1 :]
            yield self.rebuilt(term, tests, term.ramps[:index] + term.ramps[index + 1 :])

    def term(self, classes: range, tests: Conjunction) -> Term:
        ramps = {test: ramp for test in tests if (ramp := self._ramp(test))}
        ordered = (*ramps, *(test for test in tests if test not in ramps))
        return self.rebuilt(Term(classes, self.binned.mask(())), ordered, tuple(ramps.values()))

    def rebuilt(self, term: Term, tests: Conjunction, ramps: tuple[Ramp, ...]) -> Term:
        cost = self.prices.of(cost_of(self.binned, tests)) * len(
            written_classes(term.classes, self._class_count)
        )
        return replace(term, gate=self.binned.mask(tests[len(ramps) :]), ramps=ramps, cost=cost, rule=tests)

    def _ramp(self, test: Test) -> Ramp | None:
        if self._crisp or not self.binned.is_threshold(test):
            return None
        values, unit = self._softness(test.column)
        if LOCAL and unit:
            tops = self.binned.views[test.column].tops
            at = np.searchsorted(tops, test.threshold)
            reach = max(2, int(LOCAL * len(tops)))
            lo, hi = max(at - reach, 0), min(at + reach, len(tops) - 1)
            unit = min(unit, (tops[hi] - tops[lo]) / (hi - lo) * reach * 1.3)
        return Ramp(values, test.threshold, unit if test.side == Side.ABOVE else -unit) if unit else None

    def _measure_softness(self, column: int) -> tuple[Floats, float]:
        view, values = self.binned.views[column], self.binned.table.columns[column].values
        assert isinstance(view, NumberBins)
        if view.distinct <= FEW:
            return values, 0.0
        return pad_rows(values), UNIT * float(np.nanstd(values))

    def _measure_extent(self, column: int) -> tuple[float, float]:
        values = self.binned.table.columns[column].values
        return float(np.nanmin(values)), float(np.nanmax(values))

    def _sample(self, fit: Fit, classes: range) -> tuple[Floats, Array]:
        problem = fit.problem
        pairs, rows = np.empty((problem.row_count, 2)), np.empty(problem.row_count, np.uint32)
        start = (self._seed * math.sqrt(2) + len(fit.terms) * math.sqrt(3)) % 1
        span = (classes.start, classes.stop)
        size = max(SAMPLE, problem.row_count * SHARE)
        count = _sample_gradients(
            fit.chance(classes), problem.labels, *span, problem.weights, size, start, pairs, rows
        )
        return pairs, rows[:count]


@kernel
def _sample_gradients(
    chance: Floats,
    labels: Array,
    first: int,
    stop: int,
    weights: Floats,
    size: float,
    start: float,
    pairs: Floats,
    rows: Array,
) -> int:
    """Picks about `size` rows, the more surely the more they matter, and scales their pairs to stand for all."""
    whole = 0.0
    for row in range(len(chance)):
        pairs[row, 0] = weights[row] * (((first <= labels[row]) & (labels[row] < stop)) - chance[row])
        pairs[row, 1] = weights[row] * chance[row] * (1 - chance[row])
        whole += abs(pairs[row, 0]) + pairs[row, 1]
    scale = 1 / max(whole / size, _SURE_TO_MATTER)
    count, due = 0, start
    for row in range(len(chance)):
        due += min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        rows[count] = row
        count = int(due)
    for row in rows[:count]:
        keep = min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        pairs[row, 0] /= keep
        pairs[row, 1] /= keep
    return count
