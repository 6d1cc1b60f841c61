"""Learns a scorecard: sample the rows, draft, regularise, grow, finish and write."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Examples
from kb.grammar.conditions import AttributeTest, walk
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors, loss_for
from kb.learners.additive.growth import Growth, score_stage
from kb.learners.additive.regularisation import TYPICAL_OVERLAP, Regulariser, class_overlap
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amount_learner import amount_stage
from kb.learners.methods.scorecard.finishing import (
    centre_thresholds,
    harden,
    round_ramps,
    sharpen_times,
    with_every_code,
    written_tests,
)
from kb.learners.methods.scorecard.proposer import ScorecardProposer, binned_for, training_rows
from kb.learners.rows.sampling import without_copies
from kb.learners.search.bins import Binned, BinSide
from kb.learners.writing.carrying import kept_scores

_THOROUGH_ROWS, _THOROUGH_WORK = 5000, 600_000
"""On a larger table the first good rule is reliable, and comparing many would be slow."""
_COLUMNS_PER_CLASS = 10
"""The work is rows × columns, where each class counts as this many columns."""
_DRAFT_SHARE = 0.05
"""The draft ends when no rule saves this share of a class's part of the loss."""
_NOISY, _FEW_CLASSES = 0.25, 3
"""Main effects come first if the draft's uncertainty is above this, with at most so many classes."""
_VERY_NOISY, _VERY_NOISY_ROWS = 0.45, 20_000
"""With this much uncertainty the first good rule is unreliable, so the search is thorough to these rows."""
_MUCH_SHARPER = 5
"""If crisp tests save the price of this many rules, other rules may have become needless."""
_MOST_RULES = 1000


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    stage_for = amount_stage if examples.target.kind == "amount" else _class_stage
    return RuleSet.of(examples.target, _by_attribute(stage_for(without_copies(examples), options, monitor)))


def _class_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    examples, weights = training_rows(examples, options, monitor)
    binned = binned_for(examples, options)
    penalty = float(options.settings["penalty"])
    loss = loss_for(examples, weights, kept_scores(options.given, examples))
    spans = _allowed_tests(examples, binned)
    start = AdditiveProblem(loss, Priors()).start()
    regulariser = Regulariser(start, len(binned.views) * len(spans), penalty, options.crisp)
    proposer = ScorecardProposer(binned, spans, regulariser.strict(), options, _is_small(examples))
    fit = _grow(start, proposer, regulariser, options, monitor)
    return score_stage(fit, examples.target.classes, lambda term: binned.condition(written_tests(term)), 1)


def _grow(
    start: Fit, proposer: ScorecardProposer, regulariser: Regulariser, options: Options, monitor: Monitor
) -> Fit:
    """The finished model. Its prices are set again as the rules show how noisy the table is."""

    def growth() -> Growth:
        return Growth(
            proposer, list(proposer.spans), options.max_rules or _MOST_RULES, monitor, proposer.thorough
        )

    def repriced(fit: Fit, like: Fit, overlap: float | None = None) -> Fit:
        columns = [test.column for term in like.terms for test in term.rule]
        proposer.prices, priors = regulariser.after(like, columns, overlap or class_overlap(like))
        terms = [replace(term, cost=proposer.cost(term.outputs, term.rule)) for term in fit.terms]
        return AdditiveProblem(start.problem.loss, priors).fit(fit.intercepts, terms, 6)

    def extended(fit: Fit, least_share: float = 0.0) -> Fit:
        fit = growth().extend(fit, least_share)
        return repriced(fit, fit)

    fit = growth().extend(start, least_share=1)
    if not fit.terms:  # Even the best rule is not significant.
        return fit
    fit = draft = extended(repriced(fit, fit, TYPICAL_OVERLAP), _DRAFT_SHARE)
    uncertainty = regulariser.uncertainty(draft)
    proposer.thorough |= uncertainty > _VERY_NOISY and start.problem.row_count <= _VERY_NOISY_ROWS
    if proposer.thorough and uncertainty > _NOISY and len(proposer.spans) <= _FEW_CLASSES:
        # A greedy conjunction often stands in for two main effects, which are steadier on their own.
        depth, proposer.depth = proposer.depth, 1
        fit = extended(extended(repriced(start, draft)))
        proposer.depth = depth
        fit = fit if fit.terms else repriced(draft, draft)
    fit = growth().run(extended(fit))
    harder = centre_thresholds(fit, proposer) if options.crisp else harden(fit, proposer)
    harder = sharpen_times(harder, proposer)
    if harder.objective < fit.objective - proposer.prices.first * _MUCH_SHARPER:
        harder = growth().prune(harder)
    harder = with_every_code(harder, proposer, options.max_rules or _MOST_RULES)
    return regulariser.shrunk(round_ramps(harder, proposer))


def _by_attribute(stage: Stage) -> Stage:
    """The stage with each rule moved up to the first one on the same attributes."""
    groups: dict[frozenset[str], list[Rule]] = {}
    for rule in stage.rules:
        tests = walk(rule.condition) if rule.condition else ()
        groups.setdefault(
            frozenset(test.attribute for test in tests if isinstance(test, AttributeTest)), []
        ).append(rule)
    return replace(stage, rules=tuple(rule for group in groups.values() for rule in group))


def _is_small(examples: Examples) -> bool:
    breadth = len(examples.table.columns) + _COLUMNS_PER_CLASS * examples.class_count
    return examples.row_count <= _THOROUGH_ROWS and examples.row_count * breadth <= _THOROUGH_WORK


def _allowed_tests(examples: Examples, binned: Binned) -> dict[range, Array]:
    """The runs of classes that a rule may speak for, each with the tests that it may use.

    Under declared directions, good values speak for every class from some class up and bad values for every
    class below one. Then a better value can never lower the decision.
    """
    count = examples.class_count
    single = [range(own, own + 1) for own in np.flatnonzero(examples.class_sizes()).tolist()]
    if not examples.is_directed:
        # With two classes, `is not missing` for one says less plainly what `is missing` says for the other.
        sides = binned.any_side & ~(int(BinSide.KNOWN) if len(single) == 2 else 0)
        return dict.fromkeys(single, sides | binned.code_sides)
    spans = dict.fromkeys(single, binned.sides_towards(None))
    for boundary in range(1, count):
        spans[range(boundary, count)] = binned.sides_towards(True, examples.target)
        spans[range(boundary)] = binned.sides_towards(False, examples.target)
    return {classes: tests for classes, tests in spans.items() if tests.any()}
