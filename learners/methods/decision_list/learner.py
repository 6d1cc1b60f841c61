"""Learns a decision list that minimises weighted errors plus a penalty for each condition."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import aligned_zeros, padded_length
from kb.engine.jit import kernel
from kb.engine.lanes import LANES, fill, load, total, where_stored
from kb.engine.table import Array, Examples, Floats
from kb.grammar.model import Otherwise, Rule, RuleSet, Scale, Stage, Target
from kb.learners.additive.regularisation import price_for_size
from kb.learners.method import Monitor, Options, ThresholdGoal
from kb.learners.methods.decision_list.alerts import find_alerts
from kb.learners.methods.decision_list.tiers import TierBuilder, Tiers
from kb.learners.rows.costs import row_weights
from kb.learners.rows.sampling import without_copies
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import (
    BEAM_WIDTH,
    SMOOTHING,
    ConjunctionSearch,
    Goal,
    RuleLimits,
    condition_count,
    cover,
    search_depth,
    without,
)
from kb.learners.writing.confidence import estimated_confidence, risk_reason, rounded_confidence

_ENOUGH_SKILL = 0.4
"""A list whose skill score, the share of log loss saved, is this high is kept. Tiers would lose accuracy."""
_RARE_SHARE, _ENOUGH_SKILL_IF_RARE = 0.2, 0.7
"""More is asked where one of two classes has under this share, since ranking its risk is then the task."""
_SHORT_TABLE = 500
"""Less is asked in proportion of fewer rows, where the price of conditions hides more of a list's skill."""
_MOST_CLASSES = 8
"""A tier states the chance of one class, which says too little of more classes than this."""

_REVISIONS = 3
"""The most passes down a draft. They end sooner once one gains nothing."""
_MONOTONE_TOLERANCE = 0.1
"""Under declared directions, the share of a rule's rows that may belong to worse classes."""
_ERROR_WEIGHTS = (1.0, 2.0)
"""One draft weighs a rule's errors by each of these, since greedy rules can be too wide or too narrow."""
_BLOCKING_COST = 0.5
"""In a revision, the cost of taking a row that is wrong either way, which a later rule might put right."""
_PENALTY_FACTOR, _PENALTY_PER_ERROR = 0.75, 24
"""Scale the penalty by the drafts' error rate: the more rows stay wrong, the more a test gains by chance."""


class _Line(NamedTuple):
    """A rule before it is written. The last of a list has no tests, and becomes its `otherwise`."""

    tests: Conjunction
    conclusion: int
    confidence: float


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    if options.goal:
        return _learn_alerts(examples, options.goal, options, monitor)
    return learn_list(without_copies(examples), options, monitor, {})


def _learn_alerts(examples: Examples, goal: ThresholdGoal, options: Options, monitor: Monitor) -> RuleSet:
    """Every rule concludes the goal's class. The other rows get the commonest of the other classes."""
    settings, classes = options.settings, examples.target.classes
    binned = Binned(examples.table, None, bool(settings["negations"]), int(settings["min_rows"]))
    sizes, lines = np.bincount(examples.labels, examples.weights), []
    if goal.conclusion in classes:  # The kept rules may have left none of its rows.
        own, alerts = classes.index(goal.conclusion), find_alerts(binned, examples, goal, options, monitor)
        lines, sizes[own] = [_Line(tests, own, confidence) for tests, confidence in alerts], 0
    rules = [*((each.tests, each.conclusion) for each in lines), ((), int(sizes.argmax()))]
    otherwise = _stated(rules, binned, examples, replace(options, balanced=False))[-1]
    return _written([*lines, otherwise], binned, examples.target)


