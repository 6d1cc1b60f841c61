"""The kernel of the additive fitter: softmax log loss and its gradient, for terms made of gates and ramps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    LANES,
    absolute,
    exp,
    fill,
    load,
    load_mask,
    log,
    minimum,
    reciprocal,
    store,
    total,
    where,
)
from kb.engine.measures import ramp
from kb.engine.table import Array, Floats

BLOCK = 512
TERM = np.dtype([(name, np.int64) for name in ("first", "stop", "gate", "first_ramp", "stop_ramp")])
"""Adds to the classes `first` to `stop`; `gate` is its masks' address. Term i's points are parameter i."""
RAMP = np.dtype([("values", np.int64), ("parameter", np.int64), ("anchor", np.float64), ("unit", np.float64)])
"""Its threshold is anchor + |unit| × parameter, and its width |unit| × exp(the next parameter).

`unit` is negative for a falling ramp. `values` is an address.
"""

LOSS, GRADIENT, CURVATURE, ADD, REMOVE = range(5)
"""A pass sums the loss, the gradient too, or the curvature too; or it moves the scores by the points."""

LARGEST_SCORE = 200.0
_NEGLIGIBLE = 1e-3


@kernel
def run_pass(
    task: int,
    start: int,
    stop: int,
    terms: Array,
    ramps: Array,
    point: Floats,
    scores: Floats,
    rest: Floats,
    members: Array,
    weights: Floats,
    scratch: Floats,
    sums: Floats,
) -> float:
    """The loss over rows `start` to `stop`, less what the scores of other classes earn.

    `scores` has a row for each class in play, without the terms' points (but for REMOVE), and `members` its
    masks. `rest` is the sum of exp(score) over the other classes. `sums` gets the gradient and the curvature.
    `scratch` has a block for each term, two for each class and one more; `sums` has two spare rows.
    """
    classes = len(scores)
    for index in range(len(point)):
        sums[0, index] = sums[1, index] = 0.0
    thresholds, slopes = sums[2], sums[3]
    for index in range(len(ramps)):
        each = ramps[index]
        thresholds[index] = each.anchor + abs(each.unit) * point[each.parameter]
        slopes[index] = 0.5 / (each.unit * math.exp(point[each.parameter + 1]))
    residuals, spreads, degrees = (
        scratch[:classes],
        scratch[classes : 2 * classes],
        scratch[2 * classes + 1 :],
    )
    products = scratch[2 * classes]
    loss = 0.0
    for block in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - block)
        for own in range(classes):
            for row in range(0, rows, LANES):
                store(residuals[own], row, load(scores[own], block + row))
        for index in range(len(terms)):
            points = -point[index] if task == REMOVE else point[index]
            _add_term(terms[index], points, ramps, thresholds, slopes, block, rows, degrees[index], residuals)
        if task >= ADD:
            for own in range(classes):
                for row in range(0, rows, LANES):
                    store(scores[own], block + row, load(residuals[own], row))
        else:
            loss += _softmax(block, rows, rest, members, weights, residuals, spreads)
        if task in (GRADIENT, CURVATURE):
            for index in range(len(terms)):
                term = terms[index]
                for order in range(task):
                    by_class = spreads if order else residuals
                    whole, live = _weigh(term, degrees[index], by_class, rows, products, order == 1)
                    sums[order, index] += whole
                    for part in range(term.first_ramp, term.stop_ramp if live else 0):
                        place = (thresholds[part], slopes[part], block, rows, live)
                        _pull_ramp(ramps[part], point[index], place, products, sums[order], order == 1)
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
    for row in range(0, rows, LANES):
        gate = load_mask(term.gate, (block + row) // LANES)
        degree = where(gate, 1.0, 0.0)
        for part in range(term.first_ramp, term.stop_ramp if gate else 0):
            degree *= ramp(load(ramps[part].values, block + row), thresholds[part], slopes[part])
        store(degrees, row, degree)
        for own in range(term.first, term.stop):
            store(scores, own * BLOCK + row, load(scores, own * BLOCK + row) + degree * points)


@inline
def _softmax(
    block: int, rows: int, rest: Floats, members: Array, weights: Floats, residuals: Floats, spreads: Floats
) -> float:
    """Turns the scores in `residuals` into weight × (chance - truth), and returns the loss."""
    loss = 0.0
    for row in range(0, rows, LANES):
        word = (block + row) // LANES
        whole, earned = load(rest, block + row), fill(0.0)
        for own in range(len(residuals)):
            score = minimum(load(residuals, own * BLOCK + row), LARGEST_SCORE)
            earned = where(members[own, word], score, earned)
            odds = exp(score)
            store(residuals, own * BLOCK + row, odds)
            whole += odds
        weight, inverse = load(weights, block + row), 1.0 / whole
        loss += total(weight * (log(whole) - earned))
        for own in range(len(residuals)):
            chance = load(residuals, own * BLOCK + row) * inverse
            store(residuals, own * BLOCK + row, weight * where(members[own, word], chance - 1.0, chance))
            store(spreads, own * BLOCK + row, weight * chance * (1.0 - chance))
    return loss


@inline
def _weigh(
    term: Any, degrees: Floats, by_class: Floats, rows: int, products: Floats, squared: bool
) -> tuple[float, int]:
    """Multiplies the degrees, or their squares, by the term's classes' rows of `by_class`.

    Returns the sum, and a bit for each 64 rows in which some product is large enough to matter.
    """
    running, live = fill(0.0), 0
    for row in range(0, rows, LANES):
        factor = load(by_class, term.first * BLOCK + row)
        for own in range(term.first + 1, term.stop):
            factor += load(by_class, own * BLOCK + row)
        degree = load(degrees, row)
        product = factor * degree * degree if squared else factor * degree
        store(products, row, product)
        running += product
        live |= ((absolute(product) > _NEGLIGIBLE) != 0) << (row // LANES)
    return total(running), live


@inline
def _pull_ramp(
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
