"""Grows an additive model: add the best proposals, prune, and swap terms for better ones."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Protocol

from kb.engine.threads import map_threads
from kb.learners.additive.fitter import Fit, ScoreTerm, pass_work
from kb.learners.additive.stage import written_classes
from kb.learners.method import Monitor

_LEAST_GAIN = 0.05
"""An addition or a swap must lower the objective by more than this."""
_SHARE_OF_LEAD = 0.15
"""A span joins a round if it gains this share of what the best one does. Lower is faster, but greedier."""
_SHARE_STILL_GAINED = 0.7
"""A round's later terms are added only if this share of their gain is left after the earlier ones."""
_CHEAP_WORK, _FEW_OUTPUTS = 100_000, 4
"""Up to this `pass_work`, and this many outputs, every trial can afford to refit the whole model."""
_SWAP_ROUNDS, _LEAST_ROUND_GAIN = 2, 1
"""The most rounds of swapping, and what one must gain for another to follow."""
_REFIT_AFTER_GROWTH = 1.25
"""The whole model is refitted whenever its terms have multiplied by this."""
_GLANCE, _ALONE, _QUICK, _TRIAL, _FINAL = 3, 7, 8, 20, 30
"""Evaluations of the loss for a rough check, a lone term, a fit on the way, a cheap trial, the last fit."""

_objective = attrgetter("objective")


class Proposer(Protocol):
    """The source of candidate terms, which is what sets one additive method apart from another."""

    def propose(self, fit: Fit, outputs: range) -> Iterable[ScoreTerm]:
        """Terms that might help these outputs, the likeliest first."""

    def simplify(self, term: ScoreTerm) -> Iterable[ScoreTerm]:
        """Cheaper forms of a term."""


