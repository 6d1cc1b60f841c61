"""Tables that have types of their own: frames, dicts of arrays, Arrow and Parquet."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import time
from itertools import chain, compress, filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kb.engine.threads import thread_count
from kb.grammar.messages import KbError
from kb.grammar.model import Kind, RuleSet
from kb.tables.cells.spelling import category_text, cell_text
from kb.tables.cells.untyped import Cells, Coded, from_arrow, text_array
from kb.tables.formats.source import Block, Source, number_masks
from kb.wording import counted, shown

_LABEL = "the table"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_DEEPEST_NESTING = 32
_PARQUET_ROWS, _PARQUET_CELLS = 1 << 17, 1 << 22
"""The most rows and cells in a block. Larger blocks cost memory, and smaller ones time."""


class FrameSource(Source):
    """A table in memory. `column` fetches a column by its key, and only when it is asked for."""

    def __init__(self, label: str, keys: Sequence[Any], column: Callable[[Any], Any], row_count: int) -> None:
        super().__init__(label, [str(key) for key in keys])
        self._keys, self._column = dict(zip(self.names, keys, strict=True)), column
        self._row_count = row_count

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        yield _block({name: self._column(self._keys[name]) for name in names}, self._row_count)


class _UserFrame(FrameSource):
    has_typed_strings = True


class ParquetSource(Source):
    has_typed_strings = True

    def __init__(self, label: str, path: Path) -> None:
        import pyarrow.parquet

        # Spark's timestamps would by default be nanoseconds, which wrap around after the year 2262.
        self.file = pyarrow.parquet.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us"
        )
        names = _flat(self.file.schema_arrow.empty_table()).column_names
        super().__init__(label, [name for name in names if not _PANDAS_INDEX.fullmatch(name)])

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        size = max(1024, min(_PARQUET_ROWS, _PARQUET_CELLS // max(len(names), 1)))
        batches = self.file.iter_batches(size, columns=names, use_threads=thread_count() > 1)
        try:
            for batch in batches if self.file.metadata.num_rows else [self.file.schema_arrow.empty_table()]:
                table = _flat(batch)
                yield _block({name: table.column(name) for name in names}, batch.num_rows)
        except (pa.ArrowException, OSError) as error:
            raise KbError("cannot-read", f"cannot read {self.label}: {error}") from error


def _flat(table: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    """The table with a column such as `loan.rate` for each field of a struct."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = pa.table(table).flatten()
    return table


