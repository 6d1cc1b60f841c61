"""Splits a file into statements, and gives each comment to one of them."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from kb.grammar.model import Layout
from kb.grammar.problems import LINE_BREAK
from kb.grammar.syntax.tokens import STRING, end_of_token
from kb.grammar.words import BARE_WORD

_SPECIAL = re.compile('["“„”＂#＃（）：]')
_STRING = re.compile(f'{STRING}|["“„”＂].*')
_CODE = re.compile(rf'(?:[^"“„”＂#＃]++|{STRING})*+(?:["“„”＂].*)?')
_PLAIN_PUNCTUATION = str.maketrans("（）：", "():")
_COMMENT_AFTER_NOTE = re.compile(r"[ \t]#(?!>)(.*)")
_CONTINUATION = re.compile(
    r'\s*+(?:(?:and|or|then|gives)(?![^\s("“（])|[-+*/^×÷](?=\s)|because\s*+["“„])(?!\s*+[:：])', re.I
)
_ELSE = re.compile(r'\s*+else(?![^\s("“（])(?!\s*+[:：])', re.I)
_OPEN_IF = re.compile(r"(?:[=,(]|\b(?:then|else|always|otherwise))\s*+if\b", re.I)
_HEADING = re.compile(r"\s*+decide\s++(?:[^\s,]++\s*+,\s*+)*(?:\S++\s++)?by\b", re.I)
_KEYWORD = re.compile(rf"\s*+([a-z]++)(?![\w.-]|(?:{BARE_WORD})?\s*+[:：])", re.I)
_UNTITLED_EXAMPLE = re.compile(r"\s*+(example)\s*+[:：](?!\s*+(?:if|always)\b(?!\s*+=))", re.I)


class TextRange(NamedTuple):
    """A stretch of text. Lines and columns count from 1, and the end is just after its last character."""

    line: int
    column: int
    end_line: int
    end_column: int

    def touches(self, line: int, column: int) -> bool:
        return (self.line, self.column) <= (line, column) <= (self.end_line, self.end_column)


@dataclass(slots=True)
class SourceStatement:
    """One statement. `code` is its lines without comments, so that offsets lead back to the file."""

    code: str
    layout: Layout

    @property
    def keyword(self) -> str:
        """The first word in lower case, unless it is a label."""
        match = _KEYWORD.match(self.code) or _UNTITLED_EXAMPLE.match(self.code)
        return match[1].lower() if match else ""

    def place(self, offset: int) -> Layout:
        line = self.layout.line + self.code.count("\n", 0, offset)
        return Layout(line, offset - self.code.rfind("\n", 0, offset))

    def span(self, start: int, end: int) -> TextRange:
        first, last = self.place(start), self.place(end)
        return TextRange(first.line, first.column, last.line, last.column)

    def written_at(self, start: int, end: int) -> TextRange | None:
        """Where this stretch of the code stands in the file, if it does."""
        return self.span(start, end)

    @property
    def whole(self) -> TextRange:
        return self.span(self.layout.column - 1, len(self.code))

    def word_at(self, line: int, column: int) -> TextRange:
        """The word, string or symbol that starts at this place."""
        above = self.code.split("\n")[: line - self.layout.line]
        start = sum(len(each) + 1 for each in above) + column - 1
        return self.span(start, end_of_token(self.code, start))


@dataclass(slots=True)
class SplitFile:
    """A file's statements, with the comments set apart at its top (`heading`) and end (`closing`)."""

    statements: list[SourceStatement] = field(default_factory=list)
    heading: tuple[str, ...] = ()
    closing: tuple[str, ...] = ()


@dataclass(slots=True)
class _OpenStatement:
    """A statement that later lines may still continue. `depth` counts its open brackets."""

    line: int
    lines: list[str]
    above: list[str]
    beside: str | None
    depth: int

    def extend(self, line: int, code: str, above: list[str], beside: str | None) -> None:
        self.lines += [""] * (line - self.line - len(self.lines)) + [code]
        if self.beside is not None and (above or beside is not None):
            self.above.append(self.beside)
            self.beside = None
        self.above += above
        self.beside = self.beside if beside is None else beside

    def finish(self) -> SourceStatement:
        column = len(self.lines[0]) - len(self.lines[0].lstrip()) + 1
        layout = Layout(self.line, column, tuple(self.above), self.beside)
        return SourceStatement("\n".join(self.lines), layout)


def split_statements(text: str) -> SplitFile:
    file = SplitFile()
    draft: _OpenStatement | None = None
    waiting: list[str] = []
    heading: list[str] = []
    for number, line in enumerate(LINE_BREAK.split(text) if "\r" in text else text.split("\n"), 1):
        code, outline, comment = _split_line(line)
        if not code:
            if comment is not None:
                waiting.append(comment)
            elif draft is None:
                heading += waiting
                waiting = []
            continue
        opened = outline.count("(") - outline.count(")")
        if draft and _continues(draft, code, outline):
            draft.extend(number, code, waiting, comment)
            draft.depth += opened
        else:
            if draft:
                file.statements.append(draft.finish())
            draft = _OpenStatement(number, [code], waiting, comment, opened)
        waiting = []
    if draft:
        file.statements.append(draft.finish())
    file.heading, file.closing = tuple(heading), tuple(waiting)
    return file


def is_table_row(code: str) -> bool:
    return code.lstrip().startswith("|")


def _continues(draft: _OpenStatement, code: str, outline: str) -> bool:
    if is_table_row(code) or is_table_row(draft.lines[0]):
        return False
    if _ELSE.match(code) and _OPEN_IF.search(" ".join(draft.lines)):
        return True
    # No colon or stage belongs inside parentheses, so one left open does not swallow the rest of the file.
    inside = draft.depth > 0 and ":" not in outline and not _HEADING.match(code)
    return inside or bool(_CONTINUATION.match(code))


def _split_line(line: str) -> tuple[str, str, str | None]:
    """A line's code, that code without its strings, and its comment."""
    if not _SPECIAL.search(line):
        return line.rstrip(), line, None
    match = _CODE.match(line)
    assert match
    code, comment = match[0].rstrip(), line[match.end() :].rstrip()
    outline = _STRING.sub("", code)
    if _SPECIAL.search(outline):
        outline = outline.translate(_PLAIN_PUNCTUATION)
    if comment[1:2] == ">":
        after = _COMMENT_AFTER_NOTE.search(comment)
        return code, outline, after[1] if after else None
    return code, outline, comment[1:] if comment else None


def notes_by_statement(text: str) -> dict[int, str]:
    """Each `#>` note, by the first line of the statement that it is beside or below."""
    starts = [statement.layout.line for statement in split_statements(text).statements]
    notes = {}
    for number, line in enumerate(LINE_BREAK.split(text), 1):
        rest = line[len(_split_line(line)[0]) :].lstrip()
        if rest.startswith("#>") and (place := bisect_right(starts, number)):
            notes[starts[place - 1]] = rest[2:].strip()
    return notes


def without_notes(text: str) -> str:
    """The text without its `#>` notes."""
    kept = []
    for line in text.split("\n"):
        code, _, comment = _split_line(line)
        if comment is not None or "#>" not in line[len(code) :]:
            kept.append(line)
        elif code:
            kept.append(code)
    return "\n".join(kept)
