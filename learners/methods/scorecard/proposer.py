"""Proposes terms for a scorecard: searches a sample of the rows' gradients, and softens the thresholds."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from kb.engine.buffers import pack_mask
from kb.engine.jit import kernel
from kb.engine.table import Array, Column, Examples, Floats
from kb.grammar.lowering import Lowering, Neutral
from kb.grammar.model import RuleSet
from kb.grammar.times import DAY, MINUTE
from kb.learners.additive.fitter import Fit
from kb.learners.additive.growth import written_classes
from kb.learners.additive.regularisation import Prices, effective_weights
from kb.learners.additive.terms import NARROWEST, Ramp, RampValues, ScoreTerm, padded_float32
from kb.learners.method import Monitor, Options
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import dominant, most_outliers
from kb.learners.rows.sampling import sampled_if_long
from kb.learners.search.bins import MISSING_BIN, Binned, BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, complexity_of, search_depth, without
from kb.learners.writing.rounding import roundest

_SMOOTHING = 0.3
"""Added to a rule's curvature in the search, so that rules with few rows gain less."""
_GATES_KEPT = 64
"""The latest gates are kept, since the same tests come up again and again."""
_BEAM_WIDTH = 3
"""The rules of each length that the search extends. Its time grows in proportion."""

_FEWEST_RAMP_VALUES = 4
"""A column with fewer different values holds flags or codes, and takes no ramps."""
_SOFT_SHARE, _LEAST_SOFT_BINS = 0.2, 2.6
"""A new ramp reaches over this share of the bins on each side, and at most a standard deviation."""
_MOST_DEVIATIONS = 1.0
_LEAST_WIDTH, _MOST_WIDTH = 1e-100, 1e100
_RAMP_ROUNDING = 0.06
"""Rounding may move each end of a ramp by this share of its length."""
_LONG_SPAN = 60
"""A ramp on dates counts whole days if the column spans this many, and otherwise minutes."""
_SHORTEST_SPAN = 20 * MINUTE / DAY
"""Times that span less take no ramps, since minutes are too coarse for them."""

_SAMPLE_SHARE, _LEAST_SAMPLE = 0.3, 3000
"""The small sample's share of the rows, and its least size. Smaller is faster, but noisier."""
_ALWAYS_KEPT = 0.02
"""The full sample keeps every row whose |gradient| + curvature reaches this, and thins the others."""

_MOST_SCORES = 20_000_000
"""Rows × classes: the fitter holds a few arrays of this size."""


