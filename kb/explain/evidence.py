"""What the engine makes of each rule, and of each single test inside it, on some rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, filterfalse
from typing import NamedTuple

import numpy as np

from kb.engine.assembler import assemble
from kb.engine.engine import NO_RULE, Engine, Matches, compile_tests
from kb.engine.program import Program
from kb.engine.table import Array, Floats, Table
from kb.grammar import conditions as written
from kb.grammar.card import card_of
from kb.grammar.conditions import Condition
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.reasons import card_reasons
from kb.grammar.lowering import MIRRORED, Lowering, Test
from kb.grammar.model import Stage

LONG_TABLE = 100

Single = (
    written.AttributeTest | written.Relation | written.Chain | written.Near | written.Rank | written.AtLeast
)


@dataclass(frozen=True, slots=True)
class Check:
    """One test of a rule, with two indices into `Matches`.

    `plain` is the test as written, and `wanted` is the test with any enclosing `not` applied.
    A chain has its two comparisons as `ends`. Each place where the test stands has one of `paths`: the
    indices of the test and of the groups around it, all of which must hold for it to count.
    """

    test: Single
    plain: int
    wanted: int
    ends: tuple[Check, ...] = ()
    paths: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class RuleChecks:
    """A rule's single tests, and the place in `Matches` of its `whole` condition."""

    whole: int
    checks: tuple[Check, ...]


class StageFigures(NamedTuple):
    """The fields of a `StageResult` that explanations quote, each with one column a table row.

    `gaps` has a row for each rule of the stage, with 0 where the rule has no gap.
    """

    totals: Floats
    scores: Floats
    gaps: Floats
    limits: Floats
    points: Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """`stopped_by` has the rule at which each row stopped for want of another decision, or NO_RULE."""

    matches: Matches
    stages: list[StageFigures]
    stopped_by: Floats


def is_long_table(stage: Stage) -> bool:
    """Whether the stage has so many rules that only the deciding one is looked at."""
    return stage.traits.in_order and len(stage.rules) > LONG_TABLE


