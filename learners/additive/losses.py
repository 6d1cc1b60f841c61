"""The losses of the additive fitter. A loss owns everything that depends on the kind of target.

A model has one score a row for each output: each class is an output, and an amount is the only one.
A new loss is a subclass of `Loss`. The selector needs nothing else.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Protocol

import numpy as np

from kb.engine.buffers import aligned_empty, aligned_zeros
from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    FLOAT32_LANES,
    exp,
    fill_float32,
    load_float32,
    log,
    maximum,
    minimum,
    square_root,
    start_of,
    store,
    total,
)
from kb.engine.table import Array, Examples, Floats
from kb.learners.additive.kernel import run_pass
from kb.learners.additive.lbfgs import DONE, advance
from kb.learners.additive.terms import BLOCK, FARTHEST, padded_float32
from kb.learners.rows.outliers import HANDFUL, OUTLIER_DEVIATIONS, dominant, most_outliers

_LARGEST_SCORE = 55.0
"""Scores are clipped to this size, so that no chance is too small for single precision."""
_LARGEST_LOG_RATE = 30.0
"""The same for the logarithm of a rate, as a multiple of the mean rate."""
_LEAST_OFFSET = -100.0
"""A class so far behind has no chance anyway, and a larger offset would cost its score precision."""
_PSEUDO_COUNT = 0.1
"""Added to each class's weight, so that a class without rows has a finite intercept."""
_BIAS_EXPONENT = 0.2
"""What a close fit leaves is more often bias than noise, so noise falls with this power of that share."""
_CLASS_RIDGE, _AMOUNT_RIDGE = 0.05, 2.0
"""The L2 penalty on log odds where there is no noise, and on points in standard deviations of an amount."""
LEAST_DISPERSION = 1e-6
"""The noise is taken for at least this share of the variance, or an exact fit would never be finished."""


class Scores(Protocol):
    """A model's scores, with whatever its loss caches about them. Every array is float32 (padded rows,)."""

    def of(self, output: int) -> Array:
        """One output's scores."""

    def predict(self, outputs: range) -> Array:
        """The chance of being in one of these classes, or the standardised amount."""

    def rest(self, outputs: Sequence[int]) -> tuple[Array, float]:
        """What the kernel must know of the other outputs while it fits these, and their part of the loss."""

    def updated(self, outputs: Sequence[int], raw: Array) -> Scores:
        """The scores with a row of `raw` for each of `outputs`."""


class Loss(ABC):
    """A weighted loss over the training rows. Arrays of rows are float32, and padding rows weigh nothing."""

    weights: Array
    """(padded rows,)"""
    offsets: Array | float
    """Fixed scores that the model's are added to: (outputs, padded rows), or 0."""
    truth: Array
    """What `Scores.predict` should give: (outputs, padded rows)."""
    intercepts: Floats
    """Where each output's intercept starts: (outputs,)."""
    run_passes: Callable[..., float]
    """`kernel.run_pass` with this loss, on a piece of the rows. On all of them, it runs the whole search."""
    dispersion = 1.0
    """What the weights have been divided by, to make the loss a log likelihood."""
    mistakes_bias_for_noise = True
    """Whether `noise` is low for a close fit only because its errors may be bias. An idle column has none."""

    def __init__(self, examples: Examples, weights: Floats | None) -> None:
        self.row_count = examples.row_count
        self.weights = padded_float32(np.ones(self.row_count) if weights is None else weights)
        self.no_rest = aligned_zeros(self.weights.shape, np.float32)

    @abstractmethod
    def scores(self, raw: Array) -> Scores:
        """Wraps an array of (outputs, padded rows)."""

    @abstractmethod
    def derivatives(self, scores: Scores, outputs: range) -> Array:
        """Each row's negative gradient and curvature as these scores rise together: (2, padded rows)."""

    @abstractmethod
    def ridge(self, unexplained: float) -> float:
        """The L2 penalty on points, where the rules leave this share of the loss."""

    def noise(self, unexplained: float) -> float:
        """From 0 to 1, how much of what theory allows a useless term gains by chance at such a fit."""
        return float(unexplained**_BIAS_EXPONENT)

    def calibrated(self, scores: Scores, parameters: int, robust: bool = True) -> Loss:
        """The loss as a negative log likelihood, given the noise that a fit of so many parameters leaves.

        If `robust`, a long tail of errors counts for less, so that no rule is chosen for one outlier.
        """
        return self

    def expecting(self, scores: Scores) -> Loss:
        """The same loss, where what these scores predict takes the place of the target."""
        loss = copy(self)
        loss.truth = np.array([scores.predict(range(own, own + 1)) for own in range(len(self.truth))])
        return loss


