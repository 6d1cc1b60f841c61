"""A column's cells before they have a type, the type that they suggest, and numpy to Arrow and back.

The conversions use raw buffers because `pyarrow.array`, `pyarrow.scalar` and `to_numpy` all import pandas.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from kb.engine.table import MISSING, Array
from kb.grammar.messages import Text, option
from kb.grammar.model import Kind
from kb.grammar.words import trim
from kb.tables.cells.dates import is_date, is_time
from kb.tables.cells.numbers import COMMA, Marks, is_number, marks_shown
from kb.tables.cells.spelling import NumberText, category_text, missing_numbers
from kb.tables.cells.units import currency_in, measure_in, shared_measure, without_unit
from kb.tables.options import ReadOptions
from kb.wording import all_shown

Cells: TypeAlias = "Array | Coded | pa.Array"
"""One column as its source gives it: numpy numbers with NaN for missing, categories, or any Arrow array."""

FEW_VALUES = 10
"""Up to this many different numbers may well be categories or classes."""
_SAMPLE_SIZE = 1000
"""About this many distinct cells decide the type of a text column."""


@dataclass(frozen=True, eq=False)
class Coded:
    """A dictionary-encoded column. `codes` has one index into `texts` for each row, or MISSING.

    `from_strings` is False if the texts spell a frame's numbers or booleans.
    """

    texts: Sequence[str]
    codes: Array
    ordered: bool = False
    from_strings: bool = True

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> Array:
        """The number of rows of each text, which may be zero."""
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.texts) + 1)[1:]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def spread(self, values: Sequence[float] | Array, missing: float, dtype: type) -> Array:
        """Expands one value for each text into one value for each row."""
        return np.append(np.asarray(values, dtype), dtype(missing)).take(self.codes)

    def renamed(self, names: Sequence[str | None], order: Sequence[str] | None = None) -> Coded:
        """Gives each text a new name. Equal names merge, None is missing, and `order` sorts the result."""
        texts = [name for name in dict.fromkeys(names) if name is not None] if order is None else order
        if list(texts) == list(names):
            return Coded(texts, self.codes, self.ordered)
        codes: dict[str | None, int] = {text: code for code, text in enumerate(texts)}
        new_codes = [codes.get(name, MISSING) for name in names]
        return Coded(texts, self.spread(new_codes, MISSING, np.int32), self.ordered)


def is_text(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and cells.type in (pa.string(), pa.large_string())


def is_textual(cells: Cells) -> bool:
    """Whether a column holds text or categories."""
    return is_text(cells) or is_categorical(cells)


def is_categorical(cells: Cells) -> bool:
    """Whether the source itself declares the column's values."""
    return isinstance(cells, Coded | pa.DictionaryArray)


def holds_strings(cells: Cells) -> bool:
    if isinstance(cells, Coded):
        return cells.from_strings
    if isinstance(cells, pa.DictionaryArray):
        return is_text(from_arrow(cells.dictionary))
    return is_text(cells)


def encode(cells: Cells, are_numbers: Array | None = None) -> Coded:
    """Dictionary-encodes any column, with its values spelled as a file would spell them.

    `are_numbers` marks the rows of a text column that were numbers. They get texts of their own.
    """
    if isinstance(cells, Coded):
        return cells
    if are_numbers is not None:
        coded = encode(cells)
        codes = np.where(are_numbers & (coded.codes != MISSING), coded.codes + len(coded.texts), coded.codes)
        return Coded([*coded.texts, *map(NumberText, coded.texts)], codes)
    array = to_arrow(cells)
    if pa.types.is_boolean(array.type):
        return Coded(["false", "true"], to_numpy(array.cast(pa.int8()), MISSING, np.int32))
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = array.dictionary
    if values.type == pa.float32():
        values = values.cast(pa.string()).cast(pa.float64())
    codes = to_numpy(array.indices, MISSING, np.int32)
    if pa.types.is_time64(values.type):
        values = values.cast(pa.time64("us"), safe=False)
    texts = values.to_pylist()
    if values.null_count or not is_text(values):
        texts = [category_text(value) for value in texts]
    return Coded(texts, codes, array.type.ordered)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as a single chunk, of a type that Arrow's compute functions take."""
    if array.type == pa.string_view() or pa.types.is_null(array.type):
        array = array.cast(pa.large_string())
    elif array.type == pa.float16():
        array = array.cast(pa.float32())
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.type == pa.string() and array.nbytes >= 2**31:
        array = array.cast(pa.large_string())
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def to_numpy(array: pa.Array, missing: float, dtype: type) -> Array:
    """Converts integers or floats, with `missing` for nulls. It copies only if it must."""
    if len(array) == 0:
        return np.empty(0, dtype)
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    values = np.frombuffer(array.buffers()[1], f"{kind}{array.type.byte_width}", array.offset + len(array))
    values = values[array.offset :].astype(dtype, copy=False)
    return np.where(validity(array), values, dtype(missing)) if array.null_count else values