def learn_list(
    examples: Examples, options: Options, monitor: Monitor, scales: Mapping[str, Scale]
) -> RuleSet:
    """Learns a list of decisions or, where those explain little, tiers of risk. It cuts as `scales` do."""
    settings, depth = options.settings, search_depth(options.max_conditions)
    binned = Binned(examples.table, scales, bool(settings["negations"]), int(settings["min_rows"]))
    penalty, weights = float(settings["penalty"]), row_weights(examples, options.balanced, options.costs)
    price = penalty * price_for_size(examples.row_count)
    builder = ListBuilder(binned, examples, weights, price, depth, options.max_rules)
    entries, default = builder.build_monotone() if examples.is_directed else builder.build(monitor)
    decisions = _with_enough_rows(entries, binned)
    lines = _stated(
        [*((each.tests, each.conclusion) for each in decisions), ((), default)], binned, examples, options
    )
    classes = examples.target.classes
    if _makes_no_error(lines, binned, examples) or (examples.is_directed and len(classes) > 2):
        return _written(lines, binned, examples.target)
    # Class weights move the point at which two classes part, and leave the order of the risks alone.
    weights = row_weights(examples, balanced=False) if len(classes) == 2 else weights
    ranking = TierBuilder(binned, examples, weights, penalty, depth, options.max_rules)
    draft = tuple(each.tests for each in decisions)
    is_rare = len(classes) == 2 and ranking.shares.min() < _RARE_SHARE
    skill = ranking.skill(draft)
    is_weak = skill < (_ENOUGH_SKILL_IF_RARE if is_rare else _ENOUGH_SKILL)
    if (
        not is_rare
        and skill > _ENOUGH_SKILL * examples.row_count / _SHORT_TABLE
        and ranking.is_significant(draft)
    ):
        is_weak = False
    tiers = ranking.build(draft, monitor) if is_weak and len(classes) <= _MOST_CLASSES else ()
    if is_weak and not (ranking.is_significant(tiers) or ranking.is_significant(draft)):
        return _written_tiers((), ranking, binned, examples, options)
    if tiers:
        return _written_tiers(tiers, ranking, binned, examples, options)
    return _written(lines, binned, examples.target)


def _makes_no_error(lines: list[_Line], binned: Binned, examples: Examples) -> bool:
    """Such a list is kept even on a table that is too short to rule out chance."""
    decisions = np.select([binned.holds(each.tests) for each in lines], [each.conclusion for each in lines])
    return bool((decisions == examples.labels).all())


def _with_enough_rows(entries: list[ListRule], binned: Binned) -> list[ListRule]:
    """Drops each rule that the rules above it leave fewer rows than the user asked for."""
    left, kept = np.ones(binned.table.row_count, bool), []
    for entry in entries:
        if np.count_nonzero(left & entry.holds) >= binned.min_rows:
            kept.append(entry)
            left &= ~entry.holds
    return kept


def _stated(
    rules: Sequence[tuple[Conjunction, int]], binned: Binned, examples: Examples, options: Options
) -> list[_Line]:
    """The rules, each with its confidence on the rows that it decides."""
    left, lines = row_weights(examples, options.balanced), []
    shares = np.bincount(examples.labels, left, examples.class_count) / examples.row_count
    for tests, conclusion in rules:
        decided = left * binned.holds(tests)
        right = float(decided[examples.labels == conclusion].sum())
        lines.append(
            _Line(tests, conclusion, estimated_confidence(right, float(decided.sum()), shares[conclusion]))
        )
        left = left - decided
    return lines


def _written_tiers(
    tiers: Tiers, ranking: TierBuilder, binned: Binned, examples: Examples, options: Options
) -> RuleSet:
    """Each tier decides for the least expected cost. One for the commoner class also says its risk."""
    classes, chances, every = examples.target.classes, ranking.chances(tiers), (*tiers, ())
    if len(classes) > 2:
        rules = list(zip(every, chances.argmax(axis=1).tolist(), strict=True))
        return _written(_stated(rules, binned, examples, options), binned, examples.target)
    shares = ranking.shares
    if options.balanced:
        chances, shares = chances / shares, np.full(2, 0.5)
        chances /= chances.sum(axis=1, keepdims=True)
    conclusions = (chances * [options.costs.get(name, 1) for name in classes]).argmax(axis=1).tolist()
    lines = [
        _Line(tests, own, rounded_confidence(chance[own], shares[own]))
        for tests, own, chance in zip(every, conclusions, chances.tolist(), strict=True)
    ]
    return _written(lines, binned, examples.target, common=classes[1 - int(ranking.shares.argmin())])


def _written(lines: list[_Line], binned: Binned, target: Target, common: str | None = None) -> RuleSet:
    rules, classes = [], target.classes
    for tests, conclusion, confidence in lines[:-1]:
        rule = Rule("", binned.condition(tests), classes[conclusion], confidence=confidence)
        rules.append(replace(rule, because=risk_reason(rule, classes)) if rule.conclusion == common else rule)
    otherwise = Otherwise(classes[lines[-1].conclusion], lines[-1].confidence)
    return RuleSet.of(target, *([Stage("first", tuple(rules))] if rules else []), otherwise=otherwise)


