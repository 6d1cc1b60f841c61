"""Makes a fitted scorecard easy to read: crisp where softness does not pay, and in round numbers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kb.learners.additive.fitter import Fit, Ramp, ScoreTerm
from kb.learners.methods.scorecard.proposer import ScorecardProposer
from kb.learners.search.bins import Conjunction, Test
from kb.learners.search.conjunctions import without
from kb.learners.shared.rounding import cut_between, roundest

_NARROW = -1.0
"""A ramp whose log width has shrunk by this much may do better as a crisp test."""
_CRISP_MARGIN = 1.0
"""A narrow ramp turns crisp only if that lowers the objective by this much."""
_CENTRING_WIDTH, _CENTRING_MARGIN = 0.4, 3.0
"""Centring uses ramps of this share of the usual width, and may raise the objective by the margin."""
_THRESHOLD_ROUNDING = 0.1
_WIDTH_ROUNDING = 1.5 * _THRESHOLD_ROUNDING
"""Rounding may move a ramp's threshold and its width by these shares of the width."""


def finish(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Turns narrow ramps into crisp tests, rounds the other ramps, and fits the points again."""
    for _ in range(len(fit.terms)):
        fit = _harden_first(fit, proposer)
    fit = fit.change(evaluations=20)
    return fit.problem.fit(fit.intercepts, [_rounded(term, proposer) for term in fit.terms], 20)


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
        moved = [_snapped(test, ramp, proposer) for test, ramp in zip(term.rule, term.ramps, strict=False)]
        trial = fit.change([proposer.rebuilt(old, (*moved, *term.rule[len(moved) :]), ())], [old], (), 4)
        if trial.objective < fit.objective + _CENTRING_MARGIN:
            fit = trial
    return fit


def written_tests(term: ScoreTerm) -> Conjunction:
    """The tests of a finished term, with their thresholds and widths."""
    tests: Conjunction = term.rule
    soft = [
        test._replace(threshold=each.anchor, width=abs(each.unit))
        for test, each in zip(tests, term.ramps, strict=False)
    ]
    return (*soft, *tests[len(soft) :])


def _harden_first(fit: Fit, proposer: ScorecardProposer) -> Fit:
    """Tries each narrow ramp of the first term as a crisp test, and moves the term last."""
    count = len(fit.terms[0].ramps)
    fit = fit.rotated()
    for index in reversed(range(count)):
        term = fit.terms[-1]
        ramp = term.ramps[index]
        if ramp.stretch < _NARROW:
            tests = (*without(term.rule, index), _snapped(term.rule[index], ramp, proposer))
            harder = proposer.rebuilt(term, tests, without(term.ramps, index))
            trial = fit.change([harder], [term], refit=(), evaluations=3)
            if trial.objective < fit.objective - _CRISP_MARGIN:
                fit = trial
    return fit


def _snapped(test: Test, ramp: Ramp, proposer: ScorecardProposer) -> Test:
    """The test with a round threshold between the values on either side of the ramp's, if there are any."""
    values = proposer.binned.table.columns[test.column].values
    below = np.max(values, where=values <= ramp.threshold, initial=-math.inf)
    above = np.min(values, where=values > ramp.threshold, initial=math.inf)
    return (
        test._replace(threshold=cut_between(float(below), float(above))) if above - below < math.inf else test
    )


def _rounded(term: ScoreTerm, proposer: ScorecardProposer) -> ScoreTerm:
    """The term with each ramp fixed at a round threshold and width."""
    ramps, scale = [], 1.0
    for test, ramp in zip(term.rule, term.ramps, strict=False):
        column = proposer.binned.table.columns[test.column]
        sign = math.copysign(1, ramp.unit)
        spread = proposer.spread(test.column)
        low, high = sorted((sign * spread.least, sign * spread.greatest))
        start, end = sign * ramp.threshold - ramp.width, sign * ramp.threshold + ramp.width
        if start < high < end:
            # The data never reach the top of this ramp, so a shorter one with fewer points says the same.
            scale *= (high - start) / (end - start)
            end = high
        width = (end - start) / 2
        threshold = sign * roundest(
            min(max(start + width, low + _THRESHOLD_ROUNDING * width), high), _THRESHOLD_ROUNDING * width
        )
        width = roundest(width, _WIDTH_ROUNDING * width)
        if column.attribute.kind == "date":
            threshold, width = float(round(threshold)), float(math.ceil(width))
        ramps.append(Ramp(ramp.values, threshold + 0.0, sign * width, fixed=True))
    return ScoreTerm(term.outputs, term.gate, tuple(ramps), term.cost, term.rule, term.points * scale)
