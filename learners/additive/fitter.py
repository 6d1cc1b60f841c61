"""The additive fitter: terms' points, and their ramps' thresholds and widths, under softmax log loss."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kb.engine.buffers import address_of, aligned_empty, aligned_zeros, pack_mask, pad_rows, padded_length
from kb.engine.table import Array, Examples, Floats
from kb.engine.threads import map_threads
from kb.learners.additive import softmax
from kb.learners.additive.lbfgs import minimise

_TOLERANCE = 0.01
_FROZEN = 1e30
_NARROWEST = -6.0
_PIECE_OF_WORK = 600_000
_MOST_PIECES = 4


class Ramp(NamedTuple):
    """A soft test on `values`, which come from `pad_rows`.

    Priors draw its threshold to `anchor` and its width to |unit|; `unit` is negative for a falling ramp. The
    fitter tunes `shift` and `stretch` unless it is `fixed`.
    """

    values: Floats
    anchor: float
    unit: float
    shift: float = 0.0
    stretch: float = 0.0
    fixed: bool = False

    @property
    def threshold(self) -> float:
        return self.anchor + abs(self.unit) * self.shift

    @property
    def width(self) -> float:
        return abs(self.unit) * math.exp(self.stretch)


@dataclass(frozen=True, eq=False)
class Term:
    """Adds points × the product of its ramps to a run of classes, in the rows of `gate` (from `pack_mask`).

    `cost` is what it adds to the objective, and `rule` is whatever its proposer needs to write it down.
    """

    classes: range
    gate: Array
    ramps: tuple[Ramp, ...] = ()
    cost: float = 0.0
    rule: Any = None
    points: float = 0.0
    signed: bool = False


@dataclass(frozen=True)
class Priors:
    """The weights of the squares that the objective adds to the loss."""

    points: float = 0.15
    bias: float = 0.02
    shift: float = 0.1
    stretch: float = 0.5

    def ridge(self, term: Term) -> float:
        return self.bias if term.rule is None else self.points


class Additive:
    """What stays the same through a fit. `offsets` are scores (classes × rows) that it fits around."""

    def __init__(
        self, examples: Examples, priors: Priors, weights: Floats | None = None, offsets: Floats | None = None
    ) -> None:
        self.priors = priors
        self.row_count = examples.row_count
        self.labels = examples.labels
        self.weights = pad_rows(np.ones(self.row_count) if weights is None else weights)
        self.all_rows = pack_mask(np.ones(self.row_count, bool))
        self.members = np.array([pack_mask(self.labels == own) for own in range(examples.class_count)])
        self.rows_of = [np.flatnonzero(self.labels == own) for own in range(examples.class_count)]
        self.offsets = None if offsets is None else pad_rows(offsets - offsets.max(axis=0))

    def start(self) -> Fit:
        """The biases alone, fitted."""
        sizes = np.log(np.bincount(self.labels, self.weights[: self.row_count], len(self.members)) + 0.1)
        biases = [
            Term(range(own, own + 1), self.all_rows, points=size, signed=True)
            for own, size in enumerate((sizes - sizes.mean()).tolist())
        ]
        return self.fit(biases, [])

    def fit(self, biases: Sequence[Term], terms: Sequence[Term], evaluations: int = 40) -> Fit:
        """Fits everything, starting from the terms as they are. With no evaluations it only measures them."""
        classes = range(len(biases))
        scores = aligned_zeros((len(biases), padded_length(self.row_count)))
        if self.offsets is not None:
            scores[:] = self.offsets
        descent = _Descent(self, classes, [*biases, *terms], scores, aligned_zeros(self.weights.shape))
        tuned, loss = descent.run(evaluations)
        by_class = [_ClassScores(self, own, row) for own, row in enumerate(scores)]
        return Fit(self, tuned[: len(biases)], tuned[len(biases) :], by_class, loss, self.price(tuned))

    def term(self, conclusion: int, degrees: Floats, cost: float, rule: Any) -> Term:
        """A term whose degree in each row is given."""
        identity = Ramp(pad_rows(degrees), 0.5, 0.5, fixed=True)
        return Term(range(conclusion, conclusion + 1), self.all_rows, (identity,), cost, rule)

    def price(self, terms: Iterable[Term]) -> float:
        """What the terms add to the objective besides loss."""
        priors, price = self.priors, 0.0
        for term in terms:
            price += term.cost + priors.ridge(term) * term.points**2
            for each in term.ramps:
                price += priors.shift * each.shift**2 + priors.stretch * each.stretch**2
        return price


@dataclass(frozen=True, eq=False)
class _ClassScores:
    problem: Additive
    own: int
    scores: Floats

    @cached_property
    def odds(self) -> Floats:
        odds: Floats = np.exp(self.scores.clip(-softmax.LARGEST_SCORE, softmax.LARGEST_SCORE))
        return odds

    @cached_property
    def earned(self) -> float:
        rows = self.problem.rows_of[self.own]
        return float((self.scores[rows] * self.problem.weights[rows]).sum())


@dataclass(frozen=True, eq=False)
class Fit:
    """A model and its scores. Changes return a new one, so a trial is undone by forgetting it."""

    problem: Additive
    biases: list[Term]
    terms: list[Term]
    _by_class: list[_ClassScores]
    loss: float
    price: float

    @property
    def objective(self) -> float:
        return self.loss + self.price

    def chance(self, classes: range) -> Floats:
        """Each row's chance of being in one of the classes."""
        chance: Floats = (self._odds_of(classes) / self._all_odds)[: self.problem.row_count]
        return chance

    def change(
        self,
        add: Sequence[Term] = (),
        drop: Collection[Term] = (),
        refit: Sequence[Term] | None = None,
        evaluations: int = 40,
    ) -> Fit:
        """Adds and drops terms, then fits the added ones, those of `refit` and their classes' biases.

        By default it fits everything. Added terms come last, and the others keep their order.
        """
        kept = list(self.terms)
        for term in drop:
            kept.remove(term)
        if refit is None:
            return self.problem.fit(self.biases, [*kept, *add], evaluations)
        moving = [term for term in refit if term not in drop]
        classes = sorted({own for term in (*add, *drop, *moving) for own in term.classes})
        moving += [self.biases[own] for own in classes]
        scores = aligned_empty((len(classes), len(self.problem.weights)))
        for row, own in zip(scores, classes, strict=True):
            row[:] = self._by_class[own].scores
        rest = self._odds_of_others(classes)
        _Descent(self.problem, classes, [*moving, *drop], scores, rest).sweep(softmax.REMOVE)
        tuned, loss = _Descent(self.problem, classes, [*moving, *add], scores, rest).run(evaluations)
        by_class = list(self._by_class)
        for row, own in zip(scores, classes, strict=True):
            loss += by_class[own].earned
            by_class[own] = _ClassScores(self.problem, own, row)
        newer = dict(zip(moving, tuned, strict=False))
        biases = [newer.get(bias, bias) for bias in self.biases]
        if refit:
            kept = [newer.get(term, term) for term in kept]
        terms = kept + tuned[len(moving) :]
        price = self.price + self.problem.price(tuned) - self.problem.price([*moving, *drop])
        return Fit(self.problem, biases, terms, by_class, loss - self._all_earned, price)

    def rotated(self) -> Fit:
        """The same model with its first term last: the step of a walk over terms that may change."""
        rotated = replace(self, terms=self.terms[1:] + self.terms[:1])
        rotated.__dict__.update(_all_odds=self._all_odds, _all_earned=self._all_earned)
        return rotated

    @cached_property
    def _all_odds(self) -> Floats:
        return self._odds_of(range(len(self.biases)))

    @cached_property
    def _all_earned(self) -> float:
        return sum(each.earned for each in self._by_class)

    def _odds_of_others(self, classes: Sequence[int]) -> Floats:
        if len(self.biases) == len(classes) + 1:
            return self._odds_of([own for own in range(len(self.biases)) if own not in classes])
        rest = self._all_odds * (1 + 1e-15)
        rest -= self._odds_of(classes)
        return rest

    def _odds_of(self, classes: Sequence[int]) -> Floats:
        return sum((self._by_class[own].odds for own in classes[1:]), self._by_class[classes[0]].odds)


