"""Spells scores and amounts for people to read."""

import math

from kb.engine.outcomes import MEASURES
from kb.wording import percent

_AMOUNT_DIGITS = 4


def score_text(measure: str, score: float | None) -> str:
    """A score as a cell of a table."""
    if score is None or MEASURES[measure].is_share:
        return percent(score)
    if measure in ("mae", "rmse"):
        return amount_text(score)
    return f"{score:,.1f}" if measure == "cost" else f"{score:.3f}"


def amount_text(amount: float) -> str:
    """An amount to four digits or to a whole number, whichever is finer."""
    if amount % 1 == 0 or not math.isfinite(amount):
        return f"{amount:,.0f}"
    return f"{amount:,.{max(_AMOUNT_DIGITS - 1 - math.floor(math.log10(abs(amount))), 0)}f}"
