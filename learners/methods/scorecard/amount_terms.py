"""The terms of a scorecard of amounts: their shapes and costs, and the candidates of each round."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.grammar.model import Target
from kb.learners.additive.fitter import Fit
from kb.learners.additive.regularisation import Prices
from kb.learners.additive.terms import Ramp, ScoreTerm, padded_float32
from kb.learners.method import Options
from kb.learners.methods.scorecard.finishing import hardened
from kb.learners.methods.scorecard.proposer import ScorecardProposer
from kb.learners.search.bins import Binned, BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, complexity_of, without

AMOUNT = range(1)
"""The only output."""
_OPPOSITES = {BinSide.ABOVE: BinSide.BELOW, BinSide.BELOW: BinSide.ABOVE, BinSide.AMONG: BinSide.AMONG}
_LONG_TAIL = 0.3
"""A tail is long if the last bin is wider than this share of all the inner ones."""
_STEP_CHOICES, _MANY_VALUES = 1.5, 12
"""A crisp threshold among many values has this added to its `log_choices`, since amounts seldom jump."""
_RIDGE, _RIDGE_LIMIT = 4.0, 2.0
"""The L2 penalty on small points, and the most that it adds for large ones."""
_RIDGE_DEVIATIONS = 2.5
"""On a wider ramp, the penalty is on the points gained over this many standard deviations of its column."""

_SINGLE_TESTS, _SINGLE_SHARE = 6, 0.15
"""The new single tests that a round tries: this many, or this share of the columns if that is more."""
_BEAM_DEPTH, _BEAM_WIDTH = 2, 2
"""The search for whole new rules. Longer ones grow from present rules, a test at a time."""
_REVISED = 10
"""The present rules that are searched around in a round. Each takes a search for each of its tests."""
_SMOOTHING = 3.0
"""The rows added to a rule's own in the search, so that rules with few rows gain less."""
_NARROW = 0.5
"""A ramp that has shrunk to this share of its first width is offered as a crisp test too."""
_LINE_ROUNDS = 3
"""Straight lines are offered in this many rounds at first, and then once in this many."""
_LEAST_SHARE = 0.5
"""A further test is offered only if, as a crisp one, it gains this share of its price."""


