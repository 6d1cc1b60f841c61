"""Decides one case. Its reasons are worked out only when they are asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kb.decide.keys import refuse_misnamed
from kb.decide.labels import Label, labels_of
from kb.grammar.graph.stages import REFUSED
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.record import OTHERWISE_LABEL
from kb.tables.case import read_case
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import percent

if TYPE_CHECKING:
    from kb.engine.engine import Engine
    from kb.explain.story import Contribution, Story


class Decision:
    """The outcome of one case. Print it for the whole explanation.

    `decision` and `rule` are None where no rule decides, and `confidence` is None where none is stated.
    """

    def __init__(self, engine: Engine, values: Sequence[float | str | None]) -> None:
        self._engine, self._values = engine, values
        decision, confidence, rule, self._stage = engine.infer_case(values)
        if rule == REFUSED:
            raise KbError("case-refused", f"the case is refused: {self._refusal()}")
        rules, self._class = engine.rules, decision
        self.decision: Label | None = self._label(decision) if decision >= 0 else None
        self.confidence: float | None = confidence if confidence == confidence else None
        self.rule: str | None = (
            rules.rules[rule].label if rule >= 0 else OTHERWISE_LABEL if decision >= 0 else None
        )

    def _label(self, index: int) -> Label:
        target = self._engine.rules.target
        assert target
        return target.classes[index] if target.labels == "text" else labels_of(target)[index]

    def _refusal(self) -> str:
        """The cause, as the explanation words it."""
        return self.explanation.removeprefix("Refused: ")

    @property
    def values(self) -> dict[str, float | str | None]:
        """The case as the rules read it. A date is its days since 1970."""
        names = (attribute.name for attribute in self._engine.rules.used_attributes)
        return dict(zip(names, self._values, strict=True))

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

        return Story(self._engine, self._values)

    @property
    def headline(self) -> str:
        if self.decision is None:
            return "Undecided"
        rules = self._engine.rules
        return rules.classes[self._class] + sureness(rules, self._stage, self.confidence)

    def __str__(self) -> str:
        return f"{self.headline}\n\n{self.explanation}"

    def __repr__(self) -> str:
        return f"Decision(decision={self.decision!r}, confidence={self.confidence!r}, rule={self.rule!r})"


def sureness(rules: RuleSet, stage: int, confidence: float | None) -> str:
    """What follows the class in a headline. A `choose` line or a cost may pick a class that is unlikely."""
    if confidence is None:
        return ""
    is_chosen = any(
        each.choices or (rules.costs and each.traits.concludes == "points")
        for each in rules.stages[stage : stage + 1]
    )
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
