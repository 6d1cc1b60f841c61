"""Finds the typical values of each column, which stand in for its blanks in a `score` stage."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Column, Examples, Floats, Table
from kb.grammar.model import Attribute, Typical

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The middles of the five quintiles. Exact shares do only a little better on blanked tables."""
_MOST_NUMBERS_WITH_SHARES = 5
"""A column with no more different numbers than this, such as a flag, gets their exact shares."""
_DIGITS = 3


def with_typical_values(examples: Examples) -> Examples:
    """The same rows, where each attribute that declares no typical values has those of its known cells."""
    columns = (
        column if column.attribute.usually else replace(column, attribute=_typical(column, examples.weights))
        for column in examples.table.columns
    )
    return replace(examples, table=Table(tuple(columns), examples.row_count))


def shares_among(usually: tuple[Typical, ...], named: Collection[str]) -> tuple[Typical, ...]:
    """The shares of the named categories, and one for all the others. Numbers' typical values all stay."""
    if not any(isinstance(each.value, str) for each in usually):
        return usually
    kept = [each for each in usually if each.value in named]
    others = sum(each.share or 0 for each in usually if each.value not in named)
    return (*kept, Typical(None, round(others, 6)))


def _typical(column: Column, weights: Floats | None) -> Attribute:
    known, attribute = column.known(), column.attribute
    cells, weights = column.values[known], None if weights is None else weights[known]
    if not len(cells) or (weights is not None and not weights.any()):
        return attribute
    if column.is_category:
        shares = _percentages(np.bincount(cells, weights, len(attribute.categories)))
        return replace(attribute, usually=tuple(map(Typical, attribute.categories, shares)))
    if weights is None:
        values, totals = np.unique(cells, return_counts=True)
    else:
        values, places = np.unique(cells, return_inverse=True)
        totals = np.bincount(places, weights)
    if len(values) <= _MOST_NUMBERS_WITH_SHARES:
        return replace(attribute, usually=tuple(map(Typical, values.tolist(), _percentages(totals))))
    middles = values[np.searchsorted(np.cumsum(totals) / totals.sum(), _QUANTILES)].tolist()
    return replace(
        attribute, usually=tuple(map(Typical, _shortened(middles) if attribute.kind == "number" else middles))
    )


def _percentages(totals: Array) -> list[float]:
    """Whole percentages, with two significant digits for those below 10."""
    return [
        float(f"{share:.2g}") if share < 10 else float(round(share)) for share in 100 * totals / totals.sum()
    ]


def _shortened(values: list[float]) -> list[float]:
    """Rounds to three digits of the values' spread. Whole numbers may be codes or counts, and stay."""
    spread = values[-1] - values[0]
    if not 0 < spread < np.inf or all(value.is_integer() for value in values):
        return values
    return [round(value, _DIGITS - 1 - int(np.floor(np.log10(spread)))) for value in values]