class AmountTerms(ScorecardProposer):
    """A term's points may have either sign, unless it tests an attribute with a direction.

    Then they stay at 0 or above, and a term that must take points away has negative degrees. A `fixed` ramp
    is a straight line across its column. `spread` is that of `Amounts`.
    """

    def __init__(self, binned: Binned, target: Target, options: Options, spread: float) -> None:
        self._directions = [column.attribute.direction(target) for column in binned.columns]
        self._is_directed = any(self._directions)
        sides = binned.sides_towards(True, target) | binned.sides_towards(False, target)
        super().__init__(binned, {AMOUNT: sides}, Prices(0.0, 0.0), options, thorough=True)
        self.crisp, self._ridge = options.crisp, _RIDGE / spread
        self.empty = ScoreTerm(AMOUNT, rule=())
        self.shapes = cache(self._shapes)
        self._line, self._complexity = cache(self._new_line), cache(self._complexity_of)

    def rebuilt(self, term: ScoreTerm, tests: Conjunction, ramps: tuple[Ramp, ...]) -> ScoreTerm:
        gate, factors = self._crisp_part(tests[len(ramps) :])
        monotone_signs = self.monotone_signs(tests) if self._is_directed else ()
        if -1 in monotone_signs:
            factors = padded_float32(-np.ones(self.binned.table.row_count) if factors is None else -factors)
        conditions, log_choices, ridge = 0.0, 0.0, self._ridge
        for test, ramp in zip_longest(tests, ramps):
            own = self._complexity(test, ramp)
            conditions, log_choices, ridge = conditions + own[0], log_choices + own[1], ridge * own[2]
        cost, ridge = (
            self.prices.of(conditions, log_choices),
            ridge / (1 + ridge * term.points**2 / _RIDGE_LIMIT),
        )
        return ScoreTerm(AMOUNT, gate, ramps, cost, tests, term.points, not monotone_signs, factors, ridge)

    def monotone_signs(self, tests: Conjunction) -> set[int]:
        """The signs that the directions of the tested attributes demand of the points."""
        return {
            self._directions[test.column] * (1 if test.side == BinSide.ABOVE else -1)
            for test in tests
            if self._directions[test.column]
        }

    def is_allowed(self, term: ScoreTerm) -> bool:
        return (term.signed or len(self.monotone_signs(term.rule)) == 1) and self.is_supported(term.rule)

    def opposite(self, test: Test) -> Test | None:
        """The test that passes the other known values, if there is one that may be written."""
        if test.side not in _OPPOSITES or (test.side == BinSide.AMONG and not self.binned.negations):
            return None
        every_bin = (1 << self.binned.views[test.column].size) - 1
        return test._replace(side=int(_OPPOSITES[BinSide(test.side)]), bins=test.bins ^ every_bin)

    def joined(self, term: ScoreTerm, test: Test) -> Iterator[ScoreTerm]:
        """The term with one more test, in each shape that the test can take."""
        if (test.column, test.side) in [other[:2] for other in term.rule]:
            return
        ramps = self.shapes(test)
        if not ramps or not term.rule:
            yield self.rebuilt(term, (*term.rule, test), term.ramps)
        for ramp in ramps:
            yield self.rebuilt(term, (test, *term.rule), (ramp, *term.ramps))

    def _shapes(self, test: Test) -> list[Ramp]:
        """A ramp around the threshold, one from there to either end of the column, and a straight line."""
        if self.crisp or not (around := self.first_ramp(test)):
            return []
        column = self.ramp_column(test.column)
        line, (low, high) = self._line(test.column), around.ends
        rising, (least, greatest) = test.side == BinSide.ABOVE, line.ends
        bent = [
            column.between(start, end, rising)
            for start, end in ((least, high), (low, greatest))
            if start < end
        ]
        return [around, *bent, line if rising else line._replace(unit=-line.unit)]

    def _new_line(self, column: int) -> Ramp:
        """A rising straight line, short of any long tail, where a few rows would decide the slope."""
        view, ramps = self.binned.views[column], self.ramp_column(column)
        assert isinstance(view, NumberBins)
        assert view.nexts is not None
        least, greatest = ramps.between(-math.inf, math.inf, True).ends
        low, high = max(float(view.tops[0]), least), float(view.nexts[-1])
        reach = _LONG_TAIL * (high - low) if low < high else math.inf
        ends = (least if least > low - reach else low), (greatest if greatest < high + reach else high)
        return ramps.between(*ends, True)._replace(fixed=True)

    def _complexity_of(self, test: Test, ramp: Ramp | None) -> tuple[float, float, float]:
        """A test's `complexity_of`, and its factor on the L2 penalty.

        A straight line has no threshold to overfit, so it does not pay for the choice of one.
        """
        view, (conditions, log_choices) = self.binned.views[test.column], complexity_of(self.binned, (test,))
        if ramp:
            low, high = ramp.ends
            narrowness = min(_RIDGE_DEVIATIONS * self.ramp_column(test.column).deviation / (high - low), 1.0)
            return conditions, 0.0 if ramp.fixed else log_choices, narrowness**2
        if isinstance(view, NumberBins) and test.side <= BinSide.BELOW and view.distinct > _MANY_VALUES:
            log_choices += _STEP_CHOICES
        return conditions, log_choices, 1.0


class _Errors(NamedTuple):
    """The residuals and weights, each (rows,), that a round's searches share, and their smoothing."""

    residuals: Floats
    weights: Floats
    smoothing: float


