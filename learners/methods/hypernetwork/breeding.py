"""Makes edges from training rows, by random or preferred inheritance."""

import math

import numpy as np

from kb.engine.table import Array, Floats
from kb.grammar.model import DECIMALS
from kb.learners.pairwise.points import Points

_LEAST_STEPS = 100
"""Drawn numbers are rounded to a power of ten that cuts their range into at least this many steps."""


class Breeder:
    """Makes edges. An edge inherits some attributes from its parent row, and draws the others at random.

    Every row uses the paper's random inheritance until `prefer` switches it to preferred inheritance.
    """

    def __init__(self, points: Points, inherited_share: float, random: np.random.Generator) -> None:
        self._points, self._random = points, random
        self._inherited = math.ceil(round(inherited_share * len(points.attributes), DECIMALS))
        self._priorities = np.zeros(points.rows.shape)
        # A pool is the rows that values are drawn from: one for each class, and last the whole table.
        pools = [*(points.rows[points.labels == label] for label in range(len(points.classes))), points.rows]
        self._pool_of_row = np.full(points.count, -1)
        self._lows = np.array([np.fmin.reduce(pool, initial=np.nan) for pool in pools])
        self._highs = np.array([np.fmax.reduce(pool, initial=np.nan) for pool in pools])
        self._seen = {
            int(attribute): _values_seen([pool[:, attribute] for pool in pools])
            for attribute in np.flatnonzero(points.is_category)
        }
        decimals = -np.floor(np.log10(np.where(points.is_category, 1, points.ranges) / _LEAST_STEPS) + 1e-6)
        is_date = [attribute.kind == "date" for attribute in points.attributes]
        decimals = np.where(is_date & (points.ranges >= 1), np.minimum(decimals, 0), decimals).clip(-300, 300)
        self._up, self._down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)

    def prefer(self, rows: Array, importances: Floats, whole_table: Floats) -> None:
        """Makes the flagged rows pass on their most important attributes, and draw within their class.

        `importances` is (rows, attributes). The importances on the `whole_table` break its ties.
        """
        _, tie_breaks = np.unique(whole_table, return_inverse=True)
        _, levels = np.unique(importances, return_inverse=True)
        priorities = levels.reshape(importances.shape) * len(whole_table) + tie_breaks
        self._priorities = np.where(rows[:, None], priorities, 0.0)
        self._pool_of_row = np.where(rows, self._points.labels, -1)

    def edges(self, parents: Array) -> Floats:
        """One edge from each parent row, as (parents, attributes)."""
        edges: Floats = self._points.rows[parents]
        priorities = self._priorities[parents] + self._random.random(edges.shape)
        replaced = np.argsort(priorities, axis=1)[:, : edges.shape[1] - self._inherited]
        np.put_along_axis(edges, replaced, self._draw(self._pool_of_row[parents, None], replaced), axis=1)
        return edges

    def _draw(self, pools: Array, attributes: Array) -> Floats:
        chances = self._random.random(attributes.shape)
        low, high = self._lows[pools, attributes], self._highs[pools, attributes]
        up, down = self._up[attributes], self._down[attributes]
        drawn: Floats = np.clip(np.rint((low + chances * (high - low)) * up / down) * down / up, low, high)
        for attribute, (values, starts, counts) in self._seen.items():
            cells = np.nonzero(attributes == attribute)
            pool = pools[cells[0], 0]
            drawn[cells] = values[starts[pool] + (chances[cells] * counts[pool]).astype(np.intp)]
        return drawn + 0.0  # Turns -0 into 0.


def _values_seen(pools: list[Floats]) -> tuple[Floats, Array, Array]:
    """Every pool's distinct values in one array, with its start and count. An empty pool gives NaN."""
    known = [np.unique(pool[~np.isnan(pool)]) for pool in pools]
    seen = [values if len(values) else np.array([np.nan]) for values in known]
    counts = np.array([len(values) for values in seen])
    return np.concatenate(seen), np.cumsum(counts) - counts, counts
