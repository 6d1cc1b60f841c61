"""The one selector: chooses the terms of an additive model under any loss, and writes them as rules.

Each round, a proposer offers many terms. Stepwise selection on the quadratic model of the loss picks among
them, and the fitter then tunes the result under the true loss, which has the last word.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Protocol

from kb.engine.threads import map_threads
from kb.grammar.conditions import Condition
from kb.grammar.model import Rule, Stage
from kb.learners.additive.fitter import Fit
from kb.learners.additive.quadratic import LEAST_GAIN, Quadratic, Stepwise
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor

_SHARE_OF_LEAD = 0.03
"""A round adds only terms that gain this share of what its best does. Lower is faster, but greedier."""
_CONVERGED = 0.08
"""A span of outputs rests after a round that gains less than this share of the price of its terms."""
_NEAR_MISS, _MOST_MISSES = 0.4, 3
"""The quadratic model cannot foresee what tuning the ramps will gain. So a move that wins this share of what
it loses is tried all the same, until so many have failed."""
_PASSES = 10
"""The passes over the rows in which the points and ramps are tuned after a move."""
_LARGE = 4000
"""Past this many rows × outputs the forecasts are reliable, and trials are slow, so fewer are made."""


class Proposer(Protocol):
    """The source of candidate terms, which is what sets one additive method apart from another."""

    def propose(self, fit: Fit, outputs: range) -> Iterable[ScoreTerm]:
        """Terms without points that might help these outputs, with cheaper forms of the present ones."""


class Selector:
    """Adds, drops and swaps terms while the objective falls. A term adds to one of the `spans` of outputs."""

    def __init__(self, proposer: Proposer, spans: Sequence[range], max_rules: int, monitor: Monitor) -> None:
        self._proposer, self._spans, self._max_rules, self._monitor = proposer, spans, max_rules, monitor

    def run(self, fit: Fit, rounds: int, repriced: Callable[[Fit], Fit] | None = None) -> Fit:
        """The fit after at most so many rounds. `repriced` may change the objective before each."""
        active = list(self._spans)
        for _ in range(rounds):
            fit = start = repriced(fit) if repriced else fit
            gaining = []
            for span in active:
                self._monitor.progress("Finding rules", len(fit.terms))
                before, fit = fit, self.improved(fit, span, [*self._proposer.propose(fit, span)])
                if _gains_much(before, fit):
                    gaining.append(span)
            fit = self._within_limit(fit)
            if _gains_much(start, fit) and gaining:
                active = gaining
            elif len(active) < len(self._spans):
                active = list(self._spans)
            else:
                break
        return fit

    def improved(self, fit: Fit, span: range, offered: Sequence[ScoreTerm]) -> Fit:
        """The fit after the moves that pay among the span's terms and those offered."""
        most = self._max_rules // len(written_classes(span, len(fit.intercepts)))
        passes, misses = (_PASSES // 2, 1) if is_large(fit) else (_PASSES, _MOST_MISSES)
        quadratic = Quadratic(fit, span, offered)
        offered, stepwise = (
            quadratic.terms[1 + len(quadratic.present) :],
            Stepwise(quadratic, fit.problem.priors),
        )
        chosen = stepwise.selected(most, _SHARE_OF_LEAD)
        if chosen and _is_better(trial := chosen.fitted(passes), fit):
            if _gains_much(fit, trial):
                return trial
            fit, stepwise = trial, Stepwise(Quadratic(trial, span, offered), fit.problem.priors)
        for term, changed in islice(stepwise.near_misses(most, _NEAR_MISS), misses):
            if _is_better(trial := changed.fitted(passes), fit):
                return self.improved(trial, span, [each for each in offered if each is not term])
        return fit

    def _within_limit(self, fit: Fit) -> Fit:
        """The fit with its most important terms, as far as the limit on written rules allows."""

        def rules(terms: Iterable[ScoreTerm]) -> int:
            return sum(len(written_classes(term.outputs, len(fit.intercepts))) for term in terms)

        while (excess := rules(fit.terms) - self._max_rules) > 0:
            fit = fit.change(drop=by_importance(fit)[-max(excess // 2, 1) :], evaluations=_PASSES)
        return fit


def is_large(fit: Fit) -> bool:
    return fit.problem.row_count * max(len(fit.intercepts) - 1, 1) > _LARGE


def _is_better(new: Fit, old: Fit) -> bool:
    return new.objective < old.objective - LEAST_GAIN


def _gains_much(old: Fit, new: Fit) -> bool:
    price = sum(term.cost for term in new.terms) * 2 / max(len(new.intercepts), 2)
    return new.objective < old.objective - max(_CONVERGED * price, LEAST_GAIN)


def by_importance(fit: Fit) -> list[ScoreTerm]:
    """The terms, starting with those whose removal would raise the loss most."""
    losses = map_threads(lambda term: fit.change(drop=[term], refit=(), evaluations=2).loss, fit.terms)
    return [term for _, term in sorted(zip(losses, fit.terms, strict=True), key=lambda pair: -pair[0])]


def score_stage(
    fit: Fit, classes: Sequence[str], condition_of: Callable[[ScoreTerm], Condition], decimals: int
) -> Stage:
    """The fit as rules, from the most important down to the intercepts."""
    points: dict[tuple[Condition, int], float] = {}
    for term in by_importance(fit):
        condition = condition_of(term)
        for own, sign in written_classes(term.outputs, len(classes)):
            gain = sign * term.points
            if gain < 0 and len(classes) == 2:
                own, gain = 1 - own, -gain
            points[condition, own] = points.get((condition, own), 0.0) + gain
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
