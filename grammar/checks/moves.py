"""Bounds on how tests and formulas change between two rows, as one column's value rises.

The bounds may be too wide, never too narrow. As in the search, each derived value is a subject of its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property, reduce
from typing import NamedTuple

from kb.grammar.checks.cases import Case, Possible
from kb.grammar.checks.extents import Extent, Extents
from kb.grammar.checks.formulas import (
    Domain,
    Formula,
    Need,
    Span,
    allows_value,
    narrowed,
    opposite,
)
from kb.grammar.expressions import (
    PARTS,
    SHIFTS,
    SPANS,
    Arithmetic,
    Call,
    Chance,
    Conditional,
    Constant,
    Expression,
    Name,
    Negative,
    conditionals,
    sources,
)
from kb.grammar.lowering import Every, Fuzzy, Neutral, Some, Test, Threshold, degree_at, is_crisp

Interval = tuple[float, float]
_NONE: Interval = 0.0, 0.0
_ROUNDING = 1e-12  # As a share of the terms of a sum, what may be lost in adding them.


class Trend(Flag):
    """What may happen to a value. It stays as it is if no flag is set.

    Arithmetic may leave it missing in just the first row, so that it `APPEARS`, or in just the second. With
    `LAPSES`, a decision that gives nothing may do either.
    """

    STAYS = 0
    RISES = auto()
    FALLS = auto()
    APPEARS = auto()
    VANISHES = auto()
    LAPSES = auto()
    EITHER = RISES | FALLS
    FLICKERS = APPEARS | VANISHES

    @staticmethod
    def of(change: Interval, slack: float = 0.0) -> Trend:
        rises = Trend.RISES if change[1] > slack else Trend.STAYS
        return rises | Trend.FALLS if change[0] < -slack else rises

    @property
    def signs(self) -> Interval:
        return -float(Trend.FALLS in self), float(Trend.RISES in self)

    def times(self, factor: Interval) -> Trend:
        return Trend.of(product(self.signs, factor))


ANYTHING = Trend.EITHER | Trend.FLICKERS


class Degrees(NamedTuple):
    """A degree or a truth value in each row, and the second less the first."""

    before: Interval
    after: Interval
    change: Interval = _NONE

    @property
    def both(self) -> Interval:
        return hull([self.before, self.after])


@dataclass(frozen=True)
class Movement:
    """A set of pairs of rows. `trends` has the subjects, and the chances, that can differ between the two.

    A decision that `stops` for a result which lapses decides a row without it only where any value would do.
    So for such a decision, a lapse is no change.
    """

    possible: Possible
    trends: Mapping[Hashable, Trend]
    before: Case
    after: Case
    stops: bool = False

    def domains(self, subject: Hashable) -> tuple[Domain, Domain]:
        whole = self.possible.domains.get(subject) or Span(subject, -math.inf, math.inf)
        return self.before.get(subject, whole), self.after.get(subject, whole)

    def places(self, domain: Domain) -> Interval:
        """The least and greatest value. For categories, these are places in the declared order."""
        if isinstance(domain, Span):
            return domain.low, domain.high
        names = self.possible.categories(domain.subject)
        places = [place for place, name in enumerate(names) if (name in domain.values) != domain.outside]
        return (places[0], places[-1]) if places else (math.inf, -math.inf)

    def blanks(self, subject: Hashable) -> Trend:
        """The ways that matter in which the subject may be missing in just one of the rows."""
        trend = self.trends.get(subject, Trend.STAYS)
        return Trend.FLICKERS if Trend.LAPSES in trend and not self.stops else trend & Trend.FLICKERS

    def split(self, test: Domain, is_after: bool) -> Iterator[Movement]:
        """The pairs in which the test is true of one of the rows, and those in which it is not."""
        subject, (old, new) = test.subject, self.domains(test.subject)
        for side in (*_others(test), test):
            before = old if is_after and subject in self.trends else self._narrowed(old, side)
            after = self._narrowed(new, side) if is_after or subject not in self.trends else new
            if not self.blanks(subject):
                missing, has_value = before.missing and after.missing, all(map(allows_value, (before, after)))
                blank = self.possible.formulas.missing(subject)
                before, after = (
                    (each if has_value else blank)._replace(missing=missing) for each in (before, after)
                )
            if _is_possible(narrowed(before, after)) or self._can_pass(before, after):
                yield replace(
                    self, before=self.before | {subject: before}, after=self.after | {subject: after}
                )

    def _narrowed(self, known: Domain, test: Domain) -> Domain:
        return self.possible.tightened(narrowed(known, test))

    def _can_pass(self, start: Domain, end: Domain) -> bool:
        """Whether the subject can go from a value in one domain to another value in the other."""
        has_start, has_end = allows_value(start), allows_value(end)
        if start.missing and has_end and Trend.APPEARS in self.blanks(start.subject):
            return True
        if has_start and end.missing and Trend.VANISHES in self.blanks(start.subject):
            return True
        if not (has_start and has_end):
            return False
        trend = self.trends.get(start.subject, Trend.STAYS)
        (least, most), (low, high) = self.places(start), self.places(end)
        return (Trend.RISES in trend and least < high) or (Trend.FALLS in trend and most > low)

    def truth(self, formula: Formula) -> Degrees:
        if isinstance(formula, Need):
            befores, afters, changes = _columns(map(self.truth, formula.parts))
            before, after = (
                (float(low >= formula.needed), float(high >= formula.needed))
                for low, high in (total(befores), total(afters))
            )
            return _bounded(before, after, hull([_NONE, *changes]))
        old, new = self.domains(formula.subject)
        inside = self._narrowed(old, formula)
        before = float(inside == old), float(_is_possible(inside))
        if formula.subject not in self.trends:
            return Degrees(before, before)
        now_inside, others = self._narrowed(new, formula), _others(formula)
        leaves = any(self._can_pass(inside, self._narrowed(new, each)) for each in others)
        enters = any(self._can_pass(self._narrowed(old, each), now_inside) for each in others)
        after = float(now_inside == new), float(_is_possible(now_inside))
        return _bounded(before, after, (-float(leaves), float(enters)))

    def degree(self, test: Test) -> Degrees:
        formulas = self.possible.formulas
        if is_crisp(test):
            return self.truth(formulas(test, False))
        if isinstance(test, Threshold):
            return self._soft(*(formulas.with_subject(test) if test.sides else (test.attribute, test)))
        if isinstance(test, Fuzzy):
            return self._soft(test.term.attribute, test)
        if isinstance(test, Neutral):
            share = test.degree, test.degree
            blank = _both(self.truth(formulas.missing(test.attribute)), Degrees(share, share))
            return _greater(self.degree(test.test), blank)
        if isinstance(test, Every | Some):
            # A negated `and` or `or` is worked out as the plain one, on the opposite degrees.
            turn = _complement if test.negated else _unchanged
            joined = _both if isinstance(test, Every) != test.negated else _greater
            return turn(reduce(joined, (turn(self.degree(part)) for part in test.parts)))
        moves = any(subject in self.trends for subject in self.possible.subjects(test))
        return Degrees((0.0, 1.0), (0.0, 1.0), (-1.0, 1.0) if moves else _NONE)

    def _soft(self, subject: Hashable, test: Threshold | Fuzzy) -> Degrees:
        def degrees(low: float, high: float) -> list[float]:
            bends = [value for value, _ in test.term.points] if isinstance(test, Fuzzy) else []
            values = [low, *(value for value in bends if low < value < high), high] if low <= high else []
            return [degree_at(test, value) for value in values]

        old, new = self.domains(subject)
        start, end = self.places(old), self.places(new)
        before, after = (
            (min(each, default=0.0), max(each, default=0.0))
            for each in (degrees(*self.places(own)) + ([0.0] if own.missing else []) for own in (old, new))
        )
        if subject not in self.trends:
            return Degrees(before, after)
        if self.blanks(subject) and (old.missing or new.missing):
            return _bounded(before, after, (-1.0, 1.0))
        path = degrees(*hull([start, end]))
        slope = hull([_NONE, *((b - a, b - a) for a, b in zip(path, path[1:], strict=False))])
        signs = self.trends[subject].times(slope).signs
        # A ramp on a date climbs in steps, so its pace cannot be set against that of another.
        is_stepped = isinstance(test, Threshold) and test.precision and before != after
        return Degrees(before, after, signs) if is_stepped else _bounded(before, after, signs)

    @cached_property
    def _extents(self) -> tuple[Extents, Extents]:
        before, after = (
            self.possible.formulas.extents.within(
                {
                    name: Extent(each.low, each.high)
                    for name, each in case.items()
                    if isinstance(name, str) and isinstance(each, Span) and allows_value(each)
                }
            )
            for case in (self.before, self.after)
        )
        return before, after

    def extents(self, expression: Expression) -> Degrees:
        before, after = (extents(expression)[:2] for extents in self._extents)
        return Degrees(before, after)

    def trend(self, expression: Expression) -> Trend:
        """That of an expression's value, with the ways in which it can go missing."""
        trend = Trend.STAYS
        for source in sources(expression):
            trend |= self._source_trend(source)
        if not trend:
            return trend
        return trend & ~Trend.EITHER | self.between(expression, expression) | self._failures(expression)

    def _failures(self, expression: Expression) -> Trend:
        """How the expression's own operations, such as a division by 0, can fail in just one row."""
        if any(self._source_trend(source) for each in conditionals(expression) for source in sources(each)):
            return (
                Trend.FLICKERS if any(extents(expression).fails for extents in self._extents) else Trend.STAYS
            )
        if not isinstance(expression, Arithmetic | Call | Negative) or not any(
            extents(expression).fails for extents in self._extents
        ):
            return Trend.STAYS
        operands = (expression.operand,) if isinstance(expression, Negative) else expression.operands
        found = reduce(Trend.__or__, map(self._failures, operands))
        for place, operand in enumerate(operands):
            (low, high), trend = self.extents(operand).both, self.between(operand, operand)
            match expression:
                case Call("sqrt" | "ln") if low <= 0:
                    found |= _leaving_zero(trend)
                case Arithmetic(signs) if place and signs[place - 1] == "/" and low <= 0 <= high:
                    found |= _leaving_zero(trend.times((low, high)))
                case Arithmetic(("^", *_)) | Call("mod") if trend:
                    found |= Trend.FLICKERS
        return found

    def between(self, old: Expression, new: Expression) -> Trend:
        """From the value of one expression in the first row to that of another in the second."""
        was, now, changes = self._terms(old), self._terms(new), []
        for term in was | now:
            first, second, (before, after, _) = was.get(term, 0.0), now.get(term, 0.0), self.extents(term)
            own = product(self._term_trend(term).signs, (0.0, math.inf))
            together = total([scaled(before, second - first), scaled(own, second)])
            apart = total([scaled(after, second), scaled(before, -first)])
            changes.append((max(together[0], apart[0]), min(together[1], apart[1])))
        return trend_of_sum(changes)

    def _terms(self, expression: Expression) -> dict[Expression, float]:
        """The expression as a sum of multiples of terms that are no sums."""
        parts: Iterable[tuple[Expression, float]]
        match expression:
            case Constant(value):
                return {Constant(1.0): value}
            case Negative(operand):
                parts = [(operand, -1.0)]
            case Arithmetic(signs, operands) if signs[0] in "+-":
                parts = zip(operands, (-1.0 if sign == "-" else 1.0 for sign in ("+", *signs)), strict=True)
            case Arithmetic(("*",), (Constant(factor), other) | (other, Constant(factor))):
                parts = [(other, factor)]
            case Arithmetic(("/",), (other, Constant(divisor))) if divisor:
                parts = [(other, 1 / divisor)]
            case _:
                return {expression: 1.0}
        terms: dict[Expression, float] = defaultdict(float)
        for part, factor in parts:
            for term, own in self._terms(part).items():
                terms[term] += own * factor
        return terms

    def _source_trend(self, source: Name | Chance) -> Trend:
        return self.trends.get(source.name if isinstance(source, Name) else source, Trend.STAYS)

    def _term_trend(self, term: Expression) -> Trend:
        if isinstance(term, Name | Chance):
            return self._source_trend(term)
        if isinstance(term, Conditional):
            switches = any(map(self._source_trend, term.reads))
            branches = (self.between(each, each) for each in (term.chosen, term.other))
            return Trend.EITHER if switches else reduce(Trend.__or__, branches)
        if not isinstance(term, Arithmetic | Call) or not any(map(self._source_trend, sources(term))):
            return Trend.STAYS
        trends = [self.between(each, each) for each in term.operands]
        sizes = [self.extents(each).both for each in term.operands]
        if isinstance(term, Call):
            return _trend_of_call(term.function, trends, sizes[0])
        if term.operators[0] == "^":
            return _trend_of_power(trends, sizes)
        trend, size = trends[0], sizes[0]
        for sign, own, other in zip(term.operators, trends[1:], sizes[1:], strict=True):
            if sign == "/":
                own = Trend.EITHER if own and other[0] < 0 < other[1] else own.times((-1, -1))
            trend, size = trend.times(other) | own.times(size), product(size, Trend.of(other).signs)
        return trend


