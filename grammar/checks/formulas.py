"""Two-valued formulas over the values of attributes, for the search."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeGuard, cast

from kb.grammar import lowering
from kb.grammar.bands import ramp_ends
from kb.grammar.checks.extents import Extents
from kb.grammar.conditions import Order, Value, bounds_named, values_named
from kb.grammar.expressions import Expression, Name, sources
from kb.grammar.lowering import MIRRORED, Test, attributes_of
from kb.grammar.model import DECIMALS, RuleSet, Term
from kb.grammar.phrases import print_expression
from kb.grammar.times import DAY
from kb.grammar.words import fold, text_between

# Each measure's least and greatest value, and its value when all its attributes are missing.
_MEASURES = {"similarity": (0.0, 1.0, 0.0), "distance": (0.0, 3.0, 3.0), "rank": (0.0, 1.0, 0.0)}


class Span(NamedTuple):
    """True where a number or measure lies in the closed interval or, if `missing` is set, is missing."""

    subject: Hashable
    low: float
    high: float
    missing: bool = False


class Among(NamedTuple):
    """True where a category is in `values` (or not, if `outside`) or, if `missing` is set, is missing."""

    subject: Hashable
    values: frozenset[str]
    outside: bool
    missing: bool = False


class Need(NamedTuple):
    """At least `needed` of the parts are true."""

    needed: int
    parts: tuple[Formula, ...]


Domain = Span | Among
Formula = Span | Among | Need
_Flagged = lowering.TextTest | lowering.Paired | lowering.Member
TRUE, FALSE = Need(0, ()), Need(1, ())


def is_text_order(test: Test) -> TypeGuard[lowering.TextTest]:
    return isinstance(test, lowering.TextTest) and test.is_order


def every(*parts: Formula) -> Need:
    return Need(len(parts), parts)


def exactly(subject: Hashable, value: Value) -> Domain:
    if isinstance(value, str):
        return Among(subject, frozenset([value]), False)
    return Span(subject, value, value)


def allows_value(domain: Domain) -> bool:
    return domain.low <= domain.high if isinstance(domain, Span) else domain.outside or bool(domain.values)


def narrowed(first: Domain, second: Domain) -> Domain:
    """What both domains of one subject allow."""
    missing = first.missing and second.missing
    if isinstance(first, Span):
        assert isinstance(second, Span)
        low, high = max(first.low, second.low), min(first.high, second.high)
        return Span(first.subject, *((low, high) if low <= high else (math.inf, -math.inf)), missing)
    assert isinstance(second, Among)
    if first.outside and second.outside:
        return Among(first.subject, first.values | second.values, True, missing)
    inside, other = (second, first) if first.outside else (first, second)
    values = inside.values - other.values if other.outside else inside.values & other.values
    return Among(first.subject, values, False, missing)


def opposite(formula: Formula) -> Formula:
    if isinstance(formula, Need):
        return Need(len(formula.parts) - formula.needed + 1, tuple(map(opposite, formula.parts)))
    if isinstance(formula, Among):
        return Among(formula.subject, formula.values, not formula.outside, not formula.missing)
    subject, low, high, missing = formula
    if low > high:
        return Span(subject, -math.inf, math.inf, not missing)
    sides = [side(subject, "<", low)] if low > -math.inf else []
    if high < math.inf:
        sides.append(side(subject, ">", high))
    spans = [each._replace(missing=not missing) for each in sides]
    return (
        Need(1, tuple(spans)) if len(spans) > 1 else spans[0] if spans else _no_number(subject, not missing)
    )


def domains_in(formula: Formula) -> Iterator[Domain]:
    if isinstance(formula, Need):
        for part in formula.parts:
            yield from domains_in(part)
    else:
        yield formula


def required_subjects(formula: Formula) -> frozenset[Hashable]:
    """Subjects that cannot be missing where the formula is true."""
    if not isinstance(formula, Need):
        return frozenset(() if formula.missing else (formula.subject,))
    parts = formula.parts if formula.needed == len(formula.parts) else ()
    return frozenset().union(*map(required_subjects, parts))


class Formulas:
    """Translates a test into a formula that is true where it holds or, if `graded`, has a degree above 0.

    A measure, a `let`, an expression, a text test and another decision are each a subject of their own, so a
    formula may look satisfiable when it is not, but never the reverse.

    Subjects that are not columns are recorded as they are met. Each of `computed` is one expression, or the
    difference of two. Each of `flags` is 1 where its test holds and 0 elsewhere, except that for two ordered
    columns it is the difference between the places of their categories.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._attributes = rules, rules.attribute_by_name
        self._blank_measures = False
        self._lists_classes = {
            each.target.name: any(stage.traits.lists_classes for stage in each.stages)
            for each in (rules.deciders if rules.others else ())
        }
        self._texts: dict[str, frozenset[str]] = {}
        self.measured_attributes: set[str] = set()
        self.computed: dict[Hashable, tuple[Expression, ...]] = {}
        self.flags: dict[Hashable, _Flagged] = {}
        self._with_subjects: dict[lowering.Threshold, tuple[Hashable, lowering.Threshold]] = {}

    @cached_property
    def extents(self) -> Extents:
        return Extents(self._rules)

    def with_blank_measures(self) -> Formulas:
        """A copy in which measures have the value that a row of missing values gives them."""
        other = copy(self)
        other._blank_measures, other.measured_attributes = True, set()
        return other

    def __call__(self, test: Test, graded: bool) -> Formula:
        if isinstance(test, lowering.Threshold):
            subject, test = self.with_subject(test) if test.sides else (test.attribute, test)
            if not (graded and test.width):
                return side(subject, test.operator, test.value)
            return _ramp(subject, test)
        if isinstance(test, lowering.Neutral):
            own = self(test.test, graded)
            return Need(1, (own, self.missing(test.attribute))) if graded else own
        if isinstance(test, lowering.Member):
            if self._lists_classes.get(test.attribute):
                return self._listed(test)
            return Among(test.attribute, frozenset(test.values), test.negated)
        if isinstance(test, lowering.TextTest):
            return self._containing(test)
        if isinstance(test, lowering.Paired):
            return self._paired(test)
        if isinstance(test, lowering.Every | lowering.Some):
            parts = tuple([self(part, graded) for part in test.parts])
            return Need(len(parts) if isinstance(test, lowering.Every) else 1, parts)
        if isinstance(test, lowering.Count):
            return Need(test.needed, tuple(self(part, False) for part in test.parts))
        if isinstance(test, lowering.Missing):
            return opposite(self.missing(test.attribute)) if test.negated else self.missing(test.attribute)
        if isinstance(test, lowering.Fuzzy):
            return _term(test.term, test.negated, graded)
        if isinstance(test, lowering.Measured):
            stand_ins = test.stand_ins * graded
            span = _reaching(
                (test.measure, test.centre, stand_ins), test.operator, test.value, test.width * graded
            )
            return self._measure(test.measure, span, test, sum(part for _, part in stand_ins))
        operator, level = _level(test.negated, graded)
        rank = self._measure("rank", side(("rank", test.concepts), operator, level), test)
        gate = self(test.gate, False)
        return Need(1, (rank, opposite(gate))) if test.negated else every(rank, gate)

    def missing(self, subject: Hashable) -> Domain:
        attribute = self._attributes.get(subject) if isinstance(subject, str) else None
        is_category = attribute and attribute.kind == "category"
        return Among(subject, frozenset(), False, True) if is_category else _no_number(subject, True)

    def texts(self, name: str) -> frozenset[str]:
        """For text that is compared by its order: the values that the rules name, and one from each gap."""
        if name not in self._texts:
            named = self.named_texts(name)
            keys = sorted(set(map(fold, named)))
            between = map(text_between, [None, *keys], [*keys, None])
            self._texts[name] = named.union(filter(None, between))
        return self._texts[name]

    def named_texts(self, name: str) -> frozenset[str]:
        own = (each for each in self._rules.written_tests if getattr(each, "attribute", None) == name)
        return frozenset(str(value) for each in own for value in (*values_named(each), *bounds_named(each)))

    def stand_ins(self, name: str) -> frozenset[str]:
        """Those of the `texts` that each stand for many."""
        return self._texts[name] - self.named_texts(name) if name in self._texts else frozenset()

    def is_closed(self, name: str) -> bool:
        """Whether the column's declared categories are all that it can have."""
        return name in self._lists_classes or self._attributes[name].unlisted != "allowed"

    def on_its_subject(self, test: lowering.Fuzzy | lowering.Threshold) -> tuple[Hashable, lowering.Test]:
        """What a test on one number is about, and the test in terms of that."""
        if isinstance(test, lowering.Fuzzy):
            return test.term.attribute, test
        return self.with_subject(test) if test.sides else (test.attribute, test)

    def with_subject(self, test: lowering.Threshold) -> tuple[Hashable, lowering.Threshold]:
        """Gives `a > b` and `b < a` one subject, and takes a side that never varies as a plain number."""
        if test not in self._with_subjects:
            self._with_subjects[test] = self._find_subject(test)
        return self._with_subjects[test]

    def _find_subject(self, test: lowering.Threshold) -> tuple[Hashable, lowering.Threshold]:
        own = tuple(
            sorted(test.sides, key=lambda each: (self._fixed(each) is not None, print_expression(each)))
        )
        if own != test.sides:
            test = replace(test, operator=MIRRORED[test.operator], value=-test.value, centre=-test.centre)
        if len(own) == 2 and not (test.width or test.value) and (value := self._fixed(own[1])) is not None:
            own, test = own[:1], replace(test, value=value)
        if len(own) == 1 and isinstance(own[0], Name):
            return own[0].name, test
        subject = "value", *map(print_expression, own)
        self.computed[subject] = own
        return subject, test

    def _fixed(self, expression: Expression) -> float | None:
        if not all(each.name in self.extents.fixed for each in sources(expression)):
            return None
        low, high, _, fails, overflows = self.extents(expression)
        return low if low == high and not (fails or overflows) else None

    def _flag(self, test: _Flagged, truth: bool) -> Span:
        self.flags[test] = test
        return Span(test, truth, truth)

    def _listed(self, test: lowering.Member) -> Formula:
        """An `all` stage gives several classes, so each has a subject of its own."""
        each = [
            self._flag(lowering.Member(test.attribute, (name,)), not test.negated) for name in test.values
        ]
        return every(opposite(self.missing(test.attribute)), *each) if test.negated else Need(1, tuple(each))

    def _containing(self, test: lowering.TextTest) -> Formula:
        if test.is_order:
            return Among(test.attribute, frozenset(filter(test.accepts, self.texts(test.attribute))), False)
        if not self.is_closed(test.attribute):
            return self._flag(replace(test, negated=False), not test.negated)
        accepted = filter(test.accepts, self._attributes[test.attribute].categories)
        return self(lowering.Member(test.attribute, tuple(accepted)), False)

    def _paired(self, test: lowering.Paired) -> Formula:
        left, right = self._attributes[test.left], self._attributes[test.right]
        is_equality = test.operator in ("=", "!=")
        are_decided = test.left in self._lists_classes and test.right in self._lists_classes
        if test.left > test.right and (
            left.categories == right.categories or (is_equality and not are_decided)
        ):
            test = lowering.Paired(test.right, MIRRORED.get(test.operator, test.operator), test.left)
        if is_equality:
            return self._flag(replace(test, operator="="), test.operator == "=")
        return side(self._flag(replace(test, operator=">"), True).subject, cast(Order, test.operator), 0)

    def _measure(self, measure: str, span: Span, test: Test, stand_in: float = 0.0) -> Formula:
        least, greatest, blank = _MEASURES[measure]
        if self._blank_measures:
            self.measured_attributes.update(attributes_of([test]))
            return TRUE if span.low <= round(blank + stand_in, DECIMALS) <= span.high else FALSE
        return FALSE if span.low > greatest or span.high < least else span


