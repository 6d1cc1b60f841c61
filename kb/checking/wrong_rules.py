"""Runs the rules on a table, and finds those that the true classes or amounts speak against."""

import math
import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Engine, evaluate
from kb.engine.outcomes import print_score
from kb.engine.table import Array, Codes, Table
from kb.evaluation.statistics import rule_statistics, tally
from kb.grammar.lowering import LEAST_DEGREE, Lowering
from kb.grammar.model import Rule, Stage
from kb.grammar.printer import print_conclusion
from kb.grammar.problems import Problem, warn
from kb.grammar.syntax.statements import notes_by_statement
from kb.grammar.words import quote
from kb.record import RuleStatistics
from kb.tables.binding import NO_TARGET
from kb.wording import percent

_NOTED_ROWS = re.compile(r"([0-9][0-9,]{0,20}) row")


class CheckRun:
    """The rules applied to a table. `holds` and `decided` count the rows of each rule, by its index."""

    def __init__(self, base: KnowledgeBase, table: Table, is_training_data: bool) -> None:
        self.base, self.rules, self.table = base, base.rules, table
        self.is_training_data = is_training_data
        self.lower = Lowering(base.rules)
        self.engine = Engine(base.rules)
        self.decisions = self.engine.infer(table)
        self.holds = self.engine.coverage(table, np.zeros(table.row_count, np.int32))[0]
        self.decided = tally(self.rules, self.decisions)

    def reaching(self, stage: Stage) -> Array:
        """Whether each row reaches the stage."""
        reaches: Array = self._last_stages >= self.rules.stages.index(stage)
        return reaches

    @cached_property
    def _last_stages(self) -> Array:
        return self.engine.last_stages(self.table, self.decisions)

    def degrees(self, rule: Rule) -> Array:
        degrees: Array = evaluate(self.rules, [self.lower(rule.condition)], self.table).degrees[0]
        return degrees

    def as_learned(self, rule: Rule) -> RuleStatistics | None:
        """The rule's statistics in training, or None if a person has changed it or marked it `keep`."""
        record = self.base.record
        return None if rule.keep or not record.method else record.statistics.get(rule.label)

    def noted_rows(self, rule: Rule) -> int | None:
        """The rows in the rule's `#>` note, which is all the history that an exported file has."""
        note = None if rule.keep else _NOTED_ROWS.match(self._notes.get(rule.layout.line, ""))
        return int(note[1].replace(",", "")) if note else None

    @cached_property
    def _notes(self) -> dict[int, str]:
        return notes_by_statement(self.base.written or "")


FEWEST_ROWS = 3  # Fewer rows say too little about a rule.
LOW_CONFIDENCE = 0.6  # A rule that states less need only beat a guess.
_AMOUNT_ERRORS = 2.5  # How many standard errors off a rule's amount must be.
_STANDARD_ERRORS = 1.5  # How far off a rule's class share must be. Lower gives more false alarms.


