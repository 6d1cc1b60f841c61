"""A column's cells before they have a type, and conversions between numpy and Arrow.

The conversions use raw buffers because `pyarrow.array`, `pyarrow.scalar` and `to_numpy` all import pandas.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from kb.engine.table import MISSING, Array
from kb.tables.cells.spelling import NumberText, category_text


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


Cells: TypeAlias = "Array | Coded | pa.Array"
"""One column as its source gives it: numpy numbers with NaN for missing, categories, or any Arrow array."""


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
