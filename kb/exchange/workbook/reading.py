"""Reads a workbook of rules: rebuilds its rule text, and hands that to the parser."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from kb.exchange.formats import Imported, PlacedError
from kb.exchange.workbook import layout as words
from kb.exchange.workbook.cells import BadCell, SheetCell, read_sheets
from kb.exchange.workbook.conditions import as_part, code_in, condition_in
from kb.exchange.workbook.layout import folded, from_cell, from_comment_line, is_quoted
from kb.exchange.workbook.places import Piece, RebuiltText
from kb.exchange.workbook.sheets import FoundTable, SheetRow, find_table
from kb.exchange.workbook.values import category, listed, number_in, spelled, value_of, wording
from kb.grammar.messages import KbError, Note
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.parser import analyse, parse_rules
from kb.grammar.problems import RuleError
from kb.grammar.syntax.mistakes import Mistake, TooManyErrors, guess
from kb.grammar.syntax.tokens import leading_words
from kb.grammar.words import print_string, quote, read_number
from kb.wording import all_shown, shown

_PHRASE = re.compile(r"(at\s+least|at\s+most|nearest\s+in)\s+(.+)", re.I | re.S)
_ORDER = {"kb": -2, words.DECIDE: -2, words.ODDS: -1, words.CHOOSE: 1, words.OTHERWISE: 2, words.END: 2}
"""The rows that have a fixed place in rule text, wherever they stand in their sheet."""
_MOST_FAULTS = 100


def read_workbook(path: Path) -> Imported:
    """Raises a `RuleError` that names the sheet and the cell of each error."""
    text, tables, passed = RebuiltText(), [], []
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
    with suppress(TooManyErrors):
        _Rebuilder(text).add_all(tables)
    try:
        rules = parse_rules(str(text), str(path))
    except RuleError as error:
        raise PlacedError([*text.faults, *map(text.placed, error.problems)], str(text), str(path)) from None
    if text.faults:
        raise PlacedError(text.faults, str(text), str(path))
    note = Note(
        "sheets-passed", f"{path}: passed over {all_shown(passed)}, where no table of rules was found."
    )
    return Imported(rules, str(text), (note,) if passed else ())


class _Rebuilder:
    """Adds a statement for each row. A row with a bad cell is reported and left out."""

    def __init__(self, text: RebuiltText) -> None:
        self._text = text
        self._declared = RuleSet()
        self._closing: list[str] = []
        self._attributes: dict[SheetCell, Attribute] = {}

    def add_all(self, tables: list[FoundTable]) -> None:
        for table in (each for each in tables if each.role == "declarations"):
            self._add_rows(self._rows(table, words.DECLARE), self._declaration)
        # Cells are read by the declarations. Errors in those are reported when the whole text is parsed.
        self._declared = analyse(str(self._text), with_places=False).rules
        numbered: dict[float, FoundTable] = {}
        for table in sorted((each for each in tables if each.title), key=lambda each: each.number):
            assert table.title
            with self._reporting(table.title):
                if (other := numbered.setdefault(table.number, table).title) and other is not table.title:
                    fix = "number the stages in the order that they are tried, or delete the copy"
                    raise BadCell(table.title, f"{other.place} has the same stage number", fix)
                self._stage(table, table.title)
        for table in (each for each in tables if each.role == "examples"):
            self._add_rows(self._rows(table, ""), self._example)
        self._text.add_comments(self._closing)

    @contextmanager
    def _reporting(self, cell: SheetCell) -> Iterator[None]:
        try:
            with _reading(cell):
                yield
        except BadCell as fault:
            self._text.add_fault(fault)
            if len(self._text.faults) >= _MOST_FAULTS:
                raise TooManyErrors from None

    def _rows(self, table: FoundTable, ordered_by: str) -> list[SheetRow]:
        rows = []
        for cells in table.body:
            with self._reporting(next(iter(cells.values()))):
                row = table.row(cells)
                row.others = [each for each in row.others if not self._is_for_notes(each[0])]
                rows.append(row)
        return sorted(rows, key=lambda row: _ORDER.get(_word(row, ordered_by), 0))

    def _is_for_notes(self, heading: SheetCell) -> bool:
        name = folded(heading.text)
        return name in words.NOTES and name not in map(folded, self._declared.attribute_by_name)

    def _add_rows(self, rows: list[SheetRow], statement: Callable[[SheetRow], list[Piece]]) -> None:
        for row in rows:
            with self._reporting(row.first):
                if _word(row, words.DECLARE) == words.END:
                    _allow(row, words.DECLARE)
                    self._closing += _comments(row, words.ABOVE) + _comments(row, words.COMMENT)
                elif _is_remark(row):
                    self._text.add_comments(_comments(row, words.ABOVE) + _comments(row, words.COMMENT))
                else:
                    self._add(statement(row), row)

    def _add(self, pieces: list[Piece], row: SheetRow) -> None:
        lines = _comments(row, words.COMMENT)
        self._text.add(pieces, _comments(row, words.ABOVE) + lines[:-1], lines[-1] if lines else None)

    def _declaration(self, row: SheetRow) -> list[Piece]:
        keyword, cell = _word(row, words.DECLARE), _needed(row, words.DECLARE)
        _allow(row, words.DECLARE, words.NAME, words.AS)
        rest = _needed(row, words.AS)
        if not isinstance(rest.value, str):
            number_in(rest)  # It refuses what Excel made of `1-2` or `45%`.
        pieces = [] if keyword == words.REFERENCE_ROW else [(code_in(cell, keyword), cell)]
        if keyword in words.AFTER_NAME:
            name = _needed(row, words.NAME)
            pieces.append((quote(wording(name)) + words.AFTER_NAME[keyword], name))
        elif words.NAME in row.own:
            pieces.append((code_in(row.own[words.NAME]), row.own[words.NAME]))
        with _reading(rest):
            return [*pieces, (code_in(rest), rest)]

    def _stage(self, table: FoundTable, title: SheetCell) -> None:
        line, rows = code_in(title, table.line), self._rows(table, words.RULE)
        own = rows.pop(0) if rows and _word(rows[0], words.RULE) == words.DECIDE else SheetRow(title)
        _allow(own, words.RULE)
        self._add([(line, title)], own)
        targets = {each.target.name: each.target for each in self._declared.deciders}
        target = targets.get("".join(leading_words(line)[1:]), self._declared.target)
        if target:
            self._add_rows(rows, partial(self._line, target))
        elif rows:
            raise BadCell(title, "no target is declared", "add a `target` row to the declarations")

    def _line(self, target: Target, row: SheetRow) -> list[Piece]:
        kind = _word(row, words.RULE)
        if kind == words.OTHERWISE:
            _allow(row, words.RULE, words.RESULT, words.CONFIDENCE, words.POINTS)
            return [(kind, row.own[words.RULE]), *_conclusion(row, target)]
        if kind in (words.CHOOSE, words.ODDS):
            _allow(row, words.RULE, words.RESULT, words.OTHER)
            opening, joint = ("choose", "if") if kind == words.CHOOSE else ("odds of", "are")
            test = _needed(row, words.OTHER)
            with _reading(test):
                ending = (f"{joint} {code_in(test)}", test)
            return [(opening, row.own[words.RULE]), *_conclusion(row, target), ending]
        pieces = []
        if _is_kept(row):
            pieces.append(("keep", row.own[words.KEEP]))
        if label := _filled(row, words.RULE):
            with _reading(label):
                pieces.append((f"{quote(wording(label))}:", label))
        tests, conclusion = list(self._tests(row)), _conclusion(row, target)
        pieces += [(f"{'and' if place else 'if'} {test}", cell) for place, (test, cell) in enumerate(tests)]
        pieces += [("then" if tests else "always", conclusion[0][1]), *conclusion]
        if reason := _filled(row, words.REASON):
            with _reading(reason):
                pieces.append((f"because {print_string(wording(reason))}", reason))
        return pieces

    def _tests(self, row: SheetRow) -> Iterator[Piece]:
        for heading, cell in row.others:
            attribute = self._attribute(heading, cell)
            if not _is_any(cell, attribute):
                with _reading(cell):
                    yield condition_in(cell, attribute, self._declared), cell
        if (other := _filled(row, words.OTHER)) and folded(other.text) != words.ALWAYS:
            with _reading(other):
                yield as_part(code_in(other)), other

    def _example(self, row: SheetRow) -> list[Piece]:
        title = _filled(row, words.EXAMPLE)
        opening = f"example {print_string(wording(title))}:" if title else "example:"
        given: list[Piece] = []
        expected: list[Piece] = []
        for heading, cell in row.others:
            first, _, rest = " ".join(heading.text.split(maxsplit=1)).partition(" ")
            is_result = first.lower() == words.GIVES
            attribute = self._attribute(heading, cell, rest if is_result else None)
            if not _is_any(cell, attribute):
                side = expected if is_result else given
                with _reading(cell):
                    is_missing = folded(cell.text) == words.MISSING
                    value = words.MISSING if is_missing else f"= {quote(_example_value(cell, attribute))}"
                side.append((f"{', ' * bool(side)}{quote(attribute.name)} {value}", cell))
        if ending := _filled(row, words.GIVES):
            expected.append((code_in(ending), ending))
        if not expected:
            raise BadCell(row.first, "this example has no result", "fill a column headed `gives NAME`")
        return [(opening, title or row.first), *given, (words.GIVES, expected[0][1]), *expected]

    def _attribute(self, heading: SheetCell, cell: SheetCell, text: str | None = None) -> Attribute:
        """The attribute, `let` or target that a heading names, or that `text` does for it."""
        if heading not in self._attributes:
            targets = {each.target.name: each.target.as_attribute() for each in self._declared.deciders}
            known = targets | self._declared.attribute_by_name
            text = text or spelled(heading)
            with _reading(heading):
                name = from_cell(text) if is_quoted(text) else listed(text, list(known)) or text
            if name not in known:
                message = (
                    f"no attribute {shown(name)} is declared, for cell {cell.address}{guess(name, known)}"
                )
                fix = "declare it, or start the heading with `#` if the column holds your own notes"
                raise BadCell(heading, message, fix)
            self._attributes[heading] = known[name]
        return self._attributes[heading]


@contextmanager
def _reading(cell: SheetCell) -> Iterator[None]:
    """Blames a cell for a mistake that the tokenizer finds."""
    try:
        yield
    except Mistake as mistake:
        raise BadCell(cell, mistake.message, mistake.fix or "correct the cell") from None


def _conclusion(row: SheetRow, target: Target) -> list[Piece]:
    pieces = []
    if target.classes or not _filled(row, words.POINTS):
        result = _needed(row, words.RESULT)
        with _reading(result):
            pieces.append((_class(result, target) if target.classes else _amount(result), result))
    elif extra := _filled(row, words.RESULT):
        raise BadCell(extra, "this row has both a result and points", "for a numeric target, keep one")
    if points := _filled(row, words.POINTS):
        pieces.append((number_in(points), points))
    if confidence := _filled(row, words.CONFIDENCE):
        pieces.append((f"confidence {number_in(confidence, is_share=True)}", confidence))
    return pieces


def _class(cell: SheetCell, target: Target) -> str:
    phrase = None if listed(cell.text, target.classes) else _PHRASE.fullmatch(cell.text)
    if phrase:
        return f"{folded(phrase[1])} {print_string(from_cell(phrase[2]))}"
    return print_string(category(cell, target.classes))


def _amount(cell: SheetCell) -> str:
    is_number = not cell.text or (is_quoted(cell.text) and read_number(from_cell(cell.text)) is not None)
    return number_in(cell) if is_number else code_in(cell)


def _example_value(cell: SheetCell, attribute: Attribute) -> str:
    """A result is checked to the digits that are written, so those that Excel shows are kept."""
    text, decimals = value_of(cell, attribute), re.fullmatch(r"0\.(0+)", cell.format)
    text = text.removesuffix("%") if attribute.percent else text
    if decimals and attribute.kind == "number" and (number := read_number(text)) is not None:
        return max(text, f"{number:.{len(decimals[1])}f}", key=len)
    return text


def _is_any(cell: SheetCell, attribute: Attribute) -> bool:
    if cell.text in words.ANY and cell.text in attribute.categories:
        fix = f'empty the cell for any value, or write "{cell.text}" in double quotes for the category'
        raise BadCell(cell, f"`{cell.text}` could mean any value, or the category of that name", fix)
    return cell.text in words.ANY


def _is_kept(row: SheetRow) -> bool:
    cell = _filled(row, words.KEEP)
    answer = folded(spelled(cell)) if cell else "no"
    if cell and answer not in ("yes", "true", "x", "no", "false"):
        raise BadCell(cell, f"{shown(answer)} is neither yes nor no", "write `yes`, or empty the cell")
    return answer not in ("no", "false")


def _is_remark(row: SheetRow) -> bool:
    """Whether a row has nothing but comments."""
    return not _used(row, *words.COMMENTS)


def _used(row: SheetRow, *apart_from: str) -> list[SheetCell]:
    own = (cell for heading, cell in row.own.items() if heading not in apart_from)
    return [cell for cell in (*own, *(cell for _, cell in row.others)) if cell.text not in words.ANY]


def _allow(row: SheetRow, *headings: str) -> None:
    for cell in _used(row, *headings, *words.COMMENTS):
        fix = "empty it, or start its heading with `#` if the column holds your own notes"
        raise BadCell(cell, "this kind of row has no use for this cell", fix)


def _filled(row: SheetRow, heading: str) -> SheetCell | None:
    cell = row.own.get(heading)
    return cell if cell and cell.text not in words.ANY else None


def _needed(row: SheetRow, heading: str) -> SheetCell:
    if heading not in row.own:
        raise BadCell(row.first, f"this row has nothing under `{heading}`", "fill it in, or delete the row")
    return row.own[heading]


def _word(row: SheetRow, heading: str) -> str:
    return folded(row.own[heading].text) if heading in row.own else ""


def _comments(row: SheetRow, heading: str) -> list[str]:
    lines = spelled(row.own[heading]).split("\n") if heading in row.own else []
    return [from_comment_line(line.strip()) for line in lines if line.strip()]
