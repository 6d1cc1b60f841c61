"""Fits the points and confidences of existing rules again. Conditions and `keep` rules stay as they are."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pack_mask
from kb.engine.engine import UNDECIDED, Engine, evaluate
from kb.engine.outcomes import kind_of
from kb.engine.table import Array, Examples, Floats
from kb.grammar.conditions import Compare, Condition
from kb.grammar.expressions import Constant
from kb.grammar.graph.stages import STOPPED
from kb.grammar.lowering import Lowering, is_crisp
from kb.grammar.messages import KbError
from kb.grammar.model import DECIMALS, Attribute, Otherwise, Rule, RuleSet, Stage
from kb.learners import linked
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors, loss_for
from kb.learners.additive.losses import Loss, SquaredError, TweedieLoss
from kb.learners.additive.regularisation import strict_prices
from kb.learners.additive.selection import always_rules
from kb.learners.additive.terms import ScoreTerm, padded_float32
from kb.learners.method import Monitor
from kb.learners.methods.card.points import refit_card
from kb.learners.methods.scorecard.amounts import level, sums_of
from kb.learners.methods.scorecard.factors import at_risk, base_rate, factor_rule, products
from kb.learners.rows.costs import require_classes, row_weights, saying_if_balanced
from kb.learners.rows.directions import check_directions, monotone_sign
from kb.learners.rows.outliers import (
    Outliers,
    log_likelihood_ratio,
    outlying_amounts,
    outlying_errors,
)
from kb.learners.rows.sampling import sampled_if_long
from kb.learners.writing.carrying import points_of, rows_that_count, unused_labels
from kb.learners.writing.confidence import estimated_confidence, risk_reason, with_measured_confidences
from kb.learners.writing.declarations import with_ceiling, without_ceiling
from kb.learners.writing.typical import note_blanks_that_count, with_neutral_blanks

_EVALUATIONS = 300
"""Far more than a learner spends on a fit, since this is the only one that must converge."""
_MOST_ROWS, _MOST_CELLS = 200_000, 20_000_000
"""Points are fitted to a sample past so many rows, or rows × (classes + rules with degrees)."""
_REWEIGHTINGS = 6
"""How often the rows are weighed again by their residuals. Outliers count for less each time."""
_EVALUATIONS_PER_REWEIGHTING = 100
_DIGITS = 3
"""Points are rounded to this many digits of the amounts' spread."""

_Shares = tuple[tuple[str, int], ...]
"""The labels of the rules that get a term's points, each with a sign."""


def refit_rules(
    rules: RuleSet, examples: Examples, balanced: bool = False, monitor: Monitor = Monitor()
) -> RuleSet:
    """The rules with each stage fitted on the rows that reach it. A stage that none reach is left alone.

    An attribute of a `score` stage that has no typical values gets those of these rows. Only the main
    decision is fitted, and the result has only those others that it uses.
    """
    if not examples.row_count:
        raise KbError("no-rows", "there are no rows to fit the rules on")
    require_classes(examples.target, balanced=balanced)
    rules = without_ceiling(rules)
    examples = examples.under(rules.target) if rules.classes else replace(examples, target=rules.main.target)
    rules = replace(rules, attributes=tuple(_as_read(each, examples) for each in rules.attributes))
    fresh, used = unused_labels({rule.label for rule in rules.all_rules}), rules.only().used_attributes
    directed = (each for each in used if each.better)
    check_directions(
        [each for each in directed if not linked.directs_another(each, rules, examples.target)],
        examples.target,
    )
    examples = rows_that_count(RuleSet(attributes=used), examples, monitor)
    rules = with_neutral_blanks(rules, examples)
    note_blanks_that_count(rules, monitor)
    rules = rules.only()
    examples = every_row = replace(examples, weights=row_weights(examples, balanced))
    share_of, stages = _class_shares(examples), []
    for stage in rules.stages:
        alone = rules.revised(stages=(stage,), otherwise=None)
        if rules.others and examples.row_count:
            # A row for which a linked decision gave nothing gets no result here, and goes no further.
            examples = examples.take(np.flatnonzero(Engine(alone).infer(examples.table).stage != STOPPED))
        if examples.row_count:
            if stage.odds:
                stage = refit_card(alone, examples, fresh)
            elif stage.traits.concludes == "points":
                stage = _REFIT_BY_LOSS[kind_of(examples.target).loss](alone, examples, fresh, monitor)
            elif stage.traits.concludes == "factor":
                stage = _refit_factors(alone, examples, fresh, monitor)
            elif stage.traits.uses_confidence and rules.classes:
                stage = _refit_confidences(alone, examples, share_of)
            decided = Engine(alone.revised(stages=(stage,))).infer(examples.table).classes
            examples = examples.take(np.flatnonzero(decided == UNDECIDED))
        stages.append(stage)
    otherwise = rules.otherwise
    if isinstance(otherwise, Otherwise) and any(stage.choices for stage in stages):
        # A row that met no `choose` line has a chance of its own, which one confidence for all would hide.
        otherwise = replace(otherwise, confidence=None)
    elif isinstance(otherwise, Otherwise) and examples.row_count and rules.classes:
        right = examples.labels == rules.classes.index(otherwise.conclusion)
        confidence = _confidence(examples, slice(None), right, share_of[otherwise.conclusion])
        otherwise = replace(otherwise, confidence=confidence)
    rules = with_ceiling(rules.revised(stages=tuple(stages), otherwise=otherwise), every_row)
    return saying_if_balanced(with_measured_confidences(rules, every_row, balanced), balanced)


