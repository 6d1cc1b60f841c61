"""Arithmetic in the rule language, as written. An expression gives a number, a date or a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from kb.grammar.conditions import Condition

FUNCTIONS = {
    "min": (2, None),
    "max": (2, None),
    "round": (1, 2),
    "mod": (2, 2),
    **dict.fromkeys(("abs", "floor", "ceil", "sqrt", "ln", "exp"), (1, 1)),
}
"""The fewest and most arguments of each function that is written as `name(...)`."""
SPANS = ("years", "months", "days", "hours", "minutes")
"""The functions that are written as `years from A to B`."""
PARTS = ("year", "month", "day", "weekday", "hour", "minute", "day of year")
"""The functions that are written as `year of T`."""
DURATIONS = ("year", "month", "week", "day")
SHIFTS = tuple(f"{sign} {unit}" for unit in DURATIONS for sign in "+-")
"""The functions that are written as `T + 3 months`."""
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
NEGATION_PRECEDENCE = 3


@dataclass(frozen=True, slots=True)
class Constant:
    value: float
    kind: Literal["number", "date", "time"] = "number"


@dataclass(frozen=True, slots=True)
class Name:
    """An attribute, a `let` or another target."""

    name: str


@dataclass(frozen=True, slots=True)
class Chance:
    """`chance of risk = bad`: another decision's score for one of its classes."""

    name: str
    conclusion: str


@dataclass(frozen=True, slots=True)
class Negative:
    operand: Expression


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Operands with operators of one precedence between them, worked out from the left."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Call:
    """One of the FUNCTIONS, SPANS, PARTS or SHIFTS."""

    function: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Conditional:
    """`if sex = female then 0.7 else 0.9`. Make one with `phrases.conditional`.

    `wording` is the condition's text, and `reads` has its columns and chances. Both need the file's
    declarations, which an expression can then do without.
    """

    condition: Condition
    chosen: Expression
    other: Expression
    wording: str = field(default="", compare=False)
    reads: tuple[Name | Chance, ...] = field(default=(), compare=False)


Expression = Constant | Name | Chance | Negative | Arithmetic | Call | Conditional


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Arithmetic | Call):
        return expression.operands
    if isinstance(expression, Conditional):
        return expression.chosen, expression.other
    return (expression.operand,) if isinstance(expression, Negative) else ()


def sources(expression: Expression) -> Iterator[Name | Chance]:
    """The columns and chances that an expression reads, in reading order."""
    if isinstance(expression, Name | Chance):
        yield expression
    elif isinstance(expression, Conditional):
        yield from expression.reads
    for operand in operands_of(expression):
        yield from sources(operand)


def sure_sources(expression: Expression) -> Iterator[Name | Chance]:
    """The sources without which an expression is missing. An `if` may do without any of its own."""
    if isinstance(expression, Name | Chance):
        yield expression
    elif not isinstance(expression, Conditional):
        for operand in operands_of(expression):
            yield from sure_sources(operand)


def conditionals(expression: Expression) -> Iterator[Conditional]:
    if isinstance(expression, Conditional):
        yield expression
    for operand in operands_of(expression):
        yield from conditionals(operand)
