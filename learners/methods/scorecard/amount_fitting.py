"""What learning and refitting amounts share: the noise, the prices of conditions, and the intercept.

Prices are in units of log likelihood. Their constants were chosen on reshuffled folds of the benchmark
tables, and on generated tables.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples, Floats, Table
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.losses import SquaredError
from kb.learners.additive.regularisation import Prices
from kb.learners.additive.terms import ScoreTerm
from kb.learners.rows.outliers import OUTLIER_DEVIATIONS, dominant, most_outliers
from kb.learners.writing.rounding import roundest

_LEAST_VARIANCE = 1e-6
"""The noise is taken for at least this share of the variance, or an exact fit would never be finished."""
_SHIFT_RIDGE, _STRETCH_RIDGE = 1.0, 1.0
"""The L2 penalties on a ramp's place and width. Each term carries its own for its points."""

_STRICT_MARGIN, _STRICT_SHARE = 3.0, 0.15
"""What the first rule must gain beyond the size of its search, and the most that is asked for each row."""
_FIRST_MARGIN, _FURTHER_MARGIN = 1.3, 3.0
"""What a rule's first condition, and each further one, costs beyond the size of its search."""
_SPARSITY_MARGIN = 4.0
"""What a rule costs on top while only one has proved useful. It is shared among them all."""
_CHOICE_PRICE = 0.85
"""The share of the log of a column's tests that is charged. It is below 1 since they overlap."""
_NOISE_EXPONENT, _MANY_CONDITIONS = 0.2, 14
"""Where a close fit has taken this many conditions, what is left is more often bias than noise. So prices
fall with this power of the unexplained share."""
_WIDE_TABLE_PRICE, _FEW_COLUMNS = 1.5, 40
"""Past this many columns most are irrelevant, and a condition also costs this × the log of the excess."""
_FLOOR, _FLOOR_EXPONENT, _LARGEST_FLOOR = 1.1e-4, 0.5, 0.02
"""No price is below this × rows / the unexplained share to this power, up to the largest × rows. Otherwise a
large or noiseless table would fill pages with real but tiny effects."""

_TOTAL_SHARE, _STANDARD_ERRORS = 0.001, 0.3
"""Rounding may move the total by this share of it, and the mean by this many standard errors."""
_LEAST_NOISE = 1e-3
"""The errors are taken for at least this share of the amounts' spread, to round an exact fit too."""
_CLOSE_ENOUGH, _MOST_STEPS = 0.01, 1000


class Noise:
    """The variance of the residuals, winsorised at `cap`. The largest `few` cannot raise the cap."""

    def __init__(self, residuals: Floats, weights: Floats, few: int, least_variance: float) -> None:
        self._sizes, self._weights, self._few = np.abs(residuals), weights, few

        def variance(limit: float) -> float:
            squares = weights * np.minimum(self._sizes, limit) ** 2
            return max(float(squares.sum() / weights.sum()), least_variance)

        edge = float(np.partition(self._sizes, -few - 1)[-few - 1])
        self.cap = max(OUTLIER_DEVIATIONS * math.sqrt(variance(edge)), edge)
        self.variance = variance(self.cap)
        self.capped: Floats = residuals.clip(-self.cap, self.cap)

    def robust_weights(self) -> Floats:
        """A factor for each row's weight, under which no row has more squared error than one at the cap."""
        return (self.cap / np.maximum(self._sizes, self.cap)) ** 2

    def outlier_weights(self) -> Floats:
        """As `robust_weights`, but only for the `dominant` errors. A long tail counts in full."""
        return np.where(dominant(self._sizes, self._weights, self._few), self.robust_weights(), 1.0)


class Amounts:
    """Amounts that are not all equal, standardised in a way that a few large ones cannot upset.

    A score stands for `centre + scale × score`. `effective_rows` is the effective sample size. `spread` is
    the variance of the standardised amounts: about 1, and more if there are outliers.
    """

    def __init__(self, examples: Examples, weights: Floats) -> None:
        self.weights, self.effective_rows = weights, float(weights.sum())
        self._few = most_outliers(examples.labels)
        median = float(np.quantile(examples.labels, 0.5, method="lower"))
        unit = float(np.abs(examples.labels - median).max())  # In this unit no square can overflow.
        offsets = (examples.labels - median) / unit
        robust = Noise(offsets, weights, self._few, 1e-100).robust_weights()
        self._loss = SquaredError(replace(examples, labels=offsets), weights * robust, None)
        self.centre, self.scale = median + unit * self._loss.centre, unit * self._loss.scale
        self._truth = (offsets - self._loss.centre) / self._loss.scale
        self.spread = max(float(self._truth.var()), 1.0)

    def start(self) -> Fit:
        return AdditiveProblem(self._loss, Priors(intercept=0.0)).start()

    def noise(self, fit: Fit) -> Noise:
        residuals = self._truth - fit.scores.of(0)[: len(self._truth)]
        return Noise(residuals, self.weights, self._few, _LEAST_VARIANCE)

    def problem(self, factors: Array) -> AdditiveProblem:
        """The problem in which each row's weight is multiplied by its factor.

        Factors of 1 / the noise's variance make the loss a log likelihood, which is the unit of prices.
        """
        priors = Priors(0.0, 0.0, _SHIFT_RIDGE, _STRETCH_RIDGE)
        return AdditiveProblem(self._loss.reweighted(self.weights * factors), priors)


def prices_after(
    terms: Sequence[ScoreTerm], rows: float, columns: int, unexplained: float, penalty: float
) -> Prices:
    """The prices once these terms are in the model. As for classes, they fall as effects prove real.

    Without terms they are so high that pure noise seldom pays them. A tiny table is asked for less.
    """
    if not terms:
        first = math.log(columns) + _STRICT_MARGIN
        scale = penalty * min(1.0, _STRICT_SHARE * rows / first)
        return Prices(scale * first, scale * (first + _FURTHER_MARGIN), scale)
    rules, unexplained = len(terms), min(unexplained, 1.0)
    joined = sum(len(term.rule) - 1 for term in terms)
    scale = unexplained ** (_NOISE_EXPONENT * min((rules + joined) / _MANY_CONDITIONS, 1.0) ** 2)
    first = scale * (_FIRST_MARGIN + _SPARSITY_MARGIN / (rules + 1)) + max(
        math.log(columns / (rules + 1)), 0.0
    )
    further = scale * (_FURTHER_MARGIN + max(math.log(columns * rules / (joined + 1) ** 2), 0.0))
    for_width = _WIDE_TABLE_PRICE * math.log(max(columns / _FEW_COLUMNS, 1.0))
    least = rows * min(_FLOOR / unexplained**_FLOOR_EXPONENT, _LARGEST_FLOOR)
    return Prices(
        penalty * max(first + for_width, least),
        penalty * max(further + for_width, least),
        penalty * scale * _CHOICE_PRICE,
    )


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
