"""Conditions in a normal form, which the expression graph and the checks are built from.

Definitions are expanded and every `not` is pushed down to the tests. That settles three-valued logic once:
a lowered test on a missing value does not hold, and nothing above it can turn that round. Its degree is 0,
unless typical values stand in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import contains, ge, gt, le, lt
from typing import Any, cast

from kb.grammar import conditions as written
from kb.grammar.conditions import Centre, Condition, Operator, Order, TextPlace, Value
from kb.grammar.expressions import Constant, Expression, Name, sources
from kb.grammar.model import Attribute, Concept, RuleSet, Term
from kb.grammar.phrases import print_expression
from kb.grammar.times import DAY, MINUTE, end_of, precision_of
from kb.grammar.words import fold, normalised

AGREEMENT_SLACK = 1e-9
"""Added to a distance's epsilon, so that rounding errors do not part numbers that are just in reach."""
LEAST_DEGREE = 0.5e-9
"""A degree counts as above 0 when it is above this, since it then rounds to more than 0."""
OPPOSITE: dict[Order, Order] = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}
MIRRORED: dict[str, Order] = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
"""Each order, with its sides swapped."""
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {">": gt, ">=": ge, "<": lt, "<=": le}
_TEXT_TESTS = {**_COMPARISONS, "starts with": str.startswith, "ends with": str.endswith, "contains": contains}
_ValueTest = written.Compare | written.Between | written.In | written.IsWord | written.HasText


@dataclass(frozen=True, slots=True)
class Threshold:
    """An order test on a number, date or time. It holds as its operator and `value` say.

    With a `width` it is soft, and its degree is 0.5 ± (x - centre) × (0.5 / width). If there is a
    `precision`, in seconds, x is first rounded down to that.

    With `sides`, x is one expression or the difference of two, and `attribute` is its text.
    """

    attribute: str
    operator: Order
    value: float
    width: float = 0.0
    centre: float = 0.0
    precision: int = 0
    sides: tuple[Expression, ...] = ()


