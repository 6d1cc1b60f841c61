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
from kb.learners.additive.fitter import Fit, Ramp, ScoreTerm
from kb.learners.additive.regularisation import Prices
from kb.learners.additive.stage import written_classes
from kb.learners.method import Options
from kb.learners.methods.scorecard.gradients import gradient_samples
from kb.learners.search.bins import Binned, BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, cost_of, search_depth, without

_SMOOTHING = 0.3
"""Added to a rule's curvature in the search, so that rules with few rows gain less."""
_BEAM_WIDTH = 3
"""The rules of each length that the search extends. Its time grows in proportion."""
_SOFT_SHARE, _LEAST_SOFT_BINS = 0.2, 2.6
"""A new ramp reaches over this share of the bins on each side, and at most a standard deviation."""
_LEAST_WIDTH, _MOST_WIDTH = 1e-100, 1e100


class ColumnSpread(NamedTuple):
    """A number column's values, padded for the fitter, with their range and standard deviation."""

    padded: Floats
    least: float
    greatest: float
    deviation: float


class ScorecardProposer:
    """Turns the conjunctions that the search finds into terms. `spans` gives each span's allowed tests.

    A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones.
    """

    def __init__(
        self, binned: Binned, spans: dict[range, Array], prices: Prices, options: Options, thorough: bool
    ) -> None:
        self.binned = binned
        self.prices = prices
        self.spread = cache(self._measure_spread)
        self._spans = spans
        self._output_count = max((outputs.stop for outputs in spans), default=0)
        self._options = options
        self._thorough = thorough

    def propose(self, fit: Fit, outputs: range) -> Iterator[ScoreTerm]:
        """Yields terms lazily, so that a fallback costs nothing unless the terms before it fail."""
        goal = Goal(True, self.prices.further, _SMOOTHING)
        depth = search_depth(self._options.max_conditions)
        for pairs, rows in gradient_samples(fit, outputs, self._options.seed, self._thorough):
            search = ConjunctionSearch(self.binned, pairs, rows, goal, self._spans[outputs])
            found = search.best(depth, _BEAM_WIDTH)
            if not found:
                return
            rivals = found if self._thorough else []
            for tests in dict.fromkeys(each.tests for each in (search.refine(found[0]), *rivals)):
                if self._options.crisp and not self._thorough:
                    tests = search.sharpen(tests)
                yield (term := self.term(outputs, tests, soft=not self._options.crisp))
                if term.ramps and not self._thorough and found[0].worth > self.prices.first:
                    # A ramp blurs a narrow band of values away, and tuning cannot bring it back.
                    yield self.term(outputs, tests, soft=False)

    def simplify(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        for index in range(len(term.rule) if len(term.rule) > 1 else 0):
            yield self.rebuilt(term, without(term.rule, index), without(term.ramps, index))

    def rebuilt(self, term: ScoreTerm, tests: Conjunction, ramps: tuple[Ramp, ...]) -> ScoreTerm:
        """The term with these tests, at the current prices. The tests past its ramps make up the gate."""
        cost = self.prices.of(cost_of(self.binned, tests)) * len(
            written_classes(term.outputs, self._output_count)
        )
        return replace(term, gate=self.binned.mask(tests[len(ramps) :]), ramps=ramps, cost=cost, rule=tests)

    def term(self, outputs: range, tests: Conjunction, soft: bool) -> ScoreTerm:
        """A new term without points. If `soft`, each test that can have a ramp gets one."""
        ramps = {test: ramp for test in tests if soft and (ramp := self._ramp(test))}
        ordered = (*ramps, *(test for test in tests if test not in ramps))
        return self.rebuilt(ScoreTerm(outputs, self.binned.mask(())), ordered, tuple(ramps.values()))

    def _ramp(self, test: Test) -> Ramp | None:
        """A test's first ramp. Flags, categories and numbers whose slope would overflow get none."""
        view = self.binned.views[test.column]
        if not (self.binned.is_threshold(test) and isinstance(view, NumberBins) and view.distinct > 2):
            return None
        spread, tops = self.spread(test.column), view.tops
        place, reach = (
            int(np.searchsorted(tops, test.threshold)),
            max(_LEAST_SOFT_BINS, _SOFT_SHARE * len(tops)),
        )
        low, high = max(place - int(reach), 0), min(place + int(reach), len(tops) - 1)
        width = min(spread.deviation, float(tops[high] - tops[low]) / max(high - low, 1) * reach)
        if not _LEAST_WIDTH < width < _MOST_WIDTH:
            return None
        return Ramp(spread.padded, test.threshold, width if test.side == BinSide.ABOVE else -width)

    def _measure_spread(self, column: int) -> ColumnSpread:
        values = self.binned.table.columns[column].values
        known = values[~np.isnan(values)]
        least, greatest = float(known.min()), float(known.max())
        deviation = float(known.std()) if greatest - least < _MOST_WIDTH else math.inf
        return ColumnSpread(pad_rows(values), least, greatest, deviation)
