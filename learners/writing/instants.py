"""Dates and times in learned text, where a test reads a cell only as finely as its own value is written."""

import numpy as np

from kb.engine.table import Floats
from kb.grammar.times import DAY, FIRST_DAY, LAST_DAY, MINUTE, SECOND, Moment, precision_of
from kb.learners.writing.rounding import instant_between, roundest

LIMITS = {"date": (FIRST_DAY, LAST_DAY), "time": (0, 1)}
"""The least and the greatest value that can be written for each kind of instant."""
_COARSEST = {"date": DAY, "time": MINUTE}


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
