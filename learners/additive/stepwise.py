"""Stepwise selection under squared error, where the gain of adding, dropping or swapping a term is exact.

One pass sums the products of all the terms' degrees. Each move after that is a sweep of this small matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.engine.buffers import aligned_empty
from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import AdditiveProblem, ScoreTerm, pack
from kb.learners.additive.kernel import BLOCK, SHAPE_SIZE, sum_products

_OUT, _IN, _BARRED = range(3)
_LEAST_GAIN = 0.01
"""A move must lower the objective by this much."""
_JITTER = 1e-9
"""The least L2 penalty, as a share of a term's curvature. It lets copies of one term be fitted together."""
_TIE = 1e-6
"""A later move must beat an earlier one by this share, so that rounding errors never break a tie."""


class Stepwise:
    """The least-squares fit of the `present` terms, of which the first is the intercept, and `candidates`."""

    def __init__(
        self, problem: AdditiveProblem, present: Sequence[ScoreTerm], candidates: Sequence[ScoreTerm] = ()
    ) -> None:
        self._terms = terms = [*present, *candidates]
        loss, count = problem.loss, len(terms)
        slopes = aligned_empty((2, len(loss.weights)))
        slopes[0], slopes[1] = (loss.truth - loss.offsets)[0] * loss.weights, loss.weights
        model, products, sums = pack(terms, range(1)), np.zeros((count, count)), np.zeros((2, count))
        space = aligned_empty((count + 2, BLOCK)), np.empty((len(model[1]), SHAPE_SIZE))
        sum_products(*model, slopes, *space, products, sums)

        self._matrix = np.zeros((count + 1, count + 1))
        ridges = np.array([problem.priors.ridge(term) for term in terms])
        self._ridges = 2 * ridges + _JITTER * sums[1]
        self._matrix[:count, :count] = products + products.T + np.diag(sums[1] + self._ridges)
        self._matrix[count, :count] = self._matrix[:count, count] = sums[0]
        self._costs = np.array([problem.price((term,)) for term in terms]) - ridges * model[2][:count] ** 2
        self._signed = np.array([term.signed for term in terms])
        self._states = np.full(count, _OUT)
        _enter(self._matrix, self._states, self._signed, len(present))

    def select(self, most_terms: int, share_of_lead: float = 0.0) -> None:
        """Makes the best move until none pays.

        A new term must also save `share_of_lead` of what the best one did. The others wait for rivals.
        """
        state = (self._matrix, self._states, self._signed)
        _select(*state, self._costs, self._ridges, most_terms + 1, share_of_lead)

    def terms(self) -> list[ScoreTerm]:
        """The intercept and the chosen terms, with their points."""
        chosen = np.flatnonzero(self._states == _IN).tolist()
        return [replace(self._terms[index], points=self._matrix.item(index, -1)) for index in chosen]

    def worths(self) -> Floats:
        """For each of `terms`, how much the loss would rise without it."""
        chosen = np.flatnonzero(self._states == _IN)
        worths: Floats = self._matrix[chosen, -1] ** 2 / -self._matrix[chosen, chosen] / 2
        return worths


@kernel
def _enter(matrix: Floats, states: Array, signed: Array, count: int) -> None:
    for index in range(count):
        _sweep(matrix, states, index)
    _bar_negative(matrix, states, signed)


@kernel
def _select(
    matrix: Floats, states: Array, signed: Array, costs: Floats, ridges: Floats, most: int, share: float
) -> None:
    last, lead = len(states), 0.0
    for _ in range(4 * last):
        best, added, dropped, size = _LEAST_GAIN, 0, 0, 0
        for index in range(last):
            size += states[index] == _IN
        # Dropping the intercept, or adding it, stands for dropping or adding nothing.
        for old in range(last):
            if states[old] != _IN or (size >= most and not old):
                continue
            variance = -matrix[old, old]
            step = matrix[old, last] / variance if old else 0.0
            refund = costs[old] - step * matrix[old, last] / 2 if old else 0.0
            if refund > best * (1 + _TIE):
                best, added, dropped = refund, 0, old
            for new in range(1, last):
                if states[new] == _OUT:
                    shared = matrix[old, new] if old else 0.0
                    gradient = matrix[last, new] + shared * step
                    remainder = max(matrix[new, new] + shared * shared / variance, ridges[new])
                    gain = refund + gradient * gradient / remainder / 2 - costs[new]
                    is_allowed = (signed[new] or gradient > 0) and (old or gain > share * lead)
                    if gain > best * (1 + _TIE) and is_allowed:
                        best, added, dropped = gain, new, old
        if not added and not dropped:
            break
        for index in (dropped, added):
            if index:
                _sweep(matrix, states, index)
        _bar_negative(matrix, states, signed)
        lead = max(lead, best)


@kernel
def _bar_negative(matrix: Floats, states: Array, signed: Array) -> None:
    """Drops for good each term whose points have fallen below 0, unless it is signed."""
    index = 0
    while index < len(states):
        if states[index] == _IN and not signed[index] and matrix[index, len(states)] < 0:
            _sweep(matrix, states, index)
            states[index], index = _BARRED, 0
        index += 1


@kernel
def _sweep(matrix: Floats, states: Array, pivot: int) -> None:
    """The symmetric sweep operator, which takes a term into the fit or out of it.

    The last column then has the points of the terms inside, and the diagonal their variances, negated. For
    those outside, these are the gradient and the curvature that the terms inside cannot imitate.
    """
    inverse, own = 1 / matrix[pivot, pivot], matrix[pivot]
    for index in range(len(matrix)):
        if index != pivot:
            row, factor = matrix[index], own[index] * inverse
            for other in range(len(row)):
                row[other] -= factor * own[other]
    for index in range(len(matrix)):
        matrix[index, pivot] = own[index] = own[index] * abs(inverse)
    own[pivot] = -inverse
    states[pivot] = _OUT if states[pivot] == _IN else _IN
