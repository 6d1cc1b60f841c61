"""The cells of an xlsx file, read within limits and without running anything, and Excel's conversions."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from kb.extras import needs_extra
from kb.files import reason
from kb.grammar.decision_table.cells import BadCell, Cell
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute
from kb.grammar.times import DAY, read_time
from kb.grammar.words import print_number, read_number
from kb.wording import all_shown

MOST_UNPACKED_BYTES = 16 * 2**20
MOST_CELLS = 5_000_000
"""Empty cells count too, up to the last that is used in their row."""

_MERGED_COST = 20
"""A filled cell of a merged range takes about as long as this many empty ones."""
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_WINDOWS_LINE_END = re.compile(r"(?:_x000D_|\r)\n?")
_RETYPE = 'type it again in double quotes, as in "007" or "1-2"'
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class SheetCell(Cell):
    """`fault` says why the cell has no value to use."""

    fault: str | None = None
    is_struck: bool = False


@dataclass(frozen=True, slots=True)
class ConvertedCell(SheetCell):
    """A cell that Excel made a number, a date, a time or a truth value. It works out what was typed."""

    value: float | bool | date | time | timedelta = 0
    format: str = ""

    @property
    def _is_percentage(self) -> bool:
        return "%" in re.sub(r'"[^"]*"|\\.', "", self.format)

    @property
    def _is_moment(self) -> bool:
        return isinstance(self.value, date | time | timedelta)

    def spelled(self) -> str:
        """Numbers have Excel's 15 digits, which drops binary noise."""
        match self.value:
            case bool(truth):
                return str(truth).lower()
            case datetime() as moment:
                moment = (moment + timedelta(seconds=0.5)).replace(microsecond=0)
                return f"{moment.date()} {_clock(moment.time())}".removesuffix(" 00:00")
            case time() as clock:
                return _clock(clock)
            case timedelta() as span:
                minutes, seconds = divmod(round(span.total_seconds()), 60)
                return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
            case date() as day:
                return day.isoformat()
            case number:
                scale, sign = (100, "%") if self._is_percentage else (1, "")
                return print_number(float(f"{number * scale:.15g}")) + sign

    def wording(self) -> str:
        if self._is_moment:
            raise BadCell(self, f"Excel has made this the date or time {self.spelled()}", _RETYPE)
        return self.spelled()

    def category(self, names: Sequence[str]) -> str:
        text = self.spelled()
        meant = [name for name in names if self._could_come_from(name.strip())]
        if len(meant) > 1:
            raise BadCell(self, f"Excel has stored {text}, which could be any of {all_shown(meant)}", _RETYPE)
        if not meant and (not names or self._is_moment):
            raise BadCell(self, f"Excel has stored {text}, and the text that was typed is lost", _RETYPE)
        return meant[0] if meant else text

    def quantity(self, attribute: Attribute) -> str:
        text = self.spelled()
        if attribute.kind != "number":
            return text
        if self._is_moment:
            fix = "for a range, write `>= 1 and <= 2`; for a number, give the cell the format General"
            raise BadCell(self, f"Excel has made this the date or time {text}, but a number is needed", fix)
        number = read_number(text.removesuffix("%")) or 0
        if self._is_percentage and not attribute.percent:
            message = f"{text} could mean {number:g} or {number / 100:g}, since the column is not `in %`"
            raise BadCell(self, message, "give the cell the format Text, and type the number that is meant")
        if attribute.percent and not self._is_percentage and 0 < number < 1:
            message = f"{text} could mean {text}% or {number * 100:g}%"
            raise BadCell(self, message, "type it with its % sign")
        return text

    def share(self) -> str:
        return self.spelled() if self._is_percentage else self.quantity(Attribute("", "number"))

    def _could_come_from(self, name: str) -> bool:
        """Whether Excel could store this name, when it is typed, as the cell's value."""
        value, text = self.value, self.spelled()
        if name.lower() == text or isinstance(value, bool):
            return name.lower() == text
        if isinstance(value, date):
            pieces = re.split(r"[-/. ]", name.lower())
            numbers = [
                int(each) if each.isdecimal() else _MONTHS.index(each[:3]) + 1 if each[:3] in _MONTHS else -1
                for each in pieces
            ]
            years = (value.year, value.year % 100)
            forms = [[value.month, value.day], *([value.month, value.day, year] for year in years)]
            forms += [[value.month, year] for year in years if value.day == 1]
            return sorted(numbers) in map(sorted, forms)
        if isinstance(value, time | timedelta):
            one, other = read_time(name), read_time(text)
            return ":" in name and one is not None and other is not None and round((one - other) * DAY) == 0
        number = read_number(name.removesuffix("%").strip())
        scale = 100 if name.endswith("%") else 1
        return number is not None and f"{number / scale:.15g}" == f"{value:.15g}"