class ListRule(NamedTuple):
    """One rule of a list. `holds` (rows,) marks the rows that pass its tests, whatever rules come first."""

    tests: Conjunction
    conclusion: int
    holds: Array


class ListBuilder:
    """Builds a list whose rules have at most `depth` conditions, each costing `penalty` weighted errors."""

    def __init__(
        self,
        binned: Binned,
        examples: Examples,
        weights: Floats,
        penalty: float,
        depth: int,
        max_rules: int | None,
    ) -> None:
        self._binned = binned
        self._labels = examples.labels
        self._class_count = examples.class_count
        self._weights = weights
        self._penalty = penalty
        self._depth = depth
        self._max_rules = max_rules or examples.row_count
        self._all_rows = np.ones(examples.row_count, bool)

    def build(self, monitor: Monitor) -> tuple[list[ListRule], int]:
        """Drafts a few lists and improves each. Returns the best one's rules and its default class."""
        commonest = np.argsort(-self._class_weights(self._all_rows), kind="stable").tolist()
        defaults = commonest[: 2 if self._class_count == 2 else 1]
        drafts = [
            (self._extend([], default, error_weight, monitor), default)
            for default in defaults
            for error_weight in _ERROR_WEIGHTS
        ]
        errors = min(self._errors(*draft) for draft in drafts) / self._weights.sum()
        self._penalty *= _PENALTY_FACTOR + _PENALTY_PER_ERROR * errors / self._class_count
        return min(
            (self._improve(*draft, monitor) for draft in drafts), key=lambda each: self._objective(*each)
        )

    def _improve(self, entries: list[ListRule], default: int, monitor: Monitor) -> tuple[list[ListRule], int]:
        for _ in range(_REVISIONS):
            before = self._objective(entries, default)
            entries = self._extend(self._revise(entries, default, monitor), default, 1.0, monitor)
            default = self._default(entries, default)
            if self._objective(entries, default) >= before:
                break
        return entries, default

    def build_monotone(self) -> tuple[list[ListRule], int]:
        """Covers the best class first, by tests of "this good or better", so better values never lower it."""
        entries: list[ListRule] = []
        left, sides = self._all_rows.copy(), self._binned.sides_towards(better=True)
        for label in range(self._class_count - 1, 0, -1):
            limits = RuleLimits(
                _MONOTONE_TOLERANCE, self._penalty, self._depth, self._max_rules - len(entries)
            )
            wanted, unwanted = (
                left * self._weights * rows for rows in (self._labels == label, self._labels < label)
            )
            for tests in cover(self._binned, wanted, unwanted, sides, limits):
                entries.append(ListRule(tests, label, self._binned.holds(tests)))
                left &= ~entries[-1].holds
        return entries, 0 if entries else self._default(entries, 0)

    def _extend(
        self, entries: list[ListRule], default: int, error_weight: float, monitor: Monitor
    ) -> list[ListRule]:
        """Sequential covering. A class is searched again only when its last gain would lead."""
        entries, left = list(entries), self._uncovered(entries)
        fallback = np.full(len(left), default, np.int16)
        gain_bounds = {label: math.inf for label in range(self._class_count) if label != default}
        current: dict[int, ListRule | None] = {}
        while gain_bounds and len(entries) < self._max_rules:
            monitor.progress("Finding rules", len(entries))
            label = max(gain_bounds, key=gain_bounds.__getitem__)
            if label not in current:
                gain_bounds[label], current[label] = self._best_rule(label, left, fallback, 1.0, error_weight)
            elif entry := current[label]:
                entries.append(entry)
                left &= ~entry.holds
                current.clear()
            else:
                del gain_bounds[label]
        return entries

    def _revise(self, entries: list[ListRule], default: int, monitor: Monitor) -> list[ListRule]:
        """One pass down the list that may give each rule an exception, then replace or drop it."""
        decisions = [np.full(len(self._labels), default, np.int16)]
        for entry in reversed(entries):
            decisions.append(_overruled(decisions[-1], entry))
        revised: list[ListRule] = []
        left = self._all_rows.copy()
        for index, entry in enumerate(entries):
            monitor.progress("Revising rules", index, len(entries))
            with_rule, without_rule = decisions.pop(), decisions[-1]
            wrong = self._class_weights(left & entry.holds & (self._labels != entry.conclusion))
            if wrong.max() > self._penalty and len(revised) + len(entries) - index < self._max_rules:
                _, exception = self._best_rule(int(wrong.argmax()), left, with_rule, _BLOCKING_COST, 1.0)
                if exception:
                    revised.append(exception)
                    left &= ~exception.holds
            _, best = self._best_rule(entry.conclusion, left, without_rule, _BLOCKING_COST, 1.0, entry.tests)
            if best:
                revised.append(best)
                left &= ~best.holds
        return revised

    def _best_rule(
        self,
        label: int,
        left: Array,
        fallback: Array,
        blocking: float,
        error_weight: float,
        rival: Conjunction = (),
    ) -> tuple[float, ListRule | None]:
        """The gain and the best rule for a class, on the rows `left`, which would otherwise get `fallback`.

        Spoiling a right row costs `error_weight`, and taking one that is wrong either way costs `blocking`
        times that. The tests of `rival` compete with those found. The rule is None if nothing gains.
        """
        pairs, rows = np.empty((len(left), 2)), np.empty(len(left), np.uint32)
        gains, costs = aligned_zeros((padded_length(len(left)),)), (error_weight, blocking * error_weight)
        count, wins = _fill_pairs(
            self._labels, self._weights, label, left, fallback, costs, pairs, rows, gains
        )
        candidates = [rival] if rival else []
        if wins > self._penalty:
            goal = Goal(False, self._penalty, SMOOTHING)
            search = ConjunctionSearch(self._binned, pairs, rows[:count], goal, self._binned.any_side)
            for found in search.best(self._depth, BEAM_WIDTH)[:1]:
                candidates.append(search.sharpen(search.refine(found).tests))
        candidates += [without(tests, index) for tests in candidates for index in range(len(tests))]
        best, best_tests = 0.0, None
        for tests in filter(None, candidates):
            worth = _sum_where(self._binned.mask(tests), gains) - self._penalty * condition_count(
                self._binned, tests
            )
            if worth > best + 1e-9:
                best, best_tests = worth, tests
        return best, ListRule(best_tests, label, self._binned.holds(best_tests)) if best_tests else None

    def _class_weights(self, rows: Array) -> Floats:
        return np.bincount(self._labels, self._weights * rows, self._class_count).astype(np.float64)

    def _uncovered(self, entries: list[ListRule]) -> Array:
        left = self._all_rows.copy()
        for entry in entries:
            left &= ~entry.holds
        return left

    def _default(self, entries: list[ListRule], current: int) -> int:
        sizes = self._class_weights(self._uncovered(entries))
        return int(sizes.argmax()) if sizes.max() > sizes[current] else current

    def _errors(self, entries: list[ListRule], default: int) -> float:
        decisions = reduce(_overruled, reversed(entries), np.full(len(self._labels), default, np.int16))
        return float((self._weights * (decisions != self._labels)).sum())

    def _objective(self, entries: list[ListRule], default: int) -> float:
        conditions = sum(condition_count(self._binned, entry.tests) for entry in entries)
        return self._errors(entries, default) + self._penalty * conditions


