"""Reads a workbook of rules: rebuilds its rule text for the parser, and places errors in their cells."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from kb.exchange.formats import Imported, PlacedError
from kb.exchange.workbook import DoubtfulCell, sheets
from kb.exchange.workbook.cells import ConvertedCell, read_sheets
from kb.exchange.workbook.sheets import FoundTable, find_table
from kb.grammar import decision_table as words
from kb.grammar.decision_table.cells import (
    ALWAYS,
    BadCell,
    Cell,
    as_between,
    code_in,
    folded,
    is_quoted,
    listed,
    mistakes_in,
    number_in,
    unquoted,
    with_ranges_quoted,
)
from kb.grammar.decision_table.reading import Piece, RowReader, TextRow, is_any
from kb.grammar.messages import KbError, Note
from kb.grammar.model import Attribute, RuleSet, Stage, Target
from kb.grammar.parser import analyse, parse_rules
from kb.grammar.problems import Problem, RuleError, visible
from kb.grammar.syntax.mistakes import TooManyErrors
from kb.grammar.syntax.tokens import listed_words
from kb.grammar.words import print_string, quote, read_number
from kb.wording import all_shown, shown

_ORDER = {"kb": -2, words.DECIDE: -2, words.ODDS: -1, words.CHOOSE: 1, words.OTHERWISE: 2, sheets.END: 2}
"""The rows that have a fixed place in rule text, wherever they stand in their sheet."""
_MOST_FAULTS = 100
_LINE = re.compile(r"`[^`]*`|\bline (\d+)")


def read_workbook(path: Path) -> Imported:
    """Raises a `RuleError` that names the sheet and the cell of each error."""
    text, tables, passed = _RebuiltText(), [], []
    for name, rows in read_sheets(path).items():
        try:
            if table := find_table(rows) if not name.startswith("#") else None:
                tables.append(table)
            elif rows and not name.startswith("#"):
                passed.append(name)
        except BadCell as fault:
            text.add_fault(fault)
    if not any(table.role == "declarations" for table in tables):
        raise KbError(
            "table-for-rules",
            f"{path} is a table, but rules are wanted here: NAME, NAME@VERSION, a .rules file, or a workbook "
            "of rules, which has a sheet with the headings `declare`, `name` and `as`",
        )
    rebuilder = _Rebuilder(text)
    with suppress(TooManyErrors):
        rebuilder.add_all(tables)
    try:
        rules = parse_rules(str(text), str(path))
    except RuleError as error:
        raise PlacedError([*text.faults, *map(text.placed, error.problems)], str(text), str(path)) from None
    if text.faults:
        raise PlacedError(text.faults, str(text), str(path))
    note = Note(
        "sheets-passed", f"{path}: passed over {all_shown(passed)}, where no table of rules was found."
    )
    for problem in rebuilder.doubts[:_MOST_FAULTS]:
        warnings.warn(DoubtfulCell(str(path), problem), stacklevel=2)
    return Imported(_laid_out(rules, rebuilder.headings), str(text), (note,) if passed else ())


def _laid_out(rules: RuleSet, headings: Mapping[int, tuple[str, ...]]) -> RuleSet:
    """The rules with these headings on the stages that start at these lines."""

    def stage(own: Stage) -> Stage:
        return replace(own, headings=headings.get(own.layout.line, ()))

    deciders = (replace(each, stages=tuple(map(stage, each.stages))) for each in rules.deciders)
    return replace(rules, deciders=tuple(deciders))


class _RebuiltText:
    """Rule text that remembers the cell of each of its pieces. `faults` has the cells that gave no text."""

    def __init__(self) -> None:
        self.faults: list[Problem] = []
        self._lines: list[str] = []
        self._sources: dict[int, list[tuple[int, Cell]]] = {}

    def __str__(self) -> str:
        return "".join(line + "\n" for line in self._lines)

    @property
    def line_count(self) -> int:
        return len(self._lines)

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
        note = visible(f" sheet {shown(first.table)}, row {first.row}").replace(" #", "#")
        self._lines.append(f"{line} #>{note}" + ("" if beside is None else f" #{beside}"))
        self._sources[len(self._lines)] = sources

    def add_fault(self, fault: BadCell) -> None:
        self.faults.append(
            Problem("error", "cell", f"{_place(fault.cell)}: {fault.message(shown)}", fix=fault.fix)
        )

    def placed(self, problem: Problem) -> Problem:
        """A problem in the text, worded for the workbook."""
        message, fix = self._with_rows(problem.message), problem.fix and self._with_rows(problem.fix)
        if sources := self._sources.get(problem.line):
            _, cell = sources[max(bisect_right([start for start, _ in sources], problem.column) - 1, 0)]
            message = f"{_place(cell)}: {message}"
        return replace(problem, message=message, fix=fix)

    def _with_rows(self, words: str) -> str:
        def row(found: re.Match[str]) -> str:
            sources = self._sources.get(int(found[1] or 0))
            return f"row {sources[0][1].row} of sheet {shown(sources[0][1].table)}" if sources else found[0]

        return _LINE.sub(row, words)


def _place(cell: Cell) -> str:
    return f"sheet {shown(cell.table)}, cell {cell.address}"


class _Rebuilder:
    """Adds a statement for each row. A row with a bad cell is reported and left out.

    `headings` has those of each stage that is to be laid out as a table, by the line of its `decide`.
    """

    def __init__(self, text: _RebuiltText) -> None:
        self.headings: dict[int, tuple[str, ...]] = {}
        self.doubts: list[Problem] = []
        self._text = text
        self._declared = RuleSet()
        self._closing: list[str] = []

    def add_all(self, tables: list[FoundTable]) -> None:
        for table in (each for each in tables if each.role == "declarations"):
            self._add_rows(self._rows(table, sheets.DECLARE), self._declaration)
        # Cells are read by the declarations. Errors in those are reported when the whole text is parsed.
        self._declared = analyse(str(self._text), with_places=False).rules
        reader = RowReader(self._declared)
        numbered: dict[float, FoundTable] = {}
        for table in sorted((each for each in tables if each.title), key=lambda each: each.number):
            assert table.title
            with self._reporting(table.title):
                if (other := numbered.setdefault(table.number, table).title) and other is not table.title:
                    fix = "number the stages in the order that they are tried, or delete the copy"
                    raise BadCell(table.title, f"{_place(other)} has the same stage number", fix)
                self._stage(table, table.title, reader)
        for table in (each for each in tables if each.role == "examples"):
            self._add_rows(self._rows(table, ""), partial(_example, reader))
        self._text.add_comments(self._closing)

    @contextmanager
    def _reporting(self, cell: Cell) -> Iterator[None]:
        try:
            with mistakes_in(cell):
                yield
        except BadCell as fault:
            self._text.add_fault(fault)
            if len(self._text.faults) >= _MOST_FAULTS:
                raise TooManyErrors from None

    def _rows(self, table: FoundTable, ordered_by: str) -> list[TextRow]:
        rows, declared = [], self._declared_names()
        notes = {each for each in table.headings.values() if folded(each.text) in {*sheets.NOTES} - declared}
        for cells in table.body:
            with self._reporting(next(iter(cells.values()))):
                row = table.row(cells, declared)
                row.named = [each for each in row.named if each[0] not in notes]
                rows.append(row)
        return sorted(rows, key=lambda row: _ORDER.get(row.word(ordered_by), 0))

    def _declared_names(self) -> set[str]:
        targets = (each.target.name for each in self._declared.deciders)
        return set(map(folded, (*self._declared.attribute_by_name, *targets)))

    def _add_rows(self, rows: list[TextRow], statement: Callable[[TextRow], list[Piece]]) -> None:
        for row in rows:
            with self._reporting(row.first):
                if row.word(sheets.DECLARE) == sheets.END:
                    row.allow(sheets.DECLARE)
                    self._closing += row.comments(words.ABOVE) + row.comments(words.COMMENT)
                elif not row.besides():
                    self._text.add_comments(row.comments(words.ABOVE) + row.comments(words.COMMENT))
                else:
                    self._add(statement(row), row)

    def _add(self, pieces: list[Piece], row: TextRow) -> None:
        lines = row.comments(words.COMMENT)
        self._text.add(pieces, row.comments(words.ABOVE) + lines[:-1], lines[-1] if lines else None)

    def _declaration(self, row: TextRow) -> list[Piece]:
        keyword, cell = row.word(sheets.DECLARE), row.needed(sheets.DECLARE)
        row.allow(sheets.DECLARE, sheets.NAME, sheets.AS)
        rest = row.needed(sheets.AS)
        if isinstance(rest, ConvertedCell):
            number_in(rest)  # It refuses what Excel made of `1-2` or `45%`.
        pieces = [] if keyword == sheets.REFERENCE_ROW else [(code_in(cell, keyword), cell)]
        if keyword in sheets.AFTER_NAME:
            name = row.needed(sheets.NAME)
            pieces.append((quote(name.wording()) + sheets.AFTER_NAME[keyword], name))
        elif sheets.NAME in row.fixed:
            pieces.append((code_in(row.fixed[sheets.NAME]), row.fixed[sheets.NAME]))
        with mistakes_in(rest):
            return [*pieces, (code_in(rest), rest)]

    def _stage(self, table: FoundTable, title: Cell, reader: RowReader) -> None:
        line, rows = code_in(title, table.line), self._rows(table, words.RULE)
        own = rows.pop(0) if rows and rows[0].word(words.RULE) == words.DECIDE else TextRow(title)
        own.allow(words.RULE)
        self._add([(line, title)], own)
        targets = {each.target.name: each.target for each in self._declared.deciders}
        named = [targets[name] for name in listed_words(line) if name in targets]
        if self._declared.target:
            named = named or [self._declared.target]
            if table.keeps_layout:
                self.headings[self._text.line_count] = tuple(self._headings(table, rows, named))
            self._add_rows(rows, partial(self._rule, reader, named))
        elif rows:
            raise BadCell(title, "no target is declared", "add a `target` row to the declarations")

    def _headings(self, table: FoundTable, rows: list[TextRow], targets: list[Target]) -> Iterator[str]:
        """The sheet's headings as rule text has them. A column of kb's that no rule fills is left out."""
        rules = [row for row in rows if row.word(words.RULE) not in words.LINES]
        columns = [*(each.name for each in targets), *self._declared.attribute_by_name]
        for heading in dict.fromkeys(table.headings.values()):
            text = heading.spelled()
            fixed = words.TEXT_HEADINGS.get(folded(text))
            if folded(text) == words.BECAUSE and words.BECAUSE in self._declared_names():
                fixed = None
            if fixed == words.RESULT and len(targets) == 1:
                yield targets[0].name
            elif fixed is None:
                if (name := unquoted(text) if is_quoted(text) else listed(text, columns)) in columns:
                    yield str(name)
            elif fixed not in words.COMMENTS and any(
                row.filled(fixed) and row.word(fixed) != ALWAYS for row in rules
            ):
                yield folded(text)

    def _rule(self, reader: RowReader, targets: list[Target], row: TextRow) -> list[Piece]:
        """Under a `text` attribute, `00700-00799` is one value, with a warning."""
        for place, (heading, cell) in enumerate(row.named):
            attribute = reader.attribute(heading, cell)
            if attribute.kind == "category" and not attribute.categories:
                text, spans = with_ranges_quoted(cell.text)
                row.named[place] = heading, replace(cell, text=text)
                for span in spans:
                    message = f"{_place(cell)}: {shown(span)} is read as one value, and not as a range"
                    fix = f"write `{as_between(span)}` for the range, or put the one value in double quotes"
                    self.doubts.append(Problem("warning", "range-or-value", message, fix=fix))
        return reader.statement(targets, row)


def _example(reader: RowReader, row: TextRow) -> list[Piece]:
    title = row.filled(sheets.EXAMPLE)
    opening = f"example {print_string(title.wording())}:" if title else "example:"
    given: list[Piece] = []
    expected: list[Piece] = []
    for heading, cell in row.named:
        first, _, rest = " ".join(heading.text.split(maxsplit=1)).partition(" ")
        is_result = first.lower() == sheets.GIVES
        attribute = reader.attribute(heading, cell, rest if is_result else None)
        if not is_any(cell, attribute):
            side = expected if is_result else given
            with mistakes_in(cell):
                is_missing = folded(cell.text) == sheets.MISSING
                value = sheets.MISSING if is_missing else f"= {quote(_example_value(cell, attribute))}"
            side.append((f"{', ' if side else ''}{quote(attribute.name)} {value}", cell))
    if ending := row.filled(sheets.GIVES):
        expected.append((code_in(ending), ending))
    if not expected:
        raise BadCell(row.first, "this example has no result", "fill a column headed `gives NAME`")
    return [(opening, title or row.first), *given, (sheets.GIVES, expected[0][1]), *expected]


def _example_value(cell: Cell, attribute: Attribute) -> str:
    """A result is checked to the digits that are written, so those that Excel shows are kept."""
    text = cell.value_of(attribute)
    decimals = re.fullmatch(r"0\.(0+)", cell.format) if isinstance(cell, ConvertedCell) else None
    text = text.removesuffix("%") if attribute.percent else text
    if decimals and attribute.kind == "number" and (number := read_number(text)) is not None:
        return max(text, f"{number:.{len(decimals[1])}f}", key=len)
    return text
