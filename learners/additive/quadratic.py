"""What adding, dropping or swapping a term would gain, by a quadratic model of the loss in the points.

One pass sums the products of the terms' degrees, and each move after that is a sweep of this small matrix.
The model needs only a loss's gradient and curvature. Under squared error it is exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from kb.engine.buffers import aligned_empty
from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    FLOAT32_LANES,
    WIDENED_LANES,
    Lanes,
    fill_float32,
    load_float32,
    load_widened,
    square_root,
    start_of,
    store,
    total,
)
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import Fit, Priors
from kb.learners.additive.terms import BLOCK, SHAPE_SIZE, ScoreTerm, ones_in, pack, set_shapes, write_degrees

_OUT, _IN, _BARRED = range(3)
LEAST_GAIN = 0.01
"""A move must lower the objective by this much."""
_TOLERATED_ERROR = 0.25
"""Double precision is used where single precision's errors could reach this share of a term's cost."""
_TIE = 1e-4
"""A later move must beat an earlier one by this share, so that rounding errors never break a tie."""

_SHORTLIST = 28
"""The most candidates whose products with each other are summed."""
_TRUSTED_STEP = 2.0
"""A Newton step that moves no points further than this is always a good start."""

_STRIP = 8
"""The terms that stay in the first-level cache while all later ones are multiplied by them."""


JITTER, PRECISE_JITTER = 2e-7, 1e-9
"""The least L2 penalty, as a share of a term's curvature. It lets copies of one term be fitted together, and
so must exceed the rounding errors of the products."""


class Quadratic:
    """The loss as a quadratic in the points of some `terms`: an intercept, those present, then `candidates`.

    It is least at the points that solve `hessian` × points = `pull`. Ramps are held still.
    """

    def __init__(self, fit: Fit, outputs: range, candidates: Sequence[ScoreTerm]) -> None:
        self._fit, self._outputs, self.present = fit, outputs, fit.terms_of(outputs)
        self.terms = [fit.intercepts[outputs[0]], *self.present, *candidates]
        derivatives, fitted = fit.derivatives(outputs), 1 + len(self.present)
        rounding = JITTER * float(derivatives[1].sum())
        is_close = any(rounding * term.points**2 > _TOLERATED_ERROR * term.cost for term in self.present)
        if len(candidates) > _SHORTLIST:
            self.terms[fitted:] = self._shortlist(sum_products(self.terms, fitted, derivatives, is_close))
        products = sum_products(self.terms, len(self.terms), derivatives, is_close)
        columns, self.pull = self._oriented(products)
        self.hessian = columns + np.tril(columns, -1).T
        self.jitter = (PRECISE_JITTER if is_close else JITTER) * columns.diagonal()
        self.signs = np.ascontiguousarray(products.records["sign"])

    def _oriented(self, products: Products) -> tuple[Floats, Floats]:
        """The Hessian's columns and the pull. With two classes, a term for the other counts against this."""
        records, gradients, _, columns = products
        towards, fitted = np.where(records["first"] == self._outputs[0], 1.0, -1.0), 1 + len(self.present)
        columns, points = columns * towards[:, None] * towards[: columns.shape[1]], records["points"][:fitted]
        # Starting from the residuals keeps the rounding errors of the products out of a close fit.
        pull = towards * gradients + (columns[:, :fitted] * points).sum(axis=1)
        pull[:fitted] += (np.tril(columns[:fitted, :fitted], -1) * points[:, None]).sum(axis=0)
        return columns, pull

    def _shortlist(self, products: Products) -> list[ScoreTerm]:
        """The candidates that promise most alone, by their products with the present terms only."""
        (columns, pull), fitted, priors = (
            self._oriented(products),
            1 + len(self.present),
            self._fit.problem.priors,
        )
        ridges = np.array([2 * priors.ridge(term) for term in self.terms]) + JITTER * products.curvatures
        matrix = np.column_stack([columns, pull])
        matrix[:fitted, :fitted] += np.tril(columns[:fitted], -1).T + np.diag(ridges[:fitted])
        costs, gains = np.array([priors.fixed_price(term) for term in self.terms]), np.empty(len(pull))
        _lone_gains(matrix, columns, products.curvatures + ridges, ridges, costs, gains)
        best = np.argsort(-gains[fitted:].astype(np.float32), kind="stable")[:_SHORTLIST]
        return [self.terms[fitted + place] for place in np.sort(best).tolist()]

    def matrix(self, ridges: Floats) -> Floats:
        """What `sweep` works on: the Hessian under these L2 penalties, bordered by the pull."""
        count = len(self.terms)
        matrix = np.zeros((count + 1, count + 1))
        matrix[:count, :count] = self.hessian + np.diag(2 * ridges + self.jitter)
        matrix[count, :count] = matrix[:count, count] = self.pull
        return matrix

    def fitted(self, terms: Sequence[ScoreTerm], points: Floats, evaluations: int) -> Fit:
        """The fit with these terms, an intercept and then others, under the true loss.

        It starts from the Newton step's `points`, unless they overshoot and the terms' own are better.
        """
        fit, starts = self._fit, self._fit.lifted(self._outputs, float(points[0]) - terms[0].points)
        stepped = [term.with_points(own) for term, own in zip(terms[1:], points[1:].tolist(), strict=True)]
        trial = fit.change(stepped, self.present, (), evaluations, starts)
        longest = max(
            (abs(new.points - old.points) for new, old in zip(stepped, terms[1:], strict=True)), default=0
        )
        if longest < _TRUSTED_STEP or trial.objective < fit.objective:
            return trial
        cautious = fit.change(terms[1:], self.present, (), evaluations)
        return cautious if cautious.objective < trial.objective else trial


