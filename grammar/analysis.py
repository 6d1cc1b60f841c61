"""What a rule text says, even if it has errors: its model, its problems, and the place of each name."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from kb.grammar.conditions import Condition
from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem
from kb.grammar.syntax.statements import SourceStatement, TextRange

SymbolKind = Literal["column", "category", "definition", "label", "stage", "term", "concept", "scale"]


class Symbol(NamedTuple):
    """Something that has a name. A column is an attribute, a `let` or a target, and a class is a category.

    `owner` is the column that a category, stage, term, concept or scale belongs to.
    """

    kind: SymbolKind
    name: str
    owner: str = ""


class Mention(NamedTuple):
    span: TextRange
    symbol: Symbol
    is_declaration: bool


@dataclass(frozen=True)
class Analysis:
    """Problems, mentions and single tests are in the order of the text.

    If the language itself found errors, `rules` has only the statements that could be read. It then tells
    what is declared, but cannot be run or checked.
    """

    rules: RuleSet
    problems: tuple[Problem, ...] = ()
    mentions: tuple[Mention, ...] = ()
    tests: tuple[tuple[TextRange, Condition], ...] = ()
    statements: Sequence[SourceStatement] = field(default=(), repr=False)

    def mention_at(self, line: int, column: int) -> Mention | None:
        return next((each for each in self.mentions if each.span.touches(line, column)), None)

    def mentions_of(self, symbol: Symbol) -> list[Mention]:
        return [each for each in self.mentions if each.symbol == symbol]

    def with_problems(self, problems: Iterable[Problem]) -> Analysis:
        """Adds problems, and gives each the end of the word or the statement at which it starts."""
        every = [*self.problems, *map(self._with_end, problems)]
        return replace(self, problems=tuple(sorted(every, key=lambda each: (each.line, each.column))))

    def _with_end(self, problem: Problem) -> Problem:
        start = problem.line, problem.column
        count = bisect_right(self.statements, problem.line, key=lambda each: each.layout.line)
        if not count:
            return problem
        statement = self.statements[count - 1]
        span = statement.whole if start == statement.whole[:2] else statement.word_at(*start)
        return replace(problem, end_line=span.end_line, end_column=span.end_column)
