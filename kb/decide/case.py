"""Decides one case. Its reasons are worked out only when they are asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kb.decide.keys import refuse_misnamed
from kb.decide.labels import Label, labels_of
from kb.engine.engine import OTHERWISE, REFUSED, CaseResult, Engine
from kb.engine.table import Table
from kb.explain.refusals import refusal_causes
from kb.explain.results import joined, spelled_amount, table_of
from kb.grammar.messages import KbError
from kb.grammar.model import Decider, Otherwise, RuleSet
from kb.record import OTHERWISE_LABEL
from kb.tables.case import read_case
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import percent

if TYPE_CHECKING:
    from kb.explain.story import Contribution, Story


class Decision:
    """The outcome of one case. Print it for the whole explanation.

    `decision` is the main target's class or amount. It and `rule` are None where no rule decides, and
    `confidence` is None where none is stated.
    """

    def __init__(self, engine: Engine, values: Sequence[float | str | None]) -> None:
        self._engine, self._values = engine, values
        rules, main = engine.rules, engine.lowered.main
        self.decision: Label | None
        if main.amount is None and not main.listed:
            index, confidence, rule, _ = engine.infer_case(values)
            self.decision = self._label(index) if index >= 0 else None
        else:
            result = engine.decide_case(values)[0]
            self.decision = _value(rules.main, result)
            confidence, rule = result.confidence, result.rule
        if rule == REFUSED:
            raise KbError("case-refused", f"the case is refused: {self._refusal()}")
        self.confidence: float | None = confidence if confidence == confidence else None
        self.rule: str | None = (
            rules.rules[rule].label if rule >= 0 else OTHERWISE_LABEL if rule == OTHERWISE else None
        )

    def _label(self, index: int) -> Label:
        target = self._engine.rules.target
        assert target
        return target.classes[index] if target.labels == "text" else labels_of(target)[index]

    def _refusal(self) -> str:
        (cause,) = refusal_causes(self._engine.rules, self._table, np.zeros(1, np.intp))
        return cause

    @cached_property
    def _table(self) -> Table:
        return table_of(self._engine.rules.used_attributes, [self._values])

    @property
    def results(self) -> dict[str, Label | None]:
        """Each target's class or amount, in declared order, with None where it has none."""
        pairs = zip(
            self._engine.rules.deciders, reversed(self._engine.decide_case(self._values)), strict=True
        )
        return {decider.target.name: _value(decider, result) for decider, result in pairs}

    @property
    def points(self) -> float | None:
        """The total on the scale of an `odds` line, or None if no stage with one weighed the case."""
        points = self._engine.decide_case(self._values)[0].points
        return None if math.isnan(points) else points

    @property
    def values(self) -> dict[str, float | str | None]:
        """The case as the rules read it, then the `let` values from it. A date is its days since 1970."""
        rules = self._engine.rules
        table = self._engine.extended(self._table) if rules.lets else self._table
        names = (each.name for each in (*rules.used_attributes, *rules.lets))
        return {name: table[name].value(0) for name in names if name in table}

    @property
    def scores(self) -> dict[Label, float]:
        """Each class's score; empty where no stage weighed the case."""
        return {self._label(index): score for index, score in enumerate(self._story.scores.values())}

    @property
    def counted(self) -> tuple[Contribution, ...]:
        """The rules that counted, stage by stage."""
        return self._story.counted

    @property
    def reasons(self) -> tuple[Contribution, ...]:
        """What counted against the other outcome, points missed included, the weightiest first."""
        return self._story.reasons

    @property
    def explanation(self) -> str:
        return self._story.text

    @cached_property
    def _story(self) -> Story:
        from kb.explain.story import Story

        return Story(self._engine, self._table)

    @property
    def headline(self) -> str:
        if self.decision is None:
            return "Undecided"
        rules = self._engine.rules
        assert rules.target
        result, stage = self._engine.decide_case(self._values)[0], self._engine.infer_case(self._values)[3]
        if rules.target.kind == "amount":
            return f"{rules.target.name} = {spelled_amount(result.amount)}"
        return joined(rules.target, result.classes) + sureness(rules, stage, self.confidence)

    def __str__(self) -> str:
        return f"{self.headline}\n\n{self.explanation}"

    def __repr__(self) -> str:
        return f"Decision(decision={self.decision!r}, confidence={self.confidence!r}, rule={self.rule!r})"


def _value(decider: Decider, result: CaseResult) -> Label | None:
    """A target's result in Python. If any stage can list classes, it is always text."""
    target = decider.target
    if target.kind == "amount":
        return None if math.isnan(result.amount) else result.amount + 0.0
    if not result.classes:
        return None
    if target.labels == "text" or any(stage.traits.lists_classes for stage in decider.stages):
        return joined(target, result.classes)
    return labels_of(target)[result.classes[0]]


def sureness(rules: RuleSet, stage: int, confidence: float | None) -> str:
    """What follows the class in a headline. A `choose` line or a cost may pick a class that is unlikely."""
    if confidence is None:
        return ""
    if stage < len(rules.stages):
        own = rules.stages[stage]
        is_chosen = bool(own.choices or (rules.costs and own.traits.concludes == "points"))
    else:
        is_chosen = isinstance(rules.otherwise, Otherwise) and rules.otherwise.confidence is None
    return f", with {'a chance of' if is_chosen else 'confidence'} {percent(confidence)}"


def decide(engine: Engine, case: Mapping[str, Any], options: ReadOptions = DEFAULTS) -> Decision:
    """Decides a case. Absent attributes are missing, and other keys are ignored unless they may mean one."""
    if not hasattr(case, "keys"):
        raise KbError("bad-case", f"a case is a dict from attribute to value, not a `{type(case).__name__}`")
    attributes = engine.rules.used_attributes
    values = read_case(case, attributes, options)
    if None in values:
        blank = [each for each, value in zip(attributes, values, strict=True) if value is None]
        refuse_misnamed(case, blank, engine.rules, options)
    return Decision(engine, values)
