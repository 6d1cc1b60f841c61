"""Gives a card's rules their whole points, and if need be its scale. Learning and refitting both end here.

Blanks, unseen categories and special codes, such as -9 or 9999, get lines of their own. The effects come from
a logistic regression, and are rounded so that a quadratic approximation of its loss rises least.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import Array, Column, Examples, Floats, Table
from kb.grammar.conditions import Compare, Condition, In, IsMissing, Or
from kb.grammar.lowering import Lowering
from kb.grammar.model import Attribute, Odds, Rule, RuleSet, Stage
from kb.learners.rows.costs import row_weights
from kb.learners.rows.directions import monotone_sign
from kb.learners.writing.typical import columns_named

_ENOUGH_BLANKS = 20
"""With fewer rows than this, a blank or a code gets the attribute's typical points, not fitted ones."""
_ERRORS_TO_REVERSE = 2.5
"""A step's points change sign only if the fit puts them this many standard errors past 0."""

_MOST_CODES, _LEAST_AMOUNTS = 5, 8
"""Each end of a column has at most so many codes, and they lie beside at least so many different amounts."""
_LEAST_CODE_ROWS = 3
_HIGH_CODE = re.compile(r"9+\d")
_SHARE_OF_HIGH_CODE = 0.85
"""The amounts end below this share of a high code."""

RIDGE = 4.0
"""A rule's log odds are shrunk as if by a normal prior with this precision."""
_LARGE_EFFECT = 0.8
"""Past about these log odds the penalty grows linearly, so splitting an effect in two rules gains nothing."""
_INTERCEPT_RIDGE = 1e-3
_CONVERGED, _MOST_STEPS = 0.005, 50
"""A fit ends when a full step would save less than this log loss, or after this many steps."""

MOST_POINTS = 9
"""On a scale of kb's choosing, no rule but one for blanks or a code has more points than this."""
_SCALES_TRIED = 33
_POINT_PRICE = 0.2
"""The log loss that is worth giving up to make the largest rule one point smaller."""


def outcomes_of(examples: Examples, weights: Floats, conclusion: str, balanced: bool) -> TwoClassRows:
    """The rows as a regression sees them. Their weights add up to the effective sample size.

    Balancing the classes only shifts the log odds, so it is an offset and leaves that size as it is.
    """
    hits = (examples.labels == examples.target.classes.index(conclusion)).astype(np.float64)
    share = float(np.clip(np.average(hits, weights=weights), 1e-9, 1 - 1e-9))
    squared_errors = weights * (hits - share) ** 2
    offsets = np.full(len(hits), math.log(share / (1 - share)) if balanced else 0.0)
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
    is_special = np.array([_is_for_special_value(rule, examples.table) for rule in rules])
    typical = _fill_blanks(card, is_special, degrees, outcomes.weights)
    points = towards * np.array([rule.points if rule.keep and rule.points else 0.0 for rule in rules])

    level = next(index for index, rule in enumerate(rules) if rule.condition is None and not rule.keep)
    is_neutral = is_special & (degrees.sum(axis=1) < _ENOUGH_BLANKS) & typical.any(axis=1)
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
        most = np.array([np.inf if is_special[i] else MOST_POINTS for i in free[1:]])
        points[free[1:]], unit = small_points(quadratic.without_first(), most)
        odds = _scale(conclusion, (fitted @ points[free]) @ fit.design, unit, outcomes)
    points[is_neutral] = np.round(typical @ points)[is_neutral]
    new = (
        rule if rule.keep else replace(rule, points=own + 0.0)
        for rule, own in zip(rules, (towards * points).tolist(), strict=True)
    )
    return replace(stage, rules=tuple(new), odds=odds)


def _is_for_special_value(rule: Rule, table: Table) -> bool:
    """Whether it is a rule for blanks or for a special code, and free to change."""
    match rule.condition:
        case Compare(name, "=", float(value)) if name in table:
            return not rule.keep and value in special_codes(table[name])
    return not rule.keep and is_for_blanks(rule)


