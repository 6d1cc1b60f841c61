"""Limited-memory BFGS with bounds, as a kernel that its caller feeds one evaluation at a time."""

from __future__ import annotations

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.table import Floats

DONE, VALUE, GRADIENT, CURVATURE = range(-1, 3)
"""What the search needs next: nothing, the value, the gradient too, or the Hessian's diagonal too."""
_MEMORY = 8
"""The places in the ring of recent moves and changes of gradient."""
POINT, RIDGE, FLOOR, CEILING, _BEST, _GRADIENT, _DIRECTION, _CURVATURE, _MOVES = range(9)
_CHANGES = _MOVES + _MEMORY
"""The rows of `vectors`. Kernels cannot allocate, so the search lives there and in `state`."""
FUNCTION, OBJECTIVE, _TOLERANCE, _LEFT, _LENGTH, _PAIRS, _SLOW_STEPS, _ALPHAS = range(8)
"""The entries of `state`. The objective is the function plus the L2 penalties."""
_UNSET = (0.0,) * (_ALPHAS + _MEMORY - _LENGTH)
_LONGEST_MOVE = 4.0
"""No step moves a parameter further than this."""
_LEAST_CURVATURE = 0.1
"""Added to the Hessian's diagonal, so that a flat direction does not give a huge step."""
_BACKTRACK = 0.3
"""A step that did not lower the value is shortened to this share."""


def new_search(size: int, evaluations: int, tolerance: float) -> tuple[Floats, Floats, int]:
    """The `vectors` and `state` of a search for the least function + Σ ridge × point², and its first need.

    The caller fills in the rows POINT, RIDGE, FLOOR and CEILING, and then calls `advance` until that is
    DONE. The search ends after so many evaluations, or once steps gain less than `tolerance`.
    """
    state = np.array([0.0, np.inf, tolerance, evaluations, *_UNSET])
    return np.zeros((_CHANGES + _MEMORY, size)), state, CURVATURE if evaluations > 1 else VALUE


@inline
def advance(function: float, derivatives: Floats, vectors: Floats, state: Floats) -> int:
    """Takes in the evaluation at the POINT, moves that to the next one to try, and says what it needs there.

    `derivatives` is (2, size). Once the search is DONE, the point is the best that it saw.
    """
    point, ridge, floor = vectors[POINT], vectors[RIDGE], vectors[FLOOR]
    best, direction, curvature = vectors[_BEST], vectors[_DIRECTION], vectors[_CURVATURE]
    gradient, value, tolerance = derivatives[0], function, state[_TOLERANCE]
    is_first = state[OBJECTIVE] == np.inf
    for index in range(len(point)):
        value += ridge[index] * point[index] * point[index]
        gradient[index] += 2 * ridge[index] * point[index]
        if is_first:
            curvature[index] = derivatives[1, index] + 2 * ridge[index] + _LEAST_CURVATURE
    if is_first or value < state[OBJECTIVE]:
        state[_SLOW_STEPS] = state[_SLOW_STEPS] + 1 if state[OBJECTIVE] - value < tolerance else 0
        _accept(point, gradient, vectors, state)
        state[FUNCTION], state[OBJECTIVE] = function, value
        _choose_direction(curvature, vectors, state)
        longest = 0.0
        for index in range(len(point)):
            longest = max(longest, abs(direction[index]))
        state[_LENGTH] = min(1.0, _LONGEST_MOVE / longest)
    else:
        state[_LENGTH] *= _BACKTRACK
    state[_LEFT] -= 1
    expected = -state[_LENGTH] * _dot(direction, vectors[_GRADIENT])
    goes_on = state[_LEFT] > 0 and state[_SLOW_STEPS] < 2 and expected > 0.05 * tolerance
    for index in range(len(point)):
        moved = max(best[index] + state[_LENGTH] * direction[index], floor[index])
        point[index] = min(moved, vectors[CEILING, index]) if goes_on else best[index]
    return DONE if not goes_on else GRADIENT if state[_LEFT] > 1 else VALUE


@kernel
def advance_from_python(function: float, derivatives: Floats, vectors: Floats, state: Floats) -> int:
    return advance(function, derivatives, vectors, state)


@inline
def _accept(point: Floats, gradient: Floats, vectors: Floats, state: Floats) -> None:
    place = int(state[_PAIRS]) % _MEMORY
    move, change = vectors[_MOVES + place], vectors[_CHANGES + place]
    for index in range(len(point)):
        bound = vectors[FLOOR if gradient[index] > 0 else CEILING, index]
        slope = 0.0 if point[index] == bound else gradient[index]
        move[index] = point[index] - vectors[_BEST, index]
        change[index] = slope - vectors[_GRADIENT, index]
        vectors[_BEST, index], vectors[_GRADIENT, index] = point[index], slope
    if state[OBJECTIVE] < np.inf and _dot(move, change) > 1e-12:
        state[_PAIRS] += 1


@inline
def _choose_direction(curvature: Floats, vectors: Floats, state: Floats) -> None:
    """The two-loop recursion of L-BFGS, with the first evaluation's curvature as the preconditioner."""
    direction, pairs = vectors[_DIRECTION], int(state[_PAIRS])
    # One place in the ring is always spare, since a rejected pair is written there too.
    oldest = max(pairs - _MEMORY + 1, 0)
    for index in range(len(direction)):
        direction[index] = -vectors[_GRADIENT, index]
    scale = 0.5
    for pair in range(pairs - 1, oldest - 1, -1):
        move, change = vectors[_MOVES + pair % _MEMORY], vectors[_CHANGES + pair % _MEMORY]
        overlap = _dot(move, change)
        alpha = state[_ALPHAS + pair % _MEMORY] = _dot(move, direction) / overlap
        spread = 0.0
        for index in range(len(direction)):
            direction[index] -= alpha * change[index]
            spread += change[index] * change[index] / curvature[index]
        if pair == pairs - 1:
            scale = overlap / spread
    for index in range(len(direction)):
        direction[index] *= scale / curvature[index]
    for pair in range(oldest, pairs):
        move, change = vectors[_MOVES + pair % _MEMORY], vectors[_CHANGES + pair % _MEMORY]
        correction = state[_ALPHAS + pair % _MEMORY] - _dot(change, direction) / _dot(move, change)
        for index in range(len(direction)):
            direction[index] += correction * move[index]


@inline
def _dot(left: Floats, right: Floats) -> float:
    result = 0.0
    for index in range(len(left)):
        result += left[index] * right[index]
    return result
