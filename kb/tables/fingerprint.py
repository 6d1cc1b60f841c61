"""A hash that recognises the same table again, whatever its format and column order."""

import hashlib
import zlib

import numpy as np

from kb.engine.table import Array
from kb.engine.threads import map_threads
from kb.grammar.model import Attribute
from kb.grammar.words import fold
from kb.tables.cells.readers import NumberReader
from kb.tables.cells.spelling import MISSING_WORDS
from kb.tables.cells.untyped import Cells, encode
from kb.tables.formats.source import Block, Source
from kb.tables.options import DEFAULTS


def fingerprint(source: Source, block: Block) -> str:
    """Sixteen hexadecimal digits that depend on every cell of the block."""

    def column_digest(name: str) -> bytes:
        values = _canonical(
            NumberReader(source, name, Attribute(name, "number"), DEFAULTS), block.cells[name]
        )
        return hashlib.sha256(values.data).digest()

    digests = map_threads(column_digest, sorted(block.cells, key=fold))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _canonical(reader: NumberReader, cells: Cells) -> Array:
    """Four bytes for each row, the same in every format: a float32, or the checksum of a text."""
    values = reader.read_in_bulk(cells)
    if values is not None:
        # Single precision, because other programs' parsers differ in a double's last place.
        with np.errstate(over="ignore"):
            short = values.astype(np.float32)
        short[np.isnan(short)] = np.nan
        return short
    coded = encode(cells)
    texts = ("" if text in MISSING_WORDS else text.strip().casefold() for text in coded.texts)
    return coded.spread([zlib.crc32(text.encode(errors="replace")) for text in texts], 0, np.uint32)
