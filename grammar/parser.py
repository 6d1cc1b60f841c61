"""From text, or a file, to a valid rule set."""

import codecs
import os
import sys
from contextlib import suppress

from kb.grammar.limits import MAX_FILE_BYTES
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.grammar.problems import LINE_BREAK, Problem, RuleError


def parse_rules(text: str, source: str = "<text>") -> RuleSet:
    """Raises RuleError with all the text's errors. `source` names the text in them."""
    from kb.grammar.reading.file import FileReader
    from kb.grammar.syntax.mistakes import Errors, TooManyErrors

    errors = Errors()
    with suppress(TooManyErrors):
        rules = FileReader(errors).read(text.removeprefix("\ufeff"))
    if errors.problems:
        raise RuleError(sorted(errors.problems, key=lambda each: (each.line, each.column)), text, source)
    return rules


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
        lines = LINE_BREAK.split(data[: error.start].decode(encoding + "-sig" * (encoding == "utf-8")))
        fix = "save the file with the encoding UTF-8"
        problem = Problem("error", "encoding", "this is not UTF-8 text", len(lines), len(lines[-1]) + 1, fix)
        raise RuleError([problem], data[: error.start + 200].decode(encoding, "replace"), source) from None
