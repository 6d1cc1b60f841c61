"""Learns a scorecard of amounts, whose points are in the units of the target.

Each round offers many terms, selects among them and tunes the ramps. The result is then rounded. A segment of
outliers is learned apart from the other rows.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.conditions import And, Condition, all_of
from kb.grammar.limits import MAX_POINTS
from kb.grammar.messages import KbError
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.additive.fitter import AdditiveProblem, Fit
from kb.learners.additive.quadratic import Stepwise, sum_products
from kb.learners.additive.terms import ScoreTerm
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amount_fitting import Amounts, level, prices_after, sums_of
from kb.learners.methods.scorecard.amount_terms import AmountTerms, Candidates
from kb.learners.methods.scorecard.finishing import rounded_term, written_tests
from kb.learners.methods.scorecard.proposer import binned_for, training_rows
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

_MOST_ROUNDS, _USUAL_ROUNDS, _LATE_GAIN = 20, 9, 0.03
"""Past the usual rounds, growth goes on only while a round saves this share of the squared error."""
_MAIN_ROUNDS = 2
"""The first rounds offer only single tests, since a greedy conjunction often stands in for two of those."""
_SHARE_OF_LEAD = 0.04
"""A round adds only terms that gain this share of what its best does. Lower is faster, but greedier."""
_CONVERGED = 1.0
"""Growth ends with a round that gains less than the price of this many rules."""
_TUNING_PASSES = 10
"""The passes over the rows in which the ramps are tuned after each selection."""
_MOST_RULES = 300

_SHRINKAGE = 0.5
"""A rule that barely pays its price has its curvature raised by this share, to offset selection bias."""
_SHRINKAGE_EXPONENT = 0.25
"""Shrinkage falls with this power of the unexplained share."""
_END_ERRORS = 3.0
"""Rounding may move a ramp's ends by this share of its length, over its points in standard errors."""
_POINT_ERRORS, _POINT_SHARE = 0.7, 0.05
"""Rounding may move points by so many standard errors, up to this share of them."""
_MOST_MEAN_DEGREE = 0.75
"""A lone threshold is written with `>`, unless the mean row would then get this share of its points."""


class _Segment(NamedTuple):
    """The rows `inside` a crisp condition. `sign` is 0, or that which directions demand of its points."""

    condition: Condition
    inside: Array
    sign: int


