"""Turns a text file into UTF-8, and surveys it for what Arrow does not report: lines, blank rows, quotes."""

import codecs
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kb.grammar.messages import KbError, Note, option
from kb.wording import shown

_CHUNK, _LONGEST_LINE = 1 << 18, 1 << 24
"""The file is read in chunks that fit the processor's cache, each extended to the end of its last line."""
_PADDING = b',;|\t "\x1a\r'
_BLANK_LINE = re.compile(b"\n([" + re.escape(_PADDING) + b"]*)(?=\n)")
_LINE_END = ord("\n")
_IS_BLANK = np.isin(np.arange(256), [*_PADDING, _LINE_END])

READ_FORMATS = "CSV, TSV, Parquet, xlsx, JSON and ARFF"

_COMMON = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030", "cp932", "cp1251"),
    *("cp1250", "cp1254", "cp1253", "cp1255", "cp1256", "cp1257", "cp949", "cp950", "cp874"),
    *("mac_roman", "iso8859_2", "cp850", "koi8_r", "euc_jp", "cp1258"),
]
"""Unicode, the code pages of Windows, and then those of older systems, the likeliest first."""
_CHAOS_PER_RANK = 0.01
"""A later encoding must read this much more cleanly for each rank, since a few words fit many."""
_STRAY_ACCENT = re.compile(r"[\u0300-\u036f](?<!\w.)")
"""An accent without a letter, which the detector does not count against the Vietnamese code page."""
_MOST_CHAOS = 0.5
"""The detector's own limit, 0.2, suits prose. It refuses tables of digits with a few short Russian words."""
_MOST_WORDS = 20
"""Each word takes a pass over the file for each candidate."""


@dataclass
class Survey:
    """Facts about a text file. A padded line holds only delimiters, quotes and spaces."""

    path: Path
    lines: int = 0
    longest_chunk: int = 0
    empty_lines: int = 0
    has_padded_lines: bool = False
    has_quotes: bool = False
    is_utf8: bool = True


def as_utf8(
    label: str, path: Path, encoding: str | None, spare: Path, words: Sequence[str]
) -> tuple[Survey, str | None]:
    """Surveys the file if it is UTF-8, else a UTF-8 copy at `spare`. Also gives any encoding it detected."""
    survey = survey_file(path)
    with path.open("rb") as file:
        # UTF-16 without a byte order mark can be valid UTF-8, but it has zero bytes.
        is_utf8 = survey.is_utf8 and b"\0" not in file.read(256)
    name = encoding or ("utf-8" if is_utf8 else _detect(label, path, words))
    try:
        if codecs.lookup(name).name in ("utf-8", "utf-8-sig"):
            return survey, None
        with (
            path.open(encoding=name, newline="") as text,
            spare.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
    except LookupError:
        raise KbError(
            "bad-option",
            option("encoding") + f": there is no encoding `{name}`; try utf-8, cp1252, gbk or utf-16",
        ) from None
    except UnicodeError:
        raise encoding_error(label, path, name) from None
    return survey_file(spare), None if encoding else name


def survey_file(path: Path) -> Survey:
    survey = Survey(path)
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK) + file.readline(_LONGEST_LINE):
            while b"\x80" <= file.peek(1)[:1] < b"\xc0" and len(chunk) < _CHUNK + _LONGEST_LINE + 3:
                chunk += file.read(1)  # A very long line is not cut inside a character.
            _add_chunk(survey, chunk if chunk.endswith(b"\n") else chunk + b"\n")
    return survey


def _add_chunk(survey: Survey, chunk: bytes) -> None:
    data = np.frombuffer(chunk, np.uint8)
    starts = np.append(0, np.flatnonzero(data == _LINE_END)[:-1] + 1)
    survey.lines += len(starts)
    survey.longest_chunk = max(survey.longest_chunk, len(chunk))
    survey.has_quotes |= b'"' in chunk
    if data.max() > 127:
        try:
            chunk.decode()
        except UnicodeDecodeError:
            survey.is_utf8 = False
    # The search is slow, so it runs only if some line starts as a blank one does.
    first, second = data[starts], data.take(starts + 1, mode="clip")
    if ((first == _LINE_END) | _IS_BLANK[first] & _IS_BLANK[second]).any():
        blanks = _BLANK_LINE.findall(b"\n" + chunk)
        empty = blanks.count(b"") + blanks.count(b"\r")
        survey.empty_lines += empty
        survey.has_padded_lines |= empty < len(blanks)


def encoding_error(label: str, path: Path, name: str) -> KbError:
    with path.open(encoding=name, errors="replace") as text:
        try:
            line = next((f", line {number}" for number, each in enumerate(text, 1) if "\ufffd" in each), "")
        except UnicodeError:
            line = ""
    return KbError(
        "wrong-encoding",
        f"{label}{line}: the text is not {name}; name its encoding with " + option("encoding"),
    )


def _detect(label: str, path: Path, words: Sequence[str]) -> str:
    """Of the detector's candidates, the one that spells most of the rules' `words`, or else the cleanest."""
    import charset_normalizer

    data, non_ascii = path.read_bytes(), [word for word in words if not word.isascii()][:_MOST_WORDS]
    ranks = [
        (
            -_count_found(non_ascii, match.encoding, data),
            match.chaos + _CHAOS_PER_RANK * _COMMON.index(name),
            name,
        )
        for match in charset_normalizer.from_bytes(data, cp_isolation=_COMMON, threshold=_MOST_CHAOS)
        if not _STRAY_ACCENT.search(str(match))
        for name in match.could_be_from_charset
    ]
    if not ranks:
        refusal = f"{label} is not a table that kb reads: {READ_FORMATS}"
        raise KbError("not-a-table", f"{refusal} (see " + option("encoding") + ")")
    return codecs.lookup(min(ranks)[-1]).name


def _count_found(words: Sequence[str], encoding: str, data: bytes) -> int:
    return sum(word.encode(encoding, "backslashreplace") in data for word in words)


def detection_note(label: str, copy: Path, name: str) -> Note:
    """Shows the first cell that is not ASCII, so that a wrong guess is plain to see."""
    with copy.open(encoding="utf-8") as lines:
        line = next((each for each in lines if not each.isascii()), "")
    cells = [cell for cell in re.split('[,;|"\t\n]', line) if not cell.isascii()]
    read = f"{label} is not UTF-8; read it as {name}" + (f", which gives {shown(cells[0])}" if cells else "")
    return Note("encoding-detected", f"{read} (" + option("encoding") + " if that is wrong).")
