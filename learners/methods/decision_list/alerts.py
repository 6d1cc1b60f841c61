"""Finds alert rules: conjunctions that each flag one class, and together meet a budget, recall or precision.

A rare class has too few rows to steer a search for crisp rules, so each row counts partly by its chance under
a scorecard. A row is worth flagging if that is above a bar, and bisection moves the bar to meet the goal.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples, Floats
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options, ThresholdGoal, read_settings
from kb.learners.methods import scorecard
from kb.learners.methods.scorecard import learner as scorecard_learner
from kb.learners.rows.costs import row_weights
from kb.learners.search.bins import Binned, BinSide, Conjunction, NumberBins
from kb.learners.search.conjunctions import (
    BEAM_WIDTH,
    SMOOTHING,
    ConjunctionSearch,
    Goal,
    condition_count,
    search_depth,
    without,
)
from kb.learners.writing.confidence import rounded_confidence

_TRUST = 0.75
"""How far a row counts by the scorecard's chance, and not by its own class."""
_PRICE = 0.0015
"""A condition must add this share of what the scorecard itself finds under the goal."""
_EXPECTED_PRECISION = 0.9
"""The risks must bear out this share of a precision, so that luck alone does not meet it."""
_DEPTH, _BISECTIONS, _PASSES = 4, 6, 2
_MOST_RULES = 100
_LEAST_ROWS = 5
"""A rule must add this many rows to those of the others, or no one could defend it."""
_ROUNDING = 1e-9

Alerts = tuple[Conjunction, ...]


def find_alerts(
    binned: Binned, examples: Examples, goal: ThresholdGoal, options: Options, monitor: Monitor
) -> list[tuple[Conjunction, float]]:
    """The rules with their confidences, the surest first. It is empty if none are needed or will do."""
    is_own = examples.labels == examples.target.classes.index(goal.conclusion)
    if goal.share <= 0 or is_own.all() or not is_own.any():
        return []
    chances = _scorecard_chances(examples, goal.conclusion, options, monitor)
    if chances is None and goal.kind != "recall":  # Any rule would be luck.
        return []
    chances = is_own.astype(float) if chances is None else chances
    return _AlertBuilder(binned, examples, goal, options, chances).build(monitor)


def _scorecard_chances(examples: Examples, name: str, options: Options, monitor: Monitor) -> Floats | None:
    """Each row's chance of the class, or None if the scorecard finds nothing that tells of it."""
    (method,), attributes = scorecard.METHODS, (column.attribute for column in examples.table.columns)
    asked = Options(seed=options.seed, settings=read_settings(method.name, method.settings, {}))
    rules: RuleSet = scorecard_learner.learn(examples, asked, monitor)
    if not rules.rule_count:
        return None
    rules = replace(rules, attributes=tuple(replace(each, formula=None) for each in attributes))
    scores = Engine(rules).infer(examples.table, scores=True).scores
    assert scores is not None
    chances = scores[:, rules.classes.index(name)]
    return np.where(np.isnan(chances), np.nanmean(chances), chances)


class _Constraint(NamedTuple):
    """It is met where the `allowance`, plus the `spending` of each flagged row, is 0 or more."""

    allowance: float
    spending: Floats

    def slack(self, flagged: Array) -> float:
        return self.allowance + float(self.spending @ flagged) + _ROUNDING


def _constraint(goal: ThresholdGoal, weights: Floats, found: Floats) -> _Constraint:
    if goal.kind == "budget":
        return _Constraint(goal.share * float(weights.sum()), -weights)
    if goal.kind == "recall":
        return _Constraint(-goal.share * float(found.sum()), found)
    return _Constraint(0.0, found - goal.share * weights)


def _flagged_by(chances: Floats, constraint: _Constraint, fewest: bool) -> Array:
    """The fewest or the most rows that meet the constraint, likeliest first. There is at least one."""
    order = (-chances).argsort(kind="stable")
    ends = np.flatnonzero(constraint.allowance + constraint.spending[order].cumsum() >= -_ROUNDING)
    return order[: ends[0 if fewest else -1] + 1 if len(ends) else 1]


