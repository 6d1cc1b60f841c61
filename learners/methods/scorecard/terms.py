"""The terms of a scorecard: the shapes that a test can take, and what they cost."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import pairwise, zip_longest

import numpy as np

from kb.engine.buffers import LANES, aligned_empty, pack_mask
from kb.engine.table import Array, Column, Examples, Floats
from kb.grammar.lowering import Lowering, Neutral
from kb.grammar.model import RuleSet
from kb.grammar.times import DAY, MINUTE
from kb.learners.additive.regularisation import Prices
from kb.learners.additive.selection import written_classes
from kb.learners.additive.terms import NARROWEST, Ramp, RampValues, ScoreTerm
from kb.learners.search.bins import MISSING_BIN, Binned, BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import complexity_of, without
from kb.learners.writing.rounding import roundest

_OPPOSITES = {
    BinSide.ABOVE: BinSide.BELOW,
    BinSide.BELOW: BinSide.ABOVE,
    BinSide.AMONG: BinSide.AMONG,
}
_GATES_KEPT = 256
"""The latest gates are kept, since the same tests come up again and again."""
_STEP_PRICE, _MANY_VALUES = 2.0, 12
"""What a crisp threshold among many values costs on top of a ramp: effects seldom jump, and steps overfit."""
_LONG_TAIL = 0.3
"""A tail is long if the last bin is wider than this share of all the inner ones."""

_FEWEST_RAMP_VALUES = 4
"""A column with fewer different values holds flags or codes, and takes no ramps."""
_SOFT_SHARE = 0.2
"""A new ramp reaches over this share of the bins on each side, and at most a standard deviation."""
_LEAST_WIDTH, _MOST_WIDTH = 1e-100, 1e100
_RAMP_ROUNDING = 0.06
"""Rounding may move each end of a ramp by this share of its length."""
_LONG_SPAN = 60
"""A ramp on dates counts whole days if the column spans this many, and otherwise minutes."""
_SHORTEST_SPAN = 20 * MINUTE / DAY
"""Times that span less take no ramps, since minutes are too coarse for them."""


class ScorecardTerms:
    """Makes terms from tests, at the current `prices` and L2 penalty, `ridge`, given the columns `used`.

    A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones. Its
    points may have either sign, unless it tests an attribute with a direction. A `fixed` ramp is a straight
    line across its column. `sides` has the spans of outputs that a term may add to, each with the tests that
    may lower it (-1) and raise it (1).
    """

    def __init__(self, examples: Examples, binned: Binned, crisp: bool) -> None:
        self.binned, self.crisp, self.prices = binned, crisp, Prices(0.0, 0.0)
        self.ridge, self.used = 0.0, set[int]()
        self.sides = _allowed_tests(examples, binned)
        self._directions = [column.attribute.direction(examples.target) for column in binned.columns]
        self._rules_of = {span: len(written_classes(span, examples.class_count)) for span in self.sides}
        self.ramp_column, self.shapes = cache(self._ramp_column), cache(self._shapes)
        self._blanks = cache(self._blank_rows)
        self._crisp_part = lru_cache(_GATES_KEPT)(self._new_crisp_part)
        self._blank_degree, self._complexity = cache(self._typical_degree), cache(self._complexity_of)

    def term(
        self, outputs: range, tests: Conjunction, ramps: tuple[Ramp, ...] = (), points: float = 0.0
    ) -> ScoreTerm:
        gate, factors = self._crisp_part(tests[len(ramps) :])
        conditions = log_choices = steps = 0.0
        sign = 0
        for test, ramp in zip_longest(tests, ramps):
            own = self._complexity(test, ramp and ramp.fixed)
            conditions, log_choices, steps = conditions + own[0], log_choices + own[1], steps + own[2]
            steps += 0.0 if test.column in self.used else self.prices.novelty
            sign = sign or own[3]
        cost = (self.prices.of(conditions, log_choices) + steps) * self._rules_of[outputs]
        ridge = self.ridge
        for test, ramp in zip(tests, ramps, strict=False):
            if not ramp.fixed:
                ridge *= self.ramp_column(test.column).steepness(ramp) ** 2
        return ScoreTerm(outputs, gate, ramps, cost, tests, points, sign, factors, ridge)

    def softened(self, outputs: range, tests: Conjunction) -> ScoreTerm:
        """A new term, with a ramp around each threshold that can have one."""
        ramps = {test: shapes[0] for test in tests if (shapes := self.shapes(test))}
        ordered = (*ramps, *(test for test in tests if test not in ramps))
        return self.term(outputs, ordered, tuple(ramps.values()))

    def joined(self, term: ScoreTerm, test: Test) -> Iterator[ScoreTerm]:
        """The term with one more test, in each shape that the test can take."""
        if (test.column, test.side) in [other[:2] for other in term.rule]:
            return
        ramps = self.shapes(test)
        if not ramps or not term.rule:
            yield self.term(term.outputs, (*term.rule, test), term.ramps)
        for ramp in ramps:
            yield self.term(term.outputs, (test, *term.rule), (ramp, *term.ramps))

    def without(self, term: ScoreTerm, index: int) -> ScoreTerm:
        return self.term(term.outputs, without(term.rule, index), without(term.ramps, index))

    def is_allowed(self, term: ScoreTerm) -> bool:
        """Whether one sign of its points obeys all the directions, and it has the least rows."""
        if term.sign and any(self._sign_of(test) == -term.sign for test in term.rule):
            return False
        return self.is_supported(term.rule)

    def is_supported(self, tests: Conjunction) -> bool:
        """Whether the tests hold together on the least rows and, if they are crisp, fail on as many."""
        if not (least := self.binned.min_rows):
            return True
        holds = self.binned.holds(tests)
        is_soft = any(test.fully is not None for test in tests)
        return int(holds.sum()) >= least and (is_soft or int((~holds).sum()) >= least)

    def opposite(self, test: Test) -> Test | None:
        """The test that passes the other values, if there is one that may be written."""
        if test.side == BinSide.KNOWN:
            return self.binned.test(test.column, int(BinSide.MISSING), -1 << MISSING_BIN)
        if test.side not in _OPPOSITES or (test.side == BinSide.AMONG and not self.binned.negations):
            return None
        every_bin = (1 << self.binned.views[test.column].size) - 1
        return test._replace(side=int(_OPPOSITES[BinSide(test.side)]), bins=test.bins ^ every_bin)

    def middle_test(self, column: int) -> Test:
        size = self.binned.views[column].size
        return self.binned.test(column, int(BinSide.ABOVE), (1 << size) - (1 << size // 2))

    def _shapes(self, test: Test) -> list[Ramp]:
        """A ramp around the threshold, one from there to either end of the column, and a straight line."""
        if self.crisp or not self.binned.is_threshold(test):
            return []
        column = self.ramp_column(test.column)
        if not (around := column.ramp(test)):
            return []
        line, (low, high) = column.line, around.ends
        rising, (least, greatest) = test.side == BinSide.ABOVE, line.ends
        bent = [
            column.between(start, end, rising)
            for start, end in ((least, high), (low, greatest))
            if start < end
        ]
        return [around, *bent, line if rising else line._replace(unit=-line.unit)]

    def _sign_of(self, test: Test) -> int:
        return self._directions[test.column] * (1 if test.side == BinSide.ABOVE else -1)

    def _complexity_of(self, test: Test, is_line: bool | None) -> tuple[float, float, float, int]:
        """A test's `complexity_of`, its further price and the sign that it demands.

        `is_line` is None for a crisp test. A straight line does not pay for the choice of a threshold.
        """
        conditions, log_choices = complexity_of(self.binned, (test,))
        view = self.binned.views[test.column]
        is_fine = isinstance(view, NumberBins) and view.distinct > _MANY_VALUES
        step = _STEP_PRICE if is_line is None and is_fine and self.shapes(test) else 0.0
        return conditions, 0.0 if is_line else log_choices, step, self._sign_of(test)

    def _new_crisp_part(self, tests: Conjunction) -> tuple[Array | None, Array | None]:
        """The gate and factors of crisp tests. A row passes a test on its blank, at the typical degree."""
        if not tests:
            return None, None
        binned = self.binned
        neutral = [test for test in tests if binned.has_missing[test.column] and self._blank_degree(test)]
        gate = binned.mask(test for test in tests if test not in neutral)
        if not neutral:
            return gate, None
        factors = aligned_empty((len(gate) * LANES,), np.float32)
        factors.fill(1)
        for test in neutral:
            blanks, mask = self._blanks(test.column)
            gate = gate & (binned.mask([test]) | mask)
            factors[blanks] *= self._blank_degree(test)
        return gate, factors

    def _blank_rows(self, column: int) -> tuple[Array, Array]:
        """A column's blanks, as row numbers and as a mask."""
        is_blank = self.binned.by_column[column] == MISSING_BIN
        return np.flatnonzero(is_blank), pack_mask(is_blank)

    def _typical_degree(self, test: Test) -> float:
        """What the engine gives the written test on a missing value."""
        lowered = Lowering(RuleSet(attributes=(self.binned.columns[test.column].attribute,)))(
            self.binned.written(test)
        )
        return lowered.degree if isinstance(lowered, Neutral) else 0.0

    def _ramp_column(self, column: int) -> RampColumn:
        view = self.binned.views[column]
        assert isinstance(view, NumberBins)
        return RampColumn(self.binned.columns[column], view)


