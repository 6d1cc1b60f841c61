"""The commands that measure rules on a table: `eval` and `drift`; and `columns`, which needs no rules."""

from __future__ import annotations

import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.cli import options as shared
from kb.cli.drawing import draw
from kb.cli.output import note, print_json, print_rows, say
from kb.cli.progress import watching
from kb.cli.rule_view import print_rule_view
from kb.grammar.messages import KbError
from kb.tables.options import ReadOptions
from kb.views.changes import drift_view
from kb.views.evaluation import FIGURE_COLUMNS, evaluation_view, figure_rows
from kb.views.worth import column_rows, columns_view, worth_rows, worth_view
from kb.wording import all_shown

if TYPE_CHECKING:
    from kb.evaluation.worth import Worth

DRIFT_COLUMNS = [
    *("name", "part", "psi", "psi_by_chance", "verdict"),
    *("missing_then", "missing_now", "unseen_then", "unseen_now", "moved"),
]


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
@click.option("--by", metavar="COL", help="Add the figures of each value of a column, and their fairness.")
@click.option(
    "--rules", "by_rule", is_flag=True, help="Say what each rule is worth, and which can be retired."
)
@click.option("--value", metavar="COL", help="Give cut-offs and --rules in the money of this column too.")
@click.option("--all", "everything", is_flag=True, help="List every rule, table and wrong row.")
@shared.format_option
@shared.db_option
@shared.read_options
def eval_command(
    data: str,
    reference: str | None,
    min_accuracy: float | None,
    by_rule: bool,
    everything: bool,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Measure the rules on DATA, a table that has the target column."""
    base = kb.load(reference, db)
    if by_rule:
        others = {"--by": choices.pop("by"), "--group": choices.pop("group"), "--min-accuracy": min_accuracy}
        if given := [flag for flag, each in others.items() if each is not None]:
            raise click.UsageError(
                f"{given[0]} is about the rules as a whole, so it does not go with --rules"
            )
        if choices.pop("count"):
            raise click.UsageError("--rules counts the rows of the table; give the column as --weight")
        with watching():
            worth = base.worth(data, options=reading, **choices)
        _print_worth(worth, output_format, everything)
        return
    with watching():
        result = base.evaluate(data, options=reading, **choices)
    if min_accuracy is not None and "accuracy" not in result.scores:
        raise KbError("needs-classes", "--min-accuracy is about classes, and this target is an amount")
    if output_format == "json":
        print_json(result.to_dict())
    elif output_format == "csv":
        print_rows(FIGURE_COLUMNS, figure_rows(result, everything), "csv")
    else:
        print_rule_view(base, result.statistics, everything)
        say()
        width = shutil.get_terminal_size().columns
        draw(evaluation_view(base, result, choices["by"], choices["time"], everything, width))
    note(*result.notes)
    if min_accuracy is not None and not result.accuracy >= min_accuracy:
        raise KbError(
            "below-min-accuracy", f"accuracy {result.accuracy:.6g} is below --min-accuracy {min_accuracy:g}"
        )


def _print_worth(worth: Worth, output_format: str, everything: bool) -> None:
    if output_format == "json":
        print_json(worth.to_dict())
    elif output_format == "csv":
        rows = worth_rows(worth)
        print_rows(list(rows[0]) if rows else ["rule"], rows, "csv")
    else:
        draw(worth_view(worth, everything))
    note(*worth.notes)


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
@shared.read_options
def drift_command(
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
        print_rows(DRIFT_COLUMNS, [*rows, *left_out], "csv")
    else:
        draw(drift_view(base.reference, found))
    note(*found.notes)
    if limit is not None and (passed := found.above(limit)):
        say(f"The index passes {limit:g} for {all_shown(each.title for each in passed)}.", err=True)
        if uncertain := [each.title for each in passed if each.may_be_chance]:
            note(f"With so few rows, that may be chance for {all_shown(uncertain)}. Compare more rows.")
        click.get_current_context().exit(1)


@click.command("columns")
@shared.data_argument
@click.option("--target", metavar="COL", help="The column to predict. [default: the KB's, else the last]")
@click.option(
    "--kb",
    "reference",
    metavar="KB",
    shell_complete=shared.complete_reference,
    help="Read the table as this KB declares, and say why it does without a strong column.",
)
@shared.ignore_option
@shared.bins_option
@shared.amount_option
@click.option("--weight", metavar="COL", help="How much each row counts.")
@click.option("--all", "everything", is_flag=True, help="List the bands of every column.")
@shared.format_option
@shared.db_option
@shared.read_options
def columns_command(
    data: str,
    reference: str | None,
    everything: bool,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Say how each column of DATA is read, and what it tells of the target."""
    base = kb.load(reference, db) if reference else None
    with watching():
        profile = kb.columns(data, base=base, options=reading, **choices)
    if output_format == "json":
        print_json(profile.to_dict())
    elif output_format == "csv":
        rows = column_rows(profile)
        print_rows(list(max(rows, key=len, default=["name"])), rows, "csv")
    else:
        draw(columns_view(profile, everything))
    note(*profile.notes)
