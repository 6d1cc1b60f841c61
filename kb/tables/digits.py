"""Reads and spells the plainest numbers as Arrow would, several times faster. Arrow does all others."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kb.engine.jit import inline, kernel
from kb.engine.table import Array, Floats
from kb.grammar.model import DECIMALS
from kb.tables.buffers import read_only, text_buffers, unsigned, validity

_SCALE = 10**DECIMALS
_LEAST, _TOO_LARGE = 1e-6, 1e9
"""Arrow spells the numbers between these without an exponent."""
_EXACT_DIGITS = 15
"""A double holds any whole number of this many digits, so one division rounds its decimal correctly."""
_POWERS = 10.0 ** np.arange(_EXACT_DIGITS + 1)
_ZERO, _NINE, _POINT, _MINUS = b"09.-"
_TRIPLES = np.frombuffer("".join(f"{number:03}" for number in range(1000)).encode(), np.uint8)


def read_numbers(text: pa.Array, mark: str) -> Floats | None:
    """NaN for an empty cell. None unless every other is like `-12` or, with this decimal mark, `-12.5`."""
    values = np.empty(len(text))
    if not _read(*text_buffers(text), ord(mark) if mark else -1, values):
        return None
    if text.null_count:
        values[~validity(text)] = np.nan
    return values


def spell_numbers(values: Floats) -> pa.Array | None:
    """Empty text for NaN. None unless every other value is a count, or a share rounded as confidences are."""
    offsets, data = np.zeros(len(values) + 1, np.int32), np.empty(len(values) * (DECIMALS + 2), np.uint8)
    if not _spell(read_only(values), offsets, data):
        return None
    return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@kernel
def _read(offsets: Array, data: Array, mark: int, values: Floats) -> bool:
    for row in range(len(values)):
        start, stop = offsets[row], offsets[row + 1]
        if start == stop:
            values[row] = np.nan
            continue
        is_negative = data[unsigned(start)] == _MINUS
        whole, point = _read_digits(0, data, start + is_negative, stop)
        end, decimals = point, 0
        if point < stop and data[unsigned(point)] == mark:
            whole, end = _read_digits(whole, data, point + 1, stop)
            decimals = end - point - 1
        if end < stop or not 0 < point - start - is_negative + decimals <= _EXACT_DIGITS:
            return False
        values[row] = (1 - 2 * is_negative) * (whole / _POWERS[unsigned(decimals)])
    return True


@inline
def _read_digits(whole: int, data: Array, place: int, stop: int) -> tuple[int, int]:
    """`whole` with the digits from `place` on appended, and where they end."""
    while place < stop and _ZERO <= data[unsigned(place)] <= _NINE:
        whole, place = 10 * whole + data[unsigned(place)] - _ZERO, place + 1
    return whole, place


@kernel
def _spell(values: Floats, offsets: Array, data: Array) -> bool:
    end = 0
    for row in range(len(values)):
        value = values[row]
        if _LEAST <= value < 1 and int(value * _SCALE + 0.5) / _SCALE == value:
            data[unsigned(end)], data[unsigned(end + 1)] = _ZERO, _POINT
            end = _write_digits(int(value * _SCALE + 0.5), DECIMALS, data, end + 2)
            while data[unsigned(end - 1)] == _ZERO:
                end -= 1
        elif 0 <= value < _TOO_LARGE and int(value) == value:
            count, limit = 1, 10
            while int(value) >= limit:
                count, limit = count + 1, limit * 10
            end = _write_digits(int(value), count, data, end)
        elif value == value:
            return False
        offsets[row + 1] = end
    return True


@inline
def _write_digits(number: int, count: int, data: Array, start: int) -> int:
    """Writes the last `count` digits, and returns where they end."""
    left, place = unsigned(number), start + count
    while place - 3 >= start:
        triple, left, place = unsigned(3) * (left % unsigned(1000)), left // unsigned(1000), place - 3
        for at in range(3):
            data[unsigned(place + at)] = _TRIPLES[triple + unsigned(at)]
    while place > start:
        place -= 1
        data[unsigned(place)] = unsigned(_ZERO) + left % unsigned(10)
        left //= unsigned(10)
    return start + count