class ScorecardProposer:
    """Turns the conjunctions that the search finds into terms. `spans` gives each span's allowed tests.

    A term's `rule` is its tests: first the soft ones, in the order of its ramps, then the crisp ones.
    Its user may change `prices`, `depth` (the most conditions) and `thorough` between proposals.
    """

    def __init__(
        self, binned: Binned, spans: dict[range, Array], prices: Prices, options: Options, thorough: bool
    ) -> None:
        self.binned = binned
        self.prices = prices
        self.depth = search_depth(options.max_conditions)
        self.ramp_column = cache(self._ramp_column)
        self.first_ramp = cache(self._first_ramp)
        self._crisp_part = lru_cache(_GATES_KEPT)(self._new_crisp_part)
        self._blank_degree = cache(self._typical_degree)
        self.spans = spans
        output_count = max((outputs.stop for outputs in spans), default=0)
        self._rules_of = {outputs: len(written_classes(outputs, output_count)) for outputs in spans}
        self._options = options
        self.thorough = thorough

    def propose(self, fit: Fit, outputs: range) -> Iterator[ScoreTerm]:
        """Yields terms lazily, so that a fallback costs nothing unless the terms before it fail."""
        goal = Goal(True, self.prices.further, _SMOOTHING, multiplicity=self.prices.multiplicity)
        for pairs, rows in gradient_samples(
            fit, outputs, self._options.seed, self.thorough or self.binned.min_rows > 0
        ):
            search = ConjunctionSearch(self.binned, pairs, rows, goal, self.spans[outputs])
            found = search.best(self.depth, _BEAM_WIDTH)
            if not found:
                return
            rivals = found if self.thorough else []
            for tests in dict.fromkeys(each.tests for each in (search.refine(found[0]), *rivals)):
                if self._options.crisp and not self.thorough:
                    tests = search.sharpen(tests)
                yield (term := self.term(outputs, tests, soft=not self._options.crisp))
                if term.ramps and not self.thorough and found[0].worth > self.prices.first:
                    # A ramp blurs a narrow band of values away, and tuning cannot bring it back.
                    yield self.term(outputs, tests, soft=False)

    def simplify(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        for index in range(len(term.rule) if len(term.rule) > 1 else 0):
            yield self.rebuilt(term, without(term.rule, index), without(term.ramps, index))

    def rebuilt(self, term: ScoreTerm, tests: Conjunction, ramps: tuple[Ramp, ...]) -> ScoreTerm:
        """The term with these tests, at the current prices. The tests past its ramps make up the gate."""
        gate, factors = self._crisp_part(tests[len(ramps) :])
        cost = self.cost(term.outputs, tests)
        return ScoreTerm(term.outputs, gate, ramps, cost, tests, term.points, factors=factors)

    def is_supported(self, tests: Conjunction) -> bool:
        """Whether the tests hold together on as many rows as the user demands."""
        return not self.binned.min_rows or int(self.binned.holds(tests).sum()) >= self.binned.min_rows

    def cost(self, outputs: range, tests: Conjunction) -> float:
        price = self.prices.of(*complexity_of(self.binned, tests))
        return price * self._rules_of[outputs]

    def term(self, outputs: range, tests: Conjunction, soft: bool) -> ScoreTerm:
        """A new term without points. If `soft`, each test that can have a ramp gets one."""
        ramps = {test: ramp for test in tests if soft and (ramp := self.first_ramp(test))}
        ordered = (*ramps, *(test for test in tests if test not in ramps))
        return self.rebuilt(ScoreTerm(outputs), ordered, tuple(ramps.values()))

    def _new_crisp_part(self, tests: Conjunction) -> tuple[Array | None, Array | None]:
        """The gate and factors of crisp tests. A row passes a test on its blank, at the typical degree."""
        if not tests:
            return None, None
        binned = self.binned
        neutral = [test for test in tests if binned.has_missing[test.column] and self._blank_degree(test)]
        gate = binned.mask(test for test in tests if test not in neutral)
        if not neutral:
            return gate, None
        factors = np.ones(binned.table.row_count)
        for test in neutral:
            blanks = binned.by_column[test.column] == MISSING_BIN
            gate = gate & (binned.mask([test]) | pack_mask(blanks))
            factors[blanks] *= self._blank_degree(test)
        return gate, padded_float32(factors)

    def _typical_degree(self, test: Test) -> float:
        """What the engine gives the written test on a missing value."""
        lowered = Lowering(RuleSet(attributes=(self.binned.columns[test.column].attribute,)))(
            self.binned.written(test)
        )
        return lowered.degree if isinstance(lowered, Neutral) else 0.0

    def _first_ramp(self, test: Test) -> Ramp | None:
        return self.ramp_column(test.column).ramp(test) if self.binned.is_threshold(test) else None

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
        reach = max(_LEAST_SOFT_BINS, _SOFT_SHARE * len(tops))
        low, high = max(place - int(reach), 0), min(place + int(reach), len(tops) - 1)
        width = min(_MOST_DEVIATIONS * self.deviation, (tops[high] - tops[low]) / max(high - low, 1) * reach)
        if not (_LEAST_WIDTH < width < _MOST_WIDTH and self._values.resolves(test.threshold, width)):
            return None
        unit = width if test.side == BinSide.ABOVE else -width
        centre = test.threshold + (0.5 if self._is_whole and test.threshold.is_integer() else 0.0)
        return Ramp(self._values, centre, unit, False, self._least, self._greatest)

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


def gradient_samples(fit: Fit, outputs: range, seed: int, thorough: bool) -> Iterator[tuple[Floats, Array]]:
    """Yields `Fit.derivative_pairs` (rows, 2) and the indices of sampled rows, reweighted to stand for all.

    Unless `thorough`, a small sample comes first. If it left out rows that matter, a full one follows.
    """
    row_count = fit.problem.row_count
    start = (seed % 1009 * math.sqrt(2) + len(fit.terms) * math.sqrt(3)) % 1
    small = math.inf if thorough else max(_LEAST_SAMPLE, row_count * _SAMPLE_SHARE)
    for size in (float(small), math.inf):
        pairs, rows = fit.derivative_pairs(outputs), np.empty(row_count + 1, np.uint32)
        count, thinned = _sample(size, start, pairs, rows)
        yield pairs, rows[:count]
        if not thinned:
            return


@kernel
def _sample(size: float, start: float, pairs: Floats, rows: Array) -> tuple[int, bool]:
    """Systematic sampling of about `size` rows at most, with chances in proportion to their pairs' sizes.

    It fills `rows` and reweights their pairs. It returns their count, and whether a full sample is larger.
    """
    whole = 0.0
    for row in range(len(pairs)):
        whole += abs(pairs[row, 0]) + pairs[row, 1]
    scale = 1 / max(whole / size, _ALWAYS_KEPT)
    count, due = 0, start
    for row in range(len(pairs)):
        due += min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        rows[count] = row
        count = min(int(due), count + 1)
    for row in rows[:count]:
        keep = min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        pairs[row, 0] /= max(keep, 1e-12)
        pairs[row, 1] /= max(keep, 1e-12)
    return count, whole / size > 2 * _ALWAYS_KEPT


def training_rows(examples: Examples, options: Options, monitor: Monitor) -> tuple[Examples, Floats]:
    """The rows to learn from, sampled if there are too many, and their weights."""
    weights = row_weights(examples, options.balanced)
    most_rows = min(int(options.settings["sample"]), _MOST_SCORES // (examples.class_count or 1))
    examples, weights = sampled_if_long(examples, weights, most_rows, options.seed, monitor)
    # With each class together, a rule has no gradient in most runs of rows, and the fitter skips those.
    by_class = np.argsort(examples.labels, kind="stable")
    return examples.take(by_class), effective_weights(_without_outliers(examples, weights), weights)[by_class]


def binned_for(examples: Examples, options: Options, neutral: bool = True) -> Binned:
    settings = options.settings
    return Binned(examples.table, None, bool(settings["negations"]), int(settings["min_rows"]), neutral)


def _without_outliers(examples: Examples, weights: Floats) -> Examples:
    """The examples with the median for any dominant amount, which alone would set the effective weights."""
    if examples.target.kind != "amount" or weights.min() == weights.max():
        return examples
    amounts, median = examples.labels, np.median(examples.labels)
    marked = dominant(amounts - median, weights, most_outliers(amounts))
    return replace(examples, labels=np.where(marked, median, amounts))
