from __future__ import annotations

from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.cli import options as shared
from kb.cli.figures import SHOWN_MEASURES
from kb.cli.output import note, print_json, print_rows, print_table, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.engine.metrics import MEASURES
from kb.measure.scores import amount_text, score_text
from kb.tables.options import ReadOptions
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.comparison.ranks import Ranking
    from kb.comparison.result import Comparison


@click.command("compare")
@click.argument("data", nargs=-1, required=True, type=shared.DATA)
@shared.target_option
@click.option(
    "--methods", multiple=True, metavar="A,B,...", help="The methods to compare. [default: all but auto]"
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
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write each fold's results here."
)
@shared.format_option
@shared.db_option
@read_options
def command(
    data: tuple[str, ...],
    start: str | None,
    output: Path | None,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Cross-validate the learning methods on the same folds of each table DATA.

    With several tables, it also ranks the methods and tests whether the ranks could be chance.
    """
    from kb.tables.writing.writer import open_output

    given = kb.load(start, db) if start else None
    inputs = [*data, db, given and given.path]
    with open_output(output, inputs=inputs) if output else nullcontext() as written, watching() as monitor:
        comparison = kb.compare(list(data), start=given, options=reading, monitor=monitor, **choices)
        if written:
            written.write(comparison.fold_table())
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
    if written:
        note(*written.notes)
        say(f"Wrote each fold's results to {output}.", err=True)


def _note_skipped(comparison: Comparison) -> None:
    """One note a method, with the first table's reason."""
    by_method = defaultdict(list)
    for each in comparison.skipped:
        by_method[each.method].append(each)
    for method, (first, *others) in by_method.items():
        also = f" (and on {listed([each.table for each in others])})" if others else ""
        note(f"skipped {method} on {first.table}{also}: {first.reason.command_line}")


def _print_tables(comparison: Comparison) -> None:
    metric = comparison.metric
    metrics = [name for name in comparison.measures if name in (*SHOWN_MEASURES, metric)]
    headings = [each for name in metrics for each in (MEASURES[name].heading, *["±"] * (name == metric))]
    for table, baseline in comparison.baselines.items():
        if MEASURES[metric].target == "amount":
            say(f"{table} (always answering the mean: RMSE {amount_text(baseline)})", bold=True)
        else:
            say(f"{table} (always answering the majority class: {percent(baseline)})", bold=True)
        print_table(
            ["method", *headings, "rules", "conditions", "seconds"],
            (_cells(row, metrics, metric) for row in comparison.results if row["table"] == table),
        )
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
    return [row["method"], *scores, round(row["rules"]), round(row["conditions"]), f"{row['seconds']:.3f}"]


def _print_ranking(ranking: Ranking, metric: str, err: bool) -> None:
    """Prints the mean ranks and their tests. Beside CSV they go to stderr, so that it stays one table."""
    say(err=err)
    tables = counted(ranking.table_count, "table")
    say(f"Mean rank by {metric.replace('_', ' ')} over {tables} (1 is best)", bold=True, err=err)
    width = max(map(len, ranking.mean_ranks))
    for method, rank in ranking.mean_ranks.items():
        beaten = [pair.worse for pair in ranking.differences if pair.better == method]
        say(f"{method:<{width}}  {rank:5.2f}" + f"  ahead of {listed(beaten)}" * bool(beaten), err=err)
    freedom = len(ranking.mean_ranks) - 1
    verdict = "The methods differ." if ranking.differ else "These ranks could be chance."
    say(f"Friedman: χ²({freedom}) = {ranking.chi_square:.2f}, p = {ranking.p_value:.2g}. {verdict}", err=err)
    say(f"Nemenyi: the critical difference is {ranking.critical_difference:.2f}, at the 5% level.", err=err)
