"""The rules of a stage that is laid out as a table, with `|` between its cells.

Long tables repeat most of their cells, so each distinct cell of a column is read once.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

from kb.grammar import decision_table as words
from kb.grammar.conditions import And, Condition, all_of
from kb.grammar.decision_table.cells import (
    ALWAYS,
    ANY,
    BadCell,
    Cell,
    code_in,
    folded,
    is_quoted,
    listed,
    plain_tests,
    read_tests,
    unquoted,
)
from kb.grammar.decision_table.reading import TextRow, conclusion_of, is_any, is_kept
from kb.grammar.expressions import Constant, Expression
from kb.grammar.model import Attribute, Layout, Rule, Target
from kb.grammar.reading.conditions import ConditionReader
from kb.grammar.reading.scope import Scope
from kb.grammar.reading.stages import OpenStage, StageReader
from kb.grammar.syntax.mistakes import AlreadyReported, Mistake, shortened, shown
from kb.grammar.syntax.statements import SourceStatement, TextRange
from kb.grammar.syntax.tokens import QUOTES, STRING, Token, end_of_token
from kb.grammar.syntax.trees import parse_statement
from kb.grammar.words import read_number

Read = TypeVar("Read")

_CELL = re.compile(rf"\|((?:[^|\"“„”＂]++|{STRING}|[^|])*+)")
_UNDERLINE = re.compile(r"\s*(?:\|\s*:?-{3,}:?\s*)+\|?")
"""Markdown puts such a row below the headings."""
_BLANK = Rule("", None, "")


class _Conclusion(NamedTuple):
    """The fields of a `Rule` that come after `then`."""

    conclusion: str
    points: float | None = None
    confidence: float | None = None
    bound: Literal["at least", "at most"] | None = None
    amount: Expression | None = None
    is_added: bool = False
    is_factor: bool = False


@dataclass
class _Headings:
    """The place of each column, and what has been read in it so far."""

    count: int
    fixed: dict[str, int] = field(default_factory=dict)
    tests: list[tuple[int, Attribute | None, dict[str, tuple[Condition, ...]]]] = field(default_factory=list)
    conclusions: dict[str, tuple[dict[str, int], dict[tuple[str, ...], _Conclusion]]] = field(
        default_factory=dict
    )


class _CellCode(SourceStatement):
    """Rule text that was made from a cell. Its places are those of the cell."""

    def __init__(self, code: str, row: SourceStatement, start: int, text: str) -> None:
        super().__init__(code, row.layout)
        self._row, self._start, self._text = row, start, text

    def _found(self, start: int, end: int) -> int:
        """Where this stretch of the code is in the cell, or -1 if it was added."""
        earlier = self.code.count(self.code[start:end], 0, start)
        found = [each.start() for each in re.finditer(re.escape(self.code[start:end]), self._text)]
        place = len(found) - self.code.count(self.code[start:end]) + earlier
        return found[place] if 0 <= place < len(found) else -1

    def place(self, offset: int) -> Layout:
        return self._row.place(self._start + max(self._found(offset, end_of_token(self.code, offset)), 0))

    def written_at(self, start: int, end: int) -> TextRange | None:
        if self.code[start : start + 1] == '"' and self.code[start:end] not in self._text:
            start, end = start + 1, end - 1
        at = self._found(start, end)
        return None if at < 0 else self._row.span(self._start + at, self._start + at + end - start)


class TableReader:
    """The first row in a stage has the headings, and each later one is a rule."""

    def __init__(self, scope: Scope, conditions: ConditionReader, stages: StageReader) -> None:
        self._scope, self._conditions, self._stages = scope, conditions, stages
        self._stage: OpenStage | None = None
        self._headings: _Headings | None = None
        self._texts: list[str] = []

    def read_row(self) -> None:
        scope, stage = self._scope, self._stages.stage_for_rule()
        if _UNDERLINE.fullmatch(scope.statement.code):
            return
        self._texts = [each.strip() for each in _cells(scope.statement.code)]
        try:
            if stage is not self._stage:
                self._stage, self._headings = stage, None
                self._headings = self._read_headings(stage)
            elif self._headings:
                stage.rules.append(self._rule(stage, self._headings))
        except BadCell as fault:
            message = fault.message(lambda text: f"`{shortened(text)}`")
            raise Mistake("cell", self._start(fault.cell.column), message, fault.fix) from None

    def _start(self, place: int) -> int:
        """The offset of a cell's text in its row."""
        code = self._scope.statement.code
        cells = _cells(code)
        before = code.index("|") + 1 + sum(len(each) + 1 for each in cells[:place])
        return before + len(cells[place]) - len(cells[place].lstrip())

    def _cell(self, place: int) -> Cell:
        return Cell("", self._scope.layout.line, place, self._texts[place])

    def _token(self, place: int) -> Token:
        text, start = self._texts[place], self._start(place)
        return Token("WORD", self._in_cell(place, lambda: unquoted(text)), text, start, start + len(text))

    def _read_headings(self, stage: OpenStage) -> _Headings:
        scope, headings, names = self._scope, _Headings(len(self._texts)), list[str]()
        if not stage.targets:
            raise AlreadyReported
        targets = [each.name for each in stage.targets]
        columns, results = [*targets, *scope.attributes], dict[str, int]()
        for place, text in enumerate(self._texts):
            token, fixed = self._token(place), words.TEXT_HEADINGS.get(folded(text))
            if fixed == words.RESULT and len(targets) == 1 and text not in columns:
                token.text = targets[0]
            elif fixed and fixed != words.RESULT and text not in columns:
                if fixed in headings.fixed:
                    raise _repeated(token)
                headings.fixed[fixed] = place
                headings.tests += [(place, None, {})] if fixed == words.OTHER else []
                names += [] if fixed in words.COMMENTS else [folded(text)]
                continue
            elif not is_quoted(text):
                token.text = listed(text, columns) or text
            if token.text in names and token.text in (*targets, *columns):
                raise _repeated(token)
            if token.text in targets:
                scope.mention(token, "column")
                results[token.text] = place
            else:
                headings.tests.append((place, scope.attribute(token), {}))
            names.append(token.text)
        for target in stage.targets:
            places = self._conclusion_places(target, results.get(target.name), stage, headings.fixed)
            headings.conclusions[target.name] = places, {}
        if stage.heading:
            stage.heading = replace(stage.heading, headings=tuple(names), headings_layout=scope.layout)
        return headings

    def _conclusion_places(
        self, target: Target, result: int | None, stage: OpenStage, fixed: dict[str, int]
    ) -> dict[str, int]:
        if result is None and (target.classes or words.POINTS not in fixed):
            message = f"no heading of this table names its result, {shown(target.name)}"
            fix = "start the table with its headings: the columns that it tests, and those that it gives"
            raise self._scope.mistake("cell", message, fix)
        places = {words.RESULT: result, words.POINTS: fixed.get(words.POINTS)}
        if target.classes or len(stage.targets) == 1:
            places[words.CONFIDENCE] = fixed.get(words.CONFIDENCE)
        return {heading: place for heading, place in places.items() if place is not None}

    def _rule(self, stage: OpenStage, headings: _Headings) -> tuple[Rule, ...]:
        scope, texts, fixed = self._scope, self._texts, headings.fixed
        if len(texts) != headings.count:
            message = f"this row has {len(texts)} cells, but the table has {headings.count} headings"
            fix = "write `-` for any value, and put text that has `|` or `#` in double quotes"
            raise scope.mistake("cell", message, fix)
        parts: list[Condition] = []
        for place, attribute, known in headings.tests:
            if (tests := known.get(texts[place])) is None:
                mentions = len(scope.mentions)
                tests = self._tests(place, attribute)
                if len(scope.mentions) == mentions:  # Each mention of a name has a place of its own.
                    known[texts[place]] = tests
            parts += tests
        condition = all_of(*parts) if parts else None
        rule = self._remarks(fixed) if fixed else _BLANK
        layout = rule.layout if rule.layout.line else scope.layout
        label, because, keep = rule.label, rule.because, rule.keep
        copies = []
        for target in stage.targets:
            own = self._conclusion(target, stage, headings)
            copies.append(Rule(label, condition, *own[:4], because, keep, *own[4:], layout=layout))
        return tuple(copies)

    def _remarks(self, fixed: dict[str, int]) -> Rule:
        """A rule with the row's label, reason, pin and comments."""
        filled = {heading: self._cell(place) for heading, place in fixed.items() if self._texts[place]}
        row, layout = TextRow(self._cell(0), filled), self._scope.layout
        label, reason = row.filled(words.RULE), row.filled(words.REASON)
        if label and folded(label.text) in words.LINES:
            fix = "write it as a line of its own, or put a label of that name in double quotes"
            raise BadCell(label, "in rule text, {} is no row of a table", fix, label.text)
        if label:
            self._stages.declare_label(token := self._token(label.column))
        comments = [
            line for heading in words.COMMENTS if row.filled(heading) for line in row.comments(heading)
        ]
        layout = replace(layout, above=(*layout.above, *comments)) if comments else layout
        because = self._token(reason.column).text if reason else None
        return Rule(token.text if label else "", None, "", because=because, keep=is_kept(row), layout=layout)

    def _tests(self, place: int, attribute: Attribute | None) -> tuple[Condition, ...]:
        scope, text = self._scope, self._texts[place]
        if attribute and not attribute.categories and (plain := plain_tests(text, attribute, scope.rules)):
            return plain
        cell = self._cell(place)
        if not text or (is_any(cell, attribute) if attribute else text in ANY or folded(text) == ALWAYS):
            return ()
        code = self._in_cell(
            place, lambda: read_tests(cell, attribute, scope.rules) if attribute else code_in(cell)
        )
        code = f"define _ = {code}"
        condition = self._in_cell(place, lambda: self._conditions(parse_statement(code).children[1]), code)
        return condition.parts if isinstance(condition, And) else (condition,)

    def _conclusion(self, target: Target, stage: OpenStage, headings: _Headings) -> _Conclusion:
        """The row's result for this target, and its points or confidence."""
        texts, (places, known) = self._texts, headings.conclusions[target.name]
        if (key := tuple([texts[each] for each in places.values()])) in known:
            return known[key]
        if len(key) == 1 and words.RESULT in places and (amount := _plain_amount(key[0], target, stage)):
            return known.setdefault(key, _Conclusion("", amount=amount))
        first = next(iter(places.values()))
        row = TextRow(self._cell(first), {name: self._cell(at) for name, at in places.items() if texts[at]})
        pieces = self._in_cell(first, lambda: conclusion_of(row, [target]))
        code, mentions = " ".join(["always", *(text for text, _ in pieces)]), len(self._scope.mentions)

        def read() -> Rule:
            tree = parse_statement(code, has_results=not target.classes).children[-1]
            return self._stages.concluded(_BLANK, tree, [target])[0]

        rule = self._in_cell(pieces[0][1].column, read, code)
        found = _Conclusion(*(getattr(rule, name) for name in _Conclusion._fields))
        if len(self._scope.mentions) == mentions:
            known[key] = found
        return found

    def _in_cell(self, place: int, read: Callable[[], Read], code: str = "") -> Read:
        """Returns `read()`, with its mistakes and its mentions placed in a cell."""
        scope, row = self._scope, self._scope.statement
        scope.statement = _CellCode(code, row, self._start(place), self._texts[place])
        try:
            return read()
        except Mistake as mistake:
            where = scope.statement.place(mistake.offset)
            raise Mistake(mistake.code, where.column - 1, mistake.message, mistake.fix) from None
        finally:
            scope.statement = row


def _cells(code: str) -> Sequence[str]:
    """A row's cells with the spaces around them. The `|` at its end may be left out."""
    cells = code.split("|")[1:] if QUOTES.isdisjoint(code) else _CELL.findall(code)
    return cells if cells[-1] else cells[:-1]


def _plain_amount(text: str, target: Target, stage: OpenStage) -> Constant | None:
    if target.classes or target.is_date or not (stage.heading and stage.heading.traits.in_order):
        return None
    return None if (number := read_number(text)) is None else Constant(number)


def _repeated(heading: Token) -> Mistake:
    fix = "join the two tests in one cell, as in `>= 1 and < 5`"
    return Mistake("duplicate", heading.start, f"the heading {shown(heading.text)} is here twice", fix)
