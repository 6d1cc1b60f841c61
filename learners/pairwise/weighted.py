"""What the compact methods that add points share: the gain of a candidate, and the growing of a stage."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.jit import kernel
from kb.engine.lanes import LANES, fill, load, maximum, total
from kb.engine.table import Examples, Floats
from kb.grammar.conditions import Condition, IsMissing
from kb.grammar.model import RuleSet
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors, loss_for
from kb.learners.additive.regularisation import price_for_size
from kb.learners.additive.selection import Proposer, Selector, score_stage
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import rule_limit
from kb.learners.pairwise.points import Points
from kb.learners.rows.costs import row_weights
from kb.learners.writing.carrying import kept_scores

_DECIMALS = 2
_MISSING_PRICE, _MISSING_RIDGE = 1.5, 0.3
"""The loss that an `is missing` rule must save on a small table, and what is added to its curvature."""


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The loss's negative gradients and curvatures for one class, each (padded rows,), to rank candidates."""

    gradients: Floats
    curvatures: Floats
    ridge: float

    @classmethod
    def of(cls, fit: Fit, label: int, ridge: float) -> Derivatives:
        gradients, curvatures = pad_rows(fit.derivative_pairs(range(label, label + 1)).T)
        return cls(gradients, curvatures, ridge)

    def moments(self, tile: Floats, factors: Floats, first_row: int = 0, floor: float = 0.0) -> Floats:
        """Each candidate's sums of degree × gradient, degree × curvature and degree² × curvature.

        `tile` is (candidates, rows from `first_row`), and a degree is max(0, tile - floor) × the row's
        factor. The result is (3, candidates).
        """
        sums = np.empty((3, len(tile)))
        _sum_moments(tile, first_row, floor, factors, self.gradients, self.curvatures, sums)
        return sums

    def gains(self, moments: Floats) -> Floats:
        """How far one Newton step on each candidate's points, and the intercept, would lower the loss."""
        gradient, curvature, square = moments
        spread = square - curvature**2 / max(self.curvatures.sum(), 1e-12)
        gains: Floats = (np.maximum(gradient, 0) ** 2 / (2 * (spread + self.ridge))).round(6)
        return gains


class CompactProposer(Proposer, Protocol):
    def simplify(self, term: ScoreTerm) -> Iterable[ScoreTerm]:
        """Shorter forms of a term, without points."""

    def condition(self, term: ScoreTerm) -> Condition:
        """The term as it is written."""


def additive_problem(examples: Examples, priors: Priors, options: Options) -> AdditiveProblem:
    """The fitting problem for these rows, weighted as the options ask and offset by any `keep` rules."""
    weights, offsets = row_weights(examples, options.balanced), kept_scores(options.given, examples)
    return AdditiveProblem(loss_for(examples, weights, offsets), priors)


def grow_rules(
    problem: AdditiveProblem,
    points: Points,
    own: CompactProposer,
    options: Options,
    monitor: Monitor,
) -> RuleSet:
    """Grows a `score` stage from the proposer's terms."""
    fit, proposer = problem.start(), _WithMissingRules(own, points)
    if not points.is_trivial:
        spans = [range(label, label + 1) for label in points.present_classes]
        limit = rule_limit(options, len(spans))
        fit = Selector(proposer, spans, limit, monitor).run(fit, rounds=2 * limit).change()

    def written(term: ScoreTerm) -> Condition:
        return term.rule if isinstance(term.rule, IsMissing) else own.condition(term)

    stage = score_stage(fit, points.classes, written, _DECIMALS)
    return RuleSet.of(points.target, stage, attributes=points.attributes)


class _WithMissingRules:
    """Adds `is missing` rules to a method's proposals, since its own tests take a blank as typical."""

    def __init__(self, own: CompactProposer, points: Points) -> None:
        self._own, self._points = own, points
        self._blanks = pad_rows(points.blanks[points.incomplete])
        self._price = price_for_size(points.count, _MISSING_PRICE) + math.log(max(len(points.incomplete), 1))

    def propose(self, fit: Fit, outputs: range) -> Iterator[ScoreTerm]:
        yield from self._own.propose(fit, outputs)
        for term in (each for each in fit.terms_of(outputs) if not isinstance(each.rule, IsMissing)):
            yield from self._own.simplify(term)
        if len(self._blanks):
            derivatives = Derivatives.of(fit, outputs[0], _MISSING_RIDGE)
            gains = derivatives.gains(derivatives.moments(self._blanks, np.ones(self._blanks.shape[1])))
            if gains[best := int(gains.argmax())] > self._price:
                test = IsMissing(self._points.attributes[self._points.incomplete[best]].name)
                yield fit.problem.term(
                    outputs[0], self._blanks[best, : self._points.count], self._price, test
                )


@kernel
def _sum_moments(
    tile: Floats,
    first_row: int,
    floor: float,
    factors: Floats,
    gradients: Floats,
    curvatures: Floats,
    sums: Floats,
) -> None:
    width = tile.shape[1]
    for candidate in range(len(tile)):
        gradient = curvature = square = fill(0.0)
        for row in range(0, width, LANES):
            above_floor = maximum(load(tile, candidate * width + row) - floor, 0.0)
            degree = above_floor * load(factors, first_row + row)
            weighted = degree * load(curvatures, first_row + row)
            gradient += degree * load(gradients, first_row + row)
            curvature += weighted
            square += weighted * degree
        sums[0, candidate] = total(gradient)
        sums[1, candidate] = total(curvature)
        sums[2, candidate] = total(square)
