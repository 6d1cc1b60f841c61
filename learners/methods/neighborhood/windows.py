"""The tests that a checklist may use: windows round one row's values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.measures import agreement_reach
from kb.engine.table import Array, Floats
from kb.grammar.conditions import Between, Compare, Condition
from kb.learners.pairwise.points import Points
from kb.learners.shared.rounding import cut_between

_EPSILONS = (0.05, 0.1, 0.2, 0.3)


class Windows(NamedTuple):
    """Each asks for an attribute from `lows` to `highs`, and is written as `sizes` single tests."""

    attributes: Array
    lows: Floats
    highs: Floats
    sizes: Array

    def take(self, chosen: Array) -> Windows:
        return Windows(*(part[chosen] for part in self))


def windows_round(points: Points, centre: Floats) -> Windows:
    """A category's value, and a number's neighbourhood at each epsilon: closed, open above and open below."""
    reaches = np.array([[agreement_reach(epsilon, 1.0)] for epsilon in _EPSILONS]) * points.ranges
    lows, highs, endless = centre - reaches, centre + reaches, np.full(reaches.shape, np.inf)
    lows, highs = np.concatenate([lows, lows, -endless]), np.concatenate([highs, endless, highs])
    sizes = np.where(points.is_category, 0, (lows > points.lows).astype(np.int64) + (highs < points.highs))
    sizes[0, points.is_category & ~np.isnan(centre)] = 1
    usable = np.nonzero(sizes)
    return Windows(np.ascontiguousarray(usable[1]), lows[usable], highs[usable], sizes[usable])


def written(points: Points, attribute: int, least: float, most: float) -> Condition:
    """Readable bounds round the same training rows. A bound that no row lies beyond is left out."""
    name, values = points.attributes[attribute].name, points.values[attribute]
    if points.is_category[attribute]:
        return Compare(name, "=", points.value(attribute, least))
    under, over = values[values < least], values[values > most]
    inside = values[(values >= least) & (values <= most)]
    low = 0.0 - cut_between(-float(inside.min()), -float(under.max())) if len(under) else -np.inf
    high = cut_between(float(inside.max()), float(over.min())) if len(over) else np.inf
    if not len(under):
        return Compare(name, "<=", high)
    if not len(over):
        return Compare(name, ">=", low)
    return Compare(name, "=", low) if low == high else Between(name, low, high)
