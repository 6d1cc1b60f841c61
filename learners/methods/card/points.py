"""Gives a card's rules their whole points, and if need be its scale. Learning and refitting both end here."""

import math
from dataclasses import replace

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import Array, Examples, Floats, Table
from kb.grammar.conditions import Compare
from kb.grammar.lowering import Lowering
from kb.grammar.model import Odds, Rule, RuleSet, Stage
from kb.learners.methods.card.blanks import is_for_blanks, sole_attribute
from kb.learners.methods.card.codes import special_codes
from kb.learners.methods.card.logistic import TwoClassRows, regress
from kb.learners.methods.card.whole import MOST_POINTS, QuadraticLoss, small_points, whole_points
from kb.learners.rows.directions import leaning

_ENOUGH_BLANKS = 20
"""With fewer rows than this, a blank or a code gets the attribute's typical points, not fitted ones."""
_ERRORS_TO_TURN = 2.5
"""A step turns against the others of its attribute only if it does so by this many standard errors."""


def outcomes_of(examples: Examples, weights: Floats, conclusion: str, balanced: bool) -> TwoClassRows:
    """The rows as a regression sees them. Their weights add up to the effective sample size.

    Balancing the classes only shifts the log odds, so it is an offset and leaves that size as it is.
    """
    hits = (examples.labels == examples.target.classes.index(conclusion)).astype(np.float64)
    share = float(np.clip(np.average(hits, weights=weights), 1e-9, 1 - 1e-9))
    squared_errors = weights * (hits - share) ** 2
    offsets = np.full(len(hits), math.log(share / (1 - share)) * balanced)
    return TwoClassRows(hits, weights * squared_errors.sum() / (weights @ squared_errors), offsets)


def unit_of(odds: Odds) -> float:
    """The log odds that one point is worth."""
    return math.log(2) / odds.doubling


def with_whole_points(card: RuleSet, conclusion: str, examples: Examples, outcomes: TwoClassRows) -> Stage:
    """The card's only stage, with new points for all but its `keep` rules.

    Without an `odds` line it gets one that suits small points, and then it must have no `keep` rules. With
    one, the first `always` rule that is not kept sets the level, so the stage must have such a rule.
    """
    stage, lower = card.stages[0], Lowering(card)
    rules = stage.rules
    towards = np.array([1.0 if rule.conclusion == conclusion else -1.0 for rule in rules])
    degrees = evaluate(card, [lower(rule.condition) for rule in rules], examples.table).degrees.copy()
    is_apart = np.array([_stands_apart(rule, examples.table) for rule in rules])
    typical = _fill_blanks(card, is_apart, degrees, outcomes.weights)
    is_kept = np.array([rule.keep for rule in rules])
    points = is_kept * towards * np.array([rule.points or 0.0 for rule in rules])

    level = next(index for index, rule in enumerate(rules) if rule.condition is None and not rule.keep)
    is_neutral = is_apart & (degrees.sum(axis=1) < _ENOUGH_BLANKS) & typical.any(axis=1)
    free = [level]
    free += (i for i, rule in enumerate(rules) if rule.condition and not rule.keep and not is_neutral[i])
    if stage.odds:
        known = math.log(stage.odds.odds) + unit_of(stage.odds) * (points @ degrees - stage.odds.points)
        outcomes = replace(outcomes, offsets=outcomes.offsets + known)
    start = np.zeros(len(free))
    start[0] = -outcomes.offsets.mean()
    # The level is fitted apart from the offsets' mean, which the ridge would otherwise pull on.
    fit = regress(replace(outcomes, offsets=outcomes.offsets + start[0]), degrees[free])

    # The fit has what a blank gets beyond the typical points, and its rule must give both.
    written = np.eye(len(free)) + typical[np.ix_(free, free)]
    fitted = np.linalg.inv(written)
    centre, curvature = written @ fit.effects + start, fitted.T @ fit.curvature @ fitted
    if stage.odds:
        centre += unit_of(stage.odds) * (typical @ points)[free]
    errors = np.sqrt(np.diag(np.linalg.inv(curvature)))
    signs = [_sign(rules[i], card, conclusion, z) for i, z in zip(free, centre / errors, strict=True)]
    quadratic, odds = QuadraticLoss(centre, curvature, np.array(signs, np.float64)), stage.odds
    if odds:
        points[free] = whole_points(quadratic, unit_of(odds))
    else:
        most = np.array([np.inf if is_apart[i] else MOST_POINTS for i in free[1:]])
        points[free[1:]], unit = small_points(quadratic.without_first(), most)
        odds = _scale(conclusion, (fitted @ points[free]) @ fit.design, unit, outcomes)
    points[is_neutral] = np.round(typical @ points)[is_neutral]
    new = (
        rule if rule.keep else replace(rule, points=own + 0.0)
        for rule, own in zip(rules, (towards * points).tolist(), strict=True)
    )
    return replace(stage, rules=tuple(new), odds=odds)


def _stands_apart(rule: Rule, table: Table) -> bool:
    """Whether it is a rule for blanks or for a special code, and free to change."""
    match rule.condition:
        case Compare(name, "=", float(value)) if name in table:
            return not rule.keep and value in special_codes(table[name])
    return not rule.keep and is_for_blanks(rule)


def _fill_blanks(card: RuleSet, is_apart: Array, degrees: Array, weights: Floats) -> Floats:
    """Where a rule that stands apart holds, sets the attribute's other rules to their mean degree.

    Returns how much those degrees rose, with a line for each such rule and a column for each other one.
    """
    names = np.array([sole_attribute(rule, card) for rule in card.rules], object)
    typical = np.zeros((len(degrees), len(degrees)))
    for line in np.flatnonzero(is_apart):
        is_own, rows = names == names[line], degrees[line] > 0
        ordinary = weights * ~degrees[is_own & is_apart].any(axis=0)
        for other in np.flatnonzero(is_own & ~is_apart) if ordinary.any() else ():
            mean = np.average(degrees[other], weights=ordinary)
            typical[line, other] = mean - (degrees[other, rows][0] if rows.any() else 0)
            degrees[other, rows] = mean
    return typical


def _sign(rule: Rule, card: RuleSet, conclusion: str, standard_errors: float) -> int:
    """1 if the rule must not count against the conclusion, -1 if it must not count for it, else 0."""
    if rule.condition is None or is_for_blanks(rule):
        return 0
    if towards := leaning(rule, card):
        return towards if conclusion == card.classes[1] else -towards
    is_step = isinstance(rule.condition, Compare) and rule.condition.operator not in ("=", "!=")
    present = int(np.sign(rule.points or 0)) * (1 if rule.conclusion == conclusion else -1)
    return present if is_step and present * standard_errors > -_ERRORS_TO_TURN else 0


def _scale(conclusion: str, totals: Floats, unit: float, outcomes: TwoClassRows) -> Odds:
    """The `odds` line for these totals, which names the total where the two classes are equally likely."""
    doubling = float(f"{math.log(2) / unit:.2g}")
    unit, middle = math.log(2) / doubling, float(totals.mean())
    shifted = replace(outcomes, offsets=outcomes.offsets + unit * (totals - middle))
    level = float(regress(shifted, np.ones((1, len(totals)))).effects[0])
    return Odds(conclusion, 1.0, round(middle - level / unit, 1 if doubling >= 1 else 2) + 0.0, doubling)
