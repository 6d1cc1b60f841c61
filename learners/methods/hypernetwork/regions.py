"""The regions of training rows, and the fuzzy-rough importance of attributes around them."""

from enum import IntEnum

import numpy as np

from kb.engine.buffers import aligned_zeros, pack_mask
from kb.engine.degrees import gaussian
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, fill, load, popcount, store, total, trailing_zeros
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.grammar.model import DECIMALS
from kb.learners.methods.hypernetwork.similarity import TILE_CELLS, Similarities, gaussian_sigmas
from kb.learners.pairwise.points import Points, spans


class Region(IntEnum):
    """The rough-set region of a row or an edge: its neighbours have its class, are mixed, or oppose it."""

    POSITIVE = 0
    BOUNDARY = 1
    NEGATIVE = 2


class Neighbourhoods:
    """Finds and measures the training rows' neighbourhoods. A set of rows is a bitmask, 64 rows a word.

    A row is positive if at least the share `alpha` of its neighbours have its class, and negative if at most
    `beta` do, or if it has none.
    """

    def __init__(self, points: Points, sigmas: Floats, alpha: float = 1.0, beta: float = 0.0) -> None:
        self._points, self._sigmas, self._alpha, self._beta = points, sigmas, alpha, beta
        order = np.argsort(points.values[:, : points.count], axis=1)
        ranks = np.argsort(order, axis=1).astype(np.int32)
        self._sorted = ranks, np.take_along_axis(points.values, order, axis=1), points.labels[order]

    def regions_and_importances(self, threshold: float) -> tuple[Array, Floats]:
        """Each row's region, and (rows, attributes) importances on each boundary row's neighbourhood."""
        points = self._points
        regions = np.empty(points.count, np.int8)
        importances = np.zeros(points.rows.shape)

        def run(rows: slice) -> None:
            similarities = Similarities(points, self._sigmas, points.rows[rows]).whole()
            members = np.empty((len(similarities), similarities.shape[1] // LANES), np.int64)
            shares = np.empty(len(similarities))
            _find_neighbours(similarities, rows.start, points.label_lanes, threshold, members, shares)
            regions[rows] = np.where(shares >= self._alpha, Region.POSITIVE, Region.BOUNDARY)
            regions[rows][shares <= self._beta] = Region.NEGATIVE
            boundary = np.flatnonzero(regions[rows] == Region.BOUNDARY)
            importances[rows][boundary] = self.importances(members[boundary])

        map_threads(run, spans(points.count, 2 * TILE_CELLS // points.count))
        return regions, importances

    def whole_table_importances(self) -> Floats:
        everyone = pack_mask(self._points.label_lanes >= 0)
        importances: Floats = self.importances(everyone[None])[0]
        return importances

    def importances(self, sets: Array) -> Floats:
        """Importances as (sets, attributes): the mean of 1 - a row's greatest similarity to another class."""
        padded = self._points.values.shape[1]
        out = np.empty((len(sets), len(self._sigmas)))
        sigmas = gaussian_sigmas(self._points, self._sigmas)
        scratch = np.empty((2, padded), np.int32), np.zeros(padded // LANES, np.int64)
        _measure_importances(sets, self._sorted, sigmas, (*scratch, aligned_zeros((padded + LANES,))), out)
        return out.round(DECIMALS)


@kernel
def _find_neighbours(
    similarities: Floats, first_row: int, labels: Floats, threshold: float, members: Array, shares: Floats
) -> None:
    """Fills each row's set of neighbours and itself, and the share of its neighbours in its class, or -1."""
    for index in range(len(similarities)):
        row = first_row + index
        similarities[index, row] = -1.0
        own = neighbours = 0
        for word in range(members.shape[1]):
            near = load(similarities, index * len(labels) + word * LANES) >= threshold
            classes = load(labels, word * LANES)
            near &= classes >= 0.0
            own += popcount(near & (classes == labels[row]))
            neighbours += popcount(near)
            members[index, word] = near
        members[index, row // LANES] |= 1 << (row % LANES)
        shares[index] = own / neighbours if neighbours else -1.0


@inline
def _list_bits(words: Array, out: Array) -> int:
    count = 0
    for word in range(len(words)):
        bits = words[word]
        for _ in range(popcount(bits)):
            out[count] = word * LANES + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@inline
def _narrow_gaps(values: Floats, labels: Codes, ranks: Array, gaps: Floats, steps: range) -> None:
    """Walks along sorted rows, lowering each gap to the distance back to a row of another class."""
    last = last_of_another = np.inf
    last_label = -1
    for step in steps:
        value, label = values[ranks[step]], labels[ranks[step]]
        last_of_another = last if label != last_label else last_of_another
        gaps[step] = min(gaps[step], abs(value - last_of_another))
        last, last_label = value, label


@kernel
def _measure_importances(
    sets: Array, by_value: tuple[Array, ...], sigmas: Floats, scratch: tuple[Array, ...], out: Floats
) -> None:
    """Fills `out`. Each attribute's `values` and `labels` are sorted by value, and `ranks` index them."""
    ranks, values, labels = by_value
    lists, marks, gaps = scratch
    members, ordered = lists[0], lists[1]
    for index in range(len(sets)):
        size = _list_bits(sets[index], members)
        for attribute in range(len(sigmas)):
            for word in range(len(marks)):
                marks[word] = 0
            for member in range(size):
                rank = ranks[attribute, members[member]]
                marks[rank >> 6] |= 1 << (rank & 63)
            known = _list_bits(marks, ordered)
            while known and np.isnan(values[attribute, ordered[known - 1]]):
                known -= 1
            for start in range(0, known, LANES):
                store(gaps, start, fill(np.inf))
            _narrow_gaps(values[attribute], labels[attribute], ordered, gaps, range(known))
            _narrow_gaps(values[attribute], labels[attribute], ordered, gaps, range(known - 1, -1, -1))
            store(gaps, known, fill(0.0))
            apart = fill(0.0)
            for start in range(0, known, LANES):
                apart += 1.0 - gaussian(load(gaps, start), 0.0, sigmas[attribute])
            out[index, attribute] = total(apart) / size
