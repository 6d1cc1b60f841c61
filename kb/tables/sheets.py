"""Spreadsheets and ARFF files, which their libraries read whole."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kb.engine.table import MISSING
from kb.grammar.errors import KbError
from kb.tables.cells import Coded, text_array, to_arrow
from kb.tables.frames import FrameSource
from kb.tables.headers import Row, is_empty
from kb.tables.layout import LaidOutSource
from kb.tables.numbers import UNSURE_OF_COMMA
from kb.tables.options import ReadOptions
from kb.tables.source import NO_HINTS, Block, Hints, Source
from kb.tables.spelling import Names, cell_text
from kb.tables.wording import listed, shown

_HEAD_ROWS = 200
_ARFF_DATE = re.compile(
    r"^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*$", re.IGNORECASE | re.MULTILINE
)
_ARFF_INTEGER = re.compile(r"^(\s*@attribute\s.*\s)integer\s*$", re.IGNORECASE | re.MULTILINE)


class SheetSource(LaidOutSource):
    def __init__(self, label: str, path: Path, expected: Sequence[str], options: ReadOptions) -> None:
        notes: list[str] = []
        texts = _read_sheet(label, path, options.sheet, notes)
        rows = [Row(number, number, cells) for number, cells in enumerate(texts, 1) if not is_empty(cells)]
        rows = [row for row in rows if row.line > (options.skip_lines or 0)]
        super().__init__(label, "row", rows[:_HEAD_ROWS], expected, options)
        self.marks = UNSURE_OF_COMMA
        self._rows = [row for row in rows if row.line >= self.layout.body[0].line]
        self.notes += notes
        self.note_empty_rows(1 + self._rows[-1].line - self._rows[0].line - len(self._rows))
        self.refuse_units()
        if total := self.find_total(self._rows):
            raise self.total_error(rows[-1].line, *total)

    def blocks(self, names: Sequence[str], hints: Hints = NO_HINTS) -> Iterator[Block]:
        columns = {name: [row.cells[self.positions[name]] for row in self._rows] for name in names}
        yield Block({name: text_array(texts) for name, texts in columns.items()}, len(self._rows))

    def place(self, row: int) -> str:
        return f"{self.label}, row {self._rows[row].line}"


def _read_sheet(label: str, path: Path, wanted: str | None, notes: list[str]) -> list[list[str]]:
    """Each cell as text. A cell merged downwards stands in each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            has_merges = b"opendocument" not in file.read(128)  # calamine knows no merges in ODS.
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        for name in (
            names or book.sheet_names if wanted is None else [_named(label, book.sheet_names, wanted)]
        ):
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            if sheet.height > 1:
                break
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise KbError(
            f"cannot read {label} as a workbook: {error}. If it is an archive, unpack it"
        ) from error
    if wanted is None and len(names) > 1:
        notes.append(f"Read the sheet {shown(sheet.name)}, of {listed(names)} (--sheet for another).")
    # An error cell has its text, such as `#DIV/0!`, in `value`.
    rows = [[cell_text(getattr(cell, "value", cell)) for cell in row] for row in cells]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _named(label: str, names: Sequence[str], wanted: str) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    name = Names(names).find(str(wanted)) or numbered.get(str(wanted))
    if name is None:
        raise KbError(f"--sheet: {label} has no sheet {shown(str(wanted))}. Its sheets: {listed(names, 20)}")
    return name


def open_arff(label: str, path: Path) -> Source:
    import arff

    # liac-arff refuses dates, and cuts the decimals off an `integer`.
    text = _ARFF_INTEGER.sub(r"\1numeric", _ARFF_DATE.sub(r"\1string", path.read_text(encoding="utf-8-sig")))
    try:
        content = arff.loads(text.replace("\t", " "), encode_nominal=True)
    except arff.ArffException as error:
        raise KbError(f"cannot read {label}: {error}") from error
    rows = content["data"]
    columns = {
        name: _arff_cells(kind, [row[at] for row in rows])
        for at, (name, kind) in enumerate(content["attributes"])
    }
    return FrameSource(label, list(columns), columns.__getitem__, len(rows))


def _arff_cells(kind: str | list[str], values: list[Any]) -> Any:
    if isinstance(kind, list):
        codes = np.array([MISSING if value is None else value for value in values], np.int32)
        return to_arrow(Coded([cell_text(each) for each in kind], codes))
    return (
        text_array([cell_text(value) for value in values])
        if kind == "STRING"
        else np.array(values, np.float64)
    )
