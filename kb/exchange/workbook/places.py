"""Rule text that remembers the cell that each of its pieces came from."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from kb.exchange.workbook.cells import BadCell, SheetCell
from kb.grammar.problems import Problem, visible
from kb.grammar.syntax.statements import notes_by_statement
from kb.wording import shown

Piece = tuple[str, SheetCell]
_LINE = re.compile(r"`[^`]*`|\bline (\d+)")


def with_rows(problems: Sequence[Problem], text: str) -> list[Problem]:
    """Problems that were found later in a workbook's text, such as a failing example, placed by its notes."""
    rows = notes_by_statement(text)
    return [
        replace(each, message=f"{rows[each.line]}: {each.message}") if each.line in rows else each
        for each in problems
    ]


class RebuiltText:
    """`faults` has the cells that gave no text."""

    def __init__(self) -> None:
        self.faults: list[Problem] = []
        self._lines: list[str] = []
        self._sources: dict[int, list[tuple[int, SheetCell]]] = {}

    def __str__(self) -> str:
        return "".join(line + "\n" for line in self._lines)

    def add_comments(self, comments: Sequence[str]) -> None:
        self._lines += (f"#{comment}" for comment in comments)

    def add(self, pieces: Sequence[Piece], comments: Sequence[str] = (), beside: str | None = None) -> None:
        """Adds a statement. A `#>` note gives its row, which shows wherever a message quotes the line."""
        self.add_comments(comments)
        line, sources = "", []
        for text, cell in pieces:
            sources.append((len(line) + 1, cell))
            line += text + " "
        first = pieces[0][1]
        note = visible(f" sheet {shown(first.sheet)}, row {first.row}").replace(" #", "#")
        self._lines.append(f"{line} #>{note}" + ("" if beside is None else f" #{beside}"))
        self._sources[len(self._lines)] = sources

    def add_fault(self, fault: BadCell) -> None:
        self.faults.append(Problem("error", "cell", f"{fault.cell.place}: {fault.message}", fix=fault.fix))

    def placed(self, problem: Problem) -> Problem:
        """A problem in the text, worded for the workbook."""
        message, fix = self._with_rows(problem.message), problem.fix and self._with_rows(problem.fix)
        if sources := self._sources.get(problem.line):
            _, cell = sources[max(bisect_right([start for start, _ in sources], problem.column) - 1, 0)]
            message = f"{cell.place}: {message}"
        return replace(problem, message=message, fix=fix)

    def _with_rows(self, words: str) -> str:
        def row(found: re.Match[str]) -> str:
            sources = self._sources.get(int(found[1] or 0))
            return f"row {sources[0][1].row} of sheet {shown(sources[0][1].sheet)}" if sources else found[0]

        return _LINE.sub(row, words)
