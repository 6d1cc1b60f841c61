"""What `KnowledgeBase.infer` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kb.engine.table import Array
from kb.grammar.messages import Note
from kb.wording import counted

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Inference:
    """One row for each row of the data. `result[name]` is a column as an array.

    `class_columns` names the columns that hold classes, in which None marks a gap even among numbers.
    """

    table: pa.Table
    notes: tuple[Note, ...]
    index: Any = field(default=None, compare=False)
    class_columns: tuple[str, ...] = ("decision",)

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    @property
    def decision(self) -> Array:
        """Each row's class, or None where no rule decides or the row is refused. An amount is NaN there."""
        return self["decision"]

    @property
    def confidence(self) -> Array:
        """Each row's confidence, or NaN where none is stated."""
        return self["confidence"]

    @property
    def rule(self) -> Array:
        return self["rule"]

    def __getitem__(self, name: str) -> Array:
        column = self.table[name].combine_chunks()
        if pa.types.is_dictionary(column.type):
            values = np.array([*column.dictionary.to_pylist(), None], object)
            return np.asarray(values.take(column.indices.cast(pa.int64()).fill_null(-1).to_numpy()))
        if name in self.class_columns and column.null_count:
            return np.array(column.to_pylist(), object)
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dict."""
        return (row for batch in self.table.to_batches(4096) for row in batch.to_pylist())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> pandas.DataFrame:
        """The result as a frame, with the index of the data if that was a pandas frame."""
        frame = pa.table(list(map(_for_pandas, self.table.columns)), self.columns).to_pandas()
        return frame if self.index is None else frame.set_axis(self.index)

    def __repr__(self) -> str:
        return f"<Inference: {counted(len(self), 'row')} of {', '.join(self.columns)}>"


def _for_pandas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas takes no null and no repeat among a column's categories, so such a dictionary is made anew."""
    if pa.types.is_dictionary(column.type) and any(
        len(chunk.dictionary.drop_null().unique()) < len(chunk.dictionary) for chunk in column.chunks
    ):
        return column.cast(column.type.value_type).dictionary_encode()
    return column
