"""Turns the rows of a decision table into statements, each piece of which remembers its cell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kb.grammar import decision_table as words
from kb.grammar.decision_table.cells import (
    ALWAYS,
    ANY,
    BadCell,
    Cell,
    as_part,
    code_in,
    folded,
    from_comment_line,
    is_quoted,
    listed,
    mistakes_in,
    number_in,
    read_tests,
    share_in,
    unquoted,
)
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.syntax.mistakes import guess
from kb.grammar.times import read_date
from kb.grammar.words import print_string, quote, read_number

Piece = tuple[str, Cell]
"""A stretch of rule text, and the cell that it came from."""

_PHRASE = re.compile(r"(at\s+least|at\s+most|nearest\s+in)\s+(.+)", re.I | re.S)


@dataclass
class TextRow:
    """A row's filled cells: those under a `fixed` heading, and the `named` ones, each after its heading.

    `RowReader` moves those that are headed by a target to `results`.
    """

    first: Cell
    fixed: dict[str, Cell] = field(default_factory=dict)
    named: list[tuple[Cell, Cell]] = field(default_factory=list)
    results: dict[str, Cell] = field(default_factory=dict)

    def filled(self, heading: str) -> Cell | None:
        cell = self.fixed.get(heading)
        return cell if cell and cell.text not in ANY else None

    def needed(self, heading: str) -> Cell:
        if heading not in self.fixed:
            raise BadCell(
                self.first, f"this row has nothing under `{heading}`", "fill it in, or delete the row"
            )
        return self.fixed[heading]

    def word(self, heading: str) -> str:
        return folded(self.fixed[heading].text) if heading in self.fixed else ""

    def comments(self, heading: str) -> list[str]:
        lines = self.fixed[heading].spelled().split("\n") if heading in self.fixed else []
        return [from_comment_line(line.strip()) for line in lines if line.strip()]

    def besides(self, *headings: str) -> list[Cell]:
        """The cells in use, apart from the comments and those under these headings."""
        fixed = (cell for heading, cell in self.fixed.items() if heading not in (*headings, *words.COMMENTS))
        return [cell for cell in (*fixed, *(cell for _, cell in self.named)) if cell.text not in ANY]

    def allow(self, *headings: str) -> None:
        """Refuses a cell under any other heading."""
        if extra := self.besides(*headings):
            fix = "empty it, or start its heading with `#` if the column holds your own notes"
            raise BadCell(extra[0], "this kind of row has no use for this cell", fix)


class RowReader:
    """Reads rows by the declarations of their file."""

    def __init__(self, declared: RuleSet) -> None:
        self._declared = declared
        self._attributes: dict[Cell, Attribute] = {}

    def statement(self, targets: Sequence[Target], row: TextRow) -> list[Piece]:
        """A rule, or an `odds`, `choose` or `otherwise` line, for these targets. Raises `BadCell`."""
        kind, row = row.word(words.RULE), self._with_results(row, targets)
        if kind == words.OTHERWISE:
            row.allow(words.RULE, words.RESULT, words.CONFIDENCE, words.POINTS)
            return [(kind, row.fixed[words.RULE]), *conclusion_of(row, targets)]
        if kind in (words.CHOOSE, words.ODDS):
            row.allow(words.RULE, words.RESULT, words.OTHER)
            opening, joint = ("choose", "if") if kind == words.CHOOSE else ("odds of", "are")
            test = row.needed(words.OTHER)
            with mistakes_in(test):
                ending = (f"{joint} {code_in(test)}", test)
            return [(opening, row.fixed[words.RULE]), *conclusion_of(row, targets), ending]
        return self._rule(targets, row)

    def _with_results(self, row: TextRow, targets: Sequence[Target]) -> TextRow:
        """Sets apart the cells whose headings name one of the targets."""
        names, sorted_row = {each.name for each in targets}, TextRow(row.first, row.fixed)
        for heading, cell in row.named:
            if (name := self.attribute(heading, cell).name) in names:
                sorted_row.results[name] = cell
            else:
                sorted_row.named.append((heading, cell))
        return sorted_row

    def _rule(self, targets: Sequence[Target], row: TextRow) -> list[Piece]:
        pieces = []
        if is_kept(row):
            pieces.append(("keep", row.fixed[words.KEEP]))
        if label := row.filled(words.RULE):
            with mistakes_in(label):
                pieces.append((f"{quote(label.wording())}:", label))
        tests, conclusion = list(self._tests(row)), conclusion_of(row, targets)
        pieces += [(f"{'and' if place else 'if'} {test}", cell) for place, (test, cell) in enumerate(tests)]
        pieces += [("then" if tests else "always", conclusion[0][1]), *conclusion]
        if reason := row.filled(words.REASON):
            with mistakes_in(reason):
                pieces.append((f"because {print_string(reason.wording())}", reason))
        return pieces

    def _tests(self, row: TextRow) -> Iterator[Piece]:
        for heading, cell in row.named:
            attribute = self.attribute(heading, cell)
            if not is_any(cell, attribute):
                with mistakes_in(cell):
                    yield read_tests(cell, attribute, self._declared), cell
        if (other := row.filled(words.OTHER)) and folded(other.text) != ALWAYS:
            with mistakes_in(other):
                yield as_part(code_in(other)), other

    def attribute(self, heading: Cell, cell: Cell, text: str | None = None) -> Attribute:
        """The attribute, `let` or target that a heading names, or that `text` does for it."""
        if heading not in self._attributes:
            targets = {each.target.name: each.target.as_attribute() for each in self._declared.deciders}
            known = targets | self._declared.attribute_by_name
            text = text or heading.spelled()
            with mistakes_in(heading):
                name = unquoted(text) if is_quoted(text) else listed(text, list(known)) or text
            if name not in known:
                message = f"no attribute {{}} is declared, for cell {cell.address}{guess(name, known)}"
                fix = "declare it, or start the heading with `#` if the column holds your own notes"
                raise BadCell(heading, message, fix, name)
            self._attributes[heading] = known[name]
        return self._attributes[heading]


def conclusion_of(row: TextRow, targets: Sequence[Target]) -> list[Piece]:
    """A row's results, with its points and its confidence."""
    pieces: list[Piece] = []
    points = row.filled(words.POINTS)
    if len(targets) > 1 and (extra := row.filled(words.RESULT)):
        raise BadCell(extra, "this stage has several results", "head each column with the name of its target")
    for target in targets:
        result = row.results.get(target.name) or row.fixed.get(words.RESULT)
        if points and not target.classes:
            if result and result.text not in ANY:
                raise BadCell(
                    result, "this row has both a result and points", "for a numeric target, keep one"
                )
            continue
        if result is None or (result.text in ANY and result.text not in target.classes):
            heading = target.name if len(targets) > 1 else words.RESULT
            raise BadCell(
                result or row.first, "this row has nothing under {}", "fill it in, or delete the row", heading
            )
        with mistakes_in(result):
            text = _class(result, target) if target.classes else _amount(result, target)
        pieces.append((f", {text}" if pieces else text, result))
    if points:
        with mistakes_in(points):
            pieces.append((number_in(points) if targets[0].classes else _amount(points, targets[0]), points))
    if confidence := row.filled(words.CONFIDENCE):
        pieces.append((f"confidence {share_in(confidence)}", confidence))
    return pieces


