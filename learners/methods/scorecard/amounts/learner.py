"""Learns a scorecard of amounts, in rounds: offer many terms, select among them, and tune the ramps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kb.engine.table import Examples, Floats
from kb.grammar.model import Rule, Stage
from kb.learners.additive.fitter import AdditiveProblem, Fit, ScoreTerm
from kb.learners.additive.stepwise import Stepwise
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amounts.candidates import Candidates
from kb.learners.methods.scorecard.amounts.noise import Amounts
from kb.learners.methods.scorecard.amounts.prices import prices_after
from kb.learners.methods.scorecard.amounts.terms import AmountTerms
from kb.learners.methods.scorecard.amounts.writing import written_rules
from kb.learners.search.bins import Binned
from kb.learners.shared.carrying import kept_scores

_MOST_ROUNDS, _MAIN_ROUNDS = 14, 1
"""The first rounds offer only single tests, since a greedy conjunction often stands in for two of those."""
_SHARE_OF_LEAD = 0.1
"""A round adds only terms that gain this share of what its best does. Lower is faster, but greedier."""
_TUNING, _LAST_TUNING = 10, 20
"""The passes over the rows in which the ramps are tuned, after each round and at the end."""
_MOST_RULES = 300


def amount_stage(
    examples: Examples, weights: Floats, binned: Binned, options: Options, monitor: Monitor
) -> Stage:
    """The `score` stage for what the kept rules leave unexplained."""
    if (kept := kept_scores(options.given, examples)) is not None:
        examples = replace(examples, labels=examples.labels - kept[0])
    if examples.labels.min() == examples.labels.max():
        return Stage("score", (Rule("", None, "", float(f"{examples.labels[0]:.15g}")),))
    amounts = Amounts(examples, weights)
    terms = AmountTerms(binned, options, amounts.spread)
    return Stage("score", written_rules(_grown(amounts, terms, options, monitor), amounts, terms, monitor))


def _grown(amounts: Amounts, terms: AmountTerms, options: Options, monitor: Monitor) -> Fit:
    """The model before rounding. Each round measures the noise again, and sets the prices by it."""
    fit, candidates, depth = amounts.start(), Candidates(terms), 1
    rows, columns = len(amounts.weights), max(len(terms.binned.views), 1)

    def selected(
        problem: AdditiveProblem, offered: Sequence[ScoreTerm], evaluations: int
    ) -> tuple[Fit, float]:
        stepwise = Stepwise(problem, [*fit.intercepts, *map(terms.repriced, fit.terms)], offered)
        gain = stepwise.select(options.max_rules or _MOST_RULES, _SHARE_OF_LEAD)
        intercept, *chosen = stepwise.terms()
        return problem.fit([intercept], chosen, evaluations), gain

    for done in range(1, _MOST_ROUNDS + 1):
        monitor.progress("Finding rules", len(fit.terms))
        noise, before = amounts.noise(fit), fit.terms
        variance = noise.variance * rows / max(rows - 1 - sum(len(term.rule) for term in before), 1)
        terms.prices = prices_after(
            before, amounts.evidence, columns, variance, float(options.settings["penalty"])
        )
        offered = candidates.offer(fit, noise.capped, amounts.weights / variance, depth)
        fit, gain = selected(amounts.problem(noise.trust() / variance), offered, _TUNING)
        is_settled = gain < terms.prices.first and bool(before) == bool(fit.terms)
        if is_settled and depth == terms.depth:
            break
        if is_settled or done >= _MAIN_ROUNDS:
            depth = terms.depth
    return selected(fit.problem, list(candidates.plainer(fit)), _LAST_TUNING)[0]
