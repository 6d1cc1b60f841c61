"""Learns a scorecard, for classes or for an amount."""

from dataclasses import replace

from kb.engine.table import Examples
from kb.grammar.conditions import AttributeTest, walk
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.additive.fitter import loss_for
from kb.learners.additive.selection import score_stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amounts import sum_stage
from kb.learners.methods.scorecard.combining import combinations_to_try, information_criterion
from kb.learners.methods.scorecard.factors import product_stage
from kb.learners.methods.scorecard.finishing import written_tests
from kb.learners.methods.scorecard.fitting import binned_for, fitted_scorecard, training_rows
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.rows.sampling import without_copies
from kb.learners.writing.carrying import kept_scores

_LEAST_POINTS = 0.15
"""A rule that would be written with 0.1 points is not worth reading."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    stage_for = _amount_stage if examples.target.kind == "amount" else _class_stage
    return RuleSet.of(examples.target, _by_attribute(stage_for(without_copies(examples), options, monitor)))


def _amount_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    learners = {"sum": sum_stage, "product": product_stage}
    first, *rivals = (learners[each] for each in combinations_to_try(examples, options))
    stages = [first(examples, options, monitor), *(each(examples, options, Monitor()) for each in rivals)]
    return min(stages, key=lambda each: information_criterion(each, examples)) if rivals else stages[0]


def _class_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    examples, weights = training_rows(examples, options, monitor)
    binned = binned_for(examples, options)
    loss = loss_for(examples, weights, kept_scores(options.given, examples))
    fit = fitted_scorecard(loss, ScorecardTerms(examples, binned, options.crisp), options, monitor)
    if negligible := [term for term in fit.terms if term.cost and abs(term.points) < _LEAST_POINTS]:
        fit = fit.change(drop=negligible)
    return score_stage(fit, examples.target.classes, lambda term: binned.condition(written_tests(term)), 1)


def _by_attribute(stage: Stage) -> Stage:
    """The stage with each rule moved up to the first one on the same attributes."""
    groups: dict[frozenset[str], list[Rule]] = {}
    for rule in stage.rules:
        tests = walk(rule.condition) if rule.condition else ()
        groups.setdefault(
            frozenset(test.attribute for test in tests if isinstance(test, AttributeTest)), []
        ).append(rule)
    return replace(stage, rules=tuple(rule for group in groups.values() for rule in group))
