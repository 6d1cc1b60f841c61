"""The rule listing as data: decisions, their stages, and a line for each rule shown.

The terminal, a notebook, the report and `rule_rows` all draw from `lay_out`.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, groupby
from typing import NamedTuple

from kb.grammar import printer
from kb.grammar.conditions import And, Or
from kb.grammar.decision_table.layout import TextTable, text_table
from kb.grammar.model import (
    Decider,
    Otherwise,
    OtherwiseNearest,
    Rule,
    RuleSet,
    SharedStage,
    Stage,
    Target,
    endings_of,
)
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
    """One rule of the file `rules`, with its figures. Its words are printed only when they are asked for.

    `others` are its copies for the further results of its stage.
    """

    rule: Rule
    rules: RuleSet
    statistics: RuleStatistics | None
    others: tuple[Rule, ...] = ()

    @property
    def label(self) -> str:
        return self.rule.label

    @property
    def text(self) -> str:
        """The whole statement, without its comments."""
        return printer.print_rule(self.rule, self.rules, *self.others)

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
        return printer.print_conclusion(self.rule, *self.others)

    @property
    def comments(self) -> list[str]:
        """The comments above the rule, and then the one beside it."""
        layout = self.rule.layout
        return [comment.strip() for comment in (*layout.above, *filter(None, [layout.beside]))]


class OtherwiseLine(NamedTuple):
    """`parts` has the line once for each of its results."""

    parts: tuple[Otherwise | OtherwiseNearest, ...]
    statistics: RuleStatistics | None

    @property
    def text(self) -> str:
        return printer.print_otherwise(*self.parts)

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
    """Stages in a row that decide the same targets. Most files have one such run for each target."""

    deciders: tuple[Decider, ...]
    stages: list[StageListing]
    otherwise: OtherwiseLine | None

    @property
    def decider(self) -> Decider:
        return self.deciders[0]

    @property
    def targets(self) -> list[Target]:
        return [each.target for each in self.deciders]

    def table(self, listing: StageListing, rules: RuleSet) -> TextTable | None:
        """The labels and cells of a stage's lines, if it is laid out as a table."""
        if not (listing.stage.headings and listing.lines):
            return None
        return text_table(listing.stage, self.decider, rules, True, {line.label for line in listing.lines})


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
    if limits and (len(rules.written_rules) > limits.rules or rules.condition_count > limits.conditions):
        labels = _busiest_labels(rules, statistics, limits)
    by_target = by_decision(rules, statistics)
    runs = groupby(rules.written_stages, key=lambda shared: [each.target.name for each, _ in shared])
    decisions = [_decision(list(run), rules, by_target, labels) for _, run in runs]
    for each in (each for each in rules.deciders if not each.stages):
        figures = by_target[each.target.name].get(OTHERWISE_LABEL)
        ending = OtherwiseLine((each.otherwise,), figures) if each.otherwise else None
        decisions.append(DecisionListing((each,), [], ending))
    if not any(own.stage.targets for each in decisions for own in each.stages):
        places = {each.target.name: place for place, each in enumerate(rules.deciders)}
        decisions.sort(key=lambda each: places[each.decider.target.name])
    return Listing(rules, decisions, is_long=labels is not None)


def _decision(
    run: list[SharedStage], rules: RuleSet, by_target: Mapping[str, Statistics], labels: set[str] | None
) -> DecisionListing:
    deciders, stages = tuple(each for each, _ in run[0]), []
    figures = {label: own for each in deciders for label, own in by_target[each.target.name].items()}
    for shared in run:
        stage = shared[0][1]
        number = next(number for number, each in enumerate(deciders[0].stages, 1) if each is stage)
        lines = [
            RuleLine(copies[0], rules, figures.get(copies[0].label), copies[1:])
            for copies in zip(*(own.rules for _, own in shared), strict=True)
            if labels is None or copies[0].label in labels
        ]
        stages.append(StageListing(stage, number, lines))
    endings = tuple(endings_of(run[-1]))
    return DecisionListing(
        deciders, stages, OtherwiseLine(endings, figures.get(OTHERWISE_LABEL)) if endings else None
    )


def _busiest_labels(rules: RuleSet, statistics: Statistics, limits: Limits) -> set[str]:
    limit = limits.per_decision * len(rules.deciders) if limits.per_decision else limits.rules
    labels = busiest_labels(rules, statistics, limit)
    if limits.keeps_always:
        labels |= {rule.label for rule in rules.written_rules if rule.condition is None}
    return labels


def busiest_labels(rules: RuleSet, statistics: Statistics, limit: int) -> set[str]:
    """The labels of `limit` rules: the `keep` rules, and then the busiest for each result in turn."""

    def rows_decided(rule: Rule) -> int:
        known = statistics.get(rule.label)
        if known is None:
            return 0
        return known.rows if known.decided is None else known.decided

    # A table's rows do not take turns by class, so that without figures its first rows are shown.
    result_of = {
        rule.label: (each.target.name, "" if stage.headings else rule.conclusion)
        for (each, stage), *_ in rules.written_stages
        for rule in stage.rules
    }
    turns: defaultdict[tuple[str, str], Iterator[int]] = defaultdict(count)
    busiest_first = sorted(rules.written_rules, key=rows_decided, reverse=True)
    ranked = sorted(busiest_first, key=lambda rule: (not rule.keep, next(turns[result_of[rule.label]])))
    return {rule.label for rule in ranked[:limit]}
