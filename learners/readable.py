"""Numbers that are easy to read."""

from __future__ import annotations

import math


def roundest(centre: float, reach: float) -> float:
    """The number with the fewest digits within `reach` of `centre`; a last digit of 5 counts as half a digit."""
    if not 0 < reach < math.inf:
        return centre
    if abs(centre) <= reach:
        return 0.0
    largest = math.ceil(math.log10(abs(centre)))
    for power in range(largest, largest - 17, -1):
        for multiple in (10, 5):
            step = float(f"{multiple}e{power - 1}")
            if 0 < step < math.inf:
                number = float(f"{round(centre / step) * multiple}e{power - 1}")
                if abs(number - centre) <= reach:
                    return number
    return centre


def cut_between(below: float, above: float) -> float:
    """A readable threshold that `below` does not exceed and `above` does."""
    gap, middle = above - below, below / 2 + above / 2
    if gap == 1 and below.is_integer():
        return below
    central, anywhere = roundest(middle, 0.3 * gap), roundest(middle, 0.4999 * gap)
    # A much rounder number, such as 30000 between 29999.5 and 30004, is likely the true threshold.
    cut = anywhere if roundest(middle, 5 * gap) == anywhere != 0 else central
    return cut if below <= cut < above else below
