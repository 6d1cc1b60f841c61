"""The commands that help to choose a method: `methods` and `compare`."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.cli import options as shared
from kb.cli import stop_hiding
from kb.cli.drawing import draw
from kb.cli.output import note, print_json, print_rows, say
from kb.cli.progress import watching
from kb.engine.outcomes import MEASURES
from kb.learners.baselines import BASELINES, BASELINES_IN_WORDS
from kb.learners.registry import METHODS
from kb.tables.options import ReadOptions
from kb.views.methods import METHOD_COLUMNS, comparison_view, method_rows, methods_view, ranking_view
from kb.wording import listed

if TYPE_CHECKING:
    from kb.comparison.result import Comparison


@click.command("methods")
@click.argument(
    "name", metavar="[METHOD]", required=False, shell_complete=lambda _, __, start: _starting(start)
)
@shared.format_option
def methods_command(name: str | None, output_format: str) -> None:
    """List the learning methods, with the options that each obeys and its --set keys.

    METHOD may also be a baseline of `kb compare`, such as knn.
    """
    if output_format == "table":
        draw(methods_view(name))
    else:
        print_rows(METHOD_COLUMNS, method_rows(name), output_format)


def _starting(start: str) -> list[str]:
    return [name for name in (*METHODS, *BASELINES) if name.startswith(start)]


@click.command("compare")
@click.argument("data", nargs=-1, required=True, type=shared.DATA)
@shared.target_option
@click.option(
    "--methods",
    multiple=True,
    metavar="A,B,...",
    help=f"What to compare: kb's methods, and the baselines {BASELINES_IN_WORDS}. "
    "Give settings as in knn:k=3, and judge a reduct as in hypergraph+cart. [default: kb's methods but auto]",
)
@click.option("--folds", type=click.IntRange(2), default=5, metavar="N", help="[default: 5]")
@click.option("--repeats", type=click.IntRange(1), default=1, metavar="N", help="Deal the folds N times.")
@click.option(
    "--metric",
    type=click.Choice(list(MEASURES)),
    help="What ranks the methods. [default: cost, log_loss if all give chances, accuracy, r2 or d2]",
)
@shared.ignore_option
@shared.bins_option
@shared.amount_option
@shared.exposure_option
@shared.search_options
@shared.cost_option
@shared.row_options()
@shared.from_option
@shared.seed_option
@click.option("--cluster", metavar="local|ADDRESS", help="Run the folds in local processes or on Dask.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each fold's results here or, to a .svg file, the diagram of the ranks. Repeatable.",
)
@shared.format_option
@shared.db_option
@shared.read_options
def compare_command(
    data: tuple[str, ...],
    start: str | None,
    methods: tuple[str, ...],
    outputs: tuple[Path, ...],
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Cross-validate the learning methods on the same folds of each table DATA.

    With several tables, it also ranks the methods and tests whether the ranks could be chance.
    """
    from kb.comparison.entries import read_entries
    from kb.comparison.outputs import is_diagram, nothing_to_rank, open_outputs

    entries = read_entries(methods)
    if any(map(is_diagram, outputs)) and 1 in (len(set(data)), len(entries)):
        raise nothing_to_rank()
    if any(each.is_baseline for each in entries):
        stop_hiding("scipy")
    given = kb.load(start, db) if start else None
    with open_outputs(outputs, [*data, db, given and given.path]) as write:
        with watching() as monitor:
            comparison = kb.compare(
                list(data), methods=methods, start=given, options=reading, monitor=monitor, **choices
            )
        try:
            note(*write(comparison.fold_table(), comparison.ranking))
        except kb.KbError:
            _print_comparison(comparison, output_format)
            raise
    _print_comparison(comparison, output_format)
    for path in outputs:
        what = "the diagram of the ranks" if is_diagram(path) else "each fold's results"
        say(f"Wrote {what} to {path}.", err=True)


def _print_comparison(comparison: Comparison, output_format: str) -> None:
    _note_skipped(comparison)
    if output_format == "json":
        skipped = [vars(each) | {"reason": each.reason.command_line} for each in comparison.skipped]
        print_json(comparison.to_dict() | {"skipped": skipped})
    elif output_format == "csv":
        print_rows(list(comparison.results[0]), comparison.results, "csv")
    else:
        draw(comparison_view(comparison))
    if comparison.ranking and output_format != "json":
        as_csv = output_format == "csv"
        say(err=as_csv)
        draw(ranking_view(comparison.ranking, comparison.metric), as_csv)


def _note_skipped(comparison: Comparison) -> None:
    """Prints one note for each skipped method, with the reason from the first table that it skipped."""
    by_method = defaultdict(list)
    for each in comparison.skipped:
        by_method[each.method].append(each)
    for method, (first, *others) in by_method.items():
        also = f" (and on {listed([each.table for each in others])})" if others else ""
        note(f"skipped {method} on {first.table}{also}: {first.reason.command_line}")
