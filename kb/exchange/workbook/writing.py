"""Writes rules as a workbook."""

import io
import re
from typing import Any

from kb.exchange.errors import NOT_IN_XML, NotExportable
from kb.exchange.workbook.cells import MOST_CELLS, MOST_UNPACKED_BYTES, unpacked_size
from kb.exchange.workbook.layout import RULE
from kb.exchange.workbook.tables import SheetTable, grids
from kb.grammar.model import RuleSet
from kb.grammar.problems import display_width
from kb.tables.writing.workbooks import MOST_CHARACTERS, MOST_COLUMNS, MOST_ROWS, new_workbook, write_text
from kb.wording import shown

_LOST = "x005F_"
"""openpyxl drops these characters from any text that it reads."""
_NOT_IN_SHEET_NAMES = re.compile(r"[^\w -]")
_LONGEST_SHEET_NAME = 25
_NARROWEST, _WIDEST = 10, 50
# With the text format, Excel keeps what is typed into a cell, such as `007`, `1-2` or `= 3`.
_TEXT = {"num_format": "@", "valign": "top", "text_wrap": True}
_HEADING = {**_TEXT, "bold": True, "bottom": 1}
_STYLES = {
    "text": _TEXT,
    "number": {"valign": "top", "align": "left"},
    "title": {"num_format": "@", "bold": True, "font_size": 13},
    "subtitle": {"num_format": "@", "italic": True},
    "heading": {**_HEADING, "bg_color": "#E7E6E6"},
    "tested": {**_HEADING, "bg_color": "#DDEBF7"},
}


def to_workbook(rules: RuleSet) -> bytes:
    """The bytes of an xlsx file. Raises `NotExportable` for what a workbook cannot hold."""
    sheets = list(grids(rules))
    for grid in sheets:
        _require_fit(grid)
    if sum(len(grid.headings) * (len(grid.rows) + 1) for grid in sheets) > MOST_CELLS:
        raise NotExportable("Excel", f"the tables have more than the {MOST_CELLS:,} cells that kb reads back")
    stream = io.BytesIO()
    book = new_workbook(stream, in_memory=True)
    styles = {name: book.add_format(style) for name, style in _STYLES.items()}
    for grid in sheets:
        name = _NOT_IN_SHEET_NAMES.sub(" ", grid.name)[:_LONGEST_SHEET_NAME].strip()
        _fill(book.add_worksheet(name), grid, styles)
    book.close()
    if unpacked_size(stream) > MOST_UNPACKED_BYTES:
        size = f"{MOST_UNPACKED_BYTES // 2**20} MB"
        raise NotExportable("Excel", f"the workbook unpacks to more than the {size} that kb reads back")
    return stream.getvalue()


def _require_fit(grid: SheetTable) -> None:
    sheet = f"the sheet {shown(grid.name)}"
    sizes = {
        "columns": (len(grid.headings), MOST_COLUMNS),
        "rows": (len(grid.title) + 1 + len(grid.rows), MOST_ROWS),
    }
    for what, (count, most) in sizes.items():
        if count > most:
            raise NotExportable("Excel", f"{sheet} needs {count:,} {what}, and Excel has {most:,}")
    for text in (*grid.title, *grid.headings):
        if fault := _fault(text):
            raise NotExportable("Excel", f"the heading {shown(text)} of {sheet} {fault}")
    for row in grid.rows:
        for heading, value in row.items():
            if fault := _fault(str(value)):
                owner = f" of {shown(str(row[RULE]))}" if RULE in row else f", {shown(str(value))},"
                raise NotExportable("Excel", f"in {sheet}, the {shown(heading)} cell{owner} {fault}")


def _fault(text: str) -> str | None:
    if (length := len(text.encode("utf-16-le", "surrogatepass")) // 2) > MOST_CHARACTERS:
        return f"has {length:,} characters, and a cell holds {MOST_CHARACTERS:,}"
    if _LOST in text:
        return f"has {shown(_LOST)}, which is an escape in a workbook"
    control = NOT_IN_XML.search(text)
    return control and f"has the control character U+{ord(control[0]):04X}"


def _fill(sheet: Any, grid: SheetTable, styles: dict[str, Any]) -> None:
    top = len(grid.title)
    for row, line in enumerate(grid.title):
        write_text(sheet, row, 0, line, styles["subtitle" if row else "title"])
    places = {heading: column for column, heading in enumerate(grid.headings)}
    widths = [display_width(heading) for heading in grid.headings]
    for heading, column in places.items():
        write_text(sheet, top, column, heading, styles["tested" if heading in grid.tested else "heading"])
    for row, cells in enumerate(grid.rows, top + 1):
        for heading, value in cells.items():
            column = places[heading]
            if isinstance(value, str):
                write_text(sheet, row, column, value, styles["text"])
            else:
                sheet.write_number(row, column, value, styles["number"])
            widths[column] = max(widths[column], *map(display_width, str(value).split("\n")))
    for column, width in enumerate(widths):
        sheet.set_column(column, column, min(max(width + 3, _NARROWEST), _WIDEST), styles["text"])
    sheet.freeze_panes(top + 1, 1)
    sheet.ignore_errors({"number_stored_as_text": f"A1:XFD{MOST_ROWS}"})
