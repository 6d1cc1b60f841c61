"""Writes batches of rows as CSV, TSV, Parquet, JSON, JSON Lines or Excel."""

import gzip
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kb.files import Location, whole_file
from kb.grammar.messages import KbError, Note, option
from kb.tables.cells.numbers import FORMULA_START, is_formula
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.untyped import from_arrow, is_text, text_array, text_bytes, to_arrow, to_numpy
from kb.tables.xlsx_writer import IN_FULL, SheetStream
from kb.wording import counted, safe

FORMATS = ("csv", "tsv", "parquet", "json", "jsonl", "xlsx")
_BY_SUFFIX = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl", ".pq": "parquet", ".tab": "tsv"}
_NOT_WRITTEN = (".xls", ".ods", ".arff", ".feather", ".arrow", ".zip")
_SLICE_ROWS = 1 << 16
"""Rows are formatted this many at a time, which bounds the memory for their text."""
_ARROW_BATCH_ROWS = 1 << 13
"""Arrow's CSV writer was a fifth faster with this batch size than with its default of 1,024."""
_PLAIN_IN_ARROW = (1e-6, 1e10)
"""Arrow writes numbers of these sizes without an exponent."""
_PLAIN_NUMBER = r"^\s*[-+]([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)?\s*$"


class TableWriter:
    """Writes batches of rows to a stream, in one format. Every batch must have the columns of the first."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def _send(self, lines: bytes | memoryview) -> None:
        self._stream.write(safe(str(lines, "utf-8")).encode() if self._stream.isatty() else lines)

    @property
    def notes(self) -> tuple[Note, ...]:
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
    path: Location | None,
    format: str | None = None,
    raw: bool = False,
    inputs: Iterable[object] = (),
    untyped: bool = False,
) -> Iterator[TableWriter]:
    """Opens a writer on a file, or on standard output for None or "-". The file may not be one of `inputs`.

    The format is `format`, else the file's ending, else CSV. `raw` turns off the guard against formulas.
    `untyped` says that text columns come from a file such as a CSV, so a workbook looks for numbers in them.
    """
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
        output: TableWriter
        if format == "parquet":
            output = _ParquetWriter(stream, stack)
        elif format == "xlsx":
            output = _WorkbookWriter(stream, stack, untyped)
        elif format in ("json", "jsonl"):
            output = _JsonWriter(stream, as_list=format == "json")
        else:
            output = _DelimitedWriter(stream, "\t" if format == "tsv" else ",", raw)
        yield output
        output.finish()
        stream.flush()


def format_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that names a file's format, in lower case: `.csv` for `Rows.CSV.gz`."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def _choose_format(name: str, format: str | None) -> str:
    suffix = format_suffix(name)
    if format is None and suffix in _NOT_WRITTEN:
        raise KbError(
            "unknown-format",
            f"kb does not write {suffix} files; end the name in .csv, .tsv, .parquet, .json, .jsonl or .xlsx",
        )
    format = format or _BY_SUFFIX.get(suffix, "csv")
    if format not in FORMATS:
        raise KbError(
            "unknown-format", f"there is no output format `{format}`; choose from {', '.join(FORMATS)}"
        )
    if format == "xlsx" and name.lower().endswith(".gz"):
        raise KbError("unknown-format", "a workbook is compressed already; leave .gz off the name")
    if format in ("parquet", "xlsx") and not name and sys.stdout.isatty():
        raise KbError(
            "binary-to-terminal",
            f"{'Parquet' if format == 'parquet' else 'A workbook'} is not for a terminal; name a file with "
            + option("output"),
        )
    return format


class _ParquetWriter(TableWriter):
    def __init__(self, stream: IO[bytes], stack: ExitStack) -> None:
        super().__init__(stream)
        self._stack = stack
        self._writer: Any = None

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        from pyarrow.parquet import ParquetWriter

        plain = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in columns]
        table = pa.Table.from_arrays(plain, names)
        if self._writer is None:
            self._writer = self._stack.enter_context(ParquetWriter(self._stream, table.schema))
        self._writer.write_table(table.cast(self._writer.schema))


class _WorkbookWriter(TableWriter):
    def __init__(self, stream: IO[bytes], stack: ExitStack, untyped: bool) -> None:
        super().__init__(stream)
        self._sheet = SheetStream(stream, stack, untyped)

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        self._sheet.write(names, columns)

    def finish(self) -> None:
        self._sheet.close()


class _DelimitedWriter(TableWriter):
    """Writes CSV or TSV, with quotes only where a cell needs them."""

    def __init__(self, stream: IO[bytes], delimiter: str, raw: bool) -> None:
        super().__init__(stream)
        self._delimiter, self._raw = delimiter, raw
        self._has_header = False
        self._guarded = 0

    @property
    def notes(self) -> tuple[Note, ...]:
        if not self._guarded:
            return ()
        cells = counted(self._guarded, "cell")
        done = f"Put an apostrophe before {cells} that a spreadsheet would run as a formula"
        return (Note("formulas-guarded", f"{done} (" + option("raw", True) + " turns that off)."),)

    def _write(self, names: list[str], columns: list[pa.Array]) -> None:
        if not self._has_header:
            self._has_header = True
            self._write(names, [text_array([name]) for name in names])
        columns = [self._prepare(column) for column in columns]
        if len(columns) > 1:
            # Arrow's writer quotes all text or none. With none, it refuses any cell that needs quotes.
            with suppress(pa.ArrowInvalid):
                return self._send(self._unquoted_lines(pa.RecordBatch.from_arrays(columns, names)))
        self._send(self._quoted_lines(columns))

    def _unquoted_lines(self, batch: pa.RecordBatch) -> memoryview:
        lines = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            batch_size=_ARROW_BATCH_ROWS,
            delimiter=self._delimiter,
            quoting_style="none",
        )
        pyarrow.csv.write_csv(batch, lines, options)
        return memoryview(lines.getvalue())

    def _quoted_lines(self, columns: list[pa.Array]) -> bytes:
        # A row of one empty cell would be an empty line, which readers skip.
        needs_quotes = f'[{self._delimiter}"\r\n]' + ("|^$" if len(columns) == 1 else "")
        parts = []
        for column in columns:
            text, codes = _distinct_text(column)
            if len(columns) == 1 or not _is_numeric(column):
                text = _quoted(text, needs_quotes)
            cells = text if codes is None else text.take(codes)
            parts += [cells.fill_null(_text('""' if len(columns) == 1 else "")), _text(self._delimiter)]
        return text_bytes(_join([*parts[:-1], _text("\n")]))

    def _prepare(self, column: pa.Array) -> pa.Array:
        """Numbers with null for NaN, or else text with its formulas guarded."""
        if pa.types.is_floating(column.type):
            return _in_full(_null_unless(pc.invert(pc.is_nan(column)), column))
        if _is_numeric(column):
            return column
        text, codes = _distinct_text(column)
        if not self._raw:
            text = self._guard(text, codes)
        return text if codes is None else pa.DictionaryArray.from_arrays(codes, text, safe=False)

    def _guard(self, text: pa.Array, codes: pa.Array | None) -> pa.Array:
        """Puts an apostrophe before each formula. Cheap tests come first, since most columns have none."""
        if not any(map(text_bytes(text).__contains__, b"=+-@")):
            return text
        suspect = pc.match_substring_regex(text, FORMULA_START)
        if not pc.any(suspect).as_py():
            return text
        suspect = pc.and_not(suspect, pc.match_substring_regex(text, _PLAIN_NUMBER))
        formulas = [each for each in text.filter(suspect).unique().to_pylist() if is_formula(each)]
        flagged = pc.is_in(text, value_set=text_array(formulas))
        self._guarded += pc.sum(flagged if codes is None else flagged.take(codes)).as_py() or 0
        return pc.if_else(flagged, _join([_text("'"), text]), text)


def _quoted(text: pa.Array, pattern: str) -> pa.Array:
    """Quotes the cells that match the pattern."""
    matches = pc.match_substring_regex(text, pattern)
    if not pc.any(matches).as_py():
        return text
    return pc.if_else(matches, _join([_text('"'), pc.replace_substring(text, '"', '""'), _text('"')]), text)


class _JsonWriter(TableWriter):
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
        return _in_full(_null_unless(pc.is_finite(column), column)).cast(pa.string())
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


def _in_full(numbers: pa.Array) -> pa.Array:
    """The numbers as they are or, if Arrow would give some an exponent, as text without."""
    sizes = np.abs(to_numpy(numbers, np.nan, np.float64))
    is_awkward = (sizes >= _PLAIN_IN_ARROW[1]) | (sizes < _PLAIN_IN_ARROW[0])
    is_awkward &= (sizes > IN_FULL[0]) & (sizes < IN_FULL[1])
    if not is_awkward.any():
        return numbers
    text, mask = numbers.cast(pa.string()), to_arrow(is_awkward)
    spelled = [f"{Decimal(each):f}" for each in text.filter(mask).to_pylist()]
    return pc.replace_with_mask(text, mask, text_array(spelled))


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _is_numeric(column: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(column.type) for test in tests)


def _distinct_text(column: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """A column's cells as text and None, or for a dictionary column its distinct texts and their indices."""
    values, codes = (
        (column.dictionary, column.indices) if pa.types.is_dictionary(column.type) else (column, None)
    )
    if is_text(values) or pa.types.is_date(values.type) or _is_numeric(values):
        return values.cast(pa.string()), codes
    texts = text_array([cell_text(value) for value in values.to_pylist()])
    return _null_unless(values.is_valid(), texts), codes


def _null_unless(is_kept: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(is_kept, column, pa.nulls(1, column.type)[0])


def _text(text: str) -> pa.Scalar:
    return text_array([text])[0]


def _join(parts: list[Any]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))
