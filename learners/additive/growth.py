"""Grows an additive model: add the best proposals, prune, and try other rules in each rule's place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Protocol

from kb.engine.threads import map_threads
from kb.learners.additive.fitter import Fit, Term
from kb.learners.additive.stage import written_classes
from kb.learners.method import Monitor

_LEAST_GAIN = 0.05
_CLOSE_TO_LEAD = 0.15
"""A side is searched, and its proposal added, in the same round as one that gains up to 1 / this as much."""
_CHEAP_FIT = 100_000
"""In rows × terms and ramps: a fit this small is worth running for every trial."""
_FEW_CLASSES = 4
_REVISIONS = 2
_TUNE_AFTER_GROWTH = 1.25
_TRIAL, _ALONE, _QUICK, _FINAL = 20, 7, 8, 30
"""Evaluations of the loss for a cheap trial, a term fitted alone, a fit on the way, and the last fit."""

_objective = attrgetter("objective")


class Proposer(Protocol):
    def propose(self, fit: Fit, classes: range) -> Iterable[Term]:
        """Terms that might help these classes, the likeliest first."""

    def simplify(self, term: Term) -> Iterable[Term]:
        """Cheaper forms of a term."""


class Growth:
    """Each of `sides` is a run of classes that a term may speak for.

    Unless `thorough`, it takes the first proposal that pays instead of the best, and revises no rule.
    """

    def __init__(
        self,
        proposer: Proposer,
        sides: Sequence[range],
        max_rules: int,
        monitor: Monitor,
        thorough: bool = True,
    ) -> None:
        self._proposer = proposer
        self._sides = sides
        self._max_rules = max_rules
        self._monitor = monitor
        self._thorough = thorough

    def run(self, fit: Fit) -> Fit:
        fit = self._prune(self.extend(self.extend(fit)))
        for _ in range(_REVISIONS if self._thorough else 0):
            before = fit.objective
            fit = self._prune(self.extend(self._revise(fit)))
            if fit.objective > before - 1:
                break
        return fit.change(evaluations=_FINAL)

    def extend(self, fit: Fit, least_share: float = 0.0) -> Fit:
        """Adds terms while they pay, and save more than `least_share` of a side's part of the loss.

        A side's last gain is a good bound on its next, so only the sides that might lead are searched.
        """
        hopes = dict.fromkeys(self._sides, math.inf)
        tuned = len(fit.terms)
        while sides := self._with_room(fit, [side for side in self._sides if hopes[side] > _LEAST_GAIN]):
            self._monitor.progress("Finding rules", len(fit.terms))
            lead = max(hopes[side] for side in sides)
            if lead <= least_share * fit.loss / len(self._sides):
                break
            chosen = [side for side in sides if hopes[side] >= _CLOSE_TO_LEAD * lead]
            trials = dict(zip(chosen, map_threads(partial(self._best_addition, fit), chosen), strict=True))
            hopes.update((side, fit.objective - trial.objective) for side, trial in trials.items())
            lead = max(hopes[side] for side in sides)
            if len(sides) == 2:  # A rule for either of two classes changes all the gradients of both.
                hopes.update(dict.fromkeys(sides, lead))
            fit = self._accept(fit, trials, max(_LEAST_GAIN, _CLOSE_TO_LEAD * lead))
            if len(fit.terms) > tuned * _TUNE_AFTER_GROWTH:
                fit, tuned = fit.change(evaluations=_QUICK), len(fit.terms)
        return fit.change(evaluations=_QUICK) if len(fit.terms) > tuned else fit

    def _with_room(self, fit: Fit, sides: list[range]) -> list[range]:
        if (len(fit.terms) + 1) * max(map(len, self._sides), default=0) <= self._max_rules:
            return sides

        def rules(span: range) -> int:
            return len(written_classes(span, len(fit.biases)))

        room = self._max_rules - sum(rules(term.classes) for term in fit.terms)
        return [side for side in sides if rules(side) <= room]

    def _best_addition(self, fit: Fit, classes: range) -> Fit:
        trials = (_try(fit, [term]) for term in self._proposer.propose(fit, classes))
        if self._thorough:
            return min(trials, key=_objective, default=fit)
        return next((trial for trial in trials if trial.objective < fit.objective - _LEAST_GAIN), fit)

    def _accept(self, start: Fit, trials: dict[range, Fit], least_gain: float) -> Fit:
        """The best trial, then each next one's term if it still gains about as much."""
        fit = start
        for side in sorted(trials, key=lambda side: trials[side].objective):
            gain = start.objective - trials[side].objective
            if gain > least_gain and self._with_room(fit, [side]):
                trial = trials[side] if fit is start else self._add_again(fit, trials[side].terms[-1])
                if fit.objective - trial.objective > max(_LEAST_GAIN, 0.7 * gain):
                    fit = trial
        return fit

    def _add_again(self, fit: Fit, term: Term) -> Fit:
        return _try(fit, [term]) if self._thorough else fit.change([term], (), (), 3)

    def _prune(self, fit: Fit) -> Fit:
        count = len(fit.terms)
        for done in range(count):
            self._monitor.progress("Pruning rules", done, count)
            term = fit.terms[0]
            forms = [[], *([simpler] for simpler in self._proposer.simplify(term))]
            if not self._thorough:
                within_reach = fit.objective + 2 * term.cost / len(forms)
                forms = [
                    form
                    for form in forms
                    if fit.change(form, [term], (), 1 if form else 3).objective < within_reach
                ]
            best = min((_try(fit, form, [term]) for form in forms), key=_objective, default=fit)
            fit = best if best.objective < fit.objective else fit.rotated()
        return fit

    def _revise(self, fit: Fit) -> Fit:
        count = len(fit.terms)
        for done in range(count):
            self._monitor.progress("Revising rules", done, count)
            without = _try(fit, drop=fit.terms[:1])
            sides = self._with_room(
                without, list(self._sides) if len(self._sides) == 2 else [fit.terms[0].classes]
            )
            best = min([without, *(self._best_addition(without, side) for side in sides)], key=_objective)
            fit = best if best.objective < fit.objective - _LEAST_GAIN else fit.rotated()
        return fit


def _try(fit: Fit, add: Sequence[Term] = (), drop: Sequence[Term] = ()) -> Fit:
    """A change, with as many other terms fitted again as is cheap: all, those of its classes, or none."""
    if len(fit.biases) <= _FEW_CLASSES and _is_cheap(fit, fit.terms, len(fit.biases)):
        return fit.change(add, drop, None, _TRIAL)
    classes = (*add, *drop)[0].classes
    own = [term for term in fit.terms if term.classes == classes]
    return fit.change(add, drop, own, _TRIAL) if _is_cheap(fit, own, 1) else fit.change(add, drop, (), _ALONE)


def _is_cheap(fit: Fit, terms: Sequence[Term], classes: int) -> bool:
    return fit.problem.row_count * (sum(1 + len(term.ramps) for term in terms) + 4 * classes) <= _CHEAP_FIT
