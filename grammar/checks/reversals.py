"""Looks for a case that fares worse in a `score` stage as one of its values gets better.

One rule says little here, since others may make up for it. So the points are added up for sample cases, and
whatever is found is a real pair of cases.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from kb.grammar.checks.cases import Possible
from kb.grammar.checks.formulas import Formulas, Span, ramp_ends
from kb.grammar.checks.search import CaseSearch, OutOfSteps
from kb.grammar.conditions import Value
from kb.grammar.lowering import (
    Every,
    Fuzzy,
    Member,
    Missing,
    Neutral,
    Some,
    Test,
    Threshold,
    attributes_of,
    combined_degree,
    degree_at,
)
from kb.grammar.meaning import single_tests
from kb.grammar.model import DECIMALS, Attribute, Rule, RuleSet, Stage
from kb.grammar.words import quote

_LEAST_FALL = 0.005  # A chance that falls by less may do so only because the points are rounded.
_MOST_CASES = 200
_TESTS_FOR_EACH_ATTRIBUTE = 60_000  # The budget, which bounds the time on a large stage.

_Row = dict[str, Value | None]


class Reversal(NamedTuple):
    """The effect of moving between two `values`, with the `others` fixed. `rule` does most to cause it."""

    rule: Rule
    values: tuple[Value, Value]
    others: _Row
    effect: str


class _Step(NamedTuple):
    """One value of the attribute, with each class's total and the chance of that class or a higher one."""

    value: Value
    totals: list[float]
    at_least: list[float]


def can_add_up(tests: Iterable[Test]) -> bool:
    """Whether `StagePoints` can work out the degrees of these tests."""
    return all(
        can_add_up(test.parts)
        if isinstance(test, Every | Some)
        else isinstance(test, Threshold | Member | Missing | Fuzzy | Neutral)
        for test in tests
    )


