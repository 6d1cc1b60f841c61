"""Puts a scorecard of amounts together, with rules of its own for each segment of outsized amounts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.conditions import And, Condition, all_of
from kb.grammar.limits import MAX_POINTS
from kb.grammar.messages import KbError
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.amounts.learner import MOST_RULES, learned_rules
from kb.learners.methods.scorecard.amounts.prices import prices_after
from kb.learners.methods.scorecard.amounts.totals import level, sums_of
from kb.learners.methods.scorecard.rows import binned_for
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outsized import (
    CAP,
    Outsized,
    evidence,
    outsized_amounts,
    outsized_errors,
)
from kb.learners.search.bins import MISSING_BIN, Binned, BinSide, Conjunction
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, charges_of, search_depth
from kb.learners.writing.carrying import kept_scores

_DEPTH, _BEAM_WIDTH, _SMOOTHING = 3, 3, 1.0
"""The search for a segment."""
_NOTICEABLE = 0.25
"""A segment is looked for if a few errors weigh this share of all the others."""
_DEVIATIONS_PER_MAD = 1.4826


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


def _rules(examples: Examples, given: Floats, options: Options, monitor: Monitor) -> list[Rule]:
    """The `always` rule and the others, for rows that have `given` points. A limit of 0 allows no others."""
    if not (options.max_rules and options.max_conditions):
        return [Rule("", None, "", level(examples, given))]
    unexplained = examples.labels - given
    if segment := _segment(examples, outsized_amounts(unexplained), options):
        return _rules_apart(segment, examples, given, options, monitor)
    rules = learned_rules(replace(examples, labels=unexplained), options, monitor)
    sums = given + _sums(rules, examples)
    errors, weights = examples.labels - sums, row_weights(examples, balanced=False)
    segment = _segment(examples, outsized_errors(errors, unexplained, weights, _NOTICEABLE), options)
    if segment and _is_missed(segment.inside, errors, weights):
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


def _is_missed(inside: Array, errors: Floats, weights: Floats) -> bool:
    """Whether the mean error of these rows is far from that of the others, given the ordinary noise."""
    own, others = (np.average(errors[rows], weights=weights[rows]) for rows in (inside, ~inside))
    noise = _DEVIATIONS_PER_MAD * np.median(np.abs(errors - np.median(errors)))
    return bool(abs(own - others) > CAP * noise * np.sqrt(1 / inside.sum() + 1 / (~inside).sum()))


def _tests_of(condition: Condition | None) -> tuple[Condition, ...]:
    if condition is None:
        return ()
    return condition.parts if isinstance(condition, And) else (condition,)


def _sums(rules: list[Rule], examples: Examples) -> Floats:
    attributes = tuple(column.attribute for column in examples.table.columns)
    return sums_of(rules, RuleSet.of(examples.target, attributes=attributes), examples.table)


def _segment(examples: Examples, candidates: Iterable[Outsized], options: Options) -> _Segment | None:
    """The condition that best gathers the first set of rows for which one does better than luck."""
    for marked, sign in candidates:
        binned = binned_for(examples, options, neutral=False)
        columns, penalty = max(len(binned.views), 1), float(options.settings["penalty"])
        prices = prices_after((), examples.row_count, columns, 1.0, penalty)
        share = float(marked.mean())
        pairs = np.column_stack([marked - share, np.full(len(marked), share * (1 - share))])
        goal, sides = (
            Goal(True, prices.first, _SMOOTHING, luck=prices.luck),
            binned.sides_towards(sign > 0, examples.target),
        )
        search = ConjunctionSearch(binned, pairs, np.arange(len(marked)), goal, sides)
        depth = search_depth(options.max_conditions)
        worths = {
            tests: evidence(marked, binned.holds(tests)) - prices.of(*charges_of(binned, tests))
            for tests in map(search.sharpen, search.promising(min(depth, _DEPTH), _BEAM_WIDTH))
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
        if binned.has_gaps[each]
    )
    return tuple(dict.fromkeys((*tests, *known)))
