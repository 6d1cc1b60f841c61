"""The command that opens the workbench."""

from pathlib import Path

import click

from kb.cli import options as shared
from kb.cli.output import say
from kb.tables.options import ReadOptions
from kb.workbench import DEFAULT_PORT


@click.command("workbench")
@click.argument("data", type=shared.DATA, required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"Listen on this port; 0 takes a free one. [default: {DEFAULT_PORT}, or else a free one]",
)
@click.option("--browser/--no-browser", default=True, help="Whether to open the page in your browser.")
@shared.db_option
@shared.read_options
def workbench_command(
    data: str | None, port: int | None, browser: bool, db: Path, reading: ReadOptions
) -> None:
    """Learn, edit, test and approve rules in your browser, until stopped. DATA is a table to start with.

    It listens on this machine only, and serves whoever has the token in the address that it prints.
    """
    from kb.workbench.server import Workbench

    workbench = Workbench(db, port)
    if data:
        workbench.open_table(data, reading)
    say(f"The workbench for {db} runs until you press Ctrl-C. Open it at:", err=True)
    click.echo(workbench.url)
    workbench.run(browser)
