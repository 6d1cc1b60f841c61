import sys
from pathlib import Path
from typing import Any

import click

import kb
from kb.cli import options as shared
from kb.cli.output import highlight, safe, say
from kb.cli.saving import suggest
from kb.exchange.formats import FORMATS, export_endings, format_of, loadable, writers
from kb.exchange.sql.dialects import DIALECTS
from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.store.rule_files import names_a_table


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
def command(reference: str | None, output: Path | None, name: str | None, db: Path, **given: Any) -> None:
    """Write the rules as editable text, JSON, SQL, Python, JavaScript, PMML or Excel."""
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