def _fill_blanks(card: RuleSet, is_special: Array, degrees: Array, weights: Floats) -> Floats:
    """Where a rule for blanks or a code holds, sets the attribute's other rules to their mean degree.

    Returns how much those degrees rose, with a line for each such rule and a column for each other one.
    """
    names = np.array([sole_attribute(rule, card) for rule in card.rules], object)
    typical = np.zeros((len(degrees), len(degrees)))
    for line in np.flatnonzero(is_special):
        is_own, rows = names == names[line], degrees[line] > 0
        ordinary = np.where(degrees[is_own & is_special].any(axis=0), 0.0, weights)
        for other in np.flatnonzero(is_own & ~is_special) if ordinary.any() else ():
            mean = np.average(degrees[other], weights=ordinary)
            typical[line, other] = mean - (degrees[other, rows][0] if rows.any() else 0)
            degrees[other, rows] = mean
    return typical


def _sign(rule: Rule, card: RuleSet, conclusion: str, standard_errors: float) -> int:
    """1 if the rule must not count against the conclusion, -1 if it must not count for it, else 0."""
    if rule.condition is None or is_for_blanks(rule):
        return 0
    if towards := monotone_sign(rule, card):
        return towards if conclusion == card.classes[1] else -towards
    is_step = isinstance(rule.condition, Compare) and rule.condition.operator not in ("=", "!=")
    present = int(np.sign(rule.points or 0)) * (1 if rule.conclusion == conclusion else -1)
    return present if is_step and present * standard_errors > -_ERRORS_TO_REVERSE else 0


def _scale(conclusion: str, totals: Floats, unit: float, outcomes: TwoClassRows) -> Odds:
    """The `odds` line for these totals, which names the total where the two classes are equally likely."""
    doubling = float(f"{math.log(2) / unit:.2g}")
    unit, middle = math.log(2) / doubling, float(totals.mean())
    shifted = replace(outcomes, offsets=outcomes.offsets + unit * (totals - middle))
    level = float(regress(shifted, np.ones((1, len(totals)))).effects[0])
    return Odds(conclusion, 1.0, round(middle - level / unit, 1 if doubling >= 1 else 2) + 0.0, doubling)


def refit_card(card: RuleSet, examples: Examples, fresh: Iterator[str]) -> Stage:
    """The only stage of `card`, which has an `odds` line, with new points.

    It gains an `always` rule and rules for blanks if it lacks them. They take their labels from `fresh`.
    Any balancing of the classes must be in the examples' weights.
    """
    stage = card.stages[0]
    assert stage.odds
    conclusion = stage.odds.conclusion
    names = (sole_attribute(rule, card) for rule in stage.rules)
    seen = {name: card.attribute_by_name[name].categories for name in names if name}
    added = list(lacking_blank_rules(card, conclusion, seen))
    if all(rule.condition or rule.keep for rule in stage.rules):
        added.append(Rule("", None, conclusion, 0.0))
    stage = replace(stage, rules=(*stage.rules, *(replace(rule, label=next(fresh)) for rule in added)))
    outcomes = outcomes_of(examples, row_weights(examples, balanced=False), conclusion, balanced=False)
    return with_whole_points(card.revised(stages=(stage,)), conclusion, examples, outcomes)


def sole_attribute(rule: Rule, rules: RuleSet) -> str | None:
    """The column that the rule tests, if it tests just one."""
    names = columns_named(rules, [rule.condition])
    return names.pop() if len(names) == 1 else None


def is_for_blanks(rule: Rule) -> bool:
    match rule.condition:
        case IsMissing(_, False):
            return True
        case Or((IsMissing(name, False), In(other, _, True) | Compare(other, "!="))):
            return name == other
    return False


