"""What adding, dropping or swapping a term would gain, by a quadratic model of the loss in the points.

One pass sums the products of the terms' degrees, and each move after that is a sweep of this small matrix.
The gain is a `Forecast` under any loss. Under squared error it is exact, which allows `Stepwise` selection.
"""

from collections.abc import Callable, Sequence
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
from kb.learners.additive.fitter import Fit
from kb.learners.additive.terms import BLOCK, SHAPE_SIZE, ScoreTerm, ones_in, pack, set_shapes, write_degrees

_DISTURBED = 0.02
"""A change disturbs a term if holding its points still would cost this share of the change's own effect."""

_OUT, _IN, _BARRED = range(3)
_LEAST_GAIN = 0.01
"""A move must lower the objective by this much."""
_TOLERATED_ERROR = 0.25
"""Double precision is used where single precision's errors could reach this share of a term's cost."""
_TIE = 1e-4
"""A later move must beat an earlier one by this share, so that rounding errors never break a tie."""

_STRIP = 8
"""The terms that stay in the first-level cache while all later ones are multiplied by them."""


JITTER, PRECISE_JITTER = 2e-7, 1e-9
"""The least L2 penalty, as a share of a term's curvature. It lets copies of one term be fitted together, and
so must exceed the rounding errors of the products."""


class Forecast:
    """One Newton step on the points of the terms that add to `outputs`, with each of some candidates.

    It takes one pass over the rows for all the candidates. Unlike a candidate's gradient alone, it sees that
    a term which resembles the present ones can gain much by taking their place. Ramps are held still.
    """

    def __init__(self, fit: Fit, outputs: range, candidates: Sequence[ScoreTerm]) -> None:
        self._terms = [fit.intercepts[outputs[0]], *related_terms(fit, outputs)]
        terms, count = [*self._terms, *candidates], len(self._terms)
        self._places = {term: place for place, term in enumerate(terms)}
        _, gradients, curvatures, columns = sum_products(terms, count, fit.derivatives(outputs))
        # With two classes, a term for the other class counts against this one.
        self._signs = [1.0 if outputs[0] in term.outputs else -1.0 for term in terms]
        self._points = [sign * term.points for sign, term in zip(self._signs, self._terms, strict=False)]
        ridges = np.array([2 * fit.problem.priors.ridge(term) for term in terms])
        self._matrix = np.empty((len(terms), count + 1))
        _solve(columns, gradients, curvatures, ridges, np.array(self._points), self._matrix)
        self._curvatures: list[float] = curvatures.tolist()

    def saving(self, add: ScoreTerm | None, drop: ScoreTerm | None = None) -> float:
        """The loss saved by adding a candidate, dropping a present term, or both."""
        saving = 0.0
        if drop:
            place = self._places[drop]
            points, variance = self._points[place], -self._matrix.item(place, place)
            saving -= points * points / variance / 2
        if add:
            index = self._places[add]
            gradient, remainder = self._matrix.item(index, -1), self._curvatures[index]
            if drop:
                share = self._matrix.item(index, place)
                gradient += share * points / variance
                remainder += share * share / variance
            if add.signed or gradient * self._signs[index] > 0:
                saving += gradient * gradient / remainder / 2
        return saving

    def disturbed(self, add: ScoreTerm | None, drop: ScoreTerm | None = None) -> list[ScoreTerm]:
        """The present terms whose points the change would move enough to be worth fitting again."""
        effects = [0.0] * len(self._terms)
        for term in filter(None, (add, drop)):
            place = self._places[term]
            moves = self._matrix[place].tolist()
            size = self._curvatures[place] if term is add else -moves[place]
            effects = [effect + move * move / size for effect, move in zip(effects, moves, strict=False)]
        own = zip(self._terms, effects, self._curvatures, strict=False)
        return [
            term
            for term, effect, curvature in own
            if effect * curvature > _DISTURBED and term.rule is not None
        ]


@kernel
def _solve(
    columns: Floats, gradients: Floats, curvatures: Floats, ridges: Floats, points: Floats, matrix: Floats
) -> None:
    """Sweeps the present terms in `matrix` (terms, present + 1), whose last column is for the gradient.

    A present term's row then has the inverse Hessian, negated. A candidate's has the coefficients of its
    regression on the present terms, and its curvature is replaced by the residual one.
    """
    count = len(points)
    for term in range(len(matrix)):
        curvatures[term] += ridges[term] + JITTER * curvatures[term]
        for other in range(count):
            matrix[term, other] = columns[max(term, other), min(term, other)]
        matrix[term, count] = gradients[term]
        if term < count:
            matrix[term, term] = curvatures[term]
            matrix[term, count] -= ridges[term] * points[term]
    for term in range(count):
        sweep(matrix, term)
    for term in range(count, len(matrix)):
        for other in range(count):
            curvatures[term] -= matrix[term, other] * columns[term, other]
        curvatures[term] = max(curvatures[term], ridges[term])


