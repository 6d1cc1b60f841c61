"""Dates and times of day as people write them. Each is its clock as written, and may be `Zoned`."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from datetime import date

from kb.grammar.messages import option
from kb.grammar.model import Attribute
from kb.grammar.times import DAY, HOUR, MINUTE, Zoned, print_date
from kb.tables.cells.numbers import Unreadable
from kb.wording import shown

_CLEARLY_NEARER = 3
"""Typical values settle the century if one reading is this many times nearer to them than the other."""

_EPOCH = date(1970, 1, 1).toordinal()
_FIRST_SHORT_YEAR = 1950
"""Two digits usually stand for one of the hundred years from this one."""
_UNDECLARED = Attribute("", "date")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)
}
_HOURS, _SIXTY = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
ZONE = rf"(?:Z|(?:UTC|GMT)(?:[-+](?:{_HOURS}|\d)(?::?{_SIXTY})?)?|[-+]{_HOURS}(?::?{_SIXTY}(?::{_SIXTY})?)?)"
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?(?::(\d\d))?$")
_SPACE = "[ \u00a0\u202f]?"
_HALF_DAY = r"(?:[AP]M|[AP]\.M\.)"
CLOCK = rf"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?{_SPACE}{_HALF_DAY}?|{_SPACE}{_HALF_DAY})"
BEFORE_CLOCK = r"(?:T|,? +)"
_ZONED_CLOCK = f"(?P<clock>{CLOCK}) ?(?P<zone>{ZONE})?"
_CLOCK = re.compile(_ZONED_CLOCK, re.IGNORECASE | re.ASCII)
_CLOCK_PARTS = re.compile(r"(\d+)(?::(\d+))?(?::(\d+))?[^ap]*([ap]?)")
_SPREADSHEET_DAY = re.compile(r"[1-6]\d{4}(?:[.,]\d+)?")
"""Workbooks count days from 1900 or from 1904, and a bare number does not say which."""
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(f"{form}(?:{BEFORE_CLOCK}{_ZONED_CLOCK})?", re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        r"(?P<first>\d\d?)\. ?(?P<second>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]


def readings(text: str) -> tuple[float | None, float | None]:
    """A trimmed cell's days since 1970 if the day comes first, and if the month does."""
    return _readings(_parts(text))


def _parts(text: str) -> dict[str, str]:
    for form in _FORMS:
        if match := form.fullmatch(text):
            return match.groupdict("")
    return {}


def _readings(
    parts: dict[str, str], first_year: int = _FIRST_SHORT_YEAR
) -> tuple[float | None, float | None]:
    if not parts or (seconds := _seconds(parts["clock"]) if parts["clock"] else 0) is None:
        return None, None
    year = full_year(parts["year"], first_year)
    if "first" in parts:
        first, second = parts["first"], parts["second"]
        return _days(year, second, first, seconds), _days(year, first, second, seconds)
    return (_days(year, parts["month"], parts["day"], seconds),) * 2


def is_date(text: str) -> bool:
    return readings(text) != (None, None)


def is_time(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text)) and _seconds(text) is not None


def read_time(text: str) -> float:
    """The part of the day that has passed at a trimmed cell's time."""
    match = _CLOCK.fullmatch(text)
    if not match or (seconds := _seconds(match["clock"])) is None:
        raise Unreadable("bad-cell", "is not a time of day, such as 14:30")
    return _in_zone(seconds / DAY, match["zone"])


def read_zone(zone: str) -> float:
    """The seconds ahead of UTC of a text that matches ZONE, or NaN for the empty text."""
    if not (offset := _OFFSET.search(zone)):
        return 0.0 if zone else math.nan
    hours, minutes, seconds = map(int, offset.groups("0")[1:])
    return (hours * HOUR + minutes * MINUTE + seconds) * (-1 if offset[1] == "-" else 1)


def _in_zone(clock: float, zone: str | None) -> float:
    return Zoned(clock, float(read_zone(zone))) if zone else clock


def zones_differ(zones: Mapping[str, float]) -> str:
    """The fault of a row whose times of day, in these columns, do not all have one zone."""
    first, *others = zones
    other = next(name for name in others if zones[name] != zones[first])
    return (
        f"{shown(first)} and {shown(other)} are times of day in different zones, which cannot be compared "
        "without their dates. Add the dates, or write both in one zone"
    )


