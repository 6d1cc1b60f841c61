"""Proves that a decision's result cannot move one way between two rows, or narrows down where it might.

A row leaves a decision by the first exit that takes it: a rule of a `first` stage, a whole stage of another
policy, a `choose` line, or `otherwise`. So a result can change only within an exit, or because an exit takes
just one of the two rows. Where the bounds leave that open, the pairs are split by a test, and tried again.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, cast

from kb.grammar.bands import turning_points
from kb.grammar.checks.cases import CaseSearch, OutOfSteps, Possible
from kb.grammar.checks.extents import or_infinite
from kb.grammar.checks.formulas import Among, Domain, Formula, Need, Span, domains_in, exactly
from kb.grammar.checks.moves import Degrees, Interval, Movement, Trend, hull, scaled, total, trend_of_sum
from kb.grammar.expressions import Constant, Expression
from kb.grammar.lowering import Fuzzy, Test, Threshold, split_gap
from kb.grammar.meaning import single_tests
from kb.grammar.model import DECIMALS, Choice, Decider, Otherwise, Rule, Stage, starts_from_zero

_STEPS_FOR_A_RULE, _STEPS_FOR_A_DEGREE = 8, 32
_SURELY = Degrees((1.0, 1.0), (1.0, 1.0))
_Result = Interval | Expression
"""A range of amounts or of places among the classes, or the formula for an amount."""


class _Exit(NamedTuple):
    """`own` is how its result may change where it takes both rows. `tests` are those that it rests on."""

    takes: Degrees
    before: _Result
    after: _Result
    own: Trend = Trend.STAYS
    tests: Sequence[Test] = ()


class Monotony:
    """One decision. A result rises towards the later classes, and so it does if only its chances do."""

    def __init__(self, decider: Decider, search: CaseSearch) -> None:
        self._decider, self._search, self._possible = decider, search, search.possible
        self._tests = search.possible.tests
        self._places = {name: place for place, name in enumerate(decider.target.classes or [""])}
        self._steps = sum(
            len(stage.rules) * (_STEPS_FOR_A_DEGREE if stage.traits.graded else _STEPS_FOR_A_RULE)
            for stage in decider.stages
        )

    def suspects(self, start: Movement, trend: Trend) -> Iterator[Movement]:
        """Sets of pairs in which the result may have this trend. If there are none, it never has."""
        waiting = [start]
        while waiting:
            move = waiting.pop()
            try:
                if move is not start:
                    self._search.spend(self._steps)
                if (tests := self._unproved_tests(move, trend)) is None:
                    continue
                if cut := next((each for test in tests for each in _open_parts(test, move)), None):
                    waiting += move.split(*cut)
                else:
                    yield move
            except OutOfSteps:
                yield move
                return

    def _unproved_tests(self, move: Movement, trend: Trend) -> Iterator[Test] | None:
        """The tests on which it depends whether the result has the trend, or None if it cannot have."""
        above: list[Test] = []
        gained: dict[_Result, _Exit] = {}
        lost: dict[_Result, _Exit] = {}
        first_arrives = second_arrives = True
        for each in self._exits(move):
            takes_first, takes_second = (
                first_arrives and each.takes.before[1],
                second_arrives and each.takes.after[1],
            )
            if takes_first and takes_second and trend in each.own:
                return chain((test for test in each.tests if self._moves(test, move)), above)
            self._search.steps -= (len(gained) + len(lost)) // _STEPS_FOR_A_RULE
            rivals = chain(
                ((each, other) for other in (gained.values() if takes_first else ())),
                ((other, each) for other in (lost.values() if takes_second else ())),
            )
            for first, second in rivals:
                if trend in self._between(first.before, second.after, move):
                    return chain(first.tests, second.tests, above)
            if takes_second and each.takes.change[1] > 0:
                gained.setdefault(each.after, each)
            if takes_first and each.takes.change[0] < 0:
                lost.setdefault(each.before, each)
            above += each.tests if takes_first or takes_second else ()
            first_arrives &= not each.takes.before[0]
            second_arrives &= not each.takes.after[0]
            if not (first_arrives or second_arrives):
                break
        return None

    def _between(self, old: _Result, new: _Result, move: Movement) -> Trend:
        if not isinstance(old, tuple) and not isinstance(new, tuple):
            self._search.spend(_STEPS_FOR_A_RULE)
            return move.between(old, new)
        before = old if isinstance(old, tuple) else move.extents(old).before
        after = new if isinstance(new, tuple) else move.extents(new).after
        return trend_of_sum([after, scaled(before, -1)])

    def _moves(self, test: Test, move: Movement) -> bool:
        return any(subject in move.trends for subject in self._possible.subjects(test))

    def _exits(self, move: Movement) -> Iterator[_Exit]:
        for stage in self._decider.stages:
            if stage.traits.in_order:
                for rule in stage.rules:
                    test = self._tests[rule.label]
                    takes = move.truth(self._possible.formulas(test, False))
                    if takes.both[1]:
                        yield self._stated(rule, takes, move)._replace(tests=[test])
            elif stage.traits.concludes == "points":
                yield from self._by_points(stage, move)
            elif stage.traits.concludes == "factor":
                yield self._by_factors(stage, move)
            else:
                yield self._by_contest(stage, move)
        if isinstance(last := self._decider.otherwise, Otherwise):
            yield self._stated(last, _SURELY, move)
        elif last:
            rules = [
                rule for stage in self._decider.stages if stage.name == last.stage for rule in stage.rules
            ]
            classes, tests = self._range(rules), [self._tests[rule.label] for rule in rules]
            moves = classes[0] < classes[1] and any(self._moves(test, move) for test in tests)
            yield _Exit(_SURELY, classes, classes, Trend.EITHER if moves else Trend.STAYS)

    def _stated(self, line: Rule | Otherwise, takes: Degrees, move: Movement) -> _Exit:
        amount = line.amount or Constant(self._places[line.conclusion])
        if isinstance(amount, Constant):
            return _Exit(takes, (amount.value, amount.value), (amount.value, amount.value))
        return _Exit(takes, amount, amount, move.trend(amount))

    def _range(self, rules: Sequence[Rule]) -> Interval:
        places = [self._places[rule.conclusion] for rule in rules]
        return min(places, default=math.inf), max(places, default=-math.inf)

    def _any_counts(self, stage: Stage, move: Movement) -> Degrees:
        if any(rule.condition is None for rule in stage.rules) or starts_from_zero(stage, self._decider):
            return _SURELY
        formulas = (
            self._possible.formulas(self._tests[rule.label], stage.traits.graded) for rule in stage.rules
        )
        return move.truth(Need(1, tuple(formulas)))

    def _by_contest(self, stage: Stage, move: Movement) -> _Exit:
        """A rule that gains can only draw the result towards its class, and one that loses, away from it."""
        tests, traits = [self._tests[rule.label] for rule in stage.rules], stage.traits
        shifts = [
            move.degree(test) if traits.graded else move.truth(self._possible.formulas(test, False))
            for test in tests
        ]
        counting = (
            [rule for rule, shift in zip(stage.rules, shifts, strict=True) if shift[row][1]] for row in (0, 1)
        )
        start = [Rule("", None, stage.around)] if stage.around else []
        before, after = (self._range(rules + start) for rules in counting)
        own = Trend.STAYS
        for rule, test, shift in zip(stage.rules, tests, shifts, strict=True):
            place = self._places[rule.conclusion]
            if rule.bound:
                own |= Trend.of(scaled(shift.change, 1 if rule.bound == "at least" else -1))
            elif traits.compares_gaps and split_gap(test) and self._moves(test, move):
                own |= Trend.EITHER
            else:
                own |= Trend.of((place - before[1], place - before[0])) if shift.change[1] > 0 else own
                own |= Trend.of((after[0] - place, after[1] - place)) if shift.change[0] < 0 else own
        own &= Trend.of((after[0] - before[1], after[1] - before[0]))
        return _Exit(
            _SURELY if traits.always_decides else self._any_counts(stage, move), before, after, own, tests
        )

    def _by_formulas(self, stage: Stage, move: Movement) -> _Exit:
        """A sum of points of which some are formulas moves one way if each of its terms does."""
        own, tests = Trend.STAYS, [self._tests[rule.label] for rule in stage.rules]
        for rule, test in zip(stage.rules, tests, strict=True):
            points, degree = rule.amount or Constant(rule.points or 0), move.degree(test)
            own |= Trend.of(degree.change).times(move.extents(points).both)
            own |= move.trend(points) if degree.both[1] else Trend.STAYS
        extent = self._possible.formulas.extents.of_stage(stage)[:2]
        return _Exit(self._any_counts(stage, move), extent, extent, own, tests)

    def _by_factors(self, stage: Stage, move: Movement) -> _Exit:
        """A product moves as the sum of its logarithms does. Formulas and zeros are followed one by one."""
        logarithms: dict[Test, list[float]] = defaultdict(lambda: [0.0])
        own, tests = Trend.STAYS, [self._tests[rule.label] for rule in stage.rules]
        for rule, test in zip(stage.rules, tests, strict=True):
            if rule.factor:
                logarithms[test][0] += math.log(rule.factor)
            elif rule.amount:
                degree, (low, high) = move.degree(test), move.extents(rule.amount).both
                own |= Trend.of(degree.change).times((low - 1, high - 1))
                own |= move.trend(rule.amount) if degree.both[1] else Trend.STAYS
        shifts = {test: move.degree(test) for test in logarithms}
        own |= self._trend_of_sums(logarithms, shifts, move)
        before = after = self._possible.formulas.extents.of_stage(stage)[:2]
        if all(rule.factor for rule in stage.rules):
            sums = (total(scaled(shifts[test][row], *logarithms[test]) for test in shifts) for row in (0, 1))
            before, after = ((or_infinite(math.exp, low), or_infinite(math.exp, high)) for low, high in sums)
        return _Exit(self._any_counts(stage, move), before, after, own, tests)

    def _trend_of_sums(
        self, points: dict[Test, list[float]], shifts: dict[Test, Degrees], move: Movement
    ) -> Trend:
        # If no class loses ground to the one before it, then neither the leader nor the chances can fall.
        leads = {
            test: [high - low for low, high in pairwise(own)] if self._decider.target.classes else own
            for test, own in points.items()
            if shifts[test].change != (0, 0)
        }
        trend = _trend_of_leads(leads, [shifts[test] for test in leads])
        return self._step_by_step(leads, move) if trend == Trend.EITHER else trend

    def _by_points(self, stage: Stage, move: Movement) -> Iterator[_Exit]:
        if any(rule.amount for rule in stage.rules):
            yield self._by_formulas(stage, move)
            return
        points: dict[Test, list[float]] = defaultdict(lambda: [0.0] * len(self._places))
        for rule in stage.rules:
            points[self._tests[rule.label]][self._places[rule.conclusion]] += rule.points or 0
        shifts = {test: move.degree(test) for test in points}
        own = self._trend_of_sums(points, shifts, move)
        takes, tests = self._any_counts(stage, move), list(points)
        for choice in stage.choices:
            place = self._places[choice.conclusion]
            yield _Exit(self._chosen(choice, stage, takes, own), (place, place), (place, place), own, tests)
        if not stage.choices:
            before, after = (
                self._outcomes(
                    stage,
                    [
                        total(
                            scaled(shifts[test][row], each[place])
                            for test, each in points.items()
                            if each[place]
                        )
                        for place in self._places.values()
                    ],
                )
                for row in (0, 1)
            )
            yield _Exit(takes, before, after, own, tests)

    def _outcomes(self, stage: Stage, totals: list[Interval]) -> Interval:
        """The amounts, or the classes, that can come of these totals."""
        if not self._decider.target.classes:
            return totals[0]
        tilts = [math.log(self._decider.cost_by_class.get(name, 1)) for name in self._places]
        scale = math.log(2) / stage.odds.doubling if stage.odds else 1
        if odds := stage.odds:
            tilts[self._places[odds.conclusion]] += math.log(odds.odds) - odds.points * scale
        logits = [
            total([scaled(each, scale), (tilt, tilt)]) for each, tilt in zip(totals, tilts, strict=True)
        ]
        to_match = max(low for low, _ in logits) - 10.0 ** (1 - DECIMALS)
        return hull((place, place) for place, (_, high) in enumerate(logits) if high >= to_match)

    def _chosen(self, choice: Choice, stage: Stage, counts: Degrees, leads: Trend) -> Degrees:
        """Where a stage's rules count for a row, and its `choose` line is met."""
        if choice.points is None and choice.chance == 0 and choice.operator == ">=":
            return counts
        name = stage.odds.conclusion if stage.odds and choice.points is not None else choice.conclusion
        measure = chance_trend(self._places[name], len(self._places), leads)
        meets = scaled(measure.signs, 1 if choice.operator[0] == ">" else -1)
        return Degrees((0.0, counts.before[1]), (0.0, counts.after[1]), hull([counts.change, meets]))

    def _step_by_step(self, leads: dict[Test, list[float]], move: Movement) -> Trend:
        """Where rules pull against each other, follows each subject from one bend of a test to the next."""
        subjects = {
            test: [each for each in self._possible.subjects(test) if each in move.trends] for test in leads
        }
        spreads = {each: _spread(*move.domains(each)) for own in subjects.values() for each in own}
        trend, still = Trend.STAYS, move.before | spreads
        for subject, spread in spreads.items():
            if move.blanks(subject) and spread.missing:
                return Trend.EITHER
            own = {test: each for test, each in leads.items() if subject in subjects[test]}
            for start, end in pairwise(_bends(spread, list(own), self._possible)):
                self._search.spend(_STEPS_FOR_A_RULE * len(own))
                step = Movement(
                    self._possible, {subject: Trend.RISES}, still | {subject: start}, still | {subject: end}
                )
                trend |= _trend_of_leads(own, list(map(step.degree, own))).times(move.trends[subject].signs)
                if trend == Trend.EITHER:
                    return trend
        return trend