def related_terms(fit: Fit, outputs: range) -> list[ScoreTerm]:
    """The terms that move the same odds as these outputs do. With two classes, all of them do."""
    return fit.terms if len(fit.intercepts) <= 2 else [term for term in fit.terms if term.outputs == outputs]


class Stepwise:
    """The least-squares fit of the terms of `fit` and those that `enter`, and `candidates` to add."""

    def __init__(
        self, fit: Fit, enter: Sequence[ScoreTerm] = (), candidates: Sequence[ScoreTerm] = ()
    ) -> None:
        self._terms = terms = [*fit.intercepts, *fit.terms, *enter, *candidates]
        count, fitted, priors = len(terms), 1 + len(fit.terms), fit.problem.priors
        is_close = _is_close(fit)
        records, gradients, _, columns = sum_products(terms, count, fit.derivatives(range(1)), is_close)
        hessian, jitter = columns + np.tril(columns, -1).T, PRECISE_JITTER if is_close else JITTER
        self._ridges = 2 * np.array([priors.ridge(term) for term in terms]) + jitter * columns.diagonal()
        self._matrix = np.zeros((count + 1, count + 1))
        self._matrix[:count, :count] = hessian + np.diag(self._ridges)
        # Starting from the residuals keeps the rounding errors of the products out of a close fit.
        gradients += (hessian[:, :fitted] * records["points"][:fitted]).sum(axis=1)
        self._matrix[count, :count] = self._matrix[:count, count] = gradients
        self._costs = np.array([priors.fixed_price(term) for term in terms])
        self._signed, self._states = records["signed"] != 0, np.full(count, _OUT)
        _enter(self._matrix, self._states, self._signed, fitted + len(enter))

    def select(self, most_terms: int, share_of_lead: float = 0.0) -> None:
        """Makes the best move until none pays.

        A new term must also save `share_of_lead` of what the best one did. The others wait for a later round.
        """
        state = (self._matrix, self._states, self._signed)
        _select(*state, self._costs, self._ridges, most_terms + 1, share_of_lead)

    def terms(self) -> list[ScoreTerm]:
        """The intercept and the chosen terms, with their points."""
        chosen = np.flatnonzero(self._states == _IN).tolist()
        return [self._terms[index].with_points(self._matrix.item(index, -1)) for index in chosen]

    def importances(self) -> Floats:
        """For each of `terms`, how much the loss would rise without it."""
        chosen = np.flatnonzero(self._states == _IN)
        importances: Floats = self._matrix[chosen, -1] ** 2 / -self._matrix[chosen, chosen] / 2
        return importances


def _is_close(fit: Fit) -> bool:
    """Whether so little is left to explain that single precision could not compare the terms."""
    weight = float(fit.problem.loss.weights.sum())
    return any(JITTER * weight * term.points**2 > _TOLERATED_ERROR * term.cost for term in fit.terms)


@kernel
def _enter(matrix: Floats, states: Array, signed: Array, count: int) -> None:
    for index in range(count):
        _toggle(matrix, states, index)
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
            saved = costs[old] - step * matrix[old, last] / 2 if old else 0.0
            if saved > best * (1 + _TIE):
                best, added, dropped = saved, 0, old
            for new in range(1, last):
                if states[new] == _OUT:
                    shared = matrix[old, new] if old else 0.0
                    gradient = matrix[last, new] + shared * step
                    remainder = max(matrix[new, new] + shared * shared / variance, ridges[new])
                    gain = saved + gradient * gradient / remainder / 2 - costs[new]
                    is_allowed = (signed[new] or gradient > 0) and (old or gain > share * lead)
                    if gain > best * (1 + _TIE) and is_allowed:
                        best, added, dropped = gain, new, old
        if not added and not dropped:
            break
        for index in (dropped, added):
            if index:
                _toggle(matrix, states, index)
        _bar_negative(matrix, states, signed)
        lead = max(lead, best)


@kernel
def _bar_negative(matrix: Floats, states: Array, signed: Array) -> None:
    """Drops for good each term whose points have fallen below 0, unless it is signed."""
    index = 0
    while index < len(states):
        if states[index] == _IN and not signed[index] and matrix[index, len(states)] < 0:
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