def _clock(clock: time) -> str:
    return clock.isoformat("seconds" if clock.second else "minutes")


Rows = list[dict[int, SheetCell]]
"""The rows of a sheet that are not empty, each with its filled cells by column."""


def unpacked_size(stream: IO[bytes]) -> int:
    """The size that an archive declares, past which `zipfile` unpacks nothing."""
    with ZipFile(stream) as archive:
        return sum(each.file_size for each in archive.infolist())


def read_sheets(path: Path) -> dict[str, Rows]:
    with needs_extra("excel"):
        from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            stream = io.BytesIO(data := file.read(MOST_UNPACKED_BYTES + 1))
    except OSError as error:
        raise KbError("cannot-read", f"cannot read {path}: {reason(error)}") from None
    try:
        if len(data) > MOST_UNPACKED_BYTES or unpacked_size(stream) > MOST_UNPACKED_BYTES:
            raise _too_large(path, f"{MOST_UNPACKED_BYTES // 2**20} MB when unpacked")
        # openpyxl warns of each feature of Excel that it passes over.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(stream, read_only=True, keep_links=False)) as book,
        ):
            reader = _SheetReader(path)
            return {sheet.title: reader.rows(sheet) for sheet in book.worksheets}
    except KbError:
        raise
    except Exception as error:  # A damaged file raises whatever the code that met the damage does.
        advice = "Save it from Excel as an .xlsx file without a password"
        raise KbError("cannot-read", f"cannot read {path} as a workbook: {error}. {advice}") from error


def _too_large(path: Path, limit: str) -> KbError:
    return KbError("too-large", f"{path} is too large for a workbook of rules: the limit is {limit}")


class _SheetReader:
    """Reads sheets, and counts their cells against the limit."""

    def __init__(self, path: Path) -> None:
        self._path, self._count = path, 0

    def rows(self, sheet: Any) -> Rows:
        sheet.reset_dimensions()  # The size that a sheet declares may be wrong.
        rows: dict[int, dict[int, SheetCell]] = {}
        for row in sheet.iter_rows():
            self._spend(len(row) or 1)
            for cell in (_cell(sheet.title, each) for each in row if each.value is not None):
                if cell.text or isinstance(cell, ConvertedCell):
                    rows.setdefault(cell.row, {})[cell.column] = cell
        for left, top, right, bottom in _merged_ranges(sheet):
            if first := rows.get(top, {}).get(left):
                self._spend(_MERGED_COST * (right - left + 1) * (bottom - top + 1))
                for number in range(top, bottom + 1):
                    rows.setdefault(number, {}).update(dict.fromkeys(range(left, right + 1), first))
        return [
            {column: replace(cell, row=number) if cell.row != number else cell for column, cell in cells}
            for number, cells in ((number, sorted(rows[number].items())) for number in sorted(rows))
        ]

    def _spend(self, cells: int) -> None:
        self._count += cells
        if self._count > MOST_CELLS:
            raise _too_large(self._path, f"{MOST_CELLS:,} cells")


def _merged_ranges(sheet: Any) -> Iterator[Any]:
    """Reads the ranges from the XML, since openpyxl would make a cell for each place in a vast range."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        return (range_boundaries(each.decode()) for each in _MERGED.findall(source.read()))


def _cell(sheet: str, stored: Any) -> SheetCell:
    place, value, is_struck = (sheet, stored.row, stored.column), stored.value, bool(stored.font.strike)
    if stored.data_type in ("f", "e"):
        fault = "a formula, which kb never runs" if stored.data_type == "f" else f"the error {value}"
        return SheetCell(*place, str(value), fault, is_struck)
    if isinstance(value, str):
        return SheetCell(*place, _WINDOWS_LINE_END.sub("\n", value).strip(), is_struck=is_struck)
    return ConvertedCell(*place, is_struck=is_struck, value=value, format=stored.number_format)
