"""The arithmetic of counts and costs: their deviance, and how well predicted rates sort the risks."""

from functools import cached_property

import numpy as np

from kb.engine.outcomes.summaries import LiftBand
from kb.engine.table import Array, Floats

_LEAST_SHARE = 1e-3
"""A prediction of 0 or less counts as this share of the overall rate, or its deviance would be infinite."""
_ROUNDING = 1e-12
_MOST_BANDS, _FEWEST_ROWS_PER_BAND = 10, 20


def poisson_deviances(actual: Floats, expected: Floats, flat: Floats | float) -> Floats:
    """Each row's deviance. `flat` is what one rate for all the rows would give it."""
    expected = np.where(expected > 0, expected, _LEAST_SHARE * flat)
    ratios = np.divide(actual, expected, out=np.ones(len(actual)), where=(actual > 0) & (expected > 0))
    return 2 * (actual * np.log(ratios) - actual + expected)


class Rates:
    """Amounts over exposures. For ranking, rows are grouped by their predicted rate, lowest first."""

    def __init__(
        self,
        actual: Floats,
        expected: Floats,
        exposures: Floats | None,
        weights: Floats,
        counts: Array | None,
    ) -> None:
        self._actual, self._expected, self._weights, self._counts = actual, expected, weights, counts
        self._exposures = np.ones(len(actual)) if exposures is None else exposures
        self._flat = self._exposures * (self._mean(actual) / self._mean(self._exposures))
        self.deviances = poisson_deviances(actual, expected, self._flat)

    def saved(self) -> float | None:
        """The share of the deviance that is saved, against one rate for all the rows."""
        whole = self._mean(poisson_deviances(self._actual, self._flat, self._flat))
        return 1 - self._mean(self.deviances) / whole if whole > _ROUNDING * self._flat.max() else None

    def _mean(self, by_row: Floats) -> float:
        return float(np.average(by_row, weights=self._weights))

    @cached_property
    def _totals(self) -> Floats:
        """For each rate: the cases, and the weighted exposure, actual amount and expected amount."""
        exposures = self._exposures
        rates = np.divide(self._expected, exposures, out=np.zeros(len(exposures)), where=exposures > 0)
        # Single precision makes one rate of those that differ only by the division's rounding.
        levels = np.unique_inverse((rates / (abs(rates).max() or 1)).astype(np.float32)).inverse_indices
        weighted = (self._weights * each for each in (exposures, self._actual, self._expected))
        return np.array([np.bincount(levels, each) for each in (self._counts, *weighted)], float)

    @property
    def _middles(self) -> Floats:
        """The share of all the exposure that lies below the middle of each rate's own."""
        exposure = self._totals[1]
        return np.asarray((exposure.cumsum() - exposure / 2) / exposure.sum())

    def gini(self) -> float:
        """Twice the area between the diagonal and the Lorenz curve of actual amounts over exposure."""
        return float(2 * np.average(self._middles, weights=self._totals[2]) - 1)

    def bands(self) -> tuple[LiftBand, ...]:
        """Bands of about equal exposure. Rows with the same rate stay together."""
        count = int(np.clip(self._totals[0].sum() // _FEWEST_ROWS_PER_BAND, 1, _MOST_BANDS))
        band = np.minimum(self._middles * count, count - 1).astype(np.intp)
        totals = zip(*(np.bincount(band, each).tolist() for each in self._totals), strict=True)
        return tuple(LiftBand(round(rows), *sums) for rows, *sums in totals if sums[0])
