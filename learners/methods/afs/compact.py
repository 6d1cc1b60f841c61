"""Summed AFS rules: conjunctions of fuzzy terms, chosen by gain and given points by the additive fitter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kb.engine.degrees import concept_keys
from kb.engine.jit import kernel
from kb.engine.table import Array, Examples, Floats
from kb.grammar.conditions import Condition, all_of
from kb.grammar.model import Concept, RuleSet, Term
from kb.grammar.times import DAY
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.regularisation import price_for_size
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor, Options
from kb.learners.methods.afs.concepts import Conjunction, SimpleConcepts
from kb.learners.pairwise.points import Points, informative, sampled_to_max_rows
from kb.learners.pairwise.weighted import Derivatives, additive_problem, grow_rules
from kb.learners.writing.rounding import LIMITS, finest_unit, readable

_PRIORS = Priors(points=0.08)
_RIDGE = 0.1
"""Added to the curvature when candidates are ranked, so that those with few rows rank lower."""
_PRICE = 0.7
"""The loss that each test must save on a small table. More gives fewer and shorter rules."""
_MAX_CONDITIONS = 3

_ROUNDING = 0.05
"""A point may move by this share of the way to its nearer neighbour, to be easier to read."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    examples = sampled_to_max_rows(examples, options, monitor)
    points = informative(examples, without_rare=True)
    problem = additive_problem(examples, _PRIORS, options)
    proposer = ConjunctionProposer(problem, points, options)
    rules = grow_rules(problem, points, proposer, options, monitor)
    used = {attribute.name for attribute in rules.used_attributes}
    return replace(rules, terms=tuple(term for term in proposer.terms if term.attribute in used))


class ConjunctionProposer:
    """Proposes conjunctions of fuzzy concepts by a beam search. A term's `rule` is its conjunction."""

    def __init__(self, problem: AdditiveProblem, points: Points, options: Options) -> None:
        self._problem, self._points, self._concepts = problem, points, SimpleConcepts(points)
        self._targets = int(options.settings["targets"])
        self._longest = options.max_conditions or _MAX_CONDITIONS
        self._price = price_for_size(points.count, _PRICE)
        self._graded = np.empty_like(self._concepts.keys)
        self.terms = []
        place = {attribute.name: index for index, attribute in enumerate(points.attributes)}
        for concept, degrees in zip(self._concepts.graded, self._graded, strict=True):
            index = place[concept.attribute]
            values, kind = points.values[index], points.attributes[index].kind
            self.terms.append(term := term_of(concept, values, int(options.settings["knots"]), kind))
            typical, weights = points.typical[index]
            blank = (degrees_of(term, typical) * weights).sum()
            degrees[:] = np.where(points.blanks[index], blank, degrees_of(term, values))
        self._gates_of_rows = self._concepts.gates_of_rows()
        self._blanks = points.blanks.astype(np.float64)
        self._gate_attributes = np.array([index for index, _ in self._concepts.gates], np.intp)
        self._gate_shares = np.array(
            [_share(*points.typical[index], code) for index, code in self._concepts.gates]
        )

    def propose(self, fit: Fit, classes: range) -> list[ScoreTerm]:
        """The best conjunction that a beam finds at any length."""
        label = classes[0]
        derivatives = Derivatives.of(fit, label, _RIDGE)
        gains: dict[Conjunction, float] = {}
        targets: list[Conjunction] = [frozenset()]
        for _ in range(self._longest):
            longer = dict(pair for target in targets for pair in self.extensions(derivatives, target))
            targets = sorted(longer, key=longer.__getitem__, reverse=True)[: self._targets]
            gains.update((target, longer[target]) for target in targets)
        best = sorted(gains, key=lambda each: gains[each] - self._price * len(each), reverse=True)
        return [self._term(label, conjunction) for conjunction in best[:1]]

    def simplify(self, term: ScoreTerm) -> Iterator[ScoreTerm]:
        parts = sorted(term.rule) if len(term.rule) > 1 else []
        return (self._term(term.outputs[0], term.rule - {part}) for part in parts)

    def condition(self, term: ScoreTerm) -> Condition:
        return all_of(*map(self._concepts.test, sorted(term.rule)))

    def extensions(self, derivatives: Derivatives, target: Conjunction) -> list[tuple[Conjunction, float]]:
        """The best few conjunctions of the target and one more concept, with their gains."""
        degrees = self._degrees(target)
        gate_moments = np.zeros((3, len(self._concepts.gates)))
        _sum_gate_moments(
            self._gates_of_rows, degrees, derivatives.gradients, derivatives.curvatures, gate_moments
        )
        if self._points.incomplete:
            of_blanks = derivatives.moments(self._blanks, degrees)[:, self._gate_attributes]
            gate_moments += of_blanks * self._gate_shares ** np.array([[1], [1], [2]])
        gains = derivatives.gains(np.hstack([derivatives.moments(self._graded, degrees), gate_moments]))
        gains[list(target)] = 0
        best = np.argsort(-gains, kind="stable")[: self._targets].tolist()
        return [(target | {concept}, float(gains[concept])) for concept in best if gains[concept] > 0]

    def _degrees(self, conjunction: Conjunction) -> Floats:
        degrees = np.ones(self._points.values.shape[1])
        for concept in sorted(conjunction):
            if self._concepts.is_graded(concept):
                degrees *= self._graded[concept]
            else:
                attribute, code = self._concepts.gate(concept)
                share = _share(*self._points.typical[attribute], code)
                degrees *= np.where(
                    self._points.blanks[attribute], share, self._points.values[attribute] == code
                )
        return degrees

    def _term(self, label: int, conjunction: Conjunction) -> ScoreTerm:
        degrees = self._degrees(conjunction)[: self._points.count]
        return self._problem.term(label, degrees, self._price * len(conjunction), conjunction)


