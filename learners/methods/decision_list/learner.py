"""Learns a decision list, and writes it with a confidence for each rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.table import Examples
from kb.grammar.model import Otherwise, Rule, RuleSet, Scale, Stage, Target
from kb.learners.additive.regularisation import price_for_size
from kb.learners.method import Monitor, Options
from kb.learners.methods.decision_list.builder import ListBuilder, ListRule
from kb.learners.methods.decision_list.tiers import TierBuilder, Tiers
from kb.learners.rows.copies import without_copies
from kb.learners.rows.costs import row_weights
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import search_depth
from kb.learners.writing.confidence import estimated_confidence, risk_reason, rounded_confidence

_ENOUGH_SKILL = 0.4
"""A list of decisions that saves this share of the log loss is kept. Past it, tiers lose accuracy."""
_RARE_SHARE, _ENOUGH_SKILL_IF_RARE = 0.2, 0.7
"""More is asked where one of two classes has under this share, since ranking its risk is then the task."""
_SHORT_TABLE = 500
"""Less is asked in proportion of fewer rows, where the price of conditions hides more of a list's skill."""
_MOST_CLASSES = 8
"""A tier states the chance of one class, which says too little of more classes than this."""


class _Line(NamedTuple):
    """A rule before it is written. The last of a list has no tests, and becomes its `otherwise`."""

    tests: Conjunction
    conclusion: int
    confidence: float


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    return learn_list(without_copies(examples), options, monitor, {})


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
        and ranking.beats_luck(draft)
    ):
        is_weak = False
    tiers = ranking.build(draft, monitor) if is_weak and len(classes) <= _MOST_CLASSES else ()
    if is_weak and not (ranking.beats_luck(tiers) or ranking.beats_luck(draft)):
        return _written_tiers((), ranking, binned, examples, options)
    if tiers:
        return _written_tiers(tiers, ranking, binned, examples, options)
    return _written(lines, binned, examples.target)


def _makes_no_error(lines: list[_Line], binned: Binned, examples: Examples) -> bool:
    """Such a list is kept even on a table that is too short to rule out luck."""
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