def to_arrow(cells: Cells, valid: Array | None = None) -> pa.Array:
    """Converts a column to Arrow. Rows that are not `valid` (by default NaN and MISSING) become null."""
    if isinstance(cells, Coded):
        indices = to_arrow(cells.codes.astype(np.int32, copy=False), cells.codes != MISSING)
        return pa.DictionaryArray.from_arrays(
            indices, text_array(cells.texts), ordered=cells.ordered, safe=False
        )
    if not isinstance(cells, np.ndarray):
        return cells
    if valid is None and cells.dtype.kind == "f":
        valid = ~np.isnan(cells)
    data = _bits(cells) if cells.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(cells))
    bits = None if valid is None or valid.all() else _bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), [bits, data])


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def empty_as_null(text: pa.Array) -> pa.Array:
    offsets, data = _text_buffers(text)
    is_filled = (offsets[1:] > offsets[:-1]) & validity(text)
    return pa.Array.from_buffers(
        text.type, len(text), [_bits(is_filled), *map(pa.py_buffer, (offsets, data))]
    )


def text_bytes(array: pa.Array) -> bytes:
    """Every cell of a text array, end to end."""
    offsets, data = _text_buffers(array)
    return data[offsets[0] : offsets[-1]].tobytes()


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def validity(array: pa.Array) -> Array:
    """Whether each row is not null."""
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(np.bool_)


def _text_buffers(array: pa.Array) -> tuple[Array, Array]:
    """The offsets of a text array's cells, with shape (rows + 1,), and the bytes that they point into."""
    _, offsets, data = array.buffers()
    kind = np.int32 if array.type == pa.string() else np.int64
    places = np.frombuffer(offsets, kind, array.offset + len(array) + 1) if len(array) else np.zeros(1, kind)
    return places[-len(array) - 1 :], np.frombuffer(data or b"", np.uint8)


class CellSample:
    """A sample of a text column's distinct cells, split into those `parsed` as one `kind` and `words`.

    `unit` is one such as `kg`, which most cells have and no cell contradicts.
    """

    def __init__(self, coded: Coded, options: ReadOptions) -> None:
        step, missing = 1 + len(coded.texts) // _SAMPLE_SIZE, missing_numbers(options)
        pairs = zip(map(trim, coded.texts[::step]), coded.counts()[::step].tolist(), strict=True)
        sizes = {text: count for text, count in pairs if text not in missing}
        numbers = set(filter(is_number, sizes))
        others = sizes.keys() - numbers
        self.unit = _shared_unit(others, numbers)
        if self.unit:
            numbers, others = set(sizes), set()
        by_kind: dict[Kind, set[str]] = {
            "number": numbers,
            "date": set(filter(is_date, others)),
            "time": set(filter(is_time, others)),
        }
        self.kind = max(by_kind, key=lambda kind: len(by_kind[kind]))
        self.parsed = by_kind[self.kind]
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

    def column_kind(self, allow_strays: bool) -> Kind:
        """The kind to read the column as. Any word makes it a category, unless stray words are allowed."""
        has_real_words = self.words and not (allow_strays and self.has_stray_words)
        return "category" if not self.parsed or self.has_leading_zeros or has_real_words else self.kind

    def caveat(self, marks: Marks) -> Text | None:
        """Why the inferred type may not be what the user meant, as a predicate for the column's name."""
        if not self.words:
            may_be_lists = len(self.parsed) <= FEW_VALUES and marks_shown(self.parsed) == COMMA != marks
            caveat = "is read as numbers with decimal commas (" + option("as_category") + " if not)"
            return caveat if may_be_lists else None
        has_many_words = len(self.words) > max(2 * FEW_VALUES, len(self.parsed))
        units = Counter(map(measure_in, self.words))
        if has_many_words and (usual := units.most_common(1)[0][0]) and 2 * units[usual] > len(self.words):
            cells = {measure_in(text) == usual: text for text in reversed(self.words)}
            if len(cells) > 1:
                pair = all_shown([cells[True], cells[False]])
                return f"does not have the same unit in every cell ({pair}), so it is not read as numbers"
        is_lopsided = self._is_mostly_parsed or self._word_rows <= self._parsed_rows / 20
        if is_lopsided and not (self.has_stray_words or self.has_leading_zeros):
            return f"mixes {self.kind}s with {all_shown(self.words, 3)}, so it is read as categories"
        return None


def _shared_unit(words: set[str], numbers: set[str]) -> str | None:
    unit = shared_measure(words) if len(words) > len(numbers) else None
    if not unit or any(currency_in(text) or measure_in(text) for text in numbers):
        return None
    return unit if all(is_number(without_unit(text, unit)) and not is_date(text) for text in words) else None
