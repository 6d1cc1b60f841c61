"""Gives a column its type when learning, from its declaration or else from its cells."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import Column, Floats
from kb.grammar.messages import Text, option
from kb.grammar.model import Attribute, Kind
from kb.tables.cells.dates import is_date
from kb.tables.cells.numbers import COMMA, Marks, is_number, marks_shown
from kb.tables.cells.readers import READERS, is_dated
from kb.tables.cells.spelling import missing_numbers, trim
from kb.tables.cells.untyped import Cells, Coded, empty_as_null, encode, is_text
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.tables.training.categories import settle_categories
from kb.wording import all_shown, shown

FEW_VALUES = 10
"""Up to this many different numbers may well be categories or classes."""
_SAMPLE_SIZE = 1000
"""About this many distinct cells decide the type of a text column."""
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


def infer_column(
    source: Source, name: str, cells: Cells, options: ReadOptions, strict: bool = True
) -> Column | Coded:
    """Infers a column's type. Returns a column of numbers or dates, or else the cells as they are spelled.

    When `strict`, a few words among many numbers or dates are an error, and a doubtful column gets a note.
    """
    if isinstance(cells, Coded) or (isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)):
        return encode(cells)
    kind: Kind = "date" if is_dated(cells) else "number"
    values = READERS[kind](source, name, options).read_in_bulk(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        return Column(Attribute(name, kind), _finite(source, name, values))
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    sample = _CellSample(coded, options)
    if strict and (doubt := sample.doubt(source.marks)):
        source.note("doubtful-type", f"{shown(name)} " + doubt + ".")
    has_real_words = sample.words and not (strict and sample.has_stray_words)
    if not sample.parsed or sample.has_leading_zeros or has_real_words:
        return coded
    reader = READERS[sample.kind](source, name, options)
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


class _CellSample:
    """A sample of a text column's distinct cells, split into those `parsed` as one `kind` and `words`."""

    def __init__(self, coded: Coded, options: ReadOptions) -> None:
        step, missing = 1 + len(coded.texts) // _SAMPLE_SIZE, missing_numbers(options)
        pairs = zip(map(trim, coded.texts[::step]), coded.counts()[::step].tolist(), strict=True)
        sizes = {text: count for text, count in pairs if text not in missing}
        numbers = set(filter(is_number, sizes))
        dates = {text for text in sizes if text not in numbers and is_date(text)}
        self.kind: Kind = "date" if len(dates) > len(numbers) else "number"
        self.parsed = dates if self.kind == "date" else numbers
        self.words = [text for text in sizes if text not in self.parsed]
        self._parsed_rows = sum(sizes[text] for text in self.parsed)
        self._word_rows = sum(sizes[text] for text in self.words)

    @property
    def has_leading_zeros(self) -> bool:
        has_zeros = any(len(text) > 1 and text[0] == "0" for text in self.parsed)
        return has_zeros and all(map(str.isdecimal, self.parsed))

    @property
    def _is_mostly_parsed(self) -> bool:
        count = len(self.parsed)
        return count > len(self.words) and count > min(FEW_VALUES, max(4, 0.7 * self._parsed_rows))

    @property
    def has_stray_words(self) -> bool:
        """Whether the words are few enough to be mistakes in a column of numbers or dates."""
        most_words = max(3, min(FEW_VALUES, len(self.parsed) / 3), len(self.parsed) / 10)
        are_few = len(self.words) <= most_words or self._word_rows <= self._parsed_rows / 10
        return self._is_mostly_parsed and are_few

    def doubt(self, marks: Marks) -> Text | None:
        """Why the inferred type may not be what the user meant, as a predicate for the column's name."""
        if not self.words:
            may_be_lists = len(self.parsed) <= FEW_VALUES and marks_shown(self.parsed) == COMMA != marks
            doubt = "is read as numbers with decimal commas (" + option("as_category") + " if not)"
            return doubt if may_be_lists else None
        has_many_words = len(self.words) > max(2 * FEW_VALUES, len(self.parsed))
        if has_many_words and all(map(_WITH_UNIT.fullmatch, self.words)):
            return f"has units in its cells ({shown(self.words[0])}), so it is not read as numbers"
        is_lopsided = self._is_mostly_parsed or self._word_rows <= self._parsed_rows / 20
        if is_lopsided and not (self.has_stray_words or self.has_leading_zeros):
            return f"mixes {self.kind}s with {all_shown(self.words, 3)}, so it is read as categories"
        return None


def _finite(source: Source, name: str, values: Floats) -> Floats:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(np.argmax(infinite))
        why = "cannot be learned from. Correct it, or pass " + option("missing", [str(values[row])])
        raise source.cell_error("infinite-value", row, name, str(values[row]), why)
    return values
