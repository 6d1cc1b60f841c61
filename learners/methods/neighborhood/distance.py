"""The connection distance from a centre to every training row.

A value is held as its rank among its attribute's distinct values. The values that agree with it are then a
run of ranks, and one vector instruction tests four times as many ranks as doubles.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.buffers import aligned_empty, pad_rows
from kb.engine.degrees import agreement_reach, connection_distance
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, load, nearest_integer, store, where
from kb.engine.table import MISSING, Array, Floats
from kb.grammar.model import DECIMALS
from kb.learners.pairwise.points import Points, spans

SCALE = 10.0**DECIMALS
"""Distances and radii are whole numbers of 1 / SCALE, which is how the engine rounds them."""
_COMPARISONS_A_TASK = 50_000_000
"""Larger tasks cost less to hand to threads, and smaller ones share the work more evenly."""
_WHOLE_VECTORS = 128
"""Rows of ranks are padded to a multiple of this, so that loops over them end on a whole vector."""


class Space(NamedTuple):
    """Some rows at one epsilon, in the form that kernels read. `ranks` is (attributes, padded rows).

    `runs[row, attribute]` holds the first and last rank that agree with the row's value, and is empty if that
    is missing. `labels` are padded with NaN. `incomplete` lists the attributes that some row lacks.
    """

    ranks: Array
    runs: Array
    labels: Floats
    incomplete: Array

    def tasks(self, centres: int) -> list[slice]:
        return spans(centres, _COMPARISONS_A_TASK // self.ranks.size)

    def scratch(self) -> Scratch:
        counts = aligned_empty((2, self.ranks.shape[1]), np.int16)
        distances, known = aligned_empty((2, len(self.labels)))
        return Scratch(distances, known, counts[0], counts[1])


class Scratch(NamedTuple):
    """One thread's working arrays, one entry a row. `fill_distances` leaves its result in `distances`."""

    distances: Floats
    known: Floats
    agreeing: Array
    lacking: Array


class RankedPoints:
    """The ranks of a table's values, computed once for all epsilons and folds."""

    def __init__(self, points: Points) -> None:
        self._points = points
        self._distinct = [np.unique(values[~np.isnan(values)]) for values in points.values]
        dtype = np.int16 if max(map(len, self._distinct)) < 2**15 else np.int32
        ranks = [np.searchsorted(*pair) for pair in zip(self._distinct, points.rows.T, strict=True)]
        self._ranks = np.where(np.isnan(points.rows.T), MISSING, ranks).astype(dtype)

    def runs(self, epsilon: float) -> Array:
        """The first and last rank that agree with each value, as (rows, attributes, 2)."""
        runs = np.empty((*self._points.rows.shape, 2), self._ranks.dtype)
        for attribute, values in enumerate(self._distinct):
            by_rank = np.empty((len(values) + 1, 2), np.int64)
            _find_runs(values, agreement_reach(epsilon, self._points.ranges[attribute]), by_rank)
            by_rank[MISSING] = (1, 0)
            runs[:, attribute] = by_rank[self._ranks[attribute]]
        return runs

    def space(self, runs: Array, rows: Array) -> Space:
        padded = -(-len(rows) // _WHOLE_VECTORS) * _WHOLE_VECTORS
        ranks = aligned_empty((len(self._ranks), padded), runs.dtype.type)
        ranks[:, : len(rows)], ranks[:, len(rows) :] = self._ranks[:, rows], 0
        labels = pad_rows(self._points.labels[rows], np.nan)
        return Space(ranks, runs[rows], labels, np.flatnonzero(ranks.min(axis=1) == MISSING))


@kernel
def _find_runs(values: Floats, reach: float, runs: Array) -> None:
    first = last = 0
    for rank in range(len(values)):
        while values[rank] - values[first] > reach:
            first += 1
        while last + 1 < len(values) and values[last + 1] - values[rank] <= reach:
            last += 1
        runs[rank, 0], runs[rank, 1] = first, last


@inline
def _count_within(ranks: Array, first: int, last: int, counts: Array) -> None:
    for row in range(len(counts)):
        counts[row] += (ranks[row] >= first) & (ranks[row] <= last)


@inline
def fill_distances(space: Space, centre: Array, scratch: Scratch) -> None:
    """Computes every row's distance from a centre, which is given as its runs. Padding gets infinity."""
    distances, known, agreeing, lacking = scratch
    attributes = in_centre = len(centre)
    for row in range(len(agreeing)):
        agreeing[row] = lacking[row] = 0
    for attribute in range(attributes):
        _count_within(space.ranks[attribute], centre[attribute, 0], centre[attribute, 1], agreeing)
        in_centre -= centre[attribute, 0] > centre[attribute, 1]
    for attribute in space.incomplete:
        if centre[attribute, 0] <= centre[attribute, 1]:
            _count_within(space.ranks[attribute], MISSING, MISSING, lacking)
    complete = in_centre == attributes and not len(space.incomplete)
    for row in range(len(distances)):
        distances[row] = agreeing[row]
    for row in range(0 if complete else len(distances)):
        known[row] = in_centre - lacking[row]
    for row in range(0, len(distances), LANES):
        if complete:  # The formula comes to 3h, and its divisions are most of the work.
            distance = (attributes - load(distances, row)) * (3 * SCALE / attributes)
        else:
            distance = connection_distance(load(distances, row), load(known, row), attributes) * SCALE
        store(distances, row, where(load(space.labels, row) >= 0.0, nearest_integer(distance), np.inf))
