"""Learns a decision list, and writes it with a confidence for each rule."""

import numpy as np

from kb.engine.table import Array, Examples
from kb.grammar.model import Otherwise, Rule, RuleSet, Stage
from kb.learners.additive.regularisation import price_for_size
from kb.learners.method import Monitor, Options
from kb.learners.methods.decision_list.builder import ListBuilder
from kb.learners.search.bins import Binned
from kb.learners.search.conjunctions import search_depth
from kb.learners.shared.costs import row_weights
from kb.learners.shared.rounding import smoothed_confidence


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    return learn_list(Binned(examples.table), examples, options, monitor)


def learn_list(binned: Binned, examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    """Learns a list that tests only the columns of `binned`, at its cuts."""
    penalty = price_for_size(examples.row_count) * float(options.settings.get("penalty", 1))
    weights = row_weights(examples, options.balanced, options.costs)
    depth = search_depth(options.max_conditions)
    builder = ListBuilder(binned, examples, weights, penalty, depth, options.max_rules)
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
