from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.saving import announce


@click.command("revert")
@click.argument("reference", metavar="NAME@VERSION", shell_complete=shared.complete_reference)
@shared.message_option
@shared.db_option
def command(reference: str, message: str, db: Path) -> None:
    """Save an earlier version again as the newest. Nothing is deleted."""
    announce(kb.Store(db).revert(reference, message))