def as_pairs(derivatives: Array, rows: int) -> Floats:
    """The derivatives as the search reads them: float64 (rows, 2)."""
    pairs = np.empty((rows, 2))
    _transpose(derivatives, pairs)
    return pairs


@kernel
def _transpose(derivatives: Array, pairs: Floats) -> None:
    for row in range(len(pairs)):
        pairs[row, 0], pairs[row, 1] = derivatives[0, row], derivatives[1, row]


class LogLoss(Loss):
    """For classes: -log of the softmax chance of each row's class."""

    mistakes_bias_for_noise = False

    def __init__(self, examples: Examples, weights: Floats | None, offsets: Floats | None) -> None:
        super().__init__(examples, weights)
        labels, count = examples.labels, examples.class_count
        self.truth = padded_float32(labels == np.arange(count)[:, None])
        self.offsets = (
            0.0 if offsets is None else padded_float32((offsets - offsets.max(axis=0)).clip(_LEAST_OFFSET))
        )
        sizes = np.log(np.bincount(labels, weights, count) + _PSEUDO_COUNT)
        self.intercepts = sizes - sizes.mean()
        self.run_passes = _log_loss_passes
        self._own_weights = None if weights is None or weights.min() == weights.max() else self.weights

    def calibrated(self, scores: Scores, parameters: int, robust: bool = True) -> LogLoss:
        """Unequal weights hold less evidence than they seemed to, if the heavy rows now bear the errors."""
        if (own := self._own_weights) is None:
            return self
        variance = curvature = 0.0
        for label, truth in enumerate(self.truth):
            chances = scores.predict(range(label, label + 1)).astype(np.float64)
            variance += float(np.square(own * (truth - chances)).sum())
            curvature += float((own * chances * (1 - chances)).sum())
        loss = copy(self)
        loss.dispersion = float(np.float32(max(variance / max(curvature, LEAST_DISPERSION), 1)))
        loss.weights = padded_float32(own / loss.dispersion)
        return loss

    def ridge(self, unexplained: float) -> float:
        return _CLASS_RIDGE + self.noise(unexplained)

    def noise(self, unexplained: float) -> float:
        """Where the classes are nearly separated, few rows are in doubt, and chance has little to work on.

        It counts for less with many classes, since it takes several rules before any one is told apart.
        """
        return float(unexplained**2 * math.sqrt(2 / max(len(self.truth), 2)))

    def scores(self, raw: Array) -> Scores:
        return _Softmax(self, [_Logits(self, label, row) for label, row in enumerate(raw)])

    def derivatives(self, scores: Scores, outputs: range) -> Array:
        assert isinstance(scores, _Softmax)
        derivatives = aligned_empty((2, len(self.weights)), np.float32)
        truth = self.truth[outputs.start : outputs.stop]
        _log_loss_derivatives(
            scores.odds_of(outputs), scores.rest(outputs)[0], truth, self.weights, derivatives
        )
        return derivatives


class _Logits:
    """One class's scores and their exponentials. Fits that did not change them share this object.

    `own_total` is the weighted sum of the scores times the class's truth, which log loss subtracts.
    """

    def __init__(self, loss: LogLoss, label: int, raw: Array) -> None:
        self.raw, self.odds = raw, np.empty_like(raw)
        self.own_total, self.address = _exponentiate(raw, loss.truth[label], loss.weights, self.odds)


