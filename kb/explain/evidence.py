"""What the engine makes of each rule, and of each single test inside it, on some rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, count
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
from kb.grammar.graph.reasons import card_reasons
from kb.grammar.lowering import MIRRORED, Lowering, Test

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


class Examiner:
    """Runs the tests and stage figures that explain the decision for the target `name`."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._whole = whole = engine.rules
        self.name, outcome = name, engine.lowered.outcomes[name]
        self.rules = rules = whole.only(name)
        self._lower = Lowering(whole)
        self._row_of: dict[Test, int] = {}
        self.by_rule = [self._prepare(rule.condition) for rule in rules.rules]
        self._match = compile_tests(whole, list(self._row_of))
        numbers, figures = count(), []
        for stage, result in zip(rules.stages, outcome.stages, strict=True):
            gaps = [result.gaps.get(next(numbers), 0.0) for _ in stage.rules]
            points = [result.points] if stage.odds else []
            figures += [result.totals, result.scores, gaps, result.limits, points]
        self._figure_ends = list(accumulate(map(len, figures)))
        wanted = [*chain(*figures), outcome.stopped_by or NO_RULE]
        self._figures = assemble(engine.lowered.graph, whole.used_attributes, numbers=wanted)
        self.card = card_of(rules)
        self._rankings: dict[int, tuple[Array, Program]] = {}
        self.width = len(self._row_of) + len(rules.classes)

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
        paths: dict[Check, list[tuple[int, ...]]] = {}
        for check, groups in self._single_tests(condition, False):
            paths.setdefault(check, []).append((*groups, check.wanted))
        checks = tuple(replace(check, paths=tuple(own)) for check, own in paths.items())
        return RuleChecks(self._row(self._lower(condition)), checks)

    def _check(self, test: Single, negated: bool) -> Check:
        ends = []
        if isinstance(test, written.Chain):
            before, after = test.operators
            ends = [
                self._check(written.Relation(test.middle, MIRRORED[before], test.first), False),
                self._check(written.Relation(test.middle, after, test.last), False),
            ]
        return Check(test, self._row(self._lower(test)), self._row(self._lower(test, negated)), tuple(ends))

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
