"""Opens whatever a user passes as a table. A file's first bytes say what it is, not its name."""

import codecs
import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from kb.files import Location, reason
from kb.grammar.messages import KbError
from kb.tables.cells.spelling import Names
from kb.tables.formats.arff.reader import ArffSource
from kb.tables.formats.delimited import DelimitedSource
from kb.tables.formats.encoding import READ_FORMATS, as_utf8, detection_note, encoding_error
from kb.tables.formats.frames import ParquetSource, open_frame
from kb.tables.formats.joined import JoinedSource, partition_of
from kb.tables.formats.json_rows import JsonSource
from kb.tables.formats.parts import find_parts
from kb.tables.formats.source import Source
from kb.tables.options import Data, ReadOptions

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
    parts, is_named = find_parts(data), isinstance(data, str | os.PathLike)
    if is_named and not parts and data != "-" and partition_of(Path(data)):
        parts = [Path(data)]
    if parts:
        keys = Names(partition_of(parts[0]))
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
        from kb.tables.formats.workbooks.sheets import SheetSource

        return SheetSource(label, path, expected, options)
    text, guess = as_utf8(label, path, options.encoding, scratch / "utf-8", [*expected, *words])
    start = _start(text.path).removeprefix(codecs.BOM_UTF8)
    if _MARKUP.match(start):
        raise KbError("not-a-table", f"{label} holds XML or HTML; kb reads {READ_FORMATS}")
    source: Source
    try:
        if _ARFF.match(start):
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
