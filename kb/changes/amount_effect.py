"""What a change of rules does to the amounts of a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kb.changes.changed_rows import ChangedRows
from kb.changes.verdict import Contest, print_score
from kb.engine.engine import REFUSED, Decisions
from kb.engine.outcomes import Predictions
from kb.engine.table import Array, Floats
from kb.explain.results import rule_labels
from kb.grammar.model import Decider, Target
from kb.wording import counted

_SAME_WITHIN = 1e-12  # Amounts that differ by less, for their size, differ only by rounding.


@dataclass(frozen=True, eq=False)
class AmountResults:
    """One side's results. `predictions` has the rows with a true amount, and is None if there are none."""

    decider: Decider
    decisions: Decisions
    amounts: Floats
    predictions: Predictions | None

    @cached_property
    def scores(self) -> Mapping[str, float | None]:
        return self.predictions.scores() if self.predictions else {}


@dataclass(frozen=True, eq=False)
class AmountEffect(ChangedRows):
    """A row is `fixed` if it came closer to its true amount, and `broken` if it moved away."""

    before: AmountResults
    after: AmountResults
    actual: Floats

    @property
    def target(self) -> Target:
        return self.after.decider.target

    @cached_property
    def _judging(self) -> Contest | None:
        old, new = self.before.predictions, self.after.predictions
        return Contest("rmse", old, new) if old and new else None

    @property
    def heading(self) -> str:
        if not self._judging:
            return f"On {counted(len(self.actual), 'row')}: {self.changed_count:,} get another amount"
        rows = counted(len(self._judging.after.outcomes), "row")
        return f"On {rows}: {len(self.fixed):,} closer, {len(self.broken):,} further off"

    @property
    def verdict(self) -> str:
        if not self.changed_count:
            return "No amount changes."
        sentences = [self._judging.sentence(with_chance=True)] if self._judging else []
        if self._judging and np.isnan(self.before.amounts + self.after.amounts)[~np.isnan(self.actual)].any():
            sentences.append(
                "A row without an amount counts as the mean, or as the other side if that is worse."
            )
        moves = self.after.amounts - self.before.amounts
        if len(moves := moves[~np.isnan(moves)]) and moves.any():
            least, mean, most = (
                print_score("mae", each) for each in (moves.min(), moves.mean(), moves.max())
            )
            sentences.append(
                f"The amounts move by {mean} on average, and by {least} to {most} in single rows."
            )
        return "\n".join(sentences)

    def rows(self) -> Iterator[dict[str, Any]]:
        """A record for each row whose amount changed. The judged ones come in order of how far they moved."""
        sides = {"before": self.before, "after": self.after}
        labels = {name: rule_labels(side.decider) for name, side in sides.items()}
        groups = {
            "further": self.broken,
            "closer": self.fixed,
            "neither": self.other,
            "changed": self.unjudged,
        }
        for effect, rows in groups.items():
            for row in rows:
                figures = {"actual": self.actual} | {name: side.amounts for name, side in sides.items()}
                yield (
                    {"row": row, "effect": effect}
                    | {
                        name: None if np.isnan(each[row - 1]) else each.item(row - 1)
                        for name, each in figures.items()
                    }
                    | {
                        f"rule_{name}": labels[name].get(side.decisions.rule.item(row - 1))
                        for name, side in sides.items()
                    }
                )


def differ(old: Decisions, new: Decisions) -> Array:
    """The rows whose amount changes, or that only one side refuses."""
    assert old.amounts is not None and new.amounts is not None
    same = np.isclose(old.amounts, new.amounts, rtol=_SAME_WITHIN, atol=0, equal_nan=True)
    changed: Array = ~same | ((old.rule == REFUSED) != (new.rule == REFUSED))
    return changed


def compare_amounts(
    sides: list[tuple[Decider, Decisions]], actual: Floats, weights: Floats | None
) -> AmountEffect:
    weights = np.ones(len(actual)) if weights is None else weights
    judged, amounts = ~np.isnan(actual) & (weights > 0), np.array([each.amounts for _, each in sides])
    mean = np.average(actual[judged], weights=weights[judged]) if judged.any() else np.nan
    # Leaving a row without an amount must never be a gain.
    stand_ins = np.where(abs(amounts[::-1] - actual) > abs(mean - actual), amounts[::-1], mean)
    filled = np.where(np.isnan(amounts), stand_ins, amounts)
    old, new = (
        AmountResults(
            decider,
            decisions,
            own,
            Predictions(decider.target, actual, full, weights=weights).take(judged) if judged.any() else None,
        )
        for (decider, decisions), own, full in zip(sides, amounts, filled, strict=True)
    )
    changed, gains = differ(old.decisions, new.decisions), abs(filled[0] - actual) - abs(filled[1] - actual)
    order = np.argsort(-abs(np.nan_to_num(gains)), kind="stable")
    groups = judged & (gains > 0), judged & (gains < 0), judged & (gains == 0), ~judged
    fixed, broken, other, unjudged = ((order[(changed & group)[order]] + 1).tolist() for group in groups)
    return AmountEffect(fixed, broken, other, unjudged, old, new, actual)
