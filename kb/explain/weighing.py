"""Which rules counted for each row, and which are its reasons. The engine has already decided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kb.engine.engine import UNDECIDED, Decisions
from kb.engine.table import Array, Floats
from kb.explain.evidence import Evidence, Examiner, is_long_table
from kb.explain.values import Values
from kb.grammar.lowering import LEAST_DEGREE
from kb.grammar.model import DECIMALS, starts_from_zero

LONG_STAGE = 30
LISTED_OF_LONG_STAGE = 5
"""An explanation lists only this many rules of a `vote` or `strongest` stage that is past `LONG_STAGE`."""
_WINNER_FIRST = 100.0
"""More than any difference of gaps, so that the winner's rules are listed before the others."""


@dataclass(frozen=True)
class Entries:
    """Pairs of a row and a rule, sorted by row, with the rule that counts most first.

    `missed` marks a rule that fell short.
    """

    rows: Array
    rules: Array
    missed: Array

    def take(self, picks: Array) -> Self:
        return type(self)(*(column[picks] for column in vars(self).values()))


class Account:
    """One stage's part in the decisions for some rows. Its matrices are (the stage's rules, rows)."""

    def __init__(
        self, examiner: Examiner, number: int, evidence: Evidence, decisions: Decisions, values: Values
    ) -> None:
        rules = examiner.rules
        self.number, self.stage = number, rules.stages[number]
        self.traits, self.figures = self.stage.traits, evidence.stages[number]
        self.first = sum(len(each.rules) for each in rules.stages[:number])
        self.classes = rules.classes
        self.decided: Array = decisions.stage == number
        self.reached: Array = (decisions.stage >= number) | (decisions.stage == UNDECIDED)
        self.is_amount = decisions.amounts is not None
        self._winner, self._rule = decisions.classes, decisions.rule
        self._examiner, self._evidence, self._values = examiner, evidence, values

    @cached_property
    def degrees(self) -> Floats:
        numbers = range(self.first, self.first + len(self.stage.rules))
        wholes, matches = [self._examiner.checks_of(each).whole for each in numbers], self._evidence.matches
        return matches.degrees[wholes] if self.traits.graded else matches.holds[wholes].astype(np.float64)

    @cached_property
    def weighed(self) -> Array:
        """The rows that the stage decided, or weighed and then passed on since no `choose` line was met."""
        has_total = self._fired.any(0) | starts_from_zero(self.stage, self._examiner.rules)
        return np.asarray(self.reached & has_total)

    @cached_property
    def worth(self) -> Floats:
        """What each rule gives each row at degree 1: points, a factor, a strength or a vote."""
        if not self.traits.graded:
            return np.broadcast_to(1.0, self.degrees.shape)
        stated = [rule.confidence if rule.points is None else rule.points for rule in self.stage.rules]
        worth = np.broadcast_to(
            _column([1 if each is None else each for each in stated], np.float64), self.degrees.shape
        )
        if formulas := {place: rule.amount for place, rule in enumerate(self.stage.rules) if rule.amount}:
            worth = worth.copy()
            worth[list(formulas)] = list(map(self._values.of, formulas.values()))
        return worth

    def gives(self, places: Array | int, rows: Array) -> Array:
        """Whether the rule at each of these places in the stage gave its result to that row."""
        if self.traits.one_rule_decides:
            return np.asarray(self._rule[rows] == self.first + places)
        return np.asarray(self._fired[places, rows] & self.weighed[rows])

    @cached_property
    def _fired(self) -> Array:
        return self.degrees > LEAST_DEGREE

    @cached_property
    def _deciding(self) -> Array:
        return np.asarray(self.first + np.arange(len(self.stage.rules))[:, None] == self._rule)

    @cached_property
    def _conclusions(self) -> Array:
        place = {name: index for index, name in enumerate(self.classes or [""])}
        return _column([place[rule.conclusion] for rule in self.stage.rules], np.intp)

    @cached_property
    def _tested(self) -> Array:
        """Whether what each rule gives depends on the row."""
        varies = [
            rule.condition is not None or rule.is_added or (rule.is_factor and rule.factor is None)
            for rule in self.stage.rules
        ]
        return _column(varies, np.bool_)

    @cached_property
    def counted(self) -> Entries:
        """The rules that an explanation lists for each row."""
        idle = 1 if self.traits.concludes == "factor" else 0
        listed = self._fired & self.weighed & (self.worth != idle)
        if self.traits.one_rule_decides:
            listed = self._deciding
        elif self.traits.concludes == "bound":
            listed = listed & self._is_tightest()
        entries = self._ranked(
            listed | self._deciding, self._weights(), self._deciding, np.zeros_like(listed)
        )
        if self.traits.totals and self.traits.concludes == "class" and len(self.stage.rules) > LONG_STAGE:
            return entries.take(places_in(entries.rows) < LISTED_OF_LONG_STAGE)
        return entries

    @cached_property
    def stopping(self) -> Entries:
        """The rule at which each row stopped, as it needs a decision that gave nothing."""
        stopped_by = self._evidence.stopped_by
        numbers = stopped_by - self.first
        rows = np.flatnonzero((numbers >= 0) & (numbers < len(self.stage.rules)))
        return Entries(rows, stopped_by[rows].astype(np.intp), np.ones(len(rows), bool))

    @cached_property
    def reasons(self) -> Entries:
        """What counted against the other outcome. `always` rules say nothing about a row, so none is here.

        A sum of points or a list of classes has no other outcome, so its reasons are the rules that counted.
        A list of amounts gives its deciding rule or, if it has none, the rules that did not hold.
        """
        if self.is_amount and self.traits.in_order:
            missed = self.reached & ~self.decided & self._tested
            listed = (self._deciding & self._tested) | missed
            return self._ranked(listed, self.degrees, self._deciding, missed)
        if self.is_amount or self.traits.lists_classes:
            return self.counted.take(self._tested[self.counted.rules - self.first, 0])
        if self.traits.concludes == "points":
            return self._score_reasons()
        is_own = self._conclusions == self._winner
        listed = self._deciding | (self._fired & self.decided & is_own & (not self.traits.in_order))
        missed = np.zeros_like(listed)
        if self.traits.in_order:
            missed = self.reached & ~is_own & ~np.logical_or.accumulate(self._fired) & ~listed
        weights = np.where(missed, -np.inf, self._weights())
        return self._ranked((listed | missed) & self._tested, weights, self._deciding, missed)

    def _score_reasons(self) -> Entries:
        """How far each rule fell short of the best that it could have done for the other outcome."""
        favoured = self._winner
        if (odds := self.stage.odds) and odds.reasons_for is not None:
            favoured = np.full_like(favoured, self.classes.index(odds.reasons_for))
        is_winner = np.arange(len(self.classes))[:, None] == favoured
        other = np.where(is_winner, -np.inf, self.figures.totals).argmax(0)
        side = (self._conclusions == favoured) * 1.0 - (self._conclusions == other)
        missed = side * self.worth < 0
        effect = (np.abs(side * self.worth) * np.where(missed, 1 - self.degrees, self.degrees)).round(
            DECIMALS
        )
        listed = ((effect > 0) & self.weighed | self._deciding & ~self.decided) & self._tested
        return self._ranked(listed, effect, self._deciding & ~self.decided, missed & self.weighed)

    def _weights(self) -> Floats:
        """The sort key of a row's rules: their effect, or else the winner's rules first, nearest first."""
        if self.traits.concludes == "factor":
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.asarray(np.abs(self.degrees * np.log(self.worth)))
        if self.traits.graded:
            return np.asarray(np.abs(self.degrees * self.worth))
        if self.traits.lists_classes:
            return np.zeros_like(self.degrees)
        return np.asarray(_WINNER_FIRST * (self._conclusions == self._winner) - self.figures.gaps)

    def _is_tightest(self) -> Array:
        """Whether no rule that holds sets a tighter bound of the same kind."""
        is_floor = _column([rule.bound == "at least" for rule in self.stage.rules], np.bool_)
        return np.asarray(self._conclusions == np.where(is_floor, *self.figures.limits))

    def _ranked(self, listed: Array, weights: Floats, leading: Array, missed: Array) -> Entries:
        rules, rows = np.nonzero(listed)
        order = np.lexsort((np.where(leading[rules, rows], -np.inf, -weights[rules, rows]), rows))
        rules, rows = rules[order], rows[order]
        return Entries(rows, rules + self.first, missed[rules, rows])


