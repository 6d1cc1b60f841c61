"""Chooses the bands and categories in which a column is counted. None of them gives away a single row."""

import math
from collections.abc import Iterator

import numpy as np

from kb.engine.table import Column, Floats
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute, Kind
from kb.grammar.times import DAY

MOST_BANDS = 10
MOST_CATEGORIES = 50
FEWEST_ROWS = 10
"""How many rows a band is meant to hold at least, and how many must share a value before it is named."""
_COMMON_TEXT = 0.05
"""The share of rows that a value of free text needs before it is stored."""
_LEEWAY = 0.2
"""How far a cut may move to reach a round number, as a share of a band's rows."""
_CLOCK_STEPS = (DAY, 3600, 900, 60, 1)


def choose_cuts(column: Column, weights: Floats | None) -> tuple[float, ...]:
    """Round numbers near the deciles. A value that fills a band by itself is listed twice."""
    is_usable = np.isfinite(column.values) & (column.values != AMBIGUOUS_PERCENT)
    values = column.values[is_usable]
    if len(values) < FEWEST_ROWS:
        return ()
    if weights is None:
        values, mass = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        values, mass = values[order], np.cumsum(weights[is_usable][order])
    ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
    is_tie = np.diff(ends, prepend=-1) >= FEWEST_ROWS
    is_tie &= np.diff(mass[ends], prepend=0) >= mass[-1] / MOST_BANDS
    ties = (values[ends[is_tie]] + 0.0).tolist()

    band_count = min(MOST_BANDS, max(2, len(values) // FEWEST_ROWS))
    shares = (np.arange(1, band_count)[:, None] + [-_LEEWAY, 0, _LEEWAY]) / band_count
    margin = FEWEST_ROWS // 2 - 1
    places = np.searchsorted(mass, shares * mass[-1]).clip(margin, len(values) - 1 - margin)
    cuts = {
        _roundest(low, middle, high, column.attribute.kind)
        for low, middle, high in values[places].tolist()
        if low not in ties and high not in ties
    }
    inner = (cut for cut in cuts if values[0] < cut < values[-1] and cut not in ties)
    return tuple(sorted([*inner, *ties, *ties]))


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
    column: Column, declared: Attribute, weights: Floats | None, is_stored: bool
) -> tuple[str, ...]:
    """The commonest categories. Counts that are stored name a rare one only if the rule text does."""
    texts, codes = column.attribute.categories, column.values + 1
    rows = np.bincount(codes, minlength=len(texts) + 1)[1:]
    mass = rows if weights is None else np.bincount(codes, weights, len(texts) + 1)[1:]
    is_common = rows >= max(FEWEST_ROWS, _COMMON_TEXT * len(codes)) if is_stored else rows > 0
    listed, tested = set(declared.categories), set(declared.tested)
    chosen = [
        texts[code]
        for code in np.argsort(-mass, kind="stable")[: np.count_nonzero(mass)]
        if (texts[code] in listed if listed else is_common[code] or texts[code] in tested)
    ]
    return tuple(sorted(chosen, key=lambda text: text not in tested)[:MOST_CATEGORIES])
