from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict, fields
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.output import note, print_json, print_rows, print_table, safe, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.grammar.messages import KbError
from kb.review.changes import Change
from kb.review.diff import Difference
from kb.tables.options import ReadOptions
from kb.wording import percent

if TYPE_CHECKING:
    from kb.review.effect import Effect

SHOWN_CHANGES = 60
SHOWN_ROWS = 10
ROW_COLUMNS = ["row", "effect", "actual", "before", "after", "rule_before", "rule_after"]


@click.command("diff")
@click.argument("first", metavar="[A]", required=False, shell_complete=shared.complete_reference)
@click.argument("second", metavar="[B]", required=False, shell_complete=shared.complete_reference)
@click.option(
    "--data", type=shared.DATA, metavar="DATA", help="Show the rows of this table fixed and broken."
)
@click.option("--all", "everything", is_flag=True, help="List every change and row, however many.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "csv", "json"]),
    default="text",
    help="CSV has the changes or, with --data, the rows.",
)
@shared.db_option
@read_options
def command(
    first: str | None,
    second: str | None,
    data: str | None,
    everything: bool,
    output_format: str,
    db: Path,
    reading: ReadOptions,
) -> None:
    """Show what changed from A to B, each a NAME, NAME@VERSION or .rules file.

    Without B, show what changed in A since the version before it.
    """
    after = kb.load(second or first, db)
    before = kb.load(first, db) if second else _previous(after, db)
    with watching() if data else nullcontext():
        difference = kb.diff(before, after, data, options=reading)
    effect = difference.effect
    if output_format == "json":
        print_json(difference.to_dict())
    elif output_format == "csv" and effect:
        print_rows(ROW_COLUMNS, effect.rows(), "csv")
    elif output_format == "csv":
        print_rows([field.name for field in fields(Change)], map(asdict, difference.changes), "csv")
    else:
        _print_changes(difference, None if everything else SHOWN_CHANGES)
        if effect:
            _print_effect(effect, None if everything else SHOWN_ROWS)
    if effect:
        note(*effect.notes)


def _previous(base: KnowledgeBase, db: Path) -> KnowledgeBase:
    if base.version is None or base.version == 1:
        raise KbError(
            "no-earlier-version", f"{base.reference} has no earlier version; name two to compare: kb diff A B"
        )
    return kb.load(f"{base.name}@{base.version - 1}", db)


def _print_changes(difference: Difference, limit: int | None) -> None:
    before, after, changes = difference.before, difference.after, difference.changes
    say(f"From {before.reference} ({before.size}) to {after.reference} ({after.size})", bold=True)
    for change in changes[:limit]:
        say()
        say(change.heading)
        sides = [("-", "red", change.before), ("+", "green", change.after)]
        for sign, colour, text in [(" ", None, change.after)] if change.before == change.after else sides:
            for line in text.split("\n") if text else ():
                click.secho(f"  {sign} {safe(line)}", fg=colour)
    if limit and len(changes) > limit:
        say(f"\nThese are the first {limit} of {len(changes):,} changes; --all lists every one.")
    if difference.same_meaning:
        say("\nNo change in meaning: the two decide every case alike.")


def _print_effect(effect: Effect, limit: int | None) -> None:
    old, new = effect.before.confusion, effect.after.confusion
    say()
    say(effect.heading, bold=True)
    say(effect.verdict)
    if effect.is_training_data:
        note("this is the training data, which flatters rules learned from it; judge a change on new rows")
    if not (effect.fixed or effect.broken or effect.other):
        return
    figures = [["accuracy", percent(old.accuracy), percent(new.accuracy)]]
    for was, now in zip(old.by_class(), new.by_class(), strict=True):
        if was.found != now.found:
            figures.append(
                [f"{now.name} found", f"{was.found:,} of {was.rows:,}", f"{now.found:,} of {now.rows:,}"]
            )
    if old.undecided or new.undecided:
        figures.append(["undecided", f"{old.undecided:,}", f"{new.undecided:,}"])
    if costs := effect.costs:
        figures.append(["cost", f"{old.cost(costs):,.10g}", f"{new.cost(costs):,.10g}"])
    say()
    print_table(["", "before", "after"], figures)
    say()
    _print_changed_rows(effect, limit)


def _print_changed_rows(effect: Effect, limit: int | None) -> None:
    """Prints at most `limit` rows of each effect: broken, fixed and neither."""

    def decision(name: str | None, rule: str | None) -> str:
        return "undecided" if name is None else f"{name} ({rule})"

    groups = groupby(effect.rows(), key=lambda row: row["effect"])
    rows = [row for _, group in groups for row in islice(group, limit)]
    print_table(
        ROW_COLUMNS[:5],
        (
            [str(row["row"]), row["effect"], row["actual"]]
            + [decision(row[side], row[f"rule_{side}"]) for side in ("before", "after")]
            for row in rows
        ),
    )
    total = len(effect.fixed) + len(effect.broken) + len(effect.other)
    if len(rows) < total:
        say(f"These are {len(rows)} of the {total:,} rows that changed; --all lists every one.")
