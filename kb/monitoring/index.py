"""The population stability index, and how large it gets by chance."""

import numpy as np

from kb.engine.table import Floats
from kb.grammar.model import DECIMALS

MODERATE, LARGE = 0.1, 0.25
"""The customary limits of the index."""
_DRAWS = 2000
_CHANCE_QUANTILE = 0.99


def index_terms(then: Floats, now: Floats, rows_then: int, rows_now: int) -> Floats:
    """What each bin adds to the index, given its two shares.

    An empty bin counts as holding half a row, but never a greater share than it has on the other side.
    """
    before = np.where(then > 0, then, np.minimum(0.5 / rows_then, now))
    after = np.where(now > 0, now, np.minimum(0.5 / rows_now, then))
    ratio = np.divide(after, before, out=np.ones_like(after), where=before > 0)
    terms: Floats = (after - before) * np.log(ratio)
    return terms


def stability_index(then: Floats, now: Floats, rows_then: int, rows_now: int) -> float:
    return round(float(index_terms(then, now, rows_then, rows_now).sum()), DECIMALS)


def chance_index(then: Floats, now: Floats, rows_then: int, rows_now: int) -> float:
    """The index that two samples of these sizes from one population pass once in a hundred times.

    It is simulated, since the usual chi-square formula fails where bins have few rows.
    """
    pooled, random = then * rows_then + now * rows_now, np.random.default_rng(0)
    one, other = (random.multinomial(n, pooled / pooled.sum(), _DRAWS) / n for n in (rows_then, rows_now))
    indices = index_terms(one, other, rows_then, rows_now).sum(axis=1)
    return round(float(np.quantile(indices, _CHANCE_QUANTILE, method="higher")), DECIMALS)
