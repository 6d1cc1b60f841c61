from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.versions import print_versions


@click.command("log")
@click.argument("name", required=False, shell_complete=shared.complete_reference)
@shared.format_option
@shared.db_option
def command(name: str | None, output_format: str, db: Path) -> None:
    """List the versions of NAME, newest first.

    Accuracy is on rows not learned from, so only a version that decides as learned has one.
    """
    columns = ["version", "saved", "action", "rules", "accuracy", "message"]
    print_versions(kb.Store(db).history(name), columns, output_format)
