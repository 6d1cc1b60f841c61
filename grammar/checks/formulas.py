"""Two-valued formulas over the values of attributes, for the search."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple, cast

from kb.grammar import lowering
from kb.grammar.conditions import Order
from kb.grammar.lowering import Test, attributes_of
from kb.grammar.model import DECIMALS, RuleSet, Term
from kb.grammar.times import DAY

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
TRUE, FALSE = Need(0, ()), Need(1, ())


def every(*parts: Formula) -> Need:
    return Need(len(parts), parts)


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
    sides = [_side(subject, "<", low)] * (low > -math.inf) + [_side(subject, ">", high)] * (high < math.inf)
    spans = [side._replace(missing=not missing) for side in sides]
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

    A measure is treated as independent of its attributes, so a formula may look satisfiable when it is not,
    but never the reverse. With `blank_measures`, measures have the value that a row of missing values gives
    them.
    """

    def __init__(self, rules: RuleSet, blank_measures: bool = False) -> None:
        self._attributes = rules.attribute_by_name
        self._blank_measures = blank_measures
        self.measured_attributes: set[str] = set()

    def __call__(self, test: Test, graded: bool) -> Formula:
        if isinstance(test, lowering.Threshold):
            if not (graded and test.width):
                return _side(test.attribute, test.operator, test.value)
            return _ramp(test)
        if isinstance(test, lowering.Neutral):
            own = self(test.test, graded)
            return Need(1, (own, self.missing(test.attribute))) if graded else own
        if isinstance(test, lowering.Member):
            return Among(test.attribute, frozenset(test.values), test.negated)
        if isinstance(test, lowering.Containing):
            return Span((test.attribute, test.place, test.text), not test.negated, not test.negated)
        if isinstance(test, lowering.Paired):
            is_equal = test.operator == "="
            if is_equal or test.operator == "!=":
                return Span((test.left, "=", test.right), is_equal, is_equal)
            return _side((test.left, "-", test.right), cast(Order, test.operator), 0)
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
            subject = test.measure, test.centre, stand_ins
            span = _reaching(subject, test.operator, test.value, test.width * graded)
            return self._measure(test.measure, span, test, sum(part for _, part in stand_ins))
        operator, level = _level(test.negated, graded)
        rank = self._measure("rank", _side(("rank", test.concepts), operator, level), test)
        gate = self(test.gate, False)
        return Need(1, (rank, opposite(gate))) if test.negated else every(rank, gate)

    def missing(self, name: str) -> Domain:
        is_category = self._attributes[name].kind == "category"
        return Among(name, frozenset(), False, True) if is_category else _no_number(name, True)

    def _measure(self, measure: str, span: Span, test: Test, stand_in: float = 0.0) -> Formula:
        least, greatest, blank = _MEASURES[measure]
        if self._blank_measures:
            self.measured_attributes.update(attributes_of([test]))
            return TRUE if span.low <= round(blank + stand_in, DECIMALS) <= span.high else FALSE
        return FALSE if span.low > greatest or span.high < least else span


def _no_number(subject: Hashable, missing: bool) -> Span:
    return Span(subject, math.inf, -math.inf, missing)


def _side(subject: Hashable, operator: Order, value: float) -> Span:
    if operator[0] == ">":
        return Span(subject, value if operator == ">=" else math.nextafter(value, math.inf), math.inf)
    return Span(subject, -math.inf, value if operator == "<=" else math.nextafter(value, -math.inf))


def _reaching(subject: Hashable, operator: Order, value: float, width: float) -> Span:
    if not width:
        return _side(subject, operator, value)
    return _short_of(subject, operator, value - width if operator[0] == ">" else value + width, value)


def _short_of(subject: Hashable, operator: Order, foot: float, centre: float) -> Span:
    """The side of a ramp's foot where its centre lies. A ramp too narrow for floats is a single value."""
    if operator[0] == ">":
        return _side(subject, ">" if foot < centre else ">=", foot)
    return _side(subject, "<" if foot > centre else "<=", foot)


def ramp_ends(test: lowering.Threshold) -> tuple[float, float]:
    """The lower and upper end of a soft test's ramp, free of the rounding errors in its centre and width."""
    decimals = DECIMALS - math.floor(math.log10(test.width))
    low, high = (
        test.value if abs(end - test.value) < 10.0**-DECIMALS * test.width else round(end, decimals)
        for end in (test.centre - test.width, test.centre + test.width)
    )
    return low, high


def _ramp(test: lowering.Threshold) -> Span:
    """Where a soft test's degree is above 0."""
    rises = test.operator[0] == ">"
    foot = ramp_ends(test)[not rises]
    if not test.precision or not math.isfinite(foot * DAY):
        return _short_of(test.attribute, test.operator, foot, test.centre)
    # A date or time is rounded down first, so the degree changes only at whole units.
    units = round(foot * DAY, 3) / test.precision
    edge = (math.floor(units) + 1 if rises else math.ceil(units)) * test.precision / DAY
    return _side(test.attribute, ">=" if rises else "<", edge)


def _level(negated: bool, graded: bool) -> tuple[Order, float]:
    """How a term's or rank's own degree must compare for the test to count."""
    if graded:
        return ("<", 1.0) if negated else (">", 0.0)
    return ("<", 0.5) if negated else (">=", 0.5)


def _term(term: Term, negated: bool, graded: bool) -> Formula:
    operator, level = _level(negated, graded)
    allowed = _side(None, operator, level)
    points = [(-math.inf, term.points[0][1]), *term.points, (math.inf, term.points[-1][1])]
    spans = []
    for (start, first), (end, last) in pairwise(points):
        starts, ends = (allowed.low <= degree <= allowed.high for degree in (first, last))
        span: Domain = Span(term.attribute, start, end)
        if starts != ends:
            crossing = end if last == level else start + (level - first) / (last - first) * (end - start)
            side: Order = ("<=" if starts else ">=") if operator == ">=" else ("<" if starts else ">")
            span = narrowed(span, _side(term.attribute, side, crossing))
        if starts or ends:
            spans.append(span)
    return Need(1, tuple(spans))
