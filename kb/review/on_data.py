"""The checks that run the rules on a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Engine, evaluate
from kb.engine.table import Array, Codes, Table
from kb.grammar.checks import Findings, check_rules
from kb.grammar.checks.reach import GRADED, is_fallback, is_prototype
from kb.grammar.checks.warning import listed, warn
from kb.grammar.conditions import IsMissing
from kb.grammar.errors import KbError
from kb.grammar.lowering import LEAST_DEGREE, Lowering
from kb.grammar.model import Rule, RuleSet, Stage
from kb.grammar.problems import Problem
from kb.grammar.words import quote
from kb.record import RuleStatistics
from kb.statistics import value_ranges
from kb.tables.binding import NO_TARGET, BoundTable, read_table
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, percent

FEWEST_ROWS_TO_JUDGE = 3
MOST_PROTOTYPES_TO_JUDGE = 20
MANY_MISSING = 0.25
_STANDARD_ERRORS = 1.5
_EXPLAINS_SILENCE = ("never", "shadowed", "duplicate")


def check_on_data(base: KnowledgeBase, data: Data, options: ReadOptions) -> Findings:
    reading = _read(base.rules, data, options)
    found = check_rows(base, reading.table, reading.labels)
    return Findings(found, [*reading.notes, *found.notes])


def check_rows(base: KnowledgeBase, table: Table, labels: Codes | None) -> Findings:
    """Every check, on a table already read."""
    if not table.row_count:
        raise KbError("the data has no rows to check the rules on")
    found = check_rules(base.rules, value_ranges(table))
    dead = {problem.rule for problem in found if problem.code in _EXPLAINS_SILENCE}
    problems = [problem for problem in _Trial(base, table, labels).problems() if problem.rule not in dead]
    return Findings([*found, *problems], found.notes)


def _read(rules: RuleSet, data: Data, options: ReadOptions) -> BoundTable:
    """With the true classes, if the table has them."""
    try:
        return read_table(data, rules.used_attributes, rules.target, options=options)
    except KbError as error:
        if isinstance(data, str) and data == "-":
            raise
        reading = read_table(data, rules.used_attributes, options=options)
        return replace(reading, notes=(*reading.notes, f"did not look for wrong rules: {error}"))


class _Trial:
    def __init__(self, base: KnowledgeBase, table: Table, labels: Codes | None) -> None:
        self._base, self._rules, self._table = base, base.rules, table
        self._lower = Lowering(base.rules)
        unlabelled = np.full(self._table.row_count, NO_TARGET, np.int32)
        self._labels = unlabelled if labels is None else labels
        self._labelled = np.flatnonzero(self._labels != NO_TARGET)
        self._decisions = base.engine.infer(self._table)
        self._holds = base.engine.coverage(self._table, self._labels)[0]
        self._decided = self._tally(np.arange(self._table.row_count))
        self._sizes = np.bincount(self._labels[self._labels >= 0], minlength=len(base.classes))
        # Rules learned for unequal classes or costs are meant to be wrong more often.
        self._is_weighted = bool(base.record.settings.get("balanced") or base.record.settings.get("costs"))
        self._chances: dict[int, Array] = {}

    def problems(self) -> Iterator[Problem]:
        placed = ((stage, rule) for stage in self._rules.stages for rule in stage.rules)
        for index, (stage, rule) in enumerate(placed):
            # Among many prototypes, each is meant to be rare or often outvoted.
            is_crowd = stage.policy in ("vote", "nearest") and len(stage.rules) > MOST_PROTOTYPES_TO_JUDGE
            if rule.condition is not None and not (is_crowd and is_prototype(self._lower(rule.condition))):
                found = (
                    self._silent(index, rule, stage),
                    self._wrong(index, rule, stage),
                    self._skipped(index, rule),
                )
                yield from filter(None, found)

    def _tally(self, rows: Array) -> Array:
        """How many of the rows each rule decided."""
        named = self._decisions.rule[rows]
        return np.bincount(named[named >= 0], minlength=len(self._rules.rules))

    def _degrees(self, rule: Rule) -> Array:
        degrees: Array = evaluate(self._rules, [self._lower(rule.condition)], self._table).degrees[0]
        return degrees

    def _silent(self, index: int, rule: Rule, stage: Stage) -> Problem | None:
        holds, rows = int(self._holds[index]), counted(self._table.row_count, "row")
        if self._decided[index] or is_fallback(stage, self._rules) or (holds and stage.policy != "first"):
            return None
        if holds:
            message = f"never fires: the rules above take all {counted(holds, 'row')} where it holds"
            return warn("never-fires", rule, message, "move it up, or remove it")
        if stage.policy in GRADED and self._degrees(rule).max() > LEAST_DEGREE:
            return None
        fix = "check its values, unless it is meant for rare cases"
        return warn("never-fires", rule, f"never fires: it holds for none of the {rows}", fix)

    @cached_property
    def _labelled_table(self) -> Table:
        return self._table.take(self._labelled)

    @cached_property
    def _records(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Each rule's labelled rows and right rows: where it holds, and where it decides."""
        right = np.flatnonzero((self._decisions.classes == self._labels) & (self._labels >= 0))
        holding = self._base.engine.coverage(self._labelled_table, self._labels[self._labelled])
        return holding, (self._tally(self._labelled), self._tally(right))

    def _wrong(self, index: int, rule: Rule, stage: Stage) -> Problem | None:
        if not len(self._labelled):
            return None
        rows, right = (int(each[index]) for each in self._records[stage.policy == "first"])
        learned = self._as_learned(rule)
        if rows < FEWEST_ROWS_TO_JUDGE or (learned and (learned.rows, learned.right) == (rows, right)):
            return None
        name = quote(rule.conclusion)
        usual = self._sizes[self._rules.classes.index(rule.conclusion)] / len(self._labelled)
        if rule.points is not None:
            lean = (right - rows * usual) * np.sign(rule.points)
            if lean >= -_STANDARD_ERRORS * (rows * usual * (1 - usual)) ** 0.5 or not self._hurts(
                rule, stage
            ):
                return None
            message = (
                f"counts {'for' if rule.points > 0 else 'against'} {name}, but {right:,} of its {rows:,} rows"
            )
            message += f" are {name} ({percent(right / rows, 0)}, against {percent(usual, 0)} of all rows)"
            return warn(
                "mostly-wrong", rule, message, "check its class and the sign of its points, or run `kb refit`"
            )
        # A rule that competes, or that admits to its doubt, need only beat a guess.
        is_modest = (
            stage.policy not in ("first", "bounds") or (rule.confidence or 1) < 0.6 or self._is_weighted
        )
        if right / rows >= (min(usual, 0.5) if is_modest and not rule.bound else 0.5):
            return None
        verb = "decides" if stage.policy == "first" else "covers"
        message = f"is mostly wrong: it is right for {right:,} of the {rows:,} rows that it {verb}"
        return warn("mostly-wrong", rule, message, f"check its tests, and that {name} is the class meant")

    def _hurts(self, rule: Rule, stage: Stage) -> bool:
        """Whether the stage's chances fit the rows better without the rule. A learned correction does not."""
        if id(stage) not in self._chances:
            alone = replace(self._rules, stages=(replace(stage, choices=()),), otherwise=None)
            scores = Engine(alone).infer(self._table, scores=True).scores
            assert scores is not None
            self._chances[id(stage)] = scores
        index, degrees = self._rules.classes.index(rule.conclusion), self._degrees(rule)
        rows = np.flatnonzero((self._labels >= 0) & (degrees > LEAST_DEGREE))
        labels, shift = self._labels[rows], -(rule.points or 0) * degrees[rows]
        chance = np.clip(self._chances[id(stage)][rows, index], 1e-12, 1 - 1e-12)
        gains = shift * (labels == index) - np.logaddexp(np.log1p(-chance), np.log(chance) + shift)
        return bool((gains / self._sizes[labels] if self._is_weighted else gains).sum() > 0)

    @cached_property
    def _often_missing(self) -> dict[str, float]:
        """The share that is missing of each attribute, where that is large and no rule sees to it."""
        parts = (part for rule in self._rules.rules for part in self._rules.walk(rule.condition))
        handled = {part.attribute for part in parts if isinstance(part, IsMissing)}
        shares = {column.name: 1 - float(column.known().mean()) for column in self._table.columns}
        return {
            name: share for name, share in shares.items() if share >= MANY_MISSING and name not in handled
        }

    def _skipped(self, index: int, rule: Rule) -> Problem | None:
        if not self._often_missing or self._fires_as_learned(index, rule):
            return None
        names = [
            each.name
            for each in self._rules.attributes_in([rule.condition])
            if each.name in self._often_missing
        ]
        tests = [self._lower(rule.condition), self._lower(rule.condition, negated=True)]
        if not names or is_prototype(tests[0]):
            return None
        skipped = int((~evaluate(self._rules, tests, self._table).holds.any(axis=0)).sum())
        if not skipped:
            return None
        gaps = listed(
            [f"{quote(name)} is missing in {percent(self._often_missing[name], 0)}" for name in names]
        )
        message = (
            f"is skipped for {skipped:,} of {counted(self._table.row_count, 'row')}, since {gaps} of them"
        )
        return warn(
            "missing", rule, message, f"say what then happens, with a test `{quote(names[0])} is missing`"
        )

    def _as_learned(self, rule: Rule) -> RuleStatistics | None:
        """What a learner saw of the rule and accepted, unless a person has since changed or pinned it."""
        return None if rule.keep else self._base.record.statistics.get(rule.label)

    def _fires_as_learned(self, index: int, rule: Rule) -> bool:
        """A learner weighed the gaps of its table. They are news only if the rule now fires far less."""
        learned, training = self._as_learned(rule), self._base.record.training
        if learned is None or training is None:
            return False
        return bool(2 * self._holds[index] / self._table.row_count >= learned.rows / training.row_count)
