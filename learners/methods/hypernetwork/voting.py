"""How edges vote on the training rows, and what that says about the edges and the threshold."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kb.engine.buffers import aligned_empty, pad_rows
from kb.engine.degrees import gaussian
from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    LANES,
    fill,
    load,
    maximum,
    popcount,
    store,
    store_codes,
    total,
    trailing_zeros,
    where,
)
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.grammar.model import DECIMALS
from kb.learners.methods.hypernetwork.similarity import Region, Similarities, gaussian_sigmas
from kb.learners.pairwise.points import Points, spans

STEPS = 100
"""Thresholds are tried at 0, 1 / STEPS, ..., 1."""

_INTERVALS = 96
"""Each attribute's range is cut into this many. More give tighter bounds, in a table that caches worse."""
_GREATEST_SUM = 2**16 - 1
_PAIRS_A_TASK = 1 << 25
_SCALE = 10.0**DECIMALS
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class EdgeCounts(NamedTuple):
    """Counts of training rows for each edge, from which its region and confidence follow.

    An edge `matches` some rows, and the `right` ones among them have its class. `clashes` are the rows of
    other classes whose similarity is at least (1 + lambda) / 2.
    """

    matches: Array
    right: Array
    clashes: Array

    @property
    def regions(self) -> Array:
        pure = (self.right > 0) & (self.right == self.matches)
        return np.select([self.clashes > 0, pure], [Region.NEGATIVE, Region.POSITIVE], Region.BOUNDARY)

    @property
    def confidence(self) -> Floats:
        confidence: Floats = self.right / np.maximum(self.matches, 1)
        return confidence

    def worth_keeping(self, least_confidence: float) -> Array:
        regions = self.regions
        confident = (regions == Region.BOUNDARY) & (self.confidence > least_confidence)
        kept: Array = confident | (regions == Region.POSITIVE)
        return kept


class Ballot(NamedTuple):
    """A running vote on the training rows, whose `labels` are padded with NaN.

    `votes` and `nearest`, which is the greatest similarity to an edge, are (classes, padded rows).
    """

    labels: Floats
    threshold: float
    votes: Floats
    nearest: Floats

    @classmethod
    def empty(cls, points: Points, threshold: float) -> Ballot:
        shape = (len(points.classes), points.values.shape[1])
        return cls(points.label_lanes, threshold, np.zeros(shape), np.full(shape, -1.0))

    @property
    def too_close(self) -> float:
        """The similarity from which a row of another class is a clash."""
        return round((1 + self.threshold) / 2, DECIMALS)

    def add(self, edges: Similarities, classes: Codes) -> EdgeCounts:
        """Casts the votes of these edges, and counts the rows that each one matches."""

        def count(first_row: int, tile: Floats) -> Array:
            counts = np.zeros((3, len(classes)), np.int32)
            _cast_votes(self, tile, first_row, classes, self.too_close, counts)
            return counts

        return EdgeCounts(*np.sum(edges.map_tiles(count), axis=0))

    def decisions(self) -> Array:
        return _winners(self.votes, self.nearest)[self.labels >= 0]


def right_by_threshold(points: Points, edges: Similarities, parents: Array) -> Array:
    """How many rows are classified correctly at each threshold. Edges do not vote on their parent rows."""
    classes = points.labels[parents]

    def count(first_row: int, tile: Floats) -> Array:
        width = tile.shape[1]
        own = np.flatnonzero((parents >= first_row) & (parents < first_row + width))
        tile[own, parents[own] - first_row] = -1
        levels = np.zeros((len(points.classes), STEPS + 2, width), np.int32)
        nearest = np.full((len(points.classes), width), -1.0)
        _count_levels(tile, classes, np.empty(LANES, np.int32), levels, nearest)
        winners = _winners(levels[:, 1:], nearest[:, None])
        right: Array = (winners == points.label_lanes[first_row : first_row + width]).sum(axis=1)
        return right

    right: Array = np.sum(edges.map_tiles(count), axis=0)
    return right


def _winners(votes: Array, nearest: Floats) -> Array:
    """Each row's class: that with the most votes, then that with the most similar edge, then the first."""
    winners: Array = (3.0 * votes + nearest).argmax(axis=0)
    return winners


