"""Sets the level of a scorecard of amounts, so that its results add up to the table's total."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Examples, Floats, Table
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.writing.rounding import roundest

_TOTAL_SHARE, _STANDARD_ERRORS = 0.001, 0.3
"""Rounding may move the total by this share of it, and the mean by this many standard errors."""
_LEAST_NOISE = 1e-3
"""The errors are taken for at least this share of the amounts' spread, to round an exact fit too."""
_CLOSE_ENOUGH, _MOST_STEPS = 0.01, 1000


def sums_of(rules: Sequence[Rule], context: RuleSet, table: Table) -> Floats:
    """Each row's points from these rules, whatever the target's range. `context` has the declarations."""
    assert context.target
    stage = Stage("score", (Rule("", None, "", 0.0), *rules))
    unbounded = replace(context.target, lowest=None, highest=None)
    sums: Floats = Engine(context.revised(target=unbounded, stages=(stage,), otherwise=None)).decide(table)
    return sums


def level(examples: Examples, sums: Floats, degrees: Floats | float = 1.0) -> float:
    """The round points that, added to `sums` by these degrees, make the results add up to the amounts.

    Results are kept in the target's range, so a row that is raised to its lowest must be paid for by others.
    """
    target, amounts, weights = examples.target, examples.labels, examples.weights
    lowest = -math.inf if target.lowest is None else target.lowest
    highest = math.inf if target.highest is None else target.highest

    def mean(values: Floats | float) -> float:
        return float(np.average(np.broadcast_to(values, len(sums)), weights=weights))

    unit = float(np.abs(amounts).max()) or 1.0  # In this unit no square can overflow.
    slope, wanted = mean(degrees), mean(amounts)
    points = mean(amounts - sums) / slope
    errors = (amounts - sums - points * degrees) / unit
    noise = unit * max(math.sqrt(mean(errors**2)), _LEAST_NOISE * float((amounts / unit).std()))
    reach = min(_TOTAL_SHARE * mean(np.abs(amounts)), _STANDARD_ERRORS * noise / math.sqrt(len(sums)))
    for _ in range(_MOST_STEPS if lowest <= wanted <= highest else 0):
        lacking = wanted - mean((sums + points * degrees).clip(lowest, highest))
        if abs(lacking) <= _CLOSE_ENOUGH * reach:
            break
        points += lacking / slope
    return float(f"{roundest(points, reach / abs(slope)):.15g}") + 0.0