class WrongRules:
    """Call it with a rule and its stage, for a warning if the rule is mostly wrong about `labels`."""

    def __init__(self, run: CheckRun, labels: Codes) -> None:
        self._run, self._labels = run, labels
        labelled = np.flatnonzero(labels != NO_TARGET)
        engine, table = run.engine, run.table.take(labelled)
        self._statistics = rule_statistics(engine, table, labels[labelled], engine.infer(table))
        self._shares = np.bincount(labels[labels >= 0], minlength=len(run.rules.classes)) / len(labelled)
        record = run.base.record
        self._is_balanced = bool(record.settings.get("balanced"))
        self._is_weighted = self._is_balanced or bool(
            record.costs_for(run.rules) or record.settings.get("weight")
        )
        self._chances_by_stage: dict[int, Array] = {}

    def __call__(self, rule: Rule, stage: Stage) -> Problem | None:
        rows, right = self._statistics[rule.label].rows, self._statistics[rule.label].right
        # After a hand edit, statistics may come from a refit, so the rule is judged like any other.
        learned = None if self._run.base.record.hand_edited else self._run.as_learned(rule)
        if rows < FEWEST_ROWS or (
            learned and (self._run.is_training_data or (learned.rows, learned.right) == (rows, right))
        ):
            return None
        judge = self._judge_points if stage.traits.concludes == "points" else self._judge_class
        return judge(rule, stage, rows, right)

    def _rate_without(self, rule: Rule, stage: Stage) -> float:
        """How often the rule's conclusion is right for the rows that reach it, whatever its tests."""
        labels, index = self._labels, self._run.rules.classes.index(rule.conclusion)
        reaches = self._run.reaching(stage)
        if stage.traits.in_order:
            deciding = self._run.decisions.rule
            reaches &= (deciding < 0) | (deciding >= self._run.rules.rules.index(rule))
        labels = labels[reaches & (labels != NO_TARGET)]
        low, high = 0 if rule.bound == "at most" else index, math.inf if rule.bound == "at least" else index
        return float(((low <= labels) & (labels <= high)).mean())

    def _judge_class(self, rule: Rule, stage: Stage, rows: int, right: int) -> Problem | None:
        # A rule that competes, has a low confidence, or favours a class by design need only beat a guess.
        is_modest = not stage.traits.in_order or (rule.confidence or 1) < LOW_CONFIDENCE or self._is_weighted
        enough = min(self._rate_without(rule, stage), 0.5) if is_modest and not rule.bound else 0.5
        if right >= enough * rows:
            return None
        # A rule for a rare class is useful if it has a clear lift, though most of its rows are of another.
        usual = self._rate_without(rule, stage)
        if right - rows * usual > _STANDARD_ERRORS * math.sqrt(rows * usual * (1 - usual)):
            return None
        verb = "decides" if stage.traits.in_order else "covers"
        shares = f"{percent(right / rows)}, against {percent(usual)} without its tests"
        message = f"is mostly wrong: it is right for {right:,} of the {rows:,} rows that it {verb} ({shares})"
        fix = f"check its tests, and that {quote(rule.conclusion)} is the class meant"
        return warn("mostly-wrong", rule, message, fix)

    def _judge_points(self, rule: Rule, stage: Stage, rows: int, right: int) -> Problem | None:
        usual, name, sign = self._rate_without(rule, stage), quote(rule.conclusion), np.sign(rule.points or 0)
        noise = _STANDARD_ERRORS * math.sqrt(rows * usual * (1 - usual))
        if sign * (right - rows * usual) >= -noise or not self._hurts(rule, stage):
            return None
        side = "for" if sign > 0 else "against"
        shares = f"{percent(right / rows, 0)}, against {percent(usual, 0)} of all rows"
        message = f"counts {side} {name}, but {right:,} of its {rows:,} rows are {name} ({shares})"
        fix = "check its class and the sign of its points, or run `kb refit`"
        return warn("mostly-wrong", rule, message, fix)

    def _hurts(self, rule: Rule, stage: Stage) -> bool:
        """Whether log loss falls without the rule. It does not if the rule corrects another."""
        index, degrees = self._run.rules.classes.index(rule.conclusion), self._run.degrees(rule)
        rows = np.flatnonzero((self._labels >= 0) & (degrees > LEAST_DEGREE))
        scale = math.log(2) / stage.odds.doubling if stage.odds else 1
        labels, shift = self._labels[rows], -(rule.points or 0) * scale * degrees[rows]
        chance = np.clip(self._chances(stage)[rows, index], 1e-12, 1 - 1e-12)
        gains = shift * (labels == index) - np.logaddexp(np.log1p(-chance), np.log(chance) + shift)
        return bool((gains / self._shares[labels] if self._is_balanced else gains).sum() > 0)

    def _chances(self, stage: Stage) -> Array:
        if id(stage) not in self._chances_by_stage:
            alone = self._run.rules.revised(stages=(replace(stage, choices=()),), otherwise=None)
            scores = Engine(alone).infer(self._run.table, scores=True).scores
            assert scores is not None
            self._chances_by_stage[id(stage)] = scores
        return self._chances_by_stage[id(stage)]