class RampColumn:
    """A column of numbers, dates or times, as the fitter reads it."""

    def __init__(self, column: Column, view: NumberBins) -> None:
        self._view, self._kind = view, column.attribute.kind
        self._tops: list[float] = view.tops.tolist()
        known = column.values[column.known()]
        # A ramp compares times only as finely as its ends are written.
        self._seconds = MINUTE if view.timed and np.ptp(known) < _LONG_SPAN else DAY
        self._numbers, typical = self._coarsened(column.values), None
        if column.attribute.usually and len(known) < len(column.values):
            values, shares = np.array(column.attribute.typical_weights()).T
            typical = np.array([self._coarsened(values), shares])
        self._values = RampValues(self._numbers, typical)
        known = self._coarsened(known)
        negative = known < 0
        codes = list(view.codes.values())
        if view.size > 2 * len(codes) and min(codes, default=0) < 0 and np.isin(known[negative], codes).all():
            known = known[~negative]  # These are special codes, and no ramp may reach them.
        self._least, self._greatest = float(known.min()), float(known.max())
        self.deviation = float(known.std()) if self._greatest - self._least < _MOST_WIDTH else math.inf
        self._is_whole = bool((known == np.floor(known)).all())

    def ramp(self, test: Test) -> Ramp | None:
        """A test's first ramp. Flags, codes and numbers whose slope would overflow get none."""
        tops = self._tops
        if self._view.distinct < _FEWEST_RAMP_VALUES or not self._least <= test.threshold < self._greatest:
            return None
        if self._view.timed and self._greatest - self._least < _SHORTEST_SPAN:
            return None
        place = bisect_left(tops, test.threshold)
        reach = max(2, _SOFT_SHARE * len(tops))
        low, high = max(place - int(reach), 0), min(place + int(reach), len(tops) - 1)
        width = min(self.deviation, (tops[high] - tops[low]) / max(high - low, 1) * reach)
        if not (_LEAST_WIDTH < width < _MOST_WIDTH and self._values.resolves(test.threshold, width)):
            return None
        unit = width if test.side == BinSide.ABOVE else -width
        centre = test.threshold + (0.5 if self._is_whole and test.threshold.is_integer() else 0.0)
        return Ramp(self._values, centre, unit, False, self._least, self._greatest)

    @cached_property
    def line(self) -> Ramp:
        """A rising straight line, short of any long tail, where a few rows would decide the slope."""
        assert self._view.nexts is not None
        least, greatest = self._least, self._greatest
        low, high = max(self._tops[0], least), float(self._view.nexts[-1])
        reach = _LONG_TAIL * (high - low) if low < high else math.inf
        ends = (least if least > low - reach else low), (greatest if greatest < high + reach else high)
        return self.between(*ends, True)._replace(fixed=True)

    def steepness(self, ramp: Ramp) -> float:
        """The share of its points that a ramp gives along the line, which is less if it runs into a tail."""
        (low, high), (least, greatest) = ramp.ends, self._line_ends
        return min((greatest - least) / (high - low), 1.0)

    @cached_property
    def _line_ends(self) -> tuple[float, float]:
        return self.line.ends

    def pieces(self, count: int) -> list[Ramp]:
        """About so many ramps end to end along the line, which are shorter where the rows are dense."""
        low, high = self.line.ends
        inner = [top for top in self._tops if low < top < high]
        shares = (1 - np.cos(np.linspace(0, math.pi, count + 1)[1:-1])) / 2
        knots = sorted({low, high, *(inner[int(share * len(inner))] for share in shares if inner)})
        ends = [(start, end) for start, end in pairwise(knots) if self._values.resolves(start, end - start)]
        return [self.between(start, end, True)._replace(fixed=True) for start, end in ends]

    def between(self, low: float, high: float, rising: bool) -> Ramp:
        """A ramp with these ends, as far as the column reaches."""
        low, high = max(low, self._least), min(high, self._greatest)
        unit = (high - low) / 2 if rising else (low - high) / 2
        return Ramp(self._values, low / 2 + high / 2, unit, False, self._least, self._greatest)

    def rounded(self, ramp: Ramp, share: float = _RAMP_ROUNDING) -> Ramp | None:
        """The ramp fixed at round ends that the column could hold, or None if no value lies between them.

        Each end moves by at most `share` of the ramp's length.
        """
        low, high = ramp.ends
        if high > self._greatest or high - low <= 2 * NARROWEST * abs(ramp.unit):
            return None
        reach = min(share, _RAMP_ROUNDING) * (high - low)
        if self._is_whole and reach < 0.5 and self._least < low and high < self._greatest:
            # On so short a slope the middle matters more than the ends, so it moves by a quarter at most.
            both = round(low + high)
            low = min(
                max(round((both - (high - low)) / 2), both - self._greatest, self._least), (both - 1) // 2
            )
            high = both - low
        low, high = self._round(low, reach), self._round(high, reach)
        if not ((low < self._numbers) & (self._numbers < high)).any():
            return None
        unit = math.copysign(high - low, ramp.unit)  # Twice too wide, so that the ends are the two limits.
        return Ramp(self._values, low / 2 + high / 2, unit, True, low, high)

    def _round(self, end: float, reach: float) -> float:
        if self._kind != "number":
            seconds = round(end * DAY / self._seconds) * self._seconds
            if self._kind == "date" and self._seconds < DAY and seconds % DAY == 0:
                seconds += MINUTE  # Midnight would be written as a whole day.
            return seconds / DAY
        reach = max(reach, 0.5) if self._is_whole else reach
        # No end goes past the values seen, but any amount could be 0.
        least = 0.0 if self._least > 0 and end <= reach else self._least
        low, high = max(end - reach, least), min(end + reach, self._greatest)
        if low <= 0 <= high:
            return 0.0
        number = roundest(low / 2 + high / 2, (high - low) * (0.5 + 1e-9))
        return float(round(number)) if self._is_whole else number

    def _coarsened(self, values: Floats) -> Floats:
        if not self._view.timed:
            return values
        coarse: Floats = np.floor(np.rint(values * DAY) / self._seconds) * self._seconds / DAY
        return coarse


def _allowed_tests(examples: Examples, binned: Binned) -> dict[range, dict[int, Array]]:
    """The spans of outputs that a rule may speak for, each with the tests that may lower it and raise it.

    Under declared directions, a test speaks for or against every class from some class up. Then a better
    value can never lower the decision.
    """
    count = max(examples.class_count, 1)
    codes = np.where([bool(each.attribute.better) for each in binned.columns], 0, binned.code_sides)
    towards = {sign: binned.sides_towards(sign > 0, examples.target) | codes for sign in (-1, 1)}
    if count <= 2:
        return {range(count - 1, count): towards}
    undirected = dict.fromkeys((-1, 1), binned.sides_towards(None) | codes)
    spans = {range(own, own + 1): undirected for own in np.flatnonzero(examples.class_sizes()).tolist()}
    if examples.is_directed:
        spans |= {range(boundary, count): towards for boundary in range(1, count)}
    return {span: sides for span, sides in spans.items() if sides[1].any()}