def with_column_names(data: Any, rules: RuleSet) -> Any:
    """An array's columns count from `x1`. They count from `x0` if the rules declare that name."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and "x0" in rules.attribute_by_name:
        return {f"x{place}": column for place, column in enumerate(data.T)}
    return data


def open_frame(data: Any) -> Source:
    if isinstance(data, Mapping):
        columns = _with_fields(data)
        return _UserFrame(_LABEL, list(columns), columns.__getitem__, _common_length(columns))
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = _flat(data)
        return _UserFrame(_LABEL, table.column_names, table.column, table.num_rows)
    if type(data).__name__ == "LazyFrame":
        raise KbError("not-a-table", "a lazy frame has no rows yet; pass `frame.collect()`")
    if hasattr(data, "iloc") and data.ndim == 2 or hasattr(data, "get_column"):
        source = _UserFrame(_LABEL, list(data.columns), data.__getitem__, len(data))
        types = zip(data.columns, data.dtypes, strict=True)
        if any(_fields(data[key]) for key, dtype in types if _may_be_nested(dtype)):
            return open_frame({key: data[key] for key in data.columns})
        return source
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return open_frame({f"x{place}": column for place, column in enumerate(data.T, 1)})
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return open_frame({key: [row.get(key) for row in data] for key in keys})
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", "..")) == 2:
        return open_frame(pa.RecordBatchReader.from_stream(data).read_all())
    raise KbError(
        "not-a-table",
        f"cannot read a table from a `{type(data).__name__}`; "
        "pass a path, a pandas or polars frame, an Arrow table or a dict of arrays",
    )


def _with_fields(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """The columns, with one such as `loan.rate` for each field of a column of dicts or structs."""
    flat, waiting = {}, list(columns.items())[::-1]
    while waiting:
        key, column = waiting.pop()
        if fields := _fields(column):
            if str(key).count(".") > _DEEPEST_NESTING:
                raise KbError("not-a-table", f"column {shown(str(key))} is nested too deeply")
            waiting += [(f"{key}.{name}", field) for name, field in fields.items()][::-1]
        elif key in flat:
            raise KbError("duplicate-column", f"{_LABEL} gives {shown(str(key))} twice; rename one")
        else:
            flat[key] = column
    return flat


def _may_be_nested(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O"
    return str(dtype).lower().startswith(("struct", "object"))


def _fields(column: Any) -> Mapping[Any, Any]:
    """A column for each field, or none if the column is not one of dicts or structs."""
    if isinstance(column, Mapping):
        return column
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if not pa.types.is_struct(column.type):
            return {}
        return dict(zip((each.name for each in column.type), column.flatten(), strict=True))
    if not (isinstance(column, list | tuple) or _may_be_nested(getattr(column, "dtype", ""))):
        return {}
    if not isinstance(next(filterfalse(_is_blank, column), None), Mapping):
        return {}
    rows: list[Any] = [{} if _is_blank(each) else each for each in column]
    if not all(isinstance(row, Mapping) for row in rows):
        return {}
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(chain.from_iterable(rows))}


def _is_blank(value: object) -> bool:
    return not isinstance(value, Mapping) and not cell_text(value)


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths = {}
    for key, column in columns.items():
        is_sequence = hasattr(column, "__len__") and not isinstance(column, str | bytes)
        if not is_sequence or getattr(column, "ndim", 1) != 1:
            raise KbError(
                "not-a-table",
                f"column {shown(str(key))} must be a list or a flat array, with one value a row",
            )
        lengths[len(column)] = str(key)
    if len(lengths) > 1:
        sizes = ", ".join(f"{shown(name)} has {counted(length, 'row')}" for length, name in lengths.items())
        raise KbError("unequal-columns", f"the columns differ in length: {sizes}")
    return next(iter(lengths), 0)


def _block(columns: Mapping[str, Any], row_count: int) -> Block:
    cells = {name: _cells(column) for name, column in columns.items()}
    mixed = {name: values for name, values in cells.items() if isinstance(values, list)}
    cells |= {name: text_array([cell_text(value) for value in values]) for name, values in mixed.items()}
    return Block(cells, row_count, number_masks(mixed))


def _cells(column: Any) -> "Cells | list[Any]":
    """The column, or a list of its values if they have no one type."""
    if hasattr(column, "iloc"):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    elif hasattr(column, "to_arrow") and str(getattr(column, "dtype", "")) == "Object":
        column = column.to_list()  # Polars would give Arrow the objects' addresses.
    if hasattr(column, "categories"):
        values = column.categories.tolist()
        from_strings = any(isinstance(value, str) for value in values)
        return Coded([category_text(value) for value in values], column.codes, column.ordered, from_strings)
    if type(column) is np.ndarray and column.dtype.kind in "fiu":
        kept_as_it_is = column.dtype.isnative and (column.dtype.kind != "f" or column.itemsize in (4, 8))
        return column if kept_as_it_is else column.astype(np.float64)
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = column.to_arrow() if hasattr(column, "to_arrow") else column
        if not isinstance(array, pa.Array | pa.ChunkedArray):
            array = _to_arrow(array)
        if not (pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)):
            return from_arrow(array)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _to_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    """Refuses dates of mixed types or zones, to which Arrow would give the type and zone of the first.

    It also refuses times of day with a zone, which Arrow would drop.
    """
    array = pa.array(values, from_pandas=True)
    if pa.types.is_temporal(array.type) and getattr(values, "dtype", "object") == "object":
        present = compress(values, array.is_valid().to_pylist())
        kinds = {(type(value), str(getattr(value, "tzinfo", None))) for value in present}
        if len(kinds) > 1 or any(kind is time and zone != "None" for kind, zone in kinds):
            raise TypeError("the values are of several types or zones")
    return array
