"""The paper's MGED search for a multi-scale reduct, and our completion of it to a true one."""

from __future__ import annotations

import math
import os
from collections import defaultdict

import numpy as np

from kb.engine.table import Examples
from kb.engine.threads import map_threads
from kb.grammar.model import Scale
from kb.learners.hypergraph.closest import SAMPLE_ROWS, closest_by_attribute, closest_in_groups
from kb.learners.hypergraph.cover import Edge, Vertices, cover_edges, vertex_weights
from kb.learners.hypergraph.granules import Granules, count_conflicts
from kb.learners.hypergraph.scales import Ladder, build_ladder
from kb.learners.method import Monitor, Options
from kb.learners.reducts import Approximation, Finding, Flags, Selection, Step, minimise


class HypergraphReducer:
    """A row is certain if all rows with its values have its class. A selection suffices if the rows that are
    certain on all raw values stay so, but for the tolerated share.

    Without `multiscale` this is Pawlak's reduct: raw values only, and no cover by the paper's edges.
    """

    def __init__(
        self, examples: Examples, options: Options, monitor: Monitor, multiscale: bool = True
    ) -> None:
        self.examples, self._options, self._monitor, self._multiscale = examples, options, monitor, multiscale
        declared = defaultdict(list)
        for scale in options.given.scales if multiscale else ():
            declared[scale.attribute].append(scale)
        self.ladders = map_threads(
            lambda column: build_ladder(column, declared.get(column.name, ()), multiscale),
            examples.table.columns,
        )
        self.vertices = Vertices.of([ladder.sizes for ladder in self.ladders])
        self.finest: Selection = np.array([ladder.top for ladder in self.ladders], np.int64)
        self.edges: list[Edge] = []

        # With the inconsistent rows as a class of their own, the table is consistent.
        self._granules = Granules(self.ladders, examples.labels)
        self._labels = examples.labels.copy()
        self._labels[self._granules.mixed(self.finest).rows] = examples.class_count
        self._granules.relabel(self._labels)
        self._certain = self._labels < examples.class_count
        self._tolerated = math.floor(round(float(options.settings["tolerance"]) * examples.row_count, 6))

    def suffices(self, selection: Selection) -> bool:
        self._monitor.progress("Grouping rows", 0)
        return self._lost_rows(selection) <= self._tolerated

    def scale(self, attribute: int, level: int) -> Scale | None:
        return self.ladders[attribute].scale(level)

    def search(self) -> Finding:
        random = np.random.default_rng(self._options.seed)
        self.edges = self._paper_edges(random) if self._multiscale else []
        cover = (
            cover_edges(self.vertices, np.array([edge.vertices for edge in self.edges])) if self.edges else []
        )
        complete = self._options.settings.get("complete", True)
        if complete:
            cover = self._complete(cover, random)
        order = list(dict.fromkeys(self.vertices.attributes[cover].tolist()))
        selection = self._select(cover)
        if complete:
            V = os.environ.get("V", "")
            if "r" in V:
                order.sort(key=lambda a: -self._merit(a))
            if "d" in V:
                for a in order[::-1]:
                    trial = selection.copy()
                    trial[a] = 0
                    if self.suffices(trial):
                        selection = trial
            selection = minimise(self, selection, order[::-1])
        stopped = self._why_stopped(selection, bool(complete))
        return Finding(
            selection, self._steps(selection, [each for each in order if selection[each]]), stopped
        )

    def _merit(self, a):
        l = self.ladders[a]
        v = np.unique(l.values(min(2, l.top), slice(None)), return_inverse=True)[1]
        t = np.zeros((v.max() + 1, self.examples.class_count))
        np.add.at(t, (v, self.examples.labels), 1)
        return ((t**2).sum(1) / t.sum(1)).sum()

    def _paper_edges(self, random: np.random.Generator) -> list[Edge]:
        if not self.ladders:
            return []
        if self.examples.row_count > SAMPLE_ROWS and not self._options.settings["complete"]:
            self._monitor.note(
                f"the closest pairs come from a sample of {SAMPLE_ROWS:,} rows; --seed draws another"
            )
        beta = float(self._options.settings["beta"])
        attributes, pairs = closest_by_attribute(
            self.ladders, self.examples.labels, beta, random, self._monitor
        )
        distinct, places = np.unique(pairs, axis=1, return_inverse=True)

        def members(ladder: Ladder) -> Flags:
            gaps = ladder.gaps(distinct)
            return (gaps >= beta) & (gaps > 0)

        edges = np.vstack(map_threads(members, self.ladders)).T
        return [
            Edge(tuple(distinct[:, place].tolist()), edges[place], attribute)
            for attribute, place in zip(attributes.tolist(), places.ravel(), strict=True)
        ]

    def _complete(self, cover: list[int], random: np.random.Generator) -> list[int]:
        """Adds the vertex that tells most of the closest mixed pairs apart for each bit, until that suffices."""
        cover = list(cover)
        V = os.environ.get("V", "")
        if "0" in V:
            cover = []
        while not self.suffices(selection := self._select(cover)):
            pairs = closest_in_groups(self.ladders, self._labels, self._granules.mixed(selection), random)
            edges = np.vstack([ladder.separates(pairs) for ladder in self.ladders]).T
            bits = self.vertices.bits
            if "i" in V:
                spent = np.zeros(len(selection))
                np.maximum.at(spent, self.vertices.attributes[cover], bits[cover])
                bits = (bits - spent[self.vertices.attributes]).clip(0.5)
            cover.append(self.vertices.heaviest(vertex_weights(edges) / bits))
            closest = edges[:, cover[-1]].argmax()
            self.edges.append(Edge(tuple(pairs[:, closest].tolist()), edges[closest].copy()))
        return cover

    def _select(self, cover: list[int]) -> Selection:
        selection = np.zeros_like(self.finest)
        np.maximum.at(selection, self.vertices.attributes[cover], self.vertices.levels[cover])
        return selection

    def _lost_rows(self, selection: Selection) -> int:
        return int(np.count_nonzero(self._certain[self._granules.mixed(selection).rows]))

    def _steps(self, selection: Selection, order: list[int]) -> tuple[Step, ...]:
        so_far, steps = np.zeros_like(selection), []
        granules = Granules(self.ladders, self.examples.labels)
        before = count_conflicts(granules.mixed(so_far), self.examples.labels)
        for attribute in order:
            so_far[attribute] = selection[attribute]
            after = count_conflicts(granules.mixed(so_far), self.examples.labels)
            name = self.ladders[attribute].column.name
            steps.append(Step(name, self.scale(attribute, selection[attribute]), before - after, after))
            before = after
        return tuple(steps)

    def _why_stopped(self, selection: Selection, complete: bool) -> str:
        lost, inconsistent = self._lost_rows(selection), np.count_nonzero(~self._certain)
        mixed = f"rows that all the attributes make certain and these do not: {lost:,}"
        if not complete:
            return f"the paper's cover is finished, and complete=false; {mixed}"
        if lost:
            return f"the tolerance is met; {mixed}"
        if inconsistent:
            return f"the {inconsistent:,} rows still in mixed groups are so on all the attributes too"
        return "rows with the same values have the same class"

    def approximate(self, selection: Selection) -> tuple[list[Approximation], Flags]:
        labels, count = self.examples.labels, self.examples.class_count
        mixed, inconsistent = Granules(self.ladders, labels).mixed(selection), np.zeros(len(labels), bool)
        inconsistent[mixed.rows] = True
        sizes = self.examples.class_sizes()
        lower = sizes - np.bincount(labels[mixed.rows], minlength=count)
        groups, classes = np.divmod(np.unique(mixed.firsts * count + labels[mixed.rows]), count)
        upper = lower + np.bincount(classes, np.bincount(mixed.firsts)[groups], count).astype(np.int64)
        figures = zip(
            self.examples.target.classes, sizes.tolist(), lower.tolist(), upper.tolist(), strict=True
        )
        return [Approximation(*each) for each in figures], inconsistent
