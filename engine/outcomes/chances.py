"""The arithmetic of chances: how well they rank the rows of a class, and how true they are."""

import math
from statistics import NormalDist

import numpy as np

from kb.engine.outcomes.summaries import CalibrationBand
from kb.engine.table import Array, Floats
from kb.grammar.model import DECIMALS

LEAST_CHANCE = 10.0**-DECIMALS
"""The engine rounds smaller chances to 0, whose logarithm would be infinite."""
_ROC_POINTS = 60
_MOST_BANDS = 10
_FEWEST_ROWS_PER_BAND = 20
_NEWTON_STEPS = 50
_ROUNDING = 1e-9
Z_95 = NormalDist().inv_cdf(0.975)


class RankedRows:
    """Rows grouped by their score for one class, highest first. Both sides must have some weight.

    `levels` has the distinct scores. `positive` and `negative` have, for each, the weight of the rows that
    are of the class and of those that are not.
    """

    def __init__(
        self, is_positive: Array, scores: Floats, weights: Floats, counts: Floats | None = None
    ) -> None:
        self._cases = weights > 0 if counts is None else counts
        falling, self._level_of_row = np.unique(-scores, return_inverse=True)
        self._is_positive, self._weights, self.levels = is_positive, weights, -falling
        self.positive = np.bincount(self._level_of_row, weights * is_positive)
        self.negative = np.bincount(self._level_of_row, weights * ~is_positive)
        self.recall, self.false_alarm_rate = _running_share(self.positive), _running_share(self.negative)
        self._positives_above = self.recall - self.positive / self.positive.sum() / 2
        self.auc = float(np.average(self._positives_above, weights=self.negative))

    def influences(self) -> Floats:
        """How far each row moves the AUC."""
        positives, negatives = self.positive.sum(), self.negative.sum()
        negatives_below = 1 - self.false_alarm_rate + self.negative / negatives / 2
        as_positive = ((negatives_below - self.auc) / positives)[self._level_of_row]
        as_negative = ((self._positives_above - self.auc) / negatives)[self._level_of_row]
        influences: Floats = self._weights * np.where(self._is_positive, as_positive, as_negative)
        return influences

    def ks(self) -> float:
        return float(np.abs(self.recall - self.false_alarm_rate).max())

    def roc(self) -> tuple[tuple[float, float], ...]:
        """Points spread evenly along the curve."""
        along = (self.recall + self.false_alarm_rate) / 2
        kept = np.unique(along.searchsorted(np.linspace(0, 1, _ROC_POINTS + 1)[1:]))
        points = zip(self.false_alarm_rate[kept].tolist(), self.recall[kept].tolist(), strict=True)
        return (0.0, 0.0), *((round(across, 4), round(up, 4)) for across, up in points)

    def bands(self) -> tuple[CalibrationBand, ...]:
        """Bands with about equal numbers of rows. Rows with the same chance stay together."""
        rows = np.bincount(self._level_of_row, self._cases)
        count = int(np.clip(rows.sum() // _FEWEST_ROWS_PER_BAND, 1, _MOST_BANDS))
        band = np.minimum((rows.cumsum() - rows / 2) * count // rows.sum(), count - 1).astype(np.intp)
        weight = self.positive + self.negative
        totals = (
            np.bincount(band, each).tolist() for each in (rows, weight, weight * self.levels, self.positive)
        )
        bands = [
            CalibrationBand(int(size), expected / whole, found / whole)
            for size, whole, expected, found in zip(*totals, strict=True)
            if whole
        ]
        return tuple(reversed(bands))

    def slope(self) -> float | None:
        """The slope of a logistic regression of the class on its log odds. None if the two do not overlap."""
        found, others = self.levels[self.positive > 0], self.levels[self.negative > 0]
        if found.min() >= others.max() or others.min() >= found.max():
            return None
        chances = np.clip(self.levels, LEAST_CHANCE, 1 - LEAST_CHANCE)
        design = np.stack([np.ones(len(chances)), np.log(chances / (1 - chances))])
        weight = self.positive + self.negative
        fit = np.zeros(2)
        for _ in range(_NEWTON_STEPS):
            fitted = (1 + np.tanh(fit @ design / 2)) / 2
            curvature = (design * (weight * fitted * (1 - fitted))) @ design.T
            step = np.linalg.lstsq(curvature, design @ (self.positive - weight * fitted), rcond=None)[0]
            fit += step
            if np.abs(step).max() < _ROUNDING:
                return float(fit[1])
        return None


def _running_share(weights: Array) -> Floats:
    running = weights.cumsum(dtype=np.float64)
    shares: Floats = running / running[-1]
    return shares


def filled(scores: Floats, class_count: int) -> Floats:
    """Scores for `class_count` classes. A row without any gets even ones, and a further class gets 0."""
    scores = np.where(np.nansum(scores, axis=1, keepdims=True) > 0, scores, 1 / scores.shape[1])
    return np.pad(scores, ((0, 0), (0, class_count - scores.shape[1])))


def standard_error(influences: Floats, groups: Array | None) -> float:
    """A figure's standard error, from how far each row moves it. A group counts as one observation."""
    moves = (
        influences if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], influences)
    )
    return math.sqrt(np.square(moves).sum() * len(moves) / max(len(moves) - 1, 1))


def delong_error(influences: Array, classes: Array, groups: Array | None) -> float | None:
    """The AUC's standard error. A class that is seen m times has its own correction, m / (m − 1).

    With groups it is Obuchowski's form for clusters, and m counts the groups that have the class.
    It is None if some m is 1.
    """
    between_classes = 0.0
    if groups is not None:
        width = int(classes.max()) + 1
        cells, cell_of_row = np.unique(groups.astype(np.intp) * width + classes, return_inverse=True)
        influences, classes = np.bincount(cell_of_row, influences), cells % width
        totals = np.bincount(np.unique(cells // width, return_inverse=True)[1], influences)
        between_classes = (totals @ totals - influences @ influences) * len(totals) / max(len(totals) - 1, 1)
    sizes = np.bincount(classes)
    if (sizes == 1).any():
        return None
    within_classes = np.bincount(classes, influences**2) @ (sizes / (sizes - 1))
    return math.sqrt(max(float(within_classes + between_classes), 0))


def auc_interval(auc: float, error: float) -> tuple[float, float] | None:
    """A 95% interval, taken on the log odds so that it stays between 0 and 1."""
    if not _ROUNDING < auc < 1 - _ROUNDING or error < _ROUNDING:
        return None
    odds, reach = auc / (1 - auc), math.exp(Z_95 * error / (auc * (1 - auc)))
    return odds / (odds + reach), odds * reach / (1 + odds * reach)
