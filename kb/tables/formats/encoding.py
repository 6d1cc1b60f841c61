"""Turns a text file into UTF-8."""

from __future__ import annotations

import codecs
import shutil
from pathlib import Path

from kb.grammar.messages import KbError
from kb.tables.formats.survey import Survey, chunks, survey_file

_SAMPLE = 1 << 16
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LIKELY = (*_UNICODE, "cp1252", "gb18030", "cp1251", "cp932")


def as_utf8(label: str, path: Path, encoding: str | None, spare: Path, notes: list[str]) -> Survey:
    """The survey of the file itself if it is UTF-8, else of a copy at `spare`."""
    survey = survey_file(path)
    name = encoding or _detect(label, survey)
    try:
        if codecs.lookup(name).name in ("utf-8", "utf-8-sig"):
            return survey
        with (
            path.open(encoding=name, newline="") as text,
            spare.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
    except LookupError:
        raise KbError(
            "TODO", f"--encoding: there is no encoding `{name}`; try utf-8, cp1252, gbk or utf-16"
        ) from None
    except UnicodeError:
        raise encoding_error(label, path, name) from None
    if not encoding:
        notes.append(f"{label} is not UTF-8; read it as {name} (--encoding if that is wrong).")
    return survey_file(spare)


def encoding_error(label: str, path: Path, name: str) -> KbError:
    with path.open(encoding=name, errors="replace") as text:
        try:
            line = next((f", line {number}" for number, each in enumerate(text, 1) if "\ufffd" in each), "")
        except UnicodeError:
            line = ""
    return KbError("TODO", f"{label}{line}: the text is not {name}; name its encoding with --encoding")


def _detect(label: str, survey: Survey) -> str:
    sample = _telling_bytes(survey)
    if not sample:
        return "utf-8"
    import chardet

    name = chardet.detect(sample, include_encodings=_LIKELY, compat_names=False)["encoding"]
    if name is None:
        raise KbError(
            "TODO", f"{label} is not a table that kb reads: CSV, TSV, Parquet, xlsx or ARFF (see --encoding)"
        )
    return name


def _telling_bytes(survey: Survey) -> bytes:
    """The lines that are not plain ASCII, wherever they are, since the others fit any encoding."""
    with survey.path.open("rb") as file:
        start = file.read(_SAMPLE)
    if b"\0" in start[:256]:
        return start  # UTF-16 has no plain lines.
    sample = b""
    for chunk in () if survey.is_ascii else map(bytes, chunks(survey.path)):
        if not chunk.isascii():
            sample += b"".join(line for line in chunk.splitlines(keepends=True) if not line.isascii())
        if len(sample) > _SAMPLE:
            break
    return sample[: sample.find(b"\n", _SAMPLE) + 1 or None]
