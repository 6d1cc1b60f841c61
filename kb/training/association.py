"""How much of one column's news another carries, and which attributes stand in for a banned column."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Column, Table
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.wording import listed, shown

STRONG_ASSOCIATION = 0.5
"""By Cohen's custom for correlations."""
_MOST_ROWS = 20_000
_RANGES, _ROWS_FOR_A_CELL = 10, 5


def coarse_codes(column: Column, most: int) -> Array:
    """Numbers each row's range or category from 0. Past `most` categories, the rest share a code."""
    known, values = column.known(), column.values
    if column.is_category:
        ranks = np.bincount(values + 1).argsort(kind="stable")[::-1].argsort()
        codes = np.minimum(ranks[values + 1], most)
    else:
        ends, count = np.unique(values[known]), min(most, _RANGES)
        if len(ends) > count:
            ends = np.quantile(values[known], np.arange(1, count) / count, method="lower")
        codes = np.where(known, ends.searchsorted(values), -1)
    return np.unique(codes, return_inverse=True)[1]


def association(column: Column, other: Column) -> float:
    """From 0 to 1, how well `other` tells this column's value. For normal numbers it is their correlation.

    It is Linfoot's informational correlation, as a share of the most that the column allows. What a shuffled
    copy of `other` seems to tell is taken off, since sparse counts always show some.
    """
    rows = slice(None, None, 1 + len(column.values) // _MOST_ROWS)
    column, other = column.take(rows), other.take(rows)
    cells = len(column.values) // _ROWS_FOR_A_CELL
    own = coarse_codes(column, max(math.isqrt(cells), 2))
    others = coarse_codes(other, max(cells // (int(own.max()) + 1), 2))
    shuffled = np.random.default_rng(0).permutation(others)
    with_other, by_chance = (_entropy(own * (others.max() + 1) + each) for each in (others, shuffled))
    shared, whole = max(by_chance - with_other, 0), by_chance - _entropy(others)
    return min(math.sqrt(math.expm1(-2 * shared) / math.expm1(-2 * whole)), 1) if whole > 1e-9 else 0.0


def _entropy(codes: Array) -> float:
    shares = np.bincount(codes) / len(codes)
    shares = shares[shares > 0]
    return float(-shares @ np.log(shares))


def stand_ins(column: Column, others: Iterable[Column]) -> list[tuple[str, float]]:
    """The other columns that are strongly associated with this one, closest first."""
    found = ((other.name, association(column, other)) for other in others)
    return sorted((each for each in found if each[1] >= STRONG_ASSOCIATION), key=lambda each: -each[1])


def columns_in_use(rules: RuleSet, table: Table) -> list[Column]:
    """The attributes and `let` values that the main decision rests on, as far as the table gives them."""
    used, table = rules.behind(rules.uses[rules.main.target.name]), Engine(rules).extended(table)
    return [
        table[each.name]
        for each in (*rules.attributes, *rules.lets)
        if each.name in used and each.name in table
    ]


def proxy_notes(rules: RuleSet, table: Table, banned: Table) -> Iterator[Note]:
    """Names the attributes in use that stand in for each of the `banned` columns of the same rows."""
    in_use = columns_in_use(rules, table) if banned.columns else []
    for column in banned.columns:
        if found := stand_ins(column, in_use):
            named = listed([f"{shown(name)} ({strength:.2f})" for name, strength in found])
            yield Note(
                "stands-in",
                f"{shown(column.name)} is never used, but the rules use {named}, which can stand in for it. "
                "The association runs from 0 to 1, as a correlation does.",
            )