class Stepwise:
    """Stepwise selection among the terms of a `Quadratic`, which starts with those that are present."""

    def __init__(self, quadratic: Quadratic, priors: Priors) -> None:
        self._quadratic, self._signs = quadratic, quadratic.signs
        ridges = np.array([priors.ridge(term) for term in quadratic.terms])
        self._matrix, self._ridges = quadratic.matrix(ridges), 2 * ridges + quadratic.jitter
        self._costs = np.array([priors.fixed_price(term) for term in quadratic.terms])
        self._states = np.full(len(ridges), _OUT)
        _enter(self._matrix, self._states, self._signs, 1 + len(quadratic.present))

    def selected(self, most_terms: int, share_of_lead: float) -> Stepwise | None:
        """The result of making the best move until none pays, or None if the terms stay as they are.

        A new term must also save `share_of_lead` of what the best one did. The others wait for a later round.
        """
        new = self._copy()
        _select(
            new._matrix, new._states, self._signs, self._costs, self._ridges, most_terms + 1, share_of_lead
        )
        chosen = np.flatnonzero(new._states == _IN).tolist()
        return None if chosen == list(range(1 + len(self._quadratic.present))) else new

    def near_misses(self, most_terms: int, least_ratio: float) -> Iterator[tuple[ScoreTerm, Stepwise]]:
        """Each term whose adding or dropping wins this share of what it loses, best first, and the result."""
        is_in, steps = self._states == _IN, self._matrix[:-1, -1]
        variances = np.abs(self._matrix.diagonal()[:-1])
        worths = steps**2 / (2 * np.where(is_in, variances, np.maximum(variances, self._ridges))) + 1e-12
        ratios = np.where(is_in, self._costs / worths, worths / (self._costs + 1e-12))
        may_enter = (self._states == _OUT) & (steps * self._signs >= 0) & (is_in.sum() <= most_terms)
        ratios = np.where(is_in | may_enter, ratios, 0).astype(np.float32).round(3)
        for index in np.argsort(-ratios, kind="stable")[: np.count_nonzero(ratios > least_ratio)].tolist():
            new = self._copy()
            _toggle(new._matrix, new._states, index)
            _bar_wrong_signs(new._matrix, new._states, self._signs)
            yield self._quadratic.terms[index], new

    def fitted(self, evaluations: int) -> Fit:
        chosen = np.flatnonzero(self._states == _IN)
        terms = [self._quadratic.terms[index] for index in chosen.tolist()]
        return self._quadratic.fitted(terms, self._matrix[chosen, -1], evaluations)

    def _copy(self) -> Stepwise:
        new = copy(self)
        new._matrix, new._states = self._matrix.copy(), self._states.copy()
        return new


