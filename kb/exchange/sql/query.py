"""A query under construction: named expressions, laid out as a chain of steps.

Databases limit how deep an expression may be and how many columns a step may have. So long sums and long
searches advance a piece a step, and each step passes on only the columns that a later one reads.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kb.exchange.errors import NotExportable
from kb.exchange.sql.dialects import SOURCE, Dialect

MAX_COLUMNS = 1_600
MAX_STEPS = 400
TRUE, FALSE = "1 = 1", "1 = 0"
"""SQLite would take the words TRUE and FALSE for the user's columns, if any had those names."""

_TERMS_PER_PIECE = 60
"""Terms in one expression, well under SQLite's limits on its depth and on a function's arguments."""
_COLUMNS_PER_BATCH = 200
"""Named columns that are computed side by side, before later ones wait for a later step."""
_STEPS_PER_BATCH = _COLUMNS_PER_BATCH // _TERMS_PER_PIECE + 2
"""The steps that a sum or a search needs to take in one batch of columns before the next is computed."""
_LONGEST_INLINE = 300
_NAME = re.compile(r"\bv\d+_[a-z0-9_]*")


@dataclass(frozen=True)
class _Column:
    expression: str
    reads: list[str]
    step: int
    batch: int


class Query:
    """Collects named expressions, and renders those that the results need as one SELECT."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.number = dialect.number
        self.tables: list[str] = []
        self._columns: dict[str, _Column] = {}
        self._name_of: dict[str, str] = {}
        self._batch_start = self._deepest = 1
        self._batch_size = 0

    def read(self, expression: str, hint: str) -> str:
        """Names an expression over the user's table."""
        return self._add(_Column(expression, [], 0, 0), hint)

    def let(self, expression: str, hint: str) -> str:
        """Names an expression. Those of later rules wait for later steps, which keeps each step narrow."""
        self._batch_size += 1
        if self._batch_size > _COLUMNS_PER_BATCH:
            self._batch_start, self._batch_size = max(self._deepest, self._batch_start + _STEPS_PER_BATCH), 0
        return self._place(expression, hint, self._batch_start)

    def follow(self, expression: str, hint: str) -> str:
        """Names an expression in the first step that can compute it."""
        return self._place(expression, hint, 1)

    def short(self, expression: str) -> str:
        """The expression, or a name for it if it is long."""
        return self.let(expression, "part") if len(expression) > _LONGEST_INLINE else expression

    def call(self, function: str, terms: Sequence[str]) -> str:
        return self._fold(terms, lambda piece: f"{function}({', '.join(piece)})")

    def chain(self, operator: str, terms: Sequence[str]) -> str:
        """Left to right, as the engine adds and multiplies."""
        return self._fold(terms, _sum if operator == "+" else f" {operator} ".join)

    def pieces(self, terms: Sequence[str]) -> Iterator[slice]:
        """Runs of terms that are few enough for one expression, and are ready at about the same step."""
        start = batch = 0
        for index, term in enumerate(terms):
            latest = max((self._columns[name].batch for name in self._reads(term)), default=0)
            if index - start == _TERMS_PER_PIECE or (latest > batch > 1 and index - start > 1):
                yield slice(start, index)
                start = index
            batch = max(batch, latest)
        if terms:
            yield slice(start, len(terms))

    def render(self, table: str, results: Mapping[str, str]) -> str:
        """The table's columns, and then a column for each of the named expressions."""
        # A constant waits for the last step, so that the others need not pass it on.
        results = {
            hint: self._place(expression, hint, 1 if self._reads(expression) else self._deepest)
            for hint, expression in results.items()
        }
        steps = list(self._steps(set(results.values())))[::-1]
        if len(steps) > MAX_STEPS or max(map(len, steps)) > MAX_COLUMNS:
            raise NotExportable(
                "SQL",
                f"these rules need {len(steps):,} steps of up to {max(map(len, steps)):,} columns, "
                f"and the limits are {MAX_STEPS:,} and {MAX_COLUMNS:,}",
            )
        selects = [self._select(number, items, table) for number, items in enumerate(steps)]
        chain = "WITH " + ",\n".join([*self.tables, *selects])
        select = self.dialect.select(table, chain, f"kb_{len(steps)}", results)
        return f"{select}\n{self._name_check(table, results)}\n"

    def _name_check(self, table: str, results: Iterable[str]) -> str:
        """Of two columns with one name a reader may get either, so the name is made an error instead."""
        names = list(map(self.dialect.name, results))
        own = ", ".join(f"1 AS {name}" for name in names)
        return (
            "-- A name is ambiguous here if the table has such a column too. Rename it in a view.\n"
            f"WHERE NOT EXISTS (SELECT {', '.join(names)}\n"
            f"  FROM {table} AS {SOURCE}, (SELECT {own}) AS kb_names WHERE {FALSE})"
        )

    def _fold(self, terms: Sequence[str], combine: Callable[[Sequence[str]], str]) -> str:
        so_far: list[str] = []
        for piece in self.pieces(terms):
            operands = [*(self.follow(each, "part") for each in so_far), *terms[piece]]
            so_far = [combine(operands)] if len(operands) > 1 else operands
        return so_far[0]

    def _reads(self, expression: str) -> list[str]:
        """The columns that the expression names. A false match in users' text only keeps a column longer."""
        return [name for name in _NAME.findall(expression) if name in self._columns]

    def _place(self, expression: str, hint: str, earliest: int) -> str:
        if expression in self._columns:
            return expression
        reads = self._reads(expression)
        step = max([earliest, *(self._columns[name].step + 1 for name in reads)])
        self._deepest = max(self._deepest, step)
        return self._add(_Column(expression, reads, step, self._batch_start), hint)

    def _add(self, column: _Column, hint: str) -> str:
        if column.expression not in self._name_of:
            name = (
                f"v{len(self._columns) + 1}_{'_'.join(re.findall('[a-z0-9]+', hint.lower() or 'part'))[:30]}"
            )
            self._columns[name], self._name_of[column.expression] = column, name
        return self._name_of[column.expression]

    def _steps(self, wanted: set[str]) -> Iterator[list[tuple[str, str | None]]]:
        """From the last step back: each column's name, with its expression where this step computes it."""
        order = {name: index for index, name in enumerate(self._columns)}
        while wanted:
            step = max(self._columns[name].step for name in wanted)
            own = {name for name in wanted if self._columns[name].step == step}
            names = sorted(wanted, key=order.__getitem__)
            yield [(name, self._columns[name].expression if name in own else None) for name in names]
            wanted = (wanted - own).union(*(self._columns[name].reads for name in own))

    def _select(self, number: int, items: list[tuple[str, str | None]], table: str) -> str:
        passed = [name for name, expression in items if expression is None]
        source = f"\n  FROM kb_{number}" if number else ""
        if self.dialect.row:
            passed.insert(0, "kb_row" if number else f"{self.dialect.row} AS kb_row")
            source = source or f"\n  FROM {table} AS {SOURCE}"
        lines = [", ".join(passed)] if passed else []
        lines += [f"{expression} AS {name}" for name, expression in items if expression is not None]
        columns = ",\n    ".join(lines)
        return f"kb_{number + 1} AS (\n  SELECT {columns}{source}{self.dialect.fence}\n)"


def _sum(terms: Sequence[str]) -> str:
    return " ".join([terms[0], *(f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[1:])])


def choose(condition: str, chosen: str, other: str) -> str:
    return chosen if condition == TRUE else f"CASE WHEN {condition} THEN {chosen} ELSE {other} END"


def case(branches: Iterable[tuple[str | int, str | int]], of: str = "", otherwise: str = "") -> str:
    """With no branches it is `otherwise`, or NULL."""
    parts = [f"WHEN {test} THEN {result}" for test, result in branches]
    if not parts:
        return otherwise or "NULL"
    parts = [f"CASE {of}".rstrip(), *parts, *([f"ELSE {otherwise}"] if otherwise else []), "END"]
    return (" " if sum(map(len, parts)) < 80 else "\n      ").join(parts)
