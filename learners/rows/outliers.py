"""Finds outliers: rows whose amounts, or errors, are on another scale than the rest.

No such row is dropped. If a condition gathers them, its rows are a segment, which is fitted apart so that its
large errors do not hide the effects in the others. If none does, they only move the intercept.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Floats

OUTLIER_DEVIATIONS = 4.0
"""An error of more than this many standard deviations is an outlier."""
HANDFUL = 5
"""So few rows show no pattern, however much they weigh."""
_OUTLIER_SHARE = 0.03
"""At most this share of the rows can be outliers."""
_LEAST_ROWS = 12
"""It takes this many ordinary amounts to show their scale."""


class Outliers(NamedTuple):
    """Marks rows that lie far above the others if `sign` is 1, or far below them if it is -1."""

    marked: Array
    sign: int


def count_varied(amounts: Floats) -> int:
    """The number of rows without the commonest amount."""
    return len(amounts) - int(np.unique(amounts, return_counts=True)[1].max())


def most_outliers(amounts: Floats) -> int:
    """How many rows may be outliers. Rows with the commonest amount, which is often 0, do not count."""
    return math.ceil(_OUTLIER_SHARE * count_varied(amounts))


def dominant(errors: Floats, weights: Floats, few: int, share: float = 1.0) -> Array:
    """Marks the largest errors, up to `few`, if their squares outweigh a `share` of all the others.

    They must do so even when each counts as the least of them, so an ordinary long tail is not marked.
    """
    sizes = np.abs(errors)
    if not few or not sizes.any():
        return np.zeros(len(sizes), bool)
    sizes = sizes / sizes.max()
    order = np.argpartition(-sizes, few)
    top, others = order[:few][np.argsort(-sizes[order[:few]], kind="stable")], order[few:]
    squares, counts = sizes[top] ** 2, weights[top].cumsum()
    rest = _sums_after(weights[top] * squares) + (weights[others] * sizes[others] ** 2).sum()
    outweighs = (counts * squares > share * rest) & (
        squares * (weights.sum() - counts) > OUTLIER_DEVIATIONS**2 * rest
    )
    marked: Array = sizes >= sizes[top][outweighs].min(initial=math.inf)
    return marked


def outlying_amounts(amounts: Floats) -> Iterator[Outliers]:
    """Marks sets of rows of one sign, whose squares each exceed the row count × the smaller ones' mean."""
    sizes = np.sort(np.abs(amounts[amounts != 0]))[::-1]
    if len(sizes) > _LEAST_ROWS:
        squares = (sizes / sizes[0]) ** 2
        smaller = np.arange(len(sizes))[::-1]
        is_gap = (squares * smaller > len(amounts) * _sums_after(squares)) & (smaller >= _LEAST_ROWS)
        for least in sizes[is_gap]:
            yield from _by_sign(amounts, np.abs(amounts) >= least)


def outlying_errors(
    errors: Floats, amounts: Floats, weights: Floats, share: float = 1.0
) -> Iterator[Outliers]:
    """Marks the `dominant` errors of the rows that a fit leaves too low, and then of those left too high."""
    errors = errors - np.median(errors)
    marked = dominant(errors, weights, most_outliers(amounts), share)
    if marked.any():
        # Errors within the spread of the other amounts are on no other scale, however close the fit is.
        yield from _by_sign(errors, marked & (np.abs(errors) > OUTLIER_DEVIATIONS * amounts[~marked].std()))


def log_likelihood_ratio(marked: Array, inside: Array) -> float:
    """The log likelihood that is gained by saying that rows `inside` are marked more often than the others.

    A single marked row is no evidence, since some condition always singles it out.
    """
    counts = np.bincount(2 * inside + marked, minlength=4).reshape(2, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(marked)
    if counts[1, 1] < 2 or counts[1, 1] <= expected[1, 1]:
        return 0.0
    seen = counts > 0
    return float((counts[seen] * np.log(counts[seen] / expected[seen])).sum())


def _by_sign(values: Floats, marked: Array) -> Iterator[Outliers]:
    for sign in (1, -1):
        if np.count_nonzero(own := marked & (sign * values > 0)) > 1:
            yield Outliers(own, sign)


def _sums_after(values: Floats) -> Floats:
    """For each value, the sum of the later ones. Summing from the end keeps small ones from being lost."""
    return np.append(values[:0:-1].cumsum()[::-1], 0.0)
