"""Outcomes that are amounts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kb.engine.outcomes.kind import KindWording, Measure, OutcomeKind, Predictions, RowComparison, Side
from kb.engine.outcomes.summaries import AmountSummary, LiftBand
from kb.grammar.model import RuleSet, Target, exposure_of, multiplies

if TYPE_CHECKING:
    from kb.engine.engine import Decisions, Engine
    from kb.engine.table import Array, Examples, Floats

_AMOUNT_DIGITS = 4
_SAME_WITHIN = 1e-12  # Amounts that differ by less, for their size, differ only by rounding.


def amount_text(amount: float) -> str:
    """An amount to four digits or to a whole number, whichever is finer."""
    if amount % 1 == 0 or not math.isfinite(amount):
        return f"{amount:,.0f}"
    return f"{amount:,.{max(_AMOUNT_DIGITS - 1 - math.floor(math.log10(abs(amount))), 0)}f}"


def amount_predictions(examples: Examples, amounts: Floats, rules: RuleSet | None = None) -> Predictions:
    """A row that was given no amount is scored as if it had been given the mean outcome."""
    import numpy as np

    filled = np.where(np.isnan(amounts), np.average(examples.labels, weights=examples.weights), amounts)
    own = {name: getattr(examples, name) for name in ("weights", "groups", "counts")}
    rows = Predictions(examples.target, examples.labels, filled, exposures=_exposures(examples, rules), **own)
    return replace(rows, multiplies=bool(rules and multiplies(rules)))


def _exposures(examples: Examples, rules: RuleSet | None) -> Floats | None:
    """The times at risk that the examples or the rules name. A row that has none counts as the mean."""
    import numpy as np

    if (name := examples.exposure or (exposure_of(rules) if rules else None)) is None:
        return None
    values = examples.table[name].values
    is_known = np.isfinite(values) & (values >= 0)
    return np.where(is_known, values, values[is_known].mean()) if values[is_known].any() else None


def _deviances(rows: Predictions) -> Array:
    assert rows.rates
    return rows.rates.deviances


def _squared_errors(rows: Predictions) -> Array:
    errors: Array = (rows.predicted - rows.outcomes) ** 2
    return errors


def _variance(rows: Predictions) -> float:
    return rows.mean((rows.outcomes - rows.mean(rows.outcomes)) ** 2)


def _r_squared(rows: Predictions) -> float | None:
    """The share of the outcomes' variance that is explained. None if they are all the same."""
    counted = rows.outcomes[rows.row_weights > 0]
    return None if counted.min() == counted.max() else 1 - rows.mean(_squared_errors(rows)) / _variance(rows)


_MEASURES = {
    "r2": Measure("R²", "amount", _r_squared, line="R² {:.3f} (0 is the mean's, 1 is perfect)"),
    "mae": Measure(
        "MAE",
        "amount",
        lambda rows: rows.mean(abs(rows.predicted - rows.outcomes)),
        higher_is_better=False,
        has_units=True,
        line="MAE {:,.6g}",
    ),
    "rmse": Measure(
        "RMSE",
        "amount",
        lambda rows: rows.mean(_squared_errors(rows)) ** 0.5,
        higher_is_better=False,
        by_row=_squared_errors,
        has_units=True,
        line="RMSE {:,.6g}",
    ),
    "d2": Measure(
        "deviance saved", "amount", lambda rows: rows.rates.saved() if rows.rates else None, is_share=True
    ),
    "gini": Measure("Gini", "amount", lambda rows: rows.rates.gini() if rows.rates else None),
    "deviance": Measure(
        "deviance",
        "amount",
        lambda rows: rows.mean(_deviances(rows)) if rows.rates else None,
        higher_is_better=False,
        by_row=_deviances,
        has_units=True,
    ),
}
SUM_MEASURES, PRODUCT_MEASURES = ("rmse", "mae", "r2"), ("d2", "gini")
"""What is shown of rules that add, and of rules that multiply."""


