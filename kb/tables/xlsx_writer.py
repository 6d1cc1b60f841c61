"""Writes xlsx files, in which text is never a formula."""

import re
from contextlib import ExitStack
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from math import isfinite
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa

from kb.extras import needs_extra
from kb.grammar.messages import KbError
from kb.tables.cells.numbers import MAYBE_THOUSANDS
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.untyped import is_text
from kb.wording import shown

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
IN_FULL = (1e-9, 1e21)
"""Numbers between these sizes are written without an exponent. No amount is smaller or larger."""
_IN_GENERAL = (1e-4, 1e8)
"""Excel's usual format has eleven places, so outside these sizes it drops cents or shows an exponent."""
_EXACT_BELOW = 10**15
"""Excel keeps 15 digits, so a longer whole number, such as a key, is written as text."""
_FIRST_DAY = (1900, 3)
"""Excel has no dates before 1900, and counts a 29 February in that year."""
_MOMENT_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
_NARROWEST, _WIDEST = 12, 60
_ROWS_FOR_WIDTH = 100
_PLAIN_NUMBER = re.compile(
    r"(?!(?:\D*\d){16})(?P<sign>-?)(?P<currency>[$€£¥₹₩₽₺]?)"
    r"(?P<digits>(?:0|[1-9]\d*)(?:\.(?P<decimals>\d+))?)(?P<percent>%?)",
    re.ASCII,
)
_GAPS = ("?", "na", "n/a", "nan", "null")
_INSTEAD = "write a .csv or .parquet file instead"


def new_workbook(stream: IO[bytes], **options: object) -> Any:
    with needs_extra("excel"):
        from xlsxwriter import Workbook

    return Workbook(stream, options)


def write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the file as markup. In two runs it is escaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *([style] if style else []))
    else:
        sheet.write_string(row, column, text, style)


class SheetStream:
    """Writes rows to one sheet. They wait in a temporary folder, which `stack` removes, until `close`.

    With `untyped`, a column of text that starts with plain numbers alone is written as numbers.
    """

    def __init__(self, stream: IO[bytes], stack: ExitStack, untyped: bool) -> None:
        folder = stack.enter_context(TemporaryDirectory())
        self._book = new_workbook(stream, constant_memory=True, tmpdir=folder, use_zip64=True)
        self._sheet = self._book.add_worksheet("Results")
        stack.callback(self._sheet.row_data_fh.close)
        self._styles = {
            kind: self._book.add_format({"num_format": text}) for kind, text in _MOMENT_FORMATS.items()
        }
        self._row_count = 0
        self._untyped = untyped
        self._is_numeric: dict[int, bool] = {}
        self._formatted = cache(lambda code: self._book.add_format({"num_format": code}))
        self._widths: dict[int, int] = {}

    def write(self, names: list[str], columns: list[pa.Array]) -> None:
        if len(names) > MOST_COLUMNS:
            raise _too_large(f"a sheet holds {MOST_COLUMNS:,} columns, and there are {len(names):,}")
        if max(self._row_count, 1) + len(columns[0]) > MOST_ROWS:
            raise _too_large(f"a sheet holds {MOST_ROWS - 1:,} rows below its headings, and there are more")
        values = [_values(column) for column in columns]
        if not self._row_count:
            self._write_headings(names, values)
        for place, column in enumerate(columns):
            if self._untyped and place not in self._is_numeric and is_text(column) and any(values[place]):
                self._is_numeric[place] = _spells_numbers(values[place])
        for cells in zip(*values, strict=True):
            for column, value in enumerate(cells):
                if value is not None:
                    self._write_cell(column, names[column], value)
            self._row_count += 1

    def close(self) -> None:
        from xlsxwriter.exceptions import FileCreateError

        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def _write_headings(self, names: list[str], values: list[list[Any]]) -> None:
        bold = self._book.add_format({"bold": True})
        for column, name in enumerate(names):
            width = max(len(cell_text(each)) for each in [name, *values[column][:_ROWS_FOR_WIDTH]])
            self._widen(column, width)
            write_text(self._sheet, 0, column, name, bold)
        self._sheet.freeze_panes(1, 0)
        self._row_count = 1

    def _widen(self, column: int, length: int) -> None:
        """Makes room for a text of this length, since Excel hides a number that does not fit."""
        if (width := min(max(length + 2, _NARROWEST), _WIDEST)) > self._widths.get(column, 0):
            self._widths[column] = width
            self._sheet.set_column(column, column, width)

    def _write_number(self, column: int, value: float) -> None:
        style = None
        if not _IN_GENERAL[0] <= abs(value) < _IN_GENERAL[1] and IN_FULL[0] < abs(value) < IN_FULL[1]:
            text = f"{Decimal(f'{value:.15g}'):f}"
            style = self._formatted(_with_decimals(text.partition(".")[2]))
            self._widen(column, len(text))
        self._sheet.write_number(self._row_count, column, value, style)

    def _write_spelled(self, column: int, number: re.Match[str]) -> None:
        """Writes text as a number that shows as the text does."""
        currency, decimals, percent = number["currency"], number["decimals"] or "", number["percent"]
        value = float(number["sign"] + number["digits"] + ("e-2" if percent else ""))
        if not (currency or percent or decimals.endswith("0")):
            return self._write_number(column, value)
        code = (f'"{currency}"' if currency else "") + _with_decimals(decimals) + percent
        self._widen(column, len(number[0]))
        self._sheet.write_number(self._row_count, column, value, self._formatted(code))

    def _write_cell(self, column: int, name: str, value: Any) -> None:
        sheet, row, kind = self._sheet, self._row_count, type(value)
        if kind is bool:
            sheet.write_boolean(row, column, value)
        elif (kind is float and isfinite(value)) or (kind is int and abs(value) < _EXACT_BELOW):
            self._write_number(column, value)
        elif self._is_numeric.get(column) and (number := _PLAIN_NUMBER.fullmatch(value)):
            self._write_spelled(column, number)
        elif kind in self._styles and _is_in_calendar(value):
            sheet.write_datetime(row, column, value, self._styles[kind])
        elif len(text := cell_text(value)) > MOST_CHARACTERS:
            place = f"{shown(name)} has {len(text):,} in row {row:,}"
            raise _too_large(f"a cell holds {MOST_CHARACTERS:,} characters, and {place}")
        elif text:
            write_text(sheet, row, column, text)


def _with_decimals(decimals: str) -> str:
    return "0." + "0" * len(decimals) if decimals else "0"


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_short_decimal = pa.types.is_decimal(column.type) and 10**column.type.precision <= _EXACT_BELOW
    if is_short_decimal or column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())  # By way of text, 0.1 stays 0.1.
    values: list[Any] = column.to_pylist()
    return values


def _spells_numbers(texts: list[str | None]) -> bool:
    """Whether a column is numbers and gaps. `007` is a code, and `1.234` may mean 1234."""
    filled = [text for text in texts if text and text.lower() not in _GAPS]
    pointed = [text for text in filled if "." in text]
    is_unsure = bool(pointed) and all(map(MAYBE_THOUSANDS.fullmatch, pointed))
    return not is_unsure and all(map(_PLAIN_NUMBER.fullmatch, filled))


def _is_in_calendar(moment: date | time) -> bool:
    """Whether Excel can hold the moment, which it cannot with a time zone."""
    is_early = isinstance(moment, date) and (moment.year, moment.month) < _FIRST_DAY
    return not is_early and getattr(moment, "tzinfo", None) is None


def _too_large(cause: str) -> KbError:
    return KbError("too-large-for-excel", f"the result does not fit in Excel: {cause}; {_INSTEAD}")
