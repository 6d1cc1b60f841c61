"""The paper's MGED search for a multi-scale reduct, its completion to a true one, and a list on it."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from kb.engine.table import Codes, Examples, Floats, Table
from kb.engine.threads import map_threads, thread_count
from kb.grammar.conditions import Compare, Condition, substitute
from kb.grammar.messages import Note, option
from kb.grammar.model import Reduct, Rule, RuleSet, Scale
from kb.learners.method import Monitor, Options
from kb.learners.methods.hypergraph.edges import (
    Edge,
    Vertices,
    closest_by_attribute,
    closest_in_groups,
    cover_edges,
    sample_rows,
)
from kb.learners.methods.hypergraph.scales import Granules, build_ladder, count_conflicts
from kb.learners.pairwise.points import spans
from kb.learners.reducts import (
    Approximation,
    Flags,
    FoundReduct,
    Rows,
    Selection,
    Step,
    minimise,
    search_and_select,
)
from kb.learners.writing.rounding import LIMITS, finest_unit, written_to

if TYPE_CHECKING:
    import networkx

SAMPLE_ROWS = 5_000
"""The paper's edges compare every pair of rows, so a longer table is sampled down to this many."""
_PREFIXES_AT_ONCE = 4
"""Conflicts are counted for at most this many steps at once, since each holds its mixed rows in memory."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    from kb.learners.methods.decision_list.learner import learn_list  # `kb reduce` starts faster without it.

    declared, reduced = search_and_select("hypergraph", HypergraphReducer(examples, options, monitor))
    rules = learn_list(reduced, options, monitor, {scale.attribute: scale for scale in declared.scales})
    stages = (
        replace(stage, rules=tuple(_as_fitted(rule, rules, reduced.table) for rule in stage.rules))
        for stage in rules.stages
    )
    return declared.revised(stages=tuple(stages), otherwise=rules.otherwise)


def _as_fitted(rule: Rule, rules: RuleSet, table: Table) -> Rule:
    """Writes each cut of a date or a time as finely as its column's cells, which is how it was fitted."""
    finer: dict[Condition, Condition] = {}
    for test in rules.walk(rule.condition):
        if isinstance(test, Compare) and test.operator in (">", "<=") and isinstance(test.value, float):
            column = table[test.attribute]
            if (kind := column.attribute.kind) in LIMITS:
                finer[test] = replace(
                    test, value=written_to(test.value, finest_unit(column.values, kind), kind)
                )
    return replace(rule, condition=substitute(rule.condition, finer)) if rule.condition else rule


