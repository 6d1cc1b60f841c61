"""The terms of an additive model, the records by which kernels read them, and their degrees.

A term's degree is the share of its points that a row gets. Kernels work it out in float32, a block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from kb.engine.buffers import pad_rows, writable_address
from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    FLOAT32_LANES,
    Lanes,
    fill_float32,
    load_float32,
    load_float32_mask,
    maximum,
    minimum,
    start_of,
    store,
    total,
    where,
    where_stored,
)
from kb.engine.table import Array, Floats

_TERM, _RAMP_VALUES, _RAMP_PLACE = Struct("8q3d"), Struct("2q2d"), Struct("2dq4d")
TERM = np.dtype(
    [(name, np.int64) for name in ("first", "outputs", "gate", "factors", "ramps")]
    + [(name, np.int64) for name in ("sign", "is_intercept", "first_ramp")]
    + [(name, np.float64) for name in ("points", "cost", "ridge")]
)
"""A `ScoreTerm`, with addresses (or 0) for arrays and counts for `outputs` and `ramps`."""
RAMP = np.dtype(
    [(name, np.int64) for name in ("values", "typical")]
    + [(name, np.float64) for name in ("centre", "scale", "anchor", "unit")]
    + [("fixed", np.int64)]
    + [(name, np.float64) for name in ("least", "greatest", "shift", "stretch")]
)
"""A `RampValues`, with addresses for arrays, and then the other fields of a `Ramp`."""

NARROWEST = 1e-3
"""A ramp that its column's range has cut short still spans this share of its unit."""
FARTHEST = 1e15
"""Standardised values are clipped to this size, so that their products stay within single precision."""
TYPICAL_VALUES = 64
"""The most typical values that stand in for a missing one."""
_SCALE_SAMPLE = 256
"""About this many rows set a column's centre and scale."""
_FINEST_SHARE = 1e-4
"""A ramp's width must be at least this share of its distance from the centre, for float32 to resolve it."""

BLOCK = 512
"""Rows that are worked on together, few enough for their scratch arrays to stay in the cache."""
FOOT, SLOPE, BLANK, FOOT_MOVES, TOP_MOVES, REACH, SHAPE_SIZE = range(7)
"""A ramp's shape during one pass: the standardised value at which its degree is 0, how fast that rises, a
missing value's degree, whether each end is inside the column's range and so moves with the parameters, and
its signed width in units.
"""


def padded_float32(values: Array) -> Array:
    """A float32 copy whose last axis is padded, as the kernels read rows."""
    return pad_rows(values, dtype=np.float32)


