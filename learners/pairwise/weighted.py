"""What the compact methods that add points share: the gain of a candidate, and the growing of a stage."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.jit import kernel
from kb.engine.lanes import LANES, fill, load, maximum, total
from kb.engine.table import Examples, Floats
from kb.grammar.conditions import Condition
from kb.grammar.model import RuleSet
from kb.learners.additive.fitter import Additive, Fit, Priors, Term
from kb.learners.additive.growth import Growth, Proposer
from kb.learners.additive.stage import score_stage
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import rule_limit
from kb.learners.pairwise.points import Points
from kb.learners.shared.carrying import kept_scores
from kb.learners.shared.costs import row_weights

_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class Slopes:
    """For each row, how fast the loss falls as one class's score rises, and how that bends."""

    pulls: Floats
    bends: Floats
    ridge: float

    @classmethod
    def of(cls, fit: Fit, label: int, ridge: float) -> Slopes:
        chance, weights = fit.chance(range(label, label + 1)), fit.problem.weights
        pulls = pad_rows((fit.problem.labels == label) - chance) * weights
        return cls(pulls, pad_rows(chance * (1 - chance)) * weights, ridge)

    def moments(self, tile: Floats, factors: Floats, first_row: int = 0, floor: float = 0.0) -> Floats:
        """What `gains` needs, for candidates whose degrees are max(0, tile - floor) × the rows' factors."""
        sums = np.empty((3, len(tile)))
        _sum_moments(tile, first_row, floor, factors, self.pulls, self.bends, sums)
        return sums

    def gains(self, moments: Floats) -> Floats:
        """How far one Newton step on each candidate's points, and the bias, would lower the loss."""
        pull, bend, square = moments
        spread = square - bend**2 / max(self.bends.sum(), 1e-12)
        gains: Floats = (np.maximum(pull, 0) ** 2 / (2 * (spread + self.ridge))).round(6)
        return gains


def price_of_a_test(on_small_tables: float, points: Points) -> float:
    """The loss that each test must save. More rows offer more chance patterns, so it rises with them."""
    return float(on_small_tables * max(points.count / 500, 1) ** 0.3)


def additive_problem(examples: Examples, priors: Priors, options: Options) -> Additive:
    weights, offsets = row_weights(examples, options.balanced), kept_scores(options.given, examples)
    return Additive(examples, priors, weights, offsets)


def grow_rules(
    problem: Additive,
    points: Points,
    proposer: Proposer,
    condition_of: Callable[[Term], Condition],
    options: Options,
    monitor: Monitor,
) -> RuleSet:
    fit = problem.start()
    if not points.is_trivial:
        sides = [range(label, label + 1) for label in points.present_classes]
        fit = Growth(proposer, sides, rule_limit(options, len(sides)), monitor).run(fit)
    return RuleSet(
        attributes=points.attributes, stages=(score_stage(fit, points.classes, condition_of, _DECIMALS),)
    )


@kernel
def _sum_moments(
    tile: Floats, first_row: int, floor: float, factors: Floats, pulls: Floats, bends: Floats, sums: Floats
) -> None:
    width = tile.shape[1]
    for candidate in range(len(tile)):
        pull = bend = square = fill(0.0)
        for row in range(0, width, LANES):
            degree = maximum(load(tile, candidate * width + row) - floor, 0.0) * load(
                factors, first_row + row
            )
            bent = degree * load(bends, first_row + row)
            pull += degree * load(pulls, first_row + row)
            bend += bent
            square += bent * degree
        sums[0, candidate], sums[1, candidate], sums[2, candidate] = total(pull), total(bend), total(square)
