"""What the engine makes of each rule, and of each single test inside it, on some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kb.engine.assembler import assemble
from kb.engine.engine import Engine, Matches, compile_tests
from kb.engine.table import Floats, Table
from kb.grammar import conditions as written
from kb.grammar.conditions import Condition
from kb.grammar.lowering import Lowering, Test

Single = written.AttributeTest | written.Near | written.Rank | written.AtLeast

_CELLS_PER_SLICE = 4_000_000
_MOST_ROWS, _FEWEST_ROWS = 8_192, 64


@dataclass(frozen=True, slots=True)
class Check:
    """One test of a rule, with its two places in `Matches`: `plain` as written, `wanted` under its `not`s."""

    test: Single
    plain: int
    wanted: int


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


@dataclass(frozen=True, eq=False)
class Evidence:
    matches: Matches
    stages: list[StageFigures]


class Examiner:
    """Has the engine work out everything that explanations quote.

    `slice_rows` is how many rows to examine at once, so that memory stays small.
    """

    def __init__(self, engine: Engine) -> None:
        self.rules = rules = engine.rules
        self._lower = Lowering(rules)
        self._row_of: dict[Test, int] = {}
        self.by_rule = [self._prepare(rule.condition) for rule in rules.rules]
        self._match = compile_tests(rules, list(self._row_of))
        numbers, figures = count(), []
        for stage, result in zip(rules.stages, engine.lowered.main.stages, strict=True):
            gaps = [result.gaps.get(next(numbers), 0.0) for _ in stage.rules]
            figures += [result.totals, result.scores, gaps, result.limits]
        self._figure_ends = list(accumulate(map(len, figures)))
        self._figures = assemble(engine.lowered.graph, rules.used_attributes, numbers=list(chain(*figures)))
        width = len(self._row_of) + len(rules.classes)
        self.slice_rows = min(max(_CELLS_PER_SLICE // width, _FEWEST_ROWS), _MOST_ROWS)

    def examine(self, table: Table) -> Evidence:
        (_, numbers), _ = self._figures.run(table)
        figures, size = np.split(numbers, self._figure_ends), len(StageFigures._fields)
        stages = [StageFigures(*figures[at : at + size]) for at in range(0, len(self._figure_ends), size)]
        return Evidence(self._match(table), stages)

    def _prepare(self, condition: Condition | None) -> RuleChecks:
        checks = tuple(
            Check(test, self._row(self._lower(test)), self._row(self._lower(test, negated)))
            for test, negated in dict.fromkeys(self._single_tests(condition, False))
        )
        return RuleChecks(self._row(self._lower(condition)), checks)

    def _row(self, test: Test) -> int:
        return self._row_of.setdefault(test, len(self._row_of))

    def _single_tests(self, condition: Condition | None, negated: bool) -> Iterator[tuple[Single, bool]]:
        if isinstance(condition, written.Named):
            yield from self._single_tests(self.rules.condition_by_name[condition.name], negated)
        elif isinstance(condition, written.Not):
            yield from self._single_tests(condition.part, not negated)
        elif isinstance(condition, Single):
            yield condition, negated
        if isinstance(condition, written.And | written.Or | written.AtLeast):
            for part in condition.parts:
                yield from self._single_tests(part, negated)


_EXAMINERS: WeakKeyDictionary[Engine, Examiner] = WeakKeyDictionary()


def examiner_of(engine: Engine) -> Examiner:
    """Made once for each engine, since it compiles every test."""
    if engine not in _EXAMINERS:
        _EXAMINERS[engine] = Examiner(engine)
    return _EXAMINERS[engine]
