"""How strongly a scorecard is regularised, given the size of the table and how much its classes overlap.

The constants are empirical. Prices are in units of log loss; higher ones give fewer and shorter rules.
"""

from __future__ import annotations

from typing import NamedTuple

from kb.learners.additive.fitter import SMALL_TABLE, Fit, Priors

TYPICAL_OVERLAP = 0.07
"""The class overlap that is assumed until a draft has measured it."""
_RULE_PRICE, _RULE_PRICE_EXPONENT = 1.3, 0.3
"""The price of a rule's first condition on a small table, and the power of the size by which it rises."""
_CONDITION_PRICE, _CONDITION_PRICE_EXPONENT = 1.75, 0.22
"""The same for each further condition."""
_CONDITION_PRICE_PER_OVERLAP, _CONDITION_PRICE_CAP = 170, 7
"""A further condition's price also rises by this × overlap², to the cap: long rules fit noise by luck."""
_LEAST_PRICE_PER_ROW = 0.0013
"""No price is below this × overlap × rows, or a large table would fill pages with true but trifling rules."""
_RIDGE, _RIDGE_PER_OVERLAP, _RIDGE_CAP = 0.08, 45, 2
"""The L2 penalty on points: its value on a small table, its rise with overlap², and its limit."""
_CRISP_RULE_FACTOR, _CRISP_CONDITION_FACTOR, _CRISP_RIDGE_FACTOR = 1.65, 1.1, 2
"""Crisp rules are penalised more, since many small steps would imitate a ramp and overfit at each edge."""


class Prices(NamedTuple):
    """The loss that a rule's first condition, and each further one, must save."""

    first: float
    further: float
    luck: float = 0.0

    def of(self, conditions: float, choices: float = 0.0) -> float:
        return self.first + self.further * (conditions - 1) + self.luck * choices


def class_overlap(fit: Fit) -> float:
    """How noisy the classes are. With two, it is the mean of chance × (1 - chance), from 0 to 0.25.

    It counts for less with more classes, since it takes long rules to tell one class from many.
    """
    chances = (fit.chance(intercept.outputs) for intercept in fit.intercepts)
    return sum(float((chance * (1 - chance)).mean()) for chance in chances) * 2 / len(fit.intercepts) ** 2


def price_for_size(rows: int, on_small_tables: float = _RULE_PRICE) -> float:
    """A condition's price on a table of this size. It rises, since more rows offer more chance patterns."""
    return float(on_small_tables * max(1, rows / SMALL_TABLE) ** _RULE_PRICE_EXPONENT)


def regularisation(
    rows: int, overlap: float, penalty: float = 1, crisp: bool = False
) -> tuple[Prices, Priors]:
    """The prices of conditions, multiplied by the user's `penalty`, and the L2 penalties."""
    size = max(1, rows / SMALL_TABLE)
    least = _LEAST_PRICE_PER_ROW * overlap * rows
    first = max(price_for_size(rows), least)
    for_overlap = min(_CONDITION_PRICE + _CONDITION_PRICE_PER_OVERLAP * overlap**2, _CONDITION_PRICE_CAP)
    further = max(_CONDITION_PRICE * size**_CONDITION_PRICE_EXPONENT, for_overlap, least)
    ridge = min(_RIDGE / size**0.5 + _RIDGE_PER_OVERLAP * overlap**2, _RIDGE_CAP)
    if crisp:
        first *= _CRISP_RULE_FACTOR
        further *= _CRISP_CONDITION_FACTOR
        ridge *= _CRISP_RIDGE_FACTOR
    return Prices(penalty * first, penalty * further), Priors(points=ridge)
