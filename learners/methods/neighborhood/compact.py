"""Covers each class with a few balls that have their own attributes, and writes them as checklists."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.table import Array, Examples
from kb.engine.threads import map_threads
from kb.grammar.conditions import AtLeast
from kb.grammar.model import Otherwise, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.neighborhood.checklists import Checklist, Stakes, grow
from kb.learners.methods.neighborhood.windows import windows_round, written
from kb.learners.pairwise import rule_limit
from kb.learners.pairwise.sample import affordable, informative
from kb.learners.shared.costs import row_weights

_MOST_TESTS = 10
_STAGE = "checklists"

# Prices, in rows covered.
_WRONG_ROW = 2.0
_TEST = 0.5
_FURTHER_RULE = 1.0


class _Ball(NamedTuple):
    label: int
    checklist: Checklist
    is_first: bool


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    search = _Search(affordable(examples, options, monitor), options)
    points = search.points
    balls = [] if points.is_trivial else search.cover(monitor)
    if not balls:
        return points.majority_rules()
    stage = Stage(
        "first", tuple(map(search.rule, sorted(balls, key=search.confidence, reverse=True))), _STAGE
    )
    without_rule = points.class_sizes.copy()
    without_rule[[ball.label for ball in balls]] = 0
    if without_rule.any() and len(balls) == options.max_rules:
        return RuleSet(stages=(stage,), otherwise=Otherwise(points.classes[int(without_rule.argmax())]))
    return points.with_fallback(RuleSet(stages=(stage,)))


class _Search:
    def __init__(self, examples: Examples, options: Options) -> None:
        self.points, self._options = informative(examples, without_rare=True), options
        self._weights = row_weights(examples, options.balanced)

    def cover(self, monitor: Monitor) -> list[_Ball]:
        """Every class's first ball, then the worthiest of their next ones, up to the limit on rules."""
        covers = {label: self._cover_class(label) for label in self.points.present_classes}
        waiting = [ball for cover in covers.values() if (ball := next(cover, None))]
        balls: list[_Ball] = []
        while waiting and len(balls) < rule_limit(self._options, len(covers)):
            waiting.sort(key=lambda ball: (ball.is_first, ball.checklist.worth, -ball.label))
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
        condition = AtLeast(ball.checklist.needed, tuple(written(self.points, *each) for each in bounds))
        return Rule(
            "", condition, self.points.classes[ball.label], confidence=round(self.confidence(ball), 2)
        )

    def _cover_class(self, label: int) -> Iterator[_Ball]:
        own = self.points.labels == label
        prices = (float(self._weights[own].mean()), _WRONG_ROW * float(self._weights[~own].mean()), _TEST)
        uncovered, is_first = own & self.points.has_values, True
        while uncovered.any():
            best = self._best(
                np.flatnonzero(uncovered), Stakes(pack_mask(uncovered), pack_mask(~own), *prices)
            )
            if not best.needed or (best.worth < _FURTHER_RULE and not is_first):
                return
            yield _Ball(label, best, is_first)
            uncovered, is_first = uncovered & ~unpack_mask(best.inside, len(own)), False

    def _best(self, rows: Array, stakes: Stakes) -> Checklist:
        points, most_tests = self.points, self._options.max_conditions or _MOST_TESTS
        count = min(int(self._options.settings["centres"]), len(rows))
        centres = points.rows[rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]]
        grown = map_threads(
            lambda centre: grow(points.values, windows_round(points, centre), stakes, most_tests), centres
        )
        return max(grown, key=lambda each: each.worth)
