"""Learns a scorecard of amounts, whose points are in the units of the target.

A segment of outliers is learned apart from the other rows, and the results add up to the table's total.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples, Floats, Table
from kb.grammar.conditions import And, Condition, all_of
from kb.grammar.limits import MAX_POINTS
from kb.grammar.messages import KbError
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.additive.fitter import Fit
from kb.learners.additive.losses import SquaredError
from kb.learners.additive.quadratic import sum_products
from kb.learners.additive.regularisation import strict_prices
from kb.learners.additive.selection import by_importance
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.finishing import written_tests
from kb.learners.methods.scorecard.fitting import MOST_RULES, binned_for, fitted_scorecard, training_rows
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import (
    OUTLIER_DEVIATIONS,
    Outliers,
    count_varied,
    log_likelihood_ratio,
    outlying_amounts,
    outlying_errors,
)
from kb.learners.search.bins import MISSING_BIN, Binned, BinSide, Conjunction
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, complexity_of, search_depth
from kb.learners.writing.carrying import kept_scores
from kb.learners.writing.rounding import roundest

_SEGMENT_DEPTH, _SEGMENT_BEAM_WIDTH, _SEGMENT_SMOOTHING = 3, 3, 1.0
"""The search for a segment: a condition that gathers outliers, whose rows get rules of their own."""
_OUTLYING_SHARE = 0.25
"""A segment is looked for if a few errors weigh this share of all the others."""
_DEVIATIONS_PER_MAD = 1.4826

_POINT_ERRORS, _POINT_SHARE = 0.7, 0.05
"""Rounding may move points by so many standard errors, up to this share of them."""
TOTAL_SHARE, _STANDARD_ERRORS = 0.001, 0.3
"""Rounding may move the total by this share of it, and the mean by this many standard errors."""
_LEAST_NOISE = 1e-3
"""The errors are taken for at least this share of the amounts' spread, to round an exact fit too."""
_CLOSE_ENOUGH, _MOST_STEPS = 0.01, 1000


class _Segment(NamedTuple):
    """The rows `inside` a crisp condition. `sign` is 0, or that which directions demand of its points."""

    condition: Condition
    inside: Array
    sign: int


def sum_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    """The `score` stage for what the kept rules leave unexplained."""
    kept = kept_scores(options.given, examples)
    limited = replace(
        options,
        max_rules=options.max_rules or MOST_RULES,
        max_conditions=search_depth(options.max_conditions),
    )
    rules = _rules(examples, np.zeros(examples.row_count) if kept is None else kept[0], limited, monitor)
    if any(abs(rule.points or 0) > MAX_POINTS for rule in rules):
        raise KbError(
            "amounts-too-large",
            f"`{examples.target.name}` needs points above {MAX_POINTS:g}, which is the most that a rule can "
            "give. State it in a larger unit, such as millions.",
        )
    return Stage("score", tuple(rules))


def has_segment(examples: Examples, options: Options) -> bool:
    """Whether some condition gathers amounts that are on another scale than the rest."""
    return _segment(examples, outlying_amounts(examples.labels), options) is not None


def _rules(examples: Examples, given: Floats, options: Options, monitor: Monitor) -> list[Rule]:
    """The `always` rule and the others, for rows that have `given` points. A limit of 0 allows no others."""
    if not (options.max_rules and options.max_conditions):
        return [Rule("", None, "", level(examples, given))]
    unexplained = examples.labels - given
    if segment := _segment(examples, outlying_amounts(unexplained), options):
        return _rules_apart(segment, examples, given, options, monitor)
    rules = _learned_rules(replace(examples, labels=unexplained), options, monitor)
    sums = given + _sums(rules, examples)
    errors, weights = examples.labels - sums, row_weights(examples, balanced=False)
    segment = _segment(examples, outlying_errors(errors, unexplained, weights, _OUTLYING_SHARE), options)
    if segment and _is_biased(segment.inside, errors, weights):
        return _rules_apart(segment, examples, given, options, Monitor())
    return [Rule("", None, "", level(examples, sums)), *rules]


def _rules_apart(
    segment: _Segment, examples: Examples, given: Floats, options: Options, monitor: Monitor
) -> list[Rule]:
    """The rules of the rows outside the segment, and under its condition those for what they leave inside."""
    assert options.max_rules and options.max_conditions
    outside, inside = np.flatnonzero(~segment.inside), np.flatnonzero(segment.inside)
    leaving_one = replace(options, max_rules=options.max_rules - 1)
    always, *outer = _rules(examples.take(outside), given[outside], leaving_one, monitor)

    rows, tests = examples.take(inside), _tests_of(segment.condition)
    # Further rules could turn the step into the segment against a direction.
    spare_rules = 0 if segment.sign else options.max_rules - 1 - len(outer)
    within = replace(options, max_rules=spare_rules, max_conditions=options.max_conditions - len(tests))
    inner = (
        replace(rule, condition=all_of(*tests, *_tests_of(rule.condition)))
        for rule in _rules(rows, given[inside] + _sums([always, *outer], rows), within, Monitor())
        if rule.points and rule.points * segment.sign >= 0
    )
    return [always, *inner, *outer]


def _is_biased(inside: Array, errors: Floats, weights: Floats) -> bool:
    """Whether the mean error of these rows is far from that of the others, given the ordinary noise."""
    own, others = (np.average(errors[rows], weights=weights[rows]) for rows in (inside, ~inside))
    noise = _DEVIATIONS_PER_MAD * np.median(np.abs(errors - np.median(errors)))
    return bool(
        abs(own - others) > OUTLIER_DEVIATIONS * noise * np.sqrt(1 / inside.sum() + 1 / (~inside).sum())
    )


