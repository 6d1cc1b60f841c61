"""Chooses whether the rules for an amount add points or multiply factors."""

import math

import numpy as np

from kb.engine.outcomes.rates import poisson_deviances
from kb.engine.table import Array, Column, Examples, Floats
from kb.grammar.messages import KbError, Text, option
from kb.grammar.model import RuleSet, Stage
from kb.learners.additive.losses import LEAST_DISPERSION
from kb.learners.method import Options
from kb.learners.methods.scorecard.amounts import has_segment, results_of
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import most_outliers
from kb.learners.rows.sampling import stratified_sample
from kb.learners.writing.carrying import kept_stages

_MOST_ROWS, _BANDS, _SWEEPS = 3000, 8, 4
_PRIOR_ROWS = 5
"""A band's effect is shrunk as if it had this many more rows that show none."""
_CLEAR_LEAD, _LEAST_LEAD = 3, 0.1
"""A challenger must win by so many standard errors, and by this share of the loss."""


def combinations_to_try(examples: Examples, options: Options) -> tuple[str, ...]:
    """`sum`, `product` or both: what the options, kept rules or amounts demand, or else what is promising."""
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
    if multiplying or adding:
        return ("product",) if multiplying else ("sum",)
    found = _promising(examples, options.seed)
    # A sum can give a segment on another scale rules of its own, which one factor would not.
    return ("sum",) if found != ("sum",) and has_segment(examples, options) else found


def information_criterion(stage: Stage, examples: Examples) -> float:
    """Schwarz's criterion: lower is better. It leaves out the few largest amounts, which may be slips."""
    context = RuleSet.of(
        examples.target, stage, attributes=tuple(each.attribute for each in examples.table.columns)
    )
    amounts, weights = _capped(examples.labels), row_weights(examples, balanced=False)
    is_kept = amounts == examples.labels
    errors = (results_of(stage, context, examples.table).clip(0) - amounts)[is_kept] / amounts.max()
    error = np.cov(errors, aweights=weights[is_kept], bias=True).item()
    return len(errors) * math.log(error + LEAST_DISPERSION**2) + context.condition_count * math.log(
        len(errors)
    )


def _capped(amounts: Floats) -> Floats:
    return amounts.clip(max=np.sort(amounts)[-most_outliers(amounts) - 1])


def _promising(examples: Examples, seed: int) -> tuple[str, ...]:
    """Fits a rough model of each kind. The one that suits the amounts' spread wins, unless clearly beaten.

    Amounts whose standard deviation exceeds their mean, as counts and costs do, suit a product, since a sum
    would take some of them below 0. The challenger must win by the measure that the other is fitted to.
    A rough product may win only because it stands in for an interaction, so then both must be learned.
    """
    if examples.row_count > _MOST_ROWS:
        examples = examples.take(stratified_sample(examples.labels, _MOST_ROWS, seed))
    amounts, weights = _capped(examples.labels), row_weights(examples, balanced=False)
    if amounts.min() == amounts.max():
        return ("sum",)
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
    if is_skewed:
        return ("sum",) if is_beaten else ("product",)
    return ("sum", "product") if is_beaten else ("sum",)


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
