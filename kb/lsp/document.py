"""Answers an editor's questions about one text. Places are as in `TextRange`. The text may have errors."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from kb.grammar.analysis import Mention, Symbol
from kb.grammar.decision_table.cells import is_quoted, unquoted
from kb.grammar.highlighting import RULE_STYLES
from kb.grammar.messages import KbError
from kb.grammar.parser import analyse
from kb.grammar.phrases import print_name
from kb.grammar.policies import POLICIES
from kb.grammar.problems import LINE_BREAK, Problem
from kb.grammar.rewriting import formatted, respaced
from kb.grammar.syntax.statements import SourceStatement, TextRange, is_table_row
from kb.grammar.syntax.tokens import ATOM
from kb.grammar.words import print_string, quote

_WORD = re.compile(ATOM)
_PARTLY_TYPED = re.compile(rf'(?:{ATOM})|"[^"]*')
_POLICY = re.compile(r"\s*decide\b.*?\bby\s+(\w*)")
_BEFORE_VALUE = re.compile(rf"({ATOM})\s*(?:[!<>]?=|[<>≠≤≥]|\bis(?: not)?|(?:not )?\bin\s*\([^()]*)\s*$")
_BEFORE_RESULT = re.compile(r"\b(?:then|always|otherwise|choose|least|most|around|odds of|missing)\s+$")
_LOOK_BACK = 1000
_OPENINGS = (
    "if",
    "always",
    "otherwise",
    "decide",
    "choose",
    "attribute",
    "target",
    "let",
    "define",
    "example",
)

# A problem's message and fix say in backquotes what to type. Each is tried before it is offered.
_CODE = "`([^`]+)`"
_REPLACEMENTS = re.compile(rf'did you mean {_CODE}\?|^write {_CODE}(?: or {_CODE})?$|^write (".*")$')
_NEW_LINE = re.compile(f"add the line {_CODE}")
_IDLE_RULES = ("never", "shadowed")
"""The codes of rules that decide nothing, and so can be removed."""


class Edit(NamedTuple):
    span: TextRange
    text: str


class Document:
    def __init__(self, text: str) -> None:
        self.text = text.removeprefix("\ufeff")
        self.lines = LINE_BREAK.split(self.text)
        self.analysis = analyse(self.text)

    @cached_property
    def _declarations(self) -> dict[Symbol, Mention]:
        """Each name's declaration, or else its first use, as for a value of a `text` attribute."""
        found: dict[Symbol, Mention] = {}
        for each in sorted(self.analysis.mentions, key=lambda each: not each.is_declaration):
            found.setdefault(each.symbol, each)
        return found

    def declaration_at(self, line: int, column: int) -> Mention | None:
        mention = self.analysis.mention_at(line, column)
        return mention and self._declarations[mention.symbol]

    def _statement_at(self, line: int) -> SourceStatement:
        statements = self.analysis.statements
        return statements[bisect_right(statements, line, key=lambda each: each.layout.line) - 1]

    def description_at(self, line: int, column: int) -> str | None:
        """A name's declaration with its comments, or how a policy decides."""
        if declaration := self.declaration_at(line, column):
            statement = self._statement_at(declaration.span.line)
            comments = (*statement.layout.above, statement.layout.beside or "")
            return "\n".join(filter(None, (each.strip() for each in (statement.code, *comments))))
        policy = _POLICY.match(self._line(line))
        return POLICIES[policy[1]].description if policy and policy[1] in POLICIES else None

    def _line(self, number: int) -> str:
        return self.lines[number - 1] if number <= len(self.lines) else ""

    def colours(self) -> Iterator[tuple[TextRange, str]]:
        """Each stretch with its style, or with the kind of its name, in order and without overlaps."""
        found = {each.span: str(each.symbol.kind) for each in self.analysis.mentions}
        for number, line in enumerate(self.lines, 1):
            for match in RULE_STYLES.finditer(line):
                found.setdefault(
                    TextRange(number, match.start() + 1, number, match.end() + 1), str(match.lastgroup)
                )
        end = (0, 0)
        for span in sorted(found):
            if span[:2] >= end and span.line == span.end_line:
                end = span[2:]
                yield span, found[span]

    def completions(self, line: int, column: int) -> tuple[TextRange, list[tuple[str, str]]]:
        """The word that is being typed, and what could stand in its place, each with its kind."""
        before = self._line(line)[: column - 1]
        start = next(
            (each.start() for each in _PARTLY_TYPED.finditer(before) if each.end() == len(before)), None
        )
        before = before[:start]
        return TextRange(line, len(before) + 1, line, column), list(
            dict.fromkeys(self._fitting(before, line))
        )

    def _fitting(self, before: str, line: int) -> Iterator[tuple[str, str]]:
        code = _WORD.sub("", before)
        if "#" in code:
            return
        if _POLICY.fullmatch(before):
            yield from ((name, "keyword") for name in POLICIES)
            return
        owners, nearby = set[str](), before[-_LOOK_BACK:]
        if is_table_row(before):
            owners = self._heading_above(line, code.count("|"))
        elif tested := _BEFORE_VALUE.search(nearby):
            owners = {unquoted(tested[1])}
        elif _BEFORE_RESULT.search(nearby):
            owners = {each.target.name for each in self.analysis.rules.deciders}
        elif not before.strip():
            yield from ((word, "keyword") for word in _OPENINGS)
            return
        values = [each for each in self._declarations if each.owner in owners and each.kind != "stage"]
        for each in values or (each for each in self._declarations if each.kind in ("column", "definition")):
            yield _spelled(each), each.kind

    def _heading_above(self, line: int, bars: int) -> set[str]:
        """The column that heads the cell after so many bars, if this row has headings above it."""
        first = line
        while first > 1 and self._line(first - 1).lstrip().startswith(("|", "#")):
            first -= 1
        rows = (each for each in self.lines[first - 1 : line - 1] if is_table_row(each))
        return {unquoted(each.strip()) for each in next(rows, "").split("|")[bars : bars + 1]}

    def renaming(self, symbol: Symbol, typed: str) -> list[Edit]:
        """Raises a KbError if the text could not be read as well as before."""
        renamed = symbol._replace(name=unquoted(typed) if is_quoted(typed) else typed.strip())
        if not renamed.name or (renamed != symbol and renamed in self._declarations):
            raise KbError("bad-name", f"{print_string(renamed.name)} is empty, or already in use")
        spans = [each.span for each in self.analysis.mentions_of(symbol)] + list(self._unread_uses(symbol))
        for text in (_spelled(renamed), print_string(renamed.name)):
            edits = [Edit(span, text) for span in spans]
            if len(problems := self._problems_after(edits)) <= len(self.analysis.problems):
                return edits
        raise KbError("bad-name", f"with that name, {problems[0].message}")

    def _unread_uses(self, symbol: Symbol) -> Iterator[TextRange]:
        """Where the name stands in statements that errors kept from being read."""
        read = {each.span for each in self.analysis.mentions}
        for statement in self.analysis.statements if self.analysis.problems else ():
            for word in _WORD.finditer(statement.code):
                if (
                    word[0] in (symbol.name, print_string(symbol.name))
                    and statement.span(*word.span()) not in read
                ):
                    yield statement.span(*word.span())

    def fixes(self, problem: Problem) -> Iterator[tuple[str, Edit]]:
        """The edits that carry out a problem's own advice, each with a title."""
        if problem.code in _IDLE_RULES and problem.rule:
            whole = self._statement_at(problem.line).whole
            yield (
                f"Remove rule {quote(problem.rule)}",
                Edit(TextRange(whole.line, 1, whole.end_line + 1, 1), ""),
            )
        for title, edits in self._advised(problem):
            working = (
                each for each in edits if len(self._problems_after([each])) < len(self.analysis.problems)
            )
            if edit := next(working, None):
                yield title, edit

    def _advised(self, problem: Problem) -> Iterator[tuple[str, list[Edit]]]:
        """The advice may be about one word, or about all that follows it up to a space."""
        line, column, fix = problem.line, problem.column, problem.fix or ""
        word = TextRange(line, column, problem.end_line, problem.end_column)
        run = TextRange(line, column, line, column + len(self._line(line)[column - 1 :].partition(" ")[0]))
        for found in filter(None, map(_REPLACEMENTS.search, (problem.message, fix))):
            for text in filter(None, found.groups()):
                yield f"Write {text}", [Edit(word, text), Edit(run, text)]
        if fix == "delete it":
            yield "Delete it", [Edit(word, "")]
        if added := _NEW_LINE.search(fix):
            above = (
                each for each in self.analysis.statements if each.keyword in ("kb", "target", "attribute")
            )
            place = max((each.whole.end_line for each in above if each.layout.line < line), default=0) + 1
            yield f"Add {added[1]}", [Edit(TextRange(place, 1, place, 1), added[1] + self._line_break)]

    def formatting(self) -> list[Edit]:
        """As `kb fmt` would have it. While the text has errors, only its spaces change."""
        plain = "\n".join(self.lines)
        text = respaced(plain) if self.analysis.problems else formatted(plain)
        whole = TextRange(1, 1, len(self.lines), len(self.lines[-1]) + 1)
        return [] if text == plain else [Edit(whole, text.replace("\n", self._line_break))]

    @property
    def _line_break(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def _problems_after(self, edits: list[Edit]) -> tuple[Problem, ...]:
        lines = list(self.lines)
        for (line, column, end_line, end_column), text in sorted(edits, reverse=True):
            lines[line - 1 : end_line] = [
                lines[line - 1][: column - 1] + text + lines[end_line - 1][end_column - 1 :]
            ]
        return analyse("\n".join(lines), with_places=False).problems


def _spelled(symbol: Symbol) -> str:
    return print_name(symbol.name) if symbol.kind == "column" else quote(symbol.name)