class WrongAmounts:
    """As `WrongRules`, for a numeric target. `actual` is NaN where the true amount is not known."""

    def __init__(self, run: CheckRun, actual: Array) -> None:
        self._run, self._actual = run, actual
        self._errors = actual - run.decisions.amounts
        self._places = {rule.label: index for index, rule in enumerate(run.rules.rules)}

    def __call__(self, rule: Rule, stage: Stage) -> Problem | None:
        run = self._run
        if run.is_training_data and not run.base.record.hand_edited and run.as_learned(rule):
            return None
        if not stage.traits.accumulates:
            return self._judge_amount(rule)
        number = next(index for index, each in enumerate(run.rules.stages) if each is stage)
        rows = (run.decisions.stage == number) & ~np.isnan(self._errors)
        degrees = run.degrees(rule)[rows]
        if np.count_nonzero(degrees) < FEWEST_ROWS or degrees.min() == degrees.max():
            return None
        if rule.is_factor:
            return _judge_factor(rule, degrees, self._actual[rows], self._errors[rows])
        return _judge_points(rule, degrees, self._errors[rows])

    def _judge_amount(self, rule: Rule) -> Problem | None:
        rows = (self._run.decisions.rule == self._places[rule.label]) & ~np.isnan(self._errors)
        if (count := int(rows.sum())) < FEWEST_ROWS:
            return None
        own, plain = self._errors[rows] ** 2, (self._actual[rows] - np.nanmean(self._actual)) ** 2
        if (own - plain).mean() <= _AMOUNT_ERRORS * (own - plain).std(ddof=1) / math.sqrt(count):
            return None
        errors = " against ".join(print_score("rmse", math.sqrt(each.mean())) for each in (own, plain))
        message = f"does worse than the table's mean on the {count:,} rows that it decides: RMSE {errors}"
        return warn("mostly-wrong", rule, message, "check its tests, its amount and the units")


def _judge_points(rule: Rule, degrees: Array, errors: Array) -> Problem | None:
    """Fits the rule's points anew, with the other rules as they are, and sees whether the sign turns."""
    if not rule.points:
        return None
    degrees, errors = degrees - degrees.mean(), errors - errors.mean()
    shift = degrees @ errors / (degrees @ degrees)
    noise = _AMOUNT_ERRORS * np.linalg.norm(degrees * (errors - shift * degrees)) / (degrees @ degrees)
    if (rule.points + shift) * np.sign(rule.points) >= -noise:
        return None
    better = print_score("mae", float(f"{rule.points + shift:.3g}"))
    message = f"gives {print_conclusion(rule)}, but its rows call for about {better}"
    return warn("mostly-wrong", rule, message, "check the sign of its points, or run `kb refit`")


def _judge_factor(rule: Rule, degrees: Array, actual: Array, errors: Array) -> Problem | None:
    """A quasi-Poisson score test: without the rule, do its rows lie on the other side of the rest?"""
    if not rule.factor or actual.min() < 0 or not actual.any():
        return None
    expected = (actual - errors) / rule.factor**degrees
    if not (degrees @ expected > 0 and (1 - degrees) @ expected > 0):
        return None
    expected *= actual.sum() / expected.sum()
    centred, residuals = degrees - np.average(degrees, weights=expected), actual - expected
    dispersion = residuals @ residuals / expected.sum()
    variance = max(dispersion * (centred**2 @ expected), centred**2 @ residuals**2)
    if centred @ residuals * np.sign(rule.factor - 1) >= -_AMOUNT_ERRORS * math.sqrt(variance):
        return None
    ratio = degrees @ actual / (degrees @ expected)
    message = (
        f"gives {print_conclusion(rule)}, but its rows come to {ratio:.2g} times what the other rules give"
    )
    return warn("mostly-wrong", rule, message, "check its factor, or run `kb refit`")
