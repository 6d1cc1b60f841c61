"""A result as data: sections of paragraphs, tables and charts.

The terminal, the report and a notebook only draw these. Every string in them is plain text, never markup.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kb.grammar.messages import Text

Tone = Literal["plain", "strong", "soft", "caution", "footnote"]


@dataclass(frozen=True)
class Code:
    """Rule text, or a command."""

    text: Text


@dataclass(frozen=True)
class ClassName:
    """A class, which a page shows in that class's colour."""

    name: str


@dataclass(frozen=True)
class Bar:
    """A figure that a page also draws as a bar, filled to a `share` from 0 to 1."""

    text: str
    share: float


Words = Text | Code | ClassName
Cell = Words | Bar | int | float | None


@dataclass(frozen=True)
class Paragraph:
    words: Words | Sequence[Words]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Grid:
    """A table. A column that holds only figures is aligned to the right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Chart:
    """`figure` is the chart's data, whose type says how to draw it. A terminal leaves charts out."""

    title: str
    figure: object
    caption: Sequence[Paragraph] = ()


@dataclass(frozen=True)
class Section:
    """Related parts. A terminal sets them off by an empty line. A page links to `anchor`."""

    parts: Sequence[Part]
    title: str | None = None
    anchor: str | None = None


Part = Paragraph | Grid | Chart | Section
