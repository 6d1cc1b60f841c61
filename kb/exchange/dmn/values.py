"""What a FEEL expression stands for, in terms of kb's columns.

FEEL's `null` is None. Its constant texts and booleans, its lists and its structures are Python's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kb.grammar.conditions import And, Condition, IsMissing, Not, Or, walk
from kb.grammar.expressions import PRECEDENCE, Arithmetic, Constant, Expression
from kb.grammar.model import Kind, Policy

OTHERWISE = "otherwise"
_LONGEST_REPEATED = 200
Holds = Condition | bool


class Untranslatable(Exception):
    """The reason why kb cannot say exactly what a part of a model says."""


@dataclass(frozen=True, slots=True)
class Figure:
    """A number, a date or a time."""

    expression: Expression
    type: Kind = "number"


@dataclass(frozen=True, slots=True)
class Categorical:
    """A column whose type is `string`, `boolean`, or the `list` that an `all` stage gives."""

    name: str
    type: str
    is_lowered: bool = False


@dataclass(frozen=True, slots=True)
class Untyped:
    """An input whose type will show in its use. With a `fault`, a name that cannot be used at all."""

    name: str
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class Truth:
    """A boolean that is true where `yes` holds, false where `no` holds, and null elsewhere."""

    yes: Holds
    no: Holds


@dataclass(frozen=True, slots=True)
class Duration:
    unit: str
    count: Expression


@dataclass(frozen=True, slots=True)
class Bounded:
    """A test such as `< 5` or `[1..5)`, as its operators and their values."""

    ends: tuple[tuple[str, Symbolic], ...]


class Branch(NamedTuple):
    """A row of a table, or an arm of an `if`. A default comes last, and has the label `otherwise`."""

    condition: Holds
    result: Symbolic
    label: str = ""
    because: str | None = None
    place: str = ""


@dataclass(frozen=True)
class Branches:
    """A table, which has the names of its `inputs`, or an `if`. `listed` has each output's allowed values."""

    rows: list[Branch]
    policy: Policy = "first"
    inputs: tuple[str, ...] | None = None
    listed: Mapping[str, list[Symbolic]] = field(default_factory=dict)
    is_distinct: bool = False


@dataclass(frozen=True)
class Knowledge:
    """A function of the model's own. `body` translates it anew for each set of arguments."""

    parameters: list[str]
    body: Callable[[dict[str, Symbolic]], Symbolic]


Single = bool | str | Figure | Categorical | Untyped | Truth | Duration | Bounded | Branches | Knowledge
Symbolic = Single | list["Symbolic"] | dict[str, "Symbolic"] | None
_TYPES = {bool: "boolean", Truth: "boolean", str: "string", dict: "structure", list: "list"}
_TYPES |= {Duration: "duration", Bounded: "range", Knowledge: "function", type(None): "null"}


def type_of(value: Symbolic) -> str:
    return value.type if isinstance(value, Figure | Categorical) else _TYPES.get(type(value), "")


def number(value: float) -> Figure:
    return Figure(Constant(float(value)))


def constant(value: Symbolic) -> bool | str | float | None:
    """None unless the value is the same for every case."""
    if isinstance(value, Figure) and isinstance(value.expression, Constant):
        return value.expression.value
    return value if isinstance(value, bool | str) else None


def is_short(value: Symbolic) -> bool:
    """Whether this is a boolean that may be written out at each use, rather than given a name."""
    tests = (value.yes, value.no) if isinstance(value, Truth) else ()
    return 0 < sum(1 if isinstance(each, bool) else len([*walk(each)]) for each in tests) <= _LONGEST_REPEATED


def joined(left: Expression, operator: str, right: Expression) -> Expression:
    if (
        isinstance(left, Arithmetic)
        and PRECEDENCE[left.operators[0]] == PRECEDENCE[operator] < PRECEDENCE["^"]
    ):
        return Arithmetic((*left.operators, operator), (*left.operands, right))
    return Arithmetic((operator,), (left, right))


def both(*parts: Holds) -> Holds:
    return _connected(And, parts)


def either(*parts: Holds) -> Holds:
    return _connected(Or, parts)


def _connected(kind: type[And | Or], parts: Iterable[Holds]) -> Holds:
    deciding, kept = kind is Or, list[Condition]()
    for part in parts:
        if part is deciding:
            return deciding
        if not isinstance(part, bool):
            kept += part.parts if isinstance(part, kind) else [part]
    return kind(tuple(kept)) if len(kept) > 1 else kept[0] if kept else not deciding


def opposite(test: Holds) -> Holds:
    if isinstance(test, IsMissing):
        return replace(test, negated=not test.negated)
    return not test if isinstance(test, bool) else Not(test)
