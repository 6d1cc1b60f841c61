"""The hypergraph of a search, for networkx."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from kb.learners.hypergraph.reducer import HypergraphReducer
from kb.learners.reducts import Rows


def to_networkx(reducer: HypergraphReducer, reduct: Mapping[str, str | None], rows: Rows) -> nx.Graph[Any]:
    """A bipartite graph that links each edge to its vertices. `rows` are the numbers that users know rows by.

    A vertex is the node (attribute, scale), and an edge is a node e1, e2 and so on.
    """
    graph: nx.Graph[Any] = nx.Graph()
    vertices = []
    for ladder in reducer.ladders:
        name = ladder.column.name
        for level, size in enumerate(ladder.sizes, 1):
            word = scale.word if (scale := ladder.scale(level)) else None
            vertices.append((name, word))
            chosen = name in reduct and reduct[name] == word
            graph.add_node(
                vertices[-1], kind="vertex", attribute=name, scale=word, groups=size, chosen=chosen
            )
    for number, edge in enumerate(reducer.edges, 1):
        made_for = tuple(reducer.ladders[attribute].column.name for attribute in edge.attributes)
        pair = tuple(sorted(int(rows[row]) for row in edge.rows))
        graph.add_node(f"e{number}", kind="edge", attributes=made_for, rows=pair)
        graph.add_edges_from((f"e{number}", vertices[vertex]) for vertex in np.flatnonzero(edge.vertices))
    return graph
