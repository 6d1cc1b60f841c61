"""The kernel of the additive fitter: a loss and its derivatives, for terms made of gates and ramps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    LANES,
    Lanes,
    absolute,
    fill,
    load,
    load_mask,
    maximum,
    minimum,
    reciprocal,
    store,
    total,
    where,
)
from kb.engine.table import Array, Floats

BLOCK = 512
"""Rows that are worked on together, few enough for their scratch arrays to stay in the cache."""
TERM = np.dtype(
    [(name, np.int64) for name in ("first", "stop", "gate", "factors", "first_ramp", "stop_ramp")]
)
"""Adds to the outputs `first` to `stop`. `gate` and `factors` (or 0) are addresses.

Term i's points are parameter i.
"""
RAMP = np.dtype(
    [(name, np.int64) for name in ("values", "typical", "parameter")]
    + [(name, np.float64) for name in ("anchor", "unit", "least", "greatest")]
)
"""A `fitter.Ramp`, with addresses for arrays. Its shift is at `parameter`, and its stretch comes next."""

LOSS, GRADIENT, CURVATURE, ADD, REMOVE = range(5)
"""A pass sums the loss, the gradient too, or the curvature too; or it moves the scores by the points."""

_NEGLIGIBLE = 1e-3
"""A ramp's derivatives skip each run of 64 rows in which no row contributes more than this."""
NARROWEST = 1e-3
"""A ramp that its column's range has cut short still spans this share of its unit."""
_FOOT, _SLOPE, _BLANK, _FOOT_MOVES, _TOP_MOVES, _REACH, SHAPE_SIZE = range(7)
"""A ramp's shape during one pass: where its degree is 0, how fast that rises, a missing value's degree,
whether each end is inside the column's range and so moves with the parameters, and its signed width in units.
"""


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
    shapes: Floats,
    sums: Floats,
) -> float:
    """Does `task` for the rows `start` to `stop`, and returns their loss.

    `scores` (outputs, rows) holds the outputs being fitted, without the terms' points except for REMOVE.
    `sums` (2, parameters) gets the gradient and the Hessian's diagonal. `scratch`
    (terms + 2 × outputs + 1, BLOCK) and `shapes` (ramps, SHAPE_SIZE) are work space.

    `block_loss` gets a block's first row and length, then `rest`, `truth` and `weights` (see `losses`), then
    two arrays of (outputs, BLOCK). It replaces the scores in the first by the gradients, fills the second
    with the curvatures, and returns the block's loss.
    """
    outputs = len(scores)
    for index in range(len(parameters)):
        sums[0, index] = sums[1, index] = 0.0
    for index in range(len(ramps)):
        _set_shape(ramps[index], parameters, shapes[index])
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
            _add_term(terms[index], points, ramps, shapes, block, rows, degrees[index], values)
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
                        place = (shapes[part], block, rows, live)
                        _ramp_derivatives(ramps[part], parameters[index], place, products, into, squared)
    return loss


@kernel
def sum_products(
    terms: Array,
    ramps: Array,
    parameters: Floats,
    slopes: Floats,
    scratch: Floats,
    shapes: Floats,
    hessian: Floats,
    sums: Floats,
) -> None:
    """Sums what a Newton step on the terms' points needs, from each row's `slopes` (2, padded rows).

    `sums` (2, terms) gains each term's degree × negative gradient, and degree² × curvature. `hessian`
    (terms, present) gains the products of two degrees and the curvature, below its diagonal. `scratch`
    (terms + 2, BLOCK) and `shapes` (ramps, SHAPE_SIZE) are work space.
    """
    for index in range(len(ramps)):
        _set_shape(ramps[index], parameters, shapes[index])
    length = slopes.shape[1]
    for block in range(0, length, BLOCK):
        rows = min(BLOCK, length - block)
        for index in range(len(terms)):
            weighted = scratch[len(terms) + index % 2]
            gradient, square = fill(0.0), fill(0.0)
            for row in range(0, rows, LANES):
                degree = _term_degree(terms[index], ramps, shapes, block + row)
                product = degree * load(slopes, length + block + row)
                store(scratch, index * BLOCK + row, degree)
                store(weighted, row, product)
                gradient += degree * load(slopes, block + row)
                square += degree * product
            sums[0, index] += total(gradient)
            sums[1, index] += total(square)
            if index % 2 or index == len(terms) - 1:
                _add_products(scratch, rows, index - index % 2, hessian)


@inline
def _add_products(scratch: Floats, rows: int, first: int, hessian: Floats) -> None:
    """Adds to two rows of the Hessian at once, which halves the reading of the other terms' degrees."""
    count = len(hessian)
    for other in range(min(first + 1, hessian.shape[1])):
        upper, lower = fill(0.0), fill(0.0)
        for row in range(0, rows, LANES):
            degree = load(scratch, other * BLOCK + row)
            upper += load(scratch, count * BLOCK + row) * degree
            lower += load(scratch, (count + 1) * BLOCK + row) * degree
        if other < first:
            hessian[first, other] += total(upper)
        if first + 1 < count:
            hessian[first + 1, other] += total(lower)


