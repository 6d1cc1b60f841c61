"""The kernel of the additive fitter: a loss and its derivatives, for terms made of gates and ramps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kb.engine.jit import inline
from kb.engine.lanes import LANES, absolute, fill, load, load_mask, reciprocal, store, total, where
from kb.engine.measures import ramp
from kb.engine.table import Array, Floats

BLOCK = 512
"""Rows that are worked on together, few enough for their scratch arrays to stay in the cache."""
TERM = np.dtype([(name, np.int64) for name in ("first", "stop", "gate", "first_ramp", "stop_ramp")])
"""Adds to the outputs `first` to `stop`; `gate` is its mask's address. Term i's points are parameter i."""
RAMP = np.dtype([("values", np.int64), ("parameter", np.int64), ("anchor", np.float64), ("unit", np.float64)])
"""Its threshold is anchor + |unit| × parameter, and its width |unit| × exp(the next parameter).

`unit` is negative for a falling ramp. `values` is an address.
"""

LOSS, GRADIENT, CURVATURE, ADD, REMOVE = range(5)
"""A pass sums the loss, the gradient too, or the curvature too; or it moves the scores by the points."""

_NEGLIGIBLE = 1e-3
"""A ramp's derivatives skip each run of 64 rows in which no row contributes more than this."""


@inline
def run_pass(
    block_loss: Callable[..., float],
    task: int,
    start: int,
    stop: int,
    terms: Array,
    ramps: Array,
    parameters: Floats,
    scores: Floats,
    rest: Floats,
    truth: Array,
    weights: Floats,
    scratch: Floats,
    sums: Floats,
) -> float:
    """Does `task` for the rows `start` to `stop`, and returns their loss.

    `scores` (outputs, rows) holds the outputs being fitted, without the terms' points except for REMOVE.
    `sums` (4, parameters) gets the gradient and the Hessian's diagonal; its other two rows are work space,
    as is `scratch` (terms + 2 × outputs + 1, BLOCK).

    `block_loss` gets a block's first row and length, then `rest`, `truth` and `weights` (see `losses`), then
    two arrays of (outputs, BLOCK). It replaces the scores in the first by the gradients, fills the second
    with the curvatures, and returns the block's loss.
    """
    outputs = len(scores)
    for index in range(len(parameters)):
        sums[0, index] = sums[1, index] = 0.0
    thresholds, slopes = sums[2], sums[3]
    for index in range(len(ramps)):
        each = ramps[index]
        thresholds[index] = each.anchor + abs(each.unit) * parameters[each.parameter]
        slopes[index] = 0.5 / (each.unit * math.exp(parameters[each.parameter + 1]))
    values, curvatures = scratch[:outputs], scratch[outputs : 2 * outputs]
    products, degrees = scratch[2 * outputs], scratch[2 * outputs + 1 :]
    loss = 0.0
    for block in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - block)
        for output in range(outputs):
            for row in range(0, rows, LANES):
                store(values[output], row, load(scores[output], block + row))
        for index in range(len(terms)):
            points = -parameters[index] if task == REMOVE else parameters[index]
            _add_term(terms[index], points, ramps, thresholds, slopes, block, rows, degrees[index], values)
        if task >= ADD:
            for output in range(outputs):
                for row in range(0, rows, LANES):
                    store(scores[output], block + row, load(values[output], row))
        else:
            loss += block_loss(block, rows, rest, truth, weights, values, curvatures)
        if task in (GRADIENT, CURVATURE):
            for index in range(len(terms)):
                term = terms[index]
                for order in range(task):
                    by_output, into, squared = curvatures if order else values, sums[order], order == 1
                    whole, live = _points_derivative(term, degrees[index], by_output, rows, products, squared)
                    into[index] += whole
                    for part in range(term.first_ramp, term.stop_ramp if live else 0):
                        place = (thresholds[part], slopes[part], block, rows, live)
                        _ramp_derivatives(ramps[part], parameters[index], place, products, into, squared)
    return loss


@inline
def _add_term(
    term: Any,
    points: float,
    ramps: Array,
    thresholds: Floats,
    slopes: Floats,
    block: int,
    rows: int,
    degrees: Floats,
    scores: Floats,
) -> None:
    """Writes a term's degrees in one block to `degrees`, and adds points × degree to its outputs' scores."""
    for row in range(0, rows, LANES):
        gate = load_mask(term.gate, (block + row) // LANES)
        degree = where(gate, 1.0, 0.0)
        for part in range(term.first_ramp, term.stop_ramp if gate else 0):
            degree *= ramp(load(ramps[part].values, block + row), thresholds[part], slopes[part])
        store(degrees, row, degree)
        for output in range(term.first, term.stop):
            store(scores, output * BLOCK + row, load(scores, output * BLOCK + row) + degree * points)


@inline
def _points_derivative(
    term: Any, degrees: Floats, by_output: Floats, rows: int, products: Floats, squared: bool
) -> tuple[float, int]:
    """Multiplies the degrees, or their squares, by the term's outputs' rows of `by_output`.

    Returns the sum, and a bit for each 64 rows in which some product is large enough to matter.
    """
    running, live = fill(0.0), 0
    for row in range(0, rows, LANES):
        factor = load(by_output, term.first * BLOCK + row)
        for output in range(term.first + 1, term.stop):
            factor += load(by_output, output * BLOCK + row)
        degree = load(degrees, row)
        product = factor * degree * degree if squared else factor * degree
        store(products, row, product)
        running += product
        live |= ((absolute(product) > _NEGLIGIBLE) != 0) << (row // LANES)
    return total(running), live


@inline
def _ramp_derivatives(
    part: Any,
    points: float,
    place: tuple[float, float, int, int, int],
    products: Floats,
    sums: Floats,
    squared: bool,
) -> None:
    """Adds the derivatives by a ramp's threshold and log width, or the sums of their squares."""
    threshold, slope, block, rows, live = place
    by_threshold, by_width = fill(0.0), fill(0.0)
    for row in range(0, rows, LANES):
        if live >> (row // LANES) & 1:
            offset = (load(part.values, block + row) - threshold) * slope
            sloping = absolute(offset) < 0.5 - 1e-9
            offset = where(sloping, offset, 0.0)
            inverse = reciprocal(offset + 0.5)
            share = where(sloping, load(products, row), 0.0) * inverse
            if squared:
                share *= inverse
                offset *= offset
            by_threshold += share
            by_width += share * offset
    reach = points * slope * abs(part.unit)
    sums[part.parameter] += total(by_threshold) * (reach * reach if squared else -reach)
    sums[part.parameter + 1] += total(by_width) * (points * points if squared else -points)
