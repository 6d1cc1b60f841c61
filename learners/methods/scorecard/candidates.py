"""The terms that a scorecard offers to the selector in each round."""

import math
from collections.abc import Iterator

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import Fit
from kb.learners.additive.quadratic import degree_variances, sum_products
from kb.learners.additive.terms import ScoreTerm
from kb.learners.methods.scorecard.finishing import hardened
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.search.bins import Conjunction, NumberBins
from kb.learners.search.conjunctions import ConjunctionSearch, Goal

_SINGLE_TESTS = 6
"""The new single tests that a round offers."""
_BEAM_DEPTH, _BEAM_WIDTH = 3, 2
"""The search for whole new rules. Longer ones grow from present rules, a test at a time."""
_REVISED = 10
"""The present rules that are searched around in a round. Each takes a search for each of its tests."""
_SMOOTHING = 0.3
"""Added to a rule's curvature in a search, so that rules on few rows gain less."""
_LEAST_SHARE = 0.5
"""A further test is offered only if, as a crisp one, it gains this share of its price."""
_MOST_LINES = 60
"""A round offers straight lines on this many columns at most."""
_SAMPLE, _NEGLIGIBLE = 3000, 0.02
"""A search samples about so many rows. It thins out those whose gradient and curvature are this small."""


class Candidates:
    """The scorecard's proposer. Its user may change `depth`, the most conditions in a new rule."""

    def __init__(self, terms: ScorecardTerms, seed: int) -> None:
        self.depth, self._terms = 1, terms
        self._last_revised: dict[tuple[range, Conjunction], int] = {}
        self._round = seed % 1009

    def propose(self, fit: Fit, outputs: range) -> list[ScoreTerm]:
        """New rules, and other forms of the present ones."""
        self._round += 1
        present = fit.terms_of(outputs)
        found = [*(self._lines(fit, outputs) if self.depth == 1 else ()), *self._new_rules(fit, outputs)]
        waiting = sorted(present, key=lambda term: self._last_revised.get((outputs, term.rule), 0))
        for term in waiting[:_REVISED]:
            self._last_revised[outputs, term.rule] = self._round
            found += self._revised(fit, term)
            found += self._simplified(term)
        forms: dict[object, ScoreTerm | None] = dict.fromkeys(map(_form, present))
        for term in filter(self._terms.is_allowed, found):
            forms.setdefault(_form(term), term)
        return list(filter(None, forms.values()))

    def _simplified(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        """The term without one of its tests, or with a narrow ramp made crisp."""
        shorter = (self._terms.without(term, index) for index in range(len(term.rule)) if len(term.rule) > 1)
        harder = (hardened(term, index, self._terms) for index in range(len(term.ramps)))
        return (each.with_points(0.0) for each in (*shorter, *harder) if each)

    def _lines(self, fit: Fit, outputs: range) -> list[ScoreTerm]:
        """A straight line for each column of numbers. Similar columns can hide its gain from a search."""
        terms, lines = self._terms, []
        for column, view in enumerate(terms.binned.views):
            if isinstance(view, NumberBins) and view.size > 1 and terms.sides[outputs][1][column]:
                test = terms.middle_test(column)
                lines.append(terms.term(outputs, (test,), tuple(terms.shapes(test)[-1:])))
        if len(lines) > _MOST_LINES:
            derivatives = fit.derivatives(outputs)
            gradients = sum_products(lines, 0, derivatives).gradients
            gains = (gradients**2 / (degree_variances(lines, derivatives[1]) + 1e-9)).astype(np.float32)
            lines = [lines[place] for place in np.sort(np.argsort(-gains, kind="stable")[:_MOST_LINES])]
        return lines

    def _lengthened(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        """The term with each ramp that ends in a long tail carried on to the end of its column."""
        for index, ramp in enumerate(term.ramps):
            column = self._terms.ramp_column(term.rule[index].column)
            (low, high), (least, greatest) = ramp.ends, column.line.ends
            ends = -math.inf if low <= least else low, math.inf if high >= greatest else high
            if (longer := column.between(*ends, ramp.unit > 0)).ends != ramp.ends:
                ramps = (*term.ramps[:index], longer, *term.ramps[index + 1 :])
                yield self._terms.term(term.outputs, term.rule, ramps)

    def _new_rules(self, fit: Fit, outputs: range) -> Iterator[ScoreTerm]:
        terms, empty = self._terms, ScoreTerm(outputs, rule=())
        everywhere = np.ones(fit.problem.row_count, np.float32)
        for sign in (1, -1):
            # A test that lowers the score has an opposite that raises it, unless that may not be written.
            has_opposites = sign < 0 and terms.binned.negations
            search = self._search(fit, outputs, sign, everywhere)
            for (test,) in search.promising(1, 1 if has_opposites else _SINGLE_TESTS):
                yield from terms.joined(empty, test)
            for tests in (
                search.promising(min(self.depth, _BEAM_DEPTH), _BEAM_WIDTH) if self.depth > 1 else ()
            ):
                if len(tests) > 1:
                    yield terms.softened(outputs, tests)

    def _revised(self, fit: Fit, term: ScoreTerm) -> Iterator[ScoreTerm]:
        """The term with one more test, with each test chosen again, and with lines that reach further."""
        terms, outputs, sign = self._terms, term.outputs, 1 if term.points >= 0 else -1
        yield from self._lengthened(term)
        degrees = fit.problem.degrees(term)
        if len(term.rule) < self.depth:
            for (test,) in self._search(fit, outputs, sign, degrees).promising(1, 1, _LEAST_SHARE):
                yield from terms.joined(term, test)
        if len(term.rule) <= self.depth and (len(term.rule) > 1 or not term.ramps):
            for index, old in enumerate(term.rule):
                rest = terms.without(term, index)
                search = self._search(fit, outputs, sign, fit.problem.degrees(rest), term.points * degrees)
                for _, (test,) in search.best(1, 1):
                    yield from terms.joined(rest, test) if test != old else ()

    def _search(
        self, fit: Fit, outputs: range, sign: int, degrees: Array, removed: Array | None = None
    ) -> ConjunctionSearch:
        """A search for the tests that would best move the scores that way, if multiplied by these degrees.

        It sees the gradients as they would be if the `removed` points were taken from each row.
        """
        terms, count, loss = self._terms, len(degrees), fit.problem.loss
        gradients, curvatures = fit.derivatives(outputs)[:, :count]
        if removed is not None:
            gradients = gradients + curvatures * removed
        pairs, rows = np.empty((count, 2)), np.empty(count + 1, np.uint32)
        size, least = (math.inf, 0.0) if terms.binned.min_rows else (float(_SAMPLE), _NEGLIGIBLE)
        start = self._round * math.sqrt(2) % 1
        count = _sample(gradients, curvatures, sign, degrees, size, least, start, pairs, rows)
        goal = Goal(
            True,
            terms.prices.further,
            _SMOOTHING / loss.dispersion,
            multiplicity=terms.prices.multiplicity,
            both_sides=True,
        )
        return ConjunctionSearch(terms.binned, pairs, rows[:count], goal, terms.sides[outputs][sign])


def _form(term: ScoreTerm) -> frozenset[object]:
    return frozenset(term.ramps + term.rule[len(term.ramps) :])


@kernel
def _sample(
    gradients: Array,
    curvatures: Array,
    sign: int,
    degrees: Array,
    size: float,
    least: float,
    start: float,
    pairs: Floats,
    rows: Array,
) -> int:
    """Lists about `size` of the `rows` with any degree, and writes their `pairs` to stand for them all.

    The sampling is systematic from `start`, with chances in proportion to the pairs' sizes. No pair is kept
    for sure unless its size reaches `least`. It returns the number of rows.
    """
    whole = 0.0
    for row in range(len(degrees)):
        whole += degrees[row] * (abs(gradients[row]) + curvatures[row] * degrees[row])
    scale = 1 / max(whole / size, least, 1e-30)
    count, due = 0, start
    for row in range(len(degrees)):
        first, second = sign * gradients[row] * degrees[row], curvatures[row] * degrees[row] * degrees[row]
        chance = min((abs(first) + second) * scale, 1.0)
        inverse = 1 / max(chance, 1e-12)
        pairs[row, 0], pairs[row, 1] = first * inverse, second * inverse
        due += chance
        rows[count] = row
        count = min(int(due), count + 1)
    return count
