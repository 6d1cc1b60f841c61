"""Chooses the bands and categories in which a column is counted. None of them gives away a single row."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Column, Floats
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute, Kind
from kb.grammar.times import DAY

MOST_BANDS = 10
MOST_CATEGORIES = 50
FEWEST_ROWS = 10
"""How many rows a band is meant to hold at least, and how many must share a value before it is named."""
COMMON_TEXT = 0.05
"""The share of rows that a value of free text needs before it is stored."""
_LEEWAY = 0.2
"""How far a cut may move to reach a round number, as a share of a band's rows."""
_FEWEST_BEYOND = FEWEST_ROWS // 2
"""How many rows lie at or beyond any value from which a cut is worked out."""
_OUTERMOST = 0.01
"""The share of rows at each end that has no say in where the fences stand."""
_MANY = 0.01
"""The share of rows from which a value would move the index, if it slipped over a cut."""
_NEAR = 0.01
"""Two numbers are as good as equal if they differ by this share of the gap to the next."""
_NOISE_DECIMALS = 4
_CLOCK_STEPS = (DAY, 3600, 900, 60, 1)


class _Sorted(NamedTuple):
    """Distinct `values` in rising order, with the `rows` and the `mass` of weight that each has."""

    values: Floats
    rows: Array
    mass: Array

    def quantiles(self, shares: Floats) -> Array:
        """They stop short of the first and last few rows."""
        rows, mass = self.rows.cumsum(), self.mass.cumsum()
        least, greatest = rows.searchsorted([_FEWEST_BEYOND, rows[-1] + 1 - _FEWEST_BEYOND])
        found: Array = self.values[mass.searchsorted(shares * mass[-1]).clip(least, greatest)]
        return found