class _Softmax:
    """The `Scores` of log loss. `rest` is the sum of exp(score) over the other classes."""

    def __init__(self, loss: LogLoss, logits: list[_Logits]) -> None:
        self._loss, self._logits = loss, logits
        self._rest: tuple[list[int], tuple[Array, float]] | None = None

    def of(self, output: int) -> Array:
        return self._logits[output].raw

    def predict(self, outputs: range) -> Array:
        own = self.odds_of(outputs)
        chances: Array = own / (own + self.rest(outputs)[0])
        return chances

    def rest(self, outputs: Sequence[int]) -> tuple[Array, float]:
        others, latest = [label for label in range(len(self._logits)) if label not in outputs], self._rest
        if latest is None or latest[0] != others:
            own_totals = sum([self._logits[label].own_total for label in others])
            latest = self._rest = others, (self.odds_of(others), -own_totals)
        return latest[1]

    def updated(self, outputs: Sequence[int], raw: Array) -> Scores:
        logits = list(self._logits)
        for place, label in enumerate(outputs):
            logits[label] = _Logits(self._loss, label, raw[place])
        return _Softmax(self._loss, logits)

    def odds_of(self, labels: Sequence[int]) -> Array:
        if len(labels) < 2:
            return self._logits[labels[0]].odds if labels else self._loss.no_rest
        odds = np.empty_like(self._loss.weights)
        _add_up(np.array([self._logits[label].address for label in labels]), odds)
        return odds


@kernel
def _exponentiate(scores: Array, truth: Array, weights: Array, odds: Array) -> tuple[float, int]:
    """Fills `odds`, and returns the class's `own_total` and the address of the odds."""
    own_total = 0.0
    for block in range(0, len(scores), BLOCK):
        running = fill_float32(0.0)
        for row in range(block, min(block + BLOCK, len(scores)), FLOAT32_LANES):
            score = minimum(load_float32(scores, row), _LARGEST_SCORE)
            store(odds, row, exp(score))
            running += score * load_float32(truth, row) * load_float32(weights, row)
        own_total += total(running)
    return own_total, start_of(odds)


@kernel
def _add_up(addresses: Array, sums: Array) -> None:
    for row in range(0, len(sums), FLOAT32_LANES):
        running = fill_float32(0.0)
        for address in addresses:
            running += load_float32(address, row)
        store(sums, row, running)


@inline
def _log_loss_block(
    block: int,
    rows: int,
    rest: Array,
    truth: Array,
    labels: Array,
    weights: Array,
    values: Array,
    curvatures: Array,
) -> float:
    """The loss leaves out the `own_total` of the classes that are not being fitted."""
    loss = fill_float32(0.0)
    for row in range(0, rows, FLOAT32_LANES):
        all_odds, own_score = load_float32(rest, block + row), fill_float32(0.0)
        for place in range(len(values)):
            score = minimum(load_float32(values, place * BLOCK + row), _LARGEST_SCORE)
            own_score += score * load_float32(truth[labels[place]], block + row)
            odds = exp(score)
            store(values, place * BLOCK + row, odds)
            all_odds += odds
        weight, inverse = load_float32(weights, block + row), 1.0 / all_odds
        loss += weight * (log(all_odds) - own_score)
        for place in range(len(values)):
            chance = load_float32(values, place * BLOCK + row) * inverse
            wanted = load_float32(truth[labels[place]], block + row)
            store(values, place * BLOCK + row, weight * (chance - wanted))
            store(curvatures, place * BLOCK + row, weight * chance * (1.0 - chance))
    return float(total(loss))


@kernel
def _log_loss_passes(need: int, is_whole: bool, state: Floats, *piece: Any) -> float:
    while True:
        loss = run_pass(_log_loss_block, need, *piece)
        need = advance(loss, piece[-1], piece[4], state) if is_whole else DONE
        if need == DONE:
            return loss


@kernel
def _log_loss_derivatives(odds: Array, rest: Array, truth: Array, weights: Array, derivatives: Array) -> None:
    for row in range(0, len(weights), FLOAT32_LANES):
        inside = fill_float32(0.0)
        for label in range(len(truth)):
            inside += load_float32(truth[label], row)
        own, others, weight = load_float32(odds, row), load_float32(rest, row), load_float32(weights, row)
        inverse = 1.0 / (own + others)
        chance, miss = own * inverse, others * inverse
        store(derivatives[0], row, weight * (inside * miss - (1.0 - inside) * chance))
        store(derivatives[1], row, weight * chance * miss)


