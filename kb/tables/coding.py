"""Numbers the cells of a column with few different texts, as Arrow would but several times faster."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kb.engine.jit import inline, kernel
from kb.engine.table import MISSING, Array, Codes
from kb.tables.buffers import WORD, text_buffers, unsigned, validity, words

_MOST_TEXTS = 256
_SLOT_BITS = 12
_MOST_PROBES = 8
_MIX = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([256**size - 1 for size in range(WORD + 1)], np.uint64)
_TEXT = np.dtype([("head", "u8"), ("tail", "u8"), ("start", "i8"), ("size", "i8")])


def code_few_texts(text: pa.Array) -> tuple[list[str], Codes] | None:
    """The texts as they first come, and each row's index into them. None if there are many."""
    offsets, data = text_buffers(text)
    if len(data) < WORD:
        return None
    slots, seen = np.full(2**_SLOT_BITS + _MOST_PROBES, MISSING, np.int16), np.empty(_MOST_TEXTS, _TEXT)
    codes = np.empty(len(text), np.int32)
    count = _code(offsets, words(data), validity(text), slots, seen, codes)
    if count < 0:
        return None
    content = data.data
    return [str(content[start : start + size], "utf-8") for _, _, start, size in seen[:count].tolist()], codes


@kernel
def _code(offsets: Array, data: Array, valid: Array, slots: Array, seen: Array, codes: Codes) -> int:
    """Returns the number of texts, or -1 on giving up. A text's first and last word choose its slot."""
    count = 0
    for row in range(len(codes)):
        if not valid[row]:
            codes[row] = MISSING
            continue
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        taken = min(size, WORD)
        head, tail = _load(data, start, taken), _load(data, start + size - taken, taken)
        home = (head * _MIX + tail + unsigned(size)) * _MIX >> unsigned(64 - _SLOT_BITS)
        slot = home
        while slots[slot] != MISSING:
            old = seen[unsigned(slots[slot])]
            is_alike = (old.head == head) & (old.tail == tail) & (old.size == size)
            if is_alike and _has_same_middle(data, start, old.start, size):
                break
            slot += unsigned(1)
            if slot - home == _MOST_PROBES:
                return -1
        else:
            if count == len(seen):
                return -1
            new = seen[count]
            new.head, new.tail, new.start, new.size = head, tail, start, size
            slots[slot], count = count, count + 1
        codes[row] = slots[slot]
    return count


@inline
def _load(data: Array, start: int, size: int) -> np.uint64:
    """Up to a word's bytes, without reading past the end of the data."""
    place = min(start, len(data) - 1)
    word: np.uint64 = data[unsigned(place)] >> unsigned(8 * (start - place) % 64) & _MASKS[unsigned(size)]
    return word


@inline
def _has_same_middle(data: Array, start: int, other: int, size: int) -> bool:
    at = WORD
    while at < size - WORD and data[unsigned(start + at)] == data[unsigned(other + at)]:
        at += WORD
    return at >= size - WORD
