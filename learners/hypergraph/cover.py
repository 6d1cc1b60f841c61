"""The hypergraph, whose vertices are attributes at scales, and the paper's greedy cover of its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.engine.table import Array, Floats
from kb.learners.reducts import Flags


@dataclass(frozen=True, eq=False)
class Vertices:
    """Each vertex's attribute, its level and its `bits`, which are log2 of its number of groups."""

    attributes: Array
    levels: Array
    bits: Floats

    @classmethod
    def of(cls, sizes: Sequence[Sequence[int]]) -> Vertices:
        """From each attribute's numbers of groups, coarsest scale first."""
        listed = [(each, level, size) for each, own in enumerate(sizes) for level, size in enumerate(own, 1)]
        attributes, levels, counts = np.array(listed, np.int64).reshape(-1, 3).T
        return cls(attributes, levels, np.log2(counts.clip(2)))

    def heaviest(self, weights: Floats) -> int:
        """The coarsest among equals, and then the first."""
        tied = np.flatnonzero(weights == weights.max())
        return int(tied[self.bits[tied].argmin()])


@dataclass(frozen=True, eq=False)
class Edge:
    """The vertices that tell two `rows` apart. Each of the paper's edges is made for an `attribute`."""

    rows: tuple[int, int]
    vertices: Flags
    attribute: int | None = None


def vertex_weights(edges: Flags) -> Floats:
    """The share of the edges that each vertex is in. `edges` has a row of flags for each."""
    weights: Floats = edges.mean(axis=0)
    return weights


def cover_edges(vertices: Vertices, edges: Flags, worth: Floats | float = 1.0) -> list[int]:
    """The vertices that are an edge alone, then the heaviest in turn, with at most one scale an attribute.

    Weights are multiplied by `worth`. An edge stays uncovered if its attributes are taken at other scales.
    """
    core = np.unique(np.nonzero(edges[edges.sum(axis=1) == 1])[1])
    cover = list({vertices.attributes[vertex]: int(vertex) for vertex in core}.values())
    while True:
        free = ~np.isin(vertices.attributes, vertices.attributes[cover])
        uncovered = edges[~edges[:, cover].any(axis=1)] & free
        if not uncovered.any():
            return cover
        cover.append(vertices.heaviest(vertex_weights(uncovered) * worth))
