"""The fuzzy hypernetwork as published: choose lambda, make edges, and replace the bad ones."""

from copy import deepcopy
from functools import partial
from itertools import count

import numpy as np

from kb.engine.table import Codes, Examples, Floats
from kb.grammar.conditions import Near
from kb.grammar.model import Rule, RuleSet, Similarity, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.hypernetwork.breeding import Breeder
from kb.learners.methods.hypernetwork.regions import Neighbourhoods, Region
from kb.learners.methods.hypernetwork.similarity import Similarities, sigmas_of
from kb.learners.methods.hypernetwork.voting import STEPS, Ballot, right_by_threshold
from kb.learners.pairwise.points import Points
from kb.learners.pairwise.sample import affordable, informative


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    points = informative(affordable(examples, options, monitor))
    if points.is_trivial:
        return points.majority_rules()
    network = _Hypernetwork(points, options, monitor)
    wanted = options.settings["lambda"]
    threshold = network.choose_threshold() if wanted == "auto" else float(wanted)
    return network_rules(points, network.evolve(threshold), network.classes, threshold)


def network_rules(points: Points, edges: Floats, classes: Codes, threshold: float) -> RuleSet:
    """The edges, which are (edges, attributes), as a `vote` stage. Edges with no values are left out."""
    rules = tuple(
        Rule("", Near("similarity", centre, ">=", threshold), points.classes[label])
        for centre, label in zip(points.centres(edges), classes.tolist(), strict=True)
        if centre
    )
    if not rules:
        return points.majority_rules()
    similarity = Similarity(points.scales(sigmas_of(points)))
    return points.with_fallback(RuleSet(similarity=similarity, stages=(Stage("vote", rules, "edges"),)))


class _Hypernetwork:
    """Trains a network. Edges stay in class order, so that an exact tie goes to the class listed first."""

    def __init__(self, points: Points, options: Options, monitor: Monitor) -> None:
        self._points, self._settings, self._monitor = points, options.settings, monitor
        sigmas = sigmas_of(points)
        self._similarities = partial(Similarities, points, sigmas)
        self._random = np.random.default_rng(options.seed)
        self._breeder = Breeder(points, float(self._settings["inherit"]), self._random)
        self._neighbourhoods = Neighbourhoods(points, sigmas)
        self._whole_table = self._neighbourhoods.whole_table_importances()
        self._regions_threshold: float | None = None
        self._by_class = np.argsort(points.labels, kind="stable")
        self._parents = np.repeat(self._by_class, int(self._settings["edges_per_row"]))
        self.classes: Codes = points.labels[self._parents]

    def choose_threshold(self) -> float:
        """Chooses lambda in two passes: with random inheritance, then with the first result's regions."""
        self._monitor.progress("Choosing lambda", 0, 2)
        self._breed_by_regions(self._best_threshold())
        self._monitor.progress("Choosing lambda", 1, 2)
        threshold = self._best_threshold()
        self._monitor.progress("Choosing lambda", 2, 2)
        return threshold

    def evolve(self, threshold: float) -> Floats:
        """Replaces bad edges round by round, and returns the edges of the most accurate round.

        An edge that is kept once is never replaced, so its votes are `settled` and only new edges are judged.
        """
        self._breed_by_regions(threshold)
        rounds, patience = int(self._settings["rounds"]), int(self._settings["patience"])
        edges = self._breeder.edges(self._parents)
        settled, new = Ballot.empty(self._points, threshold), np.arange(len(edges))
        best, most_right, best_round = edges, -1, 0
        for this_round in count():
            ballot = deepcopy(settled)
            counts = ballot.add(self._similarities(edges[new]), self.classes[new])
            right = int(np.count_nonzero(ballot.decisions() == self._points.labels))
            if right > most_right:
                best, most_right, best_round = edges.copy(), right, this_round
            kept = counts.worth_keeping(float(self._settings["confidence"]))
            if kept.all() or this_round >= max(rounds, best_round + patience):
                break
            if kept.any():
                settled.add(self._similarities(edges[new[kept]]), self.classes[new[kept]])
            new = new[~kept]
            edges[new] = self._offspring(self.classes[new])
            self._monitor.progress("Replacing edges", len(edges) - len(new), len(edges))
        self._monitor.progress("Replacing edges", len(edges), len(edges))
        return best

    def _best_threshold(self) -> float:
        edges = self._similarities(self._breeder.edges(self._parents))
        right = right_by_threshold(self._points, edges, self._parents)
        return (1 + int(right[1:].argmax())) / STEPS  # At 0 every edge would match every row.

    def _breed_by_regions(self, threshold: float) -> None:
        if threshold != self._regions_threshold:
            regions, importances = self._neighbourhoods.regions_and_importances(threshold)
            self._breeder.prefer(regions == Region.BOUNDARY, importances, self._whole_table)
            self._regions_threshold = threshold

    def _offspring(self, classes: Codes) -> Floats:
        """One new edge for each of these classes, which are sorted, from a random row of that class."""
        sizes = self._points.class_sizes
        places = (np.cumsum(sizes) - sizes)[classes] + self._random.integers(sizes[classes])
        return self._breeder.edges(self._by_class[np.sort(places)])