class Growth:
    """Greedy selection of terms, in three steps that each take a fit and return one: extend, prune and swap.

    Each of `spans` is a run of outputs that a term may add to. Unless `thorough`, it takes the first
    proposal that pays instead of the best, and swaps nothing.
    """

    def __init__(
        self,
        proposer: Proposer,
        spans: Sequence[range],
        max_rules: int,
        monitor: Monitor,
        thorough: bool = True,
    ) -> None:
        self._proposer = proposer
        self._spans = spans
        self._max_rules = max_rules
        self._monitor = monitor
        self._thorough = thorough

    def run(self, fit: Fit) -> Fit:
        """All the steps in turn, then a last fit of every parameter."""
        fit = self.prune(self.extend(self.extend(fit)))
        for _ in range(_SWAP_ROUNDS if self._thorough else 0):
            before = fit.objective
            fit = self.prune(self.extend(self.swap(fit)))
            if fit.objective > before - _LEAST_ROUND_GAIN:
                break
        return fit.change(evaluations=_FINAL)

    def extend(self, fit: Fit, least_share: float = 0.0) -> Fit:
        """Adds terms while they pay, and save more than `least_share` of a span's part of the loss.

        A span's last gain is a good bound on its next, so only the spans that might lead are searched.
        """
        last_gains = dict.fromkeys(self._spans, math.inf)
        refitted_at = len(fit.terms)
        while spans := self._with_room(fit, [span for span in self._spans if last_gains[span] > _LEAST_GAIN]):
            self._monitor.progress("Finding rules", len(fit.terms))
            lead = max(last_gains[span] for span in spans)
            if lead <= least_share * fit.loss / len(self._spans):
                break
            chosen = [span for span in spans if last_gains[span] >= _SHARE_OF_LEAD * lead]
            trials = dict(zip(chosen, map_threads(partial(self._best_addition, fit), chosen), strict=True))
            last_gains.update((span, fit.objective - trial.objective) for span, trial in trials.items())
            lead = max(last_gains[span] for span in spans)
            if len(spans) == 2:  # A rule for either of two classes changes all the gradients of both.
                last_gains.update(dict.fromkeys(spans, lead))
            fit = self._accept(fit, trials, max(_LEAST_GAIN, _SHARE_OF_LEAD * lead))
            if len(fit.terms) > refitted_at * _REFIT_AFTER_GROWTH:
                fit, refitted_at = fit.change(evaluations=_QUICK), len(fit.terms)
        return fit.change(evaluations=_QUICK) if len(fit.terms) > refitted_at else fit

    def _with_room(self, fit: Fit, spans: list[range]) -> list[range]:
        """The spans for which one more term would stay within the limit on written rules."""
        if (len(fit.terms) + 1) * max(map(len, self._spans), default=0) <= self._max_rules:
            return spans

        def rules(span: range) -> int:
            return len(written_classes(span, len(fit.intercepts)))

        room = self._max_rules - sum(rules(term.outputs) for term in fit.terms)
        return [span for span in spans if rules(span) <= room]

    def _best_addition(self, fit: Fit, outputs: range) -> Fit:
        trials = (_try(fit, [term]) for term in self._proposer.propose(fit, outputs))
        if self._thorough:
            return min(trials, key=_objective, default=fit)
        return next((trial for trial in trials if trial.objective < fit.objective - _LEAST_GAIN), fit)

    def _accept(self, start: Fit, trials: dict[range, Fit], least_gain: float) -> Fit:
        """Takes the best trial, then adds each other trial's new term if it still gains about as much."""
        fit = start
        for span in sorted(trials, key=lambda span: trials[span].objective):
            gain = start.objective - trials[span].objective
            if gain > least_gain and self._with_room(fit, [span]):
                trial = trials[span] if fit is start else self._add_again(fit, trials[span].terms[-1])
                if fit.objective - trial.objective > max(_LEAST_GAIN, _SHARE_STILL_GAINED * gain):
                    fit = trial
        return fit

    def _add_again(self, fit: Fit, term: ScoreTerm) -> Fit:
        return _try(fit, [term]) if self._thorough else fit.change([term], (), (), _GLANCE)

    def prune(self, fit: Fit) -> Fit:
        """Drops or simplifies each term in turn, where that lowers the objective."""
        count = len(fit.terms)
        for done in range(count):
            self._monitor.progress("Pruning rules", done, count)
            term = fit.terms[0]
            forms = [[], *([simpler] for simpler in self._proposer.simplify(term))]
            if not self._thorough:  # A rough fit first rules out the forms that are far from paying.
                within_reach = fit.objective + 2 * term.cost / len(forms)
                forms = [
                    form
                    for form in forms
                    if fit.change(form, [term], (), 1 if form else _GLANCE).objective < within_reach
                ]
            best = min((_try(fit, form, [term]) for form in forms), key=_objective, default=fit)
            fit = best if best.objective < fit.objective else fit.rotated()
        return fit

    def swap(self, fit: Fit) -> Fit:
        """Takes each term out in turn, and puts the best new proposal in its place if that is better."""
        count = len(fit.terms)
        for done in range(count):
            self._monitor.progress("Revising rules", done, count)
            without = _try(fit, drop=fit.terms[:1])
            spans = self._with_room(
                without, list(self._spans) if len(self._spans) == 2 else [fit.terms[0].outputs]
            )
            best = min([without, *(self._best_addition(without, span) for span in spans)], key=_objective)
            fit = best if best.objective < fit.objective - _LEAST_GAIN else fit.rotated()
        return fit


def _try(fit: Fit, add: Sequence[ScoreTerm] = (), drop: Sequence[ScoreTerm] = ()) -> Fit:
    """A change, with as many other terms fitted again as is cheap: all, those of its outputs, or none."""
    rows, count = fit.problem.row_count, len(fit.intercepts)
    if count <= _FEW_OUTPUTS and pass_work(rows, fit.terms, count) <= _CHEAP_WORK:
        return fit.change(add, drop, None, _TRIAL)
    outputs = (*add, *drop)[0].outputs
    siblings = [term for term in fit.terms if term.outputs == outputs]
    if pass_work(rows, siblings, 1) <= _CHEAP_WORK:
        return fit.change(add, drop, siblings, _TRIAL)
    return fit.change(add, drop, (), _ALONE)
