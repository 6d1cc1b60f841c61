"""Grows an additive model by adding, pruning and swapping terms, and writes it as a `score` stage."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Protocol

from kb.engine.threads import map_threads
from kb.grammar.conditions import Condition
from kb.grammar.model import Rule, Stage
from kb.learners.additive.fitter import Fit, pass_work
from kb.learners.additive.quadratic import Forecast, related_terms
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor

_LEAST_GAIN = 0.05
"""An addition or a swap must lower the objective by more than this."""
_SHARE_OF_LEAD = 0.15
"""A span joins a round if it gains this share of what the best one does. Lower is faster, but greedier."""
_SHARE_STILL_GAINED = 0.7
"""A round's later terms are added only if this share of their gain is left after the earlier ones."""
_NEAR_COST, _NEAR_RIVAL = 0.3, 0.8
"""A candidate is fitted only if its forecast reaches these shares of its cost and of the gain to beat."""
_NEAR_SAVING, _QUICK_NEAR_SAVING = 2.0, 1.6
"""A term is tried in a simpler form, or dropped, if the forecast loss is under this × the cost saved."""
_MOST_TRIES = 2
"""Where trials are not cheap, only this many of the candidates with the best forecasts are fitted."""
_CHEAP_WORK, _FEW_OUTPUTS = 30_000, 4
"""Up to this `pass_work`, and this many outputs, every trial can afford to refit the whole model."""
_SWAP_ROUNDS, _LEAST_ROUND_GAIN, _LEAST_ROUND_SHARE = 2, 1, 0.02
"""The most rounds of swapping, and what one must gain for another to follow, also as a share of the loss."""
_REFIT_AFTER_GROWTH = 1.25
"""The whole model is refitted whenever its terms have multiplied by this."""
_ROUGH_PASSES, _ONE_TERM_PASSES, _INTERIM_PASSES = 3, 7, 8
_PARTIAL_PASSES, _TRIAL_PASSES, _FINAL_PASSES = 12, 20, 30
"""The most evaluations of the loss in each kind of fit."""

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
        fit = self.prune(self.extend(fit))
        for _ in range(_SWAP_ROUNDS if self._thorough else 0):
            before = fit.objective
            fit = self.prune(self.extend(self.swap(fit)))
            if fit.objective > before - max(_LEAST_ROUND_GAIN, _LEAST_ROUND_SHARE * fit.loss):
                break
        return fit.change(evaluations=_FINAL_PASSES)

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
            fit.built()
            trials = dict(zip(chosen, map_threads(partial(self._best_addition, fit), chosen), strict=True))
            last_gains.update((span, fit.objective - trial.objective) for span, trial in trials.items())
            lead = max(last_gains[span] for span in spans)
            if len(spans) == 2:  # A rule for either of two classes changes all the gradients of both.
                last_gains.update(dict.fromkeys(spans, lead))
            fit = self._accept(fit, trials, max(_LEAST_GAIN, _SHARE_OF_LEAD * lead))
            if len(fit.terms) > refitted_at * _REFIT_AFTER_GROWTH:
                fit, refitted_at = fit.change(evaluations=_INTERIM_PASSES), len(fit.terms)
        return fit.change(evaluations=_INTERIM_PASSES) if len(fit.terms) > refitted_at else fit

    def _with_room(self, fit: Fit, spans: list[range]) -> list[range]:
        """The spans for which one more term would stay within the limit on written rules."""
        if (len(fit.terms) + 1) * max(map(len, self._spans), default=0) <= self._max_rules:
            return spans

        def rules(span: range) -> int:
            return len(written_classes(span, len(fit.intercepts)))

        room = self._max_rules - sum(rules(term.outputs) for term in fit.terms)
        return [span for span in spans if rules(span) <= room]

    def _best_addition(self, fit: Fit, outputs: range, gain_to_beat: float = 0.0) -> Fit:
        proposals = self._proposer.propose(fit, outputs)
        if not self._thorough:
            trials = (_try(fit, term) for term in proposals)
            return next((trial for trial in trials if trial.objective < fit.objective - _LEAST_GAIN), fit)
        candidates = list(proposals)
        if not candidates or _is_cheap(fit, related_terms(fit, outputs), 1):
            return min([fit, *(_try(fit, term) for term in candidates)], key=_objective)
        forecast = Forecast(fit, outputs, candidates)
        savings = {term: forecast.saving(term) for term in candidates}
        near = [
            term for term in candidates if savings[term] > _NEAR_COST * term.cost + _NEAR_RIVAL * gain_to_beat
        ]
        near.sort(key=lambda term: term.cost - savings[term])
        return min([fit, *(_try(fit, term, None, forecast) for term in near[:_MOST_TRIES])], key=_objective)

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
        return _try(fit, term) if self._thorough else fit.change([term], (), (), _ROUGH_PASSES)

    def prune(self, fit: Fit) -> Fit:
        """Drops or simplifies terms, where that lowers the objective."""
        spans = self._spans if len(fit.intercepts) > 2 else self._spans[:1]
        for done, span in enumerate(spans):
            self._monitor.progress("Pruning rules", done, len(spans))
            fit, unfinished = self._prune_span(fit, span)
            while unfinished and self._thorough:
                fit, unfinished = self._prune_span(fit, span)
        return fit

    def _prune_span(self, fit: Fit, span: range) -> tuple[Fit, bool]:
        """Tries the removals with the best forecasts first. Also says if an earlier one outdated any."""
        terms = related_terms(fit, span)
        forms = [(simpler, term) for term in terms for simpler in self._proposer.simplify(term)]
        forecast = Forecast(fit, span, [simpler for simpler, _ in forms])
        removals = []
        for add, drop in (*((None, term) for term in terms), *forms):
            saving, rise = drop.cost - (add.cost if add else 0), -forecast.saving(add, drop)
            if rise < (_NEAR_SAVING if self._thorough else _QUICK_NEAR_SAVING) * saving:
                removals.append((rise - saving, add, drop))
        outdated = False
        for _, add, drop in sorted(removals, key=lambda removal: removal[0]):
            if drop in fit.terms:
                fit = min(fit, _try(fit, add, drop, forecast if self._thorough else None), key=_objective)
            else:
                outdated = True
        return fit, outdated

    def swap(self, fit: Fit) -> Fit:
        """Takes each term out in turn, and puts the best new proposal in its place if that is better."""
        count = len(fit.terms)
        for done in range(count):
            self._monitor.progress("Revising rules", done, count)
            term = fit.terms[0]
            without = _try(fit, None, term, Forecast(fit, term.outputs, []))
            tries_both = len(self._spans) == 2 and _is_cheap(fit, fit.terms, 2)
            spans = self._with_room(without, list(self._spans) if tries_both else [term.outputs])
            gain = max(without.objective - fit.objective, 0)
            best = min(
                [without, *(self._best_addition(without, span, gain) for span in spans)], key=_objective
            )
            fit = best if best.objective < fit.objective - _LEAST_GAIN else fit.rotated()
        return fit


