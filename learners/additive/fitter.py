"""The additive fitter: tunes terms' points, and their ramps' thresholds and widths, under any loss.

It minimises the objective: the loss, plus each term's cost, plus L2 penalties on the parameters.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from ctypes import addressof, c_char
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kb.engine.buffers import aligned_empty, aligned_zeros, pack_mask, pad_rows
from kb.engine.table import Array, Floats
from kb.engine.threads import map_threads
from kb.learners.additive import kernel
from kb.learners.additive.lbfgs import minimise
from kb.learners.additive.losses import Loss, Scores

SMALL_TABLE = 500
"""The rows for which tolerances and prices are stated. They are scaled from there."""
_TOLERANCE = 0.01
"""A fit ends when its steps gain less than this, which grows with the square root of the rows."""
_FROZEN = 1e30
"""An L2 penalty so large that its parameter stays at 0."""
_LEAST_STRETCH = -6.0
"""A ramp can narrow to exp(this) of its first width, by when it is in effect a step."""
_WORK_PER_PIECE, _MOST_PIECES = 600_000, 4
"""A pass is split among threads only in pieces with enough `pass_work` to repay the hand-over."""


class Ramp(NamedTuple):
    """A soft threshold on `values`, which are (padded rows,) and NaN where missing.

    It starts at the threshold `anchor`, and reaches |unit| to each side; `unit` is negative for a falling
    ramp. Unless it is `fixed`, the fitter tunes `shift` (in units) and `stretch` (the log of the width's
    factor). Its ends are cut off at `least` and `greatest`.

    `typical` (2, LANES) holds values and their shares. A missing value has their mean degree, or else 0.
    """

    values: Floats
    anchor: float
    unit: float
    shift: float = 0.0
    stretch: float = 0.0
    fixed: bool = False
    typical: Floats | None = None
    least: float = -math.inf
    greatest: float = math.inf

    def moved(self, shift: float, stretch: float) -> Ramp:
        return Ramp(self.values, self.anchor, self.unit, shift, stretch, *self[5:])

    @property
    def ends(self) -> tuple[float, float]:
        """The lower and the upper end of the slope."""
        unit = abs(self.unit)
        centre, width = self.anchor + unit * self.shift, unit * math.exp(self.stretch)
        low = max(centre - width, self.least)
        return low, max(min(centre + width, self.greatest), low + kernel.NARROWEST * unit)


@dataclass(frozen=True, eq=False)
class ScoreTerm:
    """Adds points × the product of its ramps to a run of outputs, in the rows of the packed mask `gate`.

    `cost` is what it adds to the objective. `rule` is whatever its proposer needs to write it down, and is
    None for an intercept. The points stay at 0 or above unless the term is `signed`. `factors`
    (padded rows,) multiplies the degree by whatever is neither crisp nor a ramp. `ridge` adds to the L2
    penalty on its points.
    """

    outputs: range
    gate: Array
    ramps: tuple[Ramp, ...] = ()
    cost: float = 0.0
    rule: Any = None
    points: float = 0.0
    signed: bool = False
    factors: Floats | None = None
    ridge: float = 0.0


@dataclass(frozen=True)
class Priors:
    """The weights of the L2 penalties on each kind of parameter."""

    points: float = 0.15
    intercept: float = 0.02
    shift: float = 0.1
    stretch: float = 0.5

    def ridge(self, term: ScoreTerm) -> float:
        return self.intercept if term.rule is None else self.points + term.ridge


class AdditiveProblem:
    """What stays the same while a model is fitted and grown: the loss, with its rows, and the priors."""

    def __init__(self, loss: Loss, priors: Priors) -> None:
        self.loss, self.priors, self.row_count = loss, priors, loss.row_count
        self.all_rows = pack_mask(np.ones(self.row_count, bool))

    def start(self) -> Fit:
        """The intercepts alone, fitted."""
        intercepts = [
            ScoreTerm(range(output, output + 1), self.all_rows, points=points, signed=True)
            for output, points in enumerate(self.loss.intercepts.tolist())
        ]
        return self.fit(intercepts, [])

    def fit(self, intercepts: Sequence[ScoreTerm], terms: Sequence[ScoreTerm], evaluations: int = 40) -> Fit:
        """Fits everything from where it is, in at most so many passes. With 0 it only measures the loss."""
        count, shape = len(intercepts), self.loss.weights.shape
        raw = aligned_empty((count, *shape))
        raw[:] = self.loss.offsets
        descent = _Descent(self, range(count), [*intercepts, *terms], raw, aligned_zeros(shape))
        tuned, loss = descent.run(evaluations)
        return Fit(self, tuned[:count], tuned[count:], self.loss.scores(raw), loss, self.price(tuned))

    def term(self, output: int, degrees: Floats, cost: float, rule: Any, blank: float = 0.0) -> ScoreTerm:
        """A term with the given degrees, which are (rows,) and from 0 to 1. `blank` stands in for NaN."""
        factors = pad_rows(np.where(np.isnan(degrees), blank, degrees))
        return ScoreTerm(range(output, output + 1), self.all_rows, (), cost, rule, factors=factors)

    def degrees(self, term: ScoreTerm) -> Floats:
        """What each row gets of the term's points: (rows,)."""
        degrees, shapes = np.empty(len(self.loss.weights)), np.empty((len(term.ramps), kernel.SHAPE_SIZE))
        kernel.fill_degrees(*pack([term], term.outputs), shapes, degrees)
        return degrees[: self.row_count]

    def price(self, terms: Iterable[ScoreTerm]) -> float:
        """What the terms add to the objective besides loss."""
        priors, price = self.priors, 0.0
        for term in terms:
            price += term.cost + priors.ridge(term) * term.points**2
            for each in term.ramps:
                price += priors.shift * each.shift**2 + priors.stretch * each.stretch**2
        return price