def _leaving_zero(distance: Trend) -> Trend:
    """What happens to a result that needs an operand to be clear of 0, given how far from 0 that moves."""
    appears = Trend.APPEARS if Trend.RISES in distance else Trend.STAYS
    return appears | Trend.VANISHES if Trend.FALLS in distance else appears


def _trend_of_call(function: str, trends: list[Trend], size: Interval) -> Trend:
    if function in SPANS:
        return trends[0].times((-1, -1)) | trends[1]
    if function in SHIFTS:
        return trends[0] | (trends[1] if function[0] == "+" else trends[1].times((-1, -1)))
    if function == "mod":
        return (trends[0] | trends[1]).times((-1, 1))
    if function in PARTS and function != "year":
        return trends[0].times((-1, 1))
    return trends[0].times(size) if function == "abs" else reduce(Trend.__or__, trends)


def _trend_of_power(trends: list[Trend], sizes: list[Interval]) -> Trend:
    base, exponent = sizes[:2]
    if len(sizes) == 2 and base[0] >= 0:
        return trends[0].times(exponent) | trends[1].times((base[0] - 1, base[1] - 1))
    if len(sizes) == 2 and exponent[0] == exponent[1] > 0:
        return trends[0] if exponent[0] % 2 else trends[0].times(base)
    return Trend.EITHER


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def total(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(_NONE, *intervals, strict=True)
    low, high = sum(lows), sum(highs)
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def product(left: Interval, right: Interval) -> Interval:
    corners = [one * other if one and other else 0.0 for one in left for other in right]
    return min(corners), max(corners)


def scaled(interval: Interval, factor: float) -> Interval:
    return product(interval, (factor, factor))


def trend_of_sum(changes: list[Interval]) -> Trend:
    size = sum(abs(end) for each in changes for end in each if math.isfinite(end))
    return Trend.of(total(changes), _ROUNDING * size)


def _is_possible(domain: Domain) -> bool:
    return domain.missing or allows_value(domain)


def _others(test: Domain) -> list[Domain]:
    """Domains that together have the values which this one lacks."""
    other = opposite(test)
    return (
        [each for each in other.parts if not isinstance(each, Need)] if isinstance(other, Need) else [other]
    )


def _columns(shifts: Iterable[Degrees]) -> tuple[list[Interval], ...]:
    own = list(shifts)
    return [each.before for each in own], [each.after for each in own], [each.change for each in own]


def _bounded(before: Interval, after: Interval, change: Interval) -> Degrees:
    """The change can be no more than the two rows' values allow."""
    return Degrees(
        before, after, (max(change[0], after[0] - before[1]), min(change[1], after[1] - before[0]))
    )


def _unchanged(shift: Degrees) -> Degrees:
    return shift


def _complement(shift: Degrees) -> Degrees:
    before, after = ((1 - high, 1 - low) for low, high in shift[:2])
    return Degrees(before, after, scaled(shift.change, -1))


def _both(left: Degrees, right: Degrees) -> Degrees:
    change = total([product(left.change, right.both), product(right.change, left.both)])
    return Degrees(product(left.before, right.before), product(left.after, right.after), change)


def _greater(left: Degrees, right: Degrees) -> Degrees:
    if left.both[0] >= right.both[1] or right.both[0] >= left.both[1]:
        return max(left, right, key=lambda each: each.both)
    before, after = ((max(a[0], b[0]), max(a[1], b[1])) for a, b in zip(left[:2], right[:2], strict=True))
    return Degrees(before, after, hull([left.change, right.change]))
