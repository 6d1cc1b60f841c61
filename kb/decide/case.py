"""Decides one case. Its reasons are worked out only when they are asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from kb.grammar.messages import KbError
from kb.record import OTHERWISE_LABEL
from kb.tables.case import read_case
from kb.tables.cells.spelling import fold
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import percent, shown

if TYPE_CHECKING:
    from kb.engine.engine import Engine
    from kb.explain.story import Contribution, Story

_MISSPELLING = 0.8  # How alike two names must be, by difflib's ratio. Lower would refuse unrelated keys.


class Decision:
    """The outcome of one case. Print it for the whole explanation.

    `decision` and `rule` are None where no rule decides, and `confidence` is None where none is stated.
    """

    def __init__(self, engine: Engine, values: Sequence[float | str | None]) -> None:
        self._engine, self._values = engine, values
        decision, confidence, rule, _ = engine.infer_case(values)
        rules = engine.rules
        self.decision: str | None = rules.classes[decision] if decision >= 0 else None
        self.confidence: float | None = confidence if confidence == confidence else None
        self.rule: str | None = (
            rules.rules[rule].label if rule >= 0 else OTHERWISE_LABEL if decision >= 0 else None
        )

    @property
    def values(self) -> dict[str, float | str | None]:
        """The case as the rules read it. A date is its days since 1970."""
        names = (attribute.name for attribute in self._engine.rules.used_attributes)
        return dict(zip(names, self._values, strict=True))

    @property
    def scores(self) -> dict[str, float]:
        """Each class's score; empty where no rule decides."""
        return self._story.scores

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
        return self.decision + (
            "" if self.confidence is None else f", with confidence {percent(self.confidence)}"
        )

    def __str__(self) -> str:
        return f"{self.headline}\n\n{self.explanation}"

    def __repr__(self) -> str:
        return f"Decision(decision={self.decision!r}, confidence={self.confidence!r}, rule={self.rule!r})"


def decide(engine: Engine, case: Mapping[str, Any], options: ReadOptions = DEFAULTS) -> Decision:
    """Decides a case. Absent attributes are missing, and unknown keys are ignored unless misspelled."""
    if not hasattr(case, "keys"):
        raise KbError("bad-case", f"a case is a dict from attribute to value, not a `{type(case).__name__}`")
    attributes = engine.rules.used_attributes
    values = read_case(case, attributes, options)
    if None in values:
        absent = [each.name for each, value in zip(attributes, values, strict=True) if value is None]
        declared = engine.rules.attribute_by_name
        if strays := [key for key in case.keys() if key not in declared]:  # noqa: SIM118 (may be a pandas row)
            _refuse_misspellings(tuple(strays), tuple(name for name in absent if name not in case))
    return Decision(engine, values)


@lru_cache(maxsize=256)
def _refuse_misspellings(strays: tuple[object, ...], absent: tuple[str, ...]) -> None:
    keys = {fold(str(key)): str(key) for key in strays}
    for name in absent:
        if fold(name) not in keys and (close := get_close_matches(fold(name), keys, 1, _MISSPELLING)):
            raise KbError(
                "unknown-attribute",
                f"the rules have no attribute {shown(keys[close[0]])}; did you mean {shown(name)}? "
                f"If {shown(name)} is really missing, give it an empty value.",
            )