class SquaredError(Loss):
    """For amounts: half the squared error of the standardised target.

    A score stands for the amount `centre + scale × score`, where those are a robust mean and standard
    deviation of what the offsets leave unexplained. So prices and priors mean the same in any unit.
    `spread` is the variance of the standardised amounts: about 1, and more if there are outliers.
    """

    def __init__(self, examples: Examples, weights: Floats | None, offsets: Floats | None) -> None:
        super().__init__(examples, weights)
        amounts = examples.labels if offsets is None else examples.labels - offsets[0]
        self._own_weights = np.ones(self.row_count) if weights is None else weights
        self._few = most_outliers(amounts)
        median = float(np.quantile(amounts, 0.5, method="lower"))
        unit = float(np.abs(amounts - median).max()) or 1.0  # In this unit no square can overflow.
        amounts = (amounts - median) / unit
        robust = self._own_weights * _winsorising(np.abs(amounts), self._own_weights, self._few, 1e-100)
        mean = float(np.average(amounts, weights=robust))
        deviation = float(np.average((amounts - mean) ** 2, weights=robust) ** 0.5) or 1.0
        self.centre, self.scale = median + unit * mean, unit * deviation
        standardised = (amounts - mean) / deviation
        self.truth = padded_float32(standardised[None].clip(-FARTHEST, FARTHEST))
        self.weights, self.spread = padded_float32(robust), max(float(standardised.var()), 1.0)
        self.offsets, self.intercepts = 0.0, np.zeros(1)
        self.run_passes = _squared_error_passes

    def ridge(self, unexplained: float) -> float:
        return _AMOUNT_RIDGE / self.spread

    def calibrated(self, scores: Scores, parameters: int, robust: bool = True) -> SquaredError:
        sizes = np.abs(self.truth[0] - scores.of(0))[: self.row_count].astype(np.float64)
        factors = _winsorising(sizes, self._own_weights, self._few, LEAST_DISPERSION)
        if not robust:
            factors[~dominant(sizes, self._own_weights, self._few)] = 1
        variance = float(np.average(factors * sizes**2, weights=self._own_weights))
        return self.reweighted(factors, variance * self.row_count / max(self.row_count - parameters, 1))

    def reweighted(self, factors: Floats | float, variance: float) -> SquaredError:
        """The log likelihood under this variance, with a factor for each row's own weight."""
        loss = copy(self)
        loss.dispersion = max(variance, LEAST_DISPERSION)
        loss.weights = padded_float32(self._own_weights * factors / loss.dispersion)
        return loss

    def scores(self, raw: Array) -> Scores:
        return _Amounts(raw[0])

    def derivatives(self, scores: Scores, outputs: range) -> Array:
        return np.array([self.weights * (self.truth[0] - scores.of(0)), self.weights])


def _winsorising(sizes: Floats, weights: Floats | None, few: int, least_variance: float) -> Floats:
    """A factor for each row's weight that caps its squared error. The largest `few` cannot raise the cap."""
    edge = float(np.partition(sizes, -few - 1)[-few - 1])
    variance = float(np.average(np.minimum(sizes, edge) ** 2, weights=weights))
    cap = max(OUTLIER_DEVIATIONS * math.sqrt(max(variance, least_variance)), edge)
    return (cap / np.maximum(sizes, cap)) ** 2


class _Amounts:
    """The `Scores` of squared error. There is one output, so a change always fits all of them."""

    def __init__(self, raw: Array) -> None:
        self._raw = raw

    def of(self, output: int) -> Array:
        return self._raw

    def predict(self, outputs: range) -> Array:
        return self._raw

    def rest(self, outputs: Sequence[int]) -> tuple[Array, float]:
        return np.zeros_like(self._raw), 0.0

    def updated(self, outputs: Sequence[int], raw: Array) -> Scores:
        return type(self)(raw[0])


@inline
def _squared_error_block(
    block: int,
    rows: int,
    rest: Array,
    truth: Array,
    outputs: Array,
    weights: Array,
    values: Array,
    curvatures: Array,
) -> float:
    loss = fill_float32(0.0)
    for row in range(0, rows, FLOAT32_LANES):
        weight = load_float32(weights, block + row)
        error = load_float32(values, row) - load_float32(truth, block + row)
        loss += weight * error * error
        store(values, row, weight * error)
        store(curvatures, row, weight)
    return 0.5 * float(total(loss))