@kernel
def _cast_votes(
    ballot: Ballot, tile: Floats, first_row: int, classes: Codes, too_close: float, counts: Array
) -> None:
    labels, threshold, votes, nearest = ballot
    width = tile.shape[1]
    for edge in range(len(tile)):
        for row in range(0, width, LANES):
            similarity, label = load(tile, edge * width + row), load(labels, first_row + row)
            place = classes[edge] * len(labels) + first_row + row
            so_far = load(votes, place)
            store(votes, place, where(similarity >= threshold, so_far + 1.0, so_far))
            store(nearest, place, maximum(similarity, load(nearest, place)))
            real, own = label >= 0.0, label == classes[edge]
            matches = (similarity >= threshold) & real
            if matches:
                counts[0, edge] += popcount(matches)
                counts[1, edge] += popcount(matches & own)
                counts[2, edge] += popcount((similarity >= too_close) & real & ~own)


@kernel
def _count_levels(tile: Floats, classes: Codes, cells: Array, levels: Array, nearest: Floats) -> None:
    """Leaves in `levels[class, 1 + step, row]` the votes at that step of the threshold."""
    width = tile.shape[1]
    for edge in range(len(tile)):
        counts = levels[classes[edge]]
        for row in range(0, width, LANES):
            similarity = load(tile, edge * width + row)
            place = classes[edge] * width + row
            store(nearest, place, maximum(similarity, load(nearest, place)))
            store_codes(cells, 0, maximum(similarity * STEPS + (1 + 1e-8), 0.0))
            for lane in range(LANES):
                counts[np.uint32(cells[lane]), np.uint64(row + lane)] += 1
    for label in range(len(levels)):
        for step in range(STEPS, 0, -1):
            for row in range(width):
                levels[label, step, row] += levels[label, step + 1, row]


class _Edges(NamedTuple):
    """`centres` is flat, with a lane of padding. `intervals` is (edges, attributes), and 0 where blank."""

    centres: Floats
    intervals: Array
    sizes: Array
    classes: Codes


class _Rows(NamedTuple):
    """`values` is flat, as `_Edges.centres` is. `sigmas` are padded with NaN, which hides the next row.

    `shortfalls[block, attribute, interval, lane]` is the least by which any centre in the interval falls
    short of a similarity of 1 to that row's value. It counts in whole steps, of which 1 has `steps`.
    """

    values: Floats
    sigmas: Floats
    shortfalls: Array
    steps: int


