"""Joins columns of text into delimited lines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kb.engine.jit import kernel
from kb.engine.table import MISSING, Array
from kb.tables.buffers import WORD, text_buffers, unsigned, words
from kb.tables.cells.untyped import text_array, to_numpy

_SLACK = 2 * WORD
"""Cells are copied two words at a time, so this much may be read and written past their ends."""
_LINE_END = ord("\n")


def join_lines(columns: Sequence[tuple[pa.Array, pa.Array | None]], delimiter: str, null: str) -> memoryview:
    """Each column is a text for each row, or else its distinct texts with each row's index into them."""
    texts, codes = columns[0]
    picks = np.empty((len(columns), len(texts if codes is None else codes)), np.int32)
    filler, parts, first = text_array([null]), [], 1
    for own, (texts, codes) in zip(picks, columns, strict=True):
        places = np.arange(len(own), dtype=np.int32) if codes is None else to_numpy(codes, MISSING, np.int32)
        np.add(places, first, out=own)
        parts += [filler, texts.fill_null(filler[0]) if texts.null_count else texts]
        first += len(texts) + 1
    offsets, pool = text_buffers(pa.concat_arrays([*parts, text_array([" " * _SLACK])]))
    lines = np.empty(_size(picks.ravel(), offsets) + _SLACK, np.uint8)
    _join(picks, offsets, words(pool), ord(delimiter), words(lines))
    return lines[:-_SLACK].data


@kernel
def _size(picks: Array, offsets: Array) -> int:
    size = len(picks)
    for at in range(len(picks)):
        size += offsets[unsigned(picks[at] + 1)] - offsets[unsigned(picks[at])]
    return size


@kernel
def _join(picks: Array, offsets: Array, pool: Array, delimiter: int, lines: Array) -> None:
    column_count, row_count = picks.shape
    end = 0
    for row in range(row_count):
        for column in range(column_count):
            pick = picks[column, row]
            start, stop = offsets[unsigned(pick)], offsets[unsigned(pick + 1)]
            done = 0
            while done < stop - start:
                lines[unsigned(end + done)] = pool[unsigned(start + done)]
                lines[unsigned(end + done + WORD)] = pool[unsigned(start + done + WORD)]
                done += _SLACK
            end += stop - start + 1
            lines[unsigned(end - 1)] = delimiter if column + 1 < column_count else _LINE_END
