"""A result as data: sections of paragraphs, tables and charts.

The terminal, the report and a notebook only draw these. Every string in them is plain text, never markup.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from kb.grammar.messages import Text

Tone = Literal["plain", "strong", "soft", "caution", "footnote", "remark", "lead", "kicker", "boxed"]
Style = Literal["strong", "soft", "small", "caution", "name", "term", "tag", "number", "clause", "old", "new"]
"""A `name` is the user's own, a `term` is a word of kb's, and a `clause` stays on one line if it can."""
Layout = Literal[
    "plain", "tiles", "findings", "list", "pair", "columns", "charts", "small charts", "folded", "unfolded"
]
Role = Literal["key", "figure", "bar", "word", "text", "prose"]
"""What a column holds. On a narrow screen `text` and `prose` take a line each, and `prose` has no heading."""


@dataclass(frozen=True)
class Code:
    """Rule text, or a command."""

    text: Text


@dataclass(frozen=True)
class ClassName:
    """A class, which a page shows in that class's colour. Only one decision's classes have colours."""

    name: str
    is_coloured: bool = True


@dataclass(frozen=True)
class Styled:
    """Words that a page sets apart, and a terminal need not."""

    words: Line
    style: Style


@dataclass(frozen=True)
class Link:
    """Words that lead to the section with this `anchor`."""

    text: str
    anchor: str


@dataclass(frozen=True)
class Bar:
    """A figure that a page also draws as a bar, filled to a `share` from 0 to 1."""

    text: str
    share: float


@dataclass(frozen=True)
class Paragraph:
    """The words follow each other with no space added."""

    words: Line
    tone: Tone = "plain"


Words = Text | Code | ClassName | Styled | Link
Line = Words | Sequence["Line"]
Cell = Line | Bar | int | float | None | Paragraph | Sequence[Line | Paragraph]


@dataclass(frozen=True)
class Grid:
    """A table. Without `roles`, a column that holds only figures is aligned to the right.

    A row of one cell, in a table of more columns, heads the rows below it. `name` is for a page's styles.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    roles: Sequence[Role] = ()
    name: str | None = None


@dataclass(frozen=True)
class Chart:
    """`figure` is the chart's data, whose type says how to draw it. A terminal leaves charts out."""

    title: str
    figure: object
    caption: Sequence[Paragraph] = ()


@dataclass(frozen=True)
class Section:
    """Related parts. A terminal sets them off by an empty line. A page links to `anchor`, and has layouts."""

    parts: Sequence[Part]
    title: Line | None = None
    anchor: str | None = None
    layout: Layout = "plain"


Part = Paragraph | Grid | Chart | Section


def plain(*words: Line) -> Paragraph:
    return Paragraph(words)


def soft(*words: Line) -> Paragraph:
    return Paragraph(words, "soft")


def caution(*words: Line) -> Paragraph:
    return Paragraph(words, "caution")


def footnote(*words: Line) -> Paragraph:
    return Paragraph(words, "footnote")


def strong(words: Line) -> Styled:
    return Styled(words, "strong")


def joined(lines: Iterable[Line], separator: str = " ") -> list[Line]:
    """The lines that are not empty, with the separator between them."""
    return [each for line in lines if line for each in (separator, line)][1:]
