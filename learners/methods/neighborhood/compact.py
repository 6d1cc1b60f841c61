"""Covers each class with a few balls that have their own attributes, and writes them as checklists."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.table import Array, Examples
from kb.engine.threads import map_threads
from kb.grammar.conditions import AtLeast
from kb.grammar.model import Otherwise, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.neighborhood.checklists import (
    Checklist,
    CoverObjective,
    grow,
    window_condition,
    windows_round,
)
from kb.learners.pairwise import rule_limit
from kb.learners.pairwise.sample import affordable, informative
from kb.learners.rows.costs import row_weights

_MOST_TESTS = 10

# In units of one row covered. Raising them gives purer rules, shorter rules and fewer rules respectively.
_WRONG_ROW_PENALTY = 2.0
_TEST_PRICE = 0.5
_LEAST_LATER_SCORE = 1.0


class _Ball(NamedTuple):
    label: int
    checklist: Checklist
    is_first: bool


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    search = _ChecklistSearch(affordable(examples, options, monitor), options)
    points = search.points
    balls = [] if points.is_trivial else search.cover(monitor)
    if not balls:
        return points.majority_rules()
    balls.sort(key=search.confidence, reverse=True)
    stage = Stage("first", tuple(map(search.rule, balls)), "checklists")
    without_rule = points.class_sizes.copy()
    without_rule[[ball.label for ball in balls]] = 0
    if without_rule.any() and len(balls) == options.max_rules:
        return RuleSet.of(
            points.target, stage, otherwise=Otherwise(points.classes[int(without_rule.argmax())])
        )
    return points.with_fallback(RuleSet.of(points.target, stage))


class _ChecklistSearch:
    def __init__(self, examples: Examples, options: Options) -> None:
        self.points, self._options = informative(examples, without_rare=True), options
        self._weights = row_weights(examples, options.balanced)

    def cover(self, monitor: Monitor) -> list[_Ball]:
        """Every class's first ball, and then the best of their later ones, up to the limit on rules."""
        covers = {label: self._cover_class(label) for label in self.points.present_classes}
        waiting = [ball for cover in covers.values() if (ball := next(cover, None))]
        balls: list[_Ball] = []
        while waiting and len(balls) < rule_limit(self._options, len(covers)):
            waiting.sort(key=lambda ball: (ball.is_first, ball.checklist.score, -ball.label))
            balls.append(waiting.pop())
            if following := next(covers[balls[-1].label], None):
                waiting.append(following)
            monitor.progress("Finding rules", len(balls))
        return balls

    def confidence(self, ball: _Ball) -> float:
        inside = unpack_mask(ball.checklist.inside, self.points.count)
        own = inside & (self.points.labels == ball.label)
        return float((self._weights[own].sum() + 1) / (self._weights[inside].sum() + 2))

    def rule(self, ball: _Ball) -> Rule:
        windows = ball.checklist.windows
        bounds = zip(windows.attributes, windows.lows, windows.highs, strict=True)
        condition = AtLeast(
            ball.checklist.needed, tuple(window_condition(self.points, *each) for each in bounds)
        )
        confidence = round(self.confidence(ball), 2)
        return Rule("", condition, self.points.classes[ball.label], confidence=confidence)

    def _cover_class(self, label: int) -> Iterator[_Ball]:
        own = self.points.labels == label
        reward, penalty = self._weights[own].mean(), _WRONG_ROW_PENALTY * self._weights[~own].mean()
        uncovered, is_first = own & self.points.has_values, True
        while uncovered.any():
            objective = CoverObjective(pack_mask(uncovered), pack_mask(~own), reward, penalty, _TEST_PRICE)
            best = self._best(np.flatnonzero(uncovered), objective)
            if not best.needed or (best.score < _LEAST_LATER_SCORE and not is_first):
                return
            yield _Ball(label, best, is_first)
            uncovered, is_first = uncovered & ~unpack_mask(best.inside, len(own)), False

    def _best(self, rows: Array, objective: CoverObjective) -> Checklist:
        """The best checklist that grows from a centre, of some evenly spaced among these rows."""
        points, most_tests = self.points, self._options.max_conditions or _MOST_TESTS
        count = min(int(self._options.settings["centres"]), len(rows))
        centres = points.rows[rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]]
        grown = map_threads(
            lambda centre: grow(points.values, windows_round(points, centre), objective, most_tests), centres
        )
        return max(grown, key=lambda each: each.score)
