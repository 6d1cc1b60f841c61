"""Opens whatever a user passes as a table: a frame, a file, or several files as one.

A file's first bytes say what it is, not its name.
"""

import codecs
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from kb.files import Location, reason
from kb.grammar.messages import KbError, Text
from kb.grammar.model import Kind
from kb.tables.cells.spelling import Names
from kb.tables.cells.untyped import Cells, empty_as_null, encode, from_arrow, is_textual, text_array, to_arrow
from kb.tables.formats.delimited import DelimitedSource
from kb.tables.formats.encoding import READ_FORMATS, as_utf8, detection_note, encoding_error
from kb.tables.formats.frames import ParquetSource, open_frame
from kb.tables.formats.held import HeldTable
from kb.tables.formats.json_rows import JsonSource
from kb.tables.formats.source import Block, Source, joined_number_masks
from kb.tables.options import Data, ReadOptions
from kb.wording import all_shown

_NO_PART = re.compile(
    r"_SUCCESS|~\$.*|\.~lock\..*|.*(?:~|\.lock|\.lck|\.l(?:acc)?db|:Zone\.Identifier)"
    r"|desktop\.ini|(?:eh)?thumbs\.db|\.DS_Store|Icon\r|\$RECYCLE\.BIN|System Volume Information",
    re.IGNORECASE,
)
"""What Spark, office programs, editors and file managers leave beside a user's files."""

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF = re.compile(rb"(?:\s*%[^\r\n]*+)*+\s*@relation\b", re.IGNORECASE)
_JSON = re.compile(rb'\s*(?:(?P<list>\[)\s*(?:[{[]|\]\s*$)|\{\s*["}])')
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html)", re.IGNORECASE)


@contextmanager
def open_source(
    data: Data, options: ReadOptions, expected: Sequence[str] = (), words: Sequence[str] = ()
) -> Iterator[Source]:
    """Opens a file, a frame, or the files of a folder, pattern or list.

    `expected` names columns that the table should have, which help to find its header. They and the
    `words` that its cells may hold help to find its encoding.
    """
    if isinstance(data, HeldTable):
        yield data.open()
        return
    parts, is_named = find_parts(data), isinstance(data, str | os.PathLike)
    if is_named and not parts and data != "-" and _partition_of(Path(data)):
        parts = [Path(data)]
    if parts:
        keys = Names(_partition_of(parts[0]))
        inside = [name for name in expected if keys.find(name) is None]
        opener = partial(_open_path, options=options, expected=inside, words=words)
        with opener(parts[0]) as first:
            yield JoinedSource(os.fspath(data) if is_named else "the files", parts, first, opener)
    elif is_named:
        with _open_path(data, options, expected, words) as source:
            yield source
    else:
        yield open_frame(data)


@contextmanager
def _open_path(
    data: Location, options: ReadOptions, expected: Sequence[str], words: Sequence[str]
) -> Iterator[Source]:
    label = "standard input" if os.fspath(data) == "-" else os.fspath(data)
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kb-")))
            source = _open_file(
                label, _plain_file(os.fspath(data), scratch), scratch, expected, words, options
            )
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise KbError("cannot-read", f"cannot read {label}: {reason(error)}") from error
        if isinstance(source, ParquetSource):
            stack.callback(source.file.close)
        yield source


def _is_pipe(data: Data) -> bool:
    return isinstance(data, str | os.PathLike) and (data == "-" or Path(data).is_fifo())


@contextmanager
def readable_again(data: Data) -> Iterator[Data]:
    """The data as it is or, for a pipe, a temporary copy."""
    if not _is_pipe(data):
        yield data
        return
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kb-")))
        pipe = sys.stdin.buffer if data == "-" else stack.enter_context(Path(data).open("rb"))
        yield _spool(pipe, folder / "piped input")


