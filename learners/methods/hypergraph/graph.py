"""The hypergraph of a search, for networkx."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kb.grammar.model import Reduct
from kb.learners.methods.hypergraph.reducer import HypergraphReducer
from kb.learners.reducts import Rows

if TYPE_CHECKING:
    import networkx


def to_networkx(reducer: HypergraphReducer, reduct: Reduct | None, rows: Rows) -> networkx.Graph[Any]:
    """A bipartite graph that links each edge to its vertices. `rows` are the numbers that users know rows by.

    A vertex is the node (attribute, scale), and an edge is a node e1, e2 and so on.
    """
    import networkx

    graph: networkx.Graph[Any] = networkx.Graph()
    vertices, members = [], set(reduct.attributes if reduct else ())
    for ladder in reducer.ladders:
        name = ladder.column.name
        for level, size in enumerate(ladder.sizes, 1):
            word = scale.word if (scale := ladder.scale(level)) else None
            vertices.append(node := (name, word))
            chosen = node in members
            graph.add_node(node, kind="vertex", attribute=name, scale=word, groups=size, chosen=chosen)
    for number, edge in enumerate(reducer.edges, 1):
        made_for = tuple(reducer.ladders[attribute].column.name for attribute in edge.attributes)
        pair = tuple(sorted(int(rows[row]) for row in edge.rows))
        graph.add_node(f"e{number}", kind="edge", attributes=made_for, rows=pair)
        graph.add_edges_from((f"e{number}", vertices[vertex]) for vertex in np.flatnonzero(edge.vertices))
    return graph
