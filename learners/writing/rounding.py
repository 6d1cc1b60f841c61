"""Numbers that are easy to read."""

import math

from kb.grammar.times import DAY, MINUTE


def roundest(centre: float, reach: float) -> float:
    """The number with the fewest digits within `reach` of `centre`, preferring one that ends in 5."""
    if not 0 < reach < math.inf:
        return centre
    if abs(centre) <= reach:
        return 0.0
    reach = float(reach)  # A Python float overflows to infinity quietly, where numpy's warns.
    # Some multiple of 10^power is within reach, and at most one of the next power.
    power = math.floor(math.log10(reach) + math.log10(2))
    for multiple in (10, 5, 1) if abs(power) < 300 and abs(centre) < 1e15 * reach else ():
        number = float(f"{round(centre / (multiple * 10.0**power)) * multiple}e{power}")
        if abs(number - centre) <= reach:
            return number
    return centre


def cut_between(below: float, above: float) -> float:
    """A readable threshold that `below` does not exceed and `above` does."""
    gap, middle = float(above) - float(below), below / 2 + above / 2
    if gap == 1 and below.is_integer():
        return below
    central, anywhere = roundest(middle, 0.3 * gap), roundest(middle, 0.4999 * gap)
    # A much rounder number, such as 30000 between 29999.5 and 30004, is likely the true threshold.
    cut = anywhere if roundest(middle, 5 * gap) == anywhere != 0 else central
    return cut if below <= cut < above else below


def instant_between(below: float, above: float) -> float:
    """The roundest date or time, counted in days, that is after `below` and not after `above`."""
    for seconds in (DAY, 60 * MINUTE, 15 * MINUTE, MINUTE, 1):
        middle = round((below + above) / 2 * DAY / seconds)
        for count in (middle, middle + 1):
            if below < count * seconds / DAY <= above:
                return count * seconds / DAY
    return above


def smoothed_confidence(right: int, rows: int) -> float:
    """A rule's confidence by Laplace's estimate, to two decimals and never 0 or 1."""
    return min(max(round((right + 1) / (rows + 2), 2), 0.01), 0.99)
