"""Learns a scorecard of amounts, in rounds: offer many terms, select among them, and tune the ramps."""

from __future__ import annotations

from collections.abc import Sequence

from kb.engine.table import Examples
from kb.grammar.model import Rule
from kb.learners.additive.fitter import Fit
from kb.learners.additive.stepwise import Stepwise
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amounts.candidates import Candidates
from kb.learners.methods.scorecard.amounts.noise import Amounts
from kb.learners.methods.scorecard.amounts.prices import prices_after
from kb.learners.methods.scorecard.amounts.terms import AmountTerms
from kb.learners.methods.scorecard.amounts.writing import written_rules
from kb.learners.methods.scorecard.rows import binned_for, training_rows
from kb.learners.rows.outsized import count_varied

_MOST_ROUNDS, _USUAL_ROUNDS, _BRISK = 20, 9, 0.03
"""Past the usual rounds, growth goes on only while a round saves this share of the squared error."""
_MAIN_ROUNDS = 2
"""The first rounds offer only single tests, since a greedy conjunction often stands in for two of those."""
_SHARE_OF_LEAD = 0.04
"""A round adds only terms that gain this share of what its best does. Lower is faster, but greedier."""
_SETTLED = 1.0
"""Growth ends with a round that gains less than the price of this many rules."""
_TUNING = 10
"""The passes over the rows in which the ramps are tuned after each selection."""
MOST_RULES = 300


def learned_rules(examples: Examples, options: Options, monitor: Monitor) -> list[Rule]:
    """The rules for these amounts, without the `always` rule."""
    examples, weights = training_rows(examples, options, monitor)
    if count_varied(examples.labels) < 2:
        return []
    amounts = Amounts(examples, weights)
    terms = AmountTerms(binned_for(examples, options), examples.target, options, amounts.spread)
    return written_rules(_grown(amounts, terms, options, monitor), amounts, terms)


def _grown(amounts: Amounts, terms: AmountTerms, options: Options, monitor: Monitor) -> Fit:
    """The model before rounding. Each round measures the noise again, and sets the prices by it."""
    fit, candidates, depth = amounts.start(), Candidates(terms), 1
    rows, columns = len(amounts.weights), max(len(terms.binned.views), 1)
    most_rules, penalty = options.max_rules or MOST_RULES, float(options.settings["penalty"])
    for done in range(1, _MOST_ROUNDS + 1):
        monitor.progress("Finding rules", len(fit.terms))
        noise = amounts.noise(fit)
        variance = noise.variance * rows / max(rows - 1 - sum(len(term.rule) for term in fit.terms), 1)
        terms.prices = prices_after(fit.terms, amounts.evidence, columns, variance, penalty)
        problem = amounts.problem(noise.trust() / variance)
        before = problem.fit(
            fit.intercepts, [terms.rebuilt(term, term.rule, term.ramps) for term in fit.terms], 0
        )
        offered = candidates.offer(before, noise.capped, amounts.weights / variance, depth)
        fit = _selected(before, [], offered, most_rules)
        is_first = bool(fit.terms) and not before.terms
        is_settled = fit.objective > before.objective - _SETTLED * terms.prices.first and not is_first
        is_slow = done >= _USUAL_ROUNDS and before.objective - fit.objective < _BRISK * before.loss
        if (is_settled or is_slow) and depth == terms.depth:
            break
        if is_settled or done >= _MAIN_ROUNDS:
            depth = terms.depth
    # Two conjunctions can stand in for two main effects, which only a start from all four would show.
    plainer = candidates.distinct(fit, candidates.plainer(fit))
    trials = [
        _selected(fit, [], plainer, most_rules),
        _selected(fit, plainer, [], most_rules),
    ]
    best = min(
        (each for each in trials if len(each.terms) <= most_rules), key=lambda each: round(each.objective, 2)
    )
    return best.change(evaluations=_TUNING)


def _selected(fit: Fit, enter: Sequence[ScoreTerm], offered: Sequence[ScoreTerm], most_rules: int) -> Fit:
    """The terms that stepwise selection reaches from those of `fit` and those that `enter`, tuned."""
    stepwise = Stepwise(fit, enter, offered)
    stepwise.select(most_rules, _SHARE_OF_LEAD)
    intercept, *chosen = stepwise.terms()
    return fit.problem.fit([intercept], chosen, _TUNING)
