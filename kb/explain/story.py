"""One case's explanation, as records and as a page of text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from textwrap import indent

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Table
from kb.explain.evidence import Check
from kb.explain.explanations import Explanations, explainer_of
from kb.explain.narration import Narration
from kb.explain.reasons import CardEntries
from kb.explain.results import spelled_amount
from kb.explain.weighing import Account, Entries
from kb.grammar.conditions import AttributeTest, Chain, Relation
from kb.grammar.expressions import Name
from kb.grammar.graph.reasons import Reason
from kb.grammar.model import DECIMALS
from kb.grammar.printer import print_condition


@dataclass(frozen=True)
class Finding:
    """One test as the rule writes it. `value` is the case's, or what the test measures or works out.

    An aside is a part of an `or` that did nothing for the rule.
    """

    test: str
    value: float | str | None
    holds: bool
    degree: float
    text: str
    is_aside: bool = False


@dataclass(frozen=True)
class Contribution:
    """What one rule did or, if `missed`, would have done. `points` are None outside a `score` stage.

    A card's reason is about an `attribute`, and its `points` are those lost against the best band.
    `target` names the rule's decision, if that is not the main one. `factor` is what a rule of a `product`
    stage multiplied by.
    """

    rule: str
    conclusion: str
    points: float | None
    degree: float
    missed: bool
    tests: tuple[Finding, ...]
    because: str | None
    effect: str
    attribute: str | None = None
    target: str | None = None
    factor: float | None = None

    def __str__(self) -> str:
        joint = "" if not self.tests else ", but" if self.missed and not self.attribute else ", as"
        suffix = f" for {self.target}" if self.target else ""
        lines = [f"{self.attribute or self.rule}{suffix}: {self.effect}{joint}"]
        lines += (f"    {each.text}" for each in self.tests if not each.is_aside)
        if asides := [each.text for each in self.tests if each.is_aside]:
            lines.append("    though " + ", ".join(asides))
        if self.because and self.missed and self.attribute:
            lines.append(f'    — missed "{self.because}"')
        return "\n".join(lines + ([f"    — {self.because}"] if self.because and not self.missed else []))


class Story:
    """The explanation of one case, which is the table's only row."""

    def __init__(self, engine: Engine, table: Table) -> None:
        self._engine, self._rules = engine, engine.rules
        self._table = table

    @cached_property
    def _explanations(self) -> Explanations:
        return Explanations(explainer_of(self._engine), self._table, self._engine.infer(self._table))

    @property
    def scores(self) -> dict[str, float]:
        scores = self._engine.infer(self._table, scores=True).scores
        assert scores is not None
        pairs = zip(self._rules.classes, scores[0].tolist(), strict=True)
        return {name: score for name, score in pairs if not math.isnan(score)}

    @cached_property
    def counted(self) -> tuple[Contribution, ...]:
        main = self._explanations.main
        return tuple(
            each for account in main.accounts for each in self._contributions(main, account, account.counted)
        )

    @cached_property
    def reasons(self) -> tuple[Contribution, ...]:
        explanations = self._explanations
        count = max(len(self._rules.all_rules), 1)
        found: dict[int, Contribution] = {}
        for narration, account, entries, places in explanations.ranked_reasons(count):
            if isinstance(entries, CardEntries):
                card_reason = partial(self._card_reason, narration, account)
                own: Iterator[Contribution] = map(card_reason, entries.reasons, entries.gaps.tolist())
            else:
                own = self._contributions(narration, account, entries)
            target = None if narration is explanations.main else narration.examiner.name
            found.update(zip(places.tolist(), (replace(each, target=target) for each in own), strict=True))
        return tuple(found[place] for place in sorted(found))

    @cached_property
    def text(self) -> str:
        explanations = self._explanations
        blocks = self._blocks(explanations.main)
        for narration in explanations.others:
            if own := self._blocks(narration):
                (heading,) = explanations.heading(narration, np.zeros(1, np.intp))[1]
                blocks.append(f"{heading}\n" + indent("\n".join(own), "    "))
        blocks.append("\n".join(said.item() for _, said in explanations.lets()))
        return "\n\n".join(filter(None, [*blocks, *explanations.closing()[1]]))

    def _blocks(self, narration: Narration) -> list[str]:
        blocks = list(narration.opening()[1])
        for account in narration.accounts:
            blocks += narration.summary(account)[1].tolist()
            told = self._contributions(narration, account, narration.told(account))
            blocks.append("\n".join(map(str, told)))
        return list(filter(None, [*blocks, *narration.limits()[1]]))

    def _contributions(
        self, narration: Narration, account: Account, entries: Entries
    ) -> Iterator[Contribution]:
        for number, missed in zip(entries.rules.tolist(), entries.missed.tolist(), strict=True):
            yield self._contribution(narration, account, number, missed)

    def _contribution(
        self, narration: Narration, account: Account, number: int, missed: bool
    ) -> Contribution:
        rule, row = narration.rules.rules[number], np.zeros(1, np.intp)
        points = round(narration.amounts(account, number, row, missed).item(), DECIMALS)
        findings = narration.findings(account, number, row, missed)
        return Contribution(
            rule.label,
            rule.conclusion,
            points if rule.points is not None or (rule.is_added and not math.isnan(points)) else None,
            account.degrees.item(number - account.first, 0),
            missed,
            tuple(self._finding(narration, check, said, aside) for check, _, said, aside in findings),
            rule.because,
            narration.effects(account, number, row, missed).item(),
            factor=points if rule.is_factor and not math.isnan(points) else None,
        )

    def _card_reason(
        self, narration: Narration, account: Account, reason: Reason, gap: float
    ) -> Contribution:
        band = self._contribution(narration, account, reason.rule, reason.missed)
        side = "above its lowest" if gap > 0 else "below its best"
        effect = f"{spelled_amount(abs(gap))} {'point' if abs(gap) == 1 else 'points'} {side} band"
        return replace(band, points=abs(gap), effect=effect, attribute=reason.column)

    def _finding(self, narration: Narration, check: Check, sentences: Array, is_aside: bool) -> Finding:
        test, matches, values = check.test, narration.matches, self._explanations.values
        value: float | str | None = matches.measures.item(check.plain, 0)
        if isinstance(test, AttributeTest):
            value = values.cell(Name(test.attribute), 0)
        elif isinstance(test, Relation | Chain):
            value = values.cell(test.left if isinstance(test, Relation) else test.middle, 0)
        return Finding(
            print_condition(test, self._rules),
            value,
            matches.holds.item(check.plain, 0),
            matches.degrees.item(check.plain, 0),
            sentences.item(),
            is_aside,
        )
