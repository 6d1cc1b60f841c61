"""Prints results to stdout and notes to stderr. Users' text never acts as markup or as terminal control."""

from __future__ import annotations

import csv
import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kb.grammar.highlighting import RULE_STYLES
from kb.grammar.messages import KbError, Note, Phrase, Text, command_text, phrase
from kb.grammar.problems import RuleError
from kb.store import DEFAULT_PATH
from kb.tables.cells.numbers import guard_formula
from kb.wording import FIGURE, number_text
from kb.wording import safe as safe

if TYPE_CHECKING:
    from rich.console import Console

    from kb.base import KnowledgeBase

SHOWN_WARNINGS = 10
_COLOURS = {
    "text": "green",
    "comment": "bright_black",
    "label": "yellow",
    "number": "cyan",
    "keyword": "magenta",
}


def say(text: Text = "", *, bold: bool = False, dim: bool = False, err: bool = False) -> None:
    """Prints prose, wrapped to the terminal: a result on stdout, or with `err` a remark on stderr."""
    click.secho(_wrap(safe(phrase(text).command_line), err), bold=bold or None, dim=dim or None, err=err)


def note(*texts: Text) -> None:
    for text in texts:
        print_labelled("note:", "yellow", phrase(text).command_line)


def print_error(error: Exception) -> None:
    if isinstance(error, RuleError):
        click.echo(safe(error.command_line), err=True)
        return
    text = phrase(error if isinstance(error, KbError) else str(error)).command_line
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename or 'cannot read or write'}: {error.strerror}"
    print_labelled("error:", "red", "out of memory" if isinstance(error, MemoryError) else text)


def print_labelled(label: str, colour: str, text: str) -> None:
    body = _wrap(safe(f"{label} {text}"), err=True, indent=2).removeprefix(label)
    click.echo(click.style(label, fg=colour) + body, err=True)


def _wrap(text: str, err: bool, indent: int = 0) -> str:
    if not (sys.stderr if err else sys.stdout).isatty():
        return text
    width = shutil.get_terminal_size().columns

    def fill(line: str) -> str:
        own = len(line) - len(line.lstrip(" "))
        hang = " " * (own + 2 if own else indent)
        return textwrap.fill(
            line, width, subsequent_indent=hang, break_on_hyphens=False, break_long_words=False
        )

    return "\n".join(map(fill, text.split("\n")))


def highlight(rule_text: str) -> str:
    """The rule text in colour, with control characters escaped. `click.echo` drops the colour in a pipe."""
    return RULE_STYLES.sub(
        lambda found: click.style(found[0], _COLOURS[str(found.lastgroup)]), safe(rule_text)
    )


def console(err: bool = False) -> Console:
    """A rich console that reads no markup. Pass users' text through `safe` first."""
    from rich.console import Console

    return Console(stderr=err, markup=False, emoji=False, highlight=False)


def _worded(value: object) -> object:
    """A copy of plain data in which every note and error has its command-line wording."""
    if isinstance(value, Note | Phrase | KbError):
        return phrase(value).command_line
    if isinstance(value, dict):
        return {key: _worded(each) for key, each in value.items()}
    return list(map(_worded, value)) if isinstance(value, list | tuple) else value


def print_json(value: object) -> None:
    click.echo(safe(json.dumps(_worded(value), indent=2, ensure_ascii=False, allow_nan=False)))


def print_rows(columns: Sequence[str], rows: Iterable[Mapping[str, object]], output_format: str) -> None:
    """Records as a table, CSV or a JSON list. None is an empty cell."""
    cells = [[_worded(row.get(column)) for column in columns] for row in rows]
    if output_format == "json":
        print_json([dict(zip(columns, row, strict=True)) for row in cells])
    elif output_format == "csv":
        print_csv(columns, cells)
    else:
        print_table(columns, cells)


def print_csv(headings: Sequence[str], records: Sequence[Sequence[object]]) -> None:
    rows = [headings, *records]
    guarded = [[guard_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    if guarded != [list(row) for row in rows]:
        note("text that a spreadsheet would run as a formula got a leading apostrophe; JSON is unaltered")
    if sys.stdout.isatty():
        guarded = [[cell if cell is None else safe(cell) for cell in row] for row in guarded]
    csv.writer(sys.stdout, lineterminator="\n").writerows(guarded)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. Columns of figures align right and never wrap; long text wraps."""
    from rich.table import Table

    cells = [[_cell_text(cell) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        figures = index > 0 and all(FIGURE.fullmatch(row[index]) for row in cells)
        table.add_column(
            safe(heading), justify="right" if figures else "left", no_wrap=figures, overflow="fold"
        )
    for row in cells:
        table.add_row(*row)
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int | float):
        return number_text(cell)
    return "" if cell is None else safe(_worded(cell))


def announce(saved: KnowledgeBase) -> None:
    """What every command says once it has saved a version."""
    print_warnings(saved)
    say(f"Saved {saved.reference} in {saved.path}: {saved.size}.", err=True)


def print_warnings(base: KnowledgeBase) -> None:
    """Prints the checks' warnings without line numbers, as the user may no longer have that text."""
    from kb.checking.on_text import check_text

    problems = check_text(base.rules, base.ranges)
    for problem in problems[:SHOWN_WARNINGS]:
        fix = f"; {problem.fix}" if problem.fix else ""
        print_labelled(f"{problem.severity}[{problem.code}]:", "yellow", problem.message + fix)
    if len(problems) > SHOWN_WARNINGS:
        say(f"`kb check {command_text(base.reference)}` lists all {len(problems):,} warnings.", err=True)
    note(*problems.notes)


def suggest(db: Path, *words: object) -> None:
    """Prints the next command to try, ready to paste."""
    store = [] if db == Path(DEFAULT_PATH) else ["--db", db]
    click.echo(safe(f"Next: kb {command_text(*words, *store)}"), err=True)


def suggest_diff(db: Path, before: KnowledgeBase, after: KnowledgeBase) -> None:
    training = after.record.training
    data = ["--data", training.source] if training and Path(training.source).is_file() else []
    suggest(db, "diff", before.reference, after.reference, *data)
