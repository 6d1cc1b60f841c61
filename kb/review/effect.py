"""What a change of rules does to rows whose class is known."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Decisions
from kb.engine.metrics import Confusion
from kb.engine.table import Codes
from kb.grammar.messages import KbError, Note, option
from kb.record import OTHERWISE_LABEL
from kb.tables.binding import BoundTable, read_table
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, percent

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One knowledge base's decisions, as indices of the classes that the two have between them."""

    base: KnowledgeBase
    decisions: Decisions
    classes: Codes
    confusion: Confusion

    def rule(self, row: int) -> str | None:
        index = int(self.decisions.rule[row])
        return self.base.rules.rules[index].label if index >= 0 else [OTHERWISE_LABEL, None][index]


@dataclass(frozen=True, eq=False)
class Effect:
    """What a change does to a table. `fixed`, `broken` and `other` list the changed rows, from 1."""

    before: Outcomes
    after: Outcomes
    actual: Codes
    fixed: list[int]
    broken: list[int]
    other: list[int]
    is_training_data: bool
    notes: tuple[Note, ...]

    @property
    def p_value(self) -> float:
        """McNemar's exact test: how often a fair coin would split the rows at least this unevenly."""
        count = len(self.fixed) + len(self.broken)
        log_all = math.lgamma(count + 1) - count * math.log(2)
        tail = range(min(len(self.fixed), len(self.broken)) + 1)
        logs = (log_all - math.lgamma(heads + 1) - math.lgamma(count - heads + 1) for heads in tail)
        return min(1.0, 2 * math.fsum(map(math.exp, logs)))

    @property
    def costs(self) -> Mapping[str, float]:
        """The costs of mistakes that the later side was learned with, or else the earlier."""
        return self.after.base.record.costs or self.before.base.record.costs

    @property
    def heading(self) -> str:
        rows = counted(self.after.confusion.row_count, "row")
        return f"On {rows}: {len(self.fixed):,} fixed, {len(self.broken):,} broken"

    @property
    def verdict(self) -> str:
        """Whether the change helped, and whether that could be chance, in plain words."""
        if not (self.fixed or self.broken or self.other):
            return "No decision changes."
        gain = len(self.fixed) - len(self.broken)
        sentences = ["Accuracy is the same."]
        if gain:
            result = f"{counted(abs(gain), 'row')} {'better' if gain > 0 else 'worse'}"
            sentences = [f"Accuracy is {result}, {_judge(self.p_value)}."]
        if referred := int((self.after.classes[np.array(self.broken, int) - 1] < 0).sum()):
            sentences.append(f"Of the broken rows, {referred:,} went undecided rather than wrong.")
        if spared := int((self.after.classes[np.array(self.other, int) - 1] < 0).sum()):
            sentences.append(f"{counted(spared, 'wrong decision')} went undecided{' too' * bool(referred)}.")
        if self.costs:
            sentences.append(self._cost_verdict())
            if self.before.confusion.undecided != self.after.confusion.undecided:
                sentences.append("That takes an undecided row to cost nothing.")
        return "\n".join(sentences)

    def _cost_verdict(self) -> str:
        prices = np.array([*(self.costs.get(name, 1) for name in self.after.confusion.classes), 0], float)
        old, new = ((side.classes >= 0) & (side.classes != self.actual) for side in (self.before, self.after))
        savings = prices[self.actual] * (old.astype(float) - new)
        saved = float(savings.sum())
        if not saved:
            return "The cost is the same."
        # Between equally good rules each row's saving is as likely to be a loss, so the sum is about normal.
        distance = abs(saved) - np.abs(savings[savings != 0]).min()
        p_value = math.erfc(max(distance, 0) / math.sqrt(2 * np.square(savings).sum()))
        return f"The cost {'falls' if saved > 0 else 'rises'} by {abs(saved):,.10g}, {_judge(p_value)}."

    def rows(self) -> Iterator[dict[str, Any]]:
        """A record for each row whose decision changed: the broken ones, the fixed ones, then the rest."""
        names = [*self.after.confusion.classes, None]
        for effect, rows in {"broken": self.broken, "fixed": self.fixed, "neither": self.other}.items():
            for row in rows:
                yield {
                    "row": row,
                    "effect": effect,
                    "actual": names[self.actual[row - 1]],
                    "before": names[self.before.classes[row - 1]],
                    "after": names[self.after.classes[row - 1]],
                    "rule_before": self.before.rule(row - 1),
                    "rule_after": self.after.rule(row - 1),
                }