class TableAccount(Account):
    """A long table's part. Each row hears only of the rule that decided it, so no matrix is filled."""

    @cached_property
    def degrees(self) -> Floats:
        return np.broadcast_to(self.decided * 1.0, (len(self.stage.rules), len(self.decided)))

    @cached_property
    def weighed(self) -> Array:
        return self.decided

    @cached_property
    def counted(self) -> Entries:
        rows = np.flatnonzero(self.decided)
        return Entries(rows, self._rule[rows].astype(np.intp), np.zeros(len(rows), bool))

    @cached_property
    def reasons(self) -> Entries:
        deciding = (self.stage.rules[number - self.first] for number in self.counted.rules.tolist())
        return self.counted.take(np.array([rule.condition is not None for rule in deciding], bool))


def accounts(
    examiner: Examiner, evidence: Evidence, decisions: Decisions, values: Values
) -> Iterator[Account]:
    for number, stage in enumerate(examiner.rules.stages):
        yield (TableAccount if is_long_table(stage) else Account)(
            examiner, number, evidence, decisions, values
        )


def places_in(rows: Array) -> Array:
    """Each entry's place among those of its row, from 0. The rows must be sorted."""
    places: Array = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return places


def _column(values: Sequence[object], dtype: type) -> Array:
    return np.array(values, dtype)[:, None]
