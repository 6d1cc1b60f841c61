"""Tells titles, names, units and data apart, in the first rows of a file or sheet."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kb.grammar.words import fold, trim
from kb.tables.cells.dates import is_date
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import DASHES, MISSING_NUMBERS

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


def count_titles(rows: Sequence[Row], expected: Sequence[str]) -> int:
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


def count_subheaders(rows: Sequence[Row]) -> int:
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


def join_headers(upper: Row, lower: Row) -> list[str]:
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
