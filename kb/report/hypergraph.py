"""A reduct's hypergraph, cut down to what a picture can show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx

_MOST_VERTICES = 30
_MOST_EDGES = 48


@dataclass(frozen=True, eq=False)
class Incidence:
    """An incidence matrix `members`, of shape (vertices, edges), with the reduct's `chosen` vertices first.

    The totals also count what is not shown.
    """

    names: list[str]
    chosen: int
    members: NDArray[np.bool_]
    attribute_total: int
    edge_total: int


def incidence(graph: networkx.Graph[Any]) -> Incidence:
    """Keeps one vertex an attribute (the reduct's, else its finest). The least covered edges come first."""
    vertices = [node for node in graph if graph.nodes[node]["kind"] == "vertex"]
    vertices.sort(key=lambda node: (graph.nodes[node]["chosen"], graph.nodes[node]["groups"]))
    one_each = {attribute: (attribute, scale) for attribute, scale in vertices}.values()
    shown = sorted(one_each, key=lambda node: (not graph.nodes[node]["chosen"], -graph.degree(node)))
    chosen = sum(graph.nodes[node]["chosen"] for node in shown)

    edges = [node for node in graph if graph.nodes[node]["kind"] == "edge"]
    patterns = sorted(
        {tuple(graph.has_edge(edge, vertex) for vertex in shown) for edge in edges},
        key=lambda each: (sum(each[:chosen]) or len(each) + 1, [not member for member in each]),
    )
    spread = np.linspace(0, len(patterns) - 1, min(len(patterns), _MOST_EDGES)).round().astype(int)
    members = np.array(patterns, bool).reshape(len(patterns), len(shown))[spread].T
    names = [attribute if scale is None else f"{attribute} at {scale}" for attribute, scale in shown]
    return Incidence(
        names[:_MOST_VERTICES], min(chosen, _MOST_VERTICES), members[:_MOST_VERTICES], len(shown), len(edges)
    )
