from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.figures import print_accuracy, print_classes
from kb.cli.output import note, print_json, print_rows, print_table, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.cli.rule_view import print_rule_view
from kb.engine.metrics import MEASURES, Confusion
from kb.grammar.messages import KbError
from kb.tables.options import ReadOptions
from kb.wording import counted

if TYPE_CHECKING:
    from kb.measure.evaluation import Evaluation

SHOWN_MIX_UPS = 15
CSV_COLUMNS = ["measure", "subject", "value"]


@click.command("eval")
@shared.data_argument
@shared.kb_option
@click.option(
    "--min-accuracy",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit with 1 below this, from 0 to 1.",
)
@shared.cost_option
@click.option("--all", "everything", is_flag=True, help="List every rule, however many.")
@shared.format_option
@shared.db_option
@read_options
def command(
    data: str,
    reference: str | None,
    min_accuracy: float | None,
    costs: dict[str, float],
    everything: bool,
    output_format: str,
    db: Path,
    reading: ReadOptions,
) -> None:
    """Measure the rules on DATA, a table that has the target column."""
    base = kb.load(reference, db)
    with watching():
        result = base.evaluate(data, costs=costs, options=reading)
    if output_format == "json":
        print_json(result.to_dict())
    elif output_format == "csv":
        rows = (dict(zip(CSV_COLUMNS, figure, strict=True)) for figure in _figures(result))
        print_rows(CSV_COLUMNS, rows, "csv")
    else:
        _print_tables(base, result, everything)
    note(*result.notes)
    if min_accuracy is not None and not result.accuracy >= min_accuracy:
        raise KbError(
            "below-min-accuracy", f"accuracy {result.accuracy:.6g} is below --min-accuracy {min_accuracy:g}"
        )


def _print_tables(base: KnowledgeBase, result: Evaluation, everything: bool) -> None:
    confusion = result.confusion
    print_rule_view(base, result.statistics, everything)
    say()
    print_accuracy(confusion, result.costs, f"for {base.reference} on {counted(confusion.row_count, 'row')}")
    if not confusion.undecided:
        say("Undecided rows: none")
    for name, score in result.scores.items():
        if score is not None and (line := MEASURES[name].line):
            say(line.format(score))
    say()
    print_classes(confusion)
    say()
    _print_confusion(confusion)


def _print_confusion(confusion: Confusion) -> None:
    """The matrix where it fits the screen, else the commonest mistakes."""
    answers = [*confusion.classes, "undecided"][: len(confusion.classes) + bool(confusion.undecided)]
    headings = ["actual \\ decided", *answers]
    rows = [
        [name, *row[: len(answers)]] for name, row in zip(confusion.classes, confusion.counts, strict=True)
    ]
    width = sum(
        2 + max(len(str(cell)) + 1 for cell in column) for column in zip(headings, *rows, strict=True)
    )
    if width <= shutil.get_terminal_size().columns:
        print_table(headings, rows)
    elif mistakes := [cell for cell in _cells(confusion) if cell[0] != cell[1]]:
        say("The commonest mistakes (--format json has the whole confusion matrix):")
        print_table(
            ["actual", "decided", "rows"], sorted(mistakes, key=lambda cell: -cell[2])[:SHOWN_MIX_UPS]
        )


def _cells(confusion: Confusion) -> Iterator[tuple[str, str, int]]:
    for actual, row in zip(confusion.classes, confusion.counts, strict=True):
        for decided, count in zip(confusion.classes, row, strict=False):
            if count:
                yield actual, decided, count


def _figures(result: Evaluation) -> Iterator[tuple[str, str | None, object]]:
    figures = result.to_dict()
    classes, rules = figures.pop("classes"), figures.pop("rules")
    del figures["confusion"]
    yield from ((measure, None, value) for measure, value in figures.items() if value is not None)
    for kind, key, records in (("class", "name", classes), ("rule", "rule", rules)):
        for record in records:
            subject = record.pop(key)
            yield from ((f"{kind}_{measure}", subject, value) for measure, value in record.items())
    yield from (("confusion", f"{actual} -> {decided}", n) for actual, decided, n in _cells(result.confusion))
