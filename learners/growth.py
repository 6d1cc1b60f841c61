"""Grows an additive model: add the best proposals, prune, and try other rules in each rule's place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from kb.engine.threads import map_threads
from kb.learners.additive import Fit, Term
from kb.learners.method import Monitor

WHOLE = 300_000
OWN = 0
GAIN = 0.05
FINAL = 3
SHARE = 0.3
PASSES = 2
NOREFIT = 5


class Proposer(Protocol):
    def propose(self, fit: Fit, classes: range) -> list[Term]:
        """Terms that might help these classes, the likeliest first."""

    def simplify(self, term: Term) -> Iterable[Term]:
        """Cheaper forms of a term."""


class Growth:
    """Each of `sides` is a run of classes that a term may speak for."""

    def __init__(self, proposer: Proposer, sides: Sequence[range], max_terms: int, monitor: Monitor) -> None:
        self._proposer = proposer
        self._sides = sides
        self._max_terms = max_terms
        self._monitor = monitor

    def run(self, fit: Fit) -> Fit:
        fit = self._prune(self._extend(fit))
        for _ in range(PASSES if self._is_small(fit) else 0):
            before = fit.objective
            fit = self._prune(self._extend(self._replace(fit)))
            if fit.objective > before - 1:
                break
        return fit.change(evaluations=100)

    def _is_small(self, fit: Fit) -> bool:
        size = sum(1 + len(term.ramps) for term in fit.terms) + 4 * len(fit.biases)
        return fit.problem.row_count * size <= WHOLE

    def _best_addition(self, fit: Fit, classes: range) -> Fit:
        proposals = self._proposer.propose(fit, classes)
        if self._is_small(fit):
            trials = [fit.change([term], evaluations=20) for term in proposals]
        else:
            trials = [fit.change([term], refit=(), evaluations=8) for term in proposals[:FINAL]]
        return min(trials, key=lambda trial: trial.objective, default=fit)

    def _extend(self, fit: Fit) -> Fit:
        """A side's last gain is a good bound on its next, so only the sides that might lead are searched."""
        hopes = dict.fromkeys(self._sides, float("inf"))
        fresh = True
        while len(fit.terms) < self._max_terms:
            self._monitor.progress("Finding rules", len(fit.terms))
            lead = max(hopes.values())
            if lead <= GAIN:
                if fresh:
                    break
                hopes, fresh = dict.fromkeys(self._sides, float("inf")), True
                continue
            small = self._is_small(fit)
            sides = [side for side, hope in hopes.items() if hope >= SHARE * lead]
            start = fit
            trials = map_threads(lambda side: self._best_addition(start, side), sides)
            hopes.update(
                (side, start.objective - trial.objective) for side, trial in zip(sides, trials, strict=True)
            )
            lead = max(hopes.values())
            for side, trial in sorted(zip(sides, trials, strict=True), key=lambda pair: pair[1].objective):
                if hopes[side] <= max(GAIN, SHARE * lead) or len(fit.terms) >= self._max_terms:
                    break
                if fit is not start:
                    if small:
                        break
                    trial = fit.change(trial.terms[-1:], refit=(), evaluations=4)
                if fit.objective - trial.objective > max(GAIN, hopes[side] / 2):
                    fit, fresh = trial, False
            if fit is not start:
                fit = fit.change(evaluations=30 if small else 8)
        return fit

    def _prune(self, fit: Fit) -> Fit:
        small = self._is_small(fit)
        for _ in range(len(fit.terms)):
            term = fit.terms[0]
            forms = [[], *([simpler] for simpler in self._proposer.simplify(term))]
            if small:
                trials = [fit.change(form, [term], evaluations=20) for form in forms]
            else:
                trials = [fit.change(form, [term], refit=(), evaluations=3) for form in forms]
            best = min(trials, key=lambda trial: trial.objective)
            fit = best if best.objective < fit.objective else fit.rotated()
        return fit.change(evaluations=30)

    def _replace(self, fit: Fit) -> Fit:
        for _ in range(len(fit.terms)):
            without = fit.change(drop=fit.terms[:1], evaluations=20)
            sides = self._sides if len(self._sides) <= 3 else [fit.terms[0].classes]
            trials = [without, *(self._best_addition(without, side) for side in sides)]
            best = min(trials, key=lambda trial: trial.objective)
            fit = best if best.objective < fit.objective - GAIN else fit.rotated()
        return fit
