"""The command `infer`, and decisions for a person to read."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.output import note, print_table, say
from kb.cli.progress import watching
from kb.grammar.problems import display_width
from kb.grammar.words import print_number
from kb.record import REFUSED_LABEL
from kb.tables.cells.spelling import Names
from kb.tables.options import Data, ReadOptions
from kb.wording import all_shown, counted, percent, shown

if TYPE_CHECKING:
    from kb.inference.batches import Summary
    from kb.inference.case import Decision

SHOWN_ROWS = 500
SHOWN_NOTES = 12
FORMATS = ["table", "csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
_FIXED = ("row", "decision", "confidence", "rule")
_INDENT = "    "


@click.command("infer")
@click.argument("data", nargs=-1, type=shared.DATA)
@shared.kb_option
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, allow_dash=True),
    help="Write to this file, or a file for each part into this FOLDER/.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(FORMATS),
    help="[default: by the ending of -o, else a table on a terminal and CSV in a pipe]",
)
@click.option("--case", "pairs", metavar="NAME=VALUE", multiple=True, help="Decide one case. Repeatable.")
@click.option("--keep", metavar="COL", multiple=True, help="Copy this column to the result. Repeatable.")
@click.option("--keep-all", is_flag=True, help="Copy every column to the result.")
@click.option("--scores", is_flag=True, help="Add each class's score, and any points of an `odds` line.")
@click.option("--explain", is_flag=True, help="Add the rules that counted, with the row's values.")
@click.option("--reasons", type=click.IntRange(0), default=0, metavar="N", help="Add the N main reasons.")
@click.option("--strict", is_flag=True, help="Stop at the first refused row, and exit with 1.")
@shared.raw_option
@click.option(
    "--cluster",
    metavar="local|ADDRESS",
    help="Share the parts among local processes or Dask workers. Needs -o FOLDER/.",
)
@shared.db_option
@shared.read_options
def infer_command(
    data: tuple[str, ...],
    reference: str | None,
    output: str | None,
    output_format: str | None,
    pairs: tuple[str, ...],
    raw: bool,
    cluster: str | None,
    db: Path,
    reading: ReadOptions,
    **request: Any,
) -> None:
    """Decide each row of DATA: a table, a quoted pattern, a folder, or standard input.

    \b
      kb infer new.csv --keep id -o decided.csv
      kb infer --case island=Dream --case bill_length_mm=49
      kb infer "parts/*.parquet" -o out/ --cluster local
    """
    output = None if output == "-" else output
    output_format = output_format or ("table" if output is None and sys.stdout.isatty() else None)
    _check_usage(bool(data), bool(pairs), output, output_format, cluster)
    base = kb.load(reference, db)
    request["options"] = reading
    source: Data = list(data) if len(data) > 1 else data[0] if data else "-"
    if pairs:
        from kb.inference.case import decide

        case = _read_case(base, pairs)
        with watching(bar=False):
            decision = decide(base.engine, case, reading)
        blank = dict.fromkeys(each.name for each in base.rules.used_attributes)
        source = {name: [value] for name, value in (blank | case).items()}
        if output_format == "table":
            _print_case(decision, request["scores"], request["reasons"])
            return _note_case(base, decision, source, reading)
    if output_format == "table":
        summary = _print_rows(base, source, request)
    else:
        summary = _write(base, source, output, cluster, {"format": output_format, "raw": raw, **request}, db)
    _print_summary(summary, output)


def _check_usage(
    data: bool, pairs: bool, output: str | None, output_format: str | None, cluster: str | None
) -> None:
    if data and pairs:
        raise click.UsageError("give DATA or --case, not both; each NAME=VALUE needs a --case of its own")
    if not (data or pairs) and sys.stdin.isatty():
        raise click.UsageError("give DATA, pipe a table in, or describe one case with --case NAME=VALUE")
    if output is not None and output_format == "table":
        raise click.UsageError("--format table is for the screen; leave it out with -o")
    if cluster is not None and not (data and output and (_names_a_folder(output) or not Path(output).suffix)):
        raise click.UsageError('--cluster decides named files into a folder: kb infer "parts/*" -o out/')


def _names_a_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def _write(
    base: KnowledgeBase,
    data: Data,
    output: str | None,
    cluster: str | None,
    options: dict[str, Any],
    db: Path,
) -> Summary:
    from kb.inference import infer_file

    with watching(bar=output is not None) as monitor:
        if output is not None and (cluster is not None or _names_a_folder(output)):
            from kb.inference.folder import infer_folder

            return infer_folder(base, data, output, cluster=cluster, monitor=monitor, **options)
        return infer_file(base, data, output, monitor=monitor, spare=[db], **options)


def _read_case(base: KnowledgeBase, pairs: tuple[str, ...]) -> dict[str, str]:
    """Parses NAME=VALUE pairs. Either side may hold `=`, so the shortest declared name is taken."""
    declared, case = Names(base.rules.attribute_by_name), {}
    for pair in pairs:
        names = [pair[:place].strip() for place, character in enumerate(pair) if character == "="]
        if not names:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE", param_hint="--case")
        name = next(filter(declared.find, names), names[0])
        known = declared.find(name) or name
        if known in case:
            raise click.BadParameter(f"{known!r} is given twice", param_hint="--case")
        case[known] = pair.strip().removeprefix(name).lstrip()[1:].strip()
    if undeclared := [name for name in case if name not in declared.known]:
        used = [attribute.name for attribute in base.rules.used_attributes]
        note(f"The rules do not declare {all_shown(undeclared)}. They use {all_shown(used, 20)}.")
    return case


def _note_case(base: KnowledgeBase, decision: Decision, row: Data, reading: ReadOptions) -> None:
    if None in decision.values.values():
        from kb.grammar.graph.declared import NO_TYPICAL_VALUES

        note(*(each for each in base.infer(row, options=reading).notes if each.code == NO_TYPICAL_VALUES))
    for name, value in decision.values.items():
        known = base.rules.attribute_by_name[name].categories
        if known and isinstance(value, str) and value not in known:
            note(f"{shown(value)} is not a category of {shown(name)}, which has {all_shown(known, 20)}.")


def _print_rows(base: KnowledgeBase, data: Data, request: dict[str, Any]) -> Summary:
    from kb.inference.batches import Request, Run, with_iso_dates
    from kb.inference.case import sureness

    run = Run(base.engine, data, Request(**request), SHOWN_ROWS, separator="\n", as_text=True)
    with watching():
        batches = [with_iso_dates(batch.slice(0, SHOWN_ROWS), run.date_columns) for batch in run]
    rows = [row for batch in batches for row in batch.to_pylist()][:SHOWN_ROWS]
    sure = [sureness(base.rules, at, row["confidence"]) for at, row in zip(run.stages, rows, strict=False)]
    amounts = [name for name, target in run.targets.items() if target.kind == "amount" and not target.is_date]
    if run.has_points:
        amounts.append("points")
    _print_decisions(batches[0].schema.names, rows, run.score_columns, amounts, run.word_columns, sure)
    if run.summary.row_count > SHOWN_ROWS:
        note(f"These are the first {SHOWN_ROWS} of {run.summary.row_count:,} rows; -o FILE writes them all.")
    return run.summary


def _print_summary(summary: Summary, output: str | None) -> None:
    note(*summary.notes[:SHOWN_NOTES])
    if len(summary.notes) > SHOWN_NOTES:
        note(f"{counted(len(summary.notes) - SHOWN_NOTES, 'more note')} like these.")
    if summary.undecided:
        note(f"No rule decides {summary.undecided:,} of {counted(summary.row_count, 'row')}.")
    if output is not None:
        say(f"Wrote {counted(summary.row_count, 'row')} to {output}.", err=True)


def _print_case(decision: Decision, scores: bool, reasons: int) -> None:
    say(decision.headline, bold=True)
    say(f"\n{decision.explanation}")
    if scores and decision.scores:
        say("\nScores: " + ", ".join(f"{name} {percent(score)}" for name, score in decision.scores.items()))
    if scores and decision.points is not None:
        say(f"Points: {print_number(decision.points)}")
    if reasons and decision.reasons:
        say("\nMain reasons", bold=True)
        say("\n".join(map(str, decision.reasons[:reasons])))


def _print_decisions(
    columns: Sequence[str],
    rows: Sequence[dict[str, Any]],
    scores: Sequence[str],
    amounts: Sequence[str],
    words: Sequence[str],
    sureness: Sequence[str],
) -> None:
    """Prints result rows: a table where it fits the screen, else a few lines for each row.

    `scores`, `amounts` and `words` name the columns of chances, numbers and prose.
    `sureness` has the words that follow each row's class in its headline.
    """
    spelled = [_spelled(row, ["confidence", *scores], amounts) for row in rows]
    width = sum(2 + max(map(display_width, [name, *(row[name] for row in spelled)])) for name in columns)
    if not words and width <= shutil.get_terminal_size().columns:
        print_table(columns, ([row[name] for name in columns] for row in spelled))
        return
    details = [name for name in columns if name not in (*_FIXED, *words)]
    for row, sure in zip(spelled, sureness, strict=True):
        _print_row(row, sure, details, words)


def _spelled(row: dict[str, Any], shares: Sequence[str], amounts: Sequence[str]) -> dict[str, str]:
    from kb.explain.results import spelled_amount

    cells = {name: "" if cell is None else str(cell) for name, cell in row.items()}
    cells |= {name: spelled_amount(row[name]) for name in amounts if row[name] is not None}
    return (
        cells
        | {name: percent(row[name]) for name in shares}
        | {"decision": cells["decision"] or ("(refused)" if row["rule"] == REFUSED_LABEL else "(undecided)")}
    )


def _print_row(row: dict[str, str], sureness: str, details: Sequence[str], words: Sequence[str]) -> None:
    by_rule = f", by {row['rule']}" if row["rule"] and row["decision"] != "(refused)" else ""
    say(f"Row {row['row']}: {row['decision']}{sureness}{by_rule}", bold=True)
    lines = [", ".join(f"{name}: {row[name]}" for name in details if row[name])]
    for name in words:
        title = "" if name == "explanation" else name.replace("_", " ").capitalize() + ": "
        lines += (row[name] and title + row[name]).split("\n")
    say("".join(f"{_INDENT}{line}\n" for line in lines if line))
