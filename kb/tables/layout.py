"""Where the table lies in a file or sheet: its title rows, header and columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kb.grammar.errors import KbError
from kb.tables.dates import is_date
from kb.tables.numbers import is_number
from kb.tables.options import ReadOptions
from kb.tables.source import Source, check_width
from kb.tables.spelling import MISSING_NUMBERS, Names, fold, trim
from kb.tables.wording import shown
from kb.wording import counted

_JUDGED_COLUMNS = 60
_JUDGED_NUMBERS = 20
_UNNAMED = re.compile(r"|Unnamed: \d+")
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totaal|totale|average|mean|合计|总计|合計|итого")


class Row(NamedTuple):
    """A row that is not empty, and the lines that it starts and ends on."""

    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """`columns` gives each name its place in a row; `body` holds the first rows of data."""

    columns: list[tuple[str, int]]
    width: int
    header: Row | None
    body: Sequence[Row]
    notes: list[str]


class LaidOutSource(Source):
    """A table whose header had to be found. `unit` is what its user calls a line."""

    def __init__(self, label: str, unit: str, layout: Layout) -> None:
        header_place = f"{label}, {unit} {layout.header.line}" if layout.header else ""
        super().__init__(label, [name for name, _ in layout.columns], header_place=header_place)
        self.layout, self.positions, self._unit = layout, dict(layout.columns), unit
        self.notes += layout.notes

    def header_advice(self) -> str:
        if self.layout.header:
            place = f"{self._unit} {self.layout.header.line}"
            return f" kb took {place} as the header (see --skip-lines and --no-header)."
        return " kb found no header (see --header)."

    def note_empty_rows(self, count: int) -> None:
        if count > 0:
            self.notes.append(f"Skipped {counted(count, 'empty row')}.")

    def is_total(self, cells: Sequence[str], options: ReadOptions) -> bool:
        """Whether the last row is a word like `Total` and then numbers."""
        filled = [
            (name, trim(cells[at])) for name, at in self.layout.columns if at < len(cells) and trim(cells[at])
        ]
        if len(filled) < 2 or len(self.layout.body) < 3:
            return False
        name, word = filled[0]
        above = (
            trim(row.cells[self.positions[name]])
            for row in self.layout.body[:-1]
            if len(row.cells) == len(cells)
        )
        return (
            bool(_TOTAL.fullmatch(word.lower().rstrip(":")))
            and all(is_number(cell) or cell in MISSING_NUMBERS for _, cell in filled[1:])
            and word not in above
            and Names(options.as_category).find(name) is None
        )

    def total_error(self, line: int, cells: Sequence[str]) -> KbError:
        name, word = next((name, trim(cells[at])) for name, at in self.layout.columns if trim(cells[at]))
        return KbError(
            f"{self.label}, {self._unit} {line}, column {shown(name)}: {shown(word)} starts a totals row. "
            f"Delete the row, or if it is a real one pass --as-category {shown(name)}"
        )


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(" \t\r\n\xa0\x1a")


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda item: (item[1], item[0]))


def names_in(row: Row, expected: Sequence[str]) -> bool:
    return bool(expected) and {fold(name) for name in expected} <= set(map(fold, row.cells))


def find_layout(
    label: str, unit: str, rows: Sequence[Row], expected: Sequence[str], options: ReadOptions
) -> Layout:
    """`rows` open the file. A row that has all the `expected` names is the header."""
    if not rows:
        raise KbError(f"{label} is empty: it has no rows")
    check_width(label, max(len(row.cells) for row in rows))
    start = 0 if options.skip_lines is not None else _count_titles(rows, expected)
    if start and not _has_header(rows[start:], expected, options):
        # With no header to end the titles, wide ones may as well be rows, or a header of the wrong length.
        start = next((at for at, row in enumerate(rows[:start]) if _filled(row) > 1), start)
    first, rest = rows[start], rows[start + 1 :]
    notes = [f"Skipped {counted(start, 'title ' + unit)} above the table."] if start else []
    if not _has_header(rows[start:], expected, options):
        if options.header is None:
            notes.append(
                f"{unit.capitalize()} {first.line} looks like data, so the columns are named x1, x2, … "
                "(--header if it is a header)."
            )
        return _headless(rows[start:], notes)
    if not rest:
        raise KbError(f"{label} has a header on {unit} {first.line} but no rows")
    if options.header is None and sum(is_number(trim(cell)) for cell in first.cells) > len(first.cells) / 2:
        notes.append(
            f"Took {unit} {first.line} as the header, though it holds numbers (--no-header if it is data)."
        )
    return _headed(first, rest, notes)


def _filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell.strip())


def _has_header(rows: Sequence[Row], expected: Sequence[str], options: ReadOptions) -> bool:
    if options.header is not None:
        return options.header
    is_named = names_in(rows[0], expected) and not (len(expected) == 1 and is_number(expected[0]))
    return is_named or _is_header(rows[0], rows[1:])


def _count_titles(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """Titles fill at most half of a row, or else less of it than the names below them do."""
    width, _ = usual_width(rows)
    fullest = max(_filled(row) for row in rows if len(row.cells) == width)
    for at, row in enumerate(rows):
        if len(row.cells) == width and len(expected) > 1 and names_in(row, expected):
            return at
        is_comment = row.cells[0].startswith("#") and len(row.cells) != width
        if _filled(row) > fullest / 2 and not is_comment:
            below = rows[at + 1 :]
            is_above_names = bool(below) and _filled(row) < fullest == _filled(below[0])
            if not (is_above_names and _heads_numbers(below[0], below[1:])):
                return at
    return 0


def _columns_below(first: Row, rest: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Some cells of the first row, each with the known cells below it."""
    body = [row.cells for row in rest if len(row.cells) >= len(first.cells) and row.cells != first.cells]
    places = range(len(first.cells))
    judged = sorted({*places[: _JUDGED_COLUMNS // 2], *places[-_JUDGED_COLUMNS // 2 :]})
    columns = ((trim(first.cells[at]), [cells[at].strip() for cells in body]) for at in judged)
    return [
        (top, [cell for cell in below if cell not in MISSING_NUMBERS])
        for top, below in columns
        if top not in MISSING_NUMBERS
    ]


def _is_measure(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _is_word_over_numbers(top: str, below: Sequence[str]) -> bool:
    sample = below[:_JUDGED_NUMBERS]
    return not _is_measure(top) and top not in below and sum(map(_is_measure, sample)) > 0.8 * len(sample)


def _heads_numbers(first: Row, rest: Sequence[Row]) -> bool:
    return not any(_is_measure(trim(cell)) for cell in first.cells) and any(
        _is_word_over_numbers(top, below) for top, below in _columns_below(first, rest)
    )


def _is_header(first: Row, rest: Sequence[Row]) -> bool:
    columns = _columns_below(first, rest)
    if any(_is_word_over_numbers(top, below) for top, below in columns):
        return True
    measures = [top for top, _ in columns if _is_measure(top)]
    words = [(top, below) for top, below in columns if not _is_measure(top)]
    recurring = sum(top in below for top, below in words)
    if not measures:
        return recurring <= len(words) / 2
    lone = sum(top not in below and len(set(below)) <= len(below) / 2 > 0 for top, below in words)
    return lone > recurring or (not recurring and _counts_up(measures[: _JUDGED_COLUMNS // 2], rest))


def _counts_up(cells: Sequence[str], rest: Sequence[Row]) -> bool:
    """Whether these are names like pandas' 0, 1, 2, or years."""
    if len(cells) < 3 or not rest or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    start = int(cells[0])
    return (start == 0 or start > 1900) and [int(cell) for cell in cells] == list(
        range(start, start + len(cells))
    )


def _cells_at(rows: Sequence[Row], at: int) -> list[str]:
    return [cell for row in rows if at < len(row.cells) and (cell := row.cells[at].strip())]


def _headless(body: Sequence[Row], notes: list[str]) -> Layout:
    width, _ = usual_width(body)
    used = width
    while used > 1 and not _cells_at(body, used - 1):
        used -= 1
    return Layout([(f"x{at + 1}", at) for at in range(used)], width, None, body, notes)


def _headed(header: Row, body: Sequence[Row], notes: list[str]) -> Layout:
    names = [trim(cell) for cell in header.cells]
    width, rows_that_wide = usual_width(body)
    if rows_that_wide == len(body) and width != len(names):
        if not any(names[width:]) and not any(_cells_at(body, at) for at in range(len(names), width)):
            names = (names + [""] * width)[:width]
        elif width == len(names) + 1 > 2 and _has_row_names(body):
            names.insert(0, "")
    columns, empty = [], 0
    for at, name in enumerate(names):
        if not _UNNAMED.fullmatch(name):
            columns.append((name, at))
        elif not (cells := _cells_at(body, at)):
            empty += 1
        elif not columns and all(map(str.isdecimal, cells)) and len(set(cells)) > len(cells) / 2:
            notes.append("Skipped the unnamed first column, which numbers the rows.")
        else:
            made_up = f"x{at + 1}" if f"x{at + 1}" not in names else f"column {at + 1}"
            columns.append((made_up, at))
            notes.append(f"Column {at + 1} has no name, so it is called {shown(made_up)}.")
    if empty:
        notes.append(f"Skipped {counted(empty, 'empty column')}.")
    return Layout(columns, len(names), header, body, notes)


def _has_row_names(body: Sequence[Row]) -> bool:
    """R writes row numbers with no cell above them in the header."""
    return len(body) > 2 and _cells_at(body, 0) == [str(number + 1) for number in range(len(body))]
