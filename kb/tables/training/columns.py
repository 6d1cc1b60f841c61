"""Gives a column its type when learning, from its declaration or else from its cells."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import Column, Floats
from kb.grammar.messages import option
from kb.grammar.model import Attribute
from kb.tables.cells.readers import column_reader, typed_kind
from kb.tables.cells.sample import CellSample
from kb.tables.cells.untyped import Cells, Coded, empty_as_null, encode, is_text
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.tables.training.categories import settle_categories
from kb.wording import shown


def declared_column(
    source: Source, name: str, cells: Cells, attribute: Attribute, options: ReadOptions
) -> Column:
    if attribute.kind != "category":
        values = column_reader(source, name, attribute, options).read(cells)
        return Column(attribute, _finite(source, name, values))
    coded = settle_categories(source, name, encode(cells), attribute, options)
    return Column(
        replace(attribute, categories=tuple(coded.texts), ordered=coded.ordered, tested=()), coded.codes
    )


def infer_column(
    source: Source, name: str, cells: Cells, options: ReadOptions, strict: bool = True
) -> Column | Coded:
    """Infers a column's type. Returns a column of numbers or dates, or else the cells as they are spelled.

    When `strict`, a few words among many numbers or dates are an error, and a doubtful column gets a note.
    """
    if isinstance(cells, Coded) or (isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)):
        return encode(cells)
    kind = typed_kind(cells)
    values = column_reader(source, name, Attribute(name, kind), options).read_in_bulk(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        return Column(Attribute(name, kind), _finite(source, name, values))
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    sample = CellSample(coded, options)
    if strict and (doubt := sample.doubt(source.marks)):
        source.note("doubtful-type", f"{shown(name)} " + doubt + ".")
    has_real_words = sample.words and not (strict and sample.has_stray_words)
    if not sample.parsed or sample.has_leading_zeros or has_real_words:
        return coded
    reader = column_reader(source, name, Attribute(name, sample.kind), options)
    reader.advice = (
        f"The column's other cells are {sample.kind}s. Correct it, delete its row if that holds units or "
        "totals, pass it to " + option("missing") + ", or use " + option("as_category", [name])
    )
    return Column(Attribute(name, sample.kind), _finite(source, name, reader.read(cells)))


def _holds_codes(text: pa.Array, values: Floats) -> bool:
    """Whether whole numbers are codes: they have leading zeros, or one length too long for a double."""
    least, greatest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    if (np.floor(values) < values).any():
        return False
    if least >= 1e16 and greatest / 10 < least:
        return bool(pc.all(pc.ascii_is_decimal(empty_as_null(text))).as_py())
    return bool(pc.any(pc.match_substring_regex(text, r"^\s*0[0-9]+\s*$")).as_py())


def _finite(source: Source, name: str, values: Floats) -> Floats:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(np.argmax(infinite))
        why = "cannot be learned from. Correct it, or pass " + option("missing", [str(values[row])])
        raise source.cell_error("infinite-value", row, name, str(values[row]), why)
    return values
