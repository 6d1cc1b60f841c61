"""One case's explanation, as records and as a page of text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Table
from kb.explain.evidence import Check, examiner_of
from kb.explain.narration import Narration
from kb.explain.weighing import Account, Entries
from kb.grammar.conditions import AttributeTest
from kb.grammar.model import DECIMALS
from kb.grammar.printer import print_condition


@dataclass(frozen=True)
class Finding:
    """One test as the rule writes it. `value` is the case's, or the similarity, distance, rank or count."""

    test: str
    value: float | str | None
    holds: bool
    degree: float
    text: str


@dataclass(frozen=True)
class Contribution:
    """What one rule did or, if `missed`, would have done. `points` are None outside a `score` stage."""

    rule: str
    conclusion: str
    points: float | None
    degree: float
    missed: bool
    tests: tuple[Finding, ...]
    because: str | None
    effect: str

    def __str__(self) -> str:
        joint = "" if not self.tests else ", but" if self.missed else ", as"
        lines = [f"{self.rule}: {self.effect}{joint}", *(f"    {each.text}" for each in self.tests)]
        return "\n".join(lines + ([f"    — {self.because}"] if self.because and not self.missed else []))


class Story:
    """The explanation of one case, which is the table's only row."""

    def __init__(self, engine: Engine, table: Table) -> None:
        self._engine, self._rules = engine, engine.rules
        self._table = table
        self._decisions = engine.infer(self._table, scores=True)

    @cached_property
    def _narration(self) -> Narration:
        return Narration(examiner_of(self._engine), self._table, self._decisions)

    @property
    def scores(self) -> dict[str, float]:
        assert self._decisions.scores is not None
        pairs = zip(self._rules.classes, self._decisions.scores[0].tolist(), strict=True)
        return {name: score for name, score in pairs if not math.isnan(score)}

    @cached_property
    def counted(self) -> tuple[Contribution, ...]:
        accounts = self._narration.accounts
        return tuple(each for account in accounts for each in self._contributions(account, account.counted))

    @cached_property
    def reasons(self) -> tuple[Contribution, ...]:
        accounts = reversed(self._narration.accounts)
        return tuple(each for account in accounts for each in self._contributions(account, account.reasons))

    @cached_property
    def text(self) -> str:
        narration = self._narration
        blocks = list(narration.opening()[1])
        for account in narration.accounts:
            blocks += narration.summary(account)[1].tolist()
            blocks.append("\n".join(map(str, self._contributions(account, account.counted))))
        return "\n\n".join(filter(None, [*blocks, *narration.closing()[1]]))

    def _contributions(self, account: Account, entries: Entries) -> Iterator[Contribution]:
        narration, row = self._narration, np.zeros(1, np.intp)
        for number, missed in zip(entries.rules.tolist(), entries.missed.tolist(), strict=True):
            rule = self._rules.rules[number]
            points = round(narration.amounts(account, number, row, missed).item(), DECIMALS)
            findings = narration.findings(account, number, row, missed)
            yield Contribution(
                rule.label,
                rule.conclusion,
                None if rule.points is None else points,
                account.degrees.item(number - account.first, 0),
                missed,
                tuple(self._finding(check, sentences) for check, _, sentences in findings),
                rule.because,
                narration.effects(account, number, row, missed).item(),
            )

    def _finding(self, check: Check, sentences: Array) -> Finding:
        test, matches = check.test, self._narration.matches
        measure = matches.measures.item(check.plain, 0)
        return Finding(
            print_condition(test, self._rules),
            self._table[test.attribute].value(0) if isinstance(test, AttributeTest) else measure,
            matches.holds.item(check.plain, 0),
            matches.degrees.item(check.plain, 0),
            sentences.item(),
        )