def chance_trend(place: int, class_count: int, leads: Trend) -> Trend:
    """That of a class's chance, given how each class's lead over the one before it changes."""
    return leads.times((1 if place == class_count - 1 else -1, -1 if place == 0 else 1))


def _trend_of_leads(leads: dict[Test, list[float]], shifts: list[Degrees]) -> Trend:
    trend = Trend.STAYS
    for points in zip(*leads.values(), strict=True):
        changes = [scaled(shift.change, each) for shift, each in zip(shifts, points, strict=True)]
        trend |= Trend.of(total(changes), sum(map(abs, points)) * 10.0 ** (-DECIMALS - 3))
    return trend


def _spread(before: Domain, after: Domain) -> Domain:
    """A domain that holds both."""
    missing = before.missing or after.missing
    if isinstance(before, Span) and isinstance(after, Span):
        return Span(before.subject, min(before.low, after.low), max(before.high, after.high), missing)
    assert isinstance(before, Among) and isinstance(after, Among)
    return Among(before.subject, before.values | after.values, False, missing)


def _bends(spread: Domain, tests: list[Test], possible: Possible) -> list[Domain]:
    """Single values in rising order, between which each test is constant, straight, or takes one jump."""
    subject = spread.subject
    if isinstance(spread, Among):
        names = (name for name in possible.categories(subject) if name in spread.values)
        return [exactly(subject, name) for name in names]
    values = {spread.low, spread.high}
    for part in (part for test in tests for part in single_tests(test) if subject in possible.subjects(part)):
        for span in domains_in(possible.formulas(part, False)):
            if isinstance(span, Span) and span.subject == subject:
                values.update((span.low, math.nextafter(span.low, -math.inf)))
                values.update((span.high, math.nextafter(span.high, math.inf)))
        if isinstance(part, Fuzzy) or (isinstance(part, Threshold) and part.width):
            values.update(turning_points([possible.formulas.on_its_subject(part)[1]]))
    # A value that cannot occur, as between two whole totals, gives way to the nearest ones that can.
    above = (possible.tightened(Span(subject, value, math.inf))[1] for value in values)
    below = (possible.tightened(Span(subject, -math.inf, value))[2] for value in values)
    nearest = sorted(cast(set[float], {*above, *below}))
    return [exactly(subject, value) for value in nearest if spread.low <= value <= spread.high]


def _open_parts(test: Test, move: Movement) -> Iterator[tuple[Domain, bool]]:
    """The single tests that still leave the test open in a row, each with whether that is the second row."""

    def parts(formula: Formula, row: int) -> Iterator[Domain]:
        if move.truth(formula)[row] == (0, 1):
            if isinstance(formula, Need):
                yield from (each for part in formula.parts for each in parts(part, row))
            else:
                yield formula

    for graded in (False, True):
        for row in (0, 1):
            yield from ((each, bool(row)) for each in parts(move.possible.formulas(test, graded), row))
