"""Judges two sets of predictions for the same rows, and words the result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kb.engine.outcomes import MEASURES, Predictions
from kb.evaluation.scores import amount_text
from kb.wording import counted, percent

if TYPE_CHECKING:
    from kb.engine.table import Array

SIGNIFICANCE_LEVEL = 0.05
_ROUNDING = 1e-7  # A row's score that moves by less has moved only by rounding.


@dataclass(frozen=True, eq=False)
class Contest:
    """Two sides, paired row by row under one of the `MEASURES`."""

    measure: str
    before: Predictions
    after: Predictions

    @cached_property
    def gains(self) -> Array:
        """How much better the later side does on each row where the two differ, times the row's weight."""
        measure = MEASURES[self.measure]
        assert measure.by_row
        old, new = (measure.by_row(side).astype(float) for side in (self.before, self.after))
        # An amount's errors are scaled, so that what counts as rounding does not depend on its units.
        rises = (new - old) / (((new + old).mean() or 1) if measure.target == "amount" else 1)
        gains = rises * self.after.row_weights * (1 if measure.higher_is_better else -1)
        differing: Array = gains[(abs(rises) > _ROUNDING) & (gains != 0)]
        return differing

    @property
    def gain(self) -> float:
        total = float(self.gains.sum())
        return total if abs(total) > _ROUNDING * abs(self.gains).sum() else 0.0

    @property
    def better(self) -> str | None:
        """The side that the measure favours, `before` or `after`, if either."""
        return None if not self.gain else "after" if self.gain > 0 else "before"

    @property
    def p_value(self) -> float:
        """How often the gap would be this wide, if each row's gain were as likely to be a loss.

        Where all gains have one size this is McNemar's exact test. Otherwise their sum is taken as normal.
        """
        if not self.gain:
            return 1.0
        sizes = abs(self.gains)
        if sizes.min() == sizes.max():
            return _sign_test(int((self.gains > 0).sum()), len(sizes))
        return math.erfc(max(abs(self.gain) - sizes.min(), 0) / math.sqrt(2 * (sizes**2).sum()))

    def sentence(self, with_chance: bool) -> str:
        """How the measure moves and, if wanted, whether that could be chance."""
        subject = {"cost": "The cost", "rmse": "RMSE"}.get(
            self.measure, MEASURES[self.measure].heading.capitalize()
        )
        if not self.gain:
            return f"{subject} is the same."
        old, new = (MEASURES[self.measure].of(side) or 0 for side in (self.before, self.after))
        judgement = "better" if self.gain > 0 else "worse"
        if self.measure == "cost":
            change = f"{'falls' if self.gain > 0 else 'rises'} by {print_score('cost', abs(self.gain))}"
        elif self.measure == "accuracy" and self.after.weights is None:
            change = f"is {counted(round(abs(self.gain)), 'row')} {judgement}"
        else:
            change = (
                f"is {judgement}, from {print_score(self.measure, old)} to {print_score(self.measure, new)}"
            )
        return f"{subject} {change}" + (f", {_chance(self.p_value)}." if with_chance else ".")


def print_score(measure: str, score: float) -> str:
    if measure == "cost":
        return f"{round(score, 2):,.10g}"
    if measure in ("rmse", "mae"):
        return amount_text(score)
    if measure == "auc":  # Only a perfect ranking reads 1.000.
        return f"{score if score > 1 - _ROUNDING else min(score, 0.999):.3f}"
    return percent(score) if measure == "accuracy" else f"{score:.4f}"


def _sign_test(heads: int, count: int) -> float:
    """How often a fair coin would split this many throws at least this unevenly."""
    log_all = math.lgamma(count + 1) - count * math.log(2)
    tail = range(min(heads, count - heads) + 1)
    logs = (log_all - math.lgamma(each + 1) - math.lgamma(count - each + 1) for each in tail)
    return min(1.0, 2 * math.fsum(map(math.exp, logs)))


def _chance(p_value: float) -> str:
    judgement = "is unlikely to be chance" if p_value < SIGNIFICANCE_LEVEL else "could well be chance"
    often = (
        "under 1%" if p_value < 0.01 else "nearly all" if p_value > 0.99 else f"about {percent(p_value, 0)}"
    )
    return f"which {judgement}: between equally good rules, such a gap shows up {often} of the time"
