"""Chooses whether the rules for an amount add points or multiply factors."""

import numpy as np

from kb.engine.outcomes.rates import poisson_deviances
from kb.engine.table import Array, Column, Examples, Floats
from kb.grammar.messages import KbError, Text, option
from kb.learners.method import Options
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import most_outliers
from kb.learners.rows.sampling import stratified_sample
from kb.learners.writing.carrying import kept_stages

_MOST_ROWS, _BANDS, _SWEEPS = 3000, 8, 4
_PRIOR_ROWS = 5
"""A band's effect is shrunk as if it had this many more rows that show none."""
_CLEAR_LEAD, _LEAST_LEAD = 3, 0.005
"""A challenger must win by so many standard errors, and by this share of the loss."""


def should_multiply(examples: Examples, options: Options) -> bool:
    """What the options, the kept rules or the amounts demand, or else what the evidence favours."""
    asked, name = options.settings.get("combine"), examples.target.name
    reasons_to_add: dict[Text, bool] = {
        "`combine=sum`": asked == "sum",
        "a `keep` rule with points": bool(kept_stages(options.given, "points")),
        f"a negative amount in `{name}`": examples.labels.min() < 0,
    }
    reasons_to_multiply: dict[Text, bool] = {
        "`combine=product`": asked == "product",
        "a `keep` rule with a factor": bool(kept_stages(options.given, "factor")),
        option("exposure"): examples.exposure is not None,
    }
    adding, multiplying = (
        [key for key in each if each[key]] for each in (reasons_to_add, reasons_to_multiply)
    )
    if adding and multiplying:
        fault = multiplying[0] + " calls for rules that multiply, and " + adding[0] + " for rules that add"
        raise KbError("cannot-combine", fault + "; take one of them out")
    return bool(multiplying) or (not adding and _evidence_favours_product(examples, options.seed))


def _evidence_favours_product(examples: Examples, seed: int) -> bool:
    """Fits a rough model of each kind. The one that suits the amounts' spread wins, unless clearly beaten.

    Amounts whose standard deviation exceeds their mean, as counts and costs do, suit a product, since a sum
    would take some of them below 0. The challenger must win by the measure that the other is fitted to.
    """
    if examples.row_count > _MOST_ROWS:
        examples = examples.take(stratified_sample(examples.labels, _MOST_ROWS, seed))
    amounts, weights = examples.labels, row_weights(examples, balanced=False)
    amounts = amounts.clip(max=np.sort(amounts)[-most_outliers(amounts) - 1])
    if amounts.min() == amounts.max():
        return False
    amounts = amounts / amounts.max()
    amounts /= np.average(amounts, weights=weights)
    sums, products = _backfitted(list(map(_bands, examples.table.columns)), amounts, weights)
    is_skewed = bool(np.average((amounts - 1) ** 2, weights=weights) > 1)
    if is_skewed:
        own, rival = (weights * poisson_deviances(amounts, each, 1.0) for each in (products, sums))
    else:
        own, rival = (weights * (amounts - each) ** 2 for each in (sums, products))
    gains = own - rival
    is_beaten = gains.sum() > max(_CLEAR_LEAD * np.sqrt((gains**2).sum()), _LEAST_LEAD * own.sum())
    return is_skewed != bool(is_beaten)


def _bands(column: Column) -> Array:
    """Each row's category or quantile, counted from 1, or 0 for a blank."""
    if column.is_category:
        return column.values + 1
    known = np.sort(column.values[column.known()])
    cuts = known[len(known) * np.arange(1, _BANDS) // _BANDS] if len(known) else known
    return np.where(column.known(), cuts.searchsorted(column.values) + 1, 0)


def _backfitted(columns: list[Array], amounts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """What a sum and a product give each row, with an effect for each band. The amounts average 1."""
    sums, products = np.ones((2, len(amounts)))
    for bands in columns * _SWEEPS:
        actual, sizes = np.bincount(bands, weights * amounts), np.bincount(bands, weights)
        sums += ((actual - np.bincount(bands, weights * sums)) / (sizes + _PRIOR_ROWS))[bands]
        products *= ((actual + _PRIOR_ROWS) / (np.bincount(bands, weights * products) + _PRIOR_ROWS))[bands]
    return sums, products