def lacking_blank_rules(rules: RuleSet, conclusion: str, seen: Mapping[str, Sequence[str]]) -> Iterator[Rule]:
    """A rule of no points for the blanks of each column in `seen`, unless the rules already provide for them.

    `seen` has each column's known categories. Any other counts as a blank, unless a rule speaks of it.
    """
    for name, categories in seen.items():
        own = (rule for rule in rules.rules if sole_attribute(rule, rules) == name)
        tests = [part for rule in own for part in rules.walk(rule.condition)]
        attribute = rules.attribute_by_name[name]
        if attribute.required or attribute.usually or any(isinstance(test, IsMissing) for test in tests):
            continue
        condition: Condition = IsMissing(name)
        if categories and attribute.unlisted == "allowed" and all(map(_fails_on_unseen, tests)):
            condition = Or((condition, In(name, tuple(categories), negated=True)))
        yield Rule("", condition, conclusion, 0.0)


def _fails_on_unseen(test: Condition) -> bool:
    return (isinstance(test, In) and not test.negated) or (
        isinstance(test, Compare) and test.operator != "!="
    )


def special_codes(column: Column) -> list[float]:
    """The column's codes: a few negative integers below its amounts, or numbers like 999 far above them.

    A column with a declared direction has none, since that direction holds for all its values.
    """
    if column.attribute.kind != "number" or column.attribute.better:
        return []
    distinct, counts = np.unique(column.values[column.known()], return_counts=True)
    low, amounts, high = distinct[distinct < 0].tolist(), distinct[distinct >= 0].tolist(), list[float]()
    while amounts and amounts[-1].is_integer() and _HIGH_CODE.fullmatch(f"{amounts[-1]:.0f}"):
        high.insert(0, amounts.pop())
    if len(amounts) < _LEAST_AMOUNTS:
        return []
    is_apart = len(low) == 1 or (1 < len(low) <= _MOST_CODES and low[-1] < -1)
    low = low if is_apart and all(each.is_integer() for each in low) else []
    high = high if 0 < len(high) <= _MOST_CODES and amounts[-1] < _SHARE_OF_HIGH_CODE * high[0] else []
    return [code for code in (*low, *high) if counts[np.searchsorted(distinct, code)] >= _LEAST_CODE_ROWS]


def with_codes_apart(table: Table, codes: dict[str, list[float]]) -> Table:
    """The table with blanks in place of the codes and, after its columns, a flag for each code."""
    blanked = (
        replace(each, values=np.where(np.isin(each.values, codes[each.name]), np.nan, each.values))
        if codes[each.name]
        else each
        for each in table.columns
    )
    flags = (
        Column(Attribute(name, "number"), table[name].values == code)
        for name in codes
        for code in codes[name]
    )
    return Table((*blanked, *flags), table.row_count)


@dataclass(frozen=True, eq=False)
class TwoClassRows:
    """For each row: 1 if it has the class that gets the points, its weight, and its fixed log odds."""

    hits: Floats
    weights: Floats
    offsets: Floats

    def losses(self, logits: Floats) -> Floats:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        losses: Floats = self.weights * (softplus - self.hits * logits)
        return losses

    def derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        """The negative gradient and the second derivative of each row's loss, by its log odds."""
        chances = 0.5 + 0.5 * np.tanh(0.5 * logits)
        return self.weights * (self.hits - chances), self.weights * chances * (1 - chances)


@dataclass(frozen=True, eq=False)
class Regression:
    """The best `effects` for a `design` of shape (effects, rows), whose first line is the intercept's ones.

    `loss` and its second derivatives, the `curvature`, include the ridge.
    """

    design: Floats
    effects: Floats
    logits: Floats
    loss: float
    curvature: Floats


