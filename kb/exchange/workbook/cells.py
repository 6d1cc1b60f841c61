"""Reads the cells of an xlsx file, within limits and without running anything."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from kb.extras import needs_extra
from kb.files import reason
from kb.grammar.messages import KbError
from kb.wording import shown

MOST_UNPACKED_BYTES = 16 * 2**20
MOST_CELLS = 5_000_000
"""Empty cells count too, up to the last that is used in their row."""

_MERGED_COST = 20
"""A filled cell of a merged range takes about as long as this many empty ones."""
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_WINDOWS_LINE_END = re.compile(r"(?:_x000D_|\r)\n?")

Stored = str | float | bool | date | time | timedelta


@dataclass(frozen=True, slots=True)
class SheetCell:
    """A cell, with its row and column counted from 1. `fault` says why it has no value to use."""

    sheet: str
    row: int
    column: int
    value: Stored = ""
    format: str = ""
    fault: str | None = None
    is_struck: bool = False

    @property
    def address(self) -> str:
        letters, rest = "", self.column
        while rest:
            rest, place = divmod(rest - 1, 26)
            letters = chr(ord("A") + place) + letters
        return f"{letters}{self.row}"

    @property
    def place(self) -> str:
        return f"sheet {shown(self.sheet)}, cell {self.address}"

    @property
    def text(self) -> str:
        """The text of a text cell. Any other has none."""
        return self.value if isinstance(self.value, str) else ""


class BadCell(Exception):
    """A cell that cannot be turned into rule text."""

    def __init__(self, cell: SheetCell, message: str, fix: str) -> None:
        self.cell, self.message, self.fix = cell, message, fix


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
                if cell.value != "":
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
    value, fault = stored.value, None
    if stored.data_type in ("f", "e"):
        fault = "a formula, which kb never runs" if stored.data_type == "f" else f"the error {value}"
        value = str(value)
    elif isinstance(value, str):
        value = _WINDOWS_LINE_END.sub("\n", value).strip()
    number_format = "" if isinstance(value, str) else stored.number_format
    return SheetCell(sheet, stored.row, stored.column, value, number_format, fault, bool(stored.font.strike))