def _as_read(attribute: Attribute, examples: Examples) -> Attribute:
    """The attribute with the `in %` or the unit that its cells had, since its rules now assume so."""
    if attribute.name not in examples.table:
        return attribute
    read = examples.table[attribute.name].attribute
    return replace(attribute, percent=attribute.percent or read.percent, unit=attribute.unit or read.unit)


def _class_shares(examples: Examples) -> dict[str, float]:
    if not examples.target.classes:
        return {}
    shares = np.bincount(examples.labels, examples.weights, examples.class_count) / examples.row_count
    return dict(zip(examples.target.classes, shares.tolist(), strict=True))


def _refit_confidences(alone: RuleSet, examples: Examples, share_of: dict[str, float]) -> Stage:
    """The only stage of `alone`, with confidences from the rows that each rule decides, or else covers."""
    stage, lower, labels = alone.stages[0], Lowering(alone), examples.labels
    deciding = Engine(alone).infer(examples.table).rule if stage.traits.one_rule_decides else None

    def refitted(number: int, rule: Rule) -> Rule:
        if deciding is None:
            rows = evaluate(alone, [lower(rule.condition)], examples.table).holds[0]
        else:
            rows = deciding == number
        if rule.keep or not rows.any():
            return rule
        own = alone.classes.index(rule.conclusion)
        right = ((labels >= own) | (rule.bound == "at most")) & ((labels <= own) | (rule.bound == "at least"))
        new = replace(rule, confidence=_confidence(examples, rows, right, share_of[rule.conclusion]))
        states_risk = rule.because and rule.because == risk_reason(rule, alone.classes)
        return replace(new, because=risk_reason(new, alone.classes)) if states_risk else new

    return replace(stage, rules=tuple(refitted(*each) for each in enumerate(stage.rules)))


def _confidence(examples: Examples, rows: Array | slice, right: Array, share: float) -> float:
    assert examples.weights is not None
    weights = examples.weights[rows]
    return estimated_confidence(float(weights[right[rows]].sum()), float(weights.sum()), share)


def _refit_class_points(alone: RuleSet, examples: Examples, fresh: Iterator[str], monitor: Monitor) -> Stage:
    """The only stage of `alone`, with new points. New `always` rules take their labels from `fresh`."""
    stage = alone.stages[0]
    free = [rule for rule in stage.rules if not rule.keep]
    examples, weights, offsets, terms = _problem(alone, examples, monitor)
    fit = _fit_classes(loss_for(examples, weights, offsets), terms)
    decimals = 1 if all(round(rule.points or 0, 1) == rule.points for rule in free) else 2
    intercepts = {rule.conclusion: rule for rule in always_rules(fit, alone.classes, decimals)}
    points = _by_label(free, terms, [term.points for term in fit.terms])
    for rule in free:
        if rule.condition is None and rule.conclusion in intercepts:
            points[rule.label] = intercepts.pop(rule.conclusion).points or 0.0
    refitted = (
        rule if rule.keep else replace(rule, points=round(points[rule.label], decimals) + 0.0)
        for rule in stage.rules
    )
    added = (replace(rule, label=next(fresh)) for rule in intercepts.values())
    return replace(stage, rules=(*refitted, *added))


