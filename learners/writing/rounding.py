"""Numbers, dates and times that are easy to read.

A test on a date or time reads a cell only as finely as its own value is written.
"""

import math

import numpy as np

from kb.engine.table import Floats
from kb.grammar.times import DAY, FIRST_DAY, LAST_DAY, MINUTE, SECOND, Moment, precision_of

LIMITS = {"date": (FIRST_DAY, LAST_DAY), "time": (0, 1)}
"""The least and the greatest value that can be written for each kind of instant."""
_COARSEST = {"date": DAY, "time": MINUTE}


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


def finest_unit(values: Floats, kind: str) -> int:
    """The precision, in seconds, that it takes to write all of these dates or times."""
    seconds = np.rint(values[~np.isnan(values)] * DAY)
    return next(unit for unit in (_COARSEST[kind], MINUTE, SECOND) if not (seconds % unit).any())


def written_to(instant: float, unit: int, kind: str) -> float:
    """The instant, marked so that a test with it reads cells at least as finely as this unit."""
    return Moment(instant, unit) if precision_of(instant, _COARSEST[kind]) > unit else instant


def readable(value: float, reach: float, kind: str) -> float:
    """The roundest number, date or time within `reach` of the value."""
    if kind not in LIMITS or not 0 < reach < np.inf:
        return roundest(value, reach)
    least, greatest = LIMITS[kind]
    reach = max(reach, 0.5 / DAY)
    return float(min(max(instant_between(value - reach, value + reach), least), greatest))