@dataclass(frozen=True, slots=True)
class Member:
    """The category is one of `values` or, negated, is known and none of them."""

    attribute: str
    values: tuple[str, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class TextTest:
    """The category has the text in that place, or is in that order to it. Negated, it is known and is not.

    With `keeps_case`, capitals differ from small letters.
    """

    attribute: str
    place: TextPlace | Order
    text: str
    negated: bool = False
    keeps_case: bool = False

    def spelled(self, text: str) -> str:
        """A text in the form in which this test compares it."""
        if self.is_order:
            return fold(text)
        return normalised(text) if self.keeps_case else normalised(text).casefold()

    @property
    def is_order(self) -> bool:
        return self.place in _COMPARISONS

    def accepts(self, category: str) -> bool:
        return _TEXT_TESTS[self.place](self.spelled(category), self.spelled(self.text)) != self.negated


@dataclass(frozen=True, slots=True)
class Paired:
    """Compares two columns of categories, which must both be known."""

    left: str
    operator: Operator
    right: str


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
    """An order test on a rounded similarity or distance, which is never missing.

    For its degree, each attribute of `stand_ins` adds that much to a similarity where it is missing.
    """

    measure: str
    centre: Centre
    operator: Order
    value: float
    width: float = 0.0
    stand_ins: tuple[tuple[str, float], ...] = ()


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


@dataclass(frozen=True, slots=True)
class Neutral:
    """A test on one attribute that has typical values. Where it is missing, `degree` is their mean degree."""

    test: Test
    attribute: str
    degree: float


Test = (
    Threshold
    | Member
    | TextTest
    | Paired
    | Missing
    | Fuzzy
    | Measured
    | Ranked
    | Count
    | Every
    | Some
    | Neutral
)
ALWAYS = Every(())


def agreement_reach(epsilon: float, attribute_range: float) -> float:
    """How far apart two numbers may be and still agree, in a connection distance."""
    return (epsilon + AGREEMENT_SLACK) * attribute_range


def is_crisp(test: Test) -> bool:
    """Whether the degree is just 1 where the test holds and 0 elsewhere."""
    if isinstance(test, Every | Some):
        return all(is_crisp(part) for part in test.parts)
    if isinstance(test, Threshold | Measured):
        return not test.width and not (isinstance(test, Measured) and test.stand_ins)
    return not isinstance(test, Fuzzy | Ranked | Neutral)


def attributes_of(tests: Iterable[Test]) -> list[str]:
    """The names of the columns that the tests read directly, each once."""
    names: list[str] = []
    for test in tests:
        match test:
            case Threshold(sides=sides) if sides:
                names += (source.name for side in sides for source in sources(side))
            case Paired(left, _, right):
                names += (left, right)
            case Threshold() | Member() | TextTest() | Missing() | Neutral():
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
    """The one conjunct that gives a rule its gap, and all the others together. None if it has no gap.

    A gap says how far a row is from meeting a test of similarity, of distance or of `at least`.
    """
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
        self._sigmas = dict(rules.similarity.sigmas) if rules.similarity else {}
        declared = (*rules.attributes, *rules.lets)
        self._typical = {each.name: each.typical_weights() for each in declared if each.usually}

    def __call__(self, condition: Condition | None, negated: bool = False) -> Test:
        match condition:
            case None:
                return ALWAYS
            case written.Compare() | written.Between() | written.In() | written.IsWord() | written.HasText():
                attribute = self._rules.attribute_by_name[condition.attribute]
                return self._neutral(self._single(condition, attribute, negated), attribute.name)
            case written.Relation():
                return self._relation(condition, negated)
            case written.Chain(first, (before, after), middle, last):
                ends = (
                    written.Relation(middle, MIRRORED[before], first),
                    written.Relation(middle, after, last),
                )
                test = (Some if negated else Every)(
                    tuple(self._relation(end, negated) for end in ends), negated
                )
                names = written.with_stand_ins(condition)
                return self._neutral(test, names[0]) if names else test
            case written.IsMissing():
                return Missing(condition.attribute, negated != condition.negated)
            case written.Named(name):
                return self(self._rules.condition_by_name[name], negated)
            case written.Near(measure, centre, operator, value, width):
                stand_ins = self._stand_ins(centre) if measure == "similarity" else ()
                return Measured(measure, centre, _turned(operator, negated), value, width, stand_ins)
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

    def _single(self, test: _ValueTest, attribute: Attribute, negated: bool) -> Test:
        match test:
            case written.Compare(_, "=" | "!=" as equality, value):
                return _among(attribute, (value,), negated != (equality == "!="))
            case written.Compare(_, operator, value, width, fully):
                return _order(attribute, _turned(cast(Order, operator), negated), value, width, fully)
            case written.Between(_, low, high, low_width, high_width):
                above = _order(attribute, _turned(">=", negated), low, low_width)
                below = _order(attribute, _turned("<=", negated), high, high_width)
                return (Some if negated else Every)((above, below), negated)
            case written.In():
                return _among(attribute, test.values, negated != test.negated)
            case written.IsWord(name, word):
                return Fuzzy(self._terms[name, word], negated)
            case written.HasText(name, place, text):
                return TextTest(name, place, text, negated, self._rules.keeps_case(name, text))

    def _neutral(self, test: Test, name: str) -> Test:
        degree = math.fsum(weight * degree_at(test, value) for value, weight in self._typical.get(name, ()))
        return Neutral(test, name, min(degree, 1.0)) if degree > 0 else test

    def _relation(self, relation: written.Relation, negated: bool) -> Test:
        left, operator, right = relation.left, relation.operator, relation.right
        own = self._rules.attribute_by_name[left.name] if isinstance(left, Name) else None
        if own and own.kind == "category":
            opposite = {"=": "!=", "!=": "="}.get(operator) or OPPOSITE[cast(Order, operator)]
            return Paired(own.name, cast(Operator, opposite) if negated else operator, cast(Name, right).name)
        sides = (left,) if isinstance(right, Constant) else (left, right)
        bound = right if isinstance(right, Constant) else Constant(0.0)
        test = written.Compare("", operator, bound.value, relation.width, relation.fully)
        if own and len(sides) == 1:
            return self._single(test, own, negated)
        subject = Attribute(" - ".join(f"({print_expression(side)})" for side in sides), bound.kind)
        return _computed(self._single(test, subject, negated), sides)

    def _stand_ins(self, centre: Centre) -> tuple[tuple[str, float], ...]:
        """The mean similarity of each attribute's typical values to the centre, as a part of the whole."""

        def likeness(name: str, at: Value, value: Value | None) -> float:
            if isinstance(at, str):
                return value == at
            deviations = (cast(float, value) - at) / (self._sigmas[name] or 1)
            return math.exp(-deviations * deviations / 2)

        return tuple(
            (
                name,
                math.fsum(weight * likeness(name, at, value) for value, weight in self._typical[name])
                / len(centre),
            )
            for name, at in (centre if self._typical else ())
            if name in self._typical
        )


def _computed(test: Test, sides: tuple[Expression, ...]) -> Test:
    if isinstance(test, Every | Some):
        return replace(test, parts=tuple(_computed(part, sides) for part in test.parts))
    return replace(cast(Threshold, test), sides=sides)


def degree_at(test: Test, value: Value | None, is_blank: bool = False) -> float:
    """The degree of a condition on one column, for one value of it or for a blank.

    Unless the cell `is_blank`, None stands for a category that no test names.
    """
    if is_blank and not isinstance(test, Missing | Neutral | Count | Every | Some):
        return 0.0
    match test:
        case Member(_, values, negated):
            return (value in values) != negated
        case TextTest():
            return test.negated if value is None else test.accepts(str(value))
        case Threshold(_, operator, bound, width, centre, precision):
            number = cast(float, value)
            if not width:
                return _COMPARISONS[operator](float(number), bound)
            number = round(number * DAY) // precision * precision / DAY if precision else number
            return min(max(0.5 + (number - centre) * (0.5 if operator[0] == ">" else -0.5) / width, 0), 1)
        case Fuzzy(Term(points=points), negated):
            climbs = (
                (high - low) * min(max((cast(float, value) - left) / (right - left), 0), 1)
                for (left, low), (right, high) in pairwise(points)
            )
            degree = points[0][1] + math.fsum(climbs)
            return 1 - degree if negated else degree
        case Missing(_, negated):
            return is_blank != negated
        case Count(needed, parts):
            crisp = (part.test if isinstance(part, Neutral) else part for part in parts)
            return sum(degree_at(part, value, is_blank) == 1 for part in crisp) >= needed
        case Neutral(plain, _, stand_in):
            return stand_in if is_blank else degree_at(plain, value)
    assert isinstance(test, Every | Some)
    return combined_degree(test, [degree_at(part, value, is_blank) for part in test.parts])


def combined_degree(test: Every | Some, degrees: list[float]) -> float:
    """The degree of an `and` or an `or`, given those of its parts."""
    if isinstance(test, Every):
        return min(degrees) if test.negated else math.prod(degrees)
    return 1 - math.prod(1 - each for each in degrees) if test.negated else max(degrees)


def _among(attribute: Attribute, values: tuple[Value, ...], negated: bool) -> Test:
    if attribute.kind == "category":
        return Member(attribute.name, cast(tuple[str, ...], values), negated)
    sides: tuple[Order, Order] = ("<", ">") if negated else (">=", "<=")
    inner, outer = (Some, Every) if negated else (Every, Some)
    each = [inner(tuple(_order(attribute, side, value) for side in sides)) for value in values]
    return _joined(outer, list(each), False)


def _order(
    attribute: Attribute, operator: Order, value: Value, width: float = 0.0, fully: float | None = None
) -> Test:
    if isinstance(value, str):
        if not (categories := attribute.categories):
            return TextTest(attribute.name, operator, value)
        boundary = categories.index(value) + (operator in (">", "<="))
        return Member(attribute.name, categories[boundary:] if operator[0] == ">" else categories[:boundary])
    centre, width = (value, width) if fully is None else (value / 2 + fully / 2, abs(fully - value) / 2)
    coarsest = {"date": DAY, "time": MINUTE}.get(attribute.kind)
    precision = precision_of(value, coarsest) if coarsest else 0
    if precision and operator in (">", "<="):  # To be after a day is to be at least at the start of the next.
        operator, value = ">=" if operator == ">" else "<", end_of(value, precision)
    if not width:
        return Threshold(attribute.name, operator, float(value))
    return Threshold(attribute.name, operator, float(value), width, float(centre), precision)


def _turned(operator: Order, negated: bool) -> Order:
    return OPPOSITE[operator] if negated else operator


def _joined(kind: type[Every] | type[Some], parts: list[Test], negated: bool) -> Test:
    flat: list[Test] = []
    for part in parts:
        same = isinstance(part, Every | Some) and type(part) is kind and part.negated == negated
        flat.extend(cast(Every, part).parts if same else (part,))
    return flat[0] if len(flat) == 1 else kind(tuple(flat), negated)
