"""Counts the rows that were refused, left undecided or short of a value, and words the notes on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import filterfalse
from weakref import WeakKeyDictionary

import numpy as np

from kb.engine.engine import OTHERWISE, REFUSED, UNDECIDED, Decisions, Engine
from kb.engine.table import Array, Column, Table
from kb.grammar.conditions import IsMissing, columns_of
from kb.grammar.expressions import Expression, sources
from kb.grammar.graph.declared import NO_TYPICAL_VALUES, REFIT, graded_columns, without_typical_values
from kb.grammar.messages import Note
from kb.grammar.model import Decider, Otherwise, RuleSet, Stage
from kb.wording import all_shown, counted, listed, shown

_ATTRIBUTES_NAMED = 3


class Uses:
    """`first` has the index of the first rule of one decision that needs each attribute's value.

    `typical` has the first such rule in which typical values stand in, and `failing` the first in a `score`
    stage that has neither those nor points for a blank, by attribute and tested column. `amounts` has the
    rules whose amount needs the attribute. An `is missing` test needs no value.
    """

    def __init__(self, rules: RuleSet, decider: Decider) -> None:
        self.target, self._rules, stages = decider.target.name, rules, decider.stages
        self.first: dict[str, int] = {}
        self.typical: dict[str, int] = {}
        self.failing: dict[tuple[str, str], int] = {}
        self.amounts: dict[str, list[int]] = {}
        self._inputs: dict[str, list[str]] = {}
        start = 0
        for stage in stages:
            self._add_stage(start, stage)
            start += len(stage.rules)
        if isinstance(decider.otherwise, Otherwise):
            self._add_amount(OTHERWISE, decider.otherwise.amount)
        # The last entry serves both `otherwise` and UNDECIDED, whose rows have been through every stage.
        self._stage_ends = np.cumsum([*(len(stage.rules) for stage in stages), 0], dtype=np.int32) - 1
        self._in_order = np.array([*(stage.traits.in_order for stage in stages), False])

    def _add_stage(self, start: int, stage: Stage) -> None:
        rules = self._rules
        has_typical = stage.traits.graded and any(each.usually for each in (*rules.attributes, *rules.lets))
        tested: dict[str, int] = {}
        graded: dict[str, int] = {}
        for index, rule in enumerate(stage.rules, start):
            self._add_amount(index, rule.amount)
            for test in rules.walk(rule.condition):
                if not isinstance(test, IsMissing):
                    tested.update(dict.fromkeys(filterfalse(tested.__contains__, columns_of(test)), index))
            for column in graded_columns(rule.condition, rules) if has_typical else ():
                if rules.attribute_by_name[column].usually:
                    graded.setdefault(column, index)
        for firsts, columns in ((self.first, tested), (self.typical, graded)):
            for column, index in columns.items():
                for name in self._attributes_of(column):
                    firsts.setdefault(name, index)
        for column, place in without_typical_values(stage, rules).items():
            for name in self._attributes_of(column):
                self.failing.setdefault((name, column), start + place)

    def _add_amount(self, index: int, amount: Expression | None) -> None:
        for source in sources(amount) if amount else ():
            for name in self._attributes_of(source.name):
                self.amounts.setdefault(name, []).append(index)

    def _attributes_of(self, column: str) -> list[str]:
        """The column, or the attributes of its formula. Another target has none, as it has its own `Uses`."""
        if column not in self._inputs:
            own = self._rules.attribute_by_name[column]
            names = [column] if own in self._rules.attributes else []
            if own.formula:
                names = [name for each in self._rules.uses[column] for name in self._attributes_of(each)]
            self._inputs[column] = list(dict.fromkeys(names))
        return self._inputs[column]

    def reach(self, decisions: Decisions) -> Array:
        """The index of the last rule that each row met, which is negative for a refused row."""
        stages = np.maximum(decisions.stage, UNDECIDED)
        stopped = self._in_order.take(stages) | (decisions.rule == REFUSED)
        return np.where(stopped, decisions.rule, self._stage_ends.take(stages))


_USES: WeakKeyDictionary[Engine, list[Uses]] = WeakKeyDictionary()


def _uses_of(engine: Engine) -> list[Uses]:
    """Made once for each engine, and only when a table has a blank, since it goes through every test."""
    if engine not in _USES:
        _USES[engine] = [Uses(engine.rules, each) for each in engine.rules.deciders]
    return _USES[engine]


@dataclass
class Tally:
    """Counts of the rows that did not get an ordinary decision. `undecided` leaves out the `refused` rows.

    `lacking` counts the rows without a value that they need, and `blanks` counts those by attribute. Typical
    values stood in for the attributes in `stood_in`, and a `score` stage had none for the columns in
    `failed`. `without_amount` counts the rows whose deciding rule gave no number.
    """

    row_count: int = 0
    undecided: int = 0
    refused: int = 0
    without_amount: int = 0
    first_refusal: str = ""
    lacking: int = 0
    blanks: Counter[str] = field(default_factory=Counter)
    stood_in: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)

    def count(self, engine: Engine, table: Table, decisions: Decisions, first_row: int) -> None:
        self.row_count += table.row_count
        undecided = int(np.count_nonzero(decisions.classes == UNDECIDED))
        if undecided:
            refused = np.flatnonzero(decisions.rule == REFUSED)
            self.undecided += undecided - len(refused)
            self.count_refused(engine.rules, table, refused, first_row)
        if decisions.amounts is not None:
            self.without_amount += int(np.count_nonzero(np.isnan(decisions.amounts))) - undecided
        if blanks := {each.name: ~each.known() for each in table.columns if _has_blanks(each)}:
            lacking: dict[str, Array] = {}
            for each in _uses_of(engine):
                for name, rows in self._lacking(each, decisions.others.get(each.target, decisions), blanks):
                    lacking[name] = lacking[name] | rows if name in lacking else rows
            self.blanks += Counter({name: int(np.count_nonzero(rows)) for name, rows in lacking.items()})
            self.lacking += int(np.count_nonzero(reduce(np.logical_or, lacking.values(), np.zeros(1, bool))))

    def _lacking(
        self, uses: Uses, decisions: Decisions, blanks: dict[str, Array]
    ) -> Iterator[tuple[str, Array]]:
        """Attributes, each with rows in which this decision needs it and it is blank."""
        reach = uses.reach(decisions)
        reached_by_all = reach.min()

        def reaching(name: str, rule: int) -> Array:
            return blanks[name] if rule <= reached_by_all else blanks[name] & (reach >= rule)

        for name in filter(blanks.__contains__, uses.first):
            yield name, reaching(name, uses.first[name])
            if name in uses.typical and reaching(name, uses.typical[name]).any():
                self.stood_in.add(name)
        for (name, column), rule in uses.failing.items():
            if name in blanks and reaching(name, rule).any():
                self.failed.add(column)
        for name in filter(blanks.__contains__, uses.amounts):
            # An `if` may give an amount without the blank.
            assert decisions.amounts is not None
            yield (
                name,
                blanks[name] & np.isnan(decisions.amounts) & np.isin(decisions.rule, uses.amounts[name]),
            )

    def count_refused(self, rules: RuleSet, table: Table, rows: Array, first_row: int = 1) -> None:
        self.refused += len(rows)
        if len(rows) and not self.first_refusal:
            from kb.explain.results import refusal_causes

            (cause,) = refusal_causes(rules, table, rows[:1])
            self.first_refusal = f"row {first_row + rows[0]:,}: {cause}"

    def add(self, other: Tally, source: object = None) -> None:
        """Adds another table's counts. `source` names it, if it is one of several."""
        self.row_count += other.row_count
        self.undecided += other.undecided
        self.refused += other.refused
        self.without_amount += other.without_amount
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
        if self.without_amount:
            cause = "the deciding line's arithmetic lacked a value, or had no finite result"
            yield Note("amounts-missing", f"{self._share(self.without_amount)} got no amount: {cause}.")
        if self.lacking:
            yield self._blanks_note()
        if self.failed:
            names = all_shown(sorted(self.failed, key=lambda name: (-self.blanks[name], name)))
            fault = (
                f"The points have no typical values for {names}, so a blank counted as failing each test. "
            )
            yield Note(NO_TYPICAL_VALUES, fault + REFIT + " adds them.")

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


def _has_blanks(column: Column) -> bool:
    """One quick pass: the least value is NaN, or the missing code, only if a cell is blank."""
    least = column.values.min(initial=0)
    return bool(least < 0 if column.is_category else np.isnan(least))
