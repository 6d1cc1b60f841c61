"""The additive fitter: tunes terms' points, and their ramps' thresholds and widths, under any loss.

It minimises the objective: the loss, plus each term's cost, plus L2 penalties on the parameters. A cost, or
price, is an L0 penalty: the loss that a term must save to be worth its place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kb.engine.buffers import aligned_empty
from kb.engine.outcomes import kind_of
from kb.engine.table import Array, Examples, Floats
from kb.engine.threads import map_threads
from kb.learners.additive import kernel
from kb.learners.additive.lbfgs import DONE, FUNCTION, OBJECTIVE, POINT, advance_from_python, new_search
from kb.learners.additive.losses import LOSSES, Loss, Scores, as_pairs
from kb.learners.additive.terms import (
    BLOCK,
    SHAPE_SIZE,
    ScoreTerm,
    pack,
    padded_float32,
    shift_scores,
    with_parameters,
)

SMALL_TABLE = 500
"""The rows for which tolerances and prices are stated. They are scaled from there."""
_TOLERANCE = 0.01
"""A fit ends when its steps gain less than this, which grows with the square root of the rows."""
_WORK_PER_OUTPUT = 4
"""In a pass, an output costs as much as this many terms or ramps."""
_WORK_PER_PIECE, _MOST_PIECES = 600_000, 4
"""A pass is split among threads only in pieces with enough work to repay the hand-over."""


def loss_for(examples: Examples, weights: Floats | None = None, offsets: Floats | None = None) -> Loss:
    """The loss for the kind of target. `weights` is (rows,), and `offsets` (outputs, rows) is in points."""
    return LOSSES[kind_of(examples.target).loss](examples, weights, offsets)


class Priors(NamedTuple):
    """The weights of the L2 penalties on each kind of parameter."""

    points: float = 0.15
    intercept: float = 0.02
    shift: float = 0.1
    stretch: float = 0.5

    def ridge(self, term: ScoreTerm) -> float:
        return self.intercept if term.rule is None else self.points + term.ridge

    def fixed_price(self, term: ScoreTerm) -> float:
        """What a term adds to the objective whatever its points."""
        price = term.cost
        for each in term.ramps:
            price += self.shift * each.shift**2 + self.stretch * each.stretch**2
        return price


class AdditiveProblem:
    """What stays the same while a model is fitted and grown: the loss, with its rows, and the priors."""

    def __init__(self, loss: Loss, priors: Priors) -> None:
        self.loss, self.priors, self.row_count = loss, priors, loss.row_count
        self._prior_weights = tuple(map(float, priors))
        self._tolerance = _TOLERANCE * (self.row_count / SMALL_TABLE) ** 0.5

    def start(self) -> Fit:
        """The intercepts alone, fitted."""
        intercepts = [
            ScoreTerm(range(output, output + 1), points=points, sign=0)
            for output, points in enumerate(self.loss.intercepts.tolist())
        ]
        return self.fit(intercepts, [])

    def fit(self, intercepts: Sequence[ScoreTerm], terms: Sequence[ScoreTerm], evaluations: int = 40) -> Fit:
        """Fits everything from where it is, in at most so many passes. With 0 it only measures the loss."""
        count = len(intercepts)
        raw = aligned_empty((count, len(self.loss.weights)), np.float32)
        raw[:] = self.loss.offsets
        outputs, terms = np.arange(count), [*intercepts, *terms]
        loss, price, parameters = self.descend(terms, outputs, raw, self.loss.no_rest, evaluations)

        def build() -> _FittedModel:
            tuned = with_parameters(terms, parameters)
            shift_scores(raw, outputs, *pack(tuned), 1.0)
            return _FittedModel(tuned[:count], tuned[count:], self.loss.scores(raw))

        return Fit(self, loss, price, build)

    def descend(
        self, terms: list[ScoreTerm], outputs: Array, scores: Array, rest: Array, evaluations: int
    ) -> tuple[float, float, Floats]:
        """One run of L-BFGS on some terms, which add to `scores` (outputs, padded rows).

        It returns the kernel's loss, the terms' price and their tuned parameters.
        """
        (records, ramps), loss = pack(terms), self.loss
        size, rows = len(terms) + 2 * len(ramps), len(loss.weights)
        vectors, state, need = new_search(size, evaluations, self._tolerance)
        costs = kernel.prepare(records, ramps, outputs, self._prior_weights, vectors)
        shared = (records, ramps, vectors, scores, rest, loss.truth, outputs, loss.weights)

        def piece(start: int, stop: int) -> tuple[Any, ...]:
            scratch = aligned_empty((len(terms) + 2 * len(outputs) + 2, BLOCK), np.float32)
            return start, stop, *shared, scratch, np.empty((len(ramps), SHAPE_SIZE)), np.empty((2, size))

        # The pieces depend on the work alone, so sums come out the same at any thread count.
        work = rows * (len(terms) + len(ramps) + _WORK_PER_OUTPUT * len(outputs))
        if count := min(work // _WORK_PER_PIECE // 2 * 2, _MOST_PIECES):
            length = math.ceil(rows / count / BLOCK) * BLOCK
            pieces = [piece(start, min(start + length, rows)) for start in range(0, rows, length)]

            def run_pass(own: tuple[Any, ...]) -> float:
                return loss.run_passes(need, False, state, *own)

            while need != DONE:
                value = sum(map_threads(run_pass, pieces))
                need = advance_from_python(
                    value, reduce(np.add, [each[-1] for each in pieces]), vectors, state
                )
        else:
            loss.run_passes(need, True, state, *piece(0, rows))
        return state.item(FUNCTION), costs + state.item(OBJECTIVE) - state.item(FUNCTION), vectors[POINT]

    def term(self, output: int, degrees: Floats, cost: float, rule: Any, blank: float = 0.0) -> ScoreTerm:
        """A term with the given degrees, which are (rows,) and from 0 to 1. `blank` stands in for NaN."""
        factors = padded_float32(np.where(np.isnan(degrees), blank, degrees))
        return ScoreTerm(range(output, output + 1), None, (), cost, rule, factors=factors)

    def degrees(self, term: ScoreTerm) -> Array:
        """What each row gets of the term's points: (rows,), in single precision."""
        degrees = np.zeros((len(term.outputs), len(self.loss.weights)), np.float32)
        shift_scores(degrees, np.array(term.outputs), *pack([term.with_points(1.0)]), 1.0)
        return degrees[0, : self.row_count]


