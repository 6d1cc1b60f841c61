"""Which rules counted for each row, and which are its reasons. The engine has already decided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.engine.engine import UNDECIDED, Decisions, Evaluation
from kb.engine.table import Array, Floats
from kb.explain.evidence import Examiner
from kb.grammar.lowering import LEAST_DEGREE, Count
from kb.grammar.model import DECIMALS, Stage

LONG_STAGE = 30
LISTED_OF_LONG_STAGE = 5
"""Of a longer `vote` or `strongest` stage, an explanation lists only this many rules."""


@dataclass(frozen=True)
class Entries:
    """Rules beside rows, sorted by row, the weightiest first. `missed` marks a rule that fell short."""

    rows: Array
    rules: Array
    missed: Array

    def take(self, picks: Array) -> Entries:
        return Entries(self.rows[picks], self.rules[picks], self.missed[picks])

    @property
    def places(self) -> Array:
        """Each entry's place among those of its row, from 0."""
        places: Array = np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)
        return places


class Account:
    """One stage's part in the decisions. Its matrices have a row a rule and a column a table row."""

    def __init__(
        self, examiner: Examiner, number: int, first: int, evidence: Evaluation, decisions: Decisions
    ) -> None:
        rules = examiner.rules
        self.stage: Stage = rules.stages[number]
        self.first = first
        self.classes = rules.classes
        self.decided: Array = decisions.stage == number
        self.reached: Array = (decisions.stage >= number) | (decisions.stage == UNDECIDED)
        self._evidence, self._winner = evidence, decisions.classes
        self._checks = examiner.by_rule[first : first + len(self.stage.rules)]
        place = {name: index for index, name in enumerate(rules.classes)}
        self._conclusions = _column([place[rule.conclusion] for rule in self.stage.rules], np.intp)
        self._tested = _column([rule.condition is not None for rule in self.stage.rules], np.bool_)
        self._deciding = first + np.arange(len(self.stage.rules))[:, None] == decisions.rule
        self.is_graded = self.stage.policy in ("score", "strongest")
        wholes = [each.whole for each in self._checks]
        self.degrees: Array = evidence.degrees[wholes] if self.is_graded else evidence.holds[wholes] * 1.0
        self._fired = self.degrees > LEAST_DEGREE
        self.weighed: Array = self.reached & self._fired.any(0)
        """The rows that the stage decided, or weighed and then passed on since no `choose` line was met."""

    @cached_property
    def worth(self) -> Floats:
        """What each rule gives at degree 1: points, a strength or a vote."""
        policy, rules = self.stage.policy, self.stage.rules
        stated = [rule.points if policy == "score" else rule.confidence for rule in rules]
        return _column([1 if each is None or not self.is_graded else each for each in stated], np.float64)

    @cached_property
    def totals(self) -> Floats | None:
        """A row a class: its points, votes or greatest strength. None where the policy has none."""
        if self.stage.policy not in ("score", "vote", "strongest"):
            return None
        totals = np.zeros((len(self.classes), len(self.decided)))
        combine = np.maximum if self.stage.policy == "strongest" else np.add
        for index, given in zip(self._conclusions[:, 0], self.degrees * self.worth, strict=True):
            combine(totals[index], given, out=totals[index])
        return totals.round(DECIMALS)

    @cached_property
    def counted(self) -> Entries:
        listed = self._fired & self.weighed & (self.worth != 0)
        if self.stage.policy in ("first", "nearest"):
            listed = self._deciding
        elif self.stage.policy == "bounds":
            listed = listed & self._is_tightest()
        entries = self._ranked(
            listed | self._deciding, self._weights(), self._deciding, np.zeros_like(listed)
        )
        if self.stage.policy in ("vote", "strongest") and len(self.stage.rules) > LONG_STAGE:
            return entries.take(entries.places < LISTED_OF_LONG_STAGE)
        return entries

    @cached_property
    def reasons(self) -> Entries:
        """What counted against the other outcome. `always` rules say nothing about a row, so none is here."""
        if self.stage.policy == "score":
            return self._score_reasons()
        is_own = self._conclusions == self._winner
        listed = self._deciding | (self._fired & self.decided & is_own & (self.stage.policy != "first"))
        missed = np.zeros_like(listed)
        if self.stage.policy == "first":
            missed = self.reached & ~is_own & ~np.logical_or.accumulate(self._fired) & ~listed
        weights = np.where(missed, -np.inf, self._weights())
        return self._ranked((listed | missed) & self._tested, weights, self._deciding, missed)

    def _score_reasons(self) -> Entries:
        """How far each rule fell short of the best that it could have done for the other outcome."""
        assert self.totals is not None
        is_winner = np.arange(len(self.classes))[:, None] == self._winner
        other = np.where(is_winner, -np.inf, self.totals).argmax(0)
        side = (self._conclusions == self._winner) * 1.0 - (self._conclusions == other)
        missed = side * self.worth < 0
        effect = (np.abs(side * self.worth) * np.where(missed, 1 - self.degrees, self.degrees)).round(
            DECIMALS
        )
        listed = ((effect > 0) & self.weighed | self._deciding & ~self.decided) & self._tested
        return self._ranked(listed, effect, self._deciding & ~self.decided, missed & self.weighed)

    def _weights(self) -> Floats:
        if self.is_graded:
            return np.asarray(np.abs(self.degrees * self.worth))
        weights: Floats = 100.0 * (self._conclusions == self._winner)  # More than any difference of gaps.
        for own, each in zip(weights, self._checks, strict=True):
            measure = self._evidence.measures[each.gap_row]
            if isinstance(each.gap, Count):
                own += (measure - each.gap.needed) / len(each.gap.parts)
            elif each.gap:
                own += np.abs(measure - each.gap.value)
        return weights

    def _is_tightest(self) -> Array:
        """Whether no rule that holds sets a tighter bound of the same kind."""
        is_floor = _column([rule.bound == "at least" for rule in self.stage.rules], np.bool_)
        floor = np.where(self._fired & is_floor, self._conclusions, -1).max(0, initial=-1)
        top = len(self.classes)
        ceiling = np.where(self._fired & ~is_floor, self._conclusions, top).min(0, initial=top)
        tightest: Array = self._conclusions == np.where(is_floor, floor, ceiling)
        return tightest

    def _ranked(self, listed: Array, weights: Floats, leading: Array, missed: Array) -> Entries:
        rules, rows = np.nonzero(listed)
        order = np.lexsort((np.where(leading[rules, rows], -np.inf, -weights[rules, rows]), rows))
        rules, rows = rules[order], rows[order]
        return Entries(rows, rules + self.first, missed[rules, rows])


def accounts(examiner: Examiner, evidence: Evaluation, decisions: Decisions) -> Iterator[Account]:
    first = 0
    for number, stage in enumerate(examiner.rules.stages):
        yield Account(examiner, number, first, evidence, decisions)
        first += len(stage.rules)


def _column(values: Sequence[object], dtype: type) -> Array:
    return np.array(values, dtype)[:, None]
