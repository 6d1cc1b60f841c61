"""Spells confidences and scores as Arrow would, several times faster."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.grammar.model import DECIMALS

_SCALE = 10**DECIMALS
_LEAST_SHARE = 1e-6
"""Arrow spells a smaller number with an exponent."""
_ZERO, _POINT = b"0."
_at = np.uint64
"""numba checks a signed index for wrapping round, which doubles the cost of a loop over bytes."""


def spell_shares(values: Floats) -> pa.Array | None:
    """Empty text for NaN. None unless every other value is from 0 to 1, and rounded as confidences are."""
    values = values.view()
    values.flags.writeable = False  # So that the kernel compiles once.
    offsets, data = np.zeros(len(values) + 1, np.int32), np.empty(len(values) * (DECIMALS + 2), np.uint8)
    if not _spell_shares(values, offsets, data):
        return None
    return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@kernel
def _spell_shares(values: Floats, offsets: Array, data: Array) -> bool:
    end = 0
    for row in range(len(values)):
        share = values[row]
        if share == 0 or share == 1:
            data[_at(end)] = _ZERO + int(share)
            end += 1
        elif share == share:
            if not _LEAST_SHARE <= share < 1 or int(share * _SCALE + 0.5) / _SCALE != share:
                return False
            digits = _at(share * _SCALE + 0.5)
            data[_at(end)], data[_at(end + 1)] = _ZERO, _POINT
            end += 2 + DECIMALS
            for place in range(DECIMALS):
                data[_at(end - 1 - place)] = _at(_ZERO) + digits % _at(10)
                digits //= _at(10)
            while data[_at(end - 1)] == _ZERO:
                end -= 1
        offsets[row + 1] = end
    return True