class _FittedModel(NamedTuple):
    intercepts: list[ScoreTerm]
    terms: list[ScoreTerm]
    scores: Scores


class Fit:
    """A model and its scores. Changes return a new one, so a trial is undone by forgetting it.

    `price` is what the terms add to the objective besides loss. Most trials are judged by their objective
    alone, so the terms and scores are built by `build` when they are first asked for.
    """

    def __init__(
        self, problem: AdditiveProblem, loss: float, price: float, build: Callable[[], _FittedModel]
    ) -> None:
        self.problem, self.loss, self.price, self.objective = problem, loss, price, loss + price
        self._build: Callable[[], _FittedModel] | None = build
        self._derivatives: tuple[range, Array] | None = None

    def built(self) -> _FittedModel:
        """Builds the terms and scores if need be. Call it before threads share the fit."""
        if self._build:
            self._model, self._build = self._build(), None
        return self._model

    @property
    def intercepts(self) -> list[ScoreTerm]:
        return self.built().intercepts

    @property
    def terms(self) -> list[ScoreTerm]:
        return self.built().terms

    @property
    def scores(self) -> Scores:
        return self.built().scores

    def derivatives(self, outputs: range) -> Array:
        """`Loss.derivatives` at these scores. The array is shared, and must not be changed."""
        latest = self._derivatives
        if latest is None or latest[0] != outputs:
            latest = self._derivatives = outputs, self.problem.loss.derivatives(self.scores, outputs)
        return latest[1]

    def derivative_pairs(self, outputs: range) -> Floats:
        """What a search for the next term runs on: the derivatives as a new array of (rows, 2)."""
        return as_pairs(self.derivatives(outputs), self.problem.row_count)

    def change(
        self,
        add: Sequence[ScoreTerm] = (),
        drop: Collection[ScoreTerm] = (),
        refit: Sequence[ScoreTerm] | None = None,
        evaluations: int = 40,
        starts: Sequence[ScoreTerm] | None = None,
    ) -> Fit:
        """Adds and drops terms, then fits the added ones, those of `refit` and their outputs' intercepts.

        By default it fits everything. Added terms come last, and the others keep their order.
        With `refit`, the intercepts may be given other `starts`.
        """
        intercepts, terms, scores = self.built()
        kept = list(terms)
        for term in drop:
            kept.remove(term)
        if refit is None:
            return self.problem.fit(intercepts, [*kept, *add], evaluations)
        moving = [term for term in refit if term not in drop]
        outputs = sorted({output for term in (*add, *drop, *moving) for output in term.outputs})
        if not outputs:
            return self
        moved = [*moving, *((starts or intercepts)[output] for output in outputs)]
        moving += [intercepts[output] for output in outputs]
        problem, places, priors = self.problem, np.array(outputs), self.problem.priors
        raw = aligned_empty((len(outputs), len(problem.loss.weights)), np.float32)
        for place, output in enumerate(outputs):
            raw[place] = scores.of(output)
        removed, fitted, (rest, other_loss) = [*moving, *drop], [*moved, *add], scores.rest(outputs)
        shift_scores(raw, places, *pack(removed), -1.0)
        old_price = sum([priors.fixed_price(term) + priors.ridge(term) * term.points**2 for term in removed])
        loss, price, parameters = problem.descend(fitted, places, raw, rest, evaluations)

        def build() -> _FittedModel:
            tuned = with_parameters(fitted, parameters)
            shift_scores(raw, places, *pack(tuned), 1.0)
            newer = dict(zip(moving, tuned, strict=False))
            old = [[newer.get(term, term) for term in each] for each in (intercepts, kept)]
            return _FittedModel(old[0], old[1] + tuned[len(moving) :], scores.updated(outputs, raw))

        return Fit(problem, loss + other_loss, self.price - old_price + price, build)

    def lifted(self, outputs: range, points: float) -> list[ScoreTerm]:
        """The intercepts, with these points added to those of the outputs."""
        return [
            each.with_points(each.points + points) if output in outputs else each
            for output, each in enumerate(self.intercepts)
        ]

    def terms_of(self, outputs: range) -> list[ScoreTerm]:
        """The terms that move the same odds as these outputs do. With two classes, all of them do."""
        return (
            self.terms
            if len(self.intercepts) <= 2
            else [term for term in self.terms if term.outputs == outputs]
        )
