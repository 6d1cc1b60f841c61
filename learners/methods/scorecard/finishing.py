"""Makes a fitted scorecard easy to read: crisp where softness does not pay, and in round numbers.

Special codes, such as -9 for "no record" among months, get points of their own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Floats
from kb.learners.additive.fitter import Fit
from kb.learners.additive.quadratic import sum_products
from kb.learners.additive.terms import Ramp, ScoreTerm
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.search.bins import BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, without

_NARROW = 0.5
"""A ramp that has shrunk to this share of its first width may do better as a crisp test."""
_END_ERRORS = 3.0
"""Rounding may move a ramp's ends by this share of its length, over its points in standard errors."""
_MOST_MEAN_DEGREE = 0.75
"""A lone threshold is written with `>`, unless the mean row would then get this share of its points."""
_TWIN_PRICE = 2.0
"""What a second ramp on a column must save beyond its price, since a pair is hard to read."""
_PASSES = 8


def sharpened(fit: Fit, terms: ScorecardTerms) -> Fit:
    """Moves crisp thresholds to their best places among the raw values, which bins only approach.

    A narrow ramp, or one on a date or time, is tried as such a threshold too, since it may blur a deadline.
    """
    binned, rows = terms.binned, np.arange(fit.problem.row_count)
    goal = Goal(True, penalty=0, smoothing=1 / fit.problem.loss.dispersion)
    for term in list(fit.terms):
        for test in list(_blunt_tests(term, terms)):
            index, sign = term.rule.index(test), 1 if term.points > 0 else -1
            pairs = fit.change((), [term], (), _PASSES // 2).derivative_pairs(term.outputs) * (sign, 1)
            search = ConjunctionSearch(binned, pairs, rows, goal, terms.sides[term.outputs][sign])
            soft = zip(term.rule, term.ramps, strict=False)
            crisp = (*(_as_crisp(own, ramp, terms) for own, ramp in soft), *term.rule[len(term.ramps) :])
            tests = (*without(term.rule, index), search.sharpen(crisp)[index])
            sharp = terms.term(term.outputs, tests, without(term.ramps, index), term.points)
            trial = fit.change([sharp], [term], (), _PASSES)
            if trial.objective < fit.objective - terms.prices.multiplicity and terms.is_supported(tests):
                fit, term = trial, trial.terms[-1]
    return fit


def _blunt_tests(term: ScoreTerm, terms: ScorecardTerms) -> Iterator[Test]:
    binned = terms.binned
    for index, test in enumerate(term.rule):
        view = binned.views[test.column]
        if binned.is_threshold(test) and isinstance(view, NumberBins):
            is_sharp = index >= len(term.ramps) or _is_narrow(term.ramps[index])
            if (is_sharp and view.distinct > view.size) or binned.columns[
                test.column
            ].attribute.kind != "number":
                yield test


def without_twins(fit: Fit, terms: ScorecardTerms) -> Fit:
    """Puts one ramp in the place of two on the same column, if it does nearly as well."""
    for outputs in terms.sides:
        lone = [term for term in fit.terms_of(outputs) if len(term.rule) == 1]
        for column in sorted({term.rule[0].column for term in lone if term.ramps}):
            while (merged := _with_a_pair_merged(fit, outputs, column, terms)) is not None:
                fit = merged
    return fit


def _with_a_pair_merged(fit: Fit, outputs: range, column: int, terms: ScorecardTerms) -> Fit | None:
    def ends(term: ScoreTerm) -> tuple[float, float]:
        return term.ramps[0].ends if term.ramps else (term.rule[0].threshold,) * 2

    def rise(term: ScoreTerm) -> float:
        return term.points if term.rule[0].side == BinSide.ABOVE else -term.points

    lone = (term for term in fit.terms_of(outputs) if len(term.rule) == 1)
    own = [term for term in lone if term.rule[0].column == column and term.rule[0].side <= BinSide.BELOW]
    for pair in pairwise(sorted(own, key=lambda term: sum(ends(term)))):
        soft = next((term for term in pair if term.ramps), None)
        if soft:
            bounds, rises = [end for term in pair for end in ends(term)], soft.ramps[0].unit > 0
            ramp = terms.ramp_column(column).between(min(bounds), max(bounds), rises)
            both = terms.term(outputs, soft.rule, (ramp,), sum(map(rise, pair)) * (1 if rises else -1))
            # The other term may be the same slope seen from its far end, which the intercepts make up for.
            lift = sum(term.points for term in pair if term.rule[0].side != soft.rule[0].side)
            trial = fit.change([both], pair, own, 2 * _PASSES, fit.lifted(outputs, lift))
            if trial.objective < fit.objective + _TWIN_PRICE:
                return trial
    return None


def finished(fit: Fit, terms: ScorecardTerms) -> Fit:
    """The fit with round ends, each lone test the way round that reads best, and the points fitted again."""
    distinct: dict[tuple[range, frozenset[Test]], ScoreTerm] = {}
    intercepts, weights = list(fit.intercepts), fit.problem.loss.weights
    for outputs in terms.sides:
        own, curvatures = fit.terms_of(outputs), fit.derivatives(outputs)[1]
        if not own:
            continue
        _, totals, squares, _ = sum_products(own, 0, np.array([weights, curvatures]))
        for term, total, square in zip(own, totals.tolist(), squares.tolist(), strict=True):
            rounded = _rounded(term, terms, _END_ERRORS / max(abs(term.points) * math.sqrt(square), 1.0))
            if not terms.is_supported(written_tests(rounded)):  # Tuning has left it too few rows.
                rounded = terms.term(outputs, term.rule, (), term.points)
            if turned := _turned(rounded, total / float(weights.sum(dtype=np.float64)), terms):
                rounded = turned
                for output in outputs:
                    intercepts[output] = intercepts[output].with_points(
                        intercepts[output].points + term.points
                    )
            key = outputs, frozenset(written_tests(rounded))
            earlier = distinct[key].points if key in distinct else 0.0
            distinct[key] = rounded.with_points(rounded.points + earlier)
    return fit.problem.fit(intercepts, list(distinct.values()), 0)


def _turned(term: ScoreTerm, mean_degree: float, terms: ScorecardTerms) -> ScoreTerm | None:
    """The opposite of a term of one test, if that reads better: it rises, or names the exception.

    Among many classes, a rule reads better if it speaks for its class than against it.
    """
    opposite = terms.opposite(term.rule[0]) if len(term.rule) == 1 else None
    if not opposite:
        return None
    most = {
        BinSide.ABOVE: _MOST_MEAN_DEGREE,
        BinSide.BELOW: 1 - _MOST_MEAN_DEGREE,
        BinSide.AMONG: 0.5,
        BinSide.KNOWN: 0.0,
    }[BinSide(term.rule[0].side)]
    is_plainer = term.points < 0 if len(terms.sides) > 1 else round(mean_degree, 4) > most
    ramps = tuple(ramp._replace(unit=-ramp.unit) for ramp in term.ramps)
    other = terms.term(term.outputs, (opposite,), ramps, -term.points)
    return other if is_plainer and terms.is_supported(written_tests(other)) else None


def written_tests(term: ScoreTerm) -> Conjunction:
    """The tests of a finished term, with the ends of its ramps."""
    tests: Conjunction = term.rule
    soft = []
    for test, ramp in zip(tests, term.ramps, strict=False):
        foot, top = ramp.ends if ramp.unit > 0 else ramp.ends[::-1]
        soft.append(test._replace(threshold=foot, fully=top))
    return (*soft, *tests[len(soft) :])


def hardened(term: ScoreTerm, index: int, terms: ScorecardTerms) -> ScoreTerm | None:
    """The term with one ramp as a crisp test, if that ramp has become narrow."""
    if not _is_narrow(term.ramps[index]):
        return None
    tests = (*without(term.rule, index), _as_crisp(term.rule[index], term.ramps[index], terms))
    return terms.term(term.outputs, tests, without(term.ramps, index))


def _is_narrow(ramp: Ramp) -> bool:
    return math.exp(ramp.stretch) < _NARROW


def _as_crisp(test: Test, ramp: Ramp, terms: ScorecardTerms) -> Test:
    """The test with a round threshold between the values on either side of the ramp's, if there are any."""
    values, view = terms.binned.columns[test.column].values, terms.binned.views[test.column]
    assert isinstance(view, NumberBins)
    middle = min(sum(ramp.ends) / 2, math.nextafter(ramp.greatest, -math.inf))
    below, above = _neighbours(values, middle)
    return test._replace(threshold=view.between(below, above)) if above - below < math.inf else test


@kernel
def _neighbours(values: Floats, middle: float) -> tuple[float, float]:
    """The greatest value that does not exceed `middle`, and the least that does."""
    below, above = -math.inf, math.inf
    for value in values:
        if (below < value) & (value < above):
            below, above = (value, above) if value <= middle else (below, value)
    return below, above


def _rounded(term: ScoreTerm, terms: ScorecardTerms, share: float) -> ScoreTerm:
    """The term with each ramp fixed at round ends, or crisp if no value would lie on its slope."""
    soft, crisp = {}, []
    for test, ramp in zip(term.rule, term.ramps, strict=False):
        if rounded := terms.ramp_column(test.column).rounded(ramp, share):
            soft[test] = rounded
        else:
            crisp.append(_as_crisp(test, ramp, terms))
    tests = (*soft, *crisp, *term.rule[len(term.ramps) :])
    return terms.term(term.outputs, tests, tuple(soft.values()), term.points)


def with_every_code(fit: Fit, terms: ScorecardTerms, max_rules: int) -> Fit:
    """Gives each of a column's negative codes its own points, once any of them has earned a rule.

    These rules pay no price, and replace the thresholds between codes, whose order means nothing.
    """
    spans = list(terms.sides)[1:] or list(terms.sides)
    for column in sorted({term.rule[0].column for term in fit.terms}):
        codes = _special_codes(column, terms)
        old = [term for term in fit.terms if len(codes) > 1 and _only_separates_codes(term, codes)]
        if old and len(fit.terms) - len(old) + len(codes) * len(spans) <= max_rules:
            new = [replace(terms.term(span, (test,)), cost=0.0) for test in codes for span in spans]
            fit = fit.change(new, old)
    return fit


def _special_codes(column: int, terms: ScorecardTerms) -> list[Test]:
    """A test for each negative code, from the lowest, in a column that is otherwise a scale."""
    view = terms.binned.views[column]
    may_name = all(sides[1][column] & BinSide.EQUAL for sides in terms.sides.values())
    if not (isinstance(view, NumberBins) and may_name and view.size > 2 * len(view.codes)):
        return []
    tests = [terms.binned.test(column, BinSide.EQUAL, 1 << place) for place in view.codes]
    codes = [test for test in tests if test.threshold < 0]
    is_lowest = sum(test.bins for test in codes) == (1 << len(codes)) - 1
    return codes if is_lowest and all(terms.is_supported((test,)) for test in codes) else []


def _only_separates_codes(term: ScoreTerm, codes: list[Test]) -> bool:
    """Whether all that the term does is to tell some of the codes from the other values."""
    test = term.rule[0]
    if len(term.rule) > 1 or term.ramps or test.column != codes[0].column:
        return False
    return bool(test in codes or (test.side <= BinSide.BELOW and test.threshold < 0))