@kernel
def _lone_gains(
    matrix: Floats, columns: Floats, curvatures: Floats, ridges: Floats, costs: Floats, gains: Floats
) -> None:
    """What each candidate would gain if it were added, or swapped for a present term, whichever is more."""
    fitted = columns.shape[1]
    for pivot in range(fitted):
        sweep(matrix, pivot)
    for new in range(fitted, len(matrix)):
        remainder, gains[new] = curvatures[new], -np.inf
        for old in range(fitted):
            remainder -= matrix[new, old] * columns[new, old]
        for old in range(fitted):
            shared, variance = matrix[new, old] if old else 0.0, -matrix[old, old]
            step = matrix[old, fitted] / variance if old else 0.0
            saved = costs[old] - step * matrix[old, fitted] / 2 if old else 0.0
            gradient, left = matrix[new, fitted] + shared * step, remainder + shared * shared / variance
            gains[new] = max(
                gains[new], saved + gradient * gradient / max(left, ridges[new]) / 2 - costs[new]
            )


@kernel
def _enter(matrix: Floats, states: Array, signs: Array, count: int) -> None:
    for index in range(count):
        _toggle(matrix, states, index)
    _bar_wrong_signs(matrix, states, signs)


@kernel
def _select(
    matrix: Floats, states: Array, signs: Array, costs: Floats, ridges: Floats, most: int, share: float
) -> None:
    last, lead = len(states), 0.0
    for _ in range(4 * last):
        best, added, dropped, size = LEAST_GAIN, 0, 0, 0
        for index in range(last):
            size += states[index] == _IN
        # Dropping the intercept, or adding it, stands for dropping or adding nothing.
        for old in range(last):
            if states[old] != _IN or (size >= most and not old):
                continue
            variance = -matrix[old, old]
            step = matrix[old, last] / variance if old else 0.0
            saved = costs[old] - step * matrix[old, last] / 2 if old else 0.0
            if saved > best * (1 + _TIE):
                best, added, dropped = saved, 0, old
            for new in range(1, last):
                if states[new] == _OUT:
                    shared = matrix[old, new] if old else 0.0
                    gradient = matrix[last, new] + shared * step
                    remainder = max(matrix[new, new] + shared * shared / variance, ridges[new])
                    gain = saved + gradient * gradient / remainder / 2 - costs[new]
                    is_allowed = signs[new] * gradient >= 0 and (old or gain > share * lead)
                    if gain > best * (1 + _TIE) and is_allowed:
                        best, added, dropped = gain, new, old
        if not added and not dropped:
            break
        for index in (dropped, added):
            if index:
                _toggle(matrix, states, index)
        _bar_wrong_signs(matrix, states, signs)
        lead = max(lead, best)


@kernel
def _bar_wrong_signs(matrix: Floats, states: Array, signs: Array) -> None:
    """Drops for good each term whose points have taken the wrong sign."""
    index = 0
    while index < len(states):
        if states[index] == _IN and signs[index] * matrix[index, len(states)] < 0:
            _toggle(matrix, states, index)
            states[index], index = _BARRED, 0
        index += 1


@kernel
def _toggle(matrix: Floats, states: Array, pivot: int) -> None:
    sweep(matrix, pivot)
    states[pivot] = _OUT if states[pivot] == _IN else _IN


class Products(NamedTuple):
    """Some terms' `TERM` records, and the loss's derivatives by their points.

    `gradients` are negative, and `curvatures` is the Hessian's diagonal. `columns` (terms, present) has its
    first columns, from the diagonal down.
    """

    records: Array
    gradients: Floats
    curvatures: Floats
    columns: Floats


def sum_products(
    terms: Sequence[ScoreTerm], present: int, derivatives: Array, precise: bool = False
) -> Products:
    """The products of all the terms with the first `present` ones, given `Loss.derivatives`.

    If `precise`, the columns are summed in double precision, which takes about three times as long.
    """
    records, ramps = pack(terms)
    sums, columns = np.zeros((2, len(terms))), np.zeros((len(terms), present))
    space = aligned_empty((len(terms) + 2, BLOCK), np.float32), np.empty((len(ramps), SHAPE_SIZE))
    _sum_products(records, ramps, derivatives, precise, *space, columns, sums)
    return Products(records, sums[0], sums[1], columns)


