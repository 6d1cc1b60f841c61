"""One quick pass over a text file's bytes, to learn what needs more care than the fast reader takes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_CHUNK = 1 << 18
_PADDING = b',;|\t "\x1a\r'
_BLANK_LINE = re.compile(b"\n([" + re.escape(_PADDING) + b"]*)(?=\n)")
_IS_BLANK = np.zeros(256, np.bool_)
_IS_BLANK[list(_PADDING + b"\n")] = True


@dataclass
class Survey:
    """A padded line holds only delimiters, quotes and spaces."""

    path: Path
    lines: int = 0
    longest_line: int = 0
    empty_lines: int = 0
    has_padded_lines: bool = False
    has_quotes: bool = False
    is_ascii: bool = True


def chunks(path: Path) -> Iterator[bytes]:
    """The file in pieces that end where lines do."""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk + file.readline(_CHUNK << 4)


def survey_file(path: Path) -> Survey:
    survey = Survey(path)
    for chunk in chunks(path):
        if not chunk.endswith(b"\n"):
            chunk += b"\n"
        data = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.concatenate(([0], ends[:-1] + 1))
        survey.lines += len(ends)
        survey.longest_line = max(survey.longest_line, int((ends - starts).max()))
        survey.has_quotes = survey.has_quotes or b'"' in chunk
        survey.is_ascii = survey.is_ascii and chunk.isascii()
        if (_IS_BLANK[data[starts]] & _IS_BLANK[data[np.minimum(starts + 1, ends)]]).any():
            blanks = _BLANK_LINE.findall(b"\n" + chunk)
            empty = blanks.count(b"") + blanks.count(b"\r")
            survey.empty_lines += empty
            survey.has_padded_lines |= empty < len(blanks)
    return survey
