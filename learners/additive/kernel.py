"""The kernel of the additive fitter: a loss and its derivatives, for terms made of gates and ramps.

Rows are worked on in single precision. Sums over blocks of rows, and the parameters, are in double.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    FLOAT32_LANES,
    LANES,
    Lanes,
    absolute,
    fill_float32,
    load_float32,
    maximum,
    start_of,
    store,
    total,
    where,
)
from kb.engine.table import Array, Floats
from kb.learners.additive.lbfgs import CEILING, FLOOR, POINT, RIDGE
from kb.learners.additive.terms import (
    BLANK,
    BLOCK,
    FOOT,
    FOOT_MOVES,
    REACH,
    SLOPE,
    TOP_MOVES,
    TYPICAL_VALUES,
    add_points,
    copy_rows,
    ones_in,
    place_outputs,
    set_shape,
    write_degrees,
)

_NEGLIGIBLE = 1e-3
"""A ramp's derivatives skip each run of 64 rows in which no row contributes more than this."""
_HALF_SLOPE = 0.5 - 1e-5
"""A degree within this of a half is on the slope. The margin keeps the ends out despite rounding."""
_FROZEN = 1e30
"""An L2 penalty so large that its parameter stays at 0."""
_LEAST_STRETCH = -6.0
"""A ramp can narrow to exp(this) of its first width, by when it is in effect a step."""


@kernel
def prepare(terms: Array, ramps: Array, outputs: Array, priors: Any, vectors: Floats) -> float:
    """Readies the records of `pack` for passes over these `outputs`, and returns the terms' costs.

    The search's `vectors` get the parameters, their L2 penalties and their bounds. Each term's points
    come first, and then each ramp's shift and stretch. `priors` are the fields of `Priors`.
    """
    on_points, on_intercept, on_shift, on_stretch = priors
    parameters, ridges, floors, costs = vectors[POINT], vectors[RIDGE], vectors[FLOOR], 0.0
    ceilings = vectors[CEILING]
    place_outputs(terms, outputs)
    for index, term in enumerate(terms):
        costs += term.cost
        parameters[index] = term.points
        ridges[index] = on_intercept if term.is_intercept else on_points + term.ridge
        floors[index] = 0.0 if term.sign > 0 else -math.inf
        ceilings[index] = 0.0 if term.sign < 0 else math.inf
    for index, ramp in enumerate(ramps):
        at = len(terms) + 2 * index
        parameters[at], parameters[at + 1] = ramp.shift, ramp.stretch
        ridges[at], ridges[at + 1] = (_FROZEN, _FROZEN) if ramp.fixed else (on_shift, on_stretch)
        floors[at], floors[at + 1] = -math.inf, _LEAST_STRETCH
        ceilings[at] = ceilings[at + 1] = math.inf
    return costs


@inline
def run_pass(
    block_loss: Callable[..., float],
    need: int,
    start: int,
    stop: int,
    terms: Array,
    ramps: Array,
    vectors: Floats,
    scores: Array,
    rest: Array,
    truth: Array,
    outputs: Array,
    weights: Array,
    scratch: Array,
    shapes: Floats,
    sums: Floats,
) -> float:
    """Returns the loss of the rows `start` to `stop`, and sums the derivatives that the search `need`s.

    `scores` (outputs, rows) holds the `outputs` being fitted, without the terms' points. `sums`
    (2, parameters) gets the gradient and the Hessian's diagonal. `scratch` (terms + 2 × outputs + 2, BLOCK)
    and `shapes` (ramps, SHAPE_SIZE) are work space.

    `block_loss` gets a block's first row and length, then `rest`, `truth`, `outputs` and `weights` (see
    `losses`), then two arrays of (outputs, BLOCK). It replaces the scores in the first by the gradients,
    fills the second with the curvatures, and returns the block's loss.
    """
    parameters = vectors[POINT]
    count, first_move = len(scores), len(terms)
    for index in range(len(parameters)):
        sums[0, index] = sums[1, index] = 0.0
    for index in range(len(ramps)):
        at = first_move + 2 * index
        set_shape(ramps[index], parameters[at], parameters[at + 1], shapes[index])
    values, curvatures, degrees = scratch[:count], scratch[count : 2 * count], scratch[2 * count + 2 :]
    products, ones = scratch[2 * count], ones_in(scratch[2 * count + 1])
    loss = 0.0
    for block in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - block)
        for output in range(count):
            copy_rows(start_of(scores[output, block:]), start_of(values[output]), rows)
        for index, term in enumerate(terms):
            write_degrees(term, ramps, shapes, block, rows, ones, start_of(degrees[index]))
            for output in range(term.first, term.first + term.outputs):
                add_points(parameters[index], degrees[index], rows, values[output])
        loss += block_loss(block, rows, rest, truth, outputs, weights, values, curvatures)
        for order in range(need):
            by_output, into, squared = curvatures if order else values, sums[order], order == 1
            for index, term in enumerate(terms):
                whole, live = _points_derivative(term, degrees[index], by_output, rows, products, squared)
                into[index] += whole
                for part in range(term.first_ramp, term.first_ramp + term.ramps if live else 0):
                    if not ramps[part].fixed:
                        place, own = (shapes[part], block, rows, live), into[first_move + 2 * part :]
                        _ramp_derivatives(ramps[part], parameters[index], place, products, own, squared)
    return loss


