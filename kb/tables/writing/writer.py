"""Writes batches of rows as CSV, TSV, Parquet, JSON or JSON Lines."""

from __future__ import annotations

import gzip
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.untyped import from_arrow, is_text, text_array, text_bytes, to_numpy
from kb.tables.digits import spell_numbers
from kb.tables.writing.formulas import FORMULA_START, is_formula
from kb.tables.writing.lines import join_lines
from kb.wording import counted, safe

FORMATS = ("csv", "tsv", "parquet", "json", "jsonl")
_BY_SUFFIX = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl", ".pq": "parquet", ".tab": "tsv"}
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".arff", ".feather", ".arrow", ".zip")
_SLICE_ROWS = 1 << 16
_PLAIN_NUMBER = r"^\s*[-+]([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)?\s*$"


class Output:
    """Every batch has the columns of the first."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def _send(self, lines: bytes | memoryview) -> None:
        self._stream.write(safe(str(lines, "utf-8")).encode() if self._stream.isatty() else lines)

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def write(self, batch: pa.RecordBatch | pa.Table) -> None:
        for start in range(0, max(batch.num_rows, 1), _SLICE_ROWS):
            part = batch.slice(start, _SLICE_ROWS)
            self._write(part.column_names, [from_arrow(column) for column in part.columns])

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Called once, after the last batch."""


@contextmanager
def open_output(
    path: str | os.PathLike[str] | None,
    format: str | None = None,
    raw: bool = False,
    inputs: Iterable[object] = (),
) -> Iterator[Output]:
    """None or "-" is standard output. The format is `format`, else the file's ending, else CSV."""
    name = "" if path is None or path == "-" else os.fspath(path)
    format = _choose_format(name, format)
    with ExitStack() as stack:
        stream: Any
        if name:
            stream = stack.enter_context(stack.enter_context(whole_file(name, inputs)).open("wb"))
            if name.lower().endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        else:
            sys.stdout.flush()
            stream = sys.stdout.buffer
        output: Output
        if format == "parquet":
            output = _Parquet(stream, stack)
        elif format in ("json", "jsonl"):
            output = _Json(stream, as_list=format == "json")
        else:
            output = _Delimited(stream, "\t" if format == "tsv" else ",", raw)
        yield output
        output.finish()
        stream.flush()


def _choose_format(name: str, format: str | None) -> str:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if format is None and suffix in _NOT_WRITTEN:
        raise KbError(
            "TODO", f"kb does not write {suffix} files; end the name in .csv, .tsv, .parquet, .json or .jsonl"
        )
    format = format or _BY_SUFFIX.get(suffix, "csv")
    if format not in FORMATS:
        raise KbError("TODO", f"there is no output format `{format}`; choose from {', '.join(FORMATS)}")
    if format == "parquet" and not name and sys.stdout.isatty():
        raise KbError("TODO", "Parquet is not for a terminal; name a file with -o")
    return format


class _Parquet(Output):
    def __init__(self, stream: IO[bytes], stack: ExitStack) -> None:
        super().__init__(stream)
        self._stack = stack
        self._writer: Any = None

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        import pyarrow.parquet

        plain = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in columns]
        table = pa.Table.from_arrays(plain, names)
        if self._writer is None:
            self._writer = self._stack.enter_context(
                pyarrow.parquet.ParquetWriter(self._stream, table.schema)
            )
        self._writer.write_table(table.cast(self._writer.schema))