@dataclass(frozen=True, eq=False)
class Fit:
    """A model and its scores. Changes return a new one, so a trial is undone by forgetting it."""

    problem: AdditiveProblem
    intercepts: list[ScoreTerm]
    terms: list[ScoreTerm]
    scores: Scores
    loss: float
    price: float

    @property
    def objective(self) -> float:
        return self.loss + self.price

    def chance(self, classes: range) -> Floats:
        """Under log loss, each row's chance of being in one of the classes: (rows,)."""
        return self.scores.predict(classes)[: self.problem.row_count]

    def derivatives(self, outputs: range) -> Floats:
        """What a search for the next term runs on: a new array of `Loss.derivatives`, (rows, 2)."""
        return self.problem.loss.derivatives(self.scores, outputs)

    def change(
        self,
        add: Sequence[ScoreTerm] = (),
        drop: Collection[ScoreTerm] = (),
        refit: Sequence[ScoreTerm] | None = None,
        evaluations: int = 40,
    ) -> Fit:
        """Adds and drops terms, then fits the added ones, those of `refit` and their outputs' intercepts.

        By default it fits everything. Added terms come last, and the others keep their order.
        """
        kept = list(self.terms)
        for term in drop:
            kept.remove(term)
        if refit is None:
            return self.problem.fit(self.intercepts, [*kept, *add], evaluations)
        moving = [term for term in refit if term not in drop]
        outputs = sorted({output for term in (*add, *drop, *moving) for output in term.outputs})
        moving += [self.intercepts[output] for output in outputs]
        raw = aligned_empty((len(outputs), len(self.problem.loss.weights)))
        for row, output in zip(raw, outputs, strict=True):
            row[:] = self.scores.of(output)
        rest = self.scores.rest(outputs)
        _Descent(self.problem, outputs, [*moving, *drop], raw, rest).sweep(kernel.REMOVE)
        tuned, loss = _Descent(self.problem, outputs, [*moving, *add], raw, rest).run(evaluations)
        newer = dict(zip(moving, tuned, strict=False))
        intercepts = [newer.get(intercept, intercept) for intercept in self.intercepts]
        if refit:
            kept = [newer.get(term, term) for term in kept]
        terms = kept + tuned[len(moving) :]
        price = self.price + self.problem.price(tuned) - self.problem.price([*moving, *drop])
        return Fit(self.problem, intercepts, terms, *self.scores.updated(outputs, raw, loss), price)

    def rotated(self) -> Fit:
        """The same model with its first term last, which steps a loop over terms that may be replaced."""
        return replace(self, terms=self.terms[1:] + self.terms[:1])


def pass_work(rows: int, terms: Sequence[ScoreTerm], outputs: int) -> int:
    """Roughly how long one pass of the kernel takes. An output costs as much as four terms or ramps."""
    return rows * (sum(1 + len(term.ramps) + (term.factors is not None) for term in terms) + 4 * outputs)


