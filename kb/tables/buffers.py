"""Arrow's buffers as the arrays that kernels take."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kb.engine.table import Array

WORD = 8
unsigned = np.uint64
"""numba checks a signed index for wrapping round, which doubles the cost of a loop over bytes."""


def validity(array: pa.Array) -> Array:
    """Which rows are not null."""
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(np.bool_)


def text_buffers(array: pa.Array) -> tuple[Array, Array]:
    """Where each cell of a text array starts and the last ends, and the bytes that these places are in."""
    _, offsets, data = array.buffers()
    kind = np.int32 if array.type == pa.string() else np.int64
    places = np.frombuffer(offsets, kind, array.offset + len(array) + 1) if len(array) else np.zeros(1, kind)
    return read_only(places[-len(array) - 1 :]), read_only(np.frombuffer(data or b"", np.uint8))


def words(data: Array) -> Array:
    """The word that starts at each byte."""
    return np.ndarray(len(data) - WORD + 1, np.uint64, data, strides=(1,))


def read_only(values: Array) -> Array:
    """Arrow's buffers may or may not be writable, and a kernel would compile for each."""
    view = values.view()
    view.flags.writeable = False
    return view
