"""What follows from each place of a cut-off, and who changes sides between two models at an equal rate."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from kb.engine.outcomes import Predictions
from kb.engine.outcomes.summaries import share
from kb.engine.table import Array, Floats

_FLAGGED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class CutOff:
    """What follows from flagging every row whose chance of a class is at least `chance`.

    The other rows are `accepted`, and `bad_rate` of them are of that class. All these are shares. `points`
    is the same cut-off on a card's scale. `value` is the money of the accepted rows, and `bad_value` that of
    the ones among them which are of the class.
    """

    chance: float
    flagged: float
    recall: float
    precision: float | None
    false_alarm_rate: float
    accepted: float
    bad_rate: float | None
    points: float | None = None
    value: float | None = None
    bad_value: float | None = None


@dataclass(frozen=True, eq=False)
class CutOffs:
    """Every cut-off for the class `name`. `levels` has the distinct chances, highest first.

    Without `are_chances` they are scores that only rank the rows. `value` names the column of money.
    """

    name: str
    are_chances: bool
    value: str | None
    levels: Floats = field(repr=False)
    _flagged: Floats = field(repr=False)
    _money: Floats | None = field(repr=False)
    _points: Floats | None = field(repr=False)

    @property
    def table(self) -> list[CutOff]:
        """The cut-offs that flag round shares of the rows, as nearly as tied chances allow."""
        return list(dict.fromkeys(map(self.flagging, _FLAGGED_SHARES)))

    def flagging(self, wanted: float) -> CutOff:
        """The highest cut-off that flags at least this share of the rows."""
        flagged = self._flagged.sum(axis=0)[1:]
        place = int((flagged / flagged[-1]).searchsorted(wanted - _ROUNDING))
        return self.at(self.levels.item(min(place, len(flagged) - 1)))

    def at(self, chance: float) -> CutOff:
        count = int((-self.levels).searchsorted(-chance, "right"))
        (wrong, found), (others, own) = self._flagged[:, count].tolist(), self._flagged[:, -1].tolist()
        flagged, missed, passed = (wrong + found) / (others + own), own - found, others - wrong
        money = [] if self._money is None else (self._money[:, -1] - self._money[:, count]).tolist()
        points = np.nan if self._points is None or not count else self._points.item(count - 1)
        return CutOff(
            chance,
            flagged,
            found / own,
            share(found, wrong + found),
            wrong / others,
            1 - flagged,
            share(missed, missed + passed),
            None if np.isnan(points) else points,
            sum(money) if money else None,
            money[1] if money else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.value, "cut_offs": list(map(asdict, self.table))}


def find_cut_offs(
    predictions: Predictions,
    name: str,
    money: Floats | None = None,
    value: str | None = None,
    points: Floats | None = None,
) -> CutOffs:
    """`name` is among the `ranked_classes`. `money` and `points` have an entry for each of the rows."""
    rows, index = predictions.scored, predictions.target.classes.index(name)
    scored = slice(None) if predictions.unscored is None else ~predictions.unscored
    falling, level_of_row = np.unique(-rows.filled_chances[:, index], return_inverse=True)
    cells = np.where(rows.outcomes == index, len(falling), 0) + level_of_row

    def running(amounts: Floats) -> Floats:
        """The totals of the other rows and of the class's, with no level flagged, with one, and so on."""
        by_level = np.bincount(cells, amounts, 2 * len(falling)).reshape(2, -1)
        return np.pad(by_level.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))

    by_level = None
    if points is not None:
        # A level has points only if all its rows do, and the same ones.
        by_level = np.full(len(falling), np.nan)
        by_level[level_of_row] = points[scored]
        by_level[level_of_row[by_level[level_of_row] != points[scored]]] = np.nan
    in_money = None if money is None else running(money[scored])
    return CutOffs(name, rows.has_chances, value, -falling, running(rows.row_weights), in_money, by_level)


@dataclass(frozen=True)
class SwapSet:
    """Two models that each flag about the share `flagged` of the rows as the class `name`.

    The later one accepts the rows `swapped_in`, which the earlier one flags, and flags those `swapped_out`.
    Rows count from 1. The rates are the shares that are of the class: among those two sets, and among all
    the rows that each model accepts.
    """

    name: str
    flagged: float
    swapped_in: tuple[int, ...]
    swapped_out: tuple[int, ...]
    rate_in: float | None
    rate_out: float | None
    bad_rate_before: float | None
    bad_rate_after: float | None

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def find_swap_set(before: Predictions, after: Predictions, name: str, places: Array) -> SwapSet:
    """Moves the later model's cut-off until it flags as many rows as the earlier one does.

    If the earlier one flags no row or all, both flag as many as are of the class. Rows that the later model
    cannot tell apart keep their side as far as they can. `places` has each row's place in its table, from 0.
    """
    index, weights = after.target.classes.index(name), after.row_weights
    is_own = after.outcomes == index

    def first(rows: Predictions, weight: float, preferred: Array) -> Array:
        order = np.lexsort((~preferred, -rows.filled_chances[:, index], rows.predicted != index))
        flags = np.zeros(len(order), bool)
        flags[order] = weights[order].cumsum() - weights[order] / 2 < weight
        return flags

    def rate(rows: Array) -> float | None:
        return share(float(weights[rows & is_own].sum()), float(weights[rows].sum()))

    old = before.predicted == index
    if old.all() or not old.any():
        old = first(before, weights[is_own].sum(), old)
    new = first(after, weights[old].sum(), old)
    swapped = old & ~new, new & ~old
    rows_in, rows_out = (tuple((places[each] + 1).tolist()) for each in swapped)
    return SwapSet(name, after.mean(old), rows_in, rows_out, *map(rate, (*swapped, ~old, ~new)))
