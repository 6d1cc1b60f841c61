"""Gives a column its type when learning, from its declaration or else from its cells."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import Column, Floats
from kb.grammar.model import Attribute, Kind
from kb.tables.categories import settle_categories
from kb.tables.cells import Cells, Coded, encode, is_text
from kb.tables.dates import is_date
from kb.tables.measures import READERS, NumberReader, is_dated
from kb.tables.numbers import is_number
from kb.tables.options import ReadOptions
from kb.tables.source import Source
from kb.tables.spelling import missing_numbers, trim
from kb.tables.wording import listed, shown

FEW_VALUES = 10
_JUDGED_VALUES = 1000
_CODE = r"^\s*(0[0-9]+|[0-9]{17,})\s*$"
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,6}")


def declared_column(
    source: Source, name: str, cells: Cells, attribute: Attribute, options: ReadOptions
) -> Column:
    if attribute.kind != "category":
        return Column(
            attribute, _finite(source, name, READERS[attribute.kind](source, name, options).read(cells))
        )
    coded = settle_categories(source, name, encode(cells), options, attribute.categories, attribute.ordered)
    return Column(replace(attribute, categories=tuple(coded.texts), ordered=coded.ordered), coded.codes)


def measure_or_code(
    source: Source, name: str, cells: Cells, options: ReadOptions, strict: bool = True
) -> Column | Coded:
    """A column of numbers or dates, or else the cells coded as they are spelled.

    When `strict`, a few words among many numbers or dates are an error.
    """
    if isinstance(cells, Coded) or (isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)):
        return encode(cells)
    kind: Kind = "date" if is_dated(cells) else "number"
    reader = READERS[kind](source, name, options)
    values = reader.read_quickly(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        if isinstance(reader, NumberReader):
            values = reader.without_missing_values(values)
        return Column(Attribute(name, kind), _finite(source, name, values))
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    kind = _judge(source, name, coded, options, strict)
    if kind == "category":
        return coded
    reader = READERS[kind](source, name, options)
    reader.advice = (
        f"The column's other cells are {kind}s. Correct it, delete its row if that holds units or totals, "
        f"pass it to --missing, or use --as-category {shown(name)}"
    )
    return Column(Attribute(name, kind), _finite(source, name, reader.read(cells)))


def _holds_codes(text: pa.Array, values: Floats) -> bool:
    """Whether whole numbers have leading zeros, or more digits than a double keeps."""
    if (np.floor(values) < values).any():
        return False
    return bool(pc.any(pc.match_substring_regex(text, _CODE)).as_py()) and _is_code_like(text, values)


def _is_code_like(text: pa.Array, values: Floats) -> bool:
    """Long numbers of differing lengths are amounts on a large scale."""
    if pc.any(pc.match_substring_regex(text, r"^\s*0[0-9]")).as_py():
        return True
    return bool(np.nanmin(values) >= 1e16 and np.nanmax(values) < 10 * np.nanmin(values))


def _judge(source: Source, name: str, coded: Coded, options: ReadOptions, strict: bool) -> Kind:
    step = 1 + len(coded.texts) // _JUDGED_VALUES
    missing = missing_numbers(options)
    pairs = zip(map(trim, coded.texts[::step]), coded.counts()[::step].tolist(), strict=True)
    sizes = {text: count for text, count in pairs if text not in missing}
    numbers = set(filter(is_number, sizes))
    dates = {text for text in sizes if text not in numbers and is_date(text)}
    kind: Kind = "date" if len(dates) > len(numbers) else "number"
    measures = dates if kind == "date" else numbers
    words = [text for text in sizes if text not in measures]
    if len(sizes) > FEW_VALUES * 2 and all(map(_WITH_UNIT.fullmatch, words)) and len(words) > len(measures):
        source.notes.append(
            f"{shown(name)} has units in its cells ({shown(words[0])}), so it is not read as numbers."
        )
    if not measures or (kind == "number" and _are_padded(measures)):
        return "category"
    if not words:
        return kind
    measure_rows, word_rows = sum(sizes[text] for text in measures), sum(sizes[text] for text in words)
    many_valued = len(measures) > FEW_VALUES or len(measures) > max(4, 0.7 * measure_rows)
    few_words = len(words) <= max(3, len(measures) / 10) or word_rows <= measure_rows / 10
    if strict and many_valued and few_words and len(words) < len(measures):
        return kind
    if strict and (len(words) < len(measures) and many_valued or word_rows <= measure_rows / 20):
        source.notes.append(
            f"{shown(name)} mixes {kind}s with {listed(words, 3)}, so it is read as categories."
        )
    return "category"


def _are_padded(numbers: set[str]) -> bool:
    return all(map(str.isdecimal, numbers)) and any(len(text) > 1 and text[0] == "0" for text in numbers)


def _finite(source: Source, name: str, values: Floats) -> Floats:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(np.argmax(infinite))
        why = f"cannot be learned from. Correct it, or pass --missing={values[row]}"
        raise source.cell_error(row, name, str(values[row]), why)
    return values