def _no_number(subject: Hashable, missing: bool) -> Span:
    return Span(subject, math.inf, -math.inf, missing)


def side(subject: Hashable, operator: Order, value: float) -> Span:
    """The span in which `subject operator value` is true."""
    if operator[0] == ">":
        return Span(subject, value if operator == ">=" else math.nextafter(value, math.inf), math.inf)
    return Span(subject, -math.inf, value if operator == "<=" else math.nextafter(value, -math.inf))


def _reaching(subject: Hashable, operator: Order, value: float, width: float) -> Span:
    if not width:
        return side(subject, operator, value)
    return _beyond_foot(subject, operator, value - width if operator[0] == ">" else value + width, value)


def _beyond_foot(subject: Hashable, operator: Order, foot: float, centre: float) -> Span:
    """The values beyond a ramp's foot, towards its centre. If the two coincide, the foot is included."""
    if operator[0] == ">":
        return side(subject, ">" if foot < centre else ">=", foot)
    return side(subject, "<" if foot > centre else "<=", foot)


def _ramp(subject: Hashable, test: lowering.Threshold) -> Span:
    """Where a soft test's degree is above 0."""
    rises = test.operator[0] == ">"
    foot = ramp_ends(test)[not rises]
    if not test.precision or not math.isfinite(foot * DAY):
        return _beyond_foot(subject, test.operator, foot, test.centre)
    # A date or time is rounded down first, so the degree changes only at whole units.
    units = round(foot * DAY, 3) / test.precision
    edge = (math.floor(units) + 1 if rises else math.ceil(units)) * test.precision / DAY
    return side(subject, ">=" if rises else "<", edge)


def _level(negated: bool, graded: bool) -> tuple[Order, float]:
    """How a term's or rank's own degree must compare for the test to count."""
    if graded:
        return ("<", 1.0) if negated else (">", 0.0)
    return ("<", 0.5) if negated else (">=", 0.5)


def _term(term: Term, negated: bool, graded: bool) -> Formula:
    operator, level = _level(negated, graded)
    allowed = side(None, operator, level)
    points = [(-math.inf, term.points[0][1]), *term.points, (math.inf, term.points[-1][1])]
    spans = []
    for (start, first), (end, last) in pairwise(points):
        starts, ends = (allowed.low <= degree <= allowed.high for degree in (first, last))
        span: Domain = Span(term.attribute, start, end)
        if starts != ends:
            crossing = end if last == level else start + (level - first) / (last - first) * (end - start)
            order: Order = ("<=" if starts else ">=") if operator == ">=" else ("<" if starts else ">")
            span = narrowed(span, side(term.attribute, order, crossing))
        if starts or ends:
            spans.append(span)
    return Need(1, tuple(spans))