class Screen:
    """Casts the votes of edges that match few rows, without measuring most of their similarities.

    A pair of an edge and a row counts only if it is a match, or if no edge is nearer to the row. A table of
    16-bit bounds rules out nearly all other pairs, and serves every round and every threshold.
    """

    def __init__(self, points: Points, sigmas: Floats) -> None:
        attributes, padded = points.values.shape
        sigmas, steps = gaussian_sigmas(points, sigmas), _GREATEST_SUM // attributes
        self._cuts = [_cuts(values[~np.isnan(values)]) for values in points.values]
        shortfalls = aligned_empty((padded // LANES, attributes, _INTERVALS + 1, LANES), np.uint16)
        shortfalls[:, :, 0] = 0

        def tabulate(attribute: int) -> None:
            cuts, values = self._cuts[attribute][:, None], points.values[attribute].reshape(-1, 1, LANES)
            lows = np.vstack([[-np.inf], cuts])
            highs = np.vstack([np.nextafter(cuts, -np.inf), [np.inf]])
            with np.errstate(over="ignore"):
                gaps = np.maximum(np.maximum(lows - values, values - highs), 0) / sigmas[attribute]
                if points.is_category[attribute]:
                    gaps[gaps > 0] = np.inf
                shortfalls[:, attribute, 1:] = steps * (1 - np.nan_to_num(np.exp(gaps * gaps * -0.5)))

        map_threads(tabulate, range(attributes))
        self._rows = _Rows(_flat(points.rows), pad_rows(sigmas, np.nan), shortfalls, steps)

    def add_votes(self, ballot: Ballot, centres: Floats, classes: Codes) -> EdgeCounts:
        """As `Ballot.add`, except that `nearest` is left too low where it cannot decide a row."""
        is_known = ~np.isnan(centres)
        places = [
            np.searchsorted(cuts, own, "right") for cuts, own in zip(self._cuts, centres.T, strict=True)
        ]
        intervals = np.ascontiguousarray(np.where(is_known, np.transpose(places) + 1, 0), np.uint8)
        edges = _Edges(_flat(centres), intervals, is_known.sum(axis=1), classes)

        def count(blocks: slice) -> Array:
            counts, limits = np.zeros((3, len(classes)), np.int32), np.empty(LANES, np.uint16)
            for block in range(blocks.start, blocks.stop):
                _cast_screened_votes(ballot, self._rows, block, edges, ballot.too_close, limits, counts)
            return counts

        tasks = spans(len(self._rows.shortfalls), _PAIRS_A_TASK // (LANES * len(classes)))
        return EdgeCounts(*np.sum(map_threads(count, tasks), axis=0))


def _cuts(values: Floats) -> Floats:
    """Half follow the values, which edges inherit, and half are evenly spaced, as drawn values are."""
    shares = np.arange(1, _INTERVALS // 2 + 1) / (_INTERVALS // 2)
    even = values.min() * (1 - shares) + values.max() * shares
    return np.sort(np.concatenate([np.quantile(values, shares[:-1], method="nearest"), even]))


def _flat(rows: Floats) -> Floats:
    return np.append(rows, np.full(LANES, np.nan))


@intrinsic  # type: ignore[untyped-decorator]
def _within_limits(_: Any, shortfalls: Any, intervals: Any, limits: Any) -> Any:
    """The mask of the lanes whose shortfalls, one interval an attribute, add up to at most `limits`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, own, most = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )

        def lanes_at(array: Any, index: Any) -> Any:
            start = builder.bitcast(array.data, _SHORTS.as_pointer())
            return builder.load(builder.gep(start, [index]), align=2, typ=_SHORTS)

        word, sums = own.nitems.type, cgutils.alloca_once_value(builder, _SHORTS(None))
        with cgutils.for_range(builder, own.nitems) as loop:
            interval = builder.zext(builder.load(builder.gep(own.data, [loop.index])), word)
            place = builder.add(builder.mul(loop.index, word(_INTERVALS + 1)), interval)
            builder.store(builder.add(builder.load(sums), lanes_at(table, place)), sums)
        return builder.bitcast(builder.icmp_unsigned("<=", builder.load(sums), lanes_at(most, word(0))), word)

    return types.int64(shortfalls, intervals, limits), generate


@inline
def _similarity(rows: _Rows, row: int, edges: _Edges, edge: int) -> float:
    """One pair's similarity, with its attributes in the lanes."""
    width, alike = edges.intervals.shape[1], fill(0.0)
    for start in range(0, width, LANES):
        centres = load(edges.centres, edge * width + start)
        alike += gaussian(load(rows.values, row * width + start), centres, load(rows.sigmas, start))
    return float(np.rint(total(alike) * (1 / edges.sizes[edge]) * _SCALE) / _SCALE)


@inline
def _limit(rows: _Rows, ballot: Ballot, row: int) -> int:
    """The most that a pair with this row can fall short by, and still match or be the row's nearest."""
    nearest = 0.0
    for label in range(len(ballot.nearest)):
        nearest = max(nearest, ballot.nearest[label, row])
    most = (1 - min(nearest, ballot.threshold)) * rows.shortfalls.shape[1] * rows.steps
    return min(int(most) + 1, _GREATEST_SUM)


@kernel
def _cast_screened_votes(
    ballot: Ballot, rows: _Rows, block: int, edges: _Edges, too_close: float, limits: Array, counts: Array
) -> None:
    labels, threshold, votes, nearest = ballot
    first_row, shortfalls = block * LANES, rows.shortfalls[block]
    real = load(labels, first_row) >= 0.0
    for lane in range(LANES):
        limits[lane] = _limit(rows, ballot, first_row + lane)
    for edge in range(len(edges.classes)):
        lanes = _within_limits(shortfalls, edges.intervals[edge], limits) & real
        while lanes and edges.sizes[edge]:
            lane, label = trailing_zeros(lanes), edges.classes[edge]
            row, lanes = first_row + lane, lanes & (lanes - 1)
            similarity = _similarity(rows, row, edges, edge)
            if similarity > nearest[label, row]:
                nearest[label, row] = similarity
                limits[lane] = _limit(rows, ballot, row)
            if similarity >= threshold:
                votes[label, row] += 1
                counts[0, edge] += 1
                counts[1, edge] += labels[row] == label
                counts[2, edge] += labels[row] != label and similarity >= too_close