def _class(cell: Cell, target: Target) -> str:
    phrase = None if listed(cell.text, target.classes) else _PHRASE.fullmatch(cell.text)
    if phrase:
        return f"{folded(phrase[1])} {print_string(unquoted(phrase[2]))}"
    return print_string(cell.category(target.classes))


def _amount(cell: Cell, target: Target) -> str:
    if target.is_date:
        date = cell.quantity(target.as_attribute())
        return code_in(cell) if read_date(date) is None else quote(date)
    is_number = not cell.text or (is_quoted(cell.text) and read_number(unquoted(cell.text)) is not None)
    return number_in(cell) if is_number else code_in(cell)


def is_any(cell: Cell, attribute: Attribute) -> bool:
    if cell.text in ANY and cell.text in attribute.categories:
        fix = f'empty the cell for any value, or write "{cell.text}" in double quotes for the category'
        raise BadCell(cell, f"`{cell.text}` could mean any value, or the category of that name", fix)
    return cell.text in ANY


def is_kept(row: TextRow) -> bool:
    cell = row.filled(words.KEEP)
    answer = folded(cell.spelled()) if cell else "no"
    if cell and answer not in ("yes", "true", "x", "no", "false"):
        raise BadCell(cell, "{} is neither yes nor no", "write `yes`, or empty the cell", answer)
    return answer not in ("no", "false")