def _share(typical: Floats, weights: Floats, code: int) -> float:
    """The degree to which a blank counts as this category."""
    return float(weights[typical == code].sum())


@kernel
def _sum_gate_moments(
    gates: Array, degrees: Floats, gradients: Floats, curvatures: Floats, sums: Floats
) -> None:
    """As `Derivatives.moments`, for every gate at once: a row adds only to the gates that it passes."""
    for row in range(len(gates)):
        degree = degrees[row]
        for gate in gates[row]:
            if degree and gate >= 0:
                sums[0, gate] += degree * gradients[row]
                sums[1, gate] += degree * curvatures[row]
                sums[2, gate] += degree * curvatures[row] * degree


def knots_of(concept: Concept, values: Floats, knots: int) -> tuple[Floats, Floats]:
    """A concept's knots: rising values at evenly spaced quantiles of its order, and their degrees.

    A value's degree is the share of the known `values` that have no more of the concept than it does.
    """
    keys = np.sort(concept_keys(concept, values[~np.isnan(values)]))
    # Rounding error must not split values that lie equally far on either side of the centre.
    slack = 1e-6 * (keys[-1] - keys[0]) if concept.order == "nearest" else 0.0
    chosen = keys[np.rint(np.linspace(0, len(keys) - 1, knots)).astype(np.intp)]
    counts, firsts = np.unique(np.searchsorted(keys, chosen + slack, side="right"), return_index=True)
    places, degrees = chosen[firsts], counts / len(keys)
    if concept.order == "lowest":
        places = -places
    elif concept.order == "nearest":
        reaches = np.where(places >= -slack, 0.0, places)
        places, degrees = concept.centre + np.append(reaches, -reaches), np.tile(degrees, 2)
    places, firsts = np.unique(places, return_index=True)
    return places, degrees[firsts]


def term_of(concept: Concept, values: Floats, knots: int, kind: str = "number") -> Term:
    """The concept as a fuzzy term, with knots that are round values of an attribute of this kind."""
    places, degrees = knots_of(concept, values, knots)
    if kind in LIMITS:
        unit = finest_unit(values, kind)
        writable = np.unique(np.rint(places.clip(*LIMITS[kind]) * DAY / unit) * unit / DAY)
        places, degrees = writable, np.interp(writable, places, degrees)
    points = dict(zip(_readable(places, kind), degrees.round(2).tolist(), strict=True))
    return Term(concept.attribute, concept.word, tuple(points.items()))


def degrees_of(term: Term, values: Floats) -> Floats:
    places, degrees = zip(*term.points, strict=True)
    return np.where(np.isnan(values), 0.0, np.interp(values, places, degrees))


def _readable(places: Floats, kind: str) -> list[float]:
    gaps = np.diff(places, prepend=-np.inf, append=np.inf)
    reaches = _ROUNDING * np.minimum(gaps[:-1], gaps[1:])
    return [readable(*pair, kind) + 0.0 for pair in zip(places.tolist(), reaches.tolist(), strict=True)]
