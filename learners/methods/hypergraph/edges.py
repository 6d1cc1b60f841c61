"""The hypergraph's vertices and edges, and the paper's greedy cover of the edges.

A vertex is an attribute at a scale. An edge comes from a close pair of rows of different classes, and such a
pair is a column of a 2 × pairs array.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, Lanes, absolute, fill, load, store, trailing_zeros, where
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.learners.method import Monitor
from kb.learners.methods.hypergraph.scales import APART, Ladder, MixedGroups
from kb.learners.pairwise.points import spans
from kb.learners.reducts import Flags, Rows

MIXED_SAMPLE_ROWS = 512
"""Each step of the completion compares at most this many rows, in time that grows with their square."""
# One task for a thread compares about this many values, but takes at least this many rows.
_VALUES_PER_CALL = 1 << 26
_FEWEST_ROWS_PER_CALL = 32


@dataclass(frozen=True, eq=False)
class Vertices:
    """Each vertex's attribute, its level, and its `bits`, which are log2 of its number of groups."""

    attributes: Array
    levels: Array
    bits: Floats

    @classmethod
    def of(cls, sizes: Sequence[Sequence[int]]) -> Vertices:
        """The vertices, given each attribute's number of groups at each level, coarsest first."""
        listed = [(each, level, size) for each, own in enumerate(sizes) for level, size in enumerate(own, 1)]
        attributes, levels, counts = np.array(listed, np.int64).reshape(-1, 3).T
        return cls(attributes, levels, np.log2(counts.clip(2)))

    def heaviest(self, weights: Floats) -> list[int]:
        """The vertices that tie for the greatest weight, coarsest first. Each attribute gives only one."""
        tied = np.flatnonzero(weights == weights.max())
        tied = tied[np.argsort(self.bits[tied], kind="stable")]
        firsts = np.unique(self.attributes[tied], return_index=True)[1]
        heaviest: list[int] = tied[np.sort(firsts)].tolist()
        return heaviest


@dataclass(frozen=True, eq=False)
class Edge:
    """A hyperedge, which flags the `vertices` that tell two `rows` apart.

    The paper makes one for each attribute. Here one stands for all the `attributes` that chose the same pair.
    """

    rows: tuple[int, int]
    vertices: Flags
    attributes: tuple[int, ...] = ()


def vertex_weights(edges: Sequence[Edge]) -> Floats:
    """The share of the paper's edges that each vertex is in."""
    copies = [len(edge.attributes) for edge in edges]
    weights: Floats = np.average([edge.vertices for edge in edges], axis=0, weights=copies)
    return weights


def cover_edges(vertices: Vertices, edges: Sequence[Edge], priority: Floats | float = 1.0) -> list[int]:
    """The paper's greedy cover: the core, then all the heaviest vertices in turn, at one scale an attribute.

    Weights are multiplied by `priority`. An edge stays uncovered if its attributes are taken at other scales.
    """
    core = sorted(int(edge.vertices.argmax()) for edge in edges if edge.vertices.sum() == 1)
    cover = list({vertices.attributes[vertex]: vertex for vertex in core}.values())
    while True:
        free = ~np.isin(vertices.attributes, vertices.attributes[cover])
        edges = [edge for edge in edges if edge.vertices[free].any() and not edge.vertices[cover].any()]
        if not edges:
            return cover
        cover += vertices.heaviest(vertex_weights(edges) * free * priority)