def pack(terms: Sequence[ScoreTerm], outputs: Sequence[int]) -> tuple[Array, Array, Floats]:
    """The terms as the kernel reads them: its `TERM` and `RAMP` records, and the parameters."""
    place = {output: index for index, output in enumerate(outputs)}
    parameters = [term.points for term in terms]
    packed: list[tuple[int, ...]] = []
    ramps: list[tuple[float, ...]] = []
    for term in terms:
        first = place[term.outputs[0]]
        arrays = (_address(term.gate), _address(term.factors))
        packed.append((first, first + len(term.outputs), *arrays, len(ramps), len(ramps) + len(term.ramps)))
        for each in term.ramps:
            arrays = (_address(each.values), _address(each.typical))
            ramps.append((*arrays, len(parameters), each.anchor, each.unit, each.least, each.greatest))
            parameters += (each.shift, each.stretch)
    return np.array(packed, kernel.TERM), np.array(ramps, kernel.RAMP), np.array(parameters, np.float64)


def _address(array: Array | None) -> int:
    """Several times faster than `array.ctypes.data`, for arrays that are writable and not empty."""
    return 0 if array is None else addressof(c_char.from_buffer(array.data))


class _Descent:
    """One run of L-BFGS on some terms. It changes `scores` (outputs, padded rows) in place."""

    def __init__(
        self,
        problem: AdditiveProblem,
        outputs: Sequence[int],
        terms: list[ScoreTerm],
        scores: Floats,
        rest: Floats,
    ) -> None:
        self._problem, self._terms = problem, terms
        model = pack(terms, outputs)
        _, ramps, parameters = model
        self._parameters = parameters
        data = (scores, rest, problem.loss.truth[list(outputs)], problem.loss.weights)
        rows = len(problem.loss.weights)
        # The pieces depend on the work alone, so sums come out the same at any thread count.
        work = pass_work(rows, terms, len(outputs))
        pieces = min(max(work // _WORK_PER_PIECE // 2 * 2, 1), _MOST_PIECES)
        size = math.ceil(rows / pieces / kernel.BLOCK) * kernel.BLOCK
        starts = range(0, rows, size)
        self._sums = np.zeros((len(starts), 2, len(parameters)))
        scratch = aligned_empty((len(starts), len(terms) + 2 * len(outputs) + 1, kernel.BLOCK))
        shapes = np.empty((len(starts), len(ramps), kernel.SHAPE_SIZE))
        self._pieces = [
            (start, min(start + size, rows), *model, *data, scratch[index], shapes[index], self._sums[index])
            for index, start in enumerate(starts)
        ]

    def sweep(self, task: int) -> float:
        """One pass of the kernel over all rows. It returns the loss, and leaves derivatives in `_sums[0]`."""
        run_pass = self._problem.loss.run_pass
        if len(self._pieces) == 1:
            return run_pass(task, *self._pieces[0])
        losses = map_threads(lambda piece: run_pass(task, *piece), self._pieces)
        self._sums[0] = self._sums.sum(axis=0)
        return sum(losses)

    def run(self, evaluations: int) -> tuple[list[ScoreTerm], float]:
        """The tuned terms, whose points are then in the scores, and the loss."""
        tolerance = _TOLERANCE * (self._problem.row_count / SMALL_TABLE) ** 0.5
        loss = minimise(self.sweep, self._parameters, self._sums[0], self._limits(), evaluations, tolerance)
        self.sweep(kernel.ADD)
        values = self._parameters.tolist()
        of_ramps, tuned = iter(values[len(self._terms) :]), []
        for term, points in zip(self._terms, values, strict=False):
            ramps = tuple(each.moved(next(of_ramps), next(of_ramps)) for each in term.ramps)
            kept = (term.signed, term.factors, term.ridge)
            tuned.append(ScoreTerm(term.outputs, term.gate, ramps, term.cost, term.rule, points, *kept))
        return tuned, loss

    def _limits(self) -> Floats:
        """Each parameter's L2 penalty and lower bound: (2, parameters)."""
        priors = self._problem.priors
        limits = [(priors.ridge(term), -math.inf if term.signed else 0.0) for term in self._terms]
        free = ((priors.shift, -math.inf), (priors.stretch, _LEAST_STRETCH))
        frozen = ((_FROZEN, -math.inf),) * 2
        for term in self._terms:
            for each in term.ramps:
                limits += frozen if each.fixed else free
        return np.array(limits).T.copy()
