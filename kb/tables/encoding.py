"""Turns a text file into UTF-8."""

from __future__ import annotations

import codecs
import shutil
from collections.abc import Iterator
from pathlib import Path

from kb.grammar.errors import KbError

_CHUNK = 1 << 20
_SAMPLE = 1 << 16
_LIKELY = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "gb18030",
    "cp1251",
    "cp932",
)


def chunks(path: Path) -> Iterator[bytes]:
    """The file in pieces that end where lines do."""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk + file.readline(_CHUNK)


def as_utf8(label: str, path: Path, encoding: str | None, spare: Path, notes: list[str]) -> Path:
    """The file itself if it is UTF-8, else a copy at `spare`."""
    name = encoding or _detect(label, path)
    try:
        if codecs.lookup(name).name in ("utf-8", "utf-8-sig"):
            return path
        with (
            path.open(encoding=name, newline="") as text,
            spare.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
    except LookupError:
        raise KbError(
            f"--encoding: there is no encoding `{name}`; try utf-8, cp1252, gbk or utf-16"
        ) from None
    except UnicodeError:
        raise encoding_error(label, path, name) from None
    if not encoding:
        notes.append(f"{label} is not UTF-8; read it as {name} (--encoding if that is wrong).")
    return spare


def encoding_error(label: str, path: Path, name: str) -> KbError:
    with path.open(encoding=name, errors="replace") as text:
        try:
            line = next((f", line {number}" for number, each in enumerate(text, 1) if "\ufffd" in each), "")
        except UnicodeError:
            line = ""
    return KbError(f"{label}{line}: the text is not {name}; name its encoding with --encoding")


def _detect(label: str, path: Path) -> str:
    sample = _telling_bytes(path)
    if not sample:
        return "utf-8"
    import chardet

    name = chardet.detect(sample, include_encodings=_LIKELY, compat_names=False)["encoding"]
    if name is None:
        raise KbError(
            f"{label} is not a table that kb reads: CSV, TSV, Parquet, xlsx or ARFF (see --encoding)"
        )
    return name


def _telling_bytes(path: Path) -> bytes:
    """The lines that are not plain ASCII, wherever they are, since the others fit any encoding."""
    sample = b""
    for number, chunk in enumerate(chunks(path)):
        if number == 0 and b"\0" in chunk[:1024]:
            return chunk[:_SAMPLE]
        if not chunk.isascii():
            sample += b"".join(line for line in chunk.splitlines(keepends=True) if not line.isascii())
        if len(sample) > _SAMPLE:
            break
    return sample[: sample.find(b"\n", _SAMPLE) + 1 or None]
