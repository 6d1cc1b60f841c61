"""Builds a decision list that minimises weighted errors plus a penalty for each condition."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.learners.method import Monitor
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import Goal, Search, cost_of
from kb.learners.search.covering import Demands, cover

_BEAM_WIDTH = 5
_SMOOTHING = 2.0
_REVISIONS = 3
_MONOTONE_TOLERANCE = 0.1
_CAUTIONS = (1.0, 2.0)
"""Drafts weigh errors by each of these, since greedy rules are now too wide and now too narrow."""
_BLOCKED_WHEN_REVISING = 0.5


class Entry(NamedTuple):
    tests: Conjunction
    conclusion: int
    holds: Array


class ListBuilder:
    def __init__(
        self,
        binned: Binned,
        examples: Examples,
        weights: Floats,
        penalty: float,
        depth: int,
        max_rules: int | None,
    ) -> None:
        self._binned = binned
        self._labels = examples.labels
        self._class_count = examples.class_count
        self._weights = weights
        self._penalty = penalty
        self._depth = depth
        self._max_rules = max_rules or examples.row_count
        self._all_rows = np.ones(examples.row_count, bool)

    def build(self, monitor: Monitor) -> tuple[list[Entry], int]:
        """The rules and the class for all other rows."""
        commonest = np.argsort(-self._class_weights(self._all_rows), kind="stable").tolist()
        defaults = commonest[: 2 if self._class_count == 2 else 1]
        drafts = [
            (self._extend([], default, caution, monitor), default)
            for default in defaults
            for caution in _CAUTIONS
        ]
        errors = min(self._errors(*draft) for draft in drafts) / self._weights.sum()
        # The more rows stay wrong, the more a condition can gain by luck.
        self._penalty *= 0.75 + 24 * errors / self._class_count
        return min(
            (self._improve(*draft, monitor) for draft in drafts), key=lambda each: self._objective(*each)
        )

    def _improve(self, entries: list[Entry], default: int, monitor: Monitor) -> tuple[list[Entry], int]:
        for _ in range(_REVISIONS):
            before = self._objective(entries, default)
            entries = self._extend(self._revise(entries, default, monitor), default, 1.0, monitor)
            default = self._default(entries, default)
            if self._objective(entries, default) >= before:
                break
        return entries, default

    def build_monotone(self) -> tuple[list[Entry], int]:
        """The best class first, by tests of "this good or better", so a better value never lowers it."""
        entries: list[Entry] = []
        left, sides = self._all_rows.copy(), self._binned.sides_towards(better=True)
        for own in range(self._class_count - 1, 0, -1):
            demands = Demands(_MONOTONE_TOLERANCE, self._penalty, self._depth, self._max_rules - len(entries))
            wanted, unwanted = (
                left * self._weights * rows for rows in (self._labels == own, self._labels < own)
            )
            for tests in cover(self._binned, wanted, unwanted, sides, demands):
                entries.append(Entry(tests, own, self._binned.holds(tests)))
                left &= ~entries[-1].holds
        return entries, 0 if entries else self._default(entries, 0)

    def _extend(self, entries: list[Entry], default: int, caution: float, monitor: Monitor) -> list[Entry]:
        """Sequential covering. A class is searched again only when its last gain would lead."""
        entries, left = list(entries), self._left(entries)
        fallback = np.full(len(left), default)
        hopes = {own: math.inf for own in range(self._class_count) if own != default}
        current: dict[int, Entry | None] = {}
        while hopes and len(entries) < self._max_rules:
            monitor.progress("Finding rules", len(entries))
            own = max(hopes, key=hopes.__getitem__)
            if own not in current:
                hopes[own], current[own] = self._best_rule(own, left, fallback, 1.0, caution)
            elif entry := current[own]:
                entries.append(entry)
                left &= ~entry.holds
                current.clear()
            else:
                del hopes[own]
        return entries

    def _revise(self, entries: list[Entry], default: int, monitor: Monitor) -> list[Entry]:
        """One pass down the list that may give each rule an exception, then replace or drop it."""
        decisions = [np.full(len(self._labels), default, np.int16)]
        for entry in reversed(entries):
            decisions.append(np.where(entry.holds, entry.conclusion, decisions[-1]).astype(np.int16))
        revised: list[Entry] = []
        left = self._all_rows.copy()
        for index, entry in enumerate(entries):
            monitor.progress("Revising rules", index, len(entries))
            with_rule, without = decisions.pop(), decisions[-1]
            wrong = self._class_weights(left & entry.holds & (self._labels != entry.conclusion))
            if wrong.max() > self._penalty and len(revised) + len(entries) - index < self._max_rules:
                _, exception = self._best_rule(
                    int(wrong.argmax()), left, with_rule, _BLOCKED_WHEN_REVISING, 1.0
                )
                if exception:
                    revised.append(exception)
                    left &= ~exception.holds
            _, best = self._best_rule(
                entry.conclusion, left, without, _BLOCKED_WHEN_REVISING, 1.0, entry.tests
            )
            if best:
                revised.append(best)
                left &= ~best.holds
        return revised

    def _best_rule(
        self, own: int, left: Array, fallback: Array, blocked: float, caution: float, rival: Conjunction = ()
    ) -> tuple[float, Entry | None]:
        """The rule for a class that gains most on the rows left, which would otherwise get `fallback`.

        Taking a row that is wrong either way costs `blocked`, since a later rule might have put it right.
        """
        right = self._labels == fallback
        wins = self._weights * (left & (self._labels == own) & ~right)
        losses = self._weights * (left & (self._labels != own)) * np.where(right, caution, blocked * caution)
        candidates = [rival] if rival else []
        if wins.sum() > self._penalty:
            goal = Goal(False, self._penalty, _SMOOTHING)
            rows = np.flatnonzero(wins + losses)
            search = Search(self._binned, np.column_stack([wins, losses]), rows, goal, self._binned.any_side)
            for found in search.best(self._depth, _BEAM_WIDTH)[:1]:
                candidates.append(search.sharpen(search.refine(found).tests))
        candidates += [
            tests[:index] + tests[index + 1 :] for tests in candidates for index in range(len(tests))
        ]
        gains = wins - losses
        best: tuple[float, Entry | None] = (0.0, None)
        for tests in filter(None, candidates):
            holds = self._binned.holds(tests)
            worth = float(gains[holds].sum()) - self._penalty * cost_of(self._binned, tests)
            if worth > best[0] + 1e-9:
                best = (worth, Entry(tests, own, holds))
        return best

    def _class_weights(self, rows: Array) -> Floats:
        return np.bincount(self._labels[rows], self._weights[rows], self._class_count).astype(np.float64)

    def _left(self, entries: list[Entry]) -> Array:
        left = self._all_rows.copy()
        for entry in entries:
            left &= ~entry.holds
        return left

    def _default(self, entries: list[Entry], current: int) -> int:
        sizes = self._class_weights(self._left(entries))
        return int(sizes.argmax()) if sizes.max() > sizes[current] else current

    def _errors(self, entries: list[Entry], default: int) -> float:
        decisions = np.full(len(self._labels), default)
        for entry in reversed(entries):
            decisions[entry.holds] = entry.conclusion
        return float(self._weights[decisions != self._labels].sum())

    def _objective(self, entries: list[Entry], default: int) -> float:
        conditions = sum(cost_of(self._binned, entry.tests) for entry in entries)
        return self._errors(entries, default) + self._penalty * conditions
