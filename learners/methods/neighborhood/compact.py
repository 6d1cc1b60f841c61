"""Covers each class with a few checklists: at least M of N tests, each a window round a training row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.degrees import agreement_reach
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, load, popcount
from kb.engine.table import Array, Examples, Floats
from kb.engine.threads import map_threads
from kb.grammar.conditions import AtLeast, Between, Compare, Condition
from kb.grammar.model import Otherwise, Rule, RuleSet, Stage
from kb.grammar.times import DAY
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import rule_limit
from kb.learners.pairwise.points import Points, informative, sampled_to_max_rows
from kb.learners.rows.costs import row_weights
from kb.learners.writing.rounding import cut_between, finest_unit, instant_between, written_to

_MOST_TESTS = 10

# In units of one row covered. Raising them gives purer rules, shorter rules and fewer rules respectively.
_WRONG_ROW_PENALTY = 2.0
_TEST_PRICE = 0.5
_LEAST_LATER_SCORE = 1.0

_EPSILONS = (0.05, 0.1, 0.2, 0.3)
"""The half-widths of a number's windows, as shares of its range. They span the paper's epsilons."""


class _Ball(NamedTuple):
    label: int
    checklist: Checklist
    is_first: bool


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    search = _ChecklistSearch(sampled_to_max_rows(examples, options, monitor), options)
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


class Windows(NamedTuple):
    """Candidate tests. Each asks for an attribute from `lows` to `highs`, and is written as `sizes` tests."""

    attributes: Array
    lows: Floats
    highs: Floats
    sizes: Array


def windows_round(points: Points, centre: Floats) -> Windows:
    """A category's value, and a number's neighbourhood at each epsilon: closed, open above and open below."""
    reaches = np.array([[agreement_reach(epsilon, 1.0)] for epsilon in _EPSILONS]) * points.ranges
    lows, highs, endless = centre - reaches, centre + reaches, np.full(reaches.shape, np.inf)
    lows, highs = np.concatenate([lows, lows, -endless]), np.concatenate([highs, endless, highs])
    sizes = np.where(points.is_category, 0, (lows > points.lows).astype(np.int64) + (highs < points.highs))
    sizes[0, points.is_category & ~np.isnan(centre)] = 1
    usable = np.nonzero(sizes)
    return Windows(np.ascontiguousarray(usable[1]), lows[usable], highs[usable], sizes[usable])


def window_condition(points: Points, attribute: int, least: float, most: float) -> Condition:
    """A window as a condition with round bounds and the same training rows, less any needless bound."""
    name, values = points.attributes[attribute].name, points.values[attribute]
    if points.is_category[attribute]:
        return Compare(name, "=", points.value(attribute, least))
    under, over = values[values < least], values[values > most]
    inside = values[(values >= least) & (values <= most)]
    kind = points.attributes[attribute].kind
    low = _bound(float(inside.min()), float(under.max()), values, kind) if len(under) else -np.inf
    high = _bound(float(inside.max()), float(over.min()), values, kind) if len(over) else np.inf
    if not len(under):
        return Compare(name, "<=", high)
    if not len(over):
        return Compare(name, ">=", low)
    return Compare(name, "=", low) if low == high else Between(name, low, high)


def _bound(inside: float, outside: float, values: Floats, kind: str) -> float:
    """A round bound that lets in the one value and not the other. `values` are all of the attribute's."""
    if kind == "number":
        return cut_between(inside, outside) if inside < outside else 0.0 - cut_between(-inside, -outside)
    unit = finest_unit(values, kind)
    start = round(instant_between(*sorted((inside, outside))) * DAY)
    return written_to((start - unit if inside < outside else start) / DAY, unit, kind)


class CoverObjective(NamedTuple):
    """A checklist's score: `reward` a wanted row, less `penalty` an unwanted row and `test_price` a test.

    `wanted` and `unwanted` are bitmasks of rows.
    """

    wanted: Array
    unwanted: Array
    reward: float
    penalty: float
    test_price: float


class Checklist(NamedTuple):
    """A rule that holds in at least `needed` of its `windows`. `inside` masks the rows where it holds."""

    score: float
    windows: Windows
    needed: int
    inside: Array


def grow(values: Floats, windows: Windows, objective: CoverObjective, most_tests: int) -> Checklist:
    """Adds the most promising window again and again, and returns the prefix with the best score."""
    words, longest = len(objective.wanted), min(most_tests, len(values))
    agreements = np.empty((len(windows.sizes), words), np.int64)
    levels, inside = np.zeros((longest + 1, words), np.int64), np.zeros(words, np.int64)
    chosen = np.empty(longest, np.int64)
    buffers = windows.sizes.copy(), agreements, levels, chosen, inside
    score, length, needed = _grow(values, windows, objective, most_tests, buffers)
    return Checklist(score, Windows(*(part[chosen[:length]] for part in windows)), needed, inside)


@inline
def _score_window(
    levels: Array, length: int, agreement: Array, objective: CoverObjective
) -> tuple[float, int, float]:
    """Tries one more window, which holds on the rows in `agreement`.

    `levels[m]` masks the rows in at least m of the `length` windows so far. Returns the best reward less
    penalty, the number of windows that it needs, and the AUC times the number of wanted rows.
    """
    best, best_needed, pairs = -np.inf, 0, 0.0
    wanted_above = unwanted_above = 0
    for needed in range(length + 1, -1, -1):
        wanted = unwanted = 0
        without, one_short = levels[needed], levels[max(needed - 1, 0)]
        for word in range(len(agreement)):
            inside = without[word] | (one_short[word] & agreement[word])
            wanted += popcount(inside & objective.wanted[word])
            unwanted += popcount(inside & objective.unwanted[word])
        pairs += (unwanted - unwanted_above) * (wanted + wanted_above) / 2
        wanted_above, unwanted_above = wanted, unwanted
        value = objective.reward * wanted - objective.penalty * unwanted
        if needed and wanted and value > best:
            best, best_needed = value, needed
    return best, best_needed, pairs / max(unwanted_above, 1)


@kernel
def _grow(
    values: Floats, windows: Windows, objective: CoverObjective, most_tests: int, buffers: tuple[Array, ...]
) -> tuple[float, int, int]:
    sizes, agreements, levels, chosen, inside = buffers
    for word in range(len(inside)):
        levels[0, word] = -1
        for window in range(len(sizes)):
            column = load(values, windows.attributes[window] * values.shape[1] + word * LANES)
            agreements[window, word] = (column >= windows.lows[window]) & (column <= windows.highs[window])
    best, tests = (-np.inf, 0, 0), 0
    for length in range(len(chosen)):
        promise, pick, value, needed = -np.inf, -1, 0.0, 0
        for window in range(len(sizes)):
            if 0 < sizes[window] <= most_tests - tests:
                own_value, own_needed, auc = _score_window(levels, length, agreements[window], objective)
                gain = objective.reward * auc + max(own_value, 0.0)
                own_promise = gain - objective.test_price * sizes[window]
                if own_promise > promise:
                    promise, pick, value, needed = own_promise, window, own_value, own_needed
        if pick < 0:
            break
        chosen[length] = pick
        tests += sizes[pick]
        for window in range(len(sizes)):
            if windows.attributes[window] == windows.attributes[pick]:
                sizes[window] = 0
        for level in range(length + 1, 0, -1):
            for word in range(len(inside)):
                levels[level, word] |= levels[level - 1, word] & agreements[pick, word]
        if value - objective.test_price * tests > best[0]:
            best = (value - objective.test_price * tests, length + 1, needed)
            for word in range(len(inside)):
                inside[word] = levels[needed, word]
    return best
