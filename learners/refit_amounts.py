"""Fits the points of an amount's `score` stage again, so that the results add up to the table's total."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.model import DECIMALS, Rule, RuleSet
from kb.learners.additive.fitter import Priors
from kb.learners.additive.terms import ScoreTerm
from kb.learners.methods.scorecard.amounts.noise import Amounts
from kb.learners.methods.scorecard.amounts.prices import prices_after
from kb.learners.methods.scorecard.amounts.totals import level, sums_of
from kb.learners.rows.costs import row_weights
from kb.learners.rows.directions import leaning
from kb.learners.rows.outsized import (
    Outsized,
    evidence,
    outsized_amounts,
    outsized_errors,
)

_REWEIGHTINGS = 6
"""How often the rows are weighed again by their residuals. Outliers count for less each time."""
_EVALUATIONS = 100
_DIGITS = 3
"""Points are rounded to this many digits of the amounts' spread."""


PointsFitter = Callable[[RuleSet, Examples], dict[str, float]]
"""Gives new points by label to the rules that have a condition and are not kept."""


class _SegmentRule(NamedTuple):
    """The rows `inside` a segment are those where the rule's degree is not `usual`, which is 0 or 1."""

    rule: Rule
    inside: Array
    usual: float


class AmountsRefit:
    """Refits the only stage of `alone`. A segment of outsized amounts is fitted apart, as in learning."""

    def __init__(self, alone: RuleSet, fit_points: PointsFitter) -> None:
        self._alone, self._fit_points = alone, fit_points

    def fitted(
        self, free: Sequence[Rule], fixed: Sequence[Rule], examples: Examples
    ) -> tuple[float, list[Rule]]:
        """The points of an `always` rule, and the `free` rules with new points, around the `fixed` ones."""
        given = self._sums(fixed, examples)
        unexplained = examples.labels - given
        if segment := self._segment(free, examples, outsized_amounts(unexplained)):
            return self._fitted_apart(segment, free, fixed, examples)
        stage = replace(self._alone.stages[0], rules=tuple(free))
        points = self._fit_points(self._alone.revised(stages=(stage,)), replace(examples, labels=unexplained))
        rules = [replace(rule, points=points[rule.label]) for rule in free]
        sums = given + self._sums(rules, examples)
        missed = outsized_errors(examples.labels - sums, unexplained, row_weights(examples, balanced=False))
        if segment := self._segment(free, examples, missed):
            return self._fitted_apart(segment, free, fixed, examples)
        return level(examples, sums), rules

    def _fitted_apart(
        self, segment: _SegmentRule, free: Sequence[Rule], fixed: Sequence[Rule], examples: Examples
    ) -> tuple[float, list[Rule]]:
        """Fits the rules that vary outside the segment to those rows, and the others to the rows inside."""
        outside, inside = (examples.take(np.flatnonzero(each)) for each in (~segment.inside, segment.inside))
        degrees = ((rule, self._degrees(rule, outside)) for rule in free)
        constant = {rule: float(each[0]) for rule, each in degrees if each.min() == each.max()}
        base, outer = self.fitted([rule for rule in free if rule not in constant], fixed, outside)
        _, inner = self.fitted(list(constant), [*fixed, *outer], inside)
        others = [rule for rule in inner if rule.label != segment.rule.label]
        usual = {rule.label: degree for rule, degree in constant.items()}
        base -= sum(usual[rule.label] * (rule.points or 0) for rule in others)
        sums = base + self._sums([*fixed, *outer, *others], inside)
        points = level(inside, sums, self._degrees(segment.rule, inside) - segment.usual)
        if points * leaning(segment.rule, self._alone) < 0:
            points = 0.0
        base = float(f"{base - segment.usual * points:.15g}")
        return base, [*outer, *others, replace(segment.rule, points=points)]

    def _segment(
        self, free: Sequence[Rule], examples: Examples, candidates: Iterable[Outsized]
    ) -> _SegmentRule | None:
        """The rule that best gathers the first set of rows for which one does better than luck."""
        for marked, sign in candidates:
            best, most = None, prices_after((), examples.row_count, max(len(free), 1), 1.0, 1.0).first
            for segment in self._sides(free, examples, sign):
                if (gain := evidence(marked, segment.inside)) > most:
                    best, most = segment, gain
            if best:
                return best
        return None

    def _sides(self, free: Sequence[Rule], examples: Examples, sign: int) -> Iterator[_SegmentRule]:
        """The rows where each rule holds, and where it fails, if directions let them move by this sign."""
        for rule in free:
            degrees, towards = self._degrees(rule, examples), leaning(rule, self._alone)
            for usual, move in ((0.0, sign), (1.0, -sign)):
                if move * towards >= 0:
                    yield _SegmentRule(rule, degrees != usual, usual)

    def _degrees(self, rule: Rule, examples: Examples) -> Floats:
        return self._sums([replace(rule, points=1.0)], examples)

    def _sums(self, rules: Sequence[Rule], examples: Examples) -> Floats:
        return sums_of(rules, self._alone, examples.table)


def fit_amounts(examples: Examples, weights: Floats, terms: Sequence[ScoreTerm]) -> tuple[list[float], int]:
    """Each term's points in the target's units, and the decimals to round them to."""
    if examples.labels.min() == examples.labels.max():
        return [0.0] * len(terms), DECIMALS
    amounts = Amounts(examples, weights)
    terms = [replace(term, ridge=Priors().points / amounts.spread) for term in terms]
    # All rows count at first, so that a rule for a few large amounts fits them before they seem outliers.
    fit = amounts.problem(np.full(len(weights), 1 / amounts.spread)).fit(
        amounts.start().intercepts, terms, _EVALUATIONS
    )
    for _ in range(_REWEIGHTINGS):
        noise = amounts.noise(fit)
        fit = amounts.problem(noise.trust() / noise.variance).fit(fit.intercepts, fit.terms, _EVALUATIONS)
    noise = amounts.noise(fit)
    fit = amounts.problem(noise.influence() / noise.variance).fit(fit.intercepts, fit.terms, _EVALUATIONS)
    decimals = _DIGITS - 1 - math.floor(math.log10(amounts.scale))
    return [amounts.scale * term.points for term in fit.terms], decimals
