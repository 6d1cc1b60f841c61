"""The options that settle how a table is read."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from kb.cli.options import together
from kb.grammar.shells import command_text
from kb.tables.cells.strays import StrayWords
from kb.tables.options import ReadOptions

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_with_options = together(
    click.option("--encoding", metavar="NAME", help="The file's encoding, such as cp1252 or gbk."),
    click.option("--delimiter", metavar="CHAR", help="What parts the cells: a character, `tab` or `space`."),
    click.option("--skip-lines", type=click.IntRange(0), metavar="N", help="Lines above the table."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, by name or from 1."),
    click.option("--missing", multiple=True, metavar="WORD", help="A cell that means missing. Repeatable."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in 1.234 and 1,234."),
    click.option("--day-first/--month-first", default=None, help="How to read a date like 01/02/2024."),
    click.option(
        "--as-category", multiple=True, metavar="COL", help="Read a column as categories. Repeatable."
    ),
)


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which gets them as one ReadOptions named `reading`."""

    @wraps(command)
    def with_reading(*arguments: Any, **named: Any) -> None:
        given = {field.name: named.pop(field.name) for field in fields(ReadOptions)}
        given["missing"] = given["missing"] or None
        given["delimiter"] = _DELIMITER_NAMES.get(given["delimiter"], given["delimiter"])
        try:
            command(*arguments, reading=ReadOptions(**given), **named)
        except StrayWords as fault:
            if fault.settling and click.get_current_context().info_name in sys.argv[1:2]:
                typed = command_text("kb", *sys.argv[1:])
                fault.command_line += f":\n  {typed} {fault.settling.command_line}"
            raise

    return _with_options(with_reading)
