"""How often each group gets each decision, beside the group that gets it most often."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from kb.engine.outcomes import Predictions
from kb.engine.outcomes.chances import Z_95, standard_error
from kb.engine.table import Array

FOUR_FIFTHS = 0.8
"""By custom, a group's rate of a favourable decision should be at least this share of the highest."""
_LEAST_REFERENCE = 0.02
"""A group with a smaller share of the rows is no standard for the others, since chance sets its rate."""


@dataclass(frozen=True)
class GroupRate:
    """The share of a group's rows that get a decision, and its `ratio` to that of the `reference` group.

    `interval` is the ratio's 95% interval, and is None for the reference itself.
    """

    group: str
    rows: int
    decision: str
    rate: float
    reference: str
    ratio: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Fairness:
    """The `rates` of the groups of one column, a decision at a time."""

    column: str
    rates: tuple[GroupRate, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "rates": list(map(asdict, self.rates))}


class _Estimate(NamedTuple):
    rate: float
    low: float
    high: float


def measure_fairness(predictions: Predictions, column: str, parts: list[tuple[str, Array]]) -> Fairness:
    """`parts` has each group's name and rows. Only the rules' decisions count, and not the outcomes."""
    return Fairness(column, tuple(_rates(predictions, parts)))


def _rates(predictions: Predictions, parts: list[tuple[str, Array]]) -> Iterator[GroupRate]:
    decided, weights, subjects = predictions.predicted, predictions.row_weights, predictions.groups
    large = [place for place, (_, rows) in enumerate(parts) if len(rows) >= _LEAST_REFERENCE * len(decided)]
    for index in np.unique(decided[decided >= 0]).tolist():
        estimates = [
            _estimate(decided[rows] == index, weights[rows], None if subjects is None else subjects[rows])
            for _, rows in parts
        ]
        best = max(large or range(len(parts)), key=lambda place: estimates[place].rate)
        decision, reference = predictions.target.classes[index], estimates[best]
        for place, ((name, rows), own) in enumerate(zip(parts, estimates, strict=True)):
            ratio = own.rate / reference.rate if reference.rate else None
            interval = None if ratio is None or place == best else _ratio_interval(own, reference)
            yield GroupRate(
                name, predictions.case_count(rows), decision, own.rate, parts[best][0], ratio, interval
            )


def _estimate(gets: Array, weights: Array, subjects: Array | None) -> _Estimate:
    """A rate with Wilson's interval. Unequal weights, and several rows of a subject, count as fewer rows."""
    shares = weights / weights.sum()
    rate, size = float(weights[gets].sum() / weights.sum()), 1 / float(shares @ shares)
    if subjects is not None:
        error, count = standard_error(shares * (gets - rate), subjects), len(np.unique(subjects))
        size = min(size, rate * (1 - rate) / error**2 if 0 < rate < 1 and count > 1 and error else count)
    pull = Z_95**2 / size
    centre, reach = rate + pull / 2, math.sqrt(pull * max(rate * (1 - rate), 0) + pull**2 / 4)
    return _Estimate(rate, max(centre - reach, 0) / (1 + pull), (centre + reach) / (1 + pull))


def _ratio_interval(own: _Estimate, other: _Estimate) -> tuple[float, float]:
    """Donner and Zou's interval (MOVER), which is built from the two rates' own and allows a rate of 0."""
    product = own.rate * other.rate
    below, above = own.low * (2 * own.rate - own.low), own.high * (2 * own.rate - own.high)
    other_below, other_above = (end * (2 * other.rate - end) for end in (other.low, other.high))
    low = below / (product + math.sqrt(max(product**2 - below * other_above, 0))) if own.rate else 0.0
    return low, (product + math.sqrt(max(product**2 - above * other_below, 0))) / other_below