def _try(
    fit: Fit, add: ScoreTerm | None, drop: ScoreTerm | None = None, forecast: Forecast | None = None
) -> Fit:
    """A change, with as many other terms fitted again as is cheap.

    That is all of them, or those of the same outputs, or else only those that a forecast says it disturbs.
    """
    added, dropped = [add] if add else [], [drop] if drop else []
    if len(fit.intercepts) <= _FEW_OUTPUTS and _is_cheap(fit, fit.terms, len(fit.intercepts)):
        return fit.change(added, dropped, None, _TRIAL_PASSES)
    related = related_terms(fit, (added + dropped)[0].outputs)
    if _is_cheap(fit, related, 1):
        return fit.change(added, dropped, related, _TRIAL_PASSES)
    if forecast is None:
        return fit.change(added, dropped, (), _ONE_TERM_PASSES)
    return fit.change(
        added, dropped, [term for term in forecast.disturbed(add, drop) if term in related], _PARTIAL_PASSES
    )


def _is_cheap(fit: Fit, terms: Sequence[ScoreTerm], outputs: int) -> bool:
    return pass_work(fit.problem.row_count, terms, outputs) <= _CHEAP_WORK


def score_stage(
    fit: Fit, classes: Sequence[str], condition_of: Callable[[ScoreTerm], Condition], decimals: int
) -> Stage:
    """The fit as rules: first those whose removal would raise the loss most, and last the intercepts."""
    losses = map_threads(lambda term: fit.change(drop=[term], refit=(), evaluations=2).loss, fit.terms)
    ranked = [term for _, term in sorted(zip(losses, fit.terms, strict=True), key=lambda pair: -pair[0])]
    points: dict[tuple[Condition, int], float] = {}
    for term in ranked:
        condition = condition_of(term)
        for own, sign in written_classes(term.outputs, len(classes)):
            points[condition, own] = points.get((condition, own), 0.0) + sign * term.points
    rules = [
        Rule("", condition, classes[own], round(total, decimals))
        for (condition, own), total in points.items()
    ]
    return Stage("score", (*(rule for rule in rules if rule.points), *always_rules(fit, classes, decimals)))


def written_classes(span: range, class_count: int) -> list[tuple[int, int]]:
    """The class and sign of each rule that a term becomes. Points for most classes go against the rest."""
    if len(span) == 1 or 2 * len(span) <= class_count:
        return [(own, 1) for own in span]
    return [(own, -1) for own in range(class_count) if own not in span]


def always_rules(fit: Fit, classes: Sequence[str], decimals: int) -> list[Rule]:
    """The intercepts, less the smallest. One rule stays even if all are equal, so every row is decided."""
    least = min(intercept.points for intercept in fit.intercepts)
    rules = [
        Rule("", None, name, round(intercept.points - least, decimals))
        for name, intercept in zip(classes, fit.intercepts, strict=True)
    ]
    return [rule for rule in rules if rule.points] or rules[:1]
