"""The sheets of a workbook of rules. Headings tell them apart, so their names and order do not matter."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from kb.exchange.workbook.cells import Rows, SheetCell
from kb.grammar import decision_table as words
from kb.grammar.decision_table.cells import ANY, BadCell, folded
from kb.grammar.decision_table.reading import TextRow
from kb.grammar.syntax.tokens import listed_words
from kb.grammar.words import print_string

TITLE = re.compile(r"(?:stage|table)\s+(\d{1,9}(?:\.\d+)?)\s*:\s*(decide\s.*)", re.I | re.S)
"""With `Table` in place of `Stage`, rule text lays the stage out as a table too."""
DECLARE, NAME, AS = "declare", "name", "as"
EXAMPLE, GIVES, MISSING = "example", "gives", "is missing"
DECLARATION_HEADINGS = (DECLARE, NAME, AS, *words.COMMENTS)
EXAMPLE_HEADINGS = (EXAMPLE, GIVES, *words.COMMENTS)
REFERENCE_ROW, END = "reference row", "end"
AFTER_NAME = {"target": ":", "attribute": ":", "let": " =", "define": " ="}
"""The declarations that have a name, and the sign that follows it in rule text."""
NOTES = ("note", "notes", "remark", "remarks", "comments")
"""A column with such a heading is passed over, unless an attribute has that name."""

Role = Literal["stage", "declarations", "examples"]
_HEADINGS: dict[Role, tuple[str, ...]] = {
    "stage": words.HEADINGS,
    "declarations": DECLARATION_HEADINGS,
    "examples": EXAMPLE_HEADINGS,
}
_FIRST_ROWS = 50
"""The headings are looked for in this many filled rows."""


@dataclass(frozen=True)
class FoundTable:
    """For a stage, `title` is the cell with its `number` and its `decide` line."""

    role: Role
    headings: dict[int, SheetCell]
    body: Rows
    title: SheetCell | None = None
    number: float = 0
    line: str = ""

    @property
    def keeps_layout(self) -> bool:
        return self.title is not None and self.title.text.lower().startswith("table")

    def row(self, cells: dict[int, SheetCell], declared: Container[str]) -> TextRow:
        """`declared` has the folded names of the attributes, which win over the heading `because`."""
        row = TextRow(next(iter(cells.values())))
        for column, cell in cells.items():
            heading = self.headings.get(column)
            if heading and heading.text.startswith("#"):
                continue
            if cell.fault:
                raise BadCell(cell, f"this cell has {cell.fault}", "type the value, or paste it as a value")
            if cell.is_struck and not (heading and folded(heading.text) in (*words.COMMENTS, *NOTES)):
                fix = "delete it, or take the line off it"
                raise BadCell(cell, "this cell is struck out, so it is not clear whether it counts", fix)
            if cell.column != column:
                is_harmless = folded(cell.text) in (*ANY, words.OTHERWISE)
                if is_harmless or heading is None or heading is self.headings.get(cell.column):
                    continue
                raise BadCell(cell, "this cell is merged across columns", "unmerge it, and fill each column")
            if heading is None:
                fix = "name the column; a heading that starts with `#` marks a column of your own notes"
                raise BadCell(cell, "this cell's column has no heading", fix)
            name = folded(heading.text)
            if name == words.BECAUSE and self.role == "stage" and name not in declared:
                name = words.REASON
            if name not in _HEADINGS[self.role]:
                row.named.append((heading, cell))
            elif row.fixed.setdefault(name, cell) is not cell:
                raise BadCell(cell, f"this row fills two columns that are headed `{name}`", "keep one")
        return row


def find_table(rows: Rows) -> FoundTable | None:
    """The sheet's table, or None if the sheet is not about rules."""
    table = _table_in(rows)
    if table:
        _require_nothing_above(table, rows[: len(rows) - len(table.body) - 1])
    return table


def _require_nothing_above(table: FoundTable, above: Rows) -> None:
    """Sorting a sheet can move rows above their headings, where they would be lost."""
    results = _result_headings(table.line) if table.title else set()
    for column, heading in table.headings.items():
        name = folded(heading.text)
        if name in results or name.partition(" ")[0] in (words.RESULT, words.POINTS, AS, GIVES):
            for cell in (row[column] for row in above if column in row and row[column].column == column):
                if cell.row != (table.title.row if table.title else 0):
                    fix = "move the row below them, or empty this cell"
                    raise BadCell(cell, "this row is above the headings of its table", fix)


def _result_headings(line: str) -> set[str]:
    """The headings that a stage's results may have, by its `decide` line."""
    targets = listed_words(line) if "," in line else []
    return {words.RESULT, words.POINTS, *map(folded, targets), *(folded(print_string(n)) for n in targets)}


def _table_in(rows: Rows) -> FoundTable | None:
    titles = list(_titles(rows))
    results = _result_headings(titles[0][1][2]) if titles else set()
    for place, row in enumerate(rows[:_FIRST_ROWS]):
        names = {folded(cell.spelled()) for cell in row.values()}
        body = rows[place + 1 :]
        if names & results:
            cell, title = titles[0]
            if len(titles) > 1:
                raise BadCell(titles[1][0], "a sheet holds one stage", "move this one to a sheet of its own")
            return FoundTable("stage", row, body, cell, float(title[1]), title[2])
        if titles:
            continue
        if {DECLARE, AS} <= names:
            return FoundTable("declarations", row, body)
        has_results = any(name.partition(" ")[0] == GIVES for name in names)
        if [has_results, EXAMPLE in names, words.COMMENT in names].count(True) > 1:
            return FoundTable("examples", row, body)
        if words.OTHER in names or (words.RULE in names and names & {words.RESULT, words.POINTS}):
            fix = "above the headings, add a cell such as `Stage 1: decide by first`"
            raise BadCell(next(iter(row.values())), "this table of rules has no title", fix)
    if titles:
        fix = "below the title, add a row of headings with `rule`, the attributes and `result`"
        raise BadCell(titles[0][0], "this stage has no column headed `result` or `points`", fix)
    return None


def _titles(rows: Rows) -> Iterator[tuple[SheetCell, re.Match[str]]]:
    for row in rows:
        cell = next(iter(row.values()))
        if title := TITLE.match(cell.text):
            yield cell, title
