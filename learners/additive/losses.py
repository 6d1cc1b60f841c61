"""The losses of the additive fitter. A loss owns everything that depends on the kind of target.

A model has one score a row for each output: each class is an output, and an amount is the only one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from kb.engine.buffers import pack_mask, pad_rows
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, fill, load, log, minimum, rough_exp, store, total, where
from kb.engine.table import Array, Examples, Floats
from kb.learners.additive.kernel import BLOCK, run_pass

_LARGEST_SCORE = 200.0
"""Scores are clipped to this size, so that exp(score) cannot overflow."""
_PSEUDO_COUNT = 0.1
"""Added to each class's weight, so that a class without rows has a finite intercept."""


class Scores(Protocol):
    """A model's scores, with whatever its loss caches about them. Every array is (padded rows,)."""

    def of(self, output: int) -> Floats:
        """One output's scores."""

    def predict(self, outputs: range) -> Floats:
        """The chance of being in one of these classes, or the standardised amount."""

    def rest(self, outputs: Sequence[int]) -> Floats:
        """What the kernel must know of all the other outputs while it fits these."""

    def updated(self, outputs: Sequence[int], raw: Floats, loss: float) -> tuple[Scores, float]:
        """The scores with a row of `raw` for each of `outputs`, and the whole loss, given the kernel's."""


class Loss(ABC):
    """A weighted loss over the training rows. Padding rows weigh nothing."""

    weights: Floats
    """(padded rows,)"""
    offsets: Floats | float
    """Fixed scores that the model's are added to: (outputs, padded rows), or 0."""
    truth: Array
    """The target as the kernel reads it, with one row for each output."""
    intercepts: Floats
    """Where each output's intercept starts: (outputs,)."""
    run_pass: Callable[..., float]
    """`kernel.run_pass`, compiled with this loss's function for a block of rows."""

    def __init__(self, examples: Examples, weights: Floats | None) -> None:
        self.row_count = examples.row_count
        self.weights = pad_rows(np.ones(self.row_count) if weights is None else weights)

    @abstractmethod
    def scores(self, raw: Floats) -> Scores:
        """Wraps an array of (outputs, padded rows)."""

    @abstractmethod
    def derivatives(self, scores: Scores, outputs: range) -> Floats:
        """Each row's negative gradient and curvature as these outputs' scores rise together: (rows, 2)."""


def loss_for(examples: Examples, weights: Floats | None = None, offsets: Floats | None = None) -> Loss:
    """The loss for the kind of target. `weights` is (rows,), and `offsets` (outputs, rows) is in points."""
    return (LogLoss if examples.target.kind == "class" else SquaredError)(examples, weights, offsets)


class LogLoss(Loss):
    """For classes: -log of the softmax chance of each row's class. `truth` holds each class's packed mask."""

    def __init__(self, examples: Examples, weights: Floats | None, offsets: Floats | None) -> None:
        super().__init__(examples, weights)
        self._labels, count = examples.labels, examples.class_count
        self._rows_of = [np.flatnonzero(self._labels == label) for label in range(count)]
        self.truth = np.array([pack_mask(self._labels == label) for label in range(count)])
        self.offsets = 0.0 if offsets is None else pad_rows(offsets - offsets.max(axis=0))
        sizes = np.log(np.bincount(self._labels, self.weights[: self.row_count], count) + _PSEUDO_COUNT)
        self.intercepts = sizes - sizes.mean()
        self.run_pass = _log_loss_pass

    def scores(self, raw: Floats) -> Scores:
        return _Softmax([_Logits(*pair, self.weights) for pair in zip(raw, self._rows_of, strict=True)])

    def derivatives(self, scores: Scores, outputs: range) -> Floats:
        inside = (self._labels >= outputs.start) & (self._labels < outputs.stop)
        pairs = np.empty((self.row_count, 2))
        _log_loss_derivatives(scores.predict(outputs), inside, self.weights, pairs)
        return pairs


@dataclass(frozen=True, eq=False)
class _Logits:
    """One class's scores. Fits that did not change them share this object, and so its caches."""

    raw: Floats
    own_rows: Array
    weights: Floats

    @cached_property
    def odds(self) -> Floats:
        odds = np.empty_like(self.raw)
        _exponentiate(self.raw, odds)
        return odds

    @cached_property
    def own_total(self) -> float:
        """The weighted sum of the scores over the class's own rows, which log loss subtracts."""
        return float((self.raw[self.own_rows] * self.weights[self.own_rows]).sum())