class Examiner:
    """Runs the tests and stage figures that explain the decision for the target `name`."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._whole = whole = engine.rules
        self.name, outcome = name, engine.lowered.outcomes[name]
        self.rules = rules = whole.only(name)
        self._lower = Lowering(whole)
        self._row_of: dict[Test, int] = {}
        self._checks: dict[int, RuleChecks] = {}
        self._always = self._row(self._lower(None))
        self._linked = {name for name in rules.attribute_by_name if self.decisions_behind([name])}
        first, figures = 0, list[Sequence[Operand]]()
        for stage, result in zip(rules.stages, outcome.stages, strict=True):
            numbers, first = range(first, first + len(stage.rules)), first + len(stage.rules)
            if is_long_table(stage):
                parts = (part for rule in stage.rules for part in _conjuncts(rule.condition))
                for part in dict.fromkeys(filterfalse(self._is_implied, parts)):
                    self._prepare_parts([part])
                figures += [()] * len(StageFigures._fields)
                continue
            self._checks |= {number: self._prepare(rules.rules[number].condition) for number in numbers}
            gaps = [result.gaps.get(number, 0.0) for number in numbers]
            points = [result.points] if stage.odds else []
            figures += [result.totals, result.scores, gaps, result.limits, points]
        self._match = compile_tests(whole, list(self._row_of))
        self._figure_ends = list(accumulate(map(len, figures)))
        wanted = [*chain(*figures), outcome.stopped_by or NO_RULE]
        self._figures = assemble(engine.lowered.graph, whole.used_attributes, numbers=wanted)
        self.card = card_of(rules)
        self._rankings: dict[int, tuple[Array, Program]] = {}
        self.width = len(self._row_of) + len(rules.classes)

    def checks_of(self, number: int) -> RuleChecks:
        """Those of a long table's rule are made when a row first needs them."""
        if number not in self._checks:
            self._checks[number] = self._prepare_parts(_conjuncts(self.rules.rules[number].condition))
        return self._checks[number]

    def examine(self, table: Table) -> Evidence:
        (_, numbers), _ = self._figures.run(table)
        figures, size = np.split(numbers, self._figure_ends), len(StageFigures._fields)
        stages = [StageFigures(*figures[at : at + size]) for at in range(0, len(self._figure_ends), size)]
        return Evidence(self._match(table), stages, numbers[-1])

    def card_ranking(self, count: int) -> tuple[Array, Program]:
        """Every reason that the card can give, and a program that picks each row's first `count`."""
        assert self.card
        if count not in self._rankings:
            lowered = lower_rules(self.rules)
            reasons, picks, gaps = card_reasons(lowered, self.card, count)
            program = assemble(lowered.graph, self._whole.used_attributes, picks, gaps)
            self._rankings[count] = np.fromiter(reasons, object, len(reasons)), program
        return self._rankings[count]

    def decisions_behind(self, columns: Iterable[str]) -> list[str]:
        """The other decisions that these columns are, or that their `let` lines read."""
        decided = {each.target.name for each in self.rules.others}
        found = dict.fromkeys(waiting := list(columns))
        for name in waiting:
            if name not in decided:
                new = [each for each in self.rules.uses.get(name, ()) if each not in found]
                found |= dict.fromkeys(new)
                waiting += new
        return [name for name in found if name in decided]

    def _prepare(self, condition: Condition | None) -> RuleChecks:
        checks = _with_paths(self._single_tests(condition, False))
        return RuleChecks(self._row(self._lower(condition)), checks)

    def _prepare_parts(self, parts: Iterable[Condition]) -> RuleChecks:
        """The checks of a rule that decided, whose implied tests need not be run."""
        found: list[tuple[Check, tuple[int, ...]]] = []
        for part in parts:
            if isinstance(part, Single) and self._is_implied(part):
                ends = tuple(Check(end, self._always, self._always) for end in _ends(part))
                found.append((Check(part, self._always, self._always, ends), ()))
            else:
                found += self._single_tests(part, False, True)
        return RuleChecks(self._always, _with_paths(found))

    def _is_implied(self, part: Condition) -> bool:
        """Whether the part holds fully wherever its rule is mentioned.

        A test on another decision does not, since a row stops at its rule if that decision gave nothing.
        """
        match part:
            case written.Compare(name, _, _, 0, None) | written.Between(name, _, _, 0, 0) | written.In(name):
                return name not in self._linked
            case written.Chain() | written.HasText() | written.IsMissing():
                return self._linked.isdisjoint(written.columns_of(part))
        return False

    def _check(self, test: Single, negated: bool) -> Check:
        ends = tuple(self._check(end, False) for end in _ends(test))
        return Check(test, self._row(self._lower(test)), self._row(self._lower(test, negated)), ends)

    def _row(self, test: Test) -> int:
        return self._row_of.setdefault(test, len(self._row_of))

    def _single_tests(
        self, condition: Condition | None, negated: bool, is_part: bool = False
    ) -> Iterator[tuple[Check, tuple[int, ...]]]:
        """Each test, with the indices of the groups around it. The whole condition is not among those."""
        if isinstance(condition, written.Named):
            yield from self._single_tests(self.rules.condition_by_name[condition.name], negated, is_part)
        elif isinstance(condition, written.Not):
            yield from self._single_tests(condition.part, not negated, is_part)
        elif isinstance(condition, Single):
            yield self._check(condition, negated), ()
        if isinstance(condition, written.And | written.Or | written.AtLeast):
            group = (self._row(self._lower(condition, negated)),) if is_part else ()
            for part in condition.parts:
                for check, groups in self._single_tests(part, negated, True):
                    yield check, (*group, *groups)


def _conjuncts(condition: Condition | None) -> Sequence[Condition]:
    if isinstance(condition, written.And):
        return condition.parts
    return () if condition is None else (condition,)


def _ends(test: Single) -> tuple[written.Relation, ...]:
    if not isinstance(test, written.Chain):
        return ()
    before, after = test.operators
    low = written.Relation(test.middle, MIRRORED[before], test.first)
    return low, written.Relation(test.middle, after, test.last)


def _with_paths(tests: Iterable[tuple[Check, tuple[int, ...]]]) -> tuple[Check, ...]:
    paths: dict[Check, list[tuple[int, ...]]] = {}
    for check, groups in tests:
        paths.setdefault(check, []).append((*groups, check.wanted))
    return tuple(replace(check, paths=tuple(own)) for check, own in paths.items())
