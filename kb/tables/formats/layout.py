"""Where the table lies in a file or sheet: tells titles, names, units and data apart in its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from kb.grammar.messages import KbError, Note, Text, option
from kb.grammar.words import fold, trim
from kb.tables.cells.dates import is_date
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import DASHES, MISSING_NUMBERS, Names
from kb.tables.cells.units import measure_in
from kb.tables.cells.untyped import Cells, empty_as_null
from kb.tables.formats.source import Source, check_width
from kb.tables.options import ReadOptions
from kb.wording import all_shown, counted, shown

HEAD_ROWS = 200
"""The layout and the delimiter are judged from this many rows at the top."""
_JUDGED_AT_EACH_END = 30
"""In a wide table, only this many columns at each end are compared, to save time."""
_JUDGED_NUMBERS, _NUMERIC_SHARE = 20, 0.8
"""How many of a column's first cells are judged, and the share of numbers or dates that makes it numeric."""
ANSWER_MARKS = frozenset({"Response", "Open-Ended Response"})
"""What SurveyMonkey writes under a question that has one answer."""
_QUALTRICS_ID = '{"ImportId"'
_FEWEST_ANSWERS = 10
"""With fewer rows than this, a second header cannot be told from a row whose words happen not to recur."""

_UNNAMED = re.compile(r"|Unnamed: \d+")
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totaal|totale|合计|总计|合計|итого):?")
_FEWEST_ROWS = 3
"""With fewer rows than this, a units row or a totals row cannot be told from data."""
_HEADER, _NO_HEADER = option("header", True), option("header", False)


class Row(NamedTuple):
    """A row that is not empty, and the lines that it starts and ends on."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    def has_names(self, names: Sequence[str]) -> bool:
        is_a_lone_number = len(names) == 1 and is_number(names[0])
        return bool(names) and not is_a_lone_number and set(map(fold, names)) <= set(map(fold, self.cells))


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
        words = [(name, cell) for name, cell in filled if not (is_number(cell) or measure_in(cell))]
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


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(" \t\r\n\xa0\x1a")


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda item: (item[1], item[0]))


class TopRow:
    """Compares the first of some rows with those below it, column by column, to tell a header from data.

    Its cells are `numbers` (dates count too) or `words`. `over_numbers` has the places of the words above
    numeric columns. `recurring` counts the words that come again in their column, and `lone` those that do
    not although the column's other words repeat. A dash is a missing cell, unless `read_dashes` is set.
    """

    def __init__(self, rows: Sequence[Row], read_dashes: bool = False) -> None:
        top = rows[0].cells
        body = [row.cells for row in rows[1:] if len(row.cells) >= len(top) and row.cells != top]
        self.numbers: list[str] = []
        self.over_numbers: list[int] = []
        self.words = self.recurring = self.lone = 0
        self._has_body = bool(body)
        places = range(len(top))
        for at in sorted({*places[:_JUDGED_AT_EACH_END], *places[-_JUDGED_AT_EACH_END:]}):
            if (cell := trim(top[at])) not in MISSING_NUMBERS or (read_dashes and cell in DASHES):
                below = (cells[at].strip() for cells in body)
                self._compare(at, cell, [each for each in below if each not in MISSING_NUMBERS])

    def _compare(self, at: int, cell: str, below: Sequence[str]) -> None:
        if _is_number_or_date(cell):
            self.numbers.append(cell)
            return
        self.words += 1
        sample = below[:_JUDGED_NUMBERS]
        if cell in below:
            self.recurring += 1
        elif sum(map(_is_number_or_date, sample)) > _NUMERIC_SHARE * len(sample):
            self.over_numbers.append(at)
        elif 0 < len(set(below)) <= len(below) / 2:
            self.lone += 1

    @property
    def is_header(self) -> bool:
        if self.over_numbers:
            return True
        if not self.numbers:
            return self.recurring <= self.words / 2 or self.lone > self.recurring / 10
        return self.lone > self.recurring or (not self.recurring and self._counts_up())

    @property
    def is_like_data(self) -> bool:
        return len(self.numbers) + self.recurring >= self.words - self.recurring

    @property
    def is_unlike_data(self) -> bool:
        return not (self.numbers or self.recurring) and bool(self.over_numbers or self.lone > 1)

    def _counts_up(self) -> bool:
        """Whether the numbers are names like pandas' 0, 1, 2, or years."""
        cells = self.numbers[:_JUDGED_AT_EACH_END]
        if len(cells) < 3 or not self._has_body or not cells[0].isdecimal():
            return False
        start = int(cells[0])
        return (start == 0 or 1900 < start < 2100) and cells == [str(start + at) for at in range(len(cells))]


