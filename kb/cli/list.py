from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import note
from kb.cli.versions import print_versions


@click.command("list")
@shared.format_option
@shared.db_option
def command(output_format: str, db: Path) -> None:
    """List each name in the store, with its newest version."""
    versions = kb.Store(db).latest()
    if versions or output_format != "table":
        print_versions(versions, ["name", "version", "method", "rules", "accuracy", "saved"], output_format)
    if not versions:
        note(f"there are no rules in {db} yet. Start with `kb learn DATA` or `kb import FILE`.")
