"""Errors and warnings as data, and their one presentation as text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from kb.grammar.messages import KbError, Note
from kb.grammar.model import Rule, Statement
from kb.grammar.words import listed, quote

LINE_BREAK = re.compile(r"\r\n?|\n")
_SHOWN_AROUND_CARET = 70


@dataclass(frozen=True, slots=True)
class Problem:
    """Lines and columns count from 1, and are 0 where there is no place. `rule` is a label.

    A problem of an `Analysis` also has an end, which is just after its last character. A gap or
    an overlap has a `case` that shows it, with the values as a person would type them.
    """

    severity: Literal["error", "warning"]
    code: str
    message: str
    line: int = 0
    column: int = 0
    fix: str | None = None
    rule: str | None = None
    end_line: int = field(default=0, compare=False, repr=False)
    end_column: int = field(default=0, compare=False, repr=False)
    case: tuple[tuple[str, str], ...] | None = field(default=None, compare=False, repr=False)


class RuleError(KbError):
    """All the errors of one rule file."""

    def __init__(self, problems: Sequence[Problem], text: str, source: str) -> None:
        super().__init__("rule-text", format_problems(problems, text, source))
        self.problems = list(problems)
        self.text = text
        self.source = source


def format_problems(problems: Sequence[Problem], text: str, source: str) -> str:
    """Each problem with its line, a caret and its fix. The result is safe to write to a terminal."""
    last = max((problem.line for problem in problems), default=0)
    lines = LINE_BREAK.split(text.removeprefix("\ufeff"), maxsplit=last or 1)
    out = []
    for problem in problems:
        place = f"{source}:{problem.line}:{problem.column}" if problem.line else source
        out.append(f"{place}: {problem.severity}[{problem.code}]: {problem.message}")
        if 0 < problem.line <= len(lines):
            out.extend(_excerpt(lines[problem.line - 1], problem.column - 1))
        if problem.fix:
            out.append(f"  fix: {problem.fix}")
    return "\n".join(map(visible, out))


def visible(text: str) -> str:
    """One line of text, with control and invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c == "\t" else ascii(c)[1:-1] for c in text)


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def _excerpt(line: str, offset: int) -> tuple[str, str]:
    start, end = max(0, offset - _SHOWN_AROUND_CARET), offset + 2 * _SHOWN_AROUND_CARET
    before = visible(("..." if start else "") + line[start:offset]).lstrip()
    after = visible(line[offset:end]) + ("..." if len(line) > end else "")
    return f"    {before}{after}".rstrip(), f"    {' ' * display_width(before)}^"


in_prose = partial(listed, limit=6, last=" and ")


class Findings(list[Problem]):
    """Warnings and errors in file order. `notes` say what could not be checked."""

    def __init__(self, problems: Iterable[Problem] = (), notes: Iterable[Note] = ()) -> None:
        super().__init__(sorted(problems, key=lambda problem: problem.line))
        self.notes = tuple(notes)

    @property
    def errors(self) -> list[Problem]:
        """The broken promises: overlaps under `unique`, and examples that fail."""
        return [problem for problem in self if problem.severity == "error"]


def warn(code: str, statement: Statement, message: str, fix: str) -> Problem:
    """A warning at a statement's place. For a rule, the message is opened by its label."""
    label = statement.label if isinstance(statement, Rule) else None
    text = message if label is None else f"rule {quote(label)} {message}"
    return Problem("warning", code, text, statement.layout.line, statement.layout.column, fix, label)