@inline
def _points_derivative(
    term: Any, degrees: Array, by_output: Array, rows: int, products: Array, squared: bool
) -> tuple[float, int]:
    """Multiplies the degrees, or their squares, by the term's outputs' rows of `by_output`.

    Returns the sum, and a bit for each 64 rows in which some product is large enough to matter.
    """
    factors = by_output[term.first]
    for output in range(term.first + 1, term.first + term.outputs):
        for row in range(0, rows, FLOAT32_LANES):
            store(products, row, load_float32(factors, row) + load_float32(by_output[output], row))
        factors = products
    if squared:
        for row in range(0, rows, FLOAT32_LANES):
            store(products, row, load_float32(factors, row) * load_float32(degrees, row))
        factors = products
    running, live = fill_float32(0.0), 0
    for run in range(0, rows, LANES):
        largest = fill_float32(0.0)
        for step in range(0, LANES, FLOAT32_LANES):
            product = load_float32(factors, run + step) * load_float32(degrees, run + step)
            store(products, run + step, product)
            running += product
            largest = maximum(absolute(product), largest)
        live |= ((largest > _NEGLIGIBLE) != 0) << (run // LANES)
    return total(running), live


@inline
def _ramp_derivatives(
    ramp: Any,
    points: float,
    place: tuple[Floats, int, int, int],
    products: Array,
    sums: Floats,
    squared: bool,
) -> None:
    """Adds the derivatives by a ramp's shift and stretch, or the sums of their squares, to `sums[:2]`.

    The squares only scale the steps, so they leave out the rows whose value is missing.
    """
    shape, block, rows, live = place
    values, foot, slope = ramp.values + 4 * block, shape[FOOT], shape[SLOPE]
    by_level = by_offset = fill_float32(0.0)
    for run in range(0, rows, LANES):
        if live >> (run // LANES) & 1:
            for step in range(0, LANES, FLOAT32_LANES):
                degree, offset, sloping = _on_slope(load_float32(values, run + step), foot, slope)
                share = load_float32(products, run + step) / degree
                if squared:
                    share, offset = share / degree, offset * offset
                by_level += where(sloping, share, 0.0)
                by_offset += where(sloping, share * offset, 0.0)
    if shape[BLANK] > 0 and not squared:
        blanks = fill_float32(0.0)
        for row in range(0, rows, FLOAT32_LANES):
            own = load_float32(values, row)
            blanks += where(own == own, 0.0, load_float32(products, row))
        for at in range(0, TYPICAL_VALUES, FLOAT32_LANES):
            _, offset, sloping = _on_slope(load_float32(ramp.typical, at), foot, slope)
            share = load_float32(ramp.typical, TYPICAL_VALUES + at) * (total(blanks) / shape[BLANK])
            by_level += where(sloping, share, 0.0)
            by_offset += where(sloping, share * offset, 0.0)
    level, tilt, reach = total(by_level), total(by_offset), points * slope * abs(ramp.unit) / ramp.scale
    if squared:
        sums[0] += level * reach * reach
        sums[1] += tilt * points * points
    else:
        by_foot = (tilt - level / 2) * reach if shape[FOOT_MOVES] else 0.0
        by_top = (-tilt - level / 2) * reach if shape[TOP_MOVES] else 0.0
        sums[0] += by_foot + by_top
        sums[1] += (by_top - by_foot) * shape[REACH]


@inline
def _on_slope(values: Lanes, foot: float, slope: float) -> tuple[Lanes, Lanes, int]:
    """The degree if the slope went on for ever, that less a half, and the mask of the real slope."""
    degree = (values - foot) * slope
    offset = degree - 0.5
    return degree, offset, absolute(offset) < _HALF_SLOPE
