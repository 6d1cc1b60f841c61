"""Opens whatever a user passes as a table. A file's first bytes say what it is, not its name."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from kb.files import reason
from kb.grammar.messages import KbError
from kb.tables.formats.delimited import DelimitedSource
from kb.tables.formats.encoding import as_utf8, encoding_error
from kb.tables.formats.frames import ParquetSource, open_frame
from kb.tables.formats.sheets import SheetSource, open_arff
from kb.tables.formats.source import Source
from kb.tables.options import Data, ReadOptions

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*%[^\n]*\n)*\s*@relation\s", re.IGNORECASE)
_MARKUP = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{\s*"|<\?xml|<!doctype|<html)', re.IGNORECASE)


@contextmanager
def open_source(data: Data, options: ReadOptions, expected: Sequence[str] = ()) -> Iterator[Source]:
    """Opens a file or frame. `expected` names columns that it should have, which help to find its header."""
    if not isinstance(data, str | os.PathLike):
        yield open_frame(data)
        return
    label = "standard input" if os.fspath(data) == "-" else os.fspath(data)
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kb-")))
            source = _open_file(label, _plain_file(os.fspath(data), scratch), scratch, expected, options)
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise KbError("cannot-read", f"cannot read {label}: {reason(error)}") from error
        if isinstance(source, ParquetSource):
            stack.callback(source.file.close)
        yield source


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
    label: str, path: Path, scratch: Path, expected: Sequence[str], options: ReadOptions
) -> Source:
    start = _start(path)
    if start.startswith(_PARQUET) and not start[4:5].decode("latin-1").isprintable():
        return ParquetSource(label, path)
    if start.startswith(_WORKBOOKS):
        return SheetSource(label, path, expected, options)
    if _MARKUP.match(start):
        raise KbError(
            "not-a-table", f"{label} holds JSON, XML or HTML; kb reads CSV, TSV, Parquet, xlsx and ARFF"
        )
    text, notes = as_utf8(label, path, options.encoding, scratch / "utf-8")
    try:
        if _ARFF.match(_start(text.path)):
            source = open_arff(label, text.path)
        else:
            source = DelimitedSource(label, text, scratch / "plain", expected, options)
    except UnicodeDecodeError:
        raise encoding_error(label, text.path, "UTF-8") from None
    source.notes[:0] = notes
    return source
