from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, fields
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

import kb
from kb.base import KnowledgeBase
from kb.changes.diff import Difference
from kb.changes.lines import TYPICAL_VALUES, Change
from kb.cli import options as shared
from kb.cli.output import note, print_json, print_rows, print_table, safe, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.engine.outcomes import MEASURES, print_score
from kb.grammar.messages import KbError
from kb.tables.options import ReadOptions

if TYPE_CHECKING:
    from kb.changes.effect import Effect

SHOWN_CHANGES = 60
SHOWN_ROWS = 10
SHOWN_TYPICAL_LINES = 2  # Learning again changes many typical values, which would bury the other changes.
_SHOWN_DIGITS = 9
ROW_COLUMNS = ["row", "effect", "actual", "before", "after", "rule_before", "rule_after"]


@click.command("diff")
@click.argument("first", metavar="[A]", required=False, shell_complete=shared.complete_reference)
@click.argument("second", metavar="[B]", required=False, shell_complete=shared.complete_reference)
@click.option(
    "--data",
    type=shared.DATA,
    metavar="DATA",
    help="Judge the change on this table, and list the rows that it decides otherwise.",
)
@click.option("--weight", metavar="COL", help="Count each row of --data by this column.")
@click.option("--target", metavar="NAME", help="Judge this decision on --data. [default: the main one]")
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
    weight: str | None,
    target: str | None,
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
        difference = kb.diff(before, after, data, weight=weight, target=target, options=reading)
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
        if (
            limit
            and change.subject == TYPICAL_VALUES
            and str(change.after).count("\n") >= SHOWN_TYPICAL_LINES
        ):
            say("  --all lists them.", dim=True)
            continue
        sides = [("-", "red", change.before), ("+", "green", change.after)]
        for sign, colour, text in [(" ", None, change.after)] if change.before == change.after else sides:
            for line in text.split("\n") if text else ():
                click.secho(f"  {sign} {safe(line)}", fg=colour)
    if limit and len(changes) > limit:
        say(f"\nThese are the first {limit} of {len(changes):,} changes; --all lists every one.")
    if difference.same_meaning:
        say("\nNo change in meaning: the two decide every case alike.")


def _print_effect(effect: Effect, limit: int | None) -> None:
    say()
    if len(effect.changed_by_target) > 1:
        print_table(["target", "rows that change"], effect.changed_by_target.items())
        say(f"What follows is about {effect.target.name}; --target picks another.", dim=True)
        say()
    say(effect.heading, bold=True)
    say(effect.verdict)
    if effect.is_training_data:
        note("this is the training data, which flatters rules learned from it; judge a change on new rows")
    if not effect.changed_count:
        return
    if effect.measure:
        say()
        print_table(["", "before", "after"], _figures(effect))
    say()
    _print_changed_rows(effect, limit)


def _figures(effect: Effect) -> Iterator[list[str]]:
    for name in effect.kind.change_measures:
        scores = [side.scores[name] for side in (effect.before, effect.after)]
        if None not in scores:
            yield [MEASURES[name].heading, *(print_score(name, score or 0) for score in scores)]
    if not effect.target.classes:
        return
    old, new = effect.before.confusion, effect.after.confusion
    for was, now in zip(old.by_class(), new.by_class(), strict=True):
        if was.found != now.found:
            yield [f"{now.name} found", f"{was.found:,} of {was.rows:,}", f"{now.found:,} of {now.rows:,}"]
    if old.undecided or new.undecided:
        yield ["undecided", f"{old.undecided:,}", f"{new.undecided:,}"]


def _print_changed_rows(effect: Effect, limit: int | None) -> None:
    """Prints at most `limit` rows of each effect."""

    def spelled(result: str | float | None) -> str | None:
        return f"{result:,.{_SHOWN_DIGITS}g}" if isinstance(result, float) else result

    def decision(result: str | float | None, rule: str | None) -> str:
        return (rule or "undecided") if result is None else f"{spelled(result)} ({rule})"

    groups = groupby(effect.rows(), key=lambda row: row["effect"])
    rows = [row for _, group in groups for row in islice(group, limit)]
    judged = ["effect", "actual"] * bool(effect.measure)
    print_table(
        ["row", *judged, "before", "after"],
        (
            [str(row["row"]), *(spelled(row[name]) for name in judged)]
            + [decision(row[side], row[f"rule_{side}"]) for side in ("before", "after")]
            for row in rows
        ),
    )
    total = effect.changed_count
    if len(rows) < total:
        say(f"These are {len(rows)} of the {total:,} rows that changed; --all lists every one.")