class Candidates:
    """Offers many terms at once, since under squared error they are cheap to compare."""

    def __init__(self, terms: AmountTerms) -> None:
        self._terms = terms
        self._last_revised: dict[Conjunction, int] = {}
        self._round = 0

    def offer(self, fit: Fit, residuals: Floats, weights: Floats, depth: int) -> list[ScoreTerm]:
        """New rules of up to `depth` tests, and other forms of the present ones. Each array is (rows,)."""
        self._round += 1
        errors = _Errors(residuals, weights, _SMOOTHING * float(weights.mean()))
        found = [*self._new_rules(errors, depth), *self.simpler(fit)]
        if self._round <= _LINE_ROUNDS or self._round % _LINE_ROUNDS == 0:
            found[:0] = self._lines()
        for term in sorted(fit.terms, key=lambda term: self._last_revised.get(term.rule, 0))[:_REVISED]:
            self._last_revised[term.rule] = self._round
            found += self._revised(fit, term, errors, depth)
        return self.distinct(fit, filter(self._terms.is_allowed, found))

    def distinct(self, fit: Fit, found: Iterable[ScoreTerm]) -> list[ScoreTerm]:
        """The first term of each form that the fit does not have."""
        forms: dict[object, ScoreTerm | None] = dict.fromkeys(map(_form, fit.terms))
        for term in found:
            forms.setdefault(_form(term), term)
        return list(filter(None, forms.values()))

    def simpler(self, fit: Fit) -> Iterator[ScoreTerm]:
        """Each term without one of its tests, or with a narrow ramp made crisp."""
        for term in fit.terms:
            yield from self._terms.simplify(term)
            for index in range(len(term.ramps)):
                if harder := hardened(term, index, _NARROW, self._terms):
                    yield harder

    def _lines(self) -> Iterator[ScoreTerm]:
        """A straight line for each column of numbers. Similar columns can hide its gain from a search."""
        terms = self._terms
        for column, view in enumerate(terms.binned.views):
            if isinstance(view, NumberBins) and view.size > 1:
                test = terms.binned.test(column, int(BinSide.ABOVE), (1 << view.size) - (1 << view.size // 2))
                yield (line := terms.rebuilt(terms.empty, (test,), tuple(terms.shapes(test)[-1:])))
                yield from self._lengthened(line)

    def _lengthened(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        """The term with each line that stops short of a long tail carried on to its end, as a ramp."""
        for index, line in enumerate(term.ramps):
            column = self._terms.ramp_column(term.rule[index].column)
            if line.fixed and (whole := column.between(-math.inf, math.inf, line.unit > 0)).ends != line.ends:
                yield self._terms.rebuilt(
                    term, term.rule, (*term.ramps[:index], whole, *term.ramps[index + 1 :])
                )

    def _new_rules(self, errors: _Errors, depth: int) -> Iterator[ScoreTerm]:
        terms, everywhere = self._terms, np.ones(len(errors.weights), np.float32)
        width = max(_SINGLE_TESTS, int(_SINGLE_SHARE * len(terms.binned.views)))
        raising, lowering = (self._search(errors, sign, everywhere) for sign in (1.0, -1.0))
        # A test that lowers the amount has an opposite that raises it, unless that may not be written.
        has_opposites = terms.binned.negations and not terms.binned.min_rows
        for search in (raising,) if has_opposites else (raising, lowering):
            for (test,) in search.promising(1, width):
                yield from terms.joined(terms.empty, test)
        for search in (raising, lowering) if depth > 1 else ():
            found = search.promising(min(depth, _BEAM_DEPTH), _BEAM_WIDTH)
            yield from (terms.term(AMOUNT, tests, not terms.crisp) for tests in found if len(tests) > 1)

    def _revised(self, fit: Fit, term: ScoreTerm, errors: _Errors, depth: int) -> Iterator[ScoreTerm]:
        """The term with one more test, with each test chosen again, and with lines that reach further."""
        terms, degrees = self._terms, fit.problem.degrees(term)
        sign = math.copysign(1, term.points) * min(terms.monotone_signs(term.rule), default=1)
        if len(term.rule) < depth:
            for (test,) in self._search(errors, sign, degrees).promising(1, 1, _LEAST_SHARE):
                yield from terms.joined(term, test)
        yield from self._lengthened(term)
        if len(term.rule) > 1 or not term.ramps:
            unexplained = errors._replace(residuals=errors.residuals + term.points * degrees)
            for index, old in enumerate(term.rule):
                rest = terms.rebuilt(term, without(term.rule, index), without(term.ramps, index))
                for _, (test,) in self._search(unexplained, sign, fit.problem.degrees(rest)).best(1, 1):
                    yield from terms.joined(rest, test) if test != old else ()

    def _search(self, errors: _Errors, sign: float, degrees: Array) -> ConjunctionSearch:
        """A search for the tests that would best move the scores that way, if multiplied by these degrees."""
        pairs, rows = np.empty((len(degrees), 2)), np.empty(len(degrees), np.uint32)
        prices = self._terms.prices
        count = _fill_pairs(errors.residuals, errors.weights, sign, degrees, pairs, rows)
        goal = Goal(True, prices.further, errors.smoothing, multiplicity=prices.multiplicity)
        return ConjunctionSearch(self._terms.binned, pairs, rows[:count], goal, self._terms.spans[AMOUNT])


def _form(term: ScoreTerm) -> frozenset[object]:
    return frozenset(term.ramps + term.rule[len(term.ramps) :])


@kernel
def _fill_pairs(
    residuals: Floats, weights: Floats, sign: float, degrees: Array, pairs: Floats, rows: Array
) -> int:
    """Writes each row's pair for the search, lists the `rows` with any degree, and returns their count."""
    count = 0
    for row in range(len(degrees)):
        degree = abs(degrees[row])
        pairs[row, 0] = sign * weights[row] * degree * residuals[row]
        pairs[row, 1] = weights[row] * degree * degree
        rows[count] = row
        count += degree > 0
    return count
