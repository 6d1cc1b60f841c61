"""Proposes conjunctions for a scorecard, by a search over gradients, and softens their thresholds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import Fit, Ramp, Term
from kb.learners.additive.regularisation import Prices
from kb.learners.additive.stage import written_classes
from kb.learners.method import Options
from kb.learners.methods.scorecard.gradients import gradient_samples
from kb.learners.search.bins import Binned, Conjunction, NumberBins, Side, Test
from kb.learners.search.conjunctions import Goal, Search, cost_of

_SMOOTHING = 0.3
_BEAM_WIDTH = 3
_DEPTH = 6
_SOFT_SHARE = 0.2
"""A new ramp reaches over about this share of the bins on each side, and at most a standard deviation."""
_WIDTHS = (1e-100, 1e100)


class Spread(NamedTuple):
    padded: Floats
    least: float
    greatest: float
    deviation: float


class ConjunctionProposer:
    """A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones."""

    def __init__(
        self, binned: Binned, sides: dict[range, Array], prices: Prices, options: Options, thorough: bool
    ) -> None:
        self.binned = binned
        self.prices = prices
        self.spread = cache(self._measure_spread)
        self._sides = sides
        self._class_count = max((classes.stop for classes in sides), default=0)
        self._options = options
        self._thorough = thorough

    def propose(self, fit: Fit, classes: range) -> Iterator[Term]:
        """Lazily, so that on a large table each fallback costs nothing unless the terms before it fail."""
        goal = Goal(True, self.prices.further, _SMOOTHING)
        depth = min(self._options.max_conditions or _DEPTH, 2 * _DEPTH)
        for pairs, rows in gradient_samples(fit, classes, self._options.seed, self._thorough):
            search = Search(self.binned, pairs, rows, goal, self._sides[classes])
            found = search.best(depth, _BEAM_WIDTH)
            if not found:
                return
            rivals = found if self._thorough else []
            for tests in dict.fromkeys(each.tests for each in (search.refine(found[0]), *rivals)):
                if self._options.crisp and not self._thorough:
                    tests = search.sharpen(tests)
                yield (term := self.term(classes, tests, soft=not self._options.crisp))
                if term.ramps and not self._thorough and found[0].worth > self.prices.first:
                    # A ramp blurs a narrow band of values away, and tuning cannot bring it back.
                    yield self.term(classes, tests, soft=False)

    def simplify(self, term: Term) -> Iterator[Term]:
        for index in range(len(term.rule) if len(term.rule) > 1 else 0):
            tests = term.rule[:index] + term.rule[index + 1 :]
            yield self.rebuilt(term, tests, term.ramps[:index] + term.ramps[index + 1 :])

    def rebuilt(self, term: Term, tests: Conjunction, ramps: tuple[Ramp, ...]) -> Term:
        cost = self.prices.of(cost_of(self.binned, tests)) * len(
            written_classes(term.classes, self._class_count)
        )
        return replace(term, gate=self.binned.mask(tests[len(ramps) :]), ramps=ramps, cost=cost, rule=tests)

    def term(self, classes: range, tests: Conjunction, soft: bool) -> Term:
        ramps = {test: ramp for test in tests if soft and (ramp := self._ramp(test))}
        ordered = (*ramps, *(test for test in tests if test not in ramps))
        return self.rebuilt(Term(classes, self.binned.mask(())), ordered, tuple(ramps.values()))

    def _ramp(self, test: Test) -> Ramp | None:
        """None for flags and categories, and for numbers so extreme that a slope would overflow."""
        view = self.binned.views[test.column]
        if not (self.binned.is_threshold(test) and isinstance(view, NumberBins) and view.distinct > 2):
            return None
        spread, tops = self.spread(test.column), view.tops
        place, reach = int(np.searchsorted(tops, test.threshold)), max(2.6, _SOFT_SHARE * len(tops))
        low, high = max(place - int(reach), 0), min(place + int(reach), len(tops) - 1)
        width = min(spread.deviation, float(tops[high] - tops[low]) / max(high - low, 1) * reach)
        if not _WIDTHS[0] < width < _WIDTHS[1]:
            return None
        return Ramp(spread.padded, test.threshold, width if test.side == Side.ABOVE else -width)

    def _measure_spread(self, column: int) -> Spread:
        values = self.binned.table.columns[column].values
        known = values[~np.isnan(values)]
        least, greatest = float(known.min()), float(known.max())
        deviation = float(known.std()) if greatest - least < _WIDTHS[1] else math.inf
        return Spread(pad_rows(values), least, greatest, deviation)
