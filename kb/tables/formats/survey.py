"""One quick pass over a text file's bytes, to learn what needs more care than the fast reader takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.table import Array

_CHUNK, _LARGEST_CHUNK = 1 << 18, 1 << 24
_PADDING = b',;|\t "\x1a\r'
_BLANK_LINE = re.compile(b"\n([" + re.escape(_PADDING) + b"]*)(?=\n)")
_LINE_END, _QUOTE, _COMMA, _SEMICOLON, _BAR = b'\n",;|'


@dataclass
class Survey:
    """A padded line holds only delimiters, quotes and spaces. No line is longer than `longest_chunk`."""

    path: Path
    lines: int = 0
    longest_chunk: int = 0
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
        has_quotes, may_have_blanks = _scan(data)
        survey.lines += int(np.count_nonzero(data == _LINE_END))
        survey.longest_chunk = max(survey.longest_chunk, len(data))
        survey.has_quotes |= has_quotes
        survey.is_ascii &= bool(data.max() < 128)
        if may_have_blanks:
            blanks = _BLANK_LINE.findall(b"\n" + chunk)
            empty = blanks.count(b"") + blanks.count(b"\r")
            survey.empty_lines += empty
            survey.has_padded_lines |= empty < len(blanks)
    return survey


@kernel
def _scan(data: Array) -> tuple[bool, bool]:
    """Whether a chunk has quotes, and whether any of its lines starts as a blank one does."""
    if len(data) == 1:
        return False, True
    has_quotes = data[-2] == _QUOTE
    may_have_blanks = data[-2] == _LINE_END or _starts_blank(data[0], data[1])
    for at in range(len(data) - 2):
        has_quotes |= data[at] == _QUOTE
        may_have_blanks |= (data[at] == _LINE_END) & _starts_blank(data[at + 1], data[at + 2])
    return has_quotes, may_have_blanks


@inline
def _starts_blank(first: int, second: int) -> bool:
    return (first == _LINE_END) | (_may_pad(first) & _may_pad(second))


@inline
def _may_pad(byte: int) -> bool:
    """True of all padding and a few signs more, which is quicker to test."""
    return (byte <= _COMMA) | (byte == _SEMICOLON) | (byte == _BAR)
