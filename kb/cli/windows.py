"""Makes arguments and pipes behave on Windows as they do elsewhere."""

import errno
import glob
import io
import os
import sys
from typing import Any, TextIO

_TAKE_SEPARATE_FILES = ("fmt",)
"""Other commands read a pattern themselves, as the parts of one table."""


def expanded(arguments: list[str]) -> list[str]:
    """Does the little that kb needs of a Unix shell.

    click would expand every pattern and `%NAME%`, even those in quotes or in a value of `--case`.
    """
    words = [os.path.expanduser(each) if each.startswith(("~/", "~\\")) else each for each in arguments]
    if words and words[0] in _TAKE_SEPARATE_FILES:
        return [file for word in words for file in _matches(word)]
    return words


def _matches(word: str) -> list[str]:
    return [word] if os.path.exists(word) else sorted(glob.glob(word, recursive=True)) or [word]


class _Pipe(io.FileIO):
    """Windows calls a write to a closed pipe an invalid argument."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
            raise


def report_closed_pipes() -> None:
    """Makes the output streams raise BrokenPipeError once their reader has gone."""
    sys.stdout, sys.stderr = _reporting(sys.stdout), _reporting(sys.stderr)


def _reporting(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper) or stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=stream.line_buffering)
