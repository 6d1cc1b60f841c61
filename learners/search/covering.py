"""Sequential covering: crisp rules, one after another, until the wanted rows are covered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kb.engine.table import Array
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, cost_of

BEAM_WIDTH = 5
"""The rules of each length that a covering search extends. Its time grows in proportion."""
SMOOTHING = 2.0
"""The m of the m-estimate of a rule's precision, which keeps tiny pure rules from filling the beam."""


@dataclass(frozen=True)
class Demands:
    """What a rule must meet.

    Of the unwanted and newly covered rows that it takes, at most the share `tolerance` may be unwanted. The
    newly covered rows must outnumber the unwanted ones by more than `penalty` for each condition.
    """

    tolerance: float = 0.0
    penalty: float = 0.01
    max_conditions: int = 8
    max_rules: int = 10_000


def cover(
    binned: Binned, wanted: Array, unwanted: Array, sides: Array, demands: Demands
) -> list[Conjunction]:
    """Rules for the `wanted` rows that avoid the `unwanted` ones (flags or weights), none of them redundant.

    `sides` says which tests each column may take: `binned.any_side` or `binned.sides_towards(...)`.
    """
    goal = Goal(False, demands.penalty, SMOOTHING, demands.tolerance)
    pairs = np.column_stack([wanted, unwanted]).astype(np.float64)
    rules: list[Conjunction] = []
    left = wanted.astype(np.float64)
    while left.any() and len(rules) < demands.max_rules:
        search = ConjunctionSearch(binned, pairs, np.flatnonzero(left + unwanted), goal, sides)
        found = search.best(demands.max_conditions, BEAM_WIDTH)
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
