"""Running choices that policies keep for each row: the least key, the greatest sum, the rule to credit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from kb.engine.assembler import ALL_ROWS, ONE, Assembler, Mask, Values
from kb.grammar.lowering import Test
from kb.grammar.model import DECIMALS, Rule

UNDECIDED = NO_RULE = -1
OTHERWISE = -2


class Numbered(NamedTuple):
    """A rule with its place in the file, the index of its class and its lowered condition."""

    number: int
    conclusion: int
    rule: Rule
    test: Test


class Least:
    """For each row, the least key offered so far and what came with it. The first offer wins a tie."""

    def __init__(self, code: Assembler, payloads: int) -> None:
        self._code = code
        self.key = code.constant(math.inf)
        self.payloads = [code.constant(NO_RULE) for _ in range(payloads)]

    def offer(self, key: Values, rows: Mask, *payloads: float) -> None:
        better = self._code.less(key, self.key, rows)
        self._code.copy(self.key, better, key)
        for register, payload in zip(self.payloads, payloads, strict=True):
            self._code.put(register, better, payload)

    def found(self, within: Mask) -> Mask:
        return self._code.compare(self.payloads[0], ">=", 0, within)


def greatest(code: Assembler, sums: Sequence[Values], but: Values | None = None) -> tuple[Values, Values]:
    """The first class with the greatest sum, leaving out each row's class in `but`, and that sum."""
    winner, top = code.constant(UNDECIDED), code.constant(-math.inf)
    for index, total in enumerate(sums):
        with code.scope():
            better = code.less(
                top, total, ALL_ROWS if but is None else code.without(ALL_ROWS, code.equal(but, index))
            )
            code.put(winner, better, index)
            code.copy(top, better, total)
    return winner, top


class Credit:
    """Follows which rule of a `score` stage did most for, and most against, each class."""

    def __init__(self, code: Assembler, class_count: int) -> None:
        self._code = code
        self._helpers = [Least(code, 1) for _ in range(class_count)]
        self._harmers = [Least(code, 1) for _ in range(class_count)]

    def record(self, numbered: Numbered, degree: Values, fired: Mask) -> None:
        code, points = self._code, numbered.rule.points or 0
        if points:
            if points > 0 and numbered.rule.condition is None:
                key = code.constant(1 / points)  # Positive, so it loses to any rule with a condition.
            elif degree == ONE:
                key = code.constant(round(-abs(points), DECIMALS))
            else:
                key = code.rounded(code.scaled(degree, -abs(points)))
            (self._helpers if points > 0 else self._harmers)[numbered.conclusion].offer(
                key, fired, numbered.number
            )

    def deciding_rule(self, winner: Values, sums: Sequence[Values]) -> Values:
        """OTHERWISE where no rule helped the winner or hurt the runner-up."""
        code, rule = self._code, self._code.constant(OTHERWISE)
        runner_up, _ = greatest(code, sums, but=winner)
        for classes, records in ((runner_up, self._harmers), (winner, self._helpers)):
            for index, record in enumerate(records):
                with code.scope():
                    code.copy(rule, record.found(code.equal(classes, index)), record.payloads[0])
        return rule
