"""The commands about stored versions: `list`, `log`, `diff`, `approve` and `revert`."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.drawing import draw
from kb.cli.output import announce, note, print_json, print_rows, say
from kb.cli.progress import watching
from kb.grammar.messages import KbError
from kb.store import AUTHOR_VARIABLE
from kb.tables.options import ReadOptions
from kb.views.changes import approvals_view, diff_view, versions_grid

if TYPE_CHECKING:
    from kb.store.store import Version

_ORIGIN_COLUMNS = ["name", "version", "parent", "created", "action", "method", "hand_edited"]
VERSION_COLUMNS = [*_ORIGIN_COLUMNS, "rules", "conditions", "accuracy", "message", "author", "approved"]
JSON_VERSION_COLUMNS = [
    *VERSION_COLUMNS,
    "approvals",
    "settings",
    "seed",
    "data",
    "fingerprint",
    "kb_version",
]
CHANGED_ROW_COLUMNS = ["row", "effect", "actual", "before", "after", "rule_before", "rule_after"]


@click.command("list")
@shared.format_option
@shared.db_option
def list_command(output_format: str, db: Path) -> None:
    """List each name in the store, with its newest version."""
    store = kb.Store(db)
    versions = store.latest()
    if versions or output_format != "table":
        _print_versions(versions, ["name", "version", "method", "rules", "accuracy", "saved"], output_format)
    for name, approved in store.approved().items():
        if not any(each.is_approved for each in versions if each.name == name):
            note(f"the approved version of `{name}` is {approved}, which is not its newest")
    if not versions:
        note(f"there are no rules in {db} yet. Start with `kb learn DATA` or `kb import FILE`.")


@click.command("log")
@click.argument("name", required=False, shell_complete=shared.complete_reference)
@shared.format_option
@shared.db_option
def log_command(name: str | None, output_format: str, db: Path) -> None:
    """List the versions of NAME, newest first, and their approvals.

    Accuracy is on rows not learned from, so only a version that decides as learned has one.
    """
    versions = kb.Store(db).history(name)
    _print_versions(
        versions, ["version", "saved", "action", "rules", "accuracy", "message", "author"], output_format
    )
    if output_format == "table" and any(each.approvals for each in versions):
        say()
        draw(approvals_view(versions))


def _print_versions(versions: list[Version], table_columns: list[str], output_format: str) -> None:
    if output_format == "table":
        draw([versions_grid(versions, table_columns)])
    else:
        columns = JSON_VERSION_COLUMNS if output_format == "json" else VERSION_COLUMNS
        print_rows(columns, map(_as_row, versions), output_format)


def _as_row(version: Version) -> dict[str, Any]:
    record = version.record
    return {
        **vars(version),
        **vars(record),
        "approved": version.is_approved,
        "approvals": list(map(asdict, version.approvals)),
        "rules": version.rule_count,
        "conditions": version.condition_count,
        "accuracy": record.validation and record.validation.accuracy,
        "data": record.training and record.training.source,
        "fingerprint": record.training and record.training.fingerprint,
    }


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
@shared.read_options
def diff_command(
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
    from kb.changes.lines import Change

    after = kb.load(second or first, db)
    before = kb.load(first, db) if second else _previous(after, db)
    with watching() if data else nullcontext():
        difference = kb.diff(before, after, data, weight=weight, target=target, options=reading)
    effect = difference.effect
    if output_format == "json":
        print_json(difference.to_dict())
    elif output_format == "csv" and effect:
        print_rows(CHANGED_ROW_COLUMNS, effect.rows(), "csv")
    elif output_format == "csv":
        print_rows([field.name for field in fields(Change)], map(asdict, difference.changes), "csv")
    else:
        draw(diff_view(difference, everything))
    if effect:
        note(*effect.notes)


def _previous(base: KnowledgeBase, db: Path) -> KnowledgeBase:
    if base.version is None or base.version == 1:
        raise KbError(
            "no-earlier-version", f"{base.reference} has no earlier version; name two to compare: kb diff A B"
        )
    return kb.load(f"{base.name}@{base.version - 1}", db)


@click.command("approve")
@click.argument("reference", metavar="NAME@VERSION", shell_complete=shared.complete_reference)
@shared.message_option
@click.option(
    "--by", metavar="PERSON", help=f"Who approves. [default: ${AUTHOR_VARIABLE}, else your login name]"
)
@shared.db_option
def approve_command(reference: str, message: str, by: str | None, db: Path) -> None:
    """Record that a version is approved. NAME@approved then means it, and `kb serve` decides with it.

    Nothing erases an approval. To go back, approve an earlier version. kb records the name that it is
    given, which is no proof of identity.
    """
    approval = kb.Store(db, by).approve(reference, message)
    say(f"Approved {approval.name}@{approval.version} as {approval.approver}.", err=True)


@click.command("revert")
@click.argument("reference", metavar="NAME@VERSION", shell_complete=shared.complete_reference)
@shared.message_option
@shared.db_option
def revert_command(reference: str, message: str, db: Path) -> None:
    """Save an earlier version again as the newest. Nothing is deleted."""
    announce(kb.Store(db).revert(reference, message))