@dataclass(frozen=True, eq=False)
class _Softmax:
    """The `Scores` of log loss. `rest` is the sum of exp(score) over the other classes."""

    logits: list[_Logits]

    def of(self, output: int) -> Floats:
        return self.logits[output].raw

    def predict(self, outputs: range) -> Floats:
        return self._odds_of(outputs) / self._all_odds

    def rest(self, outputs: Sequence[int]) -> Floats:
        if len(self.logits) == len(outputs) + 1:
            return self._odds_of([label for label in range(len(self.logits)) if label not in outputs])
        rest = self._all_odds * (1 + 1e-15)  # The margin keeps the difference above 0 despite rounding.
        rest -= self._odds_of(outputs)
        return rest

    def updated(self, outputs: Sequence[int], raw: Floats, loss: float) -> tuple[Scores, float]:
        logits = list(self.logits)
        for label, row in zip(outputs, raw, strict=True):
            old = logits[label]
            loss += old.own_total
            logits[label] = _Logits(row, old.own_rows, old.weights)
        return _Softmax(logits), loss - self._own_totals

    @cached_property
    def _all_odds(self) -> Floats:
        return self._odds_of(range(len(self.logits)))

    @cached_property
    def _own_totals(self) -> float:
        return sum(each.own_total for each in self.logits)

    def _odds_of(self, labels: Sequence[int]) -> Floats:
        return sum((self.logits[label].odds for label in labels[1:]), self.logits[labels[0]].odds)


@kernel
def _exponentiate(scores: Floats, odds: Floats) -> None:
    for row in range(0, len(scores), LANES):
        store(odds, row, rough_exp(minimum(load(scores, row), _LARGEST_SCORE)))


@inline
def _log_loss_block(
    block: int, rows: int, rest: Floats, truth: Array, weights: Floats, values: Floats, curvatures: Floats
) -> float:
    """The loss leaves out the `own_total` of the classes that are not being fitted."""
    loss = 0.0
    for row in range(0, rows, LANES):
        word = (block + row) // LANES
        all_odds, own_score = load(rest, block + row), fill(0.0)
        for label in range(len(values)):
            score = minimum(load(values, label * BLOCK + row), _LARGEST_SCORE)
            own_score = where(truth[label, word], score, own_score)
            odds = rough_exp(score)
            store(values, label * BLOCK + row, odds)
            all_odds += odds
        weight, inverse = load(weights, block + row), 1.0 / all_odds
        loss += total(weight * (log(all_odds) - own_score))
        for label in range(len(values)):
            chance = load(values, label * BLOCK + row) * inverse
            store(values, label * BLOCK + row, weight * where(truth[label, word], chance - 1.0, chance))
            store(curvatures, label * BLOCK + row, weight * chance * (1.0 - chance))
    return loss


@kernel
def _log_loss_pass(*arguments: Any) -> float:
    return run_pass(_log_loss_block, *arguments)


@kernel
def _log_loss_derivatives(chance: Floats, inside: Array, weights: Floats, pairs: Floats) -> None:
    for row in range(len(pairs)):
        pairs[row, 0] = weights[row] * (inside[row] - chance[row])
        pairs[row, 1] = weights[row] * chance[row] * (1 - chance[row])


class SquaredError(Loss):
    """For amounts: half the squared error of the standardised target.

    A score stands for the amount `centre + scale × score`, where those are the mean and standard deviation
    of what the offsets leave unexplained. So prices, priors and tolerances mean the same in any unit.
    """

    def __init__(self, examples: Examples, weights: Floats | None, offsets: Floats | None) -> None:
        super().__init__(examples, weights)
        unexplained = examples.labels if offsets is None else examples.labels - offsets[0]
        self.centre = float(np.average(unexplained, weights=weights))
        self.scale = float(np.average((unexplained - self.centre) ** 2, weights=weights) ** 0.5) or 1.0
        self.truth = pad_rows((examples.labels[None] - self.centre) / self.scale)
        self.offsets = 0.0 if offsets is None else pad_rows(offsets / self.scale)
        self.intercepts = np.zeros(1)
        self.run_pass = _squared_error_pass

    def reweighted(self, weights: Floats) -> SquaredError:
        """The loss with other weights for its rows, and the same meaning of a score."""
        loss = copy(self)
        loss.weights = pad_rows(weights)
        return loss

    def scores(self, raw: Floats) -> Scores:
        return _Amounts(raw[0])

    def derivatives(self, scores: Scores, outputs: range) -> Floats:
        residuals = self.truth[0] - scores.of(0)
        return np.column_stack([self.weights * residuals, self.weights])[: self.row_count]


@dataclass(frozen=True, eq=False)
class _Amounts:
    """The `Scores` of squared error. There is one output, so a change always fits all of them."""

    raw: Floats

    def of(self, output: int) -> Floats:
        return self.raw

    def predict(self, outputs: range) -> Floats:
        return self.raw

    def rest(self, outputs: Sequence[int]) -> Floats:
        return np.zeros_like(self.raw)

    def updated(self, outputs: Sequence[int], raw: Floats, loss: float) -> tuple[Scores, float]:
        return _Amounts(raw[0]), loss


@inline
def _squared_error_block(
    block: int, rows: int, rest: Floats, truth: Array, weights: Floats, values: Floats, curvatures: Floats
) -> float:
    loss = 0.0
    for row in range(0, rows, LANES):
        weight, error = load(weights, block + row), load(values, row) - load(truth, block + row)
        loss += 0.5 * total(weight * error * error)
        store(values, row, weight * error)
        store(curvatures, row, weight)
    return loss


@kernel
def _squared_error_pass(*arguments: Any) -> float:
    return run_pass(_squared_error_block, *arguments)
