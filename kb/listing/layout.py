"""The rule listing as data: decisions, their stages, and a line for each rule shown.

The terminal, a notebook, the report and `rule_rows` all draw from `lay_out`.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from kb.grammar import printer
from kb.grammar.conditions import And, Or
from kb.grammar.model import Decider, Otherwise, OtherwiseNearest, Rule, RuleSet, Stage
from kb.grammar.phrases import print_part
from kb.record import OTHERWISE_LABEL, RuleStatistics, Statistics, by_decision


class Limits(NamedTuple):
    """A listing is whole up to this many `rules` and `conditions`, and past that has the busiest rules.

    It then has `per_decision` rules for each decision, or else `rules` in all. With `keeps_always`, it also
    has every `always` rule.
    """

    rules: int
    conditions: float = math.inf
    per_decision: int | None = None
    keeps_always: bool = False


SCREEN = Limits(60, 200, per_decision=10)
NOTEBOOK = Limits(60)
PAGE = Limits(100, 1000, per_decision=20, keeps_always=True)


class RuleLine(NamedTuple):
    """One rule of the file `rules`, with its figures. Its words are printed only when they are asked for."""

    rule: Rule
    rules: RuleSet
    statistics: RuleStatistics | None

    @property
    def label(self) -> str:
        return self.rule.label

    @property
    def text(self) -> str:
        """The whole statement, without its comments."""
        return printer.print_rule(self.rule, self.rules)

    @property
    def condition(self) -> str:
        return printer.print_condition(self.rule.condition, self.rules)

    @property
    def clauses(self) -> list[str]:
        """The condition, split at its outermost `joiner`. An `always` rule has none."""
        condition = self.rule.condition
        if isinstance(condition, And | Or):
            return [print_part(part, self.rules) for part in condition.parts]
        return [self.condition] if condition else []

    @property
    def joiner(self) -> str:
        return "or" if isinstance(self.rule.condition, Or) else "and"

    @property
    def test_count(self) -> int:
        return self.rules.count_tests(self.rule.condition)

    @property
    def conclusion(self) -> str:
        return printer.print_conclusion(self.rule)

    @property
    def comments(self) -> list[str]:
        """The comments above the rule, and then the one beside it."""
        layout = self.rule.layout
        return [comment.strip() for comment in (*layout.above, *filter(None, [layout.beside]))]


class OtherwiseLine(NamedTuple):
    otherwise: Otherwise | OtherwiseNearest
    statistics: RuleStatistics | None

    @property
    def text(self) -> str:
        return printer.print_otherwise(self.otherwise)

    @property
    def conclusion(self) -> str:
        return self.text.removeprefix("otherwise ")


class StageListing(NamedTuple):
    """A stage, with a line for each of its rules that is shown. `number` counts from 1 in each decision."""

    stage: Stage
    number: int
    lines: list[RuleLine]

    @property
    def hidden_count(self) -> int:
        return len(self.stage.rules) - len(self.lines)

    @property
    def by_class(self) -> list[tuple[str, int]]:
        """How many rules conclude each class, shown or not, with the commonest first."""
        return Counter(rule.conclusion for rule in self.stage.rules if rule.conclusion).most_common()


class DecisionListing(NamedTuple):
    decider: Decider
    stages: list[StageListing]
    otherwise: OtherwiseLine | None


class Listing(NamedTuple):
    """`is_long` says that the rules pass the limits, so that only the busiest are shown."""

    rules: RuleSet
    decisions: list[DecisionListing]
    is_long: bool

    @property
    def shown(self) -> list[Rule]:
        """The rules that have a line, in file order."""
        return [line.rule for decision in self.decisions for stage in decision.stages for line in stage.lines]


def lay_out(rules: RuleSet, statistics: Statistics, limits: Limits | None = None) -> Listing:
    """Lists every rule or, of rules that pass the limits, the busiest."""
    labels = None
    if limits and (len(rules.all_rules) > limits.rules or rules.condition_count > limits.conditions):
        labels = _busiest_labels(rules, statistics, limits)
    decisions, by_target = [], by_decision(rules, statistics)
    for decider in rules.deciders:
        own = by_target[decider.target.name]
        stages = []
        for number, stage in enumerate(decider.stages, 1):
            shown = (rule for rule in stage.rules if labels is None or rule.label in labels)
            lines = [RuleLine(rule, rules, own.get(rule.label)) for rule in shown]
            stages.append(StageListing(stage, number, lines))
        otherwise = OtherwiseLine(decider.otherwise, own.get(OTHERWISE_LABEL)) if decider.otherwise else None
        decisions.append(DecisionListing(decider, stages, otherwise))
    return Listing(rules, decisions, is_long=labels is not None)


def _busiest_labels(rules: RuleSet, statistics: Statistics, limits: Limits) -> set[str]:
    limit = limits.per_decision * len(rules.deciders) if limits.per_decision else limits.rules
    labels = busiest_labels(rules, statistics, limit)
    if limits.keeps_always:
        labels |= {rule.label for rule in rules.all_rules if rule.condition is None}
    return labels


def busiest_labels(rules: RuleSet, statistics: Statistics, limit: int) -> set[str]:
    """The labels of `limit` rules: the `keep` rules, and then the busiest for each result in turn."""

    def rows_decided(rule: Rule) -> int:
        known = statistics.get(rule.label)
        if known is None:
            return 0
        return known.rows if known.decided is None else known.decided

    result_of = {
        rule.label: (each.target.name, rule.conclusion) for each in rules.deciders for rule in each.rules
    }
    turns: defaultdict[tuple[str, str], Iterator[int]] = defaultdict(count)
    busiest_first = sorted(rules.all_rules, key=rows_decided, reverse=True)
    ranked = sorted(busiest_first, key=lambda rule: (not rule.keep, next(turns[result_of[rule.label]])))
    return {rule.label for rule in ranked[:limit]}
