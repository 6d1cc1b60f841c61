"""Conditions in a normal form, which the expression graph and the checks are built from.

Definitions are expanded and every `not` is pushed down to the tests. That settles three-valued logic once:
a lowered test on a missing value does not hold and has degree 0, and nothing above it can turn that round.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from kb.grammar import conditions as written
from kb.grammar.conditions import Centre, Condition, Order
from kb.grammar.model import Concept, RuleSet, Term

AGREEMENT_SLACK = 1e-9
"""Added to a distance's epsilon, so that rounding errors do not part numbers that are just in reach."""
LEAST_DEGREE = 0.5e-9
"""A degree counts as above 0 when it is above this, since it then rounds to more than 0."""
OPPOSITE: dict[Order, Order] = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


@dataclass(frozen=True, slots=True)
class Threshold:
    """An order test on a number or date. When soft, its degree is 0.5 ± (x - value) × (0.5 / width)."""

    attribute: str
    operator: Order
    value: float
    width: float = 0.0


@dataclass(frozen=True, slots=True)
class Member:
    """The category is one of `values` or, negated, is known and none of them."""

    attribute: str
    values: tuple[str, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Missing:
    attribute: str
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Fuzzy:
    """Holds where the term's rounded degree is at least 0.5 or, negated, below it."""

    term: Term
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Measured:
    """An order test on a rounded similarity or distance, which is never missing."""

    measure: str
    centre: Centre
    operator: Order
    value: float
    width: float = 0.0


@dataclass(frozen=True, slots=True)
class Ranked:
    """The joint rank of the concepts, 0 unless the gate holds. Negated, its degree is 1 - rank."""

    concepts: tuple[Concept, ...]
    gate: Test
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Count:
    """At least `needed` parts hold. Its degree is 1 or 0."""

    needed: int
    parts: tuple[Test, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Every:
    """All parts hold. The degree is their product, or their minimum where this was a negated `or`."""

    parts: tuple[Test, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Some:
    """A part holds. The degree is their maximum, or 1 - Π(1 - degree) where this was a negated `and`."""

    parts: tuple[Test, ...]
    negated: bool = False


Test = Threshold | Member | Missing | Fuzzy | Measured | Ranked | Count | Every | Some
ALWAYS = Every(())


def agreement_reach(epsilon: float, attribute_range: float) -> float:
    """How far apart two numbers may be and still agree, in a connection distance."""
    return (epsilon + AGREEMENT_SLACK) * attribute_range


def is_crisp(test: Test) -> bool:
    """Whether the degree is just 1 where the test holds and 0 elsewhere."""
    if isinstance(test, Every | Some):
        return all(is_crisp(part) for part in test.parts)
    if isinstance(test, Threshold | Measured):
        return not test.width
    return not isinstance(test, Fuzzy | Ranked)


def attributes_of(tests: Iterable[Test]) -> list[str]:
    """The names of the attributes that the tests read, each once."""
    names: list[str] = []
    for test in tests:
        match test:
            case Threshold() | Member() | Missing():
                names.append(test.attribute)
            case Fuzzy(term):
                names.append(term.attribute)
            case Measured(_, centre):
                names += (name for name, _ in centre)
            case Ranked(concepts, gate):
                names += (*(concept.attribute for concept in concepts), *attributes_of([gate]))
            case _:
                names += attributes_of(test.parts)
    return list(dict.fromkeys(names))


def conjuncts(test: Test) -> tuple[Test, ...]:
    return test.parts if isinstance(test, Every) and not test.negated else (test,)


def split_gap(test: Test) -> tuple[Measured | Count, Test] | None:
    """The one conjunct that gives a rule its gap, and the guards around it; None if the rule has no gap."""
    parts = conjuncts(test)
    gaps = [part for part in parts if isinstance(part, Measured | Count) and _asks_for_closeness(part)]
    if len(gaps) != 1:
        return None
    return gaps[0], Every(tuple(part for part in parts if part is not gaps[0]))


def _asks_for_closeness(test: Measured | Count) -> bool:
    if isinstance(test, Count):
        return not test.negated
    return test.operator.startswith(">" if test.measure == "similarity" else "<")


class Lowering:
    """Lowers the conditions of one valid rule set."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._terms = {(term.attribute, term.word): term for term in rules.terms}
        self._concepts = {(concept.attribute, concept.word): concept for concept in rules.concepts}

    def __call__(self, condition: Condition | None, negated: bool = False) -> Test:
        match condition:
            case None:
                return ALWAYS
            case written.Compare(attribute, "=" | "!=" as equality, value):
                return self._among(attribute, (value,), negated != (equality == "!="))
            case written.Compare(attribute, operator, value, width):
                return self._order(attribute, _turned(cast(Order, operator), negated), value, width)
            case written.Between(attribute, low, high, low_width, high_width):
                above = written.Compare(attribute, ">=", low, low_width)
                return self(written.And((above, written.Compare(attribute, "<=", high, high_width))), negated)
            case written.In():
                return self._among(condition.attribute, condition.values, negated != condition.negated)
            case written.IsMissing():
                return Missing(condition.attribute, negated != condition.negated)
            case written.IsWord(attribute, word):
                return Fuzzy(self._terms[attribute, word], negated)
            case written.Named(name):
                return self(self._rules.condition_by_name[name], negated)
            case written.Near(measure, centre, operator, value, width):
                return Measured(measure, centre, _turned(operator, negated), value, width)
            case written.Rank(parts):
                words = [part for part in parts if isinstance(part, written.IsWord)]
                gates = tuple(self(part) for part in parts if not isinstance(part, written.IsWord))
                concepts = tuple(self._concepts[word.attribute, word.word] for word in words)
                return Ranked(concepts, Every(gates), negated)
            case written.AtLeast(needed, parts):
                lowered = tuple(self(part, negated) for part in parts)
                return Count(len(parts) - needed + 1 if negated else needed, lowered, negated)
            case written.Not(part):
                return self(part, not negated)
            case written.And(parts) | written.Or(parts):
                kind = Every if isinstance(condition, written.And) != negated else Some
                return _joined(kind, [self(part, negated) for part in parts], negated)

    def _among(self, attribute: str, values: tuple[written.Value, ...], negated: bool) -> Test:
        if self._rules.attribute_by_name[attribute].kind == "category":
            return Member(attribute, cast(tuple[str, ...], values), negated)
        sides: tuple[Order, Order] = ("<", ">") if negated else (">=", "<=")
        inner, outer = (Some, Every) if negated else (Every, Some)
        each = [inner(tuple(Threshold(attribute, side, float(value)) for side in sides)) for value in values]
        return _joined(outer, list(each), False)

    def _order(self, attribute: str, operator: Order, value: written.Value, width: float) -> Test:
        if not isinstance(value, str):
            return Threshold(attribute, operator, value, width)
        categories = self._rules.attribute_by_name[attribute].categories
        boundary = categories.index(value) + (operator in (">", "<="))
        return Member(attribute, categories[boundary:] if operator[0] == ">" else categories[:boundary])


def _turned(operator: Order, negated: bool) -> Order:
    return OPPOSITE[operator] if negated else operator


def _joined(kind: type[Every] | type[Some], parts: list[Test], negated: bool) -> Test:
    flat: list[Test] = []
    for part in parts:
        same = isinstance(part, Every | Some) and type(part) is kind and part.negated == negated
        flat.extend(cast(Every, part).parts if same else (part,))
    return flat[0] if len(flat) == 1 else kind(tuple(flat), negated)
