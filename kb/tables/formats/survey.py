"""One quick pass over a text file, for what Arrow's reader does not report: lines, blank rows, quotes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_CHUNK, _LONGEST_LINE = 1 << 18, 1 << 24
"""The file is read in chunks that fit the processor's cache, each extended to the end of its last line."""
_PADDING = b',;|\t "\x1a\r'
_BLANK_LINE = re.compile(b"\n([" + re.escape(_PADDING) + b"]*)(?=\n)")
_LINE_END = ord("\n")
_IS_BLANK = np.isin(np.arange(256), [*_PADDING, _LINE_END])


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
