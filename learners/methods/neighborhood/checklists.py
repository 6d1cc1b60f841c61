"""Grows a ball round a row into a checklist: at least M of N tests, each a window on one attribute."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, load, popcount
from kb.engine.table import Array, Floats
from kb.learners.methods.neighborhood.windows import Windows


class Stakes(NamedTuple):
    """Masks of the rows to cover and to avoid, with the worth of one of each, and the price of a test."""

    wanted: Array
    unwanted: Array
    reward: float
    penalty: float
    test_price: float


class Checklist(NamedTuple):
    """`worth` is its rewards less its penalties and prices. `inside` masks the rows where it holds."""

    worth: float
    windows: Windows
    needed: int
    inside: Array


def grow(values: Floats, windows: Windows, stakes: Stakes, most_tests: int) -> Checklist:
    """Adds the most promising window again and again, and returns the worthiest prefix."""
    words, longest = len(stakes.wanted), min(most_tests, len(values))
    agreements = np.empty((len(windows.sizes), words), np.int64)
    levels, inside = np.zeros((longest + 1, words), np.int64), np.zeros(words, np.int64)
    chosen, sizes = np.empty(longest, np.int64), windows.sizes.copy()
    worth, length, needed = _grow(
        values, windows, stakes, most_tests, sizes, agreements, levels, chosen, inside
    )
    return Checklist(worth, windows.take(chosen[:length]), needed, inside)


@inline
def _judge(levels: Array, length: int, agreement: Array, stakes: Stakes) -> tuple[float, int, float]:
    """With one more window: the best value, how many that needs, and the AUC times the wanted rows.

    `levels[m]` masks the rows that are in at least m of the `length` windows so far.
    """
    best, best_needed, pairs = -np.inf, 0, 0.0
    wanted_above = unwanted_above = 0
    for needed in range(length + 1, -1, -1):
        wanted = unwanted = 0
        without, one_short = levels[needed], levels[max(needed - 1, 0)]
        for word in range(len(agreement)):
            inside = without[word] | (one_short[word] & agreement[word])
            wanted += popcount(inside & stakes.wanted[word])
            unwanted += popcount(inside & stakes.unwanted[word])
        pairs += (unwanted - unwanted_above) * (wanted + wanted_above) / 2
        wanted_above, unwanted_above = wanted, unwanted
        value = stakes.reward * wanted - stakes.penalty * unwanted
        if needed and wanted and value > best:
            best, best_needed = value, needed
    return best, best_needed, pairs / max(unwanted_above, 1)


@kernel
def _grow(
    values: Floats,
    windows: Windows,
    stakes: Stakes,
    most_tests: int,
    sizes: Array,
    agreements: Array,
    levels: Array,
    chosen: Array,
    inside: Array,
) -> tuple[float, int, int]:
    for word in range(len(inside)):
        levels[0, word] = -1
        for window in range(len(sizes)):
            column = load(values, windows.attributes[window] * values.shape[1] + word * LANES)
            agreements[window, word] = (column >= windows.lows[window]) & (column <= windows.highs[window])
    best, tests = (-np.inf, 0, 0), 0
    for length in range(len(chosen)):
        promise, pick, value, needed = -np.inf, -1, 0.0, 0
        for window in range(len(sizes)):
            if 0 < sizes[window] <= most_tests - tests:
                own_value, own_needed, ordered = _judge(levels, length, agreements[window], stakes)
                own_promise = (
                    stakes.reward * ordered + max(own_value, 0.0) - stakes.test_price * sizes[window]
                )
                if own_promise > promise:
                    promise, pick, value, needed = own_promise, window, own_value, own_needed
        if pick < 0:
            break
        chosen[length] = pick
        tests += sizes[pick]
        for window in range(len(sizes)):
            sizes[window] *= windows.attributes[window] != windows.attributes[pick]
        for level in range(length + 1, 0, -1):
            for word in range(len(inside)):
                levels[level, word] |= levels[level - 1, word] & agreements[pick, word]
        if value - stakes.test_price * tests > best[0]:
            best = (value - stakes.test_price * tests, length + 1, needed)
            for word in range(len(inside)):
                inside[word] = levels[needed, word]
    return best