def regress(outcomes: TwoClassRows, design: Floats, start: Floats | None = None) -> Regression:
    ridges = np.full(len(design), RIDGE)
    ridges[0] = _INTERCEPT_RIDGE

    def measured(effects: Floats) -> tuple[Floats, Floats, float]:
        logits = effects @ design + outcomes.offsets
        ridge_loss = _LARGE_EFFECT**2 * ridges @ (np.hypot(1, effects / _LARGE_EFFECT) - 1)
        return effects, logits, float(outcomes.losses(logits).sum() + ridge_loss)

    effects, logits, loss = measured(np.zeros(len(design)) if start is None else start)
    for _ in range(_MOST_STEPS):
        residuals, hessians = outcomes.derivatives(logits)
        scaled = design * np.sqrt(hessians)
        ridge_weights = ridges / np.hypot(1, effects / _LARGE_EFFECT)
        curvature = scaled @ scaled.T + np.diag(ridge_weights)
        descent = design @ residuals - ridge_weights * effects
        step = np.linalg.solve(curvature, descent)
        if 0.5 * step @ descent < _CONVERGED:
            break
        while (trial := measured(effects + step))[2] > loss:
            step /= 2
        effects, logits, loss = trial
    return Regression(design, effects, logits, loss, curvature)


@dataclass(frozen=True, eq=False)
class QuadraticLoss:
    """A loss that is least at `centre`. `signs` has 1 for an effect of at least 0, and -1 for at most 0."""

    centre: Floats
    curvature: Floats
    signs: Floats

    def loss(self, effects: Floats) -> float:
        return float(0.5 * (effects - self.centre) @ self.curvature @ (effects - self.centre))

    def without_first(self) -> QuadraticLoss:
        """The loss of the other effects, if the first always takes its best value."""
        crossed = self.curvature[0, 1:]
        curvature = self.curvature[1:, 1:] - np.outer(crossed, crossed) / self.curvature[0, 0]
        return QuadraticLoss(self.centre[1:], curvature, self.signs[1:])


def whole_points(quadratic: QuadraticLoss, unit: float, most: Floats | float = np.inf) -> Floats:
    """The best points that were found, where a point is worth `unit` log odds.

    Each is rounded in turn while the rest make up for it. Then one or two at a time move while that helps.
    """
    lowest, highest = np.where(quadratic.signs > 0, 0, -most), np.where(quadratic.signs < 0, 0, most)
    centre, count = quadratic.centre / unit, len(quadratic.centre)
    points, factor = centre.copy(), np.linalg.cholesky(quadratic.curvature).T
    for index in reversed(range(count)):
        correction = factor[index, index + 1 :] @ (points - centre)[index + 1 :] / factor[index, index]
        points[index] = min(max(round(centre[index] - correction), lowest[index]), highest[index])

    moves = np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
    crossed = moves @ quadratic.curvature @ moves.T
    while True:
        alone = moves @ quadratic.curvature @ (points - centre) + 0.5 * np.diag(crossed)
        alone[((points + moves < lowest) | (points + moves > highest)).any(axis=1)] = np.inf
        together = alone[:, None] + alone + crossed
        np.fill_diagonal(together, np.inf)
        first, second = np.unravel_index(together.argmin(), together.shape)
        if together[first, second] > -1e-6:
            return points + 0.0
        points += moves[first] + moves[second]


def small_points(quadratic: QuadraticLoss, most: Floats) -> tuple[Floats, float]:
    """Small points, and the log odds that one is worth, chosen together. None is larger than its `most`."""
    is_limited = np.isfinite(most)
    sizes = np.abs(quadratic.centre[is_limited] if is_limited.any() else quadratic.centre)
    best, least = (np.zeros(len(most)), 1.0), np.inf
    for largest in np.linspace(1, MOST_POINTS + 1, _SCALES_TRIED) if sizes.any() else ():
        points = whole_points(quadratic, sizes.max() / largest, most)
        projection = points @ quadratic.curvature
        if projection @ quadratic.centre > 0:
            unit = float(projection @ quadratic.centre / (projection @ points))
            cost = quadratic.loss(unit * points) + _POINT_PRICE * np.abs(points).max()
            if cost < least:
                best, least = (points, unit), cost
    return best
