"""The primitives that Python lacks, on one row. A missing number is NaN, and a missing category None.

Constants are folded with these, and an exported Python file gets a copy of those that it calls. So each
definition stands alone between two blank lines. `kb/exchange/code/runtime.mjs` has them in JavaScript.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class First:
    """Keeps the values of the first offer that applies, or else the defaults."""

    def __init__(self, *defaults: float) -> None:
        self.values, self.is_open = defaults, True

    def offer(self, applies: bool, *values: float) -> None:
        if applies and self.is_open:
            self.values, self.is_open = values, False


class Least:
    """Keeps the offer whose first value is least. The earlier one wins a tie."""

    def __init__(self, *defaults: float) -> None:
        self.values = defaults

    def offer(self, applies: bool, *values: float) -> None:
        if applies and values[0] < self.values[0]:
            self.values = values


class Greatest:
    """Keeps the offer whose first value is greatest. The earlier one wins a tie."""

    def __init__(self, *defaults: float) -> None:
        self.values = defaults

    def offer(self, applies: bool, *values: float) -> None:
        if applies and values[0] > self.values[0]:
            self.values = values


def missing(value: object) -> bool:
    return value is None or value != value


def spelled(category: str | None, spell: Callable[[str], str]) -> str | None:
    return None if category is None else spell(category)


def begins(category: str | None, text: str) -> bool:
    return category is not None and category.startswith(text)


def ends(category: str | None, text: str) -> bool:
    return category is not None and category.endswith(text)


def contains(category: str | None, text: str) -> bool:
    return category is not None and text in category


def precedes(category: str | None, text: str) -> bool:
    return category is not None and category < text


def precedes_or_is(category: str | None, text: str) -> bool:
    return category is not None and category <= text


def follows(category: str | None, text: str) -> bool:
    return category is not None and category > text


def follows_or_is(category: str | None, text: str) -> bool:
    return category is not None and category >= text


def same(left: str | None, right: str | None) -> bool:
    return left is not None and left == right


def floor(value: float) -> float:
    return float(math.floor(value)) if math.isfinite(value) else value


def rint(value: float) -> float:
    """The nearest whole number. Halves go to even."""
    return float(round(value)) if math.isfinite(value) else value


def minimum(left: float, right: float) -> float:
    return right if right < left else left


def maximum(left: float, right: float) -> float:
    return right if right > left else left


def at_least(value: float, bound: float) -> float:
    """The value, or the bound if the value is lower or missing."""
    return value if value > bound else bound


def real_power(base: float, exponent: float) -> float:
    try:
        return math.nan if math.isnan(base) or math.isnan(exponent) else math.pow(base, exponent)
    except (ValueError, OverflowError):
        return math.nan


def rank(keys: Sequence[float], columns: Sequence[Sequence[float]]) -> float:
    """How many reference rows are above this case in none of the columns."""
    rows = zip(*columns, strict=True)
    return sum(all(own >= other for own, other in zip(keys, row, strict=True)) for row in rows)


def lookup(index: float, table: Sequence[float]) -> float:
    return table[int(index)] if 0 <= index < len(table) else math.nan


def search(value: Any, starts: Sequence[Any]) -> float:
    """How many of the rising starts the number or the text reaches."""
    return math.nan if missing(value) else bisect_right(starts, value)


def slot(category: str | None, slots: Mapping[str, int]) -> float:
    return math.nan if category is None else slots.get(category, 0)
