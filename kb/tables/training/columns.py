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
from kb.tables.cells.dates import is_date
from kb.tables.cells.numbers import COMMA, Marks, is_number, marks_shown
from kb.tables.cells.spelling import missing_numbers, trim
from kb.tables.cells.untyped import Cells, Coded, empty_as_null, encode, is_text
from kb.tables.measures import READERS, is_dated
from kb.tables.options import ReadOptions
from kb.tables.source import Source
from kb.wording import all_shown, shown

FEW_VALUES = 10
_JUDGED_VALUES = 1000
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,6}")


def declared_column(
    source: Source, name: str, cells: Cells, attribute: Attribute, options: ReadOptions
) -> Column:
    if attribute.kind != "category":
        values = READERS[attribute.kind](source, name, options).read(cells)
        return Column(attribute, _finite(source, name, values))
    coded = settle_categories(source, name, encode(cells), attribute, options)
    return Column(
        replace(attribute, categories=tuple(coded.texts), ordered=coded.ordered, tested=()), coded.codes
    )


def measure_or_code(
    source: Source, name: str, cells: Cells, options: ReadOptions, strict: bool = True
) -> Column | Coded:
    """A column of numbers or dates, or else the cells coded as they are spelled.

    When `strict`, a few words among many numbers or dates are an error, and a doubtful column gets a note.
    """
    if isinstance(cells, Coded) or (isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)):
        return encode(cells)
    kind: Kind = "date" if is_dated(cells) else "number"
    values = READERS[kind](source, name, options).read_quickly(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        return Column(Attribute(name, kind), _finite(source, name, values))
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    mix = _Mix(coded, options)
    if strict and (doubt := mix.doubt(source.marks)):
        source.notes.append(f"{shown(name)} {doubt}.")
    if not mix.measures or mix.is_padded or (mix.words and not (strict and mix.has_stray_words)):
        return coded
    reader = READERS[mix.kind](source, name, options)
    reader.advice = (
        f"The column's other cells are {mix.kind}s. Correct it, delete its row if that holds units or "
        f"totals, pass it to --missing, or use --as-category {shown(name)}"
    )
    return Column(Attribute(name, mix.kind), _finite(source, name, reader.read(cells)))


def _holds_codes(text: pa.Array, values: Floats) -> bool:
    """Whether whole numbers have leading zeros, or are all as long and longer than a double keeps."""
    least, greatest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    if (np.floor(values) < values).any():
        return False
    if least >= 1e16 and greatest / 10 < least:
        return bool(pc.all(pc.ascii_is_decimal(empty_as_null(text))).as_py())
    return bool(pc.any(pc.match_substring_regex(text, r"^\s*0[0-9]+\s*$")).as_py())


class _Mix:
    """A sample of a text column's distinct cells: its `measures`, all of one `kind`, and its `words`."""

    def __init__(self, coded: Coded, options: ReadOptions) -> None:
        step, missing = 1 + len(coded.texts) // _JUDGED_VALUES, missing_numbers(options)
        pairs = zip(map(trim, coded.texts[::step]), coded.counts()[::step].tolist(), strict=True)
        sizes = {text: count for text, count in pairs if text not in missing}
        numbers = set(filter(is_number, sizes))
        dates = {text for text in sizes if text not in numbers and is_date(text)}
        self.kind: Kind = "date" if len(dates) > len(numbers) else "number"
        self.measures = dates if self.kind == "date" else numbers
        self.words = [text for text in sizes if text not in self.measures]
        self._measure_rows = sum(sizes[text] for text in self.measures)
        self._word_rows = sum(sizes[text] for text in self.words)

    @property
    def is_padded(self) -> bool:
        has_zeros = any(len(text) > 1 and text[0] == "0" for text in self.measures)
        return has_zeros and all(map(str.isdecimal, self.measures))

    @property
    def _is_mostly_measures(self) -> bool:
        count = len(self.measures)
        return count > len(self.words) and count > min(FEW_VALUES, max(4, 0.7 * self._measure_rows))

    @property
    def has_stray_words(self) -> bool:
        most_words = max(3, min(FEW_VALUES, len(self.measures) / 3), len(self.measures) / 10)
        are_few = len(self.words) <= most_words or self._word_rows <= self._measure_rows / 10
        return self._is_mostly_measures and are_few

    def doubt(self, marks: Marks) -> str | None:
        """What the user may have meant otherwise, as it goes on from the column's name."""
        if not self.words:
            may_be_lists = len(self.measures) <= FEW_VALUES and marks_shown(self.measures) == COMMA != marks
            return "is read as numbers with decimal commas (--as-category if not)" if may_be_lists else None
        if len(self.words) > max(2 * FEW_VALUES, len(self.measures)) and all(
            map(_WITH_UNIT.fullmatch, self.words)
        ):
            return f"has units in its cells ({shown(self.words[0])}), so it is not read as numbers"
        is_lopsided = self._is_mostly_measures or self._word_rows <= self._measure_rows / 20
        if is_lopsided and not (self.has_stray_words or self.is_padded):
            return f"mixes {self.kind}s with {all_shown(self.words, 3)}, so it is read as categories"
        return None


def _finite(source: Source, name: str, values: Floats) -> Floats:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(np.argmax(infinite))
        why = f"cannot be learned from. Correct it, or pass --missing={values[row]}"
        raise source.cell_error(row, name, str(values[row]), why)
    return values