class _Descent:
    """Some terms, packed for the kernel, over the scores of the classes that they touch."""

    def __init__(
        self, problem: Additive, classes: Sequence[int], terms: list[Term], scores: Floats, rest: Floats
    ) -> None:
        self._problem, self._terms = problem, terms
        place = {own: index for index, own in enumerate(classes)}
        point = [term.points for term in terms]
        packed: list[tuple[int, ...]] = []
        ramps: list[tuple[int, int, float, float]] = []
        for term in terms:
            first = place[term.classes[0]]
            span = (first, first + len(term.classes))
            packed.append((*span, address_of(term.gate), len(ramps), len(ramps) + len(term.ramps)))
            for each in term.ramps:
                ramps.append((address_of(each.values), len(point), each.anchor, each.unit))
                point += (each.shift, each.stretch)
        self._point = np.array(point, np.float64)
        model = (np.array(packed, softmax.TERM), np.array(ramps, softmax.RAMP), self._point)
        data = (scores, rest, problem.members[list(classes)], problem.weights)
        rows = len(problem.weights)
        # The pieces depend on the work alone, so sums come out the same at any thread count.
        work = rows * (len(terms) + len(ramps) + 4 * len(classes))
        pieces = min(max(work // _PIECE_OF_WORK // 2 * 2, 1), _MOST_PIECES)
        size = math.ceil(rows / pieces / softmax.BLOCK) * softmax.BLOCK
        starts = range(0, rows, size)
        self._sums = np.zeros((len(starts), 4, len(point)))
        scratch = aligned_empty((len(starts), len(terms) + 2 * len(classes) + 1, softmax.BLOCK))
        self._pieces = [
            (start, min(start + size, rows), *model, *data, scratch[index], self._sums[index])
            for index, start in enumerate(starts)
        ]

    def sweep(self, task: int) -> float:
        if len(self._pieces) == 1:
            return softmax.run_pass(task, *self._pieces[0])
        losses = map_threads(lambda piece: softmax.run_pass(task, *piece), self._pieces)
        self._sums[0] = self._sums.sum(axis=0)
        return sum(losses)

    def run(self, evaluations: int) -> tuple[list[Term], float]:
        """The tuned terms, whose points are then in the scores, and the loss."""
        tolerance = _TOLERANCE * (self._problem.row_count / 500) ** 0.5
        loss = minimise(self.sweep, self._point, self._sums[0], self._limits(), evaluations, tolerance)
        self.sweep(softmax.ADD)
        values = self._point.tolist()
        bends = iter(values[len(self._terms) :])
        tuned = [
            Term(
                *(term.classes, term.gate),
                tuple(Ramp(*each[:3], next(bends), next(bends), each.fixed) for each in term.ramps),
                *(term.cost, term.rule, points, term.signed),
            )
            for term, points in zip(self._terms, values, strict=False)
        ]
        return tuned, loss

    def _limits(self) -> Floats:
        priors = self._problem.priors
        limits = [(priors.ridge(term), -math.inf if term.signed else 0.0) for term in self._terms]
        free, frozen = ((priors.shift, -math.inf), (priors.stretch, _NARROWEST)), ((_FROZEN, -math.inf),) * 2
        for term in self._terms:
            for each in term.ramps:
                limits += frozen if each.fixed else free
        return np.array(limits).T.copy()