def _judge(p_value: float) -> str:
    judgement = "is unlikely to be chance" if p_value < SIGNIFICANCE_LEVEL else "could well be chance"
    often = (
        "under 1%" if p_value < 0.01 else "nearly all" if p_value > 0.99 else f"about {percent(p_value, 0)}"
    )
    return f"which {judgement}: between equally good rules, such a gap shows up {often} of the time"


def measure_effect(before: KnowledgeBase, after: KnowledgeBase, data: Data, options: ReadOptions) -> Effect:
    engines = before.engine, after.engine
    readings = _read_for_both(before, after, data, options)
    classes = tuple(dict.fromkeys(after.classes + before.classes))
    old_labels, new_labels = (
        _recoded(reading.labels, base, classes)
        for base, reading in zip((before, after), readings, strict=True)
    )
    actual = np.where(new_labels >= 0, new_labels, old_labels)
    judged = actual >= 0
    if not judged.any():
        raise KbError(
            "no-labelled-rows",
            "no row of the data has a class that the rules know, so nothing can be compared",
        )
    sides = []
    for base, engine, reading in zip((before, after), engines, readings, strict=True):
        decisions = engine.infer(reading.table)
        decided = _recoded(decisions.classes, base, classes)
        sides.append(
            Outcomes(base, decisions, decided, Confusion.of(classes, actual[judged], decided[judged]))
        )
    old, new = sides
    changed = judged & (old.classes != new.classes)
    was_right, is_right = old.classes == actual, new.classes == actual
    groups = is_right, was_right, ~is_right & ~was_right
    fixed, broken, other = ((np.flatnonzero(changed & group) + 1).tolist() for group in groups)
    is_training_data = any(base.record.was_trained_on(readings[0].fingerprint) for base in (before, after))
    notes = [*readings[0].notes, *readings[1].notes, *after.record.reading_notes(options.missing)]
    return Effect(old, new, actual, fixed, broken, other, is_training_data, tuple(dict.fromkeys(notes)))


def _read_for_both(
    before: KnowledgeBase, after: KnowledgeBase, data: Data, options: ReadOptions
) -> tuple[BoundTable, BoundTable]:
    """Reads the data for each side. One reading serves both, unless they declare a column differently."""
    old, new = before.rules, after.rules
    assert old.target and new.target
    if (old.target.name, old.target.cuts) != (new.target.name, new.target.cuts):
        fault = f"{before.reference} and {after.reference} have different targets"
        raise KbError("targets-differ", fault + "; leave out " + option("data"))
    attributes = list(dict.fromkeys(old.used_attributes + new.used_attributes))
    if old.target == new.target and len(attributes) == len({each.name for each in attributes}):
        reading = read_table(data, attributes, new.target, options=options)
        return reading, reading
    if isinstance(data, str) and data == "-":
        raise KbError(
            "stdin-read-twice",
            "these rules declare a column differently, so the data is read twice; give it as a file",
        )
    return (
        read_table(data, old.used_attributes, old.target, options=options),
        read_table(data, new.used_attributes, new.target, options=options),
    )


def _recoded(codes: Codes | None, base: KnowledgeBase, classes: tuple[str, ...]) -> Codes:
    """Indices of the base's classes as indices of `classes`, with -1 for no class."""
    assert codes is not None
    places = np.array([*map(classes.index, base.classes), -1], np.int32)
    return places[np.maximum(codes, -1)]
