"""Sequential covering: crisp rules, one after another, until the wanted rows are covered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kb.engine.table import Array
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import Goal, Search, cost_of

_BEAM_WIDTH = 5
_SMOOTHING = 2.0


@dataclass(frozen=True)
class Demands:
    """What a rule must meet.

    Counter-examples may be at most `tolerance` of them and the newly covered rows together, and the newly
    covered rows must outnumber them by more than `penalty` for each condition.
    """

    tolerance: float = 0.0
    penalty: float = 0.01
    max_conditions: int = 8
    max_rules: int = 10_000


def cover(
    binned: Binned, wanted: Array, unwanted: Array, sides: Array, demands: Demands
) -> list[Conjunction]:
    """Rules for the `wanted` rows that avoid the `unwanted` ones (flags or weights), with none to spare.

    `sides` says which tests each column may take: `binned.any_side` or `binned.sides_towards(...)`.
    """
    goal = Goal(False, demands.penalty, _SMOOTHING, demands.tolerance)
    pairs = np.column_stack([wanted, unwanted]).astype(np.float64)
    rules: list[Conjunction] = []
    left = wanted.astype(np.float64)
    while left.any() and len(rules) < demands.max_rules:
        search = Search(binned, pairs, np.flatnonzero(left + unwanted), goal, sides)
        found = search.best(demands.max_conditions, _BEAM_WIDTH)
        if not found or found[0].worth <= 0:
            break
        rules.append(_shortened(binned, search.refine(found[0]).tests, left, unwanted, demands))
        left[binned.holds(rules[-1])] = 0
    return _without_redundant(binned, rules, wanted > 0)


def _shortened(
    binned: Binned, tests: Conjunction, wanted: Array, unwanted: Array, demands: Demands
) -> Conjunction:
    def worth(rule: Conjunction) -> float:
        holds = binned.holds(rule)
        won, lost = wanted[holds].sum(), unwanted[holds].sum()
        allowed = lost <= demands.tolerance * (won + lost)
        return float(won - lost - demands.penalty * cost_of(binned, rule)) if allowed else -np.inf

    for test in tests:
        others = tuple(other for other in tests if other != test)
        if others and worth(others) >= worth(tests):
            tests = others
    return tests


def _without_redundant(binned: Binned, rules: list[Conjunction], wanted: Array) -> list[Conjunction]:
    times_covered = sum((binned.holds(tests) for tests in rules), np.zeros(len(wanted), np.int64))
    needed = []
    for tests in reversed(rules):
        rows = binned.holds(tests) & wanted
        if (times_covered[rows] > 1).all():
            times_covered -= rows
        else:
            needed.append(tests)
    return needed[::-1]
