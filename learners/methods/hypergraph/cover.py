"""The hypergraph, whose vertices are attributes at scales, and the paper's greedy cover of its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.engine.table import Array, Floats
from kb.learners.reducts import Flags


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