def _plain_file(name: str, scratch: Path) -> Path:
    """A file that can be read more than once and is not compressed."""
    path = Path(name).expanduser()
    if name == "-":
        path = _spool(sys.stdin.buffer, scratch / "piped")
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _spool(pipe, scratch / "piped")
    if _start(path).startswith(_GZIP):
        with gzip.open(path) as packed:
            path = _spool(packed, scratch / "unpacked")
    return path


def _spool(stream: IO[bytes] | gzip.GzipFile, path: Path) -> Path:
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16)


def _open_file(
    label: str, path: Path, scratch: Path, expected: Sequence[str], words: Sequence[str], options: ReadOptions
) -> Source:
    start = _start(path)
    if start.startswith(_PARQUET) and not start[4:5].decode("latin-1").isprintable():
        return ParquetSource(label, path)
    if start.startswith(_WORKBOOKS):
        from kb.tables.formats.sheets import SheetSource

        return SheetSource(label, path, expected, options)
    text, guess = as_utf8(label, path, options.encoding, scratch / "utf-8", [*expected, *words])
    start = _start(text.path).removeprefix(codecs.BOM_UTF8)
    if _MARKUP.match(start):
        raise KbError("not-a-table", f"{label} holds XML or HTML; kb reads {READ_FORMATS}")
    source: Source
    try:
        if _ARFF.match(start):
            from kb.tables.formats.arff import ArffSource

            source = ArffSource(label, text.path)
        elif opening := _JSON.match(start):
            source = JsonSource(label, text.path, bool(opening["list"]), expected)
        else:
            source = DelimitedSource(label, text, scratch / "plain", expected, options)
    except UnicodeDecodeError:
        raise encoding_error(label, text.path, "UTF-8") from None
    if guess:
        source.notes.insert(0, detection_note(Path(label).name, text.path, guess))
        source.guessed_encoding = None if guess.startswith("utf") else guess
    return source


def find_parts(data: Data) -> list[Path]:
    """The files that make up the data, each once. The list is empty for a frame or a single plain path."""
    if isinstance(data, str | os.PathLike):
        return _expand(data)
    if isinstance(data, list | tuple) and all(isinstance(each, str | os.PathLike) for each in data):
        # A shell may have made the list from a pattern.
        names = [each for each in data if not _NO_PART.fullmatch(Path(each).name)] or data
        return list(dict.fromkeys(path for each in names for path in _expand(each) or [Path(each)]))
    return []


def _expand(name: str | os.PathLike[str]) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_dir():
        found = _files_under(path)
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        matches = map(Path, glob.iglob(str(path), recursive=True))
        found = _files_among(matches)
    else:
        return []
    if not found:
        raise KbError("no-files", f"{name} {'holds' if path.is_dir() else 'matches'} no files")
    return sorted(set(found), key=_reading_order)


def _files_under(folder: Path) -> list[Path]:
    """The files at any depth, but for names that start with `_` or a dot, such as Spark's own records."""
    return _files_among(each for each in folder.iterdir() if not each.name.startswith((".", "_")))


def _files_among(paths: Iterable[Path]) -> list[Path]:
    entries = [each for each in paths if not _NO_PART.fullmatch(each.name)]
    return [path for each in entries for path in (_files_under(each) if each.is_dir() else [each])]


