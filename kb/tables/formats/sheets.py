"""Spreadsheets, which calamine reads whole. A cell is spelled as it shows, but with all its digits."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from kb.grammar.messages import KbError, Note, Text, option, phrase
from kb.grammar.model import Kind
from kb.tables.cells.numbers import MAYBE_THOUSANDS, UNSURE, UNSURE_OF_COMMA, is_number
from kb.tables.cells.spelling import Names, NumberText, cell_text, is_typed_number
from kb.tables.cells.untyped import text_array
from kb.tables.formats.layout import HEAD_ROWS, LaidOutSource, Row, is_empty
from kb.tables.formats.number_formats import FormattedCell, Merge, ods_layout, xls_formats, xlsx_formats
from kb.tables.formats.source import Block, number_masks
from kb.tables.options import ReadOptions
from kb.wording import all_shown, shown

_THREE_DECIMALS = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\de])")


class SheetSource(LaidOutSource):
    def __init__(self, label: str, path: Path, expected: Sequence[str], options: ReadOptions) -> None:
        self._sheet, self._sheet_note = _read_sheet(label, path, options.sheet)
        numbered = enumerate(self._sheet, 1)
        lines = [line for line, row in numbered if line > (options.skip_lines or 0) and not _is_blank(row)]
        super().__init__(label, "row", self._rows(lines[:HEAD_ROWS]), expected, options)
        is_unsure = any(
            type(cell) is str and MAYBE_THOUSANDS.fullmatch(cell) for row in self._sheet for cell in row
        )
        self.marks = UNSURE if is_unsure else UNSURE_OF_COMMA
        self._point_may_group = is_unsure or options.decimal == ","
        self._lines = lines[lines.index(self.layout.body[0].line) :]
        if self._sheet_note:
            self.notes.append(self._sheet_note)
        self.note_empty_rows(1 + self._lines[-1] - self._lines[0] - len(self._lines))
        self.refuse_units()
        if total := self.find_total(self._rows(self._lines[-HEAD_ROWS:])):
            raise self.total_error(lines[-1], *total)

    def _rows(self, lines: Iterable[int]) -> list[Row]:
        return [Row(line, line, list(map(_text, self._sheet[line - 1]))) for line in lines]

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        rows = [self._sheet[line - 1] for line in self._lines]
        columns = {name: [row[self.positions[name]] for row in rows] for name in names}
        cells = {name: text_array(self._texts(values)) for name, values in columns.items()}
        free = {name: values for name, values in columns.items() if kinds.get(name, "category") == "category"}
        yield Block(cells, len(rows), number_masks(free))

    def _texts(self, values: Sequence[object]) -> list[str]:
        """A column as text. Where text like `1.234` may mean 1234, a true number gets a fourth decimal."""
        texts = list(map(_text, values))
        has_commas = any(is_number(each) for each in {each for each in texts if "," in each})
        if not (self._point_may_group or has_commas):
            return texts
        pairs = zip(values, texts, strict=True)
        return [
            _THREE_DECIMALS.sub(r"\g<0>0", text) if is_typed_number(value) else text for value, text in pairs
        ]

    def place(self, row: int) -> str:
        return f"{self.label}, row {self._lines[row]}"

    def header_advice(self) -> Text:
        return super().header_advice() + (" " + phrase(self._sheet_note) if self._sheet_note else "")


def _is_blank(row: Sequence[Any]) -> bool:
    return all(type(cell) is str for cell in row) and is_empty(row)


def _text(cell: object) -> str:
    return cell_text(getattr(cell, "value", cell))  # An error cell has a value, such as `#DIV/0!`.


def _read_sheet(label: str, path: Path, wanted: str | None) -> tuple[list[list[Any]], Note | None]:
    """The cells, and a note if there were sheets to choose from. A cell merged downwards fills its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        names = visible or book.sheet_names if wanted is None else [_named(label, book.sheet_names, wanted)]
        load = partial(book.get_sheet_by_name, load_merged_cells=not _is_ods(path))
        tables = (each for each in map(load, names) if min(each.height, each.width) > 1)
        sheet = next(tables, None) or load(names[0])
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, BadZipFile) as error:
        raise KbError(
            "cannot-read", f"cannot read {label} as a workbook: {error}. If it is an archive, unpack it"
        ) from error
    try:
        merges = _apply_formats(path, sheet, book.sheet_names.index(sheet.name), rows)
    except (ValueError, LookupError, SyntaxError, struct.error, BadZipFile) as error:
        fault = f"cannot read the number formats of {label} ({error}). Save it again as .xlsx"
        raise KbError("cannot-read", fault) from error
    for (top, left), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    note = f"Read the sheet {shown(sheet.name)}, of {all_shown(names)} (" + option("sheet") + " for another)."
    return rows, Note("sheet-chosen", note) if len(names) > 1 else None


def _is_ods(path: Path) -> bool:
    if not _is_archive(path):
        return False
    with ZipFile(path) as archive:
        return "content.xml" in archive.namelist()


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _apply_formats(path: Path, sheet: Any, place: int, rows: list[list[Any]]) -> Sequence[Merge]:
    """Spells the numbers that have a format. Returns the merged ranges, which calamine lacks for ods."""
    formatted: Iterable[FormattedCell]
    merges: Sequence[Merge]
    if not _is_archive(path):
        formatted, merges = xls_formats(path.read_bytes(), place), sheet.merged_cell_ranges
    elif _is_ods(path):
        formatted, merges = ods_layout(path, place, rows)
    else:
        formatted, merges = xlsx_formats(path, sheet.name), sheet.merged_cell_ranges
    height, width = len(rows), len(rows[0]) if rows else 0
    for row, column, spell in formatted:
        if row < height and column < width and type(value := rows[row][column]) in (float, int):
            rows[row][column] = NumberText(spell(value))
    return merges


def _named(label: str, names: Sequence[str], wanted: str) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    name = Names(names).find(str(wanted)) or numbered.get(str(wanted))
    if name is None:
        raise KbError(
            "missing-sheet",
            option("sheet")
            + f": {label} has no sheet {shown(str(wanted))}. Its sheets: {all_shown(names, 20)}",
        )
    return name
