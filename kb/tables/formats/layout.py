"""Where the table lies in a file or sheet: its header, its columns and its first row of data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from kb.grammar.messages import KbError, Note, Text, option
from kb.grammar.words import trim
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import DASHES, MISSING_NUMBERS, Names
from kb.tables.cells.untyped import Cells, empty_as_null
from kb.tables.formats.headers import Row, TopRow, count_subheaders, count_titles, join_headers, usual_width
from kb.tables.formats.source import Source, check_width
from kb.tables.options import ReadOptions
from kb.wording import all_shown, counted, shown

_UNNAMED = re.compile(r"|Unnamed: \d+")
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totaal|totale|合计|总计|合計|итого):?")
_FEWEST_ROWS = 3
"""With fewer rows than this, a units row or a totals row cannot be told from data."""
_HEADER, _NO_HEADER = option("header", True), option("header", False)


@dataclass(frozen=True)
class TableLayout:
    """Where a table lies. `columns` pairs each name with its place in a row; `body` is its first rows."""

    columns: list[tuple[str, int]]
    width: int
    header: Row | None
    body: Sequence[Row]
    notes: list[Note]


class LaidOutSource(Source):
    """A text file or sheet, whose header has to be found. `unit` is "line" or "row", for messages."""

    def __init__(
        self, label: str, unit: str, head: Sequence[Row], expected: Sequence[str], options: ReadOptions
    ) -> None:
        layout = _find_layout(label, unit, head, expected, options)
        header_place = f"{label}, {unit} {layout.header.line}" if layout.header else ""
        super().__init__(label, [name for name, _ in layout.columns], header_place=header_place)
        self.layout, self.positions, self._unit = layout, dict(layout.columns), unit
        self.notes += layout.notes
        self._categories, self._missing = Names(options.as_category), options.missing or ()

    def kept(self, cells: Cells) -> pa.Array:
        return empty_as_null(cells)

    def header_advice(self) -> Text:
        if self.layout.header:
            place = f"{self._unit} {self.layout.header.line}"
            return (
                f" kb took {place} as the header (see " + option("skip_lines") + " and " + _NO_HEADER + ")."
            )
        return " kb found no header (see " + _HEADER + ")."

    def note_empty_rows(self, count: int) -> None:
        if count > 0:
            self.note("empty-rows", f"Skipped {counted(count, 'empty row')}.")

    def refuse_units(self) -> None:
        """Refuses a units row: words or dashes alone, just under the header and above numbers."""
        body = self.layout.body
        cells = [trim(cell) for cell in body[0].cells]
        are_dashes = len(cells) > 1 and set(cells) <= {"", *DASHES}
        top = TopRow(body, read_dashes=are_dashes)
        if not (are_dashes or (len(body) > _FEWEST_ROWS and top.is_unlike_data)):
            return
        for name, at in self.layout.columns:
            if at in top.over_numbers and not self._is_settled(name, cells[at]):
                otherwise = (
                    "if its values are missing, pass " + option("missing", [cells[at]])
                    if are_dashes
                    else "if it is the header, pass " + option("skip_lines", body[0].line - 1)
                )
                raise KbError(
                    "units-row",
                    f"{self.label}, {self._unit} {body[0].line}, column {shown(name)}: {shown(cells[at])} "
                    "stands above numbers, in a row that has none. If it is a units row, delete it; "
                    + otherwise,
                )

    def find_total(self, last_rows: Sequence[Row]) -> tuple[str, str] | None:
        """The column and word, if the last row has numbers and one word like `Total` that is new there."""
        if len(self.layout.body) < _FEWEST_ROWS or not last_rows:
            return None
        filled = self._filled_cells(last_rows[-1].cells)
        words = [(name, cell) for name, cell in filled if not is_number(cell)]
        if len(words) != 1 or len(filled) < 2 or not _TOTAL.fullmatch(words[0][1]):
            return None
        above = cells_at([*self.layout.body[:-1], *last_rows[:-1]], self.positions[words[0][0]])
        return None if words[0][1] in above or self._is_settled(*words[0]) else words[0]

    def total_error(self, line: int, name: str, word: str) -> KbError:
        return KbError(
            "totals-row",
            f"{self.label}, {self._unit} {line}, column {shown(name)}: {shown(word)} marks a totals row. "
            "Delete the row, or if it is a real one pass " + option("as_category", [name]),
        )

    def _filled_cells(self, cells: Sequence[str]) -> list[tuple[str, str]]:
        named = ((name, trim(cells[at])) for name, at in self.layout.columns if at < len(cells))
        return [(name, cell) for name, cell in named if cell not in MISSING_NUMBERS]

    def _is_settled(self, name: str, cell: str) -> bool:
        """Whether the user's options already say how to read this cell."""
        return cell in self._missing or self._categories.find(name) is not None


