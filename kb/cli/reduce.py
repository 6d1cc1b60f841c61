"""The command `reduce`, which finds a reduct or applies a stored one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import kb
from kb.cli import options as shared
from kb.cli.drawing import draw
from kb.cli.output import note, print_json, say
from kb.cli.progress import TerminalMonitor, watching
from kb.files import whole_file
from kb.tables.options import ReadOptions
from kb.views.model import reduction_extras, reduction_view
from kb.wording import counted

if TYPE_CHECKING:
    import pyarrow

_FOR_SEARCHING = (
    *("target", "method", "ignore", "bins", "start", "settings", "seed"),
    *("core", "everything", "limit", "approximations", "save"),
)


@click.command("reduce")
@shared.data_argument
@shared.target_option
@click.option(
    "--method",
    type=click.Choice(["hypergraph", "dominance", "pawlak"]),
    default="hypergraph",
    help="Attributes with their scales, for ordered classes, or on raw values. [default: hypergraph]",
)
@shared.ignore_option
@shared.bins_option
@click.option("--from", "start", metavar="KB", help="Take types, orders, directions and scales from this KB.")
@shared.set_option
@shared.seed_option
@click.option("--core", is_flag=True, help="Mark the attributes that every reduct has.")
@click.option("--all", "everything", is_flag=True, help="List every reduct, up to --limit.")
@click.option("--limit", type=click.IntRange(1), default=100, metavar="N", help="For --all. [default: 100]")
@click.option("--approximations", is_flag=True, help="Lower and upper approximations, and inconsistent rows.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, allow_dash=True), help="Write the reduced table."
)
@click.option("--scaled", is_flag=True, help="In that table, give each band's mean in place of its name.")
@shared.raw_option
@click.option(
    "--save", type=click.Path(dir_okay=False), metavar="FILE", help="Write the reduct as a rule file."
)
@click.option("--kb", "reference", metavar="KB", help="Apply this KB's reduct to DATA, and search for none.")
@shared.format_option
@shared.db_option
@shared.read_options
def reduce_command(
    data: str,
    start: str | None,
    core: bool,
    everything: bool,
    limit: int,
    approximations: bool,
    output: str | None,
    scaled: bool,
    raw: bool,
    save: str | None,
    reference: str | None,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Find which attributes of the table DATA suffice to tell its classes apart, and how coarse each may be.

    A conflict is a pair of rows whose classes the attributes cannot account for. Each attribute's gain is the
    number of conflicts that it settles.
    """
    if scaled and reference is not None:
        raise click.UsageError(
            "--scaled needs the training rows' means, and the reduct that --kb applies has only its cuts"
        )
    if scaled and not output:
        raise click.UsageError("--scaled changes the table that -o writes; add -o FILE")
    if reference is not None:
        _refuse_search_options(click.get_current_context())
        _apply(kb.load(reference, db), data, reading, output, output_format, raw)
        return
    if save and output and Path(save).resolve() == Path(output).resolve():
        raise click.UsageError("-o and --save name the same file")
    given = kb.load(start, db) if start else None
    inputs = [data, db, *([given.path] if given else [])]
    with watching() as monitor:
        reduction = kb.reduce(data, start=given, options=reading, monitor=monitor, **choices)
        result = reduction.to_dict(core, limit if everything else None, approximations)
    if save:
        with whole_file(save, inputs) as path:
            path.write_text(reduction.base.text, encoding="utf-8")
    if output:
        _write([reduction.scaled_table if scaled else reduction.table], output, None, raw, inputs)
    if output != "-":
        _print_result(result, output_format)


def _refuse_search_options(context: click.Context) -> None:
    for parameter in context.command.params:
        name = str(parameter.name)
        if name in _FOR_SEARCHING and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--kb applies a stored reduct, so {parameter.opts[0]} has no effect")


def _apply(
    base: kb.KnowledgeBase, data: str, reading: ReadOptions, output: str | None, output_format: str, raw: bool
) -> None:
    from kb.reduction.reduced import reduce_batches

    as_json = "json" if output_format == "json" and output in (None, "-") else None
    _write(reduce_batches(base, data, reading, TerminalMonitor()), output, as_json, raw, [data, base.path])


def _write(
    tables: Iterable[pyarrow.Table], output: str | None, file_format: str | None, raw: bool, inputs: list[Any]
) -> None:
    from kb.tables.writer import open_output

    rows = 0
    with open_output(output, file_format, raw, inputs) as writer:
        for table in tables:
            writer.write(table)
            rows += table.num_rows
    note(*writer.notes)
    if output not in (None, "-"):
        say(f"Wrote {counted(rows, 'row')} to {output}", err=True)


def _print_result(result: dict[str, Any], output_format: str) -> None:
    """Prints the reduct. In CSV, prose goes to stderr and --all or --approximations replaces the table."""
    if output_format == "json":
        print_json(result)
        return
    as_csv, extras = output_format == "csv", list(reduction_extras(result))
    draw(
        reduction_view(result, with_attributes=not (as_csv and extras), raw_scale=None if as_csv else "raw"),
        as_csv,
    )
    for place, section in enumerate(extras):
        if place or not as_csv:
            say()
        draw([section], as_csv)
