"""The prices of conditions and the L2 penalties, under any loss. Prices are in units of log likelihood."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kb.engine.table import Examples, Floats
from kb.learners.additive.fitter import SMALL_TABLE, Fit, Priors
from kb.learners.additive.losses import LEAST_DISPERSION
from kb.learners.additive.terms import ScoreTerm

_PRICE, _PRICE_EXPONENT = 1.15, 0.3
"""A condition's price on a small table without noise, and the power of the size by which it rises."""
_FURTHER_MARGIN = 4.0
"""What a further condition costs beyond the size of its search: interactions are rarer than main effects."""
_SPARSITY_MARGIN = 3.0
"""What the first rule costs beyond the size of its search. Later ones share this."""
_CHOICE_PRICE = 0.5
"""The share of the log of a column's tests that is charged. It is below 1 since they overlap."""
_TINY_SHARE = 0.2
"""The first rule need never save more than this share of the loss, or a tiny table could have none."""
_NOISY_DISCOUNT = 0.7
"""Against a reference model a condition costs 1, less this × the unexplained share. On a noisy table the
reference is shrunk much, so real effects gain little."""
_LEAST_SHARE = 2.2e-4
"""No price is below this share of the geometric mean of the loss with and without rules. Otherwise a large or
noiseless table would fill pages with real but tiny effects."""
_SHRINKAGE = 0.6
"""In a reference model, a rule's points bear an L2 penalty of this × its price, to offset selection bias."""
_PROJECTION_RIDGE = 0.01
"""A reference model is shrunk already, so only this share of the L2 penalty is kept against it."""


class Prices(NamedTuple):
    """The loss that a rule's first condition, and each further one, must save.

    To correct for multiple comparisons, a test also costs `multiplicity` × its `log_choices`, which is the
    log of the number of tests like it. A test on a column that no rule uses yet also costs `novelty`.
    """

    first: float
    further: float
    multiplicity: float = 0.0
    novelty: float = 0.0

    def of(self, conditions: float, log_choices: float = 0.0) -> float:
        return self.first + self.further * (conditions - 1) + self.multiplicity * log_choices


def price_for_size(rows: int, on_small_tables: float = 1.3) -> float:
    """A condition's price on a table of this size. It rises, since more rows offer more chance patterns."""
    return float(on_small_tables * max(1, rows / SMALL_TABLE) ** _PRICE_EXPONENT)


def strict_prices(candidates: int, penalty: float) -> Prices:
    """Prices that a rule seldom pays on pure noise, when it is the best on so many columns."""
    first = math.log(max(candidates, 1)) + _SPARSITY_MARGIN
    return Prices(penalty * first, penalty * (first + _FURTHER_MARGIN), penalty * _CHOICE_PRICE)


class Regulariser:
    """Sets the prices and L2 penalties that suit a fit, whose terms' rules are their tests.

    `start` is the fit without rules. `columns` and `spans` of outputs count what is searched.
    """

    def __init__(self, start: Fit, columns: int, spans: int, penalty: float) -> None:
        self._null_loss = max(start.loss * start.problem.loss.dispersion, 1e-9)
        self._columns, self._candidates, self._penalty = columns, max(columns * spans, 1), penalty

    def unexplained(self, fit: Fit) -> float:
        """The share of the loss that the rules leave."""
        return min(max(fit.loss * fit.problem.loss.dispersion / self._null_loss, LEAST_DISPERSION), 1.0)

    def against_noise(self, fit: Fit) -> tuple[Prices, Priors]:
        """For a search on the true target, where the best of m useless candidates gains about log(m).

        Once k have proved real, the next is asked for log(m / k), as in the Benjamini-Hochberg procedure.
        First and further conditions are counted apart, so interactions stay costly until some have shown.
        """
        rules, unexplained, loss = len(fit.terms), self.unexplained(fit), fit.problem.loss
        joined, noise = sum(len(term.rule) - 1 for term in fit.terms), loss.noise(unexplained)
        usual, least = (1 - noise) * price_for_size(loss.row_count, _PRICE), self._least_price(fit)
        first = _SPARSITY_MARGIN / (rules + 1) + max(math.log(self._candidates / (rules + 1)), 0.0)
        further = _FURTHER_MARGIN + max(math.log(self._candidates / (joined + 1)), 0.0)
        if rules:
            first += _PRICE
        else:
            noise = min(1.0, _TINY_SHARE * fit.loss / first)
        # A lower penalty buys more detail, but must not lower the guard against noise.
        usual, least, guard = self._penalty * usual, self._penalty * least, max(self._penalty, 1) * noise
        prices = max(usual + guard * first, least), max(usual + guard * further, least), guard * _CHOICE_PRICE
        unused = self._columns - len({test.column for term in fit.terms for test in term.rule})
        novelty = (
            (1 - noise) * (math.log(max(unused, 1)) + _SPARSITY_MARGIN)
            if rules and loss.mistakes_bias_for_noise
            else 0.0
        )
        plain = Priors()
        priors = Priors(loss.ridge(unexplained), plain.intercept, plain.shift + noise, plain.stretch + noise)
        return Prices(*prices, novelty), priors

    def against_reference(self, fit: Fit) -> tuple[Prices, Priors]:
        """For coming close to a reference model, which has no noise to overfit, given a fit on the rows."""
        unexplained = self.unexplained(fit)
        price = self._penalty * max(1 - _NOISY_DISCOUNT * unexplained, self._least_price(fit))
        return Prices(price, price), Priors(_PROJECTION_RIDGE * fit.problem.loss.ridge(unexplained))

    def _least_price(self, fit: Fit) -> float:
        return _LEAST_SHARE * self._null_loss * math.sqrt(self.unexplained(fit)) / fit.problem.loss.dispersion


def selection_ridge(term: ScoreTerm) -> float:
    """The L2 penalty on the points of a term that a search chose. It shrinks most those that barely paid."""
    return term.ridge + _SHRINKAGE * term.cost / max(term.points**2, 1e-12)


def effective_weights(examples: Examples, weights: Floats) -> Floats:
    """The weights, scaled so that a useless term gains as much as it would in rows without weights.

    A row of weight 10 moves the fit as ten rows would, but is one row's evidence. This is the first-order
    correction of Rao and Scott: it makes the variance of the gradient equal to the curvature.
    """
    if weights.min() == weights.max():
        return np.ones(len(weights))
    weights = weights / weights.max()
    if examples.target.kind == "class":
        shares = np.bincount(examples.labels, weights) / weights.sum()
        errors = (1 - 2 * shares + (shares**2).sum())[examples.labels]
    else:
        errors = (examples.labels - np.average(examples.labels, weights=weights)) ** 2
    variance = float((weights**2 * errors).sum())
    scaled: Floats = weights * (float((weights * errors).sum()) / variance if variance > 0 else 1.0)
    return scaled
