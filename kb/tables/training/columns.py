"""Gives a column its type when learning, from its declaration or else from its cells."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import Column, Floats
from kb.grammar.model import Attribute, Kind
from kb.tables.cells.codes import codes_in
from kb.tables.cells.readers import column_reader, require_finite, typed_kind, typed_zones
from kb.tables.cells.sample import CellSample
from kb.tables.cells.untyped import Cells, Coded, empty_as_null, encode, is_categorical, is_text, to_arrow
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.wording import shown


def declared_column(
    source: Source,
    name: str,
    cells: Cells,
    attribute: Attribute,
    options: ReadOptions,
    allow_infinite: bool = False,
) -> Column:
    """Reads numbers, dates or times as the attribute says, and adds to the attribute what the cells show."""
    column = column_reader(source, name, attribute, options).column(cells)
    return _with_codes(column if allow_infinite else _finite(source, name, column), cells, options)


def _with_codes(column: Column, cells: Cells, options: ReadOptions) -> Column:
    """Declares those of the options' missing codes that occur in the column."""
    if not options.missing:
        return column
    blanks = encode(to_arrow(cells).filter(to_arrow(~column.known())))
    texts = compress(blanks.texts, blanks.counts().tolist())
    codes = (*column.attribute.missing, *codes_in(texts, column.attribute.kind, options))
    return replace(column, attribute=replace(column.attribute, missing=tuple(dict.fromkeys(codes))))


def apparent_kind(cells: Cells, options: ReadOptions) -> Kind:
    """The kind of a column that is not read, judged so that no cell can be an error."""
    if is_categorical(cells) or _is_boolean(cells):
        return "category"
    if not is_text(cells):
        return typed_kind(cells)
    return CellSample(encode(cells), options).column_kind(allow_strays=True)


def infer_column(
    source: Source,
    name: str,
    cells: Cells,
    options: ReadOptions,
    strict: bool = True,
    allow_infinite: bool = False,
) -> Column | Coded:
    """Infers a column's type. Returns a column of numbers, dates or times, or else the cells as spelled.

    When `strict`, a few words among many numbers or dates are an error, and a doubtful column gets a note.
    """
    if isinstance(cells, Coded) or _is_boolean(cells):
        return encode(cells)
    kind = typed_kind(cells)
    values = column_reader(source, name, Attribute(name, kind), options).read_in_bulk(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        column = Column(Attribute(name, kind), values, typed_zones(cells))
        return _with_codes(column if allow_infinite else _finite(source, name, column), cells, options)
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    sample = CellSample(coded, options)
    if strict and (doubt := sample.doubt(source.marks)):
        source.note("doubtful-type", f"{shown(name)} " + doubt + ".")
    if (kind := sample.column_kind(allow_strays=strict)) == "category":
        return coded
    return declared_column(source, name, cells, Attribute(name, kind), options, allow_infinite)


def _is_boolean(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)


def _holds_codes(text: pa.Array, values: Floats) -> bool:
    """Whether whole numbers are codes: they have leading zeros, or one length too long for a double."""
    least, greatest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    if (np.floor(values) < values).any():
        return False
    if least >= 1e16 and greatest / 10 < least:
        return bool(pc.all(pc.ascii_is_decimal(empty_as_null(text))).as_py())
    return bool(pc.any(pc.match_substring_regex(text, r"^\s*0[0-9]+\s*$")).as_py())


def _finite(source: Source, name: str, column: Column) -> Column:
    require_finite(source, name, column.values, "cannot be learned from")
    return column
