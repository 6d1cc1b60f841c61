"""A short mark by which the same table is known again, whatever its format and column order."""

from __future__ import annotations

import hashlib

import numpy as np

from kb.tables.cells import Cells, encode, take
from kb.tables.measures import NumberReader
from kb.tables.options import DEFAULTS
from kb.tables.source import Block, Source
from kb.tables.spelling import MISSING_WORDS, fold

_ROWS = 2000


def fingerprint(source: Source, block: Block) -> str:
    """Covers the row count and every column, on rows spread evenly from the first to the last."""
    digest = hashlib.sha256(str(block.row_count).encode())
    rows = np.linspace(0, block.row_count - 1, min(block.row_count, _ROWS)).round().astype(np.int64)
    for name in sorted(block.cells, key=fold):
        digest.update(_plain_bytes(NumberReader(source, name, DEFAULTS), take(block.cells[name], rows)))
    return digest.hexdigest()[:16]


def _plain_bytes(reader: NumberReader, cells: Cells) -> bytes:
    values = reader.read_quickly(cells)
    if values is not None:
        # Single precision, because other programs' parsers differ in a double's last place.
        with np.errstate(over="ignore"):
            return np.where(np.isnan(values), np.nan, values).astype(np.float32).tobytes()
    coded = encode(cells)
    texts = [*coded.texts, ""]
    plain = {
        code: "" if texts[code] in MISSING_WORDS else fold(texts[code]) for code in set(coded.codes.tolist())
    }
    return "\0".join(map(plain.__getitem__, coded.codes.tolist())).encode(errors="replace")
