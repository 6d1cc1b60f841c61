from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import note
from kb.cli.saving import announce, suggest_diff
from kb.exchange.formats import placed
from kb.grammar.problems import RuleError


@click.command("import")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option("--name", metavar="NAME", help="The name to save under. [default: the file's stem]")
@shared.message_option
@shared.db_option
def command(file: str, name: str | None, message: str, db: Path) -> None:
    """Check the rule file or workbook FILE, or - for stdin, and save it as a new version."""
    store = kb.Store(db)
    try:
        saved = store.import_file(file, name, message)
    except RuleError as error:
        raise placed(error, Path(file)) from None
    note(*saved.notes)
    announce(saved)
    if saved.version and saved.version > 1:
        suggest_diff(db, store.load(f"{saved.name}@{saved.version - 1}"), saved)
    elif name is None and len(store.names()) > 1:
        note(f"`{saved.name}` is a new name. To save a version of an existing one, import with --name.")
