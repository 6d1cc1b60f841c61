"""How dates and times of day are spelled. Both are counts of days: since 1970-01-01, or since midnight."""

import math
import re
from datetime import datetime, timedelta
from decimal import Context, Decimal
from typing import Self

from kb.grammar.words import print_number, read_number

FIRST_DAY, LAST_DAY = -719_162, 2_932_896
"""The years 1 to 9999."""
DAY, HOUR, MINUTE, SECOND = 86_400, 3_600, 60, 1
"""Units of time, in seconds."""

_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?"
_DATE = re.compile(rf"(\d{{4}}-\d\d-\d\d)(?:(\.\d+)|[T ]{_CLOCK})?")
_EPOCH = datetime(1970, 1, 1)
_EXACT = Context(prec=400)


class Moment(float):
    """A date or time that was written more finely than it needs, such as `"2025-03-01 00:00"`."""

    precision: int

    def __new__(cls, days: float, precision: int = SECOND) -> Self:
        moment = super().__new__(cls, days)
        moment.precision = precision
        return moment

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, float) and float(self) == float(other) and self.precision == precision_of(other)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


class Zoned(float):
    """A cell's date and time as its clock shows them. That clock is `zone` seconds ahead of UTC."""

    zone: float

    def __new__(cls, days: float, zone: float = 0.0) -> Self:
        moment = super().__new__(cls, days)
        moment.zone = zone
        return moment


def precision_of(days: float, coarsest: int = DAY) -> int:
    """The unit to which a test with this value reads a cell, in seconds. It is 0 between whole seconds."""
    if isinstance(days, Moment):
        return days.precision
    seconds = round(days * DAY)
    units = (unit for unit in (coarsest, MINUTE, SECOND) if seconds % unit == 0)
    return next(units) if seconds / DAY == days else 0


def end_of(days: float, precision: int) -> float:
    """The start of the next day, minute or second."""
    return (round(days * DAY) + precision) / DAY


def without_zone(text: str) -> str:
    """A date's text without the `Z` or `+01:00` after its time of day. Only a case's dates can have one."""
    return re.sub(r"(?<=:\d\d)(?:Z|[-+]\d\d:\d\d)$", "", text)


def read_quantity(text: str, kind: str) -> float | None:
    """The text as a value of an attribute of this kind, or None if it is not one. Categories give None."""
    read = {"number": read_number, "date": read_date, "time": read_time}.get(kind)
    return read(text) if read else None


def read_date(text: str) -> float | None:
    """None unless the text is a date. A time of day, or a decimal part of the day, may follow it."""
    match = _DATE.fullmatch(text)
    if not match:
        return None
    day, part, *clock = match.groups("")
    try:
        days = (datetime.fromisoformat(day) - _EPOCH).days
    except ValueError:
        return None
    moment = _at(days, DAY, *clock) if clock[0] else float(_EXACT.add(Decimal(days), Decimal(part or 0)))
    return moment if moment is not None and moment < LAST_DAY + 1 else None


def read_time(text: str) -> float | None:
    """None unless the text is a time of day, or a decimal share of a day below 1."""
    if match := re.fullmatch(_CLOCK, text):
        return _at(0, MINUTE, *match.groups(""))
    share = read_number(text)
    return share if share is not None and 0 < share < 1 else None


def _at(days: int, coarsest: int, hour: str, minute: str, second: str) -> float | None:
    seconds = (int(hour) * 60 + int(minute)) * 60 + float(second or 0)
    if int(minute) >= 60 or float(second or 0) >= 60 or seconds > DAY:
        return None
    moment, written = (days * DAY + seconds) / DAY, SECOND if second else MINUTE
    return Moment(moment, written) if precision_of(moment, coarsest) > written else moment


def print_date(days: float) -> str:
    whole, precision = math.floor(days), precision_of(days)
    day = (_EPOCH + timedelta(whole)).date().isoformat()
    if not precision:
        return day + f"{_EXACT.subtract(Decimal(repr(float(days))), whole):f}".removeprefix("0")
    return day if precision == DAY else f'"{day} {_clock(days - whole, precision)}"'


def print_time(days: float) -> str:
    precision = precision_of(days, MINUTE)
    return f'"{_clock(days, precision)}"' if precision else print_number(days)


def _clock(share: float, precision: int) -> str:
    minutes, seconds = divmod(round(share * DAY), 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    return f"{clock}:{seconds:02}" if precision == SECOND else clock
