"""Reads a file in Weka's ARFF format whole: its declarations, then its dense or sparse rows and weights."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import MISSING, Floats
from kb.grammar.messages import KbError
from kb.tables.cells.dates import full_year, read_zone
from kb.tables.cells.untyped import Coded, text_array, to_arrow
from kb.tables.formats.frames import FrameSource
from kb.wording import all_shown, counted, shown

_ISO_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_PATTERN_PART = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.")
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

OPEN, CLOSE, UNKNOWN = "\0{", "\0}", "\0?"
"""The tokens for `{`, `}` and `?`, which differ from those characters in quotes."""

_BARE = {"{": OPEN, "}": CLOSE, "?": UNKNOWN}
_SPECIAL = re.compile(r"""['"%{}]|,\s*,""")
_WORD = re.compile(r"[^\0- ,]+")
_TOKEN = re.compile(
    r"""(?P<comment>%.*)|(?P<quoted>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?P<unclosed>['"])"""
    r"|(?P<empty>,(?=\s*,))|[{}]|[^\0- ,{}%]+"
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Malformed(Exception):
    """A fault in one line. The reader adds the place."""


class DatePattern:
    """A pattern of Java's SimpleDateFormat, which is how ARFF declares dates, or without one ISO 8601."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        parts = list(_PATTERN_PART.finditer(pattern or _ISO_PATTERN))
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
            hour = clock % 12 + (12 if fields.get("half", "").upper() == "PM" else 0)
        number = int(month) if month.isdecimal() else _MONTHS.index(month[:3].lower()) + 1
        moment = datetime(year, number, int(fields["day"]), 0 if hour == 24 else hour, minute, second)
        zone = _zone(fields.get("zone", ""), fields.get("offset", ""))
        later_days = timedelta(int(fields["day_of_year"]) - 1)
        return moment.replace(tzinfo=zone) + later_days, len(fields["year"]) == 2


class _ArffColumn:
    """A numeric attribute. As in Weka, the other types too turn each value into a number.

    `omitted` is the number that a sparse row means by leaving the attribute out.
    """

    omitted = 0.0

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise Malformed("is not a number; a missing value is written ?") from None

    def cells(self, values: Floats) -> pa.Array:
        return to_arrow(values)


class _NominalColumn(_ArffColumn):
    def __init__(self, name: str, categories: Sequence[str]) -> None:
        super().__init__(name)
        self._codes = {text: code for code, text in enumerate(dict.fromkeys(categories))}
        self.omitted = 0.0 if categories else math.nan

    def read(self, text: str) -> float:
        if text not in self._codes:
            raise Malformed(f"is not one of its declared values: {all_shown(self._codes)}")
        return self._codes[text]

    def cells(self, values: Floats) -> pa.Array:
        return to_arrow(Coded(list(self._codes), np.nan_to_num(values, nan=MISSING).astype(np.int32)))


class _StringColumn(_NominalColumn):
    def read(self, text: str) -> float:
        return self._codes.setdefault(text, len(self._codes))

    def cells(self, values: Floats) -> pa.Array:
        return text_array(list(self._codes)).take(super().cells(values).indices)


class _DateColumn(_StringColumn):
    def __init__(self, name: str, pattern: DatePattern) -> None:
        super().__init__(name, ["00:00:00" if pattern.is_time_of_day else "1970-01-01 00:00:00"])
        self._pattern = pattern

    def read(self, text: str) -> float:
        return super().read(self._pattern.spelled(text))

    def cells(self, values: Floats) -> pa.Array:
        """Arrow's own types, or text if cells have zones or two-digit years, which those cannot hold."""
        text = super().cells(values)
        with suppress(pa.ArrowInvalid):
            if self._pattern.is_time_of_day:
                return pc.strptime(text, "%H:%M:%S", "s").cast(pa.time32("s"))
            return text.cast(pa.timestamp("s"))
        return text


class ArffSource(FrameSource):
    def __init__(self, label: str, path: Path) -> None:
        self._lines, values, weights = array("q"), array("d"), array("d")
        with path.open(encoding="utf-8-sig") as file:
            lines = self._tokens_by_line(file)
            try:
                columns = _read_header(lines)
                for tokens in lines:
                    weights.append(_pop_weight(tokens))
                    values.extend(_read_row(tokens, columns))
                    self._lines.append(self._line)
            except Malformed as fault:
                raise KbError("cannot-read", f"{label}, line {self._line}: {fault}") from None
        table = np.frombuffer(values, np.float64).reshape(-1, len(columns))
        cells = {each.name: each.cells(table[:, at].copy()) for at, each in enumerate(columns)}
        super().__init__(label, [each.name for each in columns], cells.__getitem__, len(table))
        if set(weights) - {1}:
            self.weights = np.array(weights)

    def _tokens_by_line(self, file: Iterator[str]) -> Iterator[list[str]]:
        """Splits each line that is not empty, and keeps its number for messages."""
        for number, line in enumerate(file, 1):
            self._line = number
            if tokens := _split_line(line):
                yield tokens

    def place(self, row: int) -> str:
        return f"{self.label}, line {self._lines[row]}"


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


def _split_line(line: str) -> list[str]:
    """The tokens before any comment. Commas, tabs and spaces part them, and `,,` holds an unknown value."""
    if not _SPECIAL.search(line):
        words: list[str] = _WORD.findall(line)
        return [_BARE.get(word, word) for word in words] if "?" in line else words
    tokens = []
    for found in _TOKEN.finditer(line):
        match found.lastgroup:
            case "quoted":
                tokens.append(_ESCAPE.sub(_unescaped, found[0][1:-1]))
            case "unclosed":
                raise Malformed(
                    f"a quote ({found[0]}) is not closed; one inside a value is written \\{found[0]}"
                )
            case "empty":
                tokens.append(UNKNOWN)
            case None:
                tokens.append(_BARE.get(found[0], found[0]))
    return tokens


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _read_header(lines: Iterator[list[str]]) -> list[_ArffColumn]:
    columns: list[_ArffColumn] = []
    for keyword, *rest in lines:
        if keyword.lower() == "@data" and columns:
            return columns
        if keyword.lower() == "@attribute" and len(rest) > 1:
            columns.append(_declared(rest[0], rest[1], rest[2:]))
        elif keyword.lower() != "@relation":
            raise Malformed("expected `@attribute NAME TYPE`, or after those `@data`")
    raise Malformed("the file ends without a `@data` line")


def _declared(name: str, kind: str, rest: Sequence[str]) -> _ArffColumn:
    """The column of a declaration. A range or a weight after its type says nothing about the values."""
    if kind == OPEN:
        if CLOSE not in rest:
            raise Malformed(f"the values of {shown(name)} do not end with }}; quote any that holds %")
        return _NominalColumn(name, [each for each in rest[: rest.index(CLOSE)] if each != UNKNOWN])
    match kind.lower().partition("[")[0].partition("(")[0]:
        case "numeric" | "real" | "integer":
            return _ArffColumn(name)
        case "string":
            return _StringColumn(name, ())
        case "date":
            pattern = rest[: rest.index(OPEN)] if OPEN in rest else rest
            return _DateColumn(name, DatePattern(" ".join(pattern) or None))
        case "relational":
            raise Malformed(
                f"{shown(name)} is relational, a table in each cell, and kb reads only flat tables"
            )
    raise Malformed(
        f"{shown(kind)} is not numeric, string, date or a list in braces; quote a name that holds spaces"
    )


def _pop_weight(tokens: list[str]) -> float:
    """Takes a weight such as `{5}` off the end of a row."""
    if len(tokens) <= 3 or tokens[-1] != CLOSE or tokens[-3] != OPEN:
        return 1
    text = tokens[-2]
    del tokens[-3:]
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise Malformed(f"the weight {shown(text)} is not a number from 0 up")


def _read_row(tokens: Sequence[str], columns: Sequence[_ArffColumn]) -> list[float]:
    if tokens[0] == OPEN:
        return _read_sparse_row(tokens, columns)
    if len(tokens) != len(columns):
        raise Malformed(
            f"the row has {counted(len(tokens), 'value')}, but the header has {len(columns)}. "
            "Quote any value that holds a space, a comma or %, and write a missing one as ?"
        )
    return list(map(_read_value, columns, tokens))


def _read_sparse_row(tokens: Sequence[str], columns: Sequence[_ArffColumn]) -> list[float]:
    places, texts = tokens[1:-1:2], tokens[2:-1:2]
    if tokens[-1] != CLOSE or len(set(places)) != len(texts) or len(places) != len(texts):
        raise Malformed("a sparse row is written {INDEX VALUE, INDEX VALUE}, with each index once")
    row = [each.omitted for each in columns]
    for place, text in zip(places, texts, strict=True):
        if not (place.isdecimal() and float(place) < len(columns)):
            raise Malformed(f"{shown(place)} is not an attribute's index, from 0 to {len(columns) - 1}")
        row[int(place)] = _read_value(columns[int(place)], text)
    return row


def _read_value(column: _ArffColumn, text: str) -> float:
    try:
        return math.nan if text == UNKNOWN else column.read(text)
    except Malformed as fault:
        raise Malformed(f"in column {shown(column.name)}, {shown(text)} {fault}") from None