class HypergraphReducer:
    """Finds a multi-scale reduct or, without `multiscale`, Pawlak's reduct on the raw values.

    A row is certain (in the positive region) if all rows with its values have its class. A selection suffices
    if the rows that are certain on all the raw values stay so, but for the share `tolerance`.
    """

    def __init__(
        self, examples: Examples, options: Options, monitor: Monitor, multiscale: bool = True
    ) -> None:
        self.examples, self._options, self._monitor, self._multiscale = examples, options, monitor, multiscale
        declared = defaultdict(list)
        for scale in options.given.scales if multiscale else ():
            declared[scale.attribute].append(scale)
        automatic = str(options.settings["scales"]) if multiscale else None
        self.ladders = map_threads(
            lambda column: build_ladder(column, declared.get(column.name, ()), automatic),
            examples.table.columns,
        )
        self.vertices = Vertices.of([ladder.sizes for ladder in self.ladders])
        self.finest: Selection = np.array([ladder.top for ladder in self.ladders], np.int64)
        self.edges: list[Edge] = []

        # With the inconsistent rows as a class of their own, the table is consistent.
        self._labels = examples.labels.copy()
        self._labels[Granules(self.ladders, examples.labels).mixed(self.finest).rows] = examples.class_count
        self._granules = Granules(self.ladders, self._labels)
        self._certain = self._labels < examples.class_count
        self._tolerated = math.floor(round(float(options.settings["tolerance"]) * examples.row_count, 6))

    def suffices(self, selection: Selection) -> bool:
        self._monitor.progress("Grouping rows", 0)
        return self._lost_rows(selection) <= self._tolerated

    def scale(self, attribute: int, level: int) -> Scale | None:
        return self.ladders[attribute].scale(level)

    def search(self) -> FoundReduct:
        random = np.random.default_rng(self._options.seed)
        complete = bool(self._options.settings.get("complete", True))
        sample = sample_rows(np.arange(self.examples.row_count), SAMPLE_ROWS, random)
        self.edges = self._paper_edges(sample) if self._multiscale and self.ladders else []
        if complete:
            selection, order = self._true_reduct(sample, random)
        else:
            if len(sample) < self.examples.row_count:
                told = f"the closest pairs come from {SAMPLE_ROWS:,} rows; "
                self._monitor.note(Note("sampled", told + option("seed") + " draws others"))
            cover = cover_edges(self.vertices, self.edges)
            selection, order = self._select(cover), self.vertices.attributes[cover].tolist()
        return FoundReduct(selection, self._steps(selection, order), self._why_stopped(selection, complete))

    def _paper_edges(self, sample: Rows) -> list[Edge]:
        beta = float(self._options.settings["beta"])
        attributes, pairs = closest_by_attribute(
            self.ladders, self.examples.labels, sample, beta, self._monitor
        )
        distinct, places = np.unique(pairs, axis=1, return_inverse=True)
        gaps = np.vstack(map_threads(lambda ladder: ladder.gaps(distinct), self.ladders)).T
        edges = (gaps >= beta) & (gaps > 0)
        return [
            Edge(tuple(pair), edges[place], tuple(attributes[places.ravel() == place].tolist()))
            for place, pair in enumerate(distinct.T.tolist())
        ]

    def _true_reduct(self, sample: Rows, random: np.random.Generator) -> tuple[Selection, list[int]]:
        """Extends the cover until it suffices, then minimises it. Returns it, and its order of relevance."""
        relevance = self._relevance(sample)
        priority = np.sqrt(np.concatenate([[], *relevance])) / self.vertices.bits
        cover = cover_edges(self.vertices, self.edges, priority)
        while not self.suffices(selection := self._select(cover)):
            pairs = closest_in_groups(self.ladders, self._labels, self._granules.mixed(selection), random)
            edges = np.vstack([ladder.separates(pairs) for ladder in self.ladders]).T
            cover.append(self.vertices.heaviest(edges.mean(axis=0) * priority)[0])
            closest = edges[:, cover[-1]].argmax()
            self.edges.append(Edge(tuple(pairs[:, closest].tolist()), edges[closest].copy()))
        order = sorted(np.flatnonzero(selection).tolist(), key=lambda each: -max(relevance[each]))
        selection = minimise(self, selection, order[::-1])
        return selection, [attribute for attribute in order if selection[attribute]]

    def _relevance(self, sample: Rows) -> list[list[float]]:
        """The Gini gain of each attribute at each level. For Pawlak's reduct all are equal."""
        if not self._multiscale:
            return [[1.0] for _ in self.ladders]
        labels = self.examples.labels[sample]
        return [
            [_gini_gain(ladder.values(level, sample), labels) for level in range(1, ladder.top + 1)]
            for ladder in self.ladders
        ]

    def _select(self, cover: list[int]) -> Selection:
        selection = np.zeros_like(self.finest)
        np.maximum.at(selection, self.vertices.attributes[cover], self.vertices.levels[cover])
        return selection

    def _lost_rows(self, selection: Selection) -> int:
        return int(np.count_nonzero(self._certain.take(self._granules.mixed(selection).rows)))

    def _steps(self, selection: Selection, order: list[int]) -> tuple[Step, ...]:
        labels = self.examples.labels
        granules = Granules(self.ladders, labels)
        prefixes = [selection * np.isin(range(len(selection)), order[:end]) for end in range(len(order) + 1)]
        left: list[int] = []
        for batch in spans(len(prefixes), min(thread_count(), _PREFIXES_AT_ONCE)):
            left += map_threads(partial(count_conflicts, labels=labels), map(granules.mixed, prefixes[batch]))
        return tuple(
            Step(self.ladders[at].column.name, self.scale(at, selection[at]), before - after, after)
            for at, (before, after) in zip(order, pairwise(left), strict=True)
        )

    def _why_stopped(self, selection: Selection, complete: bool) -> str:
        lost, inconsistent = self._lost_rows(selection), np.count_nonzero(~self._certain)
        mixed = f"rows left in mixed groups that finer values would separate: {lost:,}"
        if not complete:
            return f"the paper's cover is finished, and complete=false; {mixed}"
        if lost:
            return f"the tolerance is met; {mixed}"
        if inconsistent:
            return f"the {inconsistent:,} rows still in mixed groups are mixed on all the raw values too"
        return "rows with the same values have the same class"

    def approximate(self, selection: Selection) -> tuple[list[Approximation], Flags]:
        labels, count = self.examples.labels, self.examples.class_count
        mixed, inconsistent = Granules(self.ladders, labels).mixed(selection), np.zeros(len(labels), bool)
        inconsistent[mixed.rows] = True
        sizes = self.examples.class_sizes()
        lower = sizes - np.bincount(labels[mixed.rows], minlength=count)
        groups, classes = np.divmod(np.unique(mixed.firsts * count + labels[mixed.rows]), count)
        upper = lower + np.bincount(classes, np.bincount(mixed.firsts)[groups], count).astype(np.int64)
        figures = zip(self.examples.target.classes, *np.array([sizes, lower, upper]).tolist(), strict=True)
        return [Approximation(*each) for each in figures], inconsistent


def _gini_gain(values: Floats, labels: Codes) -> float:
    """The Gini gain of grouping by the values, beyond chance. It is about 1 for noise or an identifier."""
    groups = np.unique(values, return_inverse=True)[1]
    classes, sizes = np.bincount(labels), np.bincount(groups)
    cells, counts = np.unique_counts(groups * len(classes) + labels)
    pure_before = classes @ classes / len(labels)
    gain = (counts**2 / sizes[cells // len(classes)]).sum() - pure_before
    chance = max(1 - pure_before / len(labels), 1e-9)
    return max(float(gain / chance) - (len(sizes) - 1), 0) + 1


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