@kernel
def fill_degrees(terms: Array, ramps: Array, parameters: Floats, shapes: Floats, degrees: Floats) -> None:
    """Writes the first term's degrees, which are (padded rows,). `shapes` is work space."""
    for index in range(len(ramps)):
        _set_shape(ramps[index], parameters, shapes[index])
    for row in range(0, len(degrees), LANES):
        store(degrees, row, _term_degree(terms[0], ramps, shapes, row))


@inline
def _set_shape(part: Any, parameters: Floats, shape: Floats) -> None:
    unit = abs(part.unit)
    centre = part.anchor + unit * parameters[part.parameter]
    width = unit * math.exp(parameters[part.parameter + 1])
    low = max(centre - width, part.least)
    high = max(min(centre + width, part.greatest), low + NARROWEST * unit)
    low_moves, high_moves = centre - width >= part.least, centre + width <= part.greatest
    rising = part.unit > 0
    shape[_FOOT], shape[_SLOPE] = (low, 1 / (high - low)) if rising else (high, 1 / (low - high))
    shape[_FOOT_MOVES], shape[_TOP_MOVES] = (low_moves, high_moves) if rising else (high_moves, low_moves)
    shape[_REACH], shape[_BLANK] = width / part.unit, 0.0
    if part.typical:
        shape[_BLANK] = total(_degree(load(part.typical, 0), shape) * load(part.typical, LANES))


@inline
def _degree(values: Lanes, shape: Floats) -> Lanes:
    """A ramp's degree, and 0 for a missing value."""
    return minimum(maximum((values - shape[_FOOT]) * shape[_SLOPE], 0.0), 1.0)


@inline
def _term_degree(term: Any, ramps: Array, shapes: Floats, row: int) -> Lanes:
    gate = load_mask(term.gate, row // LANES)
    degree = where(gate, 1.0, 0.0)
    if term.factors:
        degree *= load(term.factors, row)
    for part in range(term.first_ramp, term.stop_ramp if gate else 0):
        values = load(ramps[part].values, row)
        own = _degree(values, shapes[part])
        degree *= where(values == values, own, shapes[part, _BLANK]) if ramps[part].typical else own
    return degree


@inline
def _add_term(
    term: Any,
    points: float,
    ramps: Array,
    shapes: Floats,
    block: int,
    rows: int,
    degrees: Floats,
    scores: Floats,
) -> None:
    """Writes a term's degrees in one block to `degrees`, and adds points × degree to its outputs' scores."""
    for row in range(0, rows, LANES):
        degree = _term_degree(term, ramps, shapes, block + row)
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
    place: tuple[Floats, int, int, int],
    products: Floats,
    sums: Floats,
    squared: bool,
) -> None:
    """Adds the derivatives by a ramp's shift and stretch, or the sums of their squares.

    The squares only scale the steps, so they leave out the rows whose value is missing.
    """
    shape, block, rows, live = place
    by_level, by_offset, blanks = fill(0.0), fill(0.0), fill(0.0)
    for row in range(0, rows, LANES):
        if live >> (row // LANES) & 1:
            values, product = load(part.values, block + row), load(products, row)
            offset, sloping = _offset(values, shape)
            inverse = reciprocal(offset + 0.5)
            share = where(sloping, product, 0.0) * inverse
            if squared:
                share *= inverse
                offset *= offset
            by_level += share
            by_offset += share * offset
            if part.typical:
                blanks += where(values == values, 0.0, product)
    if shape[_BLANK] > 0 and not squared:
        offset, sloping = _offset(load(part.typical, 0), shape)
        share = where(sloping, load(part.typical, LANES), 0.0) * (total(blanks) / shape[_BLANK])
        by_level += share
        by_offset += share * offset
    level, tilt, reach = total(by_level), total(by_offset), points * shape[_SLOPE] * abs(part.unit)
    if squared:
        sums[part.parameter] += level * reach * reach
        sums[part.parameter + 1] += tilt * points * points
    else:
        by_foot = (tilt - level / 2) * reach * shape[_FOOT_MOVES]
        by_top = (-tilt - level / 2) * reach * shape[_TOP_MOVES]
        sums[part.parameter] += by_foot + by_top
        sums[part.parameter + 1] += (by_top - by_foot) * shape[_REACH]


@inline
def _offset(values: Lanes, shape: Floats) -> tuple[Lanes, int]:
    """The degree less a half on the ramp's slope and 0 elsewhere, and the mask of the slope."""
    offset = (values - shape[_FOOT]) * shape[_SLOPE] - 0.5
    sloping = absolute(offset) < 0.5 - 1e-9
    return where(sloping, offset, 0.0), sloping