class _AlertBuilder:
    """Maximises the flagged rows' risks above a bar, less a price for each condition."""

    def __init__(
        self, binned: Binned, examples: Examples, goal: ThresholdGoal, options: Options, chances: Floats
    ) -> None:
        own = examples.target.classes.index(goal.conclusion)
        self._binned, self._is_recall = binned, goal.kind == "recall"
        self._weights = weights = row_weights(examples, balanced=False)
        self._risks = _TRUST * chances + (1 - _TRUST) * (examples.labels == own)
        self._depth = search_depth(options.max_conditions or _DEPTH)
        self._max_rules = options.max_rules or _MOST_RULES
        self._sides = binned.any_side
        if examples.is_directed:
            self._sides = binned.sides_towards({0: False, examples.class_count - 1: True}.get(own))
        found = np.where(examples.labels == own, weights, 0.0)
        self._base_rate = float(found.sum() / weights.sum())
        ideal = _flagged_by(chances, _constraint(goal, weights, found), fewest=self._is_recall)
        # A budget is left unspent sooner than spent on rows of less than average risk.
        self._least_bar = self._base_rate if goal.kind == "budget" else 0.0
        self._first_bar = max(float(np.clip(chances[ideal[-1]], self._base_rate / 2, 0.5)), self._least_bar)
        self._price = float(options.settings["penalty"]) * _PRICE * max(float(found[ideal].sum()), 1)
        self._least_rows = max(binned.min_rows, min(_LEAST_ROWS, len(ideal) // 2), 1)
        self._constraints = []
        if goal.kind == "precision":
            expected = replace(goal, share=_EXPECTED_PRECISION * goal.share)
            self._constraints.append(_constraint(expected, weights, weights * self._risks))
        if goal.kind != "budget":
            # The rules are chosen on these rows, so they aim a standard error higher to hold on new ones.
            error = math.sqrt(
                goal.share * (1 - goal.share) / (found.sum() if self._is_recall else len(ideal))
            )
            goal = replace(goal, share=min(goal.share + error, 1))
        self._constraints.append(_constraint(goal, weights, found))

    def build(self, monitor: Monitor) -> list[tuple[Conjunction, float]]:
        """Each bar's rules start from the last one's, and are then trimmed or stretched to the goal."""
        bar, low, high = self._first_bar, 0.0, 1.0
        rules: Alerts = ()
        meeting: list[Alerts] = []
        for step in range(4 * _BISECTIONS):
            monitor.progress("Finding rules", step)
            rules = self._improved(rules, bar)
            meeting += (each for each in self._adjusted(rules) if self._is_within(self._flagged(each)))
            if step >= _BISECTIONS - 1 and any(meeting):
                break
            is_short = not self._is_within(self._flagged(rules))
            low, high = (bar, high) if is_short != self._is_recall else (low, bar)
            odds = [each / (1 - each) for each in (low, high) if 0 < each < 1]
            next_odds = math.sqrt(math.prod(odds)) if len(odds) == 2 else odds[0] * (2 if low else 0.5)
            bar = max(next_odds / (1 + next_odds), self._least_bar)
        return self._surest_first(max(meeting, key=self._merit, default=()))

    def _improved(self, rules: Alerts, bar: float) -> Alerts:
        """Chooses each rule again given the others, and adds rules for as long as they pay."""
        # Dividing by the bar makes a false alarm count as one row, the unit of the search's smoothing.
        pairs = np.column_stack([self._risks * (1 - bar) / bar, 1 - self._risks]) * self._weights[:, None]
        price = self._price / (self._first_bar if self._is_recall else bar)
        for _ in range(_PASSES):
            before = rules
            for index in reversed(range(len(rules))):
                others = without(rules, index)
                best = self._best_rule(others, pairs, price, rules[index])
                rules = (*others[:index], best, *others[index:]) if best else others
            while len(rules) < self._max_rules and (best := self._best_rule(rules, pairs, price)):
                rules += (best,)
            if rules == before:
                break
        return rules

    def _best_rule(self, others: Alerts, pairs: Floats, price: float, rival: Conjunction = ()) -> Conjunction:
        """The best rule for the rows that the others leave. It has no tests if none pays its price."""
        left = ~self._flagged(others)
        gains = np.where(left, pairs[:, 0] - pairs[:, 1], 0)
        search = ConjunctionSearch(
            self._binned, pairs, np.flatnonzero(left), Goal(False, price, SMOOTHING), self._sides
        )
        found = search.best(self._depth, BEAM_WIDTH)[:1]
        if 0 < len(rival) < self._depth:
            found += search.best(1, 1, rival)
        candidates = [rival, *(search.sharpen(search.refine(each).tests) for each in found)]
        candidates += [without(tests, index) for tests in candidates for index in range(len(tests))]

        def worth(tests: Conjunction) -> float:
            holds = self._binned.holds(tests)
            if not tests or np.count_nonzero(holds & left) < self._least_rows:
                return _ROUNDING
            return float(gains @ holds) - price * condition_count(self._binned, tests)

        return max(dict.fromkeys([(), *candidates]), key=worth)

    def _adjusted(self, rules: Alerts) -> Iterator[Alerts]:
        """The rules as they are, without each one, and with each threshold moved to just meet the goal."""
        yield rules
        for index, tests in enumerate(rules):
            others = without(rules, index)
            yield others
            flagged = self._flagged(others)
            for place in range(len(tests)):
                if moved := self._moved(tests, place, flagged):
                    yield (*others, moved)

    def _moved(self, tests: Conjunction, place: int, flagged: Array) -> Conjunction:
        test, rest = tests[place], without(tests, place)
        view, values = self._binned.views[test.column], self._binned.columns[test.column].values
        if not (self._binned.is_threshold(test) and isinstance(view, NumberBins)):
            return ()
        rows = np.flatnonzero(self._binned.holds(rest) & ~flagged & ~np.isnan(values))
        rows = rows[(-values[rows] if test.side == BinSide.ABOVE else values[rows]).argsort()]
        slacks = np.min([each.slack(flagged) + each.spending[rows].cumsum() for each in self._constraints], 0)
        ends = np.flatnonzero((slacks[:-1] >= 0) & (np.diff(values[rows]) != 0))
        if not len(ends := ends[ends + 1 >= self._least_rows]):
            return ()
        end = ends[0] if self._is_recall else ends[-1]
        threshold = view.between(*sorted(values[rows[end : end + 2]].tolist()))
        return (*rest[:place], test._replace(threshold=threshold), *rest[place:])

    def _flagged(self, rules: Alerts) -> Array:
        none = np.zeros(len(self._weights), bool)
        return reduce(np.logical_or, map(self._binned.holds, rules), none)

    def _is_within(self, flagged: Array) -> bool:
        return all(each.slack(flagged) >= 0 for each in self._constraints)

    def _merit(self, rules: Alerts) -> float:
        """A recall is best met by the fewest rows. Other goals welcome any row of more than average risk."""
        flagged = self._flagged(rules)
        gains = -self._first_bar if self._is_recall else self._risks - self._base_rate
        conditions = sum(condition_count(self._binned, tests) for tests in rules)
        return float((gains * self._weights) @ flagged) - self._price * conditions

    def _surest_first(self, rules: Alerts) -> list[tuple[Conjunction, float]]:
        """Each next rule is the one with the highest mean risk on the rows that are left."""
        left, ordered = self._weights.copy(), []

        def risk(tests: Conjunction) -> float:
            return float(np.average(self._risks, weights=left * self._binned.holds(tests)))

        while waiting := [each for each in rules if left[self._binned.holds(each)].any()]:
            surest = max(waiting, key=risk)
            ordered.append((surest, rounded_confidence(risk(surest), self._base_rate)))
            left[self._binned.holds(surest)] = 0
        return ordered