def _reading_order(path: Path) -> tuple[str, Path]:
    """A sort key that puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path


def _partition_of(path: Path) -> dict[str, str]:
    """The values in the names of the folders just above a file, as Spark, Hive and pandas write them."""
    values: dict[str, str] = {}
    for folder in Path(os.path.abspath(path)).parents:
        key, equals, value = folder.name.partition("=")
        if not (key and equals):
            break
        values = {unquote(key): "" if value == _NO_VALUE else unquote(value)} | values
    return values


class JoinedSource(Source):
    """The rows of each part in turn. `first` is the first part, and `opener` opens each other when needed.

    A partition's columns come first, so that the last column of the files is still the default target.
    """

    def __init__(
        self,
        label: str,
        parts: Sequence[Path],
        first: Source,
        opener: Callable[[Path], AbstractContextManager[Source]],
    ) -> None:
        super().__init__(label, _names(parts[0], first), first.marks)
        self._parts, self._first, self._opener = parts, first, opener
        self._starts, self._guesses = [0], {parts[0]: first.guessed_encoding}
        self.weights, self.has_typed_strings = first.weights, first.has_typed_strings

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        self._starts, weights = [0], []
        root = os.path.commonpath([path.absolute().parent for path in self._parts])
        for path, part in self._opened():
            self._guesses[path] = part.guessed_encoding
            self.guessed_encoding = self.guessed_encoding or part.guessed_encoding
            own, values, row_count = [name for name in names if name in part.names], _partition_of(path), 0
            for block in part.blocks(own, {name: kinds[name] for name in own if name in kinds}):
                cells = {
                    name: block.cells[name]
                    if name in block.cells
                    else _repeated(values[name], block.row_count)
                    for name in names
                }
                row_count += block.row_count
                yield Block(cells, block.row_count, block.are_numbers)
            self._starts.append(self._starts[-1] + row_count)
            # Notes outlive the run in a pickle, so they name no folder above the table.
            self.notes += [note.about(os.path.relpath(path, root)) for note in part.notes]
            weights.append((part.weights, row_count))
        if any(each is not None for each, _ in weights):
            self.weights = np.concatenate([np.ones(size) if each is None else each for each, size in weights])

    def whole(self, names: Sequence[str]) -> Block:
        blocks = list(self.blocks(names, {}))
        cells = {}
        for name in names:
            chunks = [to_arrow(each.cells.pop(name)) for each in blocks]
            cells[name] = _joined(chunks)
            for block, chunk in zip(blocks, chunks, strict=True):
                if is_textual(cells[name]) and pa.types.is_floating(chunk.type):
                    block.are_numbers[name] = np.ones(len(chunk), np.bool_)
        return Block(cells, self._starts[-1], joined_number_masks(blocks))

    def kept(self, cells: Cells) -> pa.Array:
        return self._first.kept(cells)

    def place(self, row: int) -> str:
        at = bisect_right(self._starts, row) - 1
        if at == 0:
            return self._first.place(row)
        with self._opener(self._parts[at]) as part:
            return part.place(row - self._starts[at])

    def encoding_guessed_at(self, row: int) -> str | None:
        return self._guesses[self._parts[bisect_right(self._starts, row) - 1]]

    def header_advice(self) -> Text:
        return self._first.header_advice()

    def _opened(self) -> Iterator[tuple[Path, Source]]:
        yield self._parts[0], self._first
        for path in self._parts[1:]:
            with self._opener(path) as part:
                if unshared := set(_names(path, part)) ^ set(self.names):
                    fault = f"only one of them has {all_shown(sorted(unshared))}"
                elif (part.marks.comma and self.marks.point) or (part.marks.point and self.marks.comma):
                    fault = "one has decimal points, and the other decimal commas"
                else:
                    yield path, part
                    continue
            raise KbError("parts-differ", f"{self._parts[0]} and {path} are not one table: {fault}")


def _names(path: Path, part: Source) -> list[str]:
    return [*(key for key in _partition_of(path) if key not in part.names), *part.names]


def _repeated(text: str, count: int) -> pa.Array:
    return pa.repeat(empty_as_null(text_array([text]))[0], count)


def _joined(chunks: Sequence[pa.Array]) -> pa.Array:
    """One column from those of the parts, in a type that holds them all, or else as text."""
    filled = [each if each.null_count < len(each) else pa.nulls(len(each)) for each in chunks]
    try:
        tables = [pa.Table.from_arrays([each], ["cells"]) for each in filled]
        return from_arrow(pa.concat_tables(tables, promote_options="permissive").column(0))
    except pa.ArrowException:
        return from_arrow(pa.chunked_array([to_arrow(encode(each)).dictionary_decode() for each in chunks]))
