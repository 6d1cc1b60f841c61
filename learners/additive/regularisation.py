"""How strongly a scorecard is regularised, given the size of the table and how much its classes overlap.

The constants were chosen on reshuffled folds of the benchmark tables.
Prices are in units of log loss; higher ones give fewer and shorter rules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.table import Examples, Floats
from kb.learners.additive.fitter import SMALL_TABLE, Fit, Priors

TYPICAL_OVERLAP = 0.07
"""The class overlap that is assumed until a draft has measured it."""
_RULE_PRICE, _RULE_PRICE_EXPONENT = 1.3, 0.3
"""The price of a rule's first condition on a small table, and the power of the size by which it rises."""
_CONDITION_PRICE, _CONDITION_PRICE_EXPONENT = 1.75, 0.22
"""The same for each further condition."""
_CONDITION_PRICE_PER_OVERLAP, _CONDITION_PRICE_CAP = 100, 7
"""A further condition's price also rises by this × overlap², to the cap: long rules overfit noise."""
_LEAST_PRICE_PER_ROW = 0.0016
"""No price is below this × overlap × rows, or a large table would fill pages with real but tiny effects."""
_RIDGE, _RIDGE_PER_OVERLAP, _RIDGE_CAP = 0.08, 30, 2
"""The L2 penalty on points: its value on a small table, its rise with overlap², and its limit."""
_CRISP_RULE_FACTOR, _CRISP_CONDITION_FACTOR, _CRISP_RIDGE_FACTOR = 1.65, 1.1, 2
"""Crisp rules are penalised more, since many small steps would imitate a ramp and overfit at each edge."""
_AMPLE_LOSS, _INFORMATION_EXPONENT = 600, 0.7
"""Multiple comparisons are corrected in full from this null loss. Below it, real effects gain little too."""
_FURTHER_MARGIN = 4.0
"""What a further condition costs beyond the size of its search: interactions are rarer than main effects."""
_MARGIN_DISCOUNT = 0.35
"""With ample information that margin falls by this share, and shrinkage takes its place."""
_SPARSITY_MARGIN = 4.0
"""What a rule costs on top while a single attribute has proved useful. It falls with their number squared."""
_USUAL_DISCOUNT = 0.85
"""The usual prices also guard against false discoveries, so the correction lowers them up to this share."""
_CHOICE_PRICE = 0.5
"""The share of the log of a column's tests that is charged. It is below 1 since they overlap."""
_NOISE_RIDGE = 0.5
"""The further L2 penalty on a table that is all noise. A rare class has little overlap, however noisy."""
_SHIFT_RIDGE, _STRETCH_RIDGE = 1.0, 2.0
"""The further L2 penalties on a ramp's place and width there, since tuning them can overfit too."""
_STRICT_MARGIN, _STRICT_SHARE = 1.0, 0.2
"""What the first rule must gain beyond the size of its search, and the most of the loss that is asked."""
_SHRINKAGE, _UNCERTAIN_SHRINKAGE = 0.35, 1.4
"""A rule's points bear an L2 penalty of about its price times these, for the noise and the uncertainty."""
_NEGLIGIBLE_POINTS, _NEGLIGIBLE_SHARE = 0.15, 0.7
"""A rule is dropped if shrinking leaves it under these points and this share of what it had."""
_LEAST_POINTS = 0.05
"""Smaller points count as this, which keeps their shrinkage finite."""


class Prices(NamedTuple):
    """The loss that a rule's first condition, and each further one, must save.

    To correct for multiple comparisons, a test also costs `multiplicity` × its `log_choices`, which is the
    log of the number of tests like it.
    """

    first: float
    further: float
    multiplicity: float = 0.0

    def of(self, conditions: float, log_choices: float = 0.0) -> float:
        return self.first + self.further * (conditions - 1) + self.multiplicity * log_choices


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


class Regulariser:
    """Prices conditions with a correction for the multiple comparisons that the search for them makes.

    Among m useless candidates, the best gains about log(m) by chance. Once k have proved real, the next is
    asked for log(m / k), as in the Benjamini-Hochberg procedure. First and further conditions are counted
    apart, so interactions stay costly on a table that has shown none. These prices replace those of
    `regularisation` to the extent that the table is noisy.

    `start` is the fit without rules, and `candidates` the columns × the classes that are searched.
    """

    def __init__(self, start: Fit, candidates: int, penalty: float, crisp: bool) -> None:
        self._rows, self._first_loss = start.problem.row_count, max(start.loss, 1e-9)
        self._information = min(1.0, self._first_loss / _AMPLE_LOSS)
        self._candidates, self._penalty, self._crisp = max(candidates, 1), penalty, crisp

    def noise(self, fit: Fit) -> float:
        """The share of the loss that the rules leave unexplained."""
        return min(max(fit.loss, 0.0) / self._first_loss, 1.0)

    def uncertainty(self, fit: Fit) -> float:
        """The weight of the correction in the prices, from 0 to 1: most on a large, noisy table."""
        return float(self.noise(fit) ** 2 * self._information**_INFORMATION_EXPONENT)

    def strict(self) -> Prices:
        """Prices that a rule seldom pays on a table of pure noise. A tiny table is asked for less."""
        price = math.log(self._candidates) + _STRICT_MARGIN
        scale = self._penalty * min(1.0, _STRICT_SHARE * self._first_loss / (2 * price))
        return Prices(scale * price, scale * price, scale)

    def after(self, fit: Fit, columns: Sequence[int], overlap: float) -> tuple[Prices, Priors]:
        """The prices and L2 penalties that suit a fit. `columns` has the column of each of its conditions."""
        usual, priors = regularisation(self._rows, overlap, self._penalty, self._crisp)
        noise, uncertainty, rules = self.noise(fit), self.uncertainty(fit), len(fit.terms)
        kept, weight = (
            (1 - uncertainty) * (1 - _USUAL_DISCOUNT * noise * self._information),
            uncertainty * self._penalty,
        )
        least = self._penalty * _LEAST_PRICE_PER_ROW * overlap * self._rows
        discount = 1 - _MARGIN_DISCOUNT * self._information**2

        def blend(price: float, margin: float, found: int) -> float:
            corrected = margin + max(math.log(self._candidates / (found + 1)), 0.0)
            return max(kept * price + weight * corrected, least)

        first = blend(usual.first, _SPARSITY_MARGIN / max(len(set(columns)), 1) ** 2, rules)
        further = blend(usual.further, discount * _FURTHER_MARGIN, len(columns) - rules)
        return Prices(first, further, weight * _CHOICE_PRICE), Priors(
            points=priors.points + _NOISE_RIDGE * noise**3 * 2 / max(len(fit.intercepts), 2),
            shift=priors.shift + _SHIFT_RIDGE * uncertainty,
            stretch=priors.stretch + _STRETCH_RIDGE * uncertainty,
        )

    def shrunk(self, fit: Fit) -> Fit:
        """The fit with fewer points for the rules that barely paid, to offset their selection bias."""
        strength = _SHRINKAGE * self.noise(fit) + _UNCERTAIN_SHRINKAGE * self.uncertainty(fit)
        terms = [
            replace(term, ridge=strength * term.cost / max(abs(term.points), _LEAST_POINTS) ** 2)
            for term in fit.terms
        ]
        fit = fit.problem.fit(fit.intercepts, terms, 25)
        negligible = [
            new
            for old, new in zip(terms, fit.terms, strict=True)
            if new.points < min(_NEGLIGIBLE_POINTS, _NEGLIGIBLE_SHARE * old.points)
        ]
        return fit.change(drop=negligible, evaluations=10) if negligible else fit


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