def _by_label(free: Sequence[Rule], terms: list[ScoreTerm], fitted: list[float]) -> dict[str, float]:
    """Each rule's share of the terms' fitted points."""
    points = dict.fromkeys((rule.label for rule in free), 0.0)
    for term, each in zip(terms, fitted, strict=True):
        for label, sign in term.rule:
            points[label] += sign * each
    return points


def _problem(
    alone: RuleSet, examples: Examples, monitor: Monitor
) -> tuple[Examples, Floats, Floats | None, list[ScoreTerm]]:
    """The rows to fit, their weights, the kept rules' points, and terms whose `rule` is their `_Shares`."""
    lower, kept = Lowering(alone), [rule for rule in alone.rules if rule.keep]
    sharing: dict[Condition, list[Rule]] = defaultdict(list)
    for rule in alone.rules:
        if rule.condition is not None and not rule.keep:
            sharing[rule.condition].append(rule)
    graded = sum(not is_crisp(lower(condition)) for condition in sharing)
    most_rows = min(_MOST_CELLS // ((examples.class_count or 1) + graded), _MOST_ROWS)
    weights = row_weights(examples, balanced=False)
    examples, weights = sampled_if_long(examples, weights, most_rows, 0, monitor, "Fitted the points to")
    terms: list[ScoreTerm] = []
    for condition, rules in sharing.items():
        test = lower(condition)
        degrees = evaluate(alone, [test], examples.table).degrees[0]
        towards = monotone_sign(rules[0], alone)
        if alone.classes:
            moves = list(_free_moves(rules, alone.classes, towards))
        else:
            moves = [(range(1), ((rules[0].label, 1),))]
        sign = abs(towards) if alone.classes else towards
        gate, factors = pack_mask(degrees > 0), None if is_crisp(test) else padded_float32(degrees)
        terms += (
            ScoreTerm(outputs, gate, rule=shares, sign=sign, factors=factors) for outputs, shares in moves
        )
    return examples, weights, points_of(alone, kept, examples) if kept else None, terms


def _fit_classes(loss: Loss, terms: list[ScoreTerm]) -> Fit:
    start = AdditiveProblem(loss, Priors()).start()
    null_loss, draft = max(start.loss, 1e-9), start.change(terms)
    problem = AdditiveProblem(loss, Priors(points=loss.ridge(min(draft.loss / null_loss, 1.0))))
    intercepts, terms = draft.intercepts, draft.terms
    del start, draft  # Their scores are as large as those of the next fit.
    return problem.fit(intercepts, terms, _EVALUATIONS)


def _free_moves(rules: list[Rule], classes: tuple[str, ...], towards: int) -> Iterator[tuple[range, _Shares]]:
    """The ways in which the points of rules with one condition may change, each as the classes that gain.

    If the condition leans `towards` the later classes (1) or the earlier ones (-1), points may only step up
    in that direction, so that a better value never gives a worse class.
    """
    label_of = {classes.index(rule.conclusion): rule.label for rule in reversed(rules)}
    if not towards:
        yield from ((range(own, own + 1), ((label, 1),)) for own, label in label_of.items())
        return
    for boundary in range(1, len(classes)):
        losing, gaining = (range(boundary), range(boundary, len(classes)))[::towards]
        for written, sign in ((gaining, 1), (losing, -1)):
            if all(own in label_of for own in written):
                yield gaining, tuple((label_of[own], sign) for own in written)
                break


def _refit_amounts(alone: RuleSet, examples: Examples, fresh: Iterator[str], monitor: Monitor) -> Stage:
    """As `_refit_class_points`, so that the results add up to the table's total.

    The first `always` rule that is not kept sets the level.
    """
    rules = alone.rules
    if all(rule.condition or rule.keep for rule in rules):
        rules += (Rule(next(fresh), None, ""),)
    kept = [rule for rule in rules if rule.keep]
    free = [rule for rule in rules if rule.condition and not rule.keep]
    base, fitted = _AmountsRefit(alone, monitor).fitted(free, kept, examples)
    points = {rule.label: rule.points for rule in (*kept, *fitted)}
    points[next(rule.label for rule in rules if rule.label not in points)] = base
    return replace(
        alone.stages[0], rules=tuple(replace(rule, points=points.get(rule.label, 0.0)) for rule in rules)
    )


def _refit_factors(alone: RuleSet, examples: Examples, fresh: Iterator[str], monitor: Monitor) -> Stage:
    """As `_refit_amounts`. Factors that are formulas stay as they are, as kept ones do."""
    if examples.labels.min() < 0:
        fault = f"`{examples.target.name}` has negative amounts in these rows, which no product can give"
        raise KbError("cannot-combine", fault)
    rules = alone.rules
    if all(rule.condition or rule.keep or rule.factor is None for rule in rules):
        rules = (factor_rule(None, 1.0, next(fresh)), *rules)
    fixed = [rule for rule in rules if rule.keep or rule.factor is None]
    free = [rule for rule in rules if rule.condition and rule not in fixed]
    examples = at_risk(examples, products(fixed, alone, examples), monitor)
    rows, weights, _, terms = _problem(
        alone.revised(stages=(Stage("product", tuple(free)),)), examples, monitor
    )
    logarithms = [0.0] * len(terms)
    if rows.labels.any():
        logarithms = _fit_factors(TweedieLoss(rows, weights, products(fixed, alone, rows)), terms)
    factors = {
        label: float(f"{math.exp(each):.{_DIGITS}g}")
        for label, each in _by_label(free, terms, logarithms).items()
    }

    def refitted(rule: Rule) -> Rule:
        return rule if rule in fixed else replace(rule, amount=Constant(factors.get(rule.label, 1.0)))

    base = next(rule.label for rule in rules if rule.condition is None and rule not in fixed)
    factors[base] = base_rate(examples, products(list(map(refitted, rules)), alone, examples), fixed)
    return replace(alone.stages[0], rules=tuple(map(refitted, rules)))


def _fit_factors(loss: TweedieLoss, terms: Sequence[ScoreTerm]) -> list[float]:
    fit = AdditiveProblem(loss, Priors(intercept=0.0)).start().change(terms)
    for _ in range(2):
        problem = AdditiveProblem(loss.calibrated(fit.scores, 0, robust=False), fit.problem.priors)
        fit = problem.fit(fit.intercepts, fit.terms, _EVALUATIONS)
    return [term.points for term in fit.terms]


class _SegmentRule(NamedTuple):
    """The rows `inside` a segment are those where the rule's degree is not `usual`, which is 0 or 1."""

    rule: Rule
    inside: Array
    usual: float


class _AmountsRefit:
    """Refits the only stage of `alone`. A segment of outliers is fitted apart, as in learning."""

    def __init__(self, alone: RuleSet, monitor: Monitor) -> None:
        self._alone, self._monitor = alone, monitor

    def fitted(
        self, free: Sequence[Rule], fixed: Sequence[Rule], examples: Examples
    ) -> tuple[float, list[Rule]]:
        """The points of an `always` rule, and the `free` rules with new points, around the `fixed` ones."""
        given = self._sums(fixed, examples)
        unexplained = examples.labels - given
        if segment := self._segment(free, examples, outlying_amounts(unexplained)):
            return self._fitted_apart(segment, free, fixed, examples)
        rules = self._fitted_together(free, replace(examples, labels=unexplained))
        sums = given + self._sums(rules, examples)
        missed = outlying_errors(examples.labels - sums, unexplained, row_weights(examples, balanced=False))
        if segment := self._segment(free, examples, missed):
            return self._fitted_apart(segment, free, fixed, examples)
        return level(examples, sums), rules

    def _fitted_together(self, free: Sequence[Rule], examples: Examples) -> list[Rule]:
        part = self._alone.revised(stages=(replace(self._alone.stages[0], rules=tuple(free)),))
        examples, weights, _, terms = _problem(part, examples, self._monitor)
        fitted, decimals = _fit_amounts(examples, weights, terms)
        points = _by_label(free, terms, fitted)
        return [replace(rule, points=round(points[rule.label], decimals) + 0.0) for rule in free]

    def _fitted_apart(
        self, segment: _SegmentRule, free: Sequence[Rule], fixed: Sequence[Rule], examples: Examples
    ) -> tuple[float, list[Rule]]:
        """Fits the rules that vary outside the segment to those rows, and the others to the rows inside."""
        outside, inside = (examples.take(np.flatnonzero(each)) for each in (~segment.inside, segment.inside))
        degrees = ((rule, self._degrees(rule, outside)) for rule in free)
        constant = {rule: float(each[0]) for rule, each in degrees if each.min() == each.max()}
        base, outer = self.fitted([rule for rule in free if rule not in constant], fixed, outside)
        _, inner = self.fitted(list(constant), [*fixed, *outer], inside)
        others = [rule for rule in inner if rule.label != segment.rule.label]
        usual = {rule.label: degree for rule, degree in constant.items()}
        base -= sum(usual[rule.label] * (rule.points or 0) for rule in others)
        sums = base + self._sums([*fixed, *outer, *others], inside)
        points = level(inside, sums, self._degrees(segment.rule, inside) - segment.usual)
        if points * monotone_sign(segment.rule, self._alone) < 0:
            points = 0.0
        base = float(f"{base - segment.usual * points:.15g}")
        return base, [*outer, *others, replace(segment.rule, points=points)]

    def _segment(
        self, free: Sequence[Rule], examples: Examples, candidates: Iterable[Outliers]
    ) -> _SegmentRule | None:
        """The rule that best gathers the first set of rows for which one does better than chance."""
        for marked, sign in candidates:
            price = strict_prices(len(free), 1.0).first
            gains = (
                (log_likelihood_ratio(marked, each.inside), each)
                for each in self._sides(free, examples, sign)
            )
            if paying := [pair for pair in gains if pair[0] > price]:
                # The foot of a ramp may leave a few of a segment's rows outside.
                return max(paying, key=lambda pair: (not self._has_ramp(pair[1].rule), pair[0]))[1]
        return None

    def _sides(self, free: Sequence[Rule], examples: Examples, sign: int) -> Iterator[_SegmentRule]:
        """The rows where each rule holds, and where it fails, if directions let them move by this sign."""
        for rule in free:
            degrees, towards = self._degrees(rule, examples), monotone_sign(rule, self._alone)
            for usual, move in ((0.0, sign), (1.0, -sign)):
                if move * towards >= 0:
                    yield _SegmentRule(rule, degrees != usual, usual)

    def _has_ramp(self, rule: Rule) -> bool:
        return any(
            isinstance(test, Compare) and test.fully is not None for test in self._alone.walk(rule.condition)
        )

    def _degrees(self, rule: Rule, examples: Examples) -> Floats:
        return self._sums([replace(rule, points=1.0)], examples)

    def _sums(self, rules: Sequence[Rule], examples: Examples) -> Floats:
        return sums_of(rules, self._alone, examples.table)


def _fit_amounts(examples: Examples, weights: Floats, terms: Sequence[ScoreTerm]) -> tuple[list[float], int]:
    """Each term's points in the target's units, and the decimals to round them to."""
    if examples.labels.min() == examples.labels.max():
        return [0.0] * len(terms), DECIMALS
    loss = SquaredError(examples, weights, None)
    priors = Priors(points=Priors().points / loss.spread, intercept=0.0)
    # All rows count at first, so that a rule for a few large amounts fits them before they seem outliers.
    fit = AdditiveProblem(loss.reweighted(1.0, loss.spread), priors).start()
    fit = fit.change(terms, evaluations=_EVALUATIONS_PER_REWEIGHTING)
    for left in reversed(range(_REWEIGHTINGS + 1)):
        problem = AdditiveProblem(loss.calibrated(fit.scores, 0, robust=left > 0), priors)
        fit = problem.fit(fit.intercepts, fit.terms, _EVALUATIONS_PER_REWEIGHTING)
    decimals = _DIGITS - 1 - math.floor(math.log10(loss.scale))
    return [loss.scale * term.points for term in fit.terms], decimals


_REFIT_BY_LOSS = {"log_loss": _refit_class_points, "squared_error": _refit_amounts}
