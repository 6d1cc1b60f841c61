"""Reads dates by a pattern of Java's SimpleDateFormat, which is how ARFF declares them."""

import re
from datetime import datetime, timedelta, timezone

from kb.tables.cells.dates import full_year, read_zone
from kb.tables.formats.arff.tokens import Malformed
from kb.wording import shown

_ISO_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_PART = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.")
_FIELDS = {
    **{"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"},
    **{"H": "hour", "k": "hour", "h": "clock", "K": "clock", "m": "minute", "s": "second"},
}
_ZONE = r"(?P<zone>[A-Za-z]*)(?P<offset>(?:[-+]\d\d?:?(?:\d\d)?)?)"
_ZONE_HOURS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_OTHERS = {
    "a": "(?P<half>[AP]M)",
    "E": "[a-z]+",
    "G": "AD",
    "S": r"\d+",
    "u": r"\d",
    **dict.fromkeys("zZX", _ZONE),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class DatePattern:
    """A declared format, or without one ISO 8601."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        parts = list(_PART.finditer(pattern or _ISO_PATTERN))
        try:
            self._regex = re.compile("".join(map(_expression, parts, [*parts[1:], None])), re.IGNORECASE)
        except (KeyError, re.error):
            raise Malformed(f"kb cannot read dates of the form {shown(pattern or '')}") from None
        self.is_time_of_day = self._regex.groupindex.keys().isdisjoint(
            {"year", "month", "day", "day_of_year"}
        )

    def spelled(self, text: str) -> str:
        """The cell as any table might spell it. A two-digit year stays so, since the rules may settle it."""
        try:
            moment, has_short_year = (
                self._read(text) if self._pattern else (datetime.fromisoformat(text), False)
            )
        except (ValueError, OverflowError):
            raise Malformed(f"is not a date of the form {shown(self._pattern or _ISO_PATTERN)}") from None
        day, _, clock = moment.isoformat(timespec="seconds").partition("T")
        if has_short_year:
            day = f"{moment.day} {_MONTHS[moment.month - 1].title()} {moment.year % 100:02}"
        return clock if self.is_time_of_day else f"{day} {clock}"

    def _read(self, text: str) -> tuple[datetime, bool]:
        found = self._regex.fullmatch(text.strip())
        if not found:
            raise ValueError(text)
        fields = {"year": "1970", "month": "1", "day": "1", "day_of_year": "1"} | found.groupdict()
        year, month = full_year(fields["year"]), fields["month"]
        hour, clock, minute, second = (
            int(fields.get(key, 0)) for key in ("hour", "clock", "minute", "second")
        )
        if "clock" in fields:
            hour = clock % 12 + 12 * (fields.get("half", "").upper() == "PM")
        number = int(month) if month.isdecimal() else _MONTHS.index(month[:3].lower()) + 1
        moment = datetime(year, number, int(fields["day"]), 0 if hour == 24 else hour, minute, second)
        zone = _zone(fields.get("zone", ""), fields.get("offset", ""))
        return moment.replace(tzinfo=zone) + timedelta(int(fields["day_of_year"]) - 1), len(
            fields["year"]
        ) == 2


def _zone(name: str, offset: str) -> timezone | None:
    if offset:
        return timezone(timedelta(seconds=read_zone(offset)))
    if name and name.upper() not in _ZONE_HOURS:
        raise Malformed("names a zone that kb does not know; write it as an offset, such as +05:30")
    return timezone(timedelta(hours=_ZONE_HOURS[name.upper()])) if name else None


def _expression(part: re.Match[str], following: re.Match[str] | None) -> str:
    """The regular expression for one field or literal. A number has a fixed width only before another."""
    letter, width = part[2], len(part[0])
    if not letter:
        return re.escape((part[1] or part[0]).replace("''", "'"))
    if letter in _OTHERS:
        return _OTHERS[letter]
    if _FIELDS[letter] == "month" and width > 2:
        return "(?P<month>[a-z]+)"
    digits = rf"\d{{{width}}}" if following and following[2] in (*_FIELDS, "S") and width > 1 else r"\d+"
    return f"(?P<{_FIELDS[letter]}>{digits})"
