"""Makes a fitted scorecard easy to read: crisp where softness does not pay, and in round numbers.

Special codes, such as -9 for "no record" among months, get points of their own.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Floats
from kb.learners.additive.fitter import Fit
from kb.learners.additive.terms import Ramp, ScoreTerm
from kb.learners.methods.scorecard.proposer import ScorecardProposer
from kb.learners.search.bins import BinSide, Conjunction, NumberBins, Test
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, without

_NARROW = 0.37
"""A ramp that has shrunk to this share of its first width may do better as a crisp test."""
_CRISP_MARGIN = 1.0
"""A narrow ramp turns crisp only if that lowers the objective by this much."""
_CENTRING_WIDTH, _CENTRING_MARGIN = 0.4, 3.0
"""Centring uses ramps of this share of the usual width, and may raise the objective by the margin."""
_STEEPEST = Goal(gradients=True, penalty=0, smoothing=1)

_LEAST_POINTS = 0.05
"""Fewer points than this would be written as 0."""


def harden(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Turns narrow ramps into crisp tests, where that fits better."""
    for _ in range(len(fit.terms)):
        fit = _harden_first(fit, proposer)
    return fit


def round_ramps(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Tunes the ramps a last time, and fixes them at round ends. The points are left to be fitted again."""
    fit = fit.change(evaluations=15)
    terms = [rounded_term(term, proposer) if term.ramps else term for term in fit.terms]
    return fit.problem.fit(fit.intercepts, terms, 0)


def centre_thresholds(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Moves crisp thresholds to where narrow ramps would settle, which depends less on single rows."""
    soft = [proposer.term(term.outputs, term.rule, soft=True) for term in fit.terms]
    narrow = [
        replace(
            term,
            points=old.points,
            ramps=tuple(each._replace(unit=_CENTRING_WIDTH * each.unit) for each in term.ramps),
        )
        for old, term in zip(fit.terms, soft, strict=True)
    ]
    for old, term in zip(fit.terms, fit.problem.fit(fit.intercepts, narrow, 15).terms, strict=True):
        moved = [_as_crisp(test, ramp, proposer) for test, ramp in zip(term.rule, term.ramps, strict=False)]
        trial = fit.change([proposer.rebuilt(old, (*moved, *term.rule[len(moved) :]), ())], [old], (), 4)
        if trial.objective < fit.objective + _CENTRING_MARGIN and proposer.is_supported(trial.terms[-1].rule):
            fit = trial
    return fit


def sharpen_times(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Tries each test on a date or time as a deadline at its best second, which bins and ramps cannot see."""
    binned, rows = proposer.binned, np.arange(fit.problem.row_count)
    for _ in range(len(fit.terms)):
        first, fit = fit.terms[0], fit.rotated()
        for test in first.rule:
            if binned.is_threshold(test) and binned.columns[test.column].attribute.kind != "number":
                term = fit.terms[-1]
                index = term.rule.index(test)
                pairs = fit.change((), [term], (), 4).derivative_pairs(term.outputs)
                search = ConjunctionSearch(binned, pairs, rows, _STEEPEST, proposer.spans[term.outputs])
                tests = (*without(term.rule, index), search.sharpen(term.rule)[index])
                sharp = proposer.rebuilt(term, tests, without(term.ramps, index))
                trial = fit.change([sharp], [term], (), 8)
                if trial.objective < fit.objective - _CRISP_MARGIN and proposer.is_supported(tests):
                    fit = trial
    return fit


def written_tests(term: ScoreTerm) -> Conjunction:
    """The tests of a finished term, with the ends of its ramps."""
    tests: Conjunction = term.rule
    soft = []
    for test, ramp in zip(tests, term.ramps, strict=False):
        foot, top = ramp.ends if ramp.unit > 0 else ramp.ends[::-1]
        soft.append(test._replace(threshold=foot, fully=top))
    return (*soft, *tests[len(soft) :])


def _harden_first(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Tries each narrow ramp of the first term as a crisp test, and moves the term last."""
    count = len(fit.terms[0].ramps)
    fit = fit.rotated()
    for index in reversed(range(count)):
        term = fit.terms[-1]
        if harder := hardened(term, index, _NARROW, proposer):
            trial = fit.change([harder], [term], refit=(), evaluations=3)
            if trial.objective < fit.objective - _CRISP_MARGIN:
                fit = trial
    return fit


def hardened(term: ScoreTerm, index: int, share: float, proposer: ScorecardProposer) -> ScoreTerm | None:
    """The term with one ramp as a crisp test, if that ramp has shrunk to this `share` of its first width."""
    ramp = term.ramps[index]
    low, high = ramp.ends
    if high - low >= share * 2 * abs(ramp.unit):
        return None
    tests = (*without(term.rule, index), _as_crisp(term.rule[index], ramp, proposer))
    return proposer.rebuilt(term, tests, without(term.ramps, index)) if proposer.is_supported(tests) else None


def _as_crisp(test: Test, ramp: Ramp, proposer: ScorecardProposer) -> Test:
    """The test with a round threshold between the values on either side of the ramp's, if there are any."""
    values, view = proposer.binned.columns[test.column].values, proposer.binned.views[test.column]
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


def _rounded(term: ScoreTerm, proposer: ScorecardProposer, share: float) -> ScoreTerm:
    """The term with each ramp fixed at round ends, or crisp if no value would lie on its slope."""
    soft, crisp = {}, []
    for test, ramp in zip(term.rule, term.ramps, strict=False):
        if rounded := proposer.ramp_column(test.column).rounded(ramp, share):
            soft[test] = rounded
        else:
            crisp.append(_as_crisp(test, ramp, proposer))
    return proposer.rebuilt(term, (*soft, *crisp, *term.rule[len(term.ramps) :]), tuple(soft.values()))


def rounded_term(term: ScoreTerm, proposer: ScorecardProposer, share: float = 1.0) -> ScoreTerm:
    """The rounded term or, if tuning has left it too few rows, the crisp tests that the search found."""
    rounded = _rounded(term, proposer, share)
    return rounded if proposer.is_supported(written_tests(rounded)) else proposer.rebuilt(term, term.rule, ())


def with_every_code(fit: Fit, proposer: ScorecardProposer, max_rules: int) -> Fit:
    """Gives each of a column's negative codes one rule, once any of them has earned one.

    These rules pay no price, and replace the thresholds between codes, whose order means nothing.
    """
    for column in sorted({term.rule[0].column for term in fit.terms}):
        codes = _special_codes(column, proposer)
        old = [term for term in fit.terms if len(codes) > 1 and _only_separates_codes(term, codes)]
        has_room = len(fit.terms) - len(old) + len(codes) * (len(proposer.spans) - 1) <= max_rules
        if has_room and any(term.rule[0].bins.bit_count() == 1 for term in old):
            fit = _with_rules_for(codes, fit.change((), old, (), 0), proposer)
    return fit


def _special_codes(column: int, proposer: ScorecardProposer) -> list[Test]:
    """A test for each negative code, from the lowest, in a column that is otherwise a scale."""
    view = proposer.binned.views[column]
    may_name = all(sides[column] & BinSide.EQUAL for sides in proposer.spans.values())
    if not (isinstance(view, NumberBins) and may_name and view.size > 2 * len(view.codes)):
        return []
    tests = [proposer.binned.test(column, BinSide.EQUAL, 1 << place) for place in view.codes]
    codes = [test for test in tests if test.threshold < 0]
    is_lowest = sum(test.bins for test in codes) == (1 << len(codes)) - 1
    return codes if is_lowest and all(proposer.is_supported((test,)) for test in codes) else []


def _only_separates_codes(term: ScoreTerm, codes: list[Test]) -> bool:
    """Whether all that the term does is to tell some of the codes from the others."""
    test = term.rule[0]
    if len(term.rule) > 1 or term.ramps or test.column != codes[0].column:
        return False
    return bool(test in codes or (test.side <= BinSide.BELOW and test.threshold < codes[-1].threshold))


def _with_rules_for(codes: list[Test], fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Fits points for every code and class, and keeps for each code all but its least likely class."""
    size = len(proposer.spans)
    offers = [proposer.term(outputs, (test,), soft=False) for test in codes for outputs in proposer.spans]
    tuned = fit.change([replace(term, cost=0.0) for term in offers]).terms[len(fit.terms) :]
    ranked = (
        sorted(tuned[at : at + size], key=lambda term: term.points) for at in range(0, len(tuned), size)
    )
    return fit.change([term for own in ranked for term in own[1:] if term.points >= _LEAST_POINTS])
