import sys
from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import highlight, safe, say
from kb.cli.saving import suggest
from kb.export.sql.dialects import DIALECTS
from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.store.rule_files import names_a_table


@click.command("export")
@shared.kb_argument
@shared.output_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["rules", "json", "sql"]),
    help="[default: by the ending of -o, else rules]",
)
@click.option("--dialect", type=click.Choice(list(DIALECTS)), help="For SQL. [default: sqlite]")
@click.option("--table", metavar="NAME", help="The table that the SQL reads. [default: data]")
@shared.db_option
def command(
    reference: str | None, output: Path | None, output_format: str | None, db: Path, **sql: str | None
) -> None:
    """Write the rules as editable text, as JSON, or as one SQL query."""
    chosen = {key: value for key, value in sql.items() if value is not None}
    ending = output.suffix.lower()[1:] if output else ""
    output_format = output_format or (ending if ending in ("json", "sql") else "sql" if chosen else "rules")
    if chosen and output_format != "sql":
        raise click.UsageError("--dialect and --table go with --format sql")
    if output and names_a_table(output):
        raise KbError(
            "TODO",
            f"{output} is the name of a table, and `kb export` writes text. "
            f"Try -o {output.with_suffix('.' + output_format)}, or `kb show rules --format csv`.",
        )
    base = kb.load(reference, db)
    text = base.export(output_format, **chosen).rstrip("\n") + "\n"
    if output is None:
        if sys.stdout.isatty():
            click.echo(highlight(text) if output_format == "rules" else safe(text), nl=False)
        else:
            click.echo(text.encode(), nl=False)
        return
    with whole_file(output, inputs=[path for path in (db, base.path) if path]) as draft:
        draft.write_bytes(text.encode())
    say(f"Wrote {base.reference} to {output}.", err=True)
    if output_format == "rules" and base.version:
        suggest(db, "import", output, "--name", base.name)
