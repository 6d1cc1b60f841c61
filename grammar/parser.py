"""From text, or a file, to a valid rule set."""

from __future__ import annotations

import codecs
import os
import sys
from typing import TYPE_CHECKING

from kb.grammar.collection import collector_paused
from kb.grammar.limits import MAX_FILE_BYTES
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.grammar.problems import LINE_BREAK, Problem, RuleError

if TYPE_CHECKING:
    from kb.grammar.analysis import Analysis


@collector_paused()
def analyse(text: str, with_places: bool = True) -> Analysis:
    """Reads as much of the text as it can. It is quicker without the places of names and tests."""
    from kb.grammar.reading.file import FileReader

    return FileReader(with_places).analyse(text.removeprefix("\ufeff"))


def parse_rules(text: str, source: str = "<text>") -> RuleSet:
    """Raises RuleError with all the text's errors. `source` names the text in them."""
    analysis = analyse(text, with_places=False)
    if analysis.problems:
        raise RuleError(analysis.problems, text, source)
    return analysis.rules


def read_rules(path: str | os.PathLike[str]) -> RuleSet:
    return parse_rules(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a rule file: UTF-8, or UTF-16 with its byte order mark."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise KbError("cannot-read", f"cannot read {os.fspath(path)}: {error.strerror}") from None
    return _decode(data, os.fspath(path))


def read_stdin() -> str:
    return _decode(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "stdin")


def _decode(data: bytes, source: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise KbError(
            "too-large", f"{source} is larger than {MAX_FILE_BYTES // 2**20} MB, the limit for a rule file"
        )
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        lines = LINE_BREAK.split(data[: error.start].decode("utf-8-sig" if encoding == "utf-8" else encoding))
        fix = "save the file with the encoding UTF-8"
        problem = Problem("error", "encoding", "this is not UTF-8 text", len(lines), len(lines[-1]) + 1, fix)
        raise RuleError([problem], data[: error.start + 200].decode(encoding, "replace"), source) from None