class _Delimited(Output):
    """Arrow's own writer would quote every text cell, so lines are joined here."""

    def __init__(self, stream: IO[bytes], delimiter: str, raw: bool) -> None:
        super().__init__(stream)
        self._delimiter, self._raw = delimiter, raw
        self._has_header = False
        self._defused = 0

    @property
    def notes(self) -> tuple[str, ...]:
        if not self._defused:
            return ()
        cells = counted(self._defused, "cell")
        return (
            f"Put an apostrophe before {cells} that a spreadsheet would run as a formula "
            "(--raw turns that off).",
        )

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        if not self._has_header:
            self._has_header = True
            self._write(names, [text_array([name]) for name in names])
        # A row of one empty cell would be an empty line, which readers skip.
        empty = '""' if len(columns) == 1 else ""
        self._send(join_lines([self._spell(column, empty) for column in columns], self._delimiter, empty))

    def _spell(self, column: pa.Array, empty: str) -> tuple[pa.Array, pa.Array | None]:
        text, codes = _distinct_text(column)
        if not _is_numeric(column):
            text = self._made_safe(text, codes)
        return pc.replace_substring_regex(text, "^$", empty) if empty else text, codes

    def _made_safe(self, text: pa.Array, codes: pa.Array | None) -> pa.Array:
        content, marks = text_bytes(text), f'{self._delimiter}"\r\n'
        if not self._raw and any(sign in content for sign in b"=+-@"):
            text = self._defuse(text, codes)
        if not any(mark in content for mark in marks.encode()):
            return text
        quoted = _join([_text('"'), pc.replace_substring(text, '"', '""'), _text('"')])
        return pc.if_else(pc.match_substring_regex(text, f"[{marks}]"), quoted, text)

    def _defuse(self, text: pa.Array, codes: pa.Array | None) -> pa.Array:
        suspect = pc.match_substring_regex(text, FORMULA_START)
        if not pc.any(suspect).as_py():
            return text
        suspect = pc.and_not(suspect, pc.match_substring_regex(text, _PLAIN_NUMBER))
        formulas = [each for each in text.filter(suspect).unique().to_pylist() if is_formula(each)]
        flagged = pc.is_in(text, value_set=text_array(formulas))
        self._defused += pc.sum(flagged if codes is None else flagged.take(codes)).as_py() or 0
        return pc.if_else(flagged, _join([_text("'"), text]), text)


class _Json(Output):
    def __init__(self, stream: IO[bytes], as_list: bool) -> None:
        super().__init__(stream)
        self._as_list = as_list
        self._has_rows = False

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        parts: list[Any] = []
        for name, column in zip(names, columns, strict=True):
            opening = ", " if parts else ",\n{" if self._as_list else "{"
            parts += [_text(f"{opening}{_dump(name)}: "), pc.fill_null(_json_values(column), _text("null"))]
        lines = text_bytes(_join([*parts, _text("}" if self._as_list else "}\n")]))
        if lines:
            self._send(b"[" + lines[1:] if self._as_list and not self._has_rows else lines)
            self._has_rows = True

    def finish(self) -> None:
        if self._as_list:
            self._stream.write(b"\n]\n" if self._has_rows else b"[]\n")


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(1, column.type)[0])
    if _is_numeric(column):
        return column.cast(pa.string())
    if pa.types.is_nested(column.type):
        return text_array([_dump(value) for value in column.to_pylist()])
    text, codes = _distinct_text(column)
    if pc.any(pc.match_substring_regex(text, r'["\\\x00-\x1f]')).as_py():
        quoted = text_array([_dump(value) for value in text.to_pylist()])
    else:
        quoted = _join([_text('"'), text, _text('"')])
    return quoted if codes is None else quoted.take(codes)


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _is_numeric(column: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(column.type) for test in tests)


def _distinct_text(column: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """A column as text; if it is coded, its dictionary and its codes."""
    if column.type in (pa.float64(), pa.int64()):
        spelled = spell_numbers(to_numpy(column, np.nan, np.float64))
        if spelled is not None:
            return spelled, None
    values, codes = (
        (column.dictionary, column.indices) if pa.types.is_dictionary(column.type) else (column, None)
    )
    if is_text(values) or pa.types.is_date(values.type) or _is_numeric(values):
        return values.cast(pa.string()), codes
    texts = text_array([cell_text(value) for value in values.to_pylist()])
    return pc.if_else(values.is_valid(), texts, pa.nulls(1, pa.string())[0]), codes


def _text(text: str) -> pa.Scalar:
    return text_array([text])[0]


def _join(parts: list[Any]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))
