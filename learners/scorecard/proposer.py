"""Proposes conjunctions for a scorecard, by a search over gradients, and softens their thresholds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from kb.engine.lanes import pad_rows
from kb.engine.table import Array, Floats
from kb.learners.additive import Fit, Ramp, Term
from kb.learners.bins import Binned, Conjunction, NumberBins, Side, Test
from kb.learners.search import Goal, Search, cost_of

SMOOTH = 0.3
WIDTH = 3
SAMPLE = 3000
FLOOR = 0.02
UNIT = 0.5
DISCOUNT = 1.0
RULECOST = 0.0
SINGLES = 0
FEW = 2


class ConjunctionProposer:
    """A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones."""

    def __init__(
        self, binned: Binned, sides: dict[range, Array], penalty: float, depth: int, crisp: bool, seed: int
    ) -> None:
        self.binned = binned
        self._sides = sides
        self._penalty = penalty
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
        return [self.term(classes, tests) for tests in rules]

    def search(self, fit: Fit, classes: range) -> Search:
        goal = Goal(True, DISCOUNT * self._penalty, SMOOTH)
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
        cost = self._penalty * (cost_of(self.binned, tests) + RULECOST)
        return replace(term, gate=self.binned.mask(tests[len(ramps) :]), ramps=ramps, cost=cost, rule=tests)

    def _ramp(self, test: Test) -> Ramp | None:
        if self._crisp or not self.binned.is_threshold(test):
            return None
        values, unit = self._softness(test.column)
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
        chance, weights = fit.chance(classes), problem.weights[: problem.row_count]
        pairs = np.empty((problem.row_count, 2))
        pairs[:, 0] = gradient = weights * (
            ((problem.labels >= classes.start) & (problem.labels < classes.stop)) - chance
        )
        pairs[:, 1] = curvature = weights * chance * (1 - chance)
        sizes = np.abs(gradient) + curvature
        keep = np.minimum(sizes / max(sizes.sum() / SAMPLE, FLOOR), 1.0)
        start = np.random.default_rng([self._seed, len(fit.terms), classes.start]).random()
        passed = (np.cumsum(keep) + start).astype(np.int64)
        rows = np.flatnonzero(np.diff(passed, prepend=0))
        pairs[rows] /= keep[rows, None]
        return pairs, rows
