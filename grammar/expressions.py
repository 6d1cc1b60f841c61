"""Arithmetic in the rule language, as written. An expression gives a number, a date or a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

FUNCTIONS = {
    "min": (2, None),
    "max": (2, None),
    "round": (1, 2),
    **dict.fromkeys(("abs", "floor", "ceil", "sqrt", "ln", "exp"), (1, 1)),
}
"""The fewest and most arguments of each function that is written as `name(...)`."""
SPANS = ("years", "months", "days", "hours", "minutes")
"""The functions that are written as `years from A to B`."""
PARTS = ("year", "month", "day", "weekday", "hour", "minute")
"""The functions that are written as `year of T`."""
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
    """One of the FUNCTIONS, SPANS or PARTS."""

    function: str
    operands: tuple[Expression, ...]


Expression = Constant | Name | Chance | Negative | Arithmetic | Call


def sources(expression: Expression) -> Iterator[Name | Chance]:
    """The columns and chances that an expression reads, in reading order."""
    match expression:
        case Name() | Chance():
            yield expression
        case Negative(operand):
            yield from sources(operand)
        case Arithmetic(_, operands) | Call(_, operands):
            for operand in operands:
                yield from sources(operand)