@kernel
def _squared_error_passes(need: int, is_whole: bool, state: Floats, *piece: Any) -> float:
    while True:
        loss = run_pass(_squared_error_block, need, *piece)
        need = advance(loss, piece[-1], piece[4], state) if is_whole else DONE
        if need == DONE:
            return loss


class TweedieLoss(Loss):
    """For counts and costs: half the Tweedie deviance, with a log link and an estimated dispersion.

    Its variance grows with the mean to the power 1.5, between that of a count and that of a price. A score
    stands for the amount `scale` × exp(score) × the row's exposure. A row is fitted as its rate, with its
    exposure as a weight.
    """

    def __init__(self, examples: Examples, weights: Floats, exposures: Floats) -> None:
        super().__init__(examples, weights)
        own, rates = weights * (exposures / exposures.max()), examples.labels / exposures
        own, self._few = own / own.mean(), most_outliers(rates)
        robust = own * _winsorising(own * (rates / rates.max()), None, self._few, 1e-100)
        self.scale = float(np.average(rates, weights=robust))
        self.truth = padded_float32((rates / self.scale)[None].clip(max=FARTHEST))
        self.weights, self._own_weights = padded_float32(robust), padded_float32(own)
        self.offsets, self.intercepts = 0.0, np.zeros(1)
        self.run_passes = _tweedie_passes

    def ridge(self, unexplained: float) -> float:
        return self.noise(unexplained)

    def calibrated(self, scores: Scores, parameters: int, robust: bool = True) -> TweedieLoss:
        """The dispersion makes the gradient's variance equal to the curvature, whatever the weights mean."""
        means, own, rows = scores.predict(range(1)), self._own_weights, self.row_count
        roots = np.sqrt(means)
        gradients = (own * np.abs(self.truth[0] - means) / roots).astype(np.float64)
        residuals = gradients / np.sqrt(roots)
        factors = np.sqrt(_winsorising(residuals, None, self._few, LEAST_DISPERSION))
        if not robust:  # More than a handful of large amounts are a pattern, which the factors must follow.
            factors[~dominant(residuals, np.ones(len(own)), min(self._few, HANDFUL))] = 1
        weights = own * factors
        variance = float(np.square(factors * gradients).sum() / (weights * roots).sum())
        loss = copy(self)
        loss.dispersion = max(variance * rows / max(rows - parameters, 1), LEAST_DISPERSION)
        loss.weights = padded_float32(weights / loss.dispersion)
        return loss

    def scores(self, raw: Array) -> Scores:
        return _Rates(raw[0])

    def derivatives(self, scores: Scores, outputs: range) -> Array:
        means = scores.predict(outputs)
        curvatures = self.weights * np.sqrt(means)
        return np.array([curvatures * (self.truth[0] / means - 1), curvatures])


class _Rates(_Amounts):
    """The `Scores` of the Tweedie loss."""

    def predict(self, outputs: range) -> Array:
        return np.asarray(np.exp(self._raw.clip(-_LARGEST_LOG_RATE, _LARGEST_LOG_RATE)))


@inline
def _tweedie_block(
    block: int,
    rows: int,
    rest: Array,
    truth: Array,
    outputs: Array,
    weights: Array,
    values: Array,
    curvatures: Array,
) -> float:
    loss = fill_float32(0.0)
    for row in range(0, rows, FLOAT32_LANES):
        weight, rate = load_float32(weights, block + row), load_float32(truth, block + row)
        score = maximum(minimum(load_float32(values, row), _LARGEST_LOG_RATE), -_LARGEST_LOG_RATE)
        root = exp(score * 0.5)
        gap, weight_over_root = root - square_root(rate), weight / root
        loss += weight_over_root * gap * gap
        store(values, row, weight_over_root * (root * root - rate))
        store(curvatures, row, weight * root)
    return 2.0 * float(total(loss))


@kernel
def _tweedie_passes(need: int, is_whole: bool, state: Floats, *piece: Any) -> float:
    while True:
        loss = run_pass(_tweedie_block, need, *piece)
        need = advance(loss, piece[-1], piece[4], state) if is_whole else DONE
        if need == DONE:
            return loss


LOSSES: dict[str, Callable[[Examples, Floats | None, Floats | None], Loss]] = {
    "log_loss": LogLoss,
    "squared_error": SquaredError,
}
"""Each loss, by the name that a kind of outcome gives as its `loss`."""
