"""The ramps that a column can take: where they start, and how their ends are rounded."""

import math
from bisect import bisect_left

import numpy as np

from kb.engine.table import Column, Floats
from kb.grammar.times import DAY, MINUTE
from kb.learners.additive.terms import NARROWEST, Ramp, RampValues
from kb.learners.search.bins import BinSide, NumberBins, Test
from kb.learners.writing.rounding import roundest

_FEWEST_VALUES = 4
"""A column with fewer different values holds flags or codes, and takes no ramps."""
_SOFT_SHARE, _LEAST_SOFT_BINS = 0.2, 2.6
"""A new ramp reaches over this share of the bins on each side, and at most a standard deviation."""
_MOST_DEVIATIONS = 1.0
_LEAST_WIDTH, _MOST_WIDTH = 1e-100, 1e100
_ROUNDING = 0.06
"""Rounding may move each end of a ramp by this share of its length."""
_LONG_SPAN = 60
"""A ramp on dates counts whole days if the column spans this many, and otherwise minutes."""
_SHORTEST_SPAN = 20 * MINUTE / DAY
"""Times that span less take no ramps, since minutes are too coarse for them."""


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
        if self._view.distinct < _FEWEST_VALUES or not self._least <= test.threshold < self._greatest:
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
        centre = test.threshold + 0.5 * (self._is_whole and test.threshold.is_integer())
        return Ramp(self._values, centre, unit, False, self._least, self._greatest)

    def between(self, low: float, high: float, rising: bool) -> Ramp:
        """A ramp with these ends, as far as the column reaches."""
        low, high = max(low, self._least), min(high, self._greatest)
        unit = (high - low) / 2 if rising else (low - high) / 2
        return Ramp(self._values, low / 2 + high / 2, unit, False, self._least, self._greatest)

    def rounded(self, ramp: Ramp, share: float = _ROUNDING) -> Ramp | None:
        """The ramp fixed at round ends that the column could hold, or None if no value lies between them.

        Each end moves by at most `share` of the ramp's length.
        """
        low, high = ramp.ends
        if high > self._greatest or high - low <= 2 * NARROWEST * abs(ramp.unit):
            return None
        reach = min(share, _ROUNDING) * (high - low)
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
            is_misread = self._kind == "date" and self._seconds < DAY and seconds % DAY == 0
            return (seconds + MINUTE * is_misread) / DAY  # Midnight would be written as a whole day.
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
