"""The conditions of the rule language, as written.

Values are already typed: a number is a float, a date is its float count of days since 1970-01-01, a time
of day is its share of a day, and a category is its text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from kb.grammar.expressions import Constant, Expression, Name, sources

Value = float | str
Order = Literal[">", ">=", "<", "<="]
Operator = Order | Literal["=", "!="]
TextPlace = Literal["starts with", "ends with", "contains"]
Centre = tuple[tuple[str, Value], ...]


@dataclass(frozen=True, slots=True)
class Compare:
    """`x > 3`, which is crisp, or the soft `x > 3 ± 0.5` with a `width`, or `x > 3 fully at 5`."""

    attribute: str
    operator: Operator
    value: Value
    width: float = 0.0
    fully: float | None = None


@dataclass(frozen=True, slots=True)
class Between:
    attribute: str
    low: Value
    high: Value
    low_width: float = 0.0
    high_width: float = 0.0


@dataclass(frozen=True, slots=True)
class In:
    attribute: str
    values: tuple[Value, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class IsMissing:
    attribute: str
    negated: bool = False


@dataclass(frozen=True, slots=True)
class IsWord:
    """`x is high`: a term or, inside `rank`, a concept."""

    attribute: str
    word: str


@dataclass(frozen=True, slots=True)
class HasText:
    """`code starts with "E11"`."""

    attribute: str
    place: TextPlace
    text: str


@dataclass(frozen=True, slots=True)
class Relation:
    """A comparison that is more than a column and a value: `debt > 0.4 * income`, or `ship != bill`."""

    left: Expression
    operator: Operator
    right: Expression
    width: float = 0.0
    fully: float | None = None


@dataclass(frozen=True, slots=True)
class Chain:
    """`18.5 <= bmi < 25`: two comparisons that run the same way."""

    first: Expression
    operators: tuple[Order, Order]
    middle: Expression
    last: Expression


@dataclass(frozen=True, slots=True)
class Named:
    """A use of a `define`."""

    name: str


@dataclass(frozen=True, slots=True)
class Near:
    """`similarity to (...) >= 0.85` or `distance to (...) <= 0.6`."""

    measure: Literal["similarity", "distance"]
    centre: Centre
    operator: Order
    value: float
    width: float = 0.0


@dataclass(frozen=True, slots=True)
class Rank:
    """`rank(a is low and c = red)`. Each `IsWord` part is a concept, and any other part is a gate."""

    parts: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class AtLeast:
    needed: int
    parts: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: Condition


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple[Condition, ...]


AttributeTest = Compare | Between | In | IsMissing | IsWord | HasText
Condition = AttributeTest | Relation | Chain | Named | Near | Rank | AtLeast | Not | And | Or
_JOINING = frozenset({Rank, AtLeast, Not, And, Or})


def all_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else And(parts)


def any_of(*parts: Condition) -> Condition:
    return parts[0] if len(parts) == 1 else Or(parts)


def parts_of(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, And | Or | AtLeast | Rank):
        return condition.parts
    return (condition.part,) if isinstance(condition, Not) else ()


def expressions_of(test: Condition) -> tuple[Expression, ...]:
    if isinstance(test, Relation):
        return test.left, test.right
    return (test.first, test.middle, test.last) if isinstance(test, Chain) else ()


def columns_of(test: Condition) -> list[str]:
    """The attributes, `let` values and targets that a single test names."""
    if isinstance(test, AttributeTest):
        return [test.attribute]
    if isinstance(test, Near):
        return [name for name, _ in test.centre]
    return [source.name for expression in expressions_of(test) for source in sources(expression)]


def values_named(test: Condition) -> tuple[Value, ...]:
    """The values that a test asks a column to equal, or not to equal."""
    if isinstance(test, Compare) and test.operator in ("=", "!="):
        return (test.value,)
    return test.values if isinstance(test, In) else ()


def bounds_named(test: Condition) -> tuple[Value, ...]:
    """The values that a test compares a column with by their order."""
    if isinstance(test, Compare) and test.operator not in ("=", "!="):
        return (test.value,)
    return (test.low, test.high) if isinstance(test, Between) else ()


def with_stand_ins(test: Condition) -> list[str]:
    """The columns whose typical values can stand in for a blank in this test. In arithmetic, none can."""
    if isinstance(test, Chain):
        is_plain = isinstance(test.first, Constant) and isinstance(test.last, Constant)
        return [test.middle.name] if is_plain and isinstance(test.middle, Name) else []
    return [] if isinstance(test, Relation) else columns_of(test)


def walk(condition: Condition) -> Iterator[Condition]:
    """The condition and everything inside it, in reading order. Definitions are not entered."""
    waiting = [condition]
    while waiting:
        yield (current := waiting.pop())
        if type(current) in _JOINING:
            waiting += reversed(parts_of(current))


def substitute(condition: Condition, replacements: Mapping[Condition, Condition]) -> Condition:
    if isinstance(condition, Not):
        return Not(substitute(condition.part, replacements))
    if isinstance(condition, And | Or | AtLeast | Rank):
        return replace(condition, parts=tuple(substitute(part, replacements) for part in condition.parts))
    return replacements.get(condition, condition)
