from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

import kb
from kb.cli import options as shared
from kb.cli.output import note, print_json, print_rows, print_table, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.tables.options import ReadOptions
from kb.wording import all_shown, counted, percent

if TYPE_CHECKING:
    from kb.monitoring.result import Drift

CSV_COLUMNS = [
    *("name", "part", "psi", "psi_by_chance", "verdict"),
    *("missing_then", "missing_now", "unseen_then", "unseen_now", "moved"),
]


@click.command("drift")
@shared.data_argument
@shared.kb_option
@click.option(
    "--reference",
    "earlier",
    type=shared.DATA,
    metavar="DATA",
    help="Compare with this table. [default: the training table's stored counts]",
)
@click.option(
    "--max",
    "limit",
    type=click.FloatRange(0),
    metavar="INDEX",
    help="Exit with 1 if any index passes this, such as 0.25.",
)
@shared.format_option
@shared.db_option
@read_options
def command(
    data: str,
    reference: str | None,
    earlier: str | None,
    limit: float | None,
    output_format: str,
    db: Path,
    reading: ReadOptions,
) -> None:
    """Say whether the rows of DATA, and the results for them, have moved since training."""
    if limit is not None and math.isnan(limit):
        raise click.BadParameter("nan is not a number.", param_hint="'--max'")
    base = kb.load(reference, db)
    with watching():
        found = kb.drift(base, data, earlier, options=reading)
    if output_format == "json":
        print_json(found.to_dict())
    elif output_format == "csv":
        rows = (each.to_dict() | {"moved": "; ".join(each.moved)} for each in found.shifts)
        left_out = ({"name": name, "verdict": "not compared"} for name in found.not_compared)
        print_rows(CSV_COLUMNS, [*rows, *left_out], "csv")
    else:
        against = f"{found.reference_row_count:,} of {found.reference}"
        say(f"{base.reference}: {counted(found.row_count, 'row')} against {against}\n", bold=True)
        _print_shifts(found)
    note(*found.notes)
    if limit is not None and (passed := found.above(limit)):
        say(f"The index passes {limit:g} for {all_shown(each.title for each in passed)}.", err=True)
        if doubtful := [each.title for each in passed if each.may_be_chance]:
            note(f"With so few rows, that may be chance for {all_shown(doubtful)}. Compare more rows.")
        click.get_current_context().exit(1)


def _print_shifts(found: Drift) -> None:
    rows = [
        [
            each.title,
            f"{each.psi:.3f}",
            each.verdict,
            _change(each.missing_then, each.missing_now),
            _change(each.unseen_then, each.unseen_now),
        ]
        for each in found.shifts
    ]
    rows += ([name, "", "not compared", "", ""] for name in found.not_compared)
    print_table(["", "PSI", "Shift", "Missing", "Unseen"], rows)
    if moved := [each for each in found.shifts if each.moved]:
        say("\nWhat moved", bold=True)
    for each in moved:
        say(f"  {each.title}: {'; '.join(each.moved)}")


def _change(then: float, now: float) -> str:
    return f"{percent(then)} → {percent(now)}" if then or now else ""
