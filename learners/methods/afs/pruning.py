"""Deletes rules for as long as training accuracy does not fall."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Codes, Floats


def prune(counts: Array, classes: Codes, merits: Floats, labels: Codes, fallback: int) -> Array:
    """The rules to keep. `counts` holds their memberships, one row a rule, in class order.

    A deletion changes only the rows that the rule wins, so each row's two strongest rules are tracked.
    """
    rules = len(counts)
    # Two stand-ins for `otherwise` beat a membership of 0 and lose to any other.
    strengths = np.ones((len(labels), rules + 2), np.int32)
    strengths[:, :rules] = 2 * counts.T
    conclusions = np.append(classes, [fallback, fallback])
    by_merit = np.argsort(merits, kind="stable")
    first, second = _two_strongest(strengths.copy())
    while len(by_merit) > 1:
        change = (conclusions[second] == labels).astype(float) - (conclusions[first] == labels)
        gains = np.bincount(first, change, rules)[by_merit]
        if gains.max() < 0:
            break
        rule = by_merit[gains.argmax()]
        by_merit = by_merit[by_merit != rule]
        strengths[:, rule] = 0
        rows = np.flatnonzero((first == rule) | (second == rule))
        first[rows], second[rows] = _two_strongest(strengths[rows])
    return np.sort(by_merit)


def _two_strongest(scratch: Array) -> tuple[Array, Array]:
    first = scratch.argmax(axis=1)
    scratch[np.arange(len(scratch)), first] = 0
    return first, scratch.argmax(axis=1)