class StagePoints:
    """The points that one stage gives to sample cases."""

    def __init__(self, rules: RuleSet, stage: Stage, tests: Mapping[str, Test], possible: Possible) -> None:
        self._rules, self._stage, self._possible = rules, stage, possible
        self._rules_by_test: dict[Test, list[Rule]] = defaultdict(list)
        for rule in stage.rules:
            self._rules_by_test[_without_arithmetic(tests[rule.label], possible.formulas)].append(rule)
        self._values = {name: self._sample_values(name) for name in attributes_of(self._rules_by_test)}

    def reversal(self, attribute: Attribute, direction: int) -> Reversal | None:
        """`direction` is 1 if higher values must favour the later classes, and -1 if the earlier ones."""
        name, rising = attribute.name, 1 if attribute.better == "higher" else -1
        moving = [test for test in self._rules_by_test if name in attributes_of([test])]
        if not moving:
            return None
        fixed = [test for test in self._rules_by_test if name not in attributes_of([test])]
        values, classes = self._values[name][::rising], self._rules.classes[:: direction * rising] or ("",)
        work = len(values) * len(moving) + len(fixed)
        count = min(_MOST_CASES, 1 + _TESTS_FOR_EACH_ATTRIBUTE // max(work, 1))
        for row in islice(self._cases(moving), count):
            start = self._totals(fixed, row, dict.fromkeys(classes, 0.0))
            totals = [self._as_logits(self._totals(moving, row | {name: value}, start)) for value in values]
            steps = list(map(_step, values, totals))
            if fall := self._fall(steps, classes):
                before, after, level, effect = fall
                rule = self._culprit(moving, row | {name: before}, row | {name: after}, classes[level:])
                others = {each: value for each, value in row.items() if each != name}
                return Reversal(rule, (before, after), others, effect)
        return None

    def _as_logits(self, totals: dict[str, float]) -> dict[str, float]:
        """The totals, taken off the scale of any `odds` line."""
        if not (odds := self._stage.odds):
            return totals
        lead = 2 * totals[odds.conclusion] - sum(totals.values())
        logit = math.log(odds.odds) + (lead - odds.points) * math.log(2) / odds.doubling
        return {name: logit * (name == odds.conclusion) for name in totals}

    def _fall(self, steps: list[_Step], classes: tuple[str, ...]) -> tuple[Value, Value, int, str] | None:
        """Two values between which the classes from some level up lose ground, that level, and the loss."""
        if not self._rules.classes:
            return _fall_of_amount(steps)
        costs = [math.log(self._rules.cost_by_class.get(name, 1)) for name in classes]
        for pair in () if self._stage.choices else pairwise(steps):
            first, second = (_clear_leader(step.totals, costs) for step in pair)
            if first is not None and second is not None and second < first:
                effect = f"the lead passes from {quote(classes[first])} to {quote(classes[second])}"
                return pair[0].value, pair[1].value, first, effect
        worst, found = _LEAST_FALL, None
        for level in range(1, len(classes)) if steps else ():
            best = steps[0]
            for step in steps:
                high, low = best.at_least[level], step.at_least[level]
                if low >= high:
                    best = step
                elif high - low > worst:
                    subject = quote(classes[level]) + " or better" * (level < len(classes) - 1)
                    effect = f"the chance of {subject} falls from {high:.1%} to {low:.1%}"
                    worst, found = high - low, (best.value, step.value, level, effect)
        return found

    def _culprit(self, tests: list[Test], before: _Row, after: _Row, upper: tuple[str, ...]) -> Rule:
        """The rule that does most against the upper classes between the two rows."""
        gains = [
            ((_degree(test, after) - _degree(test, before)) * (rule.points or 0), rule)
            for test in tests
            for rule in self._rules_by_test[test]
        ]
        return min(gains, key=lambda each: each[0] if each[1].conclusion in upper else -each[0])[1]

    def _totals(self, tests: list[Test], row: _Row, start: dict[str, float]) -> dict[str, float]:
        totals = dict(start)
        for test in tests:
            if degree := _degree(test, row):
                for rule in self._rules_by_test[test]:
                    totals[rule.conclusion] += degree * (rule.points or 0)
        return totals

    def _cases(self, tests: list[Test]) -> Iterator[_Row]:
        """Random cases, the same on every run. Every other one is made to meet one of the tests."""
        generator, formulas = random.Random(0), self._possible.formulas
        search = CaseSearch(self._possible)

        def drawn() -> _Row:
            return {name: generator.choice(each) if each else None for name, each in self._values.items()}

        while True:
            for test in tests:
                yield drawn()
                with suppress(OutOfSteps):
                    case = search.find([formulas(test, False)]) or {}
                    yield drawn() | {str(name): self._possible.pick(each) for name, each in case.items()}

    def _sample_values(self, name: str) -> list[Value]:
        """In rising order, the possible values at, between and beyond those where a test changes."""
        attribute = self._rules.attribute_by_name[name]
        parts = [part for test in self._rules_by_test for part in _tests_on(test, name)]
        if attribute.kind == "category":
            named = (value for part in parts if isinstance(part, Member) for value in part.values)
            return list(attribute.categories or dict.fromkeys(named))
        knots = {-math.inf, math.inf}
        for part in parts:
            if isinstance(part, Threshold):
                knots.update(ramp_ends(part) if part.width else [part.value])
            elif isinstance(part, Fuzzy):
                knots.update(value for value, _ in part.term.points)
        spans = [Span(name, knot, knot) for knot in knots]
        for low, high in pairwise(sorted(knots)):
            # An open end stays infinite, so that the value is picked near the other end.
            start = math.nextafter(low, math.inf) if math.isfinite(low) else low
            end = math.nextafter(high, -math.inf) if math.isfinite(high) else high
            spans.append(Span(name, start, end))
            spans += [Span(name, low / 2 + high / 2, high)] if math.isfinite(high - low) else []
        return sorted({value for span in spans if (value := self._possible.pick(span)) is not None})


def _without_arithmetic(test: Test, formulas: Formulas) -> Test:
    """Rewrites `x > cap` as `x > 5`. In a stage that tests only attributes, such a side never varies."""
    if isinstance(test, Every | Some):
        return replace(test, parts=tuple(_without_arithmetic(part, formulas) for part in test.parts))
    if isinstance(test, Threshold) and test.sides:
        subject, plain = formulas.with_subject(test)
        return replace(plain, attribute=str(subject), sides=())
    return test


def _tests_on(test: Test, name: str) -> Iterator[Test]:
    return (part for part in single_tests(test) if attributes_of([part]) == [name])


def _degree(test: Test, row: _Row) -> float:
    if isinstance(test, Every | Some):
        return combined_degree(test, [_degree(part, row) for part in test.parts])
    value = row[attributes_of([test])[0]]
    return degree_at(test, value, is_blank=value is None)


def _step(value: Value, totals_by_class: dict[str, float]) -> _Step:
    totals = list(totals_by_class.values())
    weights = [math.exp(total - max(totals)) for total in totals]
    return _Step(value, totals, [sum(weights[level:]) / sum(weights) for level in range(len(totals))])


def _fall_of_amount(steps: list[_Step]) -> tuple[Value, Value, int, str] | None:
    """As `StagePoints._fall`, for the one total of an amount."""
    totals = [step.totals[0] for step in steps]
    peaks = list(accumulate(totals, max))
    fall, end = max(
        ((peak - total, place) for place, (peak, total) in enumerate(zip(peaks, totals, strict=True))),
        default=(0, 0),
    )
    if not fall or fall <= _LEAST_FALL * (max(totals) - min(totals)) or not round(fall, DECIMALS):
        return None
    start = max(place for place in range(end) if totals[place] == peaks[end])
    return (
        steps[start].value,
        steps[end].value,
        0,
        f"the total falls from {totals[start]:,.9g} to {totals[end]:,.9g}",
    )


def _clear_leader(totals: list[float], costs: list[float]) -> int | None:
    """The class with the greatest total once costs count, or None in a tie."""
    weighed = [round(total + cost, DECIMALS) for total, cost in zip(totals, costs, strict=True)]
    return weighed.index(max(weighed)) if weighed.count(max(weighed)) == 1 else None
