"""The fuzzy hypernetwork as published: choose lambda, make edges, and replace the bad ones."""

import math
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import count

import numpy as np

from kb.engine.table import Array, Codes, Examples, Floats
from kb.grammar.conditions import Near
from kb.grammar.messages import KbError
from kb.grammar.model import DECIMALS, Rule, RuleSet, Similarity, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.hypernetwork.similarity import Neighbourhoods, Region, Similarities, sigmas_of
from kb.learners.methods.hypernetwork.voting import STEPS, Ballot, EdgeCounts, Screen, right_by_threshold
from kb.learners.pairwise.points import Points, fewest_errors, informative, sampled_to_max_rows
from kb.learners.validation import deal_folds

SEARCH_FOLDS = 10
THRESHOLDS = tuple(step / STEPS for step in range(1, STEPS + 1))
"""The paper also tries 0, at which every edge matches every row."""
SCREEN_BELOW_SHARE, SCREEN_FROM_EDGES = 0.005, 1_000
"""Screening saves time once edges match less than this share of the rows, if a round has this many edges."""
_PROBED_EDGES = 100

_LEAST_STEPS = 100
"""Drawn numbers are rounded to a power of ten that cuts their range into at least this many steps."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    alpha, beta = float(options.settings["alpha"]), float(options.settings["beta"])
    if beta >= alpha:
        raise KbError("bad-setting", f"setting `beta` ({beta:g}) must be less than `alpha` ({alpha:g})")
    examples = sampled_to_max_rows(examples, options, monitor)
    points = informative(examples)
    if points.is_trivial:
        return points.majority_rules()
    network = _Hypernetwork(points, options, monitor)
    match options.settings["lambda"]:
        case "auto":
            threshold = network.choose_threshold()
        case "search":
            threshold = _search_threshold(examples, options, monitor)
        case given:
            threshold = float(given)
    return network_rules(points, network.evolve(threshold), network.classes, threshold)


def _search_threshold(examples: Examples, options: Options, monitor: Monitor) -> float:
    """The paper's search: the lambda whose networks make the fewest errors in ten-fold cross-validation."""
    folds = []
    for split in deal_folds(examples, SEARCH_FOLDS, options.seed):
        # A fold with nothing to learn makes the same errors at every lambda.
        if len(split.train) and not (train := informative(examples.take(split.train))).is_trivial:
            table = examples.table.select(attribute.name for attribute in train.attributes)
            test = Points.of(replace(examples, table=table).take(split.test))
            folds.append((_Hypernetwork(train, options, Monitor()), test))

    def count_errors(threshold: float, fold: int) -> int:
        network, test = folds[fold]
        return network.count_errors(threshold, test)

    return fewest_errors(THRESHOLDS, len(folds), count_errors, monitor, "Choosing lambda")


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
    return points.with_fallback(
        RuleSet.of(points.target, Stage("vote", rules, "edges"), similarity=similarity)
    )


