"""The amounts to be fitted, how noisy they are, and how much each row counts."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.losses import SquaredError
from kb.learners.rows.outsized import CAP, dominant, few_of

_LEAST_VARIANCE = 1e-6
"""The noise is taken for at least this share of the variance, or an exact fit would never be finished."""
_SHIFT_RIDGE, _STRETCH_RIDGE = 1.0, 1.0
"""The L2 penalties on a ramp's place and width. Each term carries its own for its points."""


class Noise:
    """The variance of residuals that count for `cap` at most. The largest `few` cannot raise the cap."""

    def __init__(self, residuals: Floats, weights: Floats, few: int, least_variance: float) -> None:
        self._sizes, self._weights, self._few = np.abs(residuals), weights, few

        def variance(limit: float) -> float:
            squares = weights * np.minimum(self._sizes, limit) ** 2
            return max(float(squares.sum() / weights.sum()), least_variance)

        edge = float(np.partition(self._sizes, -few - 1)[-few - 1])
        self.cap = max(CAP * math.sqrt(variance(edge)), edge)
        self.variance = variance(self.cap)
        self.capped: Floats = residuals.clip(-self.cap, self.cap)

    def trust(self) -> Floats:
        """A factor for each row's weight, under which no row has more squared error than one at the cap."""
        return (self.cap / np.maximum(self._sizes, self.cap)) ** 2

    def influence(self) -> Floats:
        """As `trust`, but only for rows that would settle the points alone. A long tail counts in full."""
        return np.where(dominant(self._sizes, self._weights, self._few), self.trust(), 1.0)


class Amounts:
    """Amounts that are not all equal, standardised in a way that a few large ones cannot upset.

    A score stands for `centre + scale × score`. `evidence` is the number of unweighted rows that would tell
    as much. `spread` is the variance of the scores' targets: about 1, and more if some are far out.
    """

    def __init__(self, examples: Examples, weights: Floats) -> None:
        self.weights, self.evidence = weights, float(weights.sum())
        self._few = few_of(examples.labels)
        median = float(np.quantile(examples.labels, 0.5, method="lower"))
        unit = float(np.abs(examples.labels - median).max())  # In this unit no square can overflow.
        offsets = (examples.labels - median) / unit
        trust = Noise(offsets, weights, self._few, 1e-100).trust()
        self._loss = SquaredError(replace(examples, labels=offsets), weights * trust, None)
        self.centre, self.scale = median + unit * self._loss.centre, unit * self._loss.scale
        self._truth = (offsets - self._loss.centre) / self._loss.scale
        self.spread = max(float(self._truth.var()), 1.0)

    def start(self) -> Fit:
        return AdditiveProblem(self._loss, Priors(intercept=0.0)).start()

    def noise(self, fit: Fit) -> Noise:
        residuals = self._truth - fit.scores.of(0)[: len(self._truth)]
        return Noise(residuals, self.weights, self._few, _LEAST_VARIANCE)

    def problem(self, factors: Array) -> AdditiveProblem:
        """The problem in which each row's weight is multiplied by its factor.

        Factors of 1 / the noise's variance make the loss a log likelihood, which is the unit of prices.
        """
        priors = Priors(0.0, 0.0, _SHIFT_RIDGE, _STRETCH_RIDGE)
        return AdditiveProblem(self._loss.reweighted(self.weights * factors), priors)
