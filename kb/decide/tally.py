"""Counts the rows that were refused, left undecided or short of a value, and words the notes on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kb.engine.engine import REFUSED, UNDECIDED, Decisions
from kb.engine.table import Array, Column, Table
from kb.grammar.conditions import AttributeTest, IsMissing, Near
from kb.grammar.messages import Note, Phrase
from kb.grammar.model import Rule, RuleSet
from kb.wording import all_shown, counted, listed, shown

NO_TYPICAL_VALUES = "no-typical-values"
_ATTRIBUTES_NAMED = 3


class Uses:
    """Where the rules first need each attribute's value, as a rule's index. `is missing` needs none.

    `scored` has the first such rule in a `score` stage, and `graded` the first in a stage with degrees.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.first: dict[str, int] = {}
        self.graded: dict[str, int] = {}
        self.scored: dict[str, int] = {}
        placed = ((stage.traits, rule) for stage in rules.stages for rule in stage.rules)
        for index, (traits, rule) in enumerate(placed):
            for name in _needed(rules, rule):
                self.first.setdefault(name, index)
                if traits.graded:
                    self.graded.setdefault(name, index)
                if traits.concludes == "points":
                    self.scored.setdefault(name, index)
        # The last entry serves both `otherwise` and UNDECIDED, whose rows have been through every stage.
        self._stage_ends = np.cumsum([*(len(stage.rules) for stage in rules.stages), 0], dtype=np.int32) - 1
        self._in_order = np.array([*(stage.traits.in_order for stage in rules.stages), False])

    def reach(self, decisions: Decisions) -> Array:
        """The index of the last rule that each row met, which is negative for a refused row."""
        stages = np.maximum(decisions.stage, UNDECIDED)
        stopped = self._in_order.take(stages) | (decisions.rule == REFUSED)
        return np.where(stopped, decisions.rule, self._stage_ends.take(stages))


@dataclass
class Tally:
    """`undecided` leaves out the `refused` rows. `lacking` counts those without a value that they need.

    `blanks` counts those rows by attribute. Typical values stood in for the attributes in `stood_in`, and a
    `score` stage had none for those in `failed`.
    """

    row_count: int = 0
    undecided: int = 0
    refused: int = 0
    first_refusal: str = ""
    lacking: int = 0
    blanks: Counter[str] = field(default_factory=Counter)
    stood_in: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)

    def count(self, rules: RuleSet, uses: Uses, table: Table, decisions: Decisions, first_row: int) -> None:
        self.row_count += table.row_count
        if undecided := int(np.count_nonzero(decisions.classes == UNDECIDED)):
            refused = np.flatnonzero(decisions.rule == REFUSED)
            self.undecided += undecided - len(refused)
            self.count_refused(rules, table, refused, first_row)
        if gappy := [name for name in uses.first if _has_blanks(table[name])]:
            self._count_blanks(rules, uses, [table[name] for name in gappy], uses.reach(decisions))

    def _count_blanks(self, rules: RuleSet, uses: Uses, columns: list[Column], reach: Array) -> None:
        lacking, reached_by_all = np.zeros(len(reach), bool), reach.min()

        def reaching(rows: Array, rule: int) -> Array:
            return rows if rule <= reached_by_all else rows & (reach >= rule)

        for column in columns:
            name = column.name
            blank = reaching(~column.known(), uses.first[name])
            lacking |= blank
            self.blanks += Counter({name: int(np.count_nonzero(blank))})
            has_typical = rules.attribute_by_name[name].usually
            names, first = (self.stood_in, uses.graded) if has_typical else (self.failed, uses.scored)
            if name in first and reaching(blank, first[name]).any():
                names.add(name)
        self.lacking += int(np.count_nonzero(lacking))

    def count_refused(self, rules: RuleSet, table: Table, rows: Array, first_row: int = 1) -> None:
        self.refused += len(rows)
        if len(rows) and not self.first_refusal:
            from kb.explain.refusals import refusal_causes

            (cause,) = refusal_causes(rules, table, rows[:1])
            self.first_refusal = f"row {first_row + rows[0]:,}: {cause}"

    def add(self, other: Tally, source: object = None) -> None:
        """Adds another table's counts. `source` names it, if it is one of several."""
        self.row_count += other.row_count
        self.undecided += other.undecided
        self.refused += other.refused
        if other.first_refusal and not self.first_refusal:
            self.first_refusal = f"{source}, {other.first_refusal}" if source else other.first_refusal
        self.lacking += other.lacking
        self.blanks += other.blanks
        self.stood_in |= other.stood_in
        self.failed |= other.failed

    def refusal_note(self) -> Note:
        which = ", at" if self.refused == 1 else ". The first is"
        return Note("rows-refused", f"Refused {self._share(self.refused)}{which} {self.first_refusal}.")

    def count_notes(self) -> Iterator[Note]:
        if self.refused:
            yield self.refusal_note()
        if self.lacking:
            yield self._blanks_note()
        if self.failed:
            names = all_shown(name for name, _ in self.blanks.most_common() if name in self.failed)
            fault = (
                f"The points have no typical values for {names}, so a blank counted as failing each test. "
            )
            yield Note(NO_TYPICAL_VALUES, fault + Phrase("`kb.refit`", "`kb refit`") + " adds them.")

    def _blanks_note(self) -> Note:
        commonest = self.blanks.most_common()
        named = listed([f"{shown(name)} in {rows:,}" for name, rows in commonest], _ATTRIBUTES_NAMED)
        if not self.stood_in:
            outcome = "No typical values stood in"
        elif self.stood_in == self.blanks.keys():
            outcome = "Typical values stood in"
        else:
            names = all_shown((name for name, _ in commonest if name in self.stood_in), _ATTRIBUTES_NAMED)
            outcome = f"Typical values stood in only for {names}"
        lacked = f"{self._share(self.lacking)} lacked a value that the rules use"
        return Note("values-missing", f"{lacked}: {named}. {outcome}.")

    def _share(self, rows: int) -> str:
        return f"{rows:,} of {counted(self.row_count, 'row')}"


def _needed(rules: RuleSet, rule: Rule) -> Iterator[str]:
    for part in rules.walk(rule.condition):
        if isinstance(part, Near):
            yield from (name for name, _ in part.centre)
        elif isinstance(part, AttributeTest) and not isinstance(part, IsMissing):
            yield part.attribute


def _has_blanks(column: Column) -> bool:
    """One quick pass: the least value is NaN, or the missing code, only if a cell is blank."""
    least = column.values.min(initial=0)
    return bool(least < 0 if column.is_category else np.isnan(least))
