"""The similarity of edges to training rows, and the rough-set regions and importances that follow from it.

An edge is a row of doubles, NaN where it leaves an attribute out. Edges share many values, so they are
taken in groups, and each distinct value of a group (a term) is compared with the rows once.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

from kb.engine.buffers import aligned_empty, aligned_zeros, pack_mask
from kb.engine.degrees import gaussian, rounded
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, fill, load, popcount, store, total, trailing_zeros, where
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.grammar.model import DECIMALS
from kb.learners.pairwise.points import Points, spans

Result = TypeVar("Result")

TILE_CELLS = 1 << 17
"""The similarities that a thread holds at once, which fill 1 MB."""
_TILES_A_TASK = 4
_GROUP_TERMS = 12_000
"""Larger groups share more comparisons. These fill 6 MB, which the last-level cache still holds."""
_ANY_OTHER_CODE = 0.01
"""A sigma so small that different category codes are not similar at all."""


def sigmas_of(points: Points) -> Floats:
    """Each attribute's sample standard deviation, or 0 for a category."""
    sigmas, numbers = np.zeros(len(points.attributes)), ~points.is_category
    scaled = (points.rows - points.lows)[:, numbers] / points.ranges[numbers]  # So that no square overflows.
    sigmas[numbers] = np.nanstd(scaled, axis=0, ddof=1) * points.ranges[numbers]
    return sigmas


def gaussian_sigmas(points: Points, sigmas: Floats) -> Floats:
    """Sigmas with which the similarity of numbers also serves for categories."""
    return np.where(points.is_category, _ANY_OTHER_CODE, sigmas)


class _Terms(NamedTuple):
    """Edges broken into terms, each of which is one of the `attributes` with one of the `centres`.

    `places[edge, : sizes[edge]]` are an edge's terms, counted from the first term of its group. A row of
    `groups` holds a group's first edge and first term, and one more row marks the end.
    """

    attributes: Array
    centres: Floats
    places: Array
    sizes: Array
    groups: Array


class Similarities:
    """The similarities of some edges to the training rows. An empty edge gets -1, so it never matches.

    A blank adds nothing to a similarity or, if `neutral`, the mean that its typical values would add.
    """

    def __init__(self, points: Points, sigmas: Floats, edges: Floats, neutral: bool = False) -> None:
        self._values, self._sigmas = points.values_or_blanks if neutral else points.values, sigmas
        capacity = min(max(_GROUP_TERMS, 4 * edges.shape[1]), edges.size)
        places, sizes = np.empty(edges.shape, np.int32), np.empty(len(edges), np.int64)
        groups = np.zeros((len(edges) + 1, 2), np.int64)
        terms = _Terms(np.empty(edges.size, np.int32), np.empty(edges.size), places, sizes, groups)
        slots = np.full(2 << capacity.bit_length(), -1, np.int32)
        count = _group(edges, edges.view(np.int64), capacity, slots, terms)
        self._terms = terms._replace(groups=groups[: count + 1])
        self._imputed = np.zeros(groups[count, 1])
        for attribute in points.incomplete if neutral else ():
            own = np.flatnonzero(terms.attributes[: len(self._imputed)] == attribute)
            (typical, weights), sigma = points.typical[attribute], sigmas[attribute]
            apart = terms.centres[own, None] - typical
            alike = np.exp(-((apart / sigma) ** 2) / 2) if sigma else apart == 0
            self._imputed[own] = (alike * weights).sum(axis=1)

    def whole(self) -> Floats:
        """The whole matrix, as (edges, padded rows). With many edges, use `map_tiles` instead."""
        return self._fill(0, aligned_empty((len(self._terms.places), self._values.shape[1])), self._scratch())

    def map_tiles(self, consume: Callable[[int, Floats], Result]) -> list[Result]:
        """Calls `consume(first_row, tile)` on threads. A tile is (edges, some rows), and is then reused."""
        edges = len(self._terms.places)
        tiles = spans(self._values.shape[1], max(TILE_CELLS // max(edges, 1) // LANES, 1) * LANES)

        def run(task: slice) -> list[Result]:
            cells, scratch, results = aligned_empty((edges * tiles[0].stop,)), self._scratch(), []
            for rows in tiles[task]:
                width = rows.stop - rows.start
                tile = cells[: edges * width].reshape(edges, width)
                results.append(consume(rows.start, self._fill(rows.start, tile, scratch)))
            return results

        return [result for task in map_threads(run, spans(len(tiles), _TILES_A_TASK)) for result in task]

    def _scratch(self) -> Floats:
        return aligned_empty((int(np.diff(self._terms.groups[:, 1]).max()), LANES))

    def _fill(self, first_row: int, tile: Floats, scratch: Floats) -> Floats:
        _fill_tile(self._values, self._sigmas, first_row, self._terms, self._imputed, scratch, tile)
        return tile


@kernel
def _group(edges: Floats, bits: Array, capacity: int, slots: Array, out: _Terms) -> int:
    """Fills `out` with groups of at most `capacity` terms, and returns how many groups there are.

    `bits` views the edges as integers. `slots` is an open-addressed hash table of the group's terms.
    """
    attributes, centres, places, sizes, groups = out
    group = terms = 0
    for edge in range(len(edges)):
        if terms - groups[group, 1] + edges.shape[1] > capacity:
            group += 1
            groups[group, 0], groups[group, 1] = edge, terms
        first_term = groups[group, 1]
        sizes[edge] = 0
        for attribute in range(edges.shape[1]):
            centre = edges[edge, attribute]
            if centre == centre:
                mixed = (bits[edge, attribute] ^ (bits[edge, attribute] >> 32)) + attribute
                slot = (mixed * 0x61C8864680B583EB >> 32) & (len(slots) - 1)
                term = slots[slot]
                while term >= first_term and (centres[term] != centre or attributes[term] != attribute):
                    slot = (slot + 1) & (len(slots) - 1)
                    term = slots[slot]
                if term < first_term:
                    term = slots[slot] = terms
                    attributes[term], centres[term] = attribute, centre
                    terms += 1
                places[edge, sizes[edge]] = term - first_term
                sizes[edge] += 1
    groups[group + 1, 0], groups[group + 1, 1] = len(edges), terms
    return group + 1


@kernel
def _fill_tile(
    values: Floats,
    sigmas: Floats,
    first_row: int,
    terms: _Terms,
    imputed: Floats,
    scratch: Floats,
    tile: Floats,
) -> None:
    attributes, centres, places, sizes, groups = terms
    width = tile.shape[1]
    for row in range(0, width, LANES):
        for group in range(len(groups) - 1):
            first_term = groups[group, 1]
            for term in range(first_term, groups[group + 1, 1]):
                column = load(values, attributes[term] * values.shape[1] + first_row + row)
                centre, sigma = centres[term], sigmas[attributes[term]]
                alike = gaussian(column, centre, sigma) if sigma else where(column == centre, 1.0, 0.0)
                if imputed[term]:
                    alike = where(column == column, alike, imputed[term])
                store(scratch, (term - first_term) * LANES, alike)
            for edge in range(groups[group, 0], groups[group + 1, 0]):
                total = fill(0.0)
                for place in range(sizes[edge]):
                    total += load(scratch, places[edge, place] * LANES)
                mean = rounded(total * (1 / sizes[edge])) if sizes[edge] else fill(-1.0)
                store(tile, edge * width + row, mean)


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
