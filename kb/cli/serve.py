import os
from pathlib import Path

import click

from kb.cli import options as shared
from kb.cli.output import note, say
from kb.serve import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE


@click.command("serve")
@click.option(
    "--host",
    default=DEFAULT_HOST,
    metavar="ADDRESS",
    help=f"Listen on this address. Any but loopback needs a token. [default: {DEFAULT_HOST}]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="N",
    help=f"Listen on this port; 0 takes a free one. [default: {DEFAULT_PORT}]",
)
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"A file with the token that callers must send. [default: the token in {TOKEN_VARIABLE}]",
)
@shared.db_option
def command(host: str, port: int, token_file: Path | None, db: Path) -> None:
    """Decide cases over HTTP with the rules in the store, until stopped. It never writes the store."""
    from kb.serve.server import Service

    token = token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get(TOKEN_VARIABLE)
    service = Service(db, host=host, port=port, token=token)
    say(f"Serving {db} at {service.url} until you press Ctrl-C.", err=True)
    note(*service.notes)
    service.run()
