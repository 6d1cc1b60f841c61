"""Draws the parts of a result on a terminal."""

from collections.abc import Iterable

import click

from kb.cli.output import note, print_csv, print_table, safe, say
from kb.grammar.messages import Phrase, phrase
from kb.view import Bar, Cell, ClassName, Code, Grid, Link, Paragraph, Part, Section, Styled

_CHANGE_MARKS = {"old": ("-", "red"), "new": ("+", "green")}


def draw(parts: Iterable[Part], as_csv: bool = False) -> None:
    """Prints the parts, with an empty line above each section but an opening one. Charts are left out.

    With `as_csv`, tables go to stdout as CSV and all else goes to stderr.
    """
    for place, part in enumerate(parts):
        match part:
            case Section():
                if place:
                    say(err=as_csv)
                if part.title:
                    say(_plain(part.title), bold=True, err=as_csv)
                draw(part.parts, as_csv)
            case Grid():
                rows = [[_value(cell) for cell in row] for row in part.rows]
                (print_csv if as_csv else print_table)(part.headings, rows)
            case Paragraph(Code() | Styled(Code(), "old" | "new")):
                _draw_code(part, as_csv)
            case Paragraph(words, "caution"):
                note(_plain(words))
            case Paragraph(words, tone):
                say(_plain(words), bold=tone == "strong", dim=tone in ("soft", "footnote"), err=as_csv)


def _draw_code(code: Paragraph, err: bool) -> None:
    """Prints rule text unwrapped, marked as in a diff if it is old or new."""
    sign, colour = _CHANGE_MARKS[code.words.style] if isinstance(code.words, Styled) else (" ", None)
    for line in _plain(code).split("\n"):
        click.secho(f"  {sign} {safe(line)}", fg=colour, err=err)


def _value(cell: Cell) -> object:
    return cell if cell is None or isinstance(cell, int | float) else _plain(cell)


def _plain(words: object) -> str:
    """The words without their styles, as they are worded for the command line."""
    match words:
        case str() | Phrase():
            return phrase(words).command_line
        case ClassName(inner) | Code(inner) | Link(inner) | Bar(inner) | Styled(inner) | Paragraph(inner):
            return _plain(inner)
        case [*pieces]:
            return "".join(map(_plain, pieces))
    return str(words)
