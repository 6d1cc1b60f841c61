"""Finds what each row would get if one rule were left out, for all the rules in a few passes over a table.

No policy is restated here. The rules are given a hidden column that names the one to leave out, so a single
program decides any row without any rule. What is known of a policy only narrows which pairs need that.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from kb.engine.assembler import assemble
from kb.engine.outcomes import kind_of
from kb.engine.table import Array, Column, Floats, Table
from kb.grammar.conditions import And, Compare
from kb.grammar.graph.decisions import LoweredRules, lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.stages import NO_RULE, STOPPED, UNDECIDED, StageResult
from kb.grammar.lowering import LEAST_DEGREE, Lowering
from kb.grammar.model import Attribute, Rule, RuleSet, Stage

_BLOCK_CELLS, _LEAST_BLOCK = 3_000_000, 1024
"""Rules × rows that are in memory at once, and the fewest rows that are worth a run of the engine."""
_PAIRS_AT_ONCE = 1 << 15
_LEFT_OUT = Attribute("\0left out", "number")
_LEAST_CHANCE, _SLACK = 1e-6, 0.01
"""The engine rounds its chances. From this one up, that moves their log odds by less than the slack."""


@dataclass(frozen=True, eq=False)
class Surveyed:
    """What the whole rules make of some rows, as `Removal.survey` found it.

    `results` is as `_result_nodes` describes. `holds` is (rules, rows). `degrees` has such an array for each
    graded stage, and `figures` has what `_figure_nodes` asks of each stage.
    """

    table: Table
    results: Floats
    rule: Array
    stage: Array
    stopped_by: Array
    holds: Array
    degrees: list[Floats]
    figures: list[Floats]


class Removals(NamedTuple):
    """Pairs of a rule and a row, with the `results` of each row without its rule."""

    rules: Array
    rows: Array
    results: Floats


class Removal:
    """Leaves out rules of the main decision. A rule that is left out holds for no row."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules, self._kind = rules, kind_of(rules.main.target)
        self.block_size = max(_BLOCK_CELLS // max(len(rules.rules), 1) // 64 * 64, _LEAST_BLOCK)
        starts = accumulate((len(stage.rules) for stage in rules.stages), initial=0)
        self._spans = [slice(*ends) for ends in pairwise(starts)]
        lowered, lower = lower_rules(rules), Lowering(rules)
        main, conditions = lowered.main, lowered.conditions
        tests = [lower(rule.condition) for rule in rules.rules]
        groups = [_result_nodes(rules, lowered)]
        for stage, span, result in zip(rules.stages, self._spans, main.stages, strict=True):
            groups.append([conditions.degree(test) for test in tests[span] if stage.traits.graded])
            groups.append(_figure_nodes(stage, result, rules))
        stopped_by = NO_RULE if main.stopped_by is None else main.stopped_by
        codes = [main.rule, main.stage, stopped_by, *map(conditions.holds, tests)]
        numbers = [node for group in groups for node in group]
        self._ends = np.cumsum([len(group) for group in groups])[:-1]
        self._surveying = assemble(lowered.graph, rules.used_attributes, codes, numbers)

    def surveys(self, table: Table) -> Iterator[tuple[slice, Surveyed]]:
        """The table in blocks, so that memory stays bounded however many rules there are."""
        used = [table[each.name] for each in self.rules.used_attributes]
        for start in range(0, table.row_count, self.block_size):
            rows = slice(start, min(start + self.block_size, table.row_count))
            yield rows, self.survey(Table(tuple(each.take(rows) for each in used), rows.stop - start))

    def survey(self, table: Table) -> Surveyed:
        (codes, numbers), _ = self._surveying.run(table)
        results, *by_stage = np.split(numbers, self._ends)
        rule, stage, stopped_by = codes[:3]
        return Surveyed(
            table, results, rule, stage, stopped_by, codes[3:] != 0, by_stage[::2], by_stage[1::2]
        )

    def differ(self, old: Floats, new: Floats) -> Array:
        return np.asarray(self._kind.differ(old, new).any(axis=0))

    def removals(self, survey: Surveyed) -> Iterator[Removals]:
        """Each pair of a rule and a row whose result it may change, once."""
        row_count, named = survey.table.row_count, np.where(survey.rule >= 0, survey.rule, survey.stopped_by)
        for number, (stage, span) in enumerate(zip(self.rules.stages, self._spans, strict=True)):
            # The rule that decided or stopped a row always counts, even where it does not hold.
            rows = np.flatnonzero((span.start <= named) & (named < span.stop))
            if _only_its_winner_counts(stage):
                yield from self._decided_again(survey, named[rows], rows)
                continue
            counts = self._counts(survey, number)
            counts &= (survey.stage >= number) | np.isin(survey.stage, (UNDECIDED, STOPPED))
            is_alone = counts.sum(axis=0, dtype=np.int32) <= 1
            if _adds_fixed_points(stage) and not self.rules.classes:
                is_plain = (survey.stage == number) & ~is_alone
                yield self._subtracted(survey, number, counts & is_plain)
                counts &= ~is_plain
                rows = rows[~is_plain[rows]]
            elif len(survey.figures[number]):
                margins = _margins(stage, survey.figures[number], self.rules)
                counts &= _effects(stage, survey.degrees[number]) >= np.where(is_alone, 0, margins)
            counts[named[rows] - span.start, rows] = True
            places, rows = np.divmod(np.flatnonzero(counts), row_count)
            yield from self._decided_again(survey, places + span.start, rows)

    def counting(self, survey: Surveyed) -> Array:
        """Where each rule holds, or in a graded stage counts at all: (rules, rows)."""
        return np.concatenate([self._counts(survey, number) for number in range(len(self._spans))])

    def results_without(self, numbers: Collection[int], table: Table) -> Floats:
        """The results once these rules are deleted, along with any stage that they leave empty."""
        stages = _revised(self.rules, lambda number, rule: None if number in numbers else rule)
        return _result_program(self.rules.revised(stages=tuple(each for each in stages if each.rules)))(table)

    def _counts(self, survey: Surveyed, number: int) -> Array:
        if self.rules.stages[number].traits.graded:
            return survey.degrees[number] > LEAST_DEGREE
        return survey.holds[self._spans[number]].copy()

    def _subtracted(self, survey: Surveyed, number: int, counts: Array) -> Removals:
        """An amount without a rule is the total without its points. Nearly every such pair changes."""
        target, (totals,) = self.rules.main.target, survey.figures[number]
        places, rows = np.divmod(np.flatnonzero(counts), survey.table.row_count)
        points = np.array([rule.points for rule in self.rules.stages[number].rules], float)
        amounts = totals[rows] - points[places] * survey.degrees[number][counts]
        if target.lowest is not None or target.highest is not None:
            amounts = amounts.clip(target.lowest, target.highest)
        return Removals(places + self._spans[number].start, rows, amounts[None])

    def _decided_again(self, survey: Surveyed, rules: Array, rows: Array) -> Iterator[Removals]:
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            own_rules, own_rows = (each[start : start + _PAIRS_AT_ONCE] for each in (rules, rows))
            columns = (*survey.table.take(own_rows).columns, Column(_LEFT_OUT, own_rules))
            yield Removals(own_rules, own_rows, self._leaving_out(Table(columns, len(own_rows))))

    @cached_property
    def _leaving_out(self) -> Callable[[Table], Floats]:
        def gated(number: int, rule: Rule) -> Rule:
            gate = Compare(_LEFT_OUT.name, "!=", float(number))
            return replace(rule, condition=And((rule.condition, gate)) if rule.condition else gate)

        rules = replace(self.rules, attributes=(*self.rules.attributes, _LEFT_OUT))
        return _result_program(rules.revised(stages=_revised(rules, gated)))


def _revised(rules: RuleSet, change: Callable[[int, Rule], Rule | None]) -> tuple[Stage, ...]:
    changed = (change(number, rule) for number, rule in enumerate(rules.rules))
    return tuple(
        replace(stage, rules=tuple(filter(None, [next(changed) for _ in stage.rules])))
        for stage in rules.stages
    )


def _result_program(rules: RuleSet) -> Callable[[Table], Floats]:
    lowered = lower_rules(rules)
    program = assemble(lowered.graph, rules.used_attributes, numbers=_result_nodes(rules, lowered))
    return lambda table: program.run(table)[0][1]


def _result_nodes(rules: RuleSet, lowered: LoweredRules) -> list[Operand]:
    """A row's amount or class. Where an `all` stage can give several, 1 or 0 for each class in its place."""
    graph, main = lowered.graph, lowered.main
    if not main.listed:
        return [main.decision if main.amount is None else main.amount]
    given: list[list[Operand]] = [[graph.equals(main.decision, own)] for own in range(len(rules.classes))]
    for own, rows in main.listed:
        given[own].append(rows)
    return [graph.choose(reduce(graph.either, each), 1.0, 0.0) for each in given]


def _only_its_winner_counts(stage: Stage) -> bool:
    traits = stage.traits
    return traits.one_rule_decides or (traits.graded and traits.concludes == "class")


def _adds_fixed_points(stage: Stage) -> bool:
    return stage.traits.concludes == "points" and all(rule.amount is None for rule in stage.rules)


def _figure_nodes(stage: Stage, result: StageResult, rules: RuleSet) -> list[Operand]:
    """The total of an amount's points; the points on a scale and the chances of classes; or the votes."""
    if _adds_fixed_points(stage):
        return [result.points, *result.scores] if rules.classes else [result.amount]
    return [] if stage.traits.graded else list(result.totals)


def _effects(stage: Stage, degrees: Floats) -> Floats | float:
    """How far each rule moves a total of its stage: its points, or one vote."""
    if not stage.traits.graded:
        return 1.0
    points: Floats = np.array([abs(rule.points or 0.0) for rule in stage.rules])
    return degrees * points[:, None]


def _margins(stage: Stage, figures: Floats, rules: RuleSet) -> Floats:
    """For each row, a move of one total that is too small to change what the stage makes of it."""
    if not stage.traits.graded:
        return _lead(figures)
    points, chances = figures[0], figures[1:].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    per_point = math.log(2) / stage.odds.doubling if stage.odds else 1.0
    gaps = [np.full(len(points), np.inf)]
    for choice in stage.choices:
        if choice.points is not None:
            gaps.append(abs(points - choice.points) * per_point)
        elif choice.chance > 0:
            bound = np.clip(choice.chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
            gaps.append(abs(_log_odds(chances[rules.classes.index(choice.conclusion)]) - _log_odds(bound)))
    if not stage.choices:
        costs = np.array([[rules.cost_by_class.get(name, 1)] for name in rules.classes])
        is_rounded_up = (figures[1:] * costs).max(axis=0) < _LEAST_CHANCE * costs.max()
        gaps.append(np.where(is_rounded_up, 0, _lead(np.log(chances * costs))))
    margins: Floats = (np.min(gaps, axis=0) - _SLACK) / per_point
    return margins


def _lead(totals: Floats) -> Floats:
    """How far the greatest of each row's totals is ahead of the next."""
    first, second = np.full((2, totals.shape[1]), -np.inf)
    for total in totals:
        first, second = np.maximum(first, total), np.maximum(second, np.minimum(first, total))
    lead: Floats = first - second
    return lead


def _log_odds(chances: Floats) -> Floats:
    return np.log(chances / (1 - chances))
