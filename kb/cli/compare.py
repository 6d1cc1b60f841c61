from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.cli import options as shared
from kb.cli.figures import SHOWN_MEASURES
from kb.cli.output import note, print_json, print_rows, print_table, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.cli.tuning import stop_hiding
from kb.engine.outcomes import MEASURES, amount_text, score_text
from kb.learners.baselines import BASELINES_IN_WORDS
from kb.tables.options import ReadOptions
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.comparison.ranks import Ranking
    from kb.comparison.result import Comparison

_MACRO_MEANS = ("precision", "recall", "f1")
"""When one of these is the metric, the table shows all three."""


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
    help="What ranks the methods. [default: cost, else log_loss if all give chances, else accuracy or r2]",
)
@shared.ignore_option
@shared.bins_option
@shared.amount_option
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
@read_options
def command(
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
        _print_tables(comparison)
    if comparison.ranking and output_format != "json":
        _print_ranking(comparison.ranking, comparison.metric, err=output_format == "csv")


def _note_skipped(comparison: Comparison) -> None:
    """Prints one note for each skipped method, with the reason from the first table that it skipped."""
    by_method = defaultdict(list)
    for each in comparison.skipped:
        by_method[each.method].append(each)
    for method, (first, *others) in by_method.items():
        also = f" (and on {listed([each.table for each in others])})" if others else ""
        note(f"skipped {method} on {first.table}{also}: {first.reason.command_line}")


def _print_tables(comparison: Comparison) -> None:
    metric = comparison.metric
    metrics = [
        name
        for name in comparison.measures
        if name in (*SHOWN_MEASURES, *_MACRO_MEANS * (metric in _MACRO_MEANS), metric)
    ]
    headings = [each for name in metrics for each in (MEASURES[name].heading, *["±"] * (name == metric))]
    for table, baseline in comparison.baselines.items():
        if MEASURES[metric].target == "amount":
            say(f"{table} (always answering the mean: RMSE {amount_text(baseline)})", bold=True)
        else:
            say(f"{table} (always answering the majority class: {percent(baseline)})", bold=True)
        rows = [row for row in comparison.results if row["table"] == table]
        print_table(
            ["method", *headings, *comparison.figures],
            (_cells(row, metrics, metric) + _size_cells(row) for row in rows),
        )
        _print_kept(rows)
        say()
    folds, repeats = (max(getattr(each, name) for each in comparison.folds) for name in ("fold", "repeat"))
    dealt = f", dealt {repeats} times" * (repeats > 1)
    basis = f"Means over {folds} folds{dealt}" if folds > 1 else "Tested on the latest rows"
    order = f"best {MEASURES[metric].heading} first"
    say(f"{basis}, {order}. ± is the standard deviation; seconds are for one fit.", dim=True)


def _cells(row: dict[str, Any], metrics: list[str], main: str) -> list[object]:
    scores = []
    for name in metrics:
        scores.append(score_text(name, row[name]))
        if name == main:
            scores.append(score_text(name, row[f"{name}_sd"]).removesuffix("%"))
    return [row["method"], *scores]


def _size_cells(row: dict[str, Any]) -> list[object]:
    attributes = [row["attributes"] and f"{row['attributes']:.1f}"] if "attributes" in row else []
    sizes = (None if row[name] is None else round(row[name]) for name in ("rules", "conditions"))
    return [*attributes, *sizes, f"{row['seconds']:.3f}"]


def _print_kept(rows: list[dict[str, Any]]) -> None:
    """Prints the attributes of each reduct, once for all the classifiers that judged it."""
    by_attributes = defaultdict(list)
    for row in rows:
        if row.get("attributes") is not None:
            by_attributes[row["kept"]].append(row["method"])
    for kept, methods in by_attributes.items():
        say(f"Kept by {listed(methods)}: {kept or 'no attribute'}")


def _print_ranking(ranking: Ranking, metric: str, err: bool) -> None:
    """Prints the mean ranks and their tests. Beside CSV they go to stderr, so that it stays one table."""
    say(err=err)
    tables = counted(ranking.table_count, "table")
    say(f"Mean rank by {metric.replace('_', ' ')} over {tables} (1 is best)", bold=True, err=err)
    width = max(map(len, ranking.mean_ranks))
    for method, rank in ranking.mean_ranks.items():
        beaten = [pair.worse for pair in ranking.differences if pair.better == method]
        say(f"{method:<{width}}  {rank:5.2f}" + f"  ahead of {listed(beaten)}" * bool(beaten), err=err)
    verdict = "The methods differ." if ranking.differ else "These ranks could be chance."
    statistic = "F({}, {}) = {:.2f}".format(*ranking.degrees_of_freedom, ranking.f_statistic)
    if math.isinf(ranking.f_statistic):
        statistic = "every table gives the same order"
    say(f"Friedman (Iman and Davenport): {statistic}, p = {ranking.p_value:.2g}. {verdict}", err=err)
    say(f"Nemenyi: the critical difference is {ranking.critical_difference:.2f}, at the 5% level.", err=err)
    behind = [f"{each.worse} (p = {each.p_value:.2g})" for each in ranking.behind_best]
    found = f"is ahead of {', '.join(behind)}" if behind else "is not clearly ahead of any other"
    say(f"Holm: the best, {next(iter(ranking.mean_ranks))}, {found}.", err=err)
