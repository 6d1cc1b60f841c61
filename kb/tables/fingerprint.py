"""A short mark by which the same table is known again, whatever its format and column order."""

from __future__ import annotations

import hashlib
import zlib

import numpy as np

from kb.engine.table import Array
from kb.engine.threads import map_threads
from kb.tables.cells.spelling import MISSING_WORDS, fold
from kb.tables.cells.untyped import Cells, encode
from kb.tables.measures import NumberReader
from kb.tables.options import DEFAULTS
from kb.tables.source import Block, Source


def fingerprint(source: Source, block: Block) -> str:
    """Covers every cell."""

    def column_digest(name: str) -> bytes:
        return hashlib.sha256(_plain(NumberReader(source, name, DEFAULTS), block.cells[name]).data).digest()

    return hashlib.sha256(b"".join(map_threads(column_digest, sorted(block.cells, key=fold)))).hexdigest()[
        :16
    ]


def _plain(reader: NumberReader, cells: Cells) -> Array:
    """Four bytes a cell."""
    values = reader.read_quickly(cells)
    if values is not None:
        # Single precision, because other programs' parsers differ in a double's last place.
        with np.errstate(over="ignore"):
            short = values.astype(np.float32)
        short[np.isnan(short)] = np.nan
        return short
    coded = encode(cells)
    texts = ("" if text in MISSING_WORDS else text.strip().casefold() for text in coded.texts)
    return coded.spread([zlib.crc32(text.encode(errors="replace")) for text in texts], 0, np.uint32)