class AmountKind(OutcomeKind):
    name = "amount"
    link = "identity"
    loss = "squared_error"
    measures = _MEASURES
    plain_measure = "rmse"
    headline_measures = ("r2", "rmse")
    change_measures = SUM_MEASURES + PRODUCT_MEASURES
    rule_figure = "mean"
    no_outcome = math.nan
    most_mistakes = 100  # Nearly every row has some error.
    words = KindWording(
        described="is an amount",
        one="an amount",
        result="amount",
        quality="How close it comes",
        measured="the error",
        changed="get another amount",
        better="closer",
        worse="further",
        counted_worse="further off",
    )

    def is_known(self, labels: Array) -> Array:
        import numpy as np

        known: Array = ~np.isnan(labels)
        return known

    def predictions(
        self, rules: RuleSet, decisions: Decisions, examples: Examples, costs: Mapping[str, float]
    ) -> Predictions:
        return amount_predictions(examples, self.results(examples.target, decisions), rules)

    def predict(self, engine: Engine, examples: Examples, costs: Mapping[str, float]) -> Predictions:
        """Only the amounts are needed, and the engine is quicker without the rest."""
        return amount_predictions(examples, engine.decide(examples.table), engine.rules)

    def summarise(self, rows: Predictions) -> AmountSummary:
        mean, bands = rows.mean(rows.outcomes), rows.rates.bands() if rows.multiplies and rows.rates else ()
        spread = _variance(rows) ** 0.5, rows.mean(abs(rows.outcomes - mean))
        return AmountSummary(rows.case_count(), mean, *spread, bands)

    def judging_measure(self, sides: Sequence[Predictions]) -> str:
        return "deviance" if any(each.multiplies and each.rates for each in sides) else self.plain_measure

    def shown_measures(self, rows: Predictions | None) -> tuple[str, ...]:
        return PRODUCT_MEASURES if rows and rows.multiplies and rows.rates else SUM_MEASURES

    def verdict_measures(self, rows: RowComparison, gain_in: Callable[[str], float]) -> list[str]:
        return [
            self.judging_measure([side.predictions for side in (rows.before, rows.after) if side.predictions])
        ]

    def read_summary(self, stored: Mapping[str, Any]) -> AmountSummary | None:
        if not (fields := stored.get("summary")):
            return None
        return AmountSummary(
            **fields | {"bands": tuple(LiftBand(**each) for each in fields.get("bands", ()))}
        )

    def baseline(self, examples: Examples) -> float:
        return self.summarise(amount_predictions(examples, examples.labels)).deviation

    def breakdown(self, rows: Predictions) -> dict[str, Any]:
        return {"means": {"actual": rows.mean(rows.outcomes), "predicted": rows.mean(rows.predicted)}}

    def mistakes(self, rows: Predictions, decisions: Decisions) -> tuple[Array, dict[str, Array]]:
        errors = rows.predicted - rows.outcomes
        wrong = ((decisions.classes >= 0) & (errors != 0)).nonzero()[0]
        columns = {"actual": rows.outcomes, "predicted": rows.predicted, "error": errors}
        return wrong[(-abs(errors[wrong])).argsort(kind="stable")], columns

    def results(self, target: Target, decisions: Decisions) -> Array:
        assert decisions.amounts is not None
        return decisions.amounts

    def differ(self, old: Array, new: Array) -> Array:
        import numpy as np

        return ~np.isclose(old, new, rtol=_SAME_WITHIN, atol=0, equal_nan=True)

    def compare(self, old: Side, new: Side, changed: Array, costs: Mapping[str, float]) -> RowComparison:
        """A row is fixed if it came closer to its true amount, and broken if it moved away."""
        import numpy as np

        target, actual, weights = new.examples.target, new.examples.labels, new.examples.weights
        weights = np.ones(len(actual)) if weights is None else weights
        judged = self.is_known(actual) & (weights > 0)
        amounts = np.array([old.results, np.where(changed, new.results, old.results)])
        mean = np.average(actual[judged], weights=weights[judged]) if judged.any() else np.nan
        # Leaving a row without an amount must never be a gain.
        stand_ins = np.where(abs(amounts[::-1] - actual) > abs(mean - actual), amounts[::-1], mean)
        was, now = np.where(np.isnan(amounts), stand_ins, amounts)
        if judged.any():
            owner = new if exposure_of(new.rules) else old
            rows = Predictions(
                target, actual, was, weights=weights, exposures=_exposures(owner.examples, owner.rules)
            )
            rows = replace(rows, multiplies=multiplies(old.rules) or multiplies(new.rules))
            old = replace(old, predictions=rows.take(judged))
            new = replace(new, predictions=replace(rows, predicted=now).take(judged))
        gains = np.nan_to_num(abs(was - actual) - abs(now - actual))
        return RowComparison.of(old, new, actual, changed, judged, gains)

    def remarks(self, rows: RowComparison, measure: str | None, better: str | None) -> Iterator[str]:
        if not rows.changed_count:
            return
        moves = rows.after.results - rows.before.results
        both_give = self.is_known(moves)
        if measure and not both_give[self.is_known(rows.actual)].all():
            yield "A row without an amount counts as the mean, or as the other side if that is worse."
        if (moves := moves[both_give]).any():
            least, mean, most = map(amount_text, (moves.min(), moves.mean(), moves.max()))
            yield f"The amounts move by {mean} on average, and by {least} to {most} in single rows."
