"""Fits the points and confidences of existing rules again. Conditions and `keep` rules stay as they are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kb.engine.engine import UNDECIDED, Engine, evaluate
from kb.engine.table import Examples
from kb.grammar.lowering import Lowering
from kb.grammar.messages import KbError
from kb.grammar.model import Otherwise, RuleSet, Stage
from kb.learners.additive.fitter import AdditiveProblem
from kb.learners.additive.losses import loss_for
from kb.learners.additive.regularisation import TYPICAL_OVERLAP, class_overlap, regularisation
from kb.learners.additive.stage import always_rules
from kb.learners.shared.carrying import points_of
from kb.learners.shared.costs import row_weights
from kb.learners.shared.labels import unused_labels
from kb.learners.shared.rounding import smoothed_confidence

_EVALUATIONS = 300
"""Far more than a learner spends on a fit, since this is the only one that must converge."""


def refit_rules(rules: RuleSet, examples: Examples, balanced: bool = False) -> RuleSet:
    """The rules with each stage fitted on the rows that reach it. A stage that none reach is left alone."""
    if not examples.row_count:
        raise KbError("no-rows", "there are no rows to fit the rules on")
    examples, stages = examples.under(rules.target), []
    fresh = unused_labels({rule.label for rule in rules.rules})
    for stage in rules.stages:
        if examples.row_count:
            alone = replace(rules, stages=(stage,), otherwise=None)
            if stage.traits.concludes == "points":
                stage = _refit_points(alone, examples, balanced, fresh)
            elif stage.traits.uses_confidence:
                stage = _refit_confidences(alone, examples)
            decided = Engine(replace(alone, stages=(stage,))).decide(examples.table)
            examples = examples.take(np.flatnonzero(decided == UNDECIDED))
        stages.append(stage)
    otherwise = rules.otherwise
    if isinstance(otherwise, Otherwise) and examples.row_count:
        right = np.count_nonzero(examples.labels == rules.classes.index(otherwise.conclusion))
        otherwise = replace(otherwise, confidence=smoothed_confidence(int(right), examples.row_count))
    return replace(rules, stages=tuple(stages), otherwise=otherwise)


def _refit_confidences(alone: RuleSet, examples: Examples) -> Stage:
    """The only stage of `alone`, with confidences from the rows that each rule decides, or else covers."""
    stage, engine = alone.stages[0], Engine(alone)
    if stage.traits.one_rule_decides:
        decisions = engine.infer(examples.table)
        decided = decisions.classes != UNDECIDED
        rows = np.bincount(decisions.rule[decided], minlength=len(stage.rules))
        right = np.bincount(decisions.rule[decisions.classes == examples.labels], minlength=len(stage.rules))
    else:
        rows, right = engine.coverage(examples.table, examples.labels)
    refitted = (
        rule if rule.keep or not count else replace(rule, confidence=smoothed_confidence(hits, count))
        for rule, count, hits in zip(stage.rules, rows.tolist(), right.tolist(), strict=True)
    )
    return replace(stage, rules=tuple(refitted))


def _refit_points(alone: RuleSet, examples: Examples, balanced: bool, fresh: Iterator[str]) -> Stage:
    """The only stage of `alone`, with new points. New `always` rules take their labels from `fresh`."""
    stage, lower = alone.stages[0], Lowering(alone)
    free = [rule for rule in stage.rules if not rule.keep]
    offsets = points_of(alone, [rule for rule in stage.rules if rule.keep], examples)
    loss = loss_for(examples, row_weights(examples, balanced), offsets)
    problem = AdditiveProblem(loss, regularisation(examples.row_count, TYPICAL_OVERLAP)[1])
    terms = []
    for rule in free:
        if rule.condition is not None:
            degrees = evaluate(alone, [lower(rule.condition)], examples.table).degrees[0]
            terms.append(
                replace(problem.term(alone.classes.index(rule.conclusion), degrees, 0, rule), signed=True)
            )
    draft = problem.start().change(terms)
    problem = AdditiveProblem(loss, regularisation(examples.row_count, class_overlap(draft))[1])
    fit = problem.fit(draft.intercepts, draft.terms, _EVALUATIONS)
    decimals = 1 if all(round(rule.points or 0, 1) == rule.points for rule in free) else 2
    points: dict[str, float | None] = {
        term.rule.label: round(term.points, decimals) + 0.0 for term in fit.terms
    }
    intercepts = {rule.conclusion: rule for rule in always_rules(fit, alone.classes, decimals)}
    for rule in free:
        if rule.condition is None:
            intercept = intercepts.pop(rule.conclusion, None)
            points[rule.label] = intercept.points if intercept else 0.0
    refitted = [replace(rule, points=points.get(rule.label, rule.points)) for rule in stage.rules]
    return replace(
        stage, rules=(*refitted, *(replace(rule, label=next(fresh)) for rule in intercepts.values()))
    )
