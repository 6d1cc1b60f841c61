from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.chances import print_chance_lines, print_chance_tables, print_subgroups
from kb.cli.figures import print_accuracy, print_classes, print_errors
from kb.cli.output import note, print_json, print_rows, print_table, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.cli.rule_view import print_rule_view
from kb.engine.outcomes import MEASURES, AmountSummary, Confusion, amount_text
from kb.engine.outcomes.summaries import commonest_mistakes, filled_cells
from kb.grammar.messages import KbError
from kb.tables.options import ReadOptions
from kb.wording import counted, percent

if TYPE_CHECKING:
    from kb.evaluation.evaluate import Evaluation

SHOWN_MISTAKES = 5
CSV_COLUMNS = ["measure", "subject", "value"]

Figure = tuple[str, str | None, object]


@click.command("eval")
@shared.data_argument
@shared.kb_option
@shared.decision_option
@click.option(
    "--min-accuracy",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit with 1 below this, from 0 to 1.",
)
@shared.cost_option
@shared.row_options("Count each subject once in the intervals.", "Add the figures of five periods.")
@click.option("--by", metavar="COL", help="Add the figures of each value of a column.")
@click.option("--all", "everything", is_flag=True, help="List every rule, table and wrong row.")
@shared.format_option
@shared.db_option
@read_options
def command(
    data: str,
    reference: str | None,
    min_accuracy: float | None,
    everything: bool,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Measure the rules on DATA, a table that has the target column."""
    base = kb.load(reference, db)
    with watching():
        result = base.evaluate(data, options=reading, **choices)
    if min_accuracy is not None and "accuracy" not in result.scores:
        raise KbError("needs-classes", "--min-accuracy is about classes, and this target is an amount")
    if output_format == "json":
        print_json(result.to_dict())
    elif output_format == "csv":
        rows = (dict(zip(CSV_COLUMNS, figure, strict=True)) for figure in _figures(result, everything))
        print_rows(CSV_COLUMNS, rows, "csv")
    else:
        _print_tables(base, result, everything)
        print_subgroups(choices["by"], result.subgroups, result, everything)
        print_subgroups(choices["time"], result.periods, result, everything)
    note(*result.notes)
    if min_accuracy is not None and not result.accuracy >= min_accuracy:
        raise KbError(
            "below-min-accuracy", f"accuracy {result.accuracy:.6g} is below --min-accuracy {min_accuracy:g}"
        )


def _print_tables(base: KnowledgeBase, result: Evaluation, everything: bool) -> None:
    summary = result.predictions.summary
    print_rule_view(base, result.statistics, everything)
    say()
    decision = f"{result.predictions.target.name} of " * bool(base.rules.others)
    where = f"for {decision}{base.reference} on {counted(summary.row_count, 'row')}"
    if isinstance(summary, AmountSummary):
        print_errors(summary, result.scores, where)
        _print_largest_errors(result, everything)
        return
    confusion = summary
    print_accuracy(confusion, result.costs, where, result.refused)
    if confusion.undecided == result.refused:
        say("Undecided rows: none")
    for name, score in result.scores.items():
        if score is not None and (line := MEASURES[name].line):
            say(line.format(score))
    print_chance_lines(result)
    say()
    print_classes(confusion)
    say()
    _print_confusion(confusion, "no decision" if result.refused else "undecided")
    print_chance_tables(result, everything)
    _print_mistakes(result, everything)


def _print_largest_errors(result: Evaluation, everything: bool) -> None:
    if worst := result.mistakes(None if everything else SHOWN_MISTAKES):
        say()
        say("The largest errors" + " (--all lists them all)" * (not everything), bold=True)
        rows = (
            [amount_text(each) if isinstance(each, float) else each for each in row.values()] for row in worst
        )
        print_table(list(worst[0]), rows)


def _print_mistakes(result: Evaluation, everything: bool) -> None:
    confusion, mistakes = result.confusion, result.mistakes(None if everything else SHOWN_MISTAKES)
    if not mistakes:
        return
    count = confusion.row_count - confusion.right - confusion.undecided
    say()
    say(
        f"Wrong on {counted(count, 'row')}"
        + "; the most confident (--all lists them all)" * (len(mistakes) < count),
        bold=True,
    )
    print_table(
        list(mistakes[0]),
        [list((each | {"confidence": percent(each["confidence"])}).values()) for each in mistakes],
    )


def _print_confusion(confusion: Confusion, last: str) -> None:
    """The matrix where it fits the screen, else the commonest mistakes."""
    answers = [*confusion.classes, last][: len(confusion.classes) + bool(confusion.undecided)]
    headings = ["actual \\ decided", *answers]
    rows = [
        [name, *row[: len(answers)]] for name, row in zip(confusion.classes, confusion.counts, strict=True)
    ]
    width = sum(
        2 + max(len(str(cell)) + 1 for cell in column) for column in zip(headings, *rows, strict=True)
    )
    if width <= shutil.get_terminal_size().columns:
        print_table(headings, rows)
    elif mistakes := commonest_mistakes(confusion):
        say("The commonest mistakes (--format json has the whole confusion matrix):")
        print_table(["actual", "decided", "rows"], mistakes)


def _figures(result: Evaluation, everything: bool) -> Iterator[Figure]:
    """Every figure as a line of CSV. The wrong rows come only with `everything`."""
    figures = result.figures()
    nested = ("classes", "rules", "curves", "subgroups", "periods", "confusion")
    classes, rules, curves, subgroups, periods, confusion = (figures.pop(key, ()) for key in nested)
    yield from (each for each in _flat("", None, figures) if each[2] is not None)
    for kind, key, records in (("class", "name", classes), ("rule", "rule", rules)):
        for record in records:
            yield from _flat(f"{kind}_", record.pop(key), record)
    yield from (
        ("confusion", f"{actual} -> {decided}", n)
        for actual, decided, n in (filled_cells(result.confusion) if confusion else ())
    )
    for each in curves:
        yield from _flat("class_", each["name"], {key: each[key] for key in ("auc", "ks", "slope")})
        for kind in ("band", "cut_off"):
            for number, record in enumerate(each[f"{kind}s"], 1):
                yield from _flat(f"{kind}_", f"{each['name']} {number}", record)
    for kind, records in (("subgroup", subgroups), ("period", periods)):
        for record in records:
            name, by_class = record.pop("name"), record.pop("classes")
            yield from _flat(f"{kind}_", name, record)
            for own, shares in by_class.items():
                yield from _flat(f"{kind}_class_", f"{name}: {own}", shares)
    for record in result.mistakes() if everything else ():
        yield from _flat("mistake_", str(record.pop("row")), record)


def _flat(prefix: str, subject: str | None, record: dict[str, Any]) -> Iterator[Figure]:
    for measure, value in record.items():
        if isinstance(value, tuple):
            yield from _flat(f"{prefix}{measure}_", subject, dict(zip(("low", "high"), value, strict=True)))
        else:
            yield prefix + measure, subject, value
