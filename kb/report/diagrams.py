"""Lays out two graphs: which values and decisions rest on which, and a reduct's hypergraph."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import networkx
import numpy as np
from numpy.typing import NDArray

from kb.grammar.model import RuleSet
from kb.grammar.problems import display_width, visible

_MOST_NODES = 80
_MOST_VERTICES, _MOST_EDGES = 30, 48
_SWEEPS = 4
_LONGEST_NAME = 24
# Sizes in pixels.
BOX_HEIGHT, _BOX_GAP, _LINE_GAP, _COLUMN_GAP, _LETTER, _PADDING = 26, 10, 9, 56, 7.6, 22


@dataclass(frozen=True)
class Box:
    """`kind` is attribute, let, internal or decision. `x` is the left edge and `y` the middle."""

    text: str
    kind: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Diagram:
    """`paths` are SVG path data. Where there are too many attributes, they are left out."""

    boxes: list[Box]
    paths: list[str]
    width: float
    height: float
    has_attributes: bool


def lay_out(rules: RuleSet) -> Diagram | None:
    """Columns from left to right. None if the file derives nothing, or too much to draw."""
    edges = [(used, name) for name, own in rules.uses.items() for used in own]
    has_attributes = len({*rules.uses, *(used for used, _ in edges)}) <= _MOST_NODES
    if not (rules.lets or rules.others) or len(rules.uses) > _MOST_NODES:
        return None
    graph: networkx.DiGraph[Hashable] = networkx.DiGraph()
    graph.add_nodes_from(rules.uses)
    graph.add_edges_from(edge for edge in edges if has_attributes or edge[0] in rules.uses)
    columns, routes = _columns(graph)
    middles, height = _heights(
        columns, networkx.Graph([pair for route in routes for pair in pairwise(route)])
    )
    kinds = dict.fromkeys(rules.uses, "decision") | {each.name: "let" for each in rules.lets}
    kinds |= {each.target.name: "internal" for each in rules.deciders if each.target.internal}
    boxes, sides, left = [], dict[Hashable, tuple[float, float]](), 0.0
    for column in columns:
        texts = {name: shortened(name, _LONGEST_NAME) for name in column if isinstance(name, str)}
        width = _PADDING + _LETTER * max(map(display_width, texts.values()), default=0)
        boxes += [
            Box(text, kinds.get(name, "attribute"), left, middles[name], width)
            for name, text in texts.items()
        ]
        sides |= dict.fromkeys(column, (left, left + width))
        left += width + _COLUMN_GAP

    def path(route: list[Hashable]) -> str:
        steps = [f"M{sides[route[0]][1]:.0f},{middles[route[0]]:.0f}"]
        for start, end in pairwise(route):
            x, first, last = sides[end][0], middles[start], middles[end]
            bend = x - _COLUMN_GAP / 2
            curve = f"C{bend:.0f},{first:.0f} {bend:.0f},{last:.0f} {x - 6:.0f},{last:.0f}"
            steps.append(f"H{x - _COLUMN_GAP:.0f}{curve}H{x:.0f}")
        return "".join(steps)

    return Diagram(boxes, list(map(path, routes)), left - _COLUMN_GAP, height, has_attributes)


def _columns(graph: networkx.DiGraph[Hashable]) -> tuple[list[list[Hashable]], list[list[Hashable]]]:
    """The nodes by column, and the route of each edge. An edge has a place in each column that it crosses."""
    columns = [list(each) for each in networkx.topological_generations(graph.reverse())][::-1]
    place = {node: index for index, column in enumerate(columns) for node in column}
    routes = []
    for start, end in graph.edges:
        crossed = [(start, index) for index in range(place[start] + 1, place[end])]
        for each in crossed:  # The edges from one node share their way for as long as they can.
            if each not in columns[each[1]]:
                columns[each[1]].append(each)
        routes.append([start, *crossed, end])
    return columns, routes


def _heights(
    columns: list[list[Hashable]], links: networkx.Graph[Hashable]
) -> tuple[dict[Hashable, float], float]:
    """Each node's middle, and the whole height. Sorting by the neighbours' mean height undoes crossings."""

    def room(node: Hashable) -> int:
        return BOX_HEIGHT + _BOX_GAP if isinstance(node, str) else _LINE_GAP

    height = max(sum(map(room, column)) for column in columns)
    middles: dict[Hashable, float] = {}
    for column in (columns[::-1] + columns) * _SWEEPS:
        near = {
            node: [middles[each] for each in links.adj.get(node, ()) if each in middles] for node in column
        }
        wanted = {node: fmean(near[node] or [height / 2]) for node in column}
        column.sort(key=wanted.__getitem__)
        top, needed = 0.0, sum(map(room, column))
        for node in column:
            top = min(max(top, wanted[node] - room(node) / 2), height - needed)
            middles[node], top, needed = top + room(node) / 2, top + room(node), needed - room(node)
    return middles, height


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


def shortened(name: str, longest: int) -> str:
    """A name as a picture shows it: on one line, and without its middle if it is long."""
    name, half = visible(name), longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"
