"""The commands that put rules to use elsewhere: `export`, `report` and `serve`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

import kb
from kb.cli import options as shared
from kb.cli.output import highlight, note, safe, say, suggest
from kb.cli.progress import watching
from kb.exchange.formats import FORMATS, export_endings, format_of, loadable, writers
from kb.exchange.sql.dialects import DIALECTS
from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.serve import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE
from kb.store.rule_files import names_a_table
from kb.tables.options import ReadOptions


@click.command("export")
@shared.kb_argument
@shared.output_option
@click.option(
    "--format", "name", type=click.Choice(list(writers())), help="[default: by the ending of -o, else rules]"
)
@click.option("--dialect", type=click.Choice(list(DIALECTS)), help="For SQL. [default: sqlite]")
@click.option("--table", metavar="NAME", help="The table that the SQL reads. [default: data]")
@click.option("--scores", is_flag=True, default=None, help="For SQL: add each class's score.")
@click.option("--reasons", type=click.IntRange(0), metavar="N", help="For SQL: add a card's N main reasons.")
@shared.db_option
def export_command(
    reference: str | None, output: Path | None, name: str | None, db: Path, **given: Any
) -> None:
    """Write the rules as editable text, JSON, SQL, Python, JavaScript, PMML, DMN or Excel."""
    chosen = {key: value for key, value in given.items() if value is not None}
    suited = [each for each in writers() if chosen.keys() <= set(FORMATS[each].options)]
    by_ending = output and export_endings().get(output.suffix.lower())
    if output and names_a_table(output) and not (by_ending and name in (None, by_ending)):
        raise KbError(
            "table-for-text",
            f"{output} is the name of a table, and `kb export` writes text, or a workbook of rules. "
            f"Try -o {output.with_suffix(FORMATS[name or suited[0]].endings[0])}, "
            "or `kb show rules --format csv`.",
        )
    name = name or (format_of(output) if output else suited[0])
    if name not in suited:
        flags = " and ".join(f"--{key}" for key in chosen)
        raise click.UsageError(f"{flags} {'go' if len(chosen) > 1 else 'goes'} with --format {suited[0]}")
    base = kb.load(reference, db)
    exported: str | bytes = base.export(name, **chosen)
    data = exported if isinstance(exported, bytes) else (exported.rstrip("\n") + "\n").encode()
    if output is None:
        if not sys.stdout.isatty():
            click.echo(data, nl=False)
        elif isinstance(exported, bytes):
            raise KbError("binary-to-terminal", "a workbook is not for a terminal; name a file with -o")
        else:
            click.echo(highlight(data.decode()) if name == "rules" else safe(data.decode()), nl=False)
        return
    with whole_file(output, inputs=[path for path in (db, base.path) if path]) as draft:
        draft.write_bytes(data)
    say(f"Wrote {base.reference} to {output}.", err=True)
    if name in loadable() and base.version:
        suggest(db, "import", output, "--name", base.name)


@click.command("report")
@shared.kb_argument
@click.option("--data", type=shared.DATA, metavar="DATA", help="Measure and draw the rules on this table.")
@click.option("--weight", metavar="COL", help="Count each row of --data by this column.")
@click.option("--by", metavar="COL", help="Compare the groups of this column of --data, and their fairness.")
@click.option(
    "--value", metavar="COL", help="Give cut-offs and each rule's worth in this column's money too."
)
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
@shared.read_options
def report_command(
    reference: str | None,
    data: str | None,
    weight: str | None,
    by: str | None,
    value: str | None,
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
            by=by,
            value=value,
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
def serve_command(host: str, port: int, token_file: Path | None, db: Path) -> None:
    """Decide cases over HTTP with the rules in the store, until stopped. It never writes the store."""
    from kb.serve.server import Service

    token = token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get(TOKEN_VARIABLE)
    service = Service(db, host=host, port=port, token=token)
    say(f"Serving {db} at {service.url} until you press Ctrl-C.", err=True)
    note(*service.notes)
    service.run()
