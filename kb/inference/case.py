"""Decides one case. Its reasons are worked out only when they are asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from kb.engine.engine import OTHERWISE, REFUSED, CaseResult, Engine
from kb.engine.table import Table
from kb.explain.results import date_of, joined, refusal_causes, spelled_result, table_of, title_of
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, Decider, Label, Otherwise, RuleSet, labels_of
from kb.grammar.words import fold
from kb.record import OTHERWISE_LABEL
from kb.tables.case import read_case, reader_of
from kb.tables.cells.spelling import Categories, Names
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import all_shown, percent, shown

Result = Label | date | None

_SAME_NAME, _SIMILAR_NAME = 0.8, 0.6
"""How alike two names are, by difflib's ratio. A key that names an identifier must reach the first."""
_SHORTEST_STEM = 3
_IDENTIFIER = re.compile(
    r"(?:.*[\W_])?(?i:id|uu?id|guid|key|ref|reference|row|index|tag|name)|.*[a-z]I[dD]|(?i:id)[\W_].*"
)


def refuse_misnamed(
    case: Mapping[Any, Any], blank: Sequence[Attribute], rules: RuleSet, options: ReadOptions
) -> None:
    """Raises if a key that the rules do not know could be meant for a `blank` attribute that has no key.

    It could if the names are alike, or if its value suits the attribute and it does not name an identifier.
    """
    declared = rules.attribute_by_name
    if not (absent := [each for each in blank if each.name not in case]):
        return
    if rules.lets or rules.others:
        _refuse_derived(case, absent, rules)
    if not (strays := [key for key in case.keys() if key not in declared]):  # noqa: SIM118 (may be a pandas row)
        return
    assert rules.target
    names = tuple(each.name for each in absent)
    for key, name, is_alike in _possible_misnamings(tuple(strays), names, (*declared, rules.target.name)):
        if is_alike or _suits(case[key], absent[names.index(name)], options):
            raise KbError(
                "unknown-attribute",
                f"the rules have no attribute {shown(str(key))}; did you mean {shown(name)}? "
                f"If {shown(name)} is really missing, give it an empty value.",
            )


def _refuse_derived(case: Mapping[Any, Any], absent: Sequence[Attribute], rules: RuleSet) -> None:
    """Raises if the case gives a `let` or another target in place of the attributes that it comes from."""
    given = Names(map(str, case.keys()))
    for name in (*(each.name for each in rules.lets), *(each.target.name for each in rules.others)):
        if given.find(name):
            needed = rules.behind([name])
            if lacking := [each.name for each in absent if each.name in needed and not given.find(each.name)]:
                raise KbError(
                    "derived-given",
                    f"{shown(name)} is worked out by the rules, so a case cannot give it. "
                    f"Give {all_shown(lacking)}, with an empty value for what is really missing.",
                )


@lru_cache(maxsize=256)
def _possible_misnamings(
    strays: tuple[object, ...], absent: tuple[str, ...], declared: tuple[str, ...]
) -> list[tuple[object, str, bool]]:
    """Each key with an attribute that it may mean, and whether its name alone says so."""
    known, given = Names(declared), Names(map(str, strays))
    unknown = [key for key in strays if not known.find(str(key))]
    pairs = [
        (_likeness(str(key), name), key, name) for name in absent if not given.find(name) for key in unknown
    ]
    return [
        (key, name, likeness >= _SIMILAR_NAME)
        for likeness, key, name in sorted(pairs, key=lambda pair: -pair[0])
        if likeness >= _SAME_NAME or not _IDENTIFIER.fullmatch(str(key))
    ]


def _likeness(key: str, name: str) -> float:
    key, name = fold(key), fold(name)
    shorter, longer = sorted((key, name), key=len)
    is_stem = len(shorter) >= _SHORTEST_STEM and shorter in longer
    return max(SequenceMatcher(None, key, name).ratio(), _SIMILAR_NAME * is_stem)


def _suits(value: object, attribute: Attribute, options: ReadOptions) -> bool:
    """Whether the value is one of the attribute's categories. Any number would suit any numeric attribute."""
    with suppress(KbError):
        (read,) = read_case({attribute.name: value}, [attribute], options)
        return read in Categories.of(attribute, options).known
    return False


if TYPE_CHECKING:
    from kb.explain.story import Contribution, Story


class Decision:
    """The outcome of one case. Print it for the whole explanation.

    `decision` is the main target's class, amount or date. It and `rule` are None where no rule decides, and
    `confidence` is None where none is stated.
    """

    def __init__(self, engine: Engine, values: Sequence[float | str | None]) -> None:
        self._engine, self._values = engine, values
        rules, main = engine.rules, engine.lowered.main
        self.decision: Result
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
    def results(self) -> dict[str, Result]:
        """The result of each target that is not internal, in declared order, or None where it has none."""
        pairs = zip(
            self._engine.rules.deciders, reversed(self._engine.decide_case(self._values)), strict=True
        )
        return {each.target.name: _value(each, result) for each, result in pairs if not each.target.internal}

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
            return f"{title_of(rules.target)} = {spelled_result(result.amount, rules.target)}"
        return joined(rules.target, result.classes) + sureness(rules, stage, self.confidence)

    def __str__(self) -> str:
        return f"{self.headline}\n\n{self.explanation}"

    def __repr__(self) -> str:
        return f"Decision(decision={self.decision!r}, confidence={self.confidence!r}, rule={self.rule!r})"


def _value(decider: Decider, result: CaseResult) -> Result:
    """A target's result in Python. If any stage can list classes, it is always text."""
    target = decider.target
    if target.is_date:
        return date_of(result.amount)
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
    attributes, reader = engine.rules.used_attributes, reader_of(engine.rules, options)
    case = reader.flat(case)
    values = reader.read(case)
    if None in values:
        blank = [each for each, value in zip(attributes, values, strict=True) if value is None]
        refuse_misnamed(case, blank, engine.rules, options)
    return Decision(engine, values)
