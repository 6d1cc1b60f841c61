"""One quick pass over a text file's bytes, to learn what needs more care than the fast reader takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_CHUNK, _LARGEST_CHUNK = 1 << 18, 1 << 24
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


def chunks(path: Path) -> Iterator[memoryview]:
    """The file in pieces that end with a line end. Each is overwritten by the next."""
    size = _CHUNK
    buffer = bytearray(size + 1)
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(memoryview(buffer)[:size]):
            end = buffer.rfind(b"\n", 0, count) + 1
            if end:
                file.seek(end - count, os.SEEK_CUR)
                yield memoryview(buffer)[:end]
            elif count == size < _LARGEST_CHUNK:
                file.seek(-count, os.SEEK_CUR)
                size *= 4
                buffer = bytearray(size + 1)
            else:
                buffer[count] = ord("\n")
                yield memoryview(buffer)[: count + 1]


def survey_file(path: Path) -> Survey:
    survey = Survey(path)
    for chunk in chunks(path):
        data = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.concatenate(([0], ends[:-1] + 1))
        survey.lines += len(ends)
        survey.longest_line = max(survey.longest_line, int((ends - starts).max()))
        survey.has_quotes = survey.has_quotes or bool((data == ord('"')).any())
        survey.is_ascii = survey.is_ascii and bool(data.max() < 128)
        suspects = starts[_IS_BLANK[data[starts]]]
        if _IS_BLANK[data.take(suspects + 1, mode="clip")].any() or (starts == ends).any():
            blanks = _BLANK_LINE.findall(b"\n" + chunk)
            empty = blanks.count(b"") + blanks.count(b"\r")
            survey.empty_lines += empty
            survey.has_padded_lines |= empty < len(blanks)
    return survey
