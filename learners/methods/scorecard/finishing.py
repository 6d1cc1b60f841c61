"""Makes a fitted scorecard fit to read: crisp where softness does not pay, and in round numbers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kb.learners.additive.fitter import Fit, Ramp, Term
from kb.learners.methods.scorecard.proposer import ConjunctionProposer
from kb.learners.search.bins import Conjunction, Test
from kb.learners.shared.rounding import cut_between, roundest

_NARROW = -1.0
"""A ramp whose log width has shrunk by this much may do better as a crisp test."""
_CRISP_MARGIN = 1.0
_CENTRING_MARGIN = 3.0
_ROUNDING = 0.1
"""Rounding may move a threshold by this share of its width."""


def finish(fit: Fit, proposer: ConjunctionProposer) -> Fit:
    for _ in range(len(fit.terms)):
        fit = _harden_first(fit, proposer)
    fit = fit.change(evaluations=20)
    return fit.problem.fit(fit.biases, [_rounded(term, proposer) for term in fit.terms], 20)


def centre_thresholds(fit: Fit, proposer: ConjunctionProposer) -> Fit:
    """Moves crisp thresholds to where narrow ramps would settle, which depends less on single rows."""
    soft = [proposer.term(term.classes, term.rule, soft=True) for term in fit.terms]
    narrow = [
        replace(
            term, points=old.points, ramps=tuple(each._replace(unit=0.4 * each.unit) for each in term.ramps)
        )
        for old, term in zip(fit.terms, soft, strict=True)
    ]
    for old, term in zip(fit.terms, fit.problem.fit(fit.biases, narrow, 15).terms, strict=True):
        moved = [_snapped(test, ramp, proposer) for test, ramp in zip(term.rule, term.ramps, strict=False)]
        trial = fit.change([proposer.rebuilt(old, (*moved, *term.rule[len(moved) :]), ())], [old], (), 4)
        if trial.objective < fit.objective + _CENTRING_MARGIN:
            fit = trial
    return fit


def written_tests(term: Term) -> Conjunction:
    """The tests of a finished term, with their thresholds and widths."""
    tests: Conjunction = term.rule
    soft = [
        test._replace(threshold=each.anchor, width=abs(each.unit))
        for test, each in zip(tests, term.ramps, strict=False)
    ]
    return (*soft, *tests[len(soft) :])


def _harden_first(fit: Fit, proposer: ConjunctionProposer) -> Fit:
    """Tries each narrow ramp of the first term as a crisp test, and moves the term last."""
    count = len(fit.terms[0].ramps)
    fit = fit.rotated()
    for index in reversed(range(count)):
        term = fit.terms[-1]
        ramp = term.ramps[index]
        if ramp.stretch < _NARROW:
            others = term.rule[:index] + term.rule[index + 1 :]
            tests = (*others, _snapped(term.rule[index], ramp, proposer))
            harder = proposer.rebuilt(term, tests, term.ramps[:index] + term.ramps[index + 1 :])
            trial = fit.change([harder], [term], refit=(), evaluations=3)
            if trial.objective < fit.objective - _CRISP_MARGIN:
                fit = trial
    return fit


def _snapped(test: Test, ramp: Ramp, proposer: ConjunctionProposer) -> Test:
    """The test with a round threshold between the values on either side of the ramp's, if there are any."""
    values = proposer.binned.table.columns[test.column].values
    below = np.max(values, where=values <= ramp.threshold, initial=-math.inf)
    above = np.min(values, where=values > ramp.threshold, initial=math.inf)
    return (
        test._replace(threshold=cut_between(float(below), float(above))) if above - below < math.inf else test
    )


def _rounded(term: Term, proposer: ConjunctionProposer) -> Term:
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
        threshold = sign * roundest(min(max(start + width, low + _ROUNDING * width), high), _ROUNDING * width)
        width = roundest(width, 1.5 * _ROUNDING * width)
        if column.attribute.kind == "date":
            threshold, width = float(round(threshold)), float(math.ceil(width))
        ramps.append(Ramp(ramp.values, threshold + 0.0, sign * width, fixed=True))
    return Term(term.classes, term.gate, tuple(ramps), term.cost, term.rule, term.points * scale)
