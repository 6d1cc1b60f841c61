"""Small summaries of how well chances rank and how true they are. They hold no rows, and need no numpy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CalibrationBand:
    """Rows with similar chances of a class: their mean `chance`, and the share `observed` to be of it."""

    rows: int
    chance: float
    observed: float


@dataclass(frozen=True)
class CutOff:
    """What follows from flagging every row whose chance of a class is at least `chance`. All are shares."""

    chance: float
    flagged: float
    recall: float
    precision: float
    false_alarm_rate: float


@dataclass(frozen=True)
class ClassCurves:
    """One class against the rest.

    `roc` has points (false alarm rate, recall) from (0, 0) to (1, 1), and `ks` is the greatest gap between
    the two. `bands` rise in chance. `slope` is the calibration slope: 1 is right, and less is overconfident.
    Scores that are not chances have no bands and no slope.
    """

    name: str
    auc: float
    ks: float
    roc: tuple[tuple[float, float], ...]
    bands: tuple[CalibrationBand, ...] = ()
    slope: float | None = None