def amount_stage(examples: Examples, options: Options, monitor: Monitor) -> Stage:
    """The `score` stage for what the kept rules leave unexplained."""
    kept = kept_scores(options.given, examples)
    limited = replace(
        options,
        max_rules=options.max_rules or _MOST_RULES,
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
        columns, penalty = max(len(binned.views), 1), float(options.settings["penalty"])
        prices = prices_after((), examples.row_count, columns, 1.0, penalty)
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
    amounts = Amounts(examples, weights)
    terms = AmountTerms(binned_for(examples, options), examples.target, options, amounts.spread)
    return _written_rules(_grown(amounts, terms, options, monitor), amounts, terms)


def _grown(amounts: Amounts, terms: AmountTerms, options: Options, monitor: Monitor) -> Fit:
    """The model before rounding. Each round measures the noise again, and sets the prices by it."""
    fit, candidates, depth = amounts.start(), Candidates(terms), 1
    rows, columns = len(amounts.weights), max(len(terms.binned.views), 1)
    most_rules, penalty = options.max_rules or _MOST_RULES, float(options.settings["penalty"])
    for done in range(1, _MOST_ROUNDS + 1):
        monitor.progress("Finding rules", len(fit.terms))
        noise = amounts.noise(fit)
        variance = noise.variance * rows / max(rows - 1 - sum(len(term.rule) for term in fit.terms), 1)
        terms.prices = prices_after(fit.terms, amounts.effective_rows, columns, variance, penalty)
        problem = amounts.problem(noise.robust_weights() / variance)
        before = problem.fit(
            fit.intercepts, [terms.rebuilt(term, term.rule, term.ramps) for term in fit.terms], 0
        )
        offered = candidates.offer(before, noise.capped, amounts.weights / variance, depth)
        fit = _selected(before, [], offered, most_rules)
        is_first = bool(fit.terms) and not before.terms
        has_converged = fit.objective > before.objective - _CONVERGED * terms.prices.first and not is_first
        is_slow = done >= _USUAL_ROUNDS and before.objective - fit.objective < _LATE_GAIN * before.loss
        if (has_converged or is_slow) and depth == terms.depth:
            break
        if has_converged or done >= _MAIN_ROUNDS:
            depth = terms.depth
    # Two conjunctions can stand in for two main effects, which only a start from all four would show.
    simpler = candidates.distinct(fit, candidates.simpler(fit))
    trials = [_selected(fit, [], simpler, most_rules), _selected(fit, simpler, [], most_rules)]
    best = min(
        (each for each in trials if len(each.terms) <= most_rules), key=lambda each: round(each.objective, 2)
    )
    return best.change(evaluations=_TUNING_PASSES)


def _selected(fit: Fit, enter: Sequence[ScoreTerm], offered: Sequence[ScoreTerm], most_rules: int) -> Fit:
    """The terms that stepwise selection reaches from those of `fit` and those that `enter`, tuned."""
    stepwise = Stepwise(fit, enter, offered)
    stepwise.select(most_rules, _SHARE_OF_LEAD)
    intercept, *chosen = stepwise.terms()
    return fit.problem.fit([intercept], chosen, _TUNING_PASSES)


def _written_rules(fit: Fit, amounts: Amounts, terms: AmountTerms) -> list[Rule]:
    """The rules that have conditions, from the most important down.

    The points are fitted again, so that a long tail that counted for little while the rules were chosen gets
    its share of them.
    """
    noise = amounts.noise(fit)
    problem = amounts.problem(noise.outlier_weights() / noise.variance)
    strength = _SHRINKAGE * min(noise.variance, 1.0) ** _SHRINKAGE_EXPONENT
    distinct: dict[frozenset[object], ScoreTerm] = {}
    whole = float(problem.loss.weights.sum(dtype=np.float64))
    for term, (total, squares) in zip(fit.terms, _degree_sums(problem, fit.terms), strict=True):
        errors = abs(term.points) * math.sqrt(squares)
        plain = _easier_to_read(
            rounded_term(term, terms, _END_ERRORS / max(errors, 1.0)), abs(total) / whole, terms
        )
        ridge = term.ridge + strength * term.cost / max(term.points**2, 1e-12)
        distinct.setdefault(frozenset(written_tests(plain)), replace(plain, ridge=ridge))
    stepwise = Stepwise(problem.fit(fit.intercepts, list(distinct.values()), 0))
    _, *fitted = stepwise.terms()

    sums = _degree_sums(problem, fitted)
    rules = []
    for place in np.argsort(-stepwise.importances()[1:].astype(np.float32), kind="stable").tolist():
        term, (_, squares) = fitted[place], sums[place]
        exact, error = amounts.scale * term.points, amounts.scale / math.sqrt(max(squares, 1e-12))
        points = roundest(exact, min(_POINT_SHARE * abs(exact), _POINT_ERRORS * error))
        if points:
            sign = min(terms.monotone_signs(term.rule), default=1)
            rules.append(Rule("", terms.binned.condition(written_tests(term)), "", sign * points))
    return rules


def _degree_sums(problem: AdditiveProblem, terms: list[ScoreTerm]) -> list[tuple[float, float]]:
    """For each term, the weighted sums of its degrees and of their squares."""
    if not terms:
        return []
    _, totals, squares, _ = sum_products(terms, 0, np.array([problem.loss.weights] * 2))
    return list(zip(totals.tolist(), squares.tolist(), strict=True))


def _easier_to_read(term: ScoreTerm, share: float, terms: AmountTerms) -> ScoreTerm:
    """A term of one test, or its opposite if that reads better: it rises, or names the exception.

    `share` is the term's mean degree.
    """
    opposite = terms.opposite(term.rule[0]) if len(term.rule) == 1 else None
    if not opposite:
        return term
    most = {BinSide.ABOVE: _MOST_MEAN_DEGREE, BinSide.BELOW: 1 - _MOST_MEAN_DEGREE, BinSide.AMONG: 0.5}[
        BinSide(term.rule[0].side)
    ]
    other = terms.rebuilt(term, (opposite,), tuple(ramp._replace(unit=-ramp.unit) for ramp in term.ramps))
    return other if round(share, 4) > most and terms.is_supported(written_tests(other)) else term
