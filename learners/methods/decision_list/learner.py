"""Learns a decision list, and writes it with a confidence for each rule."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Examples
from kb.grammar.model import Otherwise, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.decision_list.builder import ListBuilder
from kb.learners.search.bins import Binned
from kb.learners.shared.costs import row_weights
from kb.learners.shared.rounding import smoothed_confidence

_DEPTH = 6


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    return learn_list(Binned(examples.table), examples, options, monitor)


def learn_list(binned: Binned, examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    """A list that tests only what `binned` holds, at its cuts."""
    penalty = 1.3 * max(1, examples.row_count / 500) ** 0.3 * float(options.settings.get("penalty", 1))
    weights = row_weights(examples, options.balanced, options.costs)
    builder = ListBuilder(
        binned,
        examples,
        weights,
        penalty,
        min(options.max_conditions or _DEPTH, 2 * _DEPTH),
        options.max_rules,
    )
    entries, default = builder.build_monotone() if examples.is_directed else builder.build(monitor)
    classes, left, rules = examples.target.classes, np.ones(examples.row_count, bool), []
    for entry in entries:
        confidence = _confidence(examples.labels[left & entry.holds] == entry.conclusion)
        rules.append(
            Rule("", binned.condition(entry.tests), classes[entry.conclusion], confidence=confidence)
        )
        left &= ~entry.holds
    otherwise = Otherwise(classes[default], _confidence(examples.labels[left] == default))
    return RuleSet(stages=(Stage("first", tuple(rules)),) if rules else (), otherwise=otherwise)


def _confidence(right: Array) -> float:
    return smoothed_confidence(int(right.sum()), len(right))
