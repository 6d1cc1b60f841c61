"""Ranks methods over several tables, with the tests of Friedman and Nemenyi."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from kb.engine.table import Floats
from kb.grammar.model import DECIMALS

SIGNIFICANCE = 0.05
_STEP = 0.05
_GRID = np.arange(-9, 9, _STEP)
"""Where `range_tail` integrates. The normal density is negligible outside it."""


@dataclass(frozen=True)
class Pair:
    """Two methods whose mean ranks are `gap` apart. `p_value` is Nemenyi's, which allows for all pairs."""

    better: str
    worse: str
    gap: float
    p_value: float


@dataclass(frozen=True)
class Ranking:
    """The methods' mean ranks over several tables, best first. 1 is the best rank.

    `chi_square` and `p_value` are Friedman's.
    Two mean ranks differ at the 5% level when they are more than `critical_difference` apart.
    """

    table_count: int
    mean_ranks: dict[str, float]
    chi_square: float
    p_value: float
    critical_difference: float
    pairs: list[Pair]

    @property
    def differ(self) -> bool:
        return self.p_value < SIGNIFICANCE

    @property
    def differences(self) -> list[Pair]:
        """The pairs that differ by Nemenyi's test, which counts only if Friedman's finds a difference."""
        return [pair for pair in self.pairs if self.differ and pair.p_value < SIGNIFICANCE]


def rank_methods(scores: Mapping[str, Sequence[float]]) -> Ranking:
    """Ranks methods by their scores, one for each table. Higher is better, and ties share their ranks."""
    by_table = np.round(np.array(list(scores.values())).T, DECIMALS)
    tables, methods = by_table.shape
    lead = np.sign(by_table[:, :, None] - by_table[:, None, :]).sum(axis=2)
    ranks = (methods + 1 - lead) / 2
    # Dividing by the spread that the ranks really have is the correction for ties.
    chi_square = float((methods - 1) * (lead.sum(axis=0) ** 2).sum() / max((lead**2).sum(), 1))
    mean_ranks = dict(sorted(zip(scores, ranks.mean(axis=0).tolist(), strict=True), key=lambda each: each[1]))
    error = math.sqrt(methods * (methods + 1) / (12 * tables))
    pairs = [
        Pair(better, worse, low - high, range_tail((low - high) / error, methods))
        for (better, high), (worse, low) in combinations(mean_ranks.items(), 2)
    ]
    p_value = chi_square_tail(chi_square, methods - 1)
    return Ranking(tables, mean_ranks, chi_square, p_value, error * critical_range(methods), pairs)


def chi_square_tail(value: float, freedom: int) -> float:
    """The chance that a chi-square variable with `freedom` degrees of freedom exceeds `value`."""
    half, is_odd = value / 2, freedom % 2
    powers = (index + is_odd / 2 for index in range(freedom // 2))
    terms = sum(half**power / math.gamma(power + 1) for power in powers)
    return min(1.0, is_odd * math.erfc(math.sqrt(half)) + math.exp(-half) * terms)


def range_tail(width: float, count: int) -> float:
    """The chance that `count` standard normal values span more than `width`."""
    density = np.exp(-(_GRID**2) / 2) / math.sqrt(2 * math.pi)
    below = _normal_below(_GRID)
    within = below - _normal_below(_GRID - width)
    return min(1.0, count * _STEP * float(density @ (below ** (count - 1) - within ** (count - 1))))


@cache
def critical_range(count: int) -> float:
    """The width at which `range_tail` falls to SIGNIFICANCE, found by bisection."""
    low, high = 0.0, 10.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if range_tail(middle, count) > SIGNIFICANCE else (low, middle)
    return high


def _normal_below(values: Floats) -> Floats:
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in values.tolist()])