def degree_variances(terms: Sequence[ScoreTerm], weights: Array) -> Floats:
    """The weighted variance of each term's degrees. `weights` is (padded rows,)."""
    _, totals, squares, _ = sum_products(terms, 0, np.array([weights, weights]))
    whole = max(float(weights.sum(dtype=np.float64)), 1e-300)
    return np.maximum(squares / whole - (totals / whole) ** 2, 0)


@kernel
def _sum_products(
    terms: Array,
    ramps: Array,
    derivatives: Array,
    precise: bool,
    scratch: Array,
    shapes: Floats,
    columns: Floats,
    sums: Floats,
) -> None:
    set_shapes(terms, ramps, shapes)
    count, present = columns.shape
    ones, roots = ones_in(scratch[count]), scratch[count + 1]
    for block in range(0, derivatives.shape[1], BLOCK):
        rows, gradients = min(BLOCK, derivatives.shape[1] - block), derivatives[0, block:]
        for row in range(0, rows, FLOAT32_LANES):
            store(roots, row, square_root(load_float32(derivatives[1], block + row)))
        for index in range(count):
            own = scratch[index]
            write_degrees(terms[index], ramps, shapes, block, rows, ones, start_of(own))
            gradient = square = fill_float32(0.0)
            for row in range(0, rows, FLOAT32_LANES):
                degree = load_float32(own, row)
                scaled = degree * load_float32(roots, row)
                store(own, row, scaled)
                gradient += degree * load_float32(gradients, row)
                square += scaled * scaled
            sums[0, index] += total(gradient)
            sums[1, index] += total(square)
        for strip in range(0, present, _STRIP):
            for first in range(strip, count, 2):
                for other in range(strip, min(strip + _STRIP, present, first + 1), 2):
                    pairs = scratch[first:], scratch[other:], rows
                    if precise:
                        _add_corners(_multiply(load_widened, WIDENED_LANES, *pairs), first, other, columns)
                    else:
                        _add_corners(_multiply(load_float32, FLOAT32_LANES, *pairs), first, other, columns)


@kernel
def sweep(matrix: Floats, pivot: int) -> None:
    """The symmetric sweep operator on a Hessian, which takes a term into the fit or out of it.

    If the last column held the gradient, it then has the steps of the terms inside, and the diagonal has
    their variances, negated. For those outside, these are the gradient and the curvature that remain
    after regression on the terms inside.
    """
    inverse, own = 1 / matrix[pivot, pivot], matrix[pivot]
    for index in range(len(matrix)):
        if index != pivot:
            row, shared = matrix[index], matrix[index, pivot]
            factor = shared * inverse
            for other in range(len(row)):
                row[other] -= factor * own[other]
            row[pivot] = shared * abs(inverse)
    for other in range(len(own)):
        own[other] *= abs(inverse)
    own[pivot] = -inverse


@inline
def _multiply(
    load: Callable[..., Lanes], step: int, firsts: Array, others: Array, rows: int
) -> tuple[Any, ...]:
    """The four products of two terms with two others. Taking them at once halves the reading."""
    upper_left = upper_right = lower_left = lower_right = load(firsts, 0) * 0.0
    for row in range(0, rows, step):
        upper, lower = load(firsts, row), load(firsts, BLOCK + row)
        left, right = load(others, row), load(others, BLOCK + row)
        upper_left += upper * left
        upper_right += upper * right
        lower_left += lower * left
        lower_right += lower * right
    return total(upper_left), total(upper_right), total(lower_left), total(lower_right)


@inline
def _add_corners(sums: tuple[Any, ...], first: int, other: int, columns: Floats) -> None:
    for corner in range(4):
        term, column = first + corner // 2, other + corner % 2
        if column <= term < len(columns) and column < columns.shape[1]:
            columns[term, column] += sums[corner]