class _Hypernetwork:
    """Trains a network. Edges stay in class order, so that an exact tie goes to the class listed first."""

    def __init__(self, points: Points, options: Options, monitor: Monitor) -> None:
        self._points, self._settings, self._monitor = points, options.settings, monitor
        self._sigmas = sigmas = sigmas_of(points)
        self._similarities = partial(Similarities, points, sigmas)
        self._random = np.random.default_rng(options.seed)
        self._first_random_state = self._random.bit_generator.state
        self._breeder = Breeder(points, float(self._settings["inherit"]), self._random)
        alpha, beta = float(self._settings["alpha"]), float(self._settings["beta"])
        self._neighbourhoods = Neighbourhoods(points, sigmas, alpha, beta)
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
        is_sparse = self._is_sparse(edges, threshold)
        for this_round in count():
            ballot = deepcopy(settled)
            is_screened = is_sparse and len(new) >= SCREEN_FROM_EDGES
            counts = self._add_votes(ballot, edges[new], self.classes[new], is_screened)
            right = int(np.count_nonzero(ballot.decisions() == self._points.labels))
            if right > most_right:
                best, most_right, best_round = edges.copy(), right, this_round
            kept = counts.worth_keeping(float(self._settings["confidence"]))
            if right == self._points.count or kept.all() or this_round >= max(rounds, best_round + patience):
                break
            if kept.any():
                self._add_votes(settled, edges[new[kept]], self.classes[new[kept]], is_screened)
            new = new[~kept]
            edges[new] = self._offspring(self.classes[new])
            self._monitor.progress("Replacing edges", len(edges) - len(new), len(edges))
        self._monitor.progress("Replacing edges", len(edges), len(edges))
        return best

    def count_errors(self, threshold: float, test: Points) -> int:
        """Trains afresh from the seed, and counts the test rows that the network gets wrong."""
        self._random.bit_generator.state = self._first_random_state
        ballot = Ballot.empty(test, threshold)
        ballot.add(Similarities(test, self._sigmas, self.evolve(threshold)), self.classes)
        return int(np.count_nonzero(ballot.decisions() != test.labels))

    def _is_sparse(self, edges: Floats, threshold: float) -> bool:
        """Whether edges match few rows, to judge by some of them."""
        some = slice(None, None, -(-len(edges) // _PROBED_EDGES))
        counts = Ballot.empty(self._points, threshold).add(
            self._similarities(edges[some]), self.classes[some]
        )
        return bool(counts.matches.mean() < SCREEN_BELOW_SHARE * self._points.count)

    def _add_votes(self, ballot: Ballot, edges: Floats, classes: Codes, is_screened: bool) -> EdgeCounts:
        if is_screened:
            return self._screen.add_votes(ballot, edges, classes)
        return ballot.add(self._similarities(edges), classes)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._points, self._sigmas)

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


class Breeder:
    """Makes edges. An edge inherits some attributes from its parent row, and draws the others at random.

    Every row uses the paper's random inheritance until `prefer` switches it to preferred inheritance.
    """

    def __init__(self, points: Points, inherited_share: float, random: np.random.Generator) -> None:
        self._points, self._random = points, random
        self._inherited = math.ceil(round(inherited_share * len(points.attributes), DECIMALS))
        self._priorities = np.zeros(points.rows.shape)
        # A pool is the rows that values are drawn from: one for each class, and last the whole table.
        pools = [*(points.rows[points.labels == label] for label in range(len(points.classes))), points.rows]
        self._pool_of_row = np.full(points.count, -1)
        self._lows = np.array([np.fmin.reduce(pool, initial=np.nan) for pool in pools])
        self._highs = np.array([np.fmax.reduce(pool, initial=np.nan) for pool in pools])
        self._seen = {
            int(attribute): _values_seen([pool[:, attribute] for pool in pools])
            for attribute in np.flatnonzero(points.is_category)
        }
        decimals = -np.floor(np.log10(np.where(points.is_category, 1, points.ranges) / _LEAST_STEPS) + 1e-6)
        is_date = [attribute.kind == "date" for attribute in points.attributes]
        decimals = np.where(is_date & (points.ranges >= 1), np.minimum(decimals, 0), decimals).clip(-300, 300)
        self._up, self._down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)

    def prefer(self, rows: Array, importances: Floats, whole_table: Floats) -> None:
        """Makes the flagged rows pass on their most important attributes, and draw within their class.

        `importances` is (rows, attributes). The importances on the `whole_table` break its ties.
        """
        _, tie_breaks = np.unique(whole_table, return_inverse=True)
        _, levels = np.unique(importances, return_inverse=True)
        priorities = levels.reshape(importances.shape) * len(whole_table) + tie_breaks
        self._priorities = np.where(rows[:, None], priorities, 0.0)
        self._pool_of_row = np.where(rows, self._points.labels, -1)

    def edges(self, parents: Array) -> Floats:
        """One edge from each parent row, as (parents, attributes)."""
        edges: Floats = self._points.rows[parents]
        priorities = self._priorities[parents] + self._random.random(edges.shape)
        replaced = np.argsort(priorities, axis=1)[:, : edges.shape[1] - self._inherited]
        np.put_along_axis(edges, replaced, self._draw(self._pool_of_row[parents, None], replaced), axis=1)
        return edges

    def _draw(self, pools: Array, attributes: Array) -> Floats:
        chances = self._random.random(attributes.shape)
        low, high = self._lows[pools, attributes], self._highs[pools, attributes]
        up, down = self._up[attributes], self._down[attributes]
        drawn: Floats = np.clip(np.rint((low + chances * (high - low)) * up / down) * down / up, low, high)
        for attribute, (values, starts, counts) in self._seen.items():
            cells = np.nonzero(attributes == attribute)
            pool = pools[cells[0], 0]
            drawn[cells] = values[starts[pool] + (chances[cells] * counts[pool]).astype(np.intp)]
        return drawn + 0.0  # Turns -0 into 0.


def _values_seen(pools: list[Floats]) -> tuple[Floats, Array, Array]:
    """Every pool's distinct values in one array, with its start and count. An empty pool gives NaN."""
    known = [np.unique(pool[~np.isnan(pool)]) for pool in pools]
    seen = [values if len(values) else np.array([np.nan]) for values in known]
    counts = np.array([len(values) for values in seen])
    return np.concatenate(seen), np.cumsum(counts) - counts, counts