def _find_layout(
    label: str, unit: str, rows: Sequence[Row], expected: Sequence[str], options: ReadOptions
) -> TableLayout:
    """Finds the layout from a table's first rows. A row with all the `expected` names is the header."""
    if not rows:
        raise KbError("no-rows", f"{label} is empty: it has no rows")
    check_width(label, max(len(row.cells) for row in rows))
    if options.header is not False and (extra := count_subheaders(rows)) and rows[extra + 1 :]:
        header = Row(rows[0].line, rows[extra].last_line, join_headers(rows[0], rows[1]))
        took = f"Took {unit}s {header.line} to {header.last_line} together as the header."
        return _headed(header, rows[extra + 1 :], [Note("second-header", took)])
    start = 0 if options.skip_lines is not None else count_titles(rows, expected)
    if start and not _has_header(rows[start:], expected, options):
        # With no header to end the titles, these may as well be rows, or a header of the wrong length.
        start = next((at for at in range(start) if rows[at].filled > 1 or not rows[at].cells[0]), start)
    notes = (
        [Note("title-rows", f"Skipped {counted(start, 'title ' + unit)} above the table.")] if start else []
    )
    rows, place = rows[start:], f"{unit} {rows[start].line}"
    if not _has_header(rows, expected, options):
        if options.header is None:
            found = "Found no header, so the columns are named x1, x2, …"
            notes.append(Note("no-header", f"{found} (" + _HEADER + f" if {place} is one)."))
        return _headless(rows, notes)
    if len(rows) == 1:
        raise KbError(
            "no-rows", f"{label} has no rows below its header (" + _NO_HEADER + f" if {place} is a row)"
        )
    if options.header is None and not rows[0].has_names(expected) and TopRow(rows).is_like_data:
        took = f"Took {place} as the header, though it looks like data"
        notes.append(Note("doubtful-header", f"{took} (" + _NO_HEADER + " if it is)."))
    return _headed(rows[0], rows[1:], notes)


def _has_header(rows: Sequence[Row], expected: Sequence[str], options: ReadOptions) -> bool:
    if options.header is not None:
        return options.header
    return rows[0].has_names(expected) or TopRow(rows).is_header


def cells_at(rows: Sequence[Row], at: int) -> list[str]:
    return [cell for row in rows if at < len(row.cells) and (cell := row.cells[at].strip())]


def _headless(body: Sequence[Row], notes: list[Note]) -> TableLayout:
    width, _ = usual_width(body)
    used = width
    while used > 1 and not cells_at(body, used - 1):
        used -= 1
    return TableLayout([(f"x{at + 1}", at) for at in range(used)], width, None, body, notes)


def _headed(header: Row, body: Sequence[Row], notes: list[Note]) -> TableLayout:
    names = [trim(cell) for cell in header.cells]
    width, rows_that_wide = usual_width(body)
    if rows_that_wide == len(body) and width != len(names):
        if not any(names[width:]) and not any(cells_at(body, at) for at in range(len(names), width)):
            names = (names + [""] * width)[:width]
        elif width == len(names) + 1 > 2 and _has_row_names(body):
            names.insert(0, "")
    columns, empty = [], 0
    for at, name in enumerate(names):
        if not _UNNAMED.fullmatch(name):
            columns.append((name, at))
        elif not (cells := cells_at(body, at)):
            empty += 1
        elif not columns and all(map(str.isdecimal, cells)) and len(set(cells)) > len(cells) / 2:
            notes.append(Note("index-column", "Skipped the unnamed first column, which numbers the rows."))
        else:
            made_up = f"x{at + 1}" if f"x{at + 1}" not in names else f"column {at + 1}"
            columns.append((made_up, at))
            notes.append(
                Note("unnamed-column", f"Column {at + 1} has no name, so it is called {shown(made_up)}.")
            )
    if empty:
        notes.append(Note("empty-columns", f"Skipped {counted(empty, 'empty column')}."))
    return TableLayout(_told_apart(columns, notes), len(names), header, body, notes)


def _told_apart(columns: Sequence[tuple[str, int]], notes: list[Note]) -> list[tuple[str, int]]:
    """Numbers the later columns of one name: `other`, `other_2`, `other_3`."""
    taken, distinct, renamed = {name for name, _ in columns}, [], []
    numbers: Counter[str] = Counter()
    for name, at in columns:
        numbers[name] += 1
        if numbers[name] > 1:
            while f"{name}_{numbers[name]}" in taken:
                numbers[name] += 1
            name = f"{name}_{numbers[name]}"
            renamed.append(name)
        distinct.append((name, at))
    if renamed:
        text = f"Some columns share a name, so the later ones are called {all_shown(renamed)}."
        notes.append(Note("duplicate-column", text))
    return distinct


def _has_row_names(body: Sequence[Row]) -> bool:
    """Whether rows start with 1, 2, 3, …, as R writes them, with no cell above them in the header."""
    return len(body) > 2 and cells_at(body, 0) == [str(number + 1) for number in range(len(body))]
