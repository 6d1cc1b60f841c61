"""Grows an additive model: add the best proposals, prune, and try other rules in each rule's place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Protocol

from kb.engine.threads import map_threads
from kb.learners.additive import Fit, Term
from kb.learners.method import Monitor
from kb.learners.scoring import written_classes

WHOLE = 100_000
OWN = 100_000
FEWCLASSES = 4
REPLACE = 3000
EV = 20
EV2 = 9
EV3 = 8
GROW = 1.2
EV4 = 30
KEEP = 0.7
GAIN = 0.05
FINAL = 3
SHARE = 0.15
PASSES = 2
NOREFIT = 2


class Proposer(Protocol):
    def propose(self, fit: Fit, classes: range) -> list[Term]:
        """Terms that might help these classes, the likeliest first."""

    def simplify(self, term: Term) -> Iterable[Term]:
        """Cheaper forms of a term."""


class Growth:
    """Each of `sides` is a run of classes that a term may speak for."""

    def __init__(self, proposer: Proposer, sides: Sequence[range], max_rules: int, monitor: Monitor) -> None:
        self._proposer = proposer
        self._sides = sides
        self._max_rules = max_rules
        self._widest = max(map(len, sides), default=1)
        self._monitor = monitor

    def run(self, fit: Fit) -> Fit:
        fit = self._prune(self.extend(self.extend(fit).change(evaluations=EV3)).change(evaluations=EV3))
        for _ in range(PASSES if fit.problem.row_count <= REPLACE else 0):
            before = fit.objective
            fit = self._prune(self.extend(self._replace(fit)))
            if fit.objective > before - 1:
                break
        return fit.change(evaluations=EV4)

    def _try(self, fit: Fit, add: Sequence[Term] = (), drop: Sequence[Term] = ()) -> Fit:
        """A change, with as many other terms fitted again as is cheap: all, those of its classes, or none."""
        if len(fit.biases) <= FEWCLASSES and _work(fit, fit.terms, len(fit.biases)) <= WHOLE:
            return fit.change(add, drop, None, EV)
        classes = (*add, *drop)[0].classes
        own = [term for term in fit.terms if term.classes == classes]
        if _work(fit, own, 1) <= OWN:
            return fit.change(add, drop, own, EV)
        return fit.change(add, drop, (), EV2)

    def _best_addition(self, fit: Fit, classes: range) -> Fit:
        """The best of the proposals or, on a large table, the first that pays."""
        trials = (self._try(fit, [term]) for term in self._proposer.propose(fit, classes))
        if fit.problem.row_count <= REPLACE:
            return min(trials, key=_objective, default=fit)
        return next((trial for trial in trials if trial.objective < fit.objective - GAIN), fit)

    def extend(self, fit: Fit, least_share: float = 0.0) -> Fit:
        """A side's last gain is a good bound on its next, so only the sides that might lead are searched."""
        hopes = dict.fromkeys(self._sides, math.inf)
        tuned_terms = len(fit.terms)
        while sides := [side for side in self._sides if hopes[side] > GAIN and self._has_room(fit, side)]:
            self._monitor.progress("Finding rules", len(fit.terms))
            lead = max(hopes[side] for side in sides)
            if lead <= least_share * fit.loss / len(self._sides):
                break
            chosen = [side for side in sides if hopes[side] >= SHARE * lead]
            trials = dict(zip(chosen, map_threads(partial(self._best_addition, fit), chosen), strict=True))
            hopes.update((side, fit.objective - trial.objective) for side, trial in trials.items())
            if len(self._sides) == 2:
                hopes = dict.fromkeys(hopes, max(hopes.values()))
            fit = self._accept(fit, trials, max(GAIN, SHARE * max(hopes.values())))
            if len(fit.terms) > tuned_terms * GROW:
                fit, tuned_terms = fit.change(evaluations=EV3), len(fit.terms)
        return fit

    def _accept(self, start: Fit, trials: dict[range, Fit], least_gain: float) -> Fit:
        """The best trial, then each next one's term while it still gains about as much."""
        fit = start
        for side in sorted(trials, key=lambda side: trials[side].objective):
            gain = start.objective - trials[side].objective
            if gain > least_gain and self._has_room(fit, side):
                trial = trials[side] if fit is start else fit.change(trials[side].terms[-1:], (), (), 3)
                if fit.objective - trial.objective > max(GAIN, KEEP * gain):
                    fit = trial
        return fit

    def _has_room(self, fit: Fit, side: range) -> bool:
        if (len(fit.terms) + 1) * self._widest <= self._max_rules:
            return True
        spans = (side, *(term.classes for term in fit.terms))
        return sum(len(written_classes(span, len(fit.biases))) for span in spans) <= self._max_rules

    def _prune(self, fit: Fit) -> Fit:
        for _ in range(len(fit.terms)):
            term = fit.terms[0]
            forms = [[], *([simpler] for simpler in self._proposer.simplify(term))]
            if fit.problem.row_count > REPLACE:
                forms = [
                    form
                    for form in forms
                    if fit.change(form, [term], (), 1 if form else 3).objective
                    < fit.objective + NOREFIT * term.cost / len(forms)
                ]
            best = min((self._try(fit, form, [term]) for form in forms), key=_objective, default=fit)
            fit = best if best.objective < fit.objective else fit.rotated()
        return fit

    def _replace(self, fit: Fit) -> Fit:
        for _ in range(len(fit.terms)):
            without = self._try(fit, drop=fit.terms[:1])
            sides = self._sides if len(self._sides) == 2 else [fit.terms[0].classes]
            best = min(without, *(self._best_addition(without, side) for side in sides), key=_objective)
            fit = best if best.objective < fit.objective - GAIN else fit.rotated()
        return fit


def _objective(fit: Fit) -> float:
    return fit.objective


def _work(fit: Fit, terms: Sequence[Term], classes: int) -> int:
    return fit.problem.row_count * (sum(1 + len(term.ramps) for term in terms) + 4 * classes)