def closest_by_attribute(
    ladders: Sequence[Ladder], labels: Codes, rows: Rows, beta: float, monitor: Monitor
) -> tuple[Array, Rows]:
    """The attributes that separate any pair of these rows by `beta`, and for each the closest such pair."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    points, later = _points(ladders, rows), np.searchsorted(labels[rows], labels[rows], "right")
    step = max(_VALUES_PER_CALL // points.size, _FEWEST_ROWS_PER_CALL)

    def search(part: slice) -> tuple[Floats, Rows]:
        monitor.progress("Finding close pairs", part.start, len(rows))
        least, pairs = np.full(len(ladders), np.inf), np.zeros((len(ladders), 2), np.intp)
        _closest_by_attribute(points, later, np.arange(len(rows))[part], beta, least, pairs, np.empty(LANES))
        return least, pairs

    least, pairs = map(np.array, zip(*map_threads(search, spans(len(rows), step)), strict=True))
    attributes = np.flatnonzero(least.min(axis=0) < np.inf)
    return attributes, rows[pairs[least.argmin(axis=0)[attributes], attributes]].T


def closest_in_groups(
    ladders: Sequence[Ladder], labels: Codes, mixed: MixedGroups, random: np.random.Generator
) -> Rows:
    """Pairs a sample of mixed rows each with its group's nearest row of another class, closest first."""
    places = np.arange(len(mixed.rows))
    if len(places) > MIXED_SAMPLE_ROWS:
        # Rows drawn one by one may share no group, so some come with a row that they clash with.
        clashing = sample_rows(mixed.clashing(labels), MIXED_SAMPLE_ROWS // 4, random)
        firsts = np.searchsorted(mixed.rows, mixed.firsts[clashing])
        drawn = sample_rows(places, MIXED_SAMPLE_ROWS // 2, random)
        places = np.unique(np.concatenate([drawn, clashing, firsts]))
    places = places[np.argsort(mixed.firsts[places], kind="stable")]
    rows, groups = mixed.rows[places], mixed.firsts[places]
    least, rivals = np.full(len(rows), np.inf), np.zeros(len(rows), np.intp)
    bounds = np.searchsorted(groups, groups), np.searchsorted(groups, groups, "right")
    _closest_rivals(_points(ladders, rows), labels[rows], *bounds, least, rivals, np.empty(LANES))
    paired = np.argsort(least, kind="stable")[: np.count_nonzero(least < np.inf)]
    return np.array([rows[paired], rows[rivals[paired]]])


def sample_rows(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    return rows if len(rows) <= size else np.sort(rows[random.choice(len(rows), size, replace=False)])


def _points(ladders: Sequence[Ladder], rows: Rows) -> Floats:
    """The rows in standard deviations, as (attributes, padded rows). Padding is NaN, so never the closest."""
    return pad_rows(np.array([ladder.positions(rows) for ladder in ladders]), np.nan)


@inline
def _gaps(points: Floats, attribute: int, row: int, start: int) -> Lanes:
    return absolute(load(points, attribute * points.shape[1] + start) - points[attribute, row])


@inline
def _squared_distances(points: Floats, row: int, start: int) -> Lanes:
    """A row's squared distances to the 64 from `start`. Unequal categories, or missing and known, add 1."""
    total = fill(0.0)
    for attribute in range(len(points)):
        gaps = _gaps(points, attribute, row, start)
        gaps = where(gaps > APART / 2, 1.0, gaps)
        total += gaps * gaps
    return total


@kernel
def _closest_by_attribute(
    points: Floats, later: Array, rows: Rows, beta: float, least: Floats, pairs: Rows, scratch: Floats
) -> None:
    """Updates each attribute's closest pair, comparing each row with those from `later[row]` on."""
    for row in rows:
        for start in range(later[row] // LANES * LANES, points.shape[1], LANES):
            distances = _squared_distances(points, row, start)
            store(scratch, 0, distances)
            wanted = -1 << max(later[row] - start, 0)
            none_below = -1.0
            for attribute in range(len(points)):
                if least[attribute] <= none_below:
                    continue
                closer = (distances < least[attribute]) & wanted
                if closer == 0:
                    none_below = least[attribute]
                    continue
                gaps = _gaps(points, attribute, row, start)
                closer &= (gaps >= beta) & (gaps > 0.0)
                while closer:
                    lane = trailing_zeros(closer)
                    if scratch[lane] < least[attribute]:
                        least[attribute] = scratch[lane]
                        pairs[attribute, 0], pairs[attribute, 1] = row, start + lane
                    closer &= closer - 1


@kernel
def _closest_rivals(
    points: Floats, labels: Codes, firsts: Array, stops: Array, least: Floats, rivals: Rows, scratch: Floats
) -> None:
    """Compares each row with those of other classes from `firsts[row]` up to `stops[row]`."""
    for row in range(len(labels)):
        for start in range(firsts[row] // LANES * LANES, stops[row], LANES):
            store(scratch, 0, _squared_distances(points, row, start))
            for other in range(max(start, firsts[row]), min(start + LANES, stops[row])):
                if scratch[other - start] < least[row] and labels[other] != labels[row]:
                    least[row], rivals[row] = scratch[other - start], other