def _count_titles(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The number of title rows. A title fills at most half of a row, or stands above an obvious header."""
    width, _ = usual_width(rows)
    fullest = max(row.filled for row in rows if len(row.cells) == width)
    for at, row in enumerate(rows):
        is_wide = row.filled > fullest / 2 and not (row.cells[0].startswith("#") and len(row.cells) != width)
        if len(row.cells) == width and row.has_names(expected) and (is_wide or len(expected) > 1):
            return at
        below = rows[at + 1 :]
        may_be_title = bool(below) and (
            row.filled < fullest == below[0].filled or below[0].has_names(expected)
        )
        if is_wide and not (may_be_title and TopRow(below).is_unlike_data):
            return at
    return 0


def _count_subheaders(rows: Sequence[Row]) -> int:
    """How many rows under the first carry its header on, as survey tools and merged headings make them."""
    if len(rows) < 3 or len(rows[0].cells) != len(rows[1].cells) or rows[0].filled < 2:
        return 0
    if all(cell.startswith(_QUALTRICS_ID) for cell in rows[2].cells):
        return 2
    upper, lower = ([trim(cell) for cell in row.cells] for row in rows[:2])
    body = [row.cells for row in rows[2:] if len(row.cells) == len(lower)]
    top = TopRow(rows[1:])
    if not body or any(map(_is_number_or_date, upper)):
        return 0
    has_gap = any(not cell and all(cells[at].strip() for cells in body) for at, cell in enumerate(lower))
    marked = [at for at, cell in enumerate(lower) if cell in ANSWER_MARKS]
    if marked and not any(cells[at] in ANSWER_MARKS for cells in body for at in marked):
        # The choices of a question recur below it, and may be numbers, so the marks alone must tell.
        lacks_an_id = has_gap and not lower[0]
        return int(lacks_an_id or (len(marked) > 1 and len(body) >= _FEWEST_ANSWERS and not top.numbers))
    spanned = [at for at in range(1, len(upper)) if not upper[at] and lower[at]]
    is_heading = bool(spanned) or not top.over_numbers
    return int(has_gap and is_heading and top.is_unlike_data and len(body) >= _FEWEST_ANSWERS)


def _join_headers(upper: Row, lower: Row) -> list[str]:
    """Each column's name. A heading that spans several columns is followed by the name under it."""
    headings: list[str] = []
    for cell in upper.cells:
        headings.append(trim(cell) or (headings[-1] if headings else ""))
    spans, names = Counter(headings), []
    for own, heading, below in zip(upper.cells, headings, map(trim, lower.cells), strict=True):
        if below and below not in ANSWER_MARKS and (spans[heading] > 1 or not heading):
            names.append(f"{heading} - {below}" if heading else below)
        else:
            names.append(heading if below else own)
    return names


def _is_number_or_date(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _find_layout(
    label: str, unit: str, rows: Sequence[Row], expected: Sequence[str], options: ReadOptions
) -> TableLayout:
    """Finds the layout from a table's first rows. A row with all the `expected` names is the header."""
    if not rows:
        raise KbError("no-rows", f"{label} is empty: it has no rows")
    check_width(label, max(len(row.cells) for row in rows))
    if options.header is not False and (extra := _count_subheaders(rows)) and rows[extra + 1 :]:
        header = Row(rows[0].line, rows[extra].last_line, _join_headers(rows[0], rows[1]))
        took = f"Took {unit}s {header.line} to {header.last_line} together as the header."
        return _headed(header, rows[extra + 1 :], [Note("second-header", took)])
    start = 0 if options.skip_lines is not None else _count_titles(rows, expected)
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