def choose_cuts(column: Column, weights: Floats | None) -> tuple[float, ...]:
    """Round numbers that make about ten bands. A value that fills a band by itself is a tie, listed twice.

    The other rows share the remaining bands, however few they are, so that a thin tail has bands of its own.
    """
    is_usable = np.isfinite(column.values) & (column.values != AMBIGUOUS_PERCENT)
    values, kind = column.values[is_usable], column.attribute.kind
    if len(values) < FEWEST_ROWS:
        return ()
    whole = _sorted(values, None if weights is None else weights[is_usable])
    whole = _without_noise(whole) if kind == "number" else whole
    is_tie = (whole.rows >= FEWEST_ROWS) & (whole.mass >= whole.mass.sum() / MOST_BANDS)
    ties, rest = whole.values[is_tie].tolist(), _Sorted(*(each[~is_tie] for each in whole))
    cuts = set[float]()
    if rest.rows.sum() >= FEWEST_ROWS:
        count = max(2, min(MOST_BANDS - len(ties), int(rest.rows.sum()) // FEWEST_ROWS))
        cuts.update(_inner_cuts(whole, rest, count, kind))
        if kind == "number":
            cuts.update(_fences(whole, rest, ties))
    return tuple(sorted([*cuts.difference(ties), *ties, *ties]))


def _sorted(values: Floats, weights: Floats | None) -> _Sorted:
    distinct, rows = np.unique(values, return_counts=True)
    mass = rows if weights is None else np.bincount(distinct.searchsorted(values), weights)
    return _Sorted(distinct + 0.0, rows, mass)


@np.errstate(over="ignore", invalid="ignore")
def _without_noise(whole: _Sorted) -> _Sorted:
    """Takes numbers as one if they agree to four decimals, and lie far from all others."""
    values, many = whole.values, math.ceil(_MANY * len(whole.values))
    if not (values[many:] - values[:-many] < 10.0**-_NOISE_DECIMALS).any():
        return whole
    rounded = values.round(_NOISE_DECIMALS)
    starts = np.flatnonzero(np.append(True, rounded[1:] != rounded[:-1]))
    if len(starts) == 1:
        return whole
    ends = np.append(starts[1:], len(values)) - 1
    gaps = np.concatenate([[np.inf], values[starts[1:]] - values[ends[:-1]], [np.inf]])
    is_one = values[ends] - values[starts] <= _NEAR * np.minimum(gaps[:-1], gaps[1:])
    sizes = ends - starts + 1
    merged = np.where(is_one.repeat(sizes), values[(starts + ends) // 2].repeat(sizes), values)
    distinct, firsts = np.unique(merged, return_index=True)
    return _Sorted(distinct, np.add.reduceat(whole.rows, firsts), np.add.reduceat(whole.mass, firsts))


def _inner_cuts(whole: _Sorted, rest: _Sorted, count: int, kind: Kind) -> Iterator[float]:
    """Cuts `rest` into `count` bands. A cut never lies on a number that many rows share, but beside it."""
    shares, total = (np.arange(1, count)[:, None] + [-_LEEWAY, 0, _LEEWAY]) / count, rest.mass.sum()
    for share, (low, middle, high) in zip(shares[:, 1], rest.quantiles(shares).tolist(), strict=True):
        cut = _roundest(low, middle, high, kind)
        place = _value_at(cut, rest.values) if kind == "number" else None
        if place is not None and rest.rows[place] > 1 and rest.mass[place] >= _MANY * total:
            side = 1 if share * total > rest.mass[:place].sum() + rest.mass[place] / 2 else -1
            cut = _beside(float(rest.values[place]), side, whole.values)
        if rest.values[0] < cut < rest.values[-1]:
            yield cut


def _value_at(cut: float, values: Floats) -> int | None:
    """The place of the value that is as good as equal to the cut, if there is one."""
    place = max(int(values.searchsorted(cut)), 1)
    if place == len(values):
        return None
    below, above = values[place - 1 : place + 1].tolist()
    reach = _NEAR * (above - below)
    return place if above - cut <= reach else place - 1 if cut - below <= reach else None


def _beside(value: float, side: int, values: Floats) -> float:
    """A round number in the gap above or below a value. It says little of a neighbour that is far off."""
    place = values.searchsorted(value) + side
    gap = abs(float(values[place]) - value) if 0 <= place < len(values) else math.inf
    return _about(value, side * min(gap, max(abs(value), 1)) / 2)


def _fences(whole: _Sorted, rest: _Sorted, ties: Sequence[float]) -> Iterator[float]:
    """Cuts well outside nearly all the rows, so that wild values do not hide in the first and last bands.

    Each is as far again from the median as the outer quantile. Beyond a tie there is such a band already.
    """
    median = float(whole.quantiles(np.array(0.5)))
    low, high = rest.quantiles(np.array([_OUTERMOST, 1 - _OUTERMOST])).tolist()
    fences = []
    if low < min([median, *ties]):
        # Positive numbers keep their fence above 0, so that zeros and negative codes show.
        fences.append(_about(low, -min(median - low, low / 2 if low > 0 else math.inf)))
    if high > max([median, *ties]):
        fences.append(_about(high, high - median))
    return filter(math.isfinite, fences)


def _about(start: float, step: float) -> float:
    """A round number about a step from the start."""
    low, middle, high = sorted(start + step * share for share in (1 - _LEEWAY, 1, 1 + _LEEWAY))
    return _roundest(low, middle, high, "number")


def tie_margins(cuts: Sequence[float]) -> Iterator[float]:
    """For each cut, how far a number may lie from it and still count as equal. Only a tie has a margin.

    It is a thousandth of the tie, or of 1, but stops well short of the next cut and the next whole number.
    """
    for cut in cuts:
        gap = min((abs(each - cut) for each in cuts if each != cut), default=abs(cut) or 1)
        yield min(max(abs(cut), 1) / 1000, 0.5, _NEAR * gap) if cuts.count(cut) > 1 else 0


def _roundest(low: float, middle: float, high: float, kind: Kind) -> float:
    """The roundest value from `low` to `high`, and of several the nearest to `middle`."""
    near = _roundings(middle) if kind == "number" else _clock_roundings(middle)
    return next((each + 0.0 for each in near if low <= each <= high), middle)


def _roundings(number: float) -> Iterator[float]:
    yield 0.0
    for digits in range(16):
        yield float(f"{number:.{digits}e}")
        if math.isfinite(doubled := 2 * number):
            yield float(f"{doubled:.{digits}e}") / 2


def _clock_roundings(days: float) -> Iterator[float]:
    return (round(days * DAY / step) * step / DAY for step in _CLOCK_STEPS)


def choose_categories(
    column: Column, declared: Attribute, weights: Floats | None
) -> tuple[tuple[str, ...], float]:
    """The categories that stored counts name, and the greatest share of any that they pool.

    They name a rare one only if the rule text does. Rare ones come in the column's order, since those that
    happened to be commoner would seem to shrink in any other sample.
    """
    texts, codes = column.attribute.categories, column.values + 1
    rows = np.bincount(codes, minlength=len(texts) + 1)[1:]
    mass = np.bincount(codes, weights, len(texts) + 1)
    shares = mass[1:] / mass.sum()
    is_common = rows >= max(FEWEST_ROWS, COMMON_TEXT * len(codes))
    listed, tested = set(declared.categories), set(declared.tested)
    present = [code for code in np.flatnonzero(shares).tolist() if not listed or texts[code] in listed]
    named = [code for code in present if listed or is_common[code] or texts[code] in tested]
    named.sort(key=lambda code: (texts[code] not in tested, -max(shares[code], 1 / MOST_CATEGORIES)))
    chosen = named[:MOST_CATEGORIES]
    greatest_pooled = shares[list(set(present).difference(chosen))].max(initial=0)
    return tuple(texts[code] for code in chosen), float(f"{greatest_pooled:.3g}")