def _tests_of(condition: Condition | None) -> tuple[Condition, ...]:
    if condition is None:
        return ()
    return condition.parts if isinstance(condition, And) else (condition,)


def _sums(rules: list[Rule], examples: Examples) -> Floats:
    attributes = tuple(column.attribute for column in examples.table.columns)
    return sums_of(rules, RuleSet.of(examples.target, attributes=attributes), examples.table)


def _segment(examples: Examples, candidates: Iterable[Outliers], options: Options) -> _Segment | None:
    """The condition that best gathers the first set of rows for which one is significant."""
    for marked, sign in candidates:
        binned = binned_for(examples, options, neutral=False)
        prices = strict_prices(len(binned.views), float(options.settings["penalty"]))
        share = float(marked.mean())
        pairs = np.column_stack([marked - share, np.full(len(marked), share * (1 - share))])
        goal = Goal(True, prices.first, _SEGMENT_SMOOTHING, multiplicity=prices.multiplicity)
        sides = binned.sides_towards(sign > 0, examples.target)
        search = ConjunctionSearch(binned, pairs, np.arange(len(marked)), goal, sides)
        depth = search_depth(options.max_conditions)
        worths = {
            tests: log_likelihood_ratio(marked, binned.holds(tests))
            - prices.of(*complexity_of(binned, tests))
            for tests in map(
                search.sharpen, search.promising(min(depth, _SEGMENT_DEPTH), _SEGMENT_BEAM_WIDTH)
            )
            if len(_without_blanks(tests, binned)) <= depth
        }
        if max(worths.values(), default=0) > 0:
            tests = _without_blanks(max(worths, key=worths.__getitem__), binned)
            is_directed = any(binned.columns[test.column].attribute.better for test in tests)
            return _Segment(binned.condition(tests), binned.holds(tests), sign if is_directed else 0)
    return None


def _without_blanks(tests: Conjunction, binned: Binned) -> Conjunction:
    """The tests, with `is not missing` for a column with blanks, which would else get part of the points."""
    columns = dict.fromkeys(
        test.column for test in tests if test.side not in (BinSide.MISSING, BinSide.KNOWN)
    )
    known = (
        binned.test(each, int(BinSide.KNOWN), (1 << MISSING_BIN) - 1)
        for each in columns
        if binned.has_missing[each]
    )
    return tuple(dict.fromkeys((*tests, *known)))


def _learned_rules(examples: Examples, options: Options, monitor: Monitor) -> list[Rule]:
    """The rules for these amounts, without the `always` rule."""
    examples, weights = training_rows(examples, options, monitor)
    if count_varied(examples.labels) < 2:
        return []
    loss = SquaredError(examples, weights, None)
    terms = ScorecardTerms(examples, binned_for(examples, options), options.crisp)
    rules = (
        Rule("", condition, "", roundest(loss.scale * points, loss.scale * reach))
        for condition, points, reach in terms_to_round(fitted_scorecard(loss, terms, options, monitor), terms)
    )
    return [rule for rule in rules if rule.points]


def terms_to_round(fit: Fit, terms: ScorecardTerms) -> Iterator[tuple[Condition, float, float]]:
    """Each term's condition and points, and how far rounding may move those. The most important is first."""
    for term in by_importance(fit):
        curvature = sum_products([term], 0, fit.derivatives(term.outputs)).curvatures.item()
        reach = min(_POINT_SHARE * abs(term.points), _POINT_ERRORS / math.sqrt(max(curvature, 1e-12)))
        yield terms.binned.condition(written_tests(term)), term.points, reach


def sums_of(rules: Sequence[Rule], context: RuleSet, table: Table) -> Floats:
    return results_of(Stage("score", (Rule("", None, "", 0.0), *rules)), context, table)


def results_of(stage: Stage, context: RuleSet, table: Table) -> Floats:
    """Each row's result from this stage, whatever the target's range. `context` has the declarations."""
    assert context.target
    unbounded = replace(context.target, lowest=None, highest=None)
    results: Floats = Engine(context.revised(target=unbounded, stages=(stage,), otherwise=None)).decide(table)
    return results


def level(examples: Examples, sums: Floats, degrees: Floats | float = 1.0) -> float:
    """The round points that, added to `sums` by these degrees, make the results add up to the amounts.

    Results are kept in the target's range, so a row that is raised to its lowest must be paid for by others.
    """
    target, amounts, weights = examples.target, examples.labels, examples.weights
    lowest = -math.inf if target.lowest is None else target.lowest
    highest = math.inf if target.highest is None else target.highest

    def mean(values: Floats | float) -> float:
        return float(np.average(np.broadcast_to(values, len(sums)), weights=weights))

    unit = float(np.abs(amounts).max()) or 1.0  # In this unit no square can overflow.
    slope, wanted = mean(degrees), mean(amounts)
    points = mean(amounts - sums) / slope
    errors = (amounts - sums - points * degrees) / unit
    noise = unit * max(math.sqrt(mean(errors**2)), _LEAST_NOISE * float((amounts / unit).std()))
    reach = min(TOTAL_SHARE * mean(np.abs(amounts)), _STANDARD_ERRORS * noise / math.sqrt(len(sums)))
    for _ in range(_MOST_STEPS if lowest <= wanted <= highest else 0):
        lacking = wanted - mean((sums + points * degrees).clip(lowest, highest))
        if abs(lacking) <= _CLOSE_ENOUGH * reach:
            break
        points += lacking / slope
    return float(f"{roundest(points, reach / abs(slope)):.15g}") + 0.0
