"""Arguments and options that several commands share. Each comment gives the parameter that a command gets."""

import math
import sys
from collections.abc import Callable
from dataclasses import fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from kb.grammar.messages import KbError, command_text
from kb.store import DEFAULT_PATH, PATH_VARIABLE
from kb.tables.options import ReadOptions

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def complete_reference(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    from kb.store.store import Store

    try:
        names = Store(ctx.params.get("db")).names()
    except KbError:
        names = []
    files = [str(path) for path in Path(start + "_").parent.glob("*.rules")]
    return [choice for choice in names + sorted(files) if choice.startswith(start)]


def _read_pairs(_: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.rpartition("=")  # A class may hold `=`, as `<=50K` does.
        if not equals:
            raise click.BadParameter(f"{text!r} is not {parameter.metavar}")
        pairs[key.strip()] = value.strip()
    return pairs


def _read_costs(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    cost = click.FloatRange(0, math.inf, min_open=True, max_open=True)
    return {name: cost(text, parameter, ctx) for name, text in _read_pairs(ctx, parameter, texts).items()}


def _read_shares(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    share = click.FloatRange(0, 1, min_open=True)
    return {name: share(text, parameter, ctx) for name, text in _read_pairs(ctx, parameter, texts).items()}


def _choose_format(_: click.Context, __: click.Parameter, chosen: str | None) -> str:
    return chosen or ("table" if sys.stdout.isatty() else "csv")


# data: str, a path or "-". The reader explains a missing file.
DATA = click.Path(allow_dash=True, readable=False)
data_argument = click.argument("data", type=DATA)

# reference: str | None and db: Path, for `kb.load(reference, db)`.
kb_argument = click.argument("reference", metavar="[KB]", required=False, shell_complete=complete_reference)
kb_option = click.option(
    "--kb",
    "reference",
    metavar="KB",
    shell_complete=complete_reference,
    help="NAME, NAME@VERSION or a .rules file. Needed once the store holds several names.",
)
db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_PATH,
    envvar=PATH_VARIABLE,
    help=f"The store. [default: ${PATH_VARIABLE}, else {DEFAULT_PATH}]",
)

# output_format: "table", "csv" or "json".
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"]),
    callback=_choose_format,
    help="[default: a table on a terminal, CSV in a pipe]",
)

# output: Path | None.
output_option = click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)

# raw: bool.
raw_option = click.option(
    "--raw", is_flag=True, help="In CSV, leave text that a spreadsheet would run as a formula."
)
# message: str.
message_option = click.option("-m", "--message", default="", help="Say why, for `kb log`.")

# target: str | None, ignore: tuple[str, ...], bins: int | None, amount: bool, start: str | None,
# seed: int.
target_option = click.option(
    "--target", metavar="COL", help="The column to predict, or one decision of --from. [default: the last]"
)
ignore_option = click.option("--ignore", metavar="COL", multiple=True, help="Leave a column out. Repeatable.")
bins_option = click.option(
    "--bins", type=click.IntRange(2), metavar="N", help="Cut a numeric target into N ordered classes."
)
amount_option = click.option(
    "--amount", is_flag=True, help="Take a numeric target as an amount, however few values it has."
)
decision_option = click.option(
    "--target",
    metavar="NAME",
    help="The decision to work on, if the rules have several. [default: the main one]",
)
from_option = click.option(
    "--from",
    "start",
    metavar="KB",
    shell_complete=complete_reference,
    help="Carry over this KB's declarations, definitions, thresholds and `keep` rules.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seeds all chance. [default: 0]"
)

# settings: dict[str, str] and costs: dict[str, float].
set_option = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_read_pairs,
    help="Change a method's setting; `kb methods` lists them. Repeatable.",
)
cost_option = click.option(
    "--cost",
    "costs",
    metavar="CLASS=COST",
    multiple=True,
    callback=_read_costs,
    help="What missing a row of CLASS costs; other mistakes cost 1. Repeatable.",
)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds all the options, in this order."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


# max_rules: int | None, max_conditions: int | None, crisp: bool and balanced: bool.
search_options = together(
    click.option("--max-rules", type=click.IntRange(1), metavar="N", help="At most N rules."),
    click.option(
        "--max-conditions", type=click.IntRange(1), metavar="N", help="At most N tests in each rule."
    ),
    click.option("--crisp", is_flag=True, help="No soft thresholds."),
    click.option("--balanced", is_flag=True, help="Weigh every class equally, however rare."),
)

# recall, budget and precision: dict[str, float].
goal_options = together(
    *(
        click.option(flag, metavar="CLASS=SHARE", multiple=True, callback=_read_shares, help=text)
        for flag, text in (
            ("--recall", "Find at least this share of CLASS."),
            ("--budget", "Give CLASS to at most this share of rows."),
            ("--precision", "Be right on at least this share of the rows that are given CLASS."),
        )
    )
)


exposure_option = click.option(
    "--exposure", metavar="COL", help="The time at risk, by which a count or a cost is multiplied."
)


def row_options(
    group: str = "Keep the rows of each subject in one fold.", time: str = "Test on the latest rows."
) -> Decorator:
    """Adds --weight, --count, --group and --time. The arguments are the help texts of the last two."""
    return together(
        click.option("--weight", metavar="COL", help="How much each row counts."),
        click.option("--count", metavar="COL", help="How many cases each row of a summary stands for."),
        click.option("--group", metavar="COL", help=group),
        click.option("--time", metavar="COL", help=time),
    )


_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_reading_options = together(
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
        from kb.tables.cells.spelling import StrayWords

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

    return _reading_options(with_reading)