def read_date(text: str, day_first: bool | None, attribute: Attribute = _UNDECLARED) -> float:
    """The days since 1970 of a trimmed cell. If `day_first` is None, the cell must have one reading."""
    parts = _parts(text)
    by_day, by_month = _readings(parts)
    if day_first is None:
        if by_day is not None and by_month is not None and by_day != by_month:
            choices = option("day_first", True) + " or " + option("day_first", False)
            raise Unreadable(
                "ambiguous-cell", "could have its day or its month first; say which with " + choices
            )
        day_first = by_day is not None
    days = by_day if day_first else by_month
    if days is not None:
        if len(parts["year"]) == 2:
            early, late = (_readings(parts, century)[0 if day_first else 1] for century in (1900, 2000))
            if early is not None and late is not None:
                days = _choose_century(days, late if days == early else early, attribute)
        return _in_zone(days, parts["zone"])
    if _SPREADSHEET_DAY.fullmatch(text):
        why = "is not a date. If it is a spreadsheet's day number, format the column as dates and save again"
        raise Unreadable("day-number", why)
    if by_day is None and by_month is None:
        raise Unreadable("bad-cell", "is not a date, such as 2024-03-01")
    raise Unreadable(
        "bad-cell", f"is not a date with the {'day' if day_first else 'month'} first, like the others"
    )


def _choose_century(usual: float, other: float, attribute: Attribute) -> float:
    """One of a cell's two readings, in days since 1970. The `usual` one lies from 1950 to 2049.

    Only the cell and its declaration give it a meaning. Today's date can refuse a cell, but never change it.
    """
    allowed = [each for each in (usual, other) if _is_in_range(each, attribute)]
    if usual in attribute.missing or not allowed:
        return usual
    if len(allowed) == 1:
        return allowed[0]
    if typical := [each.value for each in attribute.usually if isinstance(each.value, float)]:
        first, last = min(typical), max(typical)
        (near, nearer), (far, _) = sorted((max(first - each, each - last, 0), each) for each in allowed)
        if _CLEARLY_NEARER * near < far:
            return nearer
    # It is already tomorrow in some zones.
    if math.floor(usual) > time.time() / DAY + 1:
        early, late = (print_date(math.floor(each))[:4] for each in sorted(allowed))
        raise Unreadable(
            "ambiguous-cell",
            f"could be in {early}, or in {late}, which is in the future. Write the year in four digits, "
            "or declare a range that holds only one of them, as in `date; from 1920-01-01 to 2019-12-31`",
        )
    return usual


def _is_in_range(days: float, attribute: Attribute) -> bool:
    is_early = attribute.lowest is not None and math.floor(days) < math.floor(attribute.lowest)
    return not is_early and (attribute.highest is None or math.floor(days) <= attribute.highest)


def order_shown(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first in the first cell that can be read in only one way."""
    for text in texts:
        by_day, by_month = readings(text)
        if (by_day is None) != (by_month is None):
            return by_month is None
    return None


def may_start_with_year(texts: Iterable[str]) -> bool:
    """Whether cells like `24/03/01` differ more in what would be their years than in their days."""
    matches = [re.fullmatch(r"(\d\d)\D(?:0\d|1[012])\D([012]\d|3[01])", text) for text in texts]
    firsts, lasts = ({match[part] for match in matches if match} for part in (1, 2))
    return all(matches) and len(lasts) > len(firsts) and max(firsts) > "12"


def full_year(digits: str, first_year: int = _FIRST_SHORT_YEAR) -> int:
    """The year that the digits name. Two digits stand for one of the hundred years from `first_year`."""
    year = int(digits)
    return first_year + (year - first_year) % 100 if len(digits) == 2 else year


def _seconds(clock: str) -> int | None:
    """The whole seconds since midnight of a text that matches CLOCK, or None if no clock shows it."""
    *digits, half = _CLOCK_PARTS.findall(clock.lower())[0]
    hour, minute, second = (int(each or 0) for each in digits)
    if minute >= 60 or second >= 60 or (half and hour > 12):
        return None
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    seconds = (hour * 60 + minute) * 60 + second
    return seconds if seconds <= DAY else None


def _days(year: int, month: str, day: str, seconds: int) -> float | None:
    try:
        days = date(year, _MONTHS.get(month.lower()) or int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
    return (days * DAY + seconds) / DAY
