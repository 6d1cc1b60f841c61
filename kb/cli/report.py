import sys
from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.files import whole_file
from kb.tables.options import ReadOptions


@click.command("report")
@shared.kb_argument
@click.option("--data", type=shared.DATA, metavar="DATA", help="Measure and draw the rules on this table.")
@click.option("--weight", metavar="COL", help="Count each row of --data by this column.")
@click.option("--target", metavar="NAME", help="Measure this decision, where there are several.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file. [default: NAME-report.html, or stdout in a pipe]",
)
@click.option(
    "--training-rows", is_flag=True, help="Include the training rows that prototype rules are made of."
)
@shared.db_option
@read_options
def command(
    reference: str | None,
    data: str | None,
    weight: str | None,
    target: str | None,
    output: Path | None,
    training_rows: bool,
    db: Path,
    reading: ReadOptions,
) -> None:
    """Write one HTML page about the rules, to hand to a reviewer. It needs no network."""
    base = kb.load(reference, db)
    with watching() as monitor:
        page = kb.report_page(
            base,
            data,
            weight=weight,
            target=target,
            training_rows=training_rows,
            options=reading,
            monitor=monitor,
        ).encode()
    if output is None and not sys.stdout.isatty():
        click.echo(page)
        return
    output = output or Path(f"{base.name}-report.html")
    with whole_file(output, inputs=[db, base.path, data]) as draft:
        draft.write_bytes(page)
    say(f"Wrote the report on {base.reference} to {output}.", err=True)