class RampValues:
    """A column as ramps read it: (value - centre) / scale in single precision, and NaN where missing.

    `typical` (2, values) holds values and their shares. A missing value has their mean degree, or else 0.
    """

    def __init__(self, values: Floats, typical: Floats | None = None) -> None:
        known = values[~np.isnan(values)]
        sample = np.sort(known[:: len(known) // _SCALE_SAMPLE + 1])
        self.centre = float(sample[len(sample) // 2])
        with np.errstate(over="ignore"):
            others = sample[sample != self.centre]
            gaps = np.sort(np.abs((others if len(others) else known[known != self.centre]) - self.centre))
            self.scale = min(float(gaps[len(gaps) // 2]), 1e300) if len(gaps) else 1.0
            self._values, self._typical = padded_float32(self._standardised(values)), None
            if typical is not None:
                places, shares = typical[:, :TYPICAL_VALUES]
                self._typical = padded_float32(np.array([self._standardised(places), shares]))
        self.record = _RAMP_VALUES.pack(
            _address(self._values), _address(self._typical), self.centre, self.scale
        )

    def resolves(self, centre: float, width: float) -> bool:
        """Whether single precision can place values on a ramp of this centre and width."""
        distance = abs(centre - self.centre)
        return (
            max(_FINEST_SHARE * distance, self.scale / FARTHEST) < width and distance < FARTHEST * self.scale
        )

    def _standardised(self, values: Floats) -> Floats:
        return ((values - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)


class Ramp(NamedTuple):
    """A soft threshold on a column's `values`.

    It starts at the threshold `anchor`, and reaches |unit| to each side; `unit` is negative for a falling
    ramp. Unless it is `fixed`, the fitter tunes `shift` (in units) and `stretch` (the log of the width's
    factor). Its ends are cut off at `least` and `greatest`.
    """

    values: RampValues
    anchor: float
    unit: float
    fixed: bool = False
    least: float = -math.inf
    greatest: float = math.inf
    shift: float = 0.0
    stretch: float = 0.0

    @property
    def ends(self) -> tuple[float, float]:
        """The lower and the upper end of the slope."""
        unit = abs(self.unit)
        centre, width = self.anchor + unit * self.shift, unit * math.exp(self.stretch)
        low = max(centre - width, self.least)
        return low, max(min(centre + width, self.greatest), low + NARROWEST * unit)


@dataclass(eq=False, slots=True)
class ScoreTerm:
    """Adds points × the product of its ramps to a run of outputs, in the rows of the packed mask `gate`.

    `cost` is what it adds to the objective. `rule` is whatever its proposer needs to write it down, and is
    None for an intercept. The points keep to the side of 0 that `sign` gives, if it is not 0. `factors`, from
    `padded_float32`, multiplies the degree by whatever is neither crisp nor a ramp. `ridge` adds to the L2
    penalty on its points. A term is never changed, since many fits share it.
    """

    outputs: range
    gate: Array | None = None
    ramps: tuple[Ramp, ...] = ()
    cost: float = 0.0
    rule: Any = None
    points: float = 0.0
    sign: int = 1
    factors: Array | None = None
    ridge: float = 0.0
    _records: tuple[bytes, bytes] | None = field(default=None, init=False, repr=False)

    def with_points(self, points: float, ramps: tuple[Ramp, ...] | None = None) -> ScoreTerm:
        """Several times faster than `dataclasses.replace`."""
        ramps, kept = self.ramps if ramps is None else ramps, (self.sign, self.factors, self.ridge)
        return ScoreTerm(self.outputs, self.gate, ramps, self.cost, self.rule, points, *kept)

    def records(self) -> tuple[bytes, bytes]:
        """Its `TERM` record, and its ramps' `RAMP` records."""
        outputs, gate, factors, ramps = self.outputs, _address(self.gate), _address(self.factors), b""
        own = _TERM.pack(
            outputs.start, len(outputs), gate, factors, len(self.ramps), self.sign, self.rule is None, 0,
            self.points, self.cost, self.ridge,
        )  # fmt: skip
        for ramp in self.ramps:
            ramps += ramp.values.record + _RAMP_PLACE.pack(*ramp[1:])
        self._records = own, ramps
        return self._records


def pack(terms: Iterable[ScoreTerm]) -> tuple[Array, Array]:
    """New arrays of the terms' `TERM` records, and of all their `RAMP` records."""
    records = [term._records or term.records() for term in terms]
    own, ramps = zip(*records, strict=True)
    return np.frombuffer(bytearray().join(own), TERM), np.frombuffer(bytearray().join(ramps), RAMP)


def with_parameters(terms: Sequence[ScoreTerm], parameters: Floats) -> list[ScoreTerm]:
    """The terms with new `parameters`: each term's points, and then each ramp's shift and stretch."""
    values = parameters.tolist()
    moves, tuned = iter(values[len(terms) :]), []
    for term, points in zip(terms, values, strict=False):
        ramps = tuple([Ramp(*each[:6], next(moves), next(moves)) for each in term.ramps])
        tuned.append(term.with_points(points, ramps))
    return tuned


def _address(array: Array | None) -> int:
    return 0 if array is None else writable_address(array)


@inline
def set_shapes(terms: Array, ramps: Array, shapes: Floats) -> None:
    """Fills `shapes` (ramps, SHAPE_SIZE) for the ramps as they stand, and tells the terms where they are."""
    _place_ramps(terms)
    for index in range(len(ramps)):
        set_shape(ramps[index], ramps[index].shift, ramps[index].stretch, shapes[index])


@inline
def place_outputs(terms: Array, outputs: Array) -> None:
    """Makes each term's `first` a place among the `outputs`, and tells it where its ramps are."""
    _place_ramps(terms)
    for term in terms:
        place = 0
        while outputs[place] != term.first:
            place += 1
        term.first = place


@inline
def _place_ramps(terms: Array) -> None:
    count = 0
    for term in terms:
        term.first_ramp = count
        count += term.ramps


@inline
def set_shape(ramp: Any, shift: float, stretch: float, shape: Floats) -> None:
    unit = abs(ramp.unit)
    centre, width = ramp.anchor + unit * shift, unit * math.exp(stretch)
    low = max(centre - width, ramp.least)
    high = max(min(centre + width, ramp.greatest), low + NARROWEST * unit)
    low = max((low - ramp.centre) / ramp.scale, -FARTHEST)
    high = min((high - ramp.centre) / ramp.scale, FARTHEST)
    low_moves, high_moves = centre - width >= ramp.least, centre + width <= ramp.greatest
    rising = ramp.unit > 0
    shape[FOOT], shape[SLOPE] = (low, 1 / (high - low)) if rising else (high, 1 / (low - high))
    shape[FOOT_MOVES], shape[TOP_MOVES] = (low_moves, high_moves) if rising else (high_moves, low_moves)
    shape[REACH], shape[BLANK] = width / ramp.unit, 0.0
    for at in range(0, TYPICAL_VALUES if ramp.typical else 0, FLOAT32_LANES):
        degrees = _degree(load_float32(ramp.typical, at), shape[FOOT], shape[SLOPE])
        shape[BLANK] += total(degrees * load_float32(ramp.typical, TYPICAL_VALUES + at))


@inline
def write_degrees(
    term: Any, ramps: Array, shapes: Floats, block: int, rows: int, ones: int, degrees: int
) -> None:
    """Writes a term's degrees for the `rows` rows from `block` on.

    `degrees` is the address to write to, and `ones` that of BLOCK ones.
    """
    source = term.factors + 4 * block if term.factors else ones
    if term.gate:
        gate = term.gate
        for row in range(0, rows, FLOAT32_LANES):
            passing = load_float32_mask(gate, block + row)
            store(degrees, row, where_stored(passing, load_float32(source, row), 0.0))
        source = degrees
    for index in range(term.first_ramp, term.first_ramp + term.ramps):
        values = ramps[index].values + 4 * block
        foot, slope, blank = shapes[index, FOOT], shapes[index, SLOPE], shapes[index, BLANK]
        if blank:
            for row in range(0, rows, FLOAT32_LANES):
                own = load_float32(values, row)
                degree = where(own == own, _degree(own, foot, slope), blank)
                store(degrees, row, load_float32(source, row) * degree)
        else:
            for row in range(0, rows, FLOAT32_LANES):
                degree = _degree(load_float32(values, row), foot, slope)
                store(degrees, row, load_float32(source, row) * degree)
        source = degrees
    if source != degrees:
        copy_rows(source, degrees, rows)


@inline
def copy_rows(source: int, target: int, rows: int) -> None:
    for row in range(0, rows, FLOAT32_LANES):
        store(target, row, load_float32(source, row))


@inline
def ones_in(scratch: Array) -> int:
    """Fills a block with ones, and gives its address."""
    for row in range(0, BLOCK, FLOAT32_LANES):
        store(scratch, row, fill_float32(1.0))
    address: int = start_of(scratch)
    return address


@inline
def add_points(points: float, degrees: Array, rows: int, scores: Array) -> None:
    for row in range(0, rows, FLOAT32_LANES):
        store(scores, row, load_float32(scores, row) + load_float32(degrees, row) * points)


def shift_scores(scores: Array, outputs: Array, terms: Array, ramps: Array, sign: float) -> None:
    """Adds the packed terms' points × `sign` to `scores`, which has a padded row for each of `outputs`."""
    space = np.empty((2, BLOCK), np.float32), np.empty((len(ramps), SHAPE_SIZE))
    _shift_scores(scores, outputs, terms, ramps, sign, *space)


@kernel
def _shift_scores(
    scores: Array, outputs: Array, terms: Array, ramps: Array, sign: float, scratch: Array, shapes: Floats
) -> None:
    place_outputs(terms, outputs)
    set_shapes(terms, ramps, shapes)
    degrees, ones = scratch[0], ones_in(scratch[1])
    for block in range(0, scores.shape[1], BLOCK):
        rows = min(BLOCK, scores.shape[1] - block)
        for term in terms:
            write_degrees(term, ramps, shapes, block, rows, ones, start_of(degrees))
            for output in range(term.first, term.first + term.outputs):
                add_points(sign * term.points, degrees, rows, scores[output, block:])


@inline
def _degree(values: Lanes, foot: float, slope: float) -> Lanes:
    """A ramp's degree, and 0 for a missing value."""
    return minimum(maximum((values - foot) * slope, 0.0), 1.0)