def _overruled(decisions: Array, entry: ListRule) -> Array:
    """The decisions once the rule comes before them. Arithmetic is several times faster than `np.where`."""
    overruled: Array = decisions + entry.holds * (entry.conclusion - decisions)
    return overruled


@kernel
def _fill_pairs(
    labels: Array,
    weights: Floats,
    label: int,
    left: Array,
    fallback: Array,
    costs: tuple[float, float],
    pairs: Floats,
    rows: Array,
    gains: Floats,
) -> tuple[int, float]:
    """Writes what a rule for `label` would win and lose on each row, and the difference as its gain.

    `costs` are for spoiling a right row and for taking a wrong one. It lists the `rows` with anything at
    stake, and returns their count and all that can be won.
    """
    count, wins, (spoiling, blocking) = 0, 0.0, costs
    for row in range(len(labels)):
        # Branches on the rows' classes would be mispredicted, so the flags take part in the arithmetic.
        is_own, is_right = labels[row] == label, labels[row] == fallback[row]
        weight = weights[row] * left[row]
        win = weight * (is_own > is_right)
        loss = weight * (1 - is_own) * (is_right * spoiling + (1 - is_right) * blocking)
        pairs[row, 0], pairs[row, 1], gains[row], rows[count] = win, loss, win - loss, row
        count += win + loss > 0
        wins += win
    return count, wins


@kernel
def _sum_where(mask: Array, values: Floats) -> float:
    running = fill(0.0)
    for word in range(len(mask)):
        if mask[word]:
            running += where_stored(mask[word], load(values, word * LANES), 0.0)
    return float(total(running))
