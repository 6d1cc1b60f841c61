"""What the engine makes of each rule, and of each single test inside it, on some rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from kb.engine.engine import Engine, Evaluation, compile_tests
from kb.engine.table import Table
from kb.grammar import conditions as written
from kb.grammar.conditions import Condition
from kb.grammar.lowering import Count, Lowering, Measured, Test, split_gap
from kb.grammar.model import RuleSet

Single = written.AttributeTest | written.Near | written.Rank | written.AtLeast

_CELLS_A_SLICE = 4_000_000
_MOST_ROWS, _FEWEST_ROWS = 8_192, 64


@dataclass(frozen=True, slots=True)
class Check:
    """One test of a rule, with its rows in an Evaluation: `plain` as written, `wanted` under its `not`s."""

    test: Single
    plain: int
    wanted: int


@dataclass(frozen=True, slots=True)
class RuleChecks:
    """`whole` is the rule's row in an Evaluation, and `gap_row` that of the test that gives it a gap."""

    whole: int
    checks: tuple[Check, ...]
    gap: Measured | Count | None
    gap_row: int


class Examiner:
    """`slice_rows` is how many rows to examine at once, so that memory stays small."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._lower = Lowering(rules)
        self._row_of: dict[Test, int] = {}
        self.by_rule = [self._prepare(rule.condition) for rule in rules.rules]
        self._evaluate = compile_tests(rules, list(self._row_of))
        width = len(self._row_of) + len(rules.classes)
        self.slice_rows = min(max(_CELLS_A_SLICE // width, _FEWEST_ROWS), _MOST_ROWS)

    def examine(self, table: Table) -> Evaluation:
        return self._evaluate(table)

    def _prepare(self, condition: Condition | None) -> RuleChecks:
        whole = self._lower(condition)
        checks = tuple(
            Check(test, self._row(self._lower(test)), self._row(self._lower(test, negated)))
            for test, negated in dict.fromkeys(self._single_tests(condition, False))
        )
        gap, _ = split_gap(whole) or (None, None)
        return RuleChecks(self._row(whole), checks, gap, self._row(gap or whole))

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
        _EXAMINERS[engine] = Examiner(engine.rules)
    return _EXAMINERS[engine]
