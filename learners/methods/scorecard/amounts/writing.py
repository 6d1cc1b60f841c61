"""Writes a fitted scorecard of amounts as rules, in round numbers and the target's own units."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kb.grammar.model import Rule
from kb.learners.additive.fitter import AdditiveProblem, Fit
from kb.learners.additive.products import sum_products
from kb.learners.additive.stepwise import Stepwise
from kb.learners.additive.terms import ScoreTerm
from kb.learners.methods.scorecard.amounts.noise import Amounts
from kb.learners.methods.scorecard.amounts.terms import AmountTerms
from kb.learners.methods.scorecard.finishing import rounded_term, written_tests
from kb.learners.search.bins import BinSide
from kb.learners.writing.rounding import roundest

_SHRINKAGE = 0.5
"""A rule that barely pays its price was picked partly for luck. Its curvature is raised by this share."""
_SHRINKAGE_EXPONENT = 0.25
"""Shrinkage falls with this power of the unexplained share."""
_END_ERRORS = 3.0
"""Rounding may move a ramp's ends by this share of its length, over its points in standard errors."""
_POINT_ERRORS, _POINT_SHARE = 0.7, 0.05
"""Rounding may move points by so many standard errors, up to this share of them."""
_MOSTLY = 0.75
"""A lone threshold is written with `>`, unless the mean row would then get this share of its points."""


def written_rules(fit: Fit, amounts: Amounts, terms: AmountTerms) -> list[Rule]:
    """The rules that have conditions, from the most important down.

    The points are fitted again, so that a long tail that counted for little while the rules were chosen gets
    its share of them.
    """
    noise = amounts.noise(fit)
    problem = amounts.problem(noise.influence() / noise.variance)
    strength = _SHRINKAGE * min(noise.variance, 1.0) ** _SHRINKAGE_EXPONENT
    distinct: dict[frozenset[object], ScoreTerm] = {}
    whole = float(problem.loss.weights.sum(dtype=np.float64))
    for term, (total, squares) in zip(fit.terms, _sums(problem, fit.terms), strict=True):
        errors = abs(term.points) * math.sqrt(squares)
        plain = _turned(rounded_term(term, terms, _END_ERRORS / max(errors, 1.0)), abs(total) / whole, terms)
        ridge = term.ridge + strength * term.cost / max(term.points**2, 1e-12)
        distinct.setdefault(frozenset(written_tests(plain)), replace(plain, ridge=ridge))
    stepwise = Stepwise(problem.fit(fit.intercepts, list(distinct.values()), 0))
    _, *fitted = stepwise.terms()

    sums = _sums(problem, fitted)
    rules = []
    for place in np.argsort(-stepwise.worths()[1:].astype(np.float32), kind="stable").tolist():
        term, (_, squares) = fitted[place], sums[place]
        exact, error = amounts.scale * term.points, amounts.scale / math.sqrt(max(squares, 1e-12))
        points = roundest(exact, min(_POINT_SHARE * abs(exact), _POINT_ERRORS * error))
        if points:
            sign = min(terms.leanings(term.rule), default=1)
            rules.append(Rule("", terms.binned.condition(written_tests(term)), "", sign * points))
    return rules


def _sums(problem: AdditiveProblem, terms: list[ScoreTerm]) -> list[tuple[float, float]]:
    """For each term, the weighted sums of its degrees and of their squares."""
    if not terms:
        return []
    _, totals, squares, _ = sum_products(terms, 0, np.array([problem.loss.weights] * 2))
    return list(zip(totals.tolist(), squares.tolist(), strict=True))


def _turned(term: ScoreTerm, share: float, terms: AmountTerms) -> ScoreTerm:
    """A term of one test, or its opposite if that reads better: it rises, or names the exception.

    `share` is the term's mean degree.
    """
    opposite = terms.opposite(term.rule[0]) if len(term.rule) == 1 else None
    if not opposite:
        return term
    most = {BinSide.ABOVE: _MOSTLY, BinSide.BELOW: 1 - _MOSTLY, BinSide.AMONG: 0.5}[
        BinSide(term.rule[0].side)
    ]
    other = terms.rebuilt(term, (opposite,), tuple(ramp._replace(unit=-ramp.unit) for ramp in term.ramps))
    return other if round(share, 4) > most and terms.is_supported(written_tests(other)) else term
