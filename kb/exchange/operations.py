"""The graph's operations on one row, in plain Python. A missing number is NaN, and a missing category None.

Constants are folded with these, and an exported Python file gets a copy of those that it calls. So each
definition stands alone between two blank lines. `code/runtime.mjs` has the same ones in JavaScript.
"""

import math
from collections.abc import Callable, Sequence

from kb.grammar.graph.nodes import LEAST_EXPONENT, TIDY_LIMITS, TIDY_TOLERANCE
from kb.grammar.model import DECIMALS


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


def same(left: str | None, right: str | None) -> bool:
    return left is not None and left == right


def ramp(value: float, centre: float, slope: float) -> float:
    """How far a soft test holds: a half at its centre, kept from 0 to 1, and 0 for a missing value."""
    degree = (value - centre) * slope + 0.5
    return min(degree, 1.0) if degree > 0 else 0.0


def rounded(value: float, decimals: int = DECIMALS) -> float:
    """Sums are rounded before they are compared, so that 0.1 + 0.2 ties with 0.3."""
    return round(value * 10.0**decimals, 0) / 10.0**decimals


def tidy(value: float, beside: float = 0.0) -> float:
    """The short decimal that the value is but for rounding errors. What is not finite is missing."""
    size = max(abs(value), abs(beside))
    short = rounded(value) if size < TIDY_LIMITS[0] else rounded(value, 3)
    if size < TIDY_LIMITS[1] and abs(short - value) <= size * TIDY_TOLERANCE:
        return short
    return value if math.isfinite(value) else math.nan


def floor(value: float) -> float:
    return float(math.floor(value)) if math.isfinite(value) else value


def divide(left: float, right: float) -> float:
    return left / right if right else math.nan


def minimum(left: float, right: float) -> float:
    return min(left, right)


def maximum(left: float, right: float) -> float:
    return max(left, right)


def odds(logit: float) -> float:
    return math.exp(logit if logit > LEAST_EXPONENT else LEAST_EXPONENT)


def finite(function: Callable[..., float], *operands: float) -> float:
    """The function's result, which is missing unless it and its operands are all finite."""
    try:
        result = function(*operands)
    except (ValueError, ArithmeticError):
        return math.nan
    return result if all(map(math.isfinite, (result, *operands))) else math.nan


def quotient(left: float, right: float) -> float:
    return finite(divide, left, right)


def power(base: float, exponent: float) -> float:
    return finite(math.pow, base, exponent)


def smaller(left: float, right: float) -> float:
    return finite(min, left, right)


def larger(left: float, right: float) -> float:
    return finite(max, left, right)


def absolute(value: float) -> float:
    return finite(abs, value)


def sqrt(value: float) -> float:
    return finite(math.sqrt, value)


def ln(value: float) -> float:
    return finite(math.log, value)


def exp(value: float) -> float:
    return finite(math.exp, value)


def apart(value: float, centre: float) -> float:
    return abs(value - centre)


def gaussian(value: float, centre: float, sigma: float) -> float:
    """How like the centre a value is, from 1 down. A missing value gives what rounds to 0."""
    deviations = (value - centre) * (1 / sigma)
    return odds(deviations * deviations * -0.5)


def distance(agreeing: float, known: float, count: float) -> float:
    """The connection distance, from how many of `count` attributes agree and how many are known."""
    unknown, opposed = count - known, known - agreeing
    drift = unknown * unknown / max(agreeing + unknown, 1) + opposed * opposed / max(unknown + opposed, 1)
    return rounded((2 * (unknown + opposed) + drift) / count)


def rank(keys: Sequence[float], columns: Sequence[Sequence[float]]) -> float:
    """How many reference rows are above this case in none of the columns."""
    rows = zip(*columns, strict=True)
    return sum(all(own >= other for own, other in zip(keys, row, strict=True)) for row in rows)


def lookup(index: float, table: Sequence[float]) -> float:
    return table[int(index)] if 0 <= index < len(table) else math.nan
