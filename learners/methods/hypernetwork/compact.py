"""Short weighted edges: copied from rows, improved by trial, and given points by the additive fitter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.conditions import Near
from kb.grammar.model import DECIMALS, RuleSet, Similarity
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.regularisation import price_for_size
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor, Options
from kb.learners.methods.hypernetwork.similarity import Similarities, sigmas_of
from kb.learners.pairwise.points import Points, informative, sampled_to_max_rows
from kb.learners.pairwise.weighted import Derivatives, additive_problem, grow_rules
from kb.learners.writing.rounding import readable, roundest

_PRIORS = Priors(points=0.06)
_RIDGE = 1.0
"""Added to the curvature when candidates are ranked, so that those with few rows rank lower."""
_PRICE = 0.4
"""The loss that each test must save on a small table. More gives fewer and shorter rules."""
_MAX_CONDITIONS = 4
_BANDWIDTH, _BANDWIDTH_ROWS = 2, 300
"""A sigma in standard deviations at this many rows. As in kernel smoothing, it shrinks as rows^(-1/5)."""
_ROUNDING = 0.02
"""How far a sigma or a value may move to be easier to read, in sigmas."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    examples = sampled_to_max_rows(examples, options, monitor)
    points = informative(examples, without_rare=True)
    problem = additive_problem(examples, _PRIORS, options)
    sigmas = _readable_sigmas(points, options.given)
    proposer = EdgeProposer(problem, points, sigmas, options)
    rules = grow_rules(problem, points, proposer, options, monitor)
    used = {attribute.name for attribute in rules.used_attributes}
    listed = tuple(pair for pair in points.scales(sigmas) if pair[0] in used)
    return replace(rules, similarity=Similarity(listed) if listed else None)


def _readable_sigmas(points: Points, given: RuleSet) -> Floats:
    """A rounded sigma for each attribute. Given ones stay if kept rules or definitions may use them."""
    carried = given.definitions or any(rule.keep for rule in given.rules)
    fixed = dict(given.similarity.sigmas) if given.similarity and carried else {}
    sigmas = sigmas_of(points) * _BANDWIDTH * (points.count / _BANDWIDTH_ROWS) ** -0.2
    pairs = zip(points.attributes, sigmas.tolist(), strict=True)
    return np.array([fixed.get(each.name) or roundest(sigma, _ROUNDING * sigma) for each, sigma in pairs])


class EdgeProposer:
    """Proposes edges: a few values copied from a poorly fitted row, then improved by hill climbing.

    A term's `rule` is its edge, which is (attributes,) with NaN for each attribute that it leaves out.
    """

    def __init__(self, problem: AdditiveProblem, points: Points, sigmas: Floats, options: Options) -> None:
        self._problem, self._points, self._sigmas, self._seed = problem, points, sigmas, options.seed
        self._similarities = partial(Similarities, points, sigmas, neutral=True)
        self._threshold = float(options.settings["lambda"])
        self._draws = int(options.settings["candidates"])
        self._longest = min(options.max_conditions or _MAX_CONDITIONS, len(points.attributes))
        self._stretch = np.full(points.values.shape[1], 1 / (1 - self._threshold))
        self._price = price_for_size(points.count, _PRICE)
        self._searches = np.zeros(len(points.classes), int)

    def propose(self, fit: Fit, classes: range) -> list[ScoreTerm]:
        label = classes[0]
        rows = np.flatnonzero((self._points.labels == label) & self._points.has_values)
        if not len(rows):
            return []
        # Each class has its own random stream, since classes are searched on different threads.
        self._searches[label] += 1
        random = np.random.default_rng([self._seed, label, self._searches[label]])
        derivatives = Derivatives.of(fit, label, _RIDGE)
        need = derivatives.gradients[rows] + 1e-12
        parents = random.choice(rows, self._draws, p=need / need.sum())
        edge = self._improve(derivatives, parents, random)
        for attribute in np.flatnonzero(~np.isnan(edge)):
            kind = self._points.attributes[attribute].kind
            edge[attribute] = readable(edge[attribute], _ROUNDING * self._sigmas[attribute], kind)
        return [self._term(label, edge)]

    def simplify(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        return (self._term(term.outputs[0], edge) for edge in _without_one(term.rule))

    def condition(self, term: ScoreTerm) -> Near:
        middle, width = (round((1 + sign * self._threshold) / 2, DECIMALS) for sign in (1, -1))
        return Near("similarity", self._points.centres(term.rule[None])[0], ">", middle, width)

    def degrees(self, edge: Floats) -> Floats:
        similarity = self._similarities(edge[None]).whole()[0]
        degrees: Floats = np.maximum(similarity - self._threshold, 0) * self._stretch
        return degrees[: self._points.count]

    def _term(self, label: int, edge: Floats) -> ScoreTerm:
        return self._problem.term(label, self.degrees(edge), self._price * float(_lengths(edge)), edge)

    def _improve(self, derivatives: Derivatives, parents: Array, random: np.random.Generator) -> Floats:
        """The best of the drawn edges, after every single move that raises its gain."""
        values = self._points.rows[parents]
        chances = np.where(np.isnan(values), 2.0, random.random(values.shape))
        lengths = random.integers(self._longest, size=(len(values), 1))
        edges = np.where(chances <= np.take_along_axis(np.sort(chances), lengths, axis=1), values, np.nan)
        gains = self._gains(derivatives, edges)
        parent, edge, gain = values[gains.argmax()], edges[gains.argmax()], gains.max()
        donors = self._points.rows[np.unique(parents)]
        while True:
            moved = np.where(np.isnan(edge), np.nan, donors)
            lacking = np.flatnonzero(np.isnan(edge) & ~np.isnan(parent))
            additions = random.permutation(lacking)[: self._draws if _lengths(edge) < self._longest else 0]
            longer = np.tile(edge, (len(additions), 1))
            longer[np.arange(len(additions)), additions] = parent[additions]
            edges = np.concatenate([moved, _without_one(edge), longer])
            gains = self._gains(derivatives, edges)
            best = int(gains.argmax())
            if gains[best] <= gain:
                return np.array(edge)
            parent, edge, gain = donors[best] if best < len(donors) else parent, edges[best], gains[best]

    def _gains(self, derivatives: Derivatives, edges: Floats) -> Floats:
        moments = self._similarities(edges).map_tiles(
            lambda first_row, tile: derivatives.moments(tile, self._stretch, first_row, self._threshold)
        )
        lengths = _lengths(edges)
        return np.where(
            lengths > 0, derivatives.gains(np.sum(moments, axis=0)) - self._price * lengths, -np.inf
        )


def _lengths(edges: Floats) -> Array:
    lengths: Array = (~np.isnan(edges)).sum(axis=-1)
    return lengths


def _without_one(edge: Floats) -> Floats:
    """The edge less each of its values in turn, unless it has only one."""
    known = np.flatnonzero(~np.isnan(edge))
    shorter = np.tile(edge, (len(known), 1))
    shorter[np.arange(len(known)), known] = np.nan
    return shorter if len(known) > 1 else shorter[:0]
