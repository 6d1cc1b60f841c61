from contextlib import nullcontext
from dataclasses import asdict, fields
from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import note, print_rows, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.exchange.formats import placed
from kb.grammar.problems import Problem, RuleError
from kb.tables.options import ReadOptions
from kb.wording import counted

COLUMNS = [field.name for field in fields(Problem) if field.compare]


@click.command("check")
@shared.kb_argument
@click.option("--data", type=shared.DATA, metavar="DATA", help="Also try the rules on this table.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option("--format", "output_format", type=click.Choice(["text", "csv", "json"]), default="text")
@shared.db_option
@read_options
def command(
    reference: str | None, data: str | None, strict: bool, output_format: str, db: Path, reading: ReadOptions
) -> None:
    """Find errors and likely mistakes in KB, which is NAME, NAME@VERSION or a .rules file."""
    try:
        base = kb.load(reference, db)
    except RuleError as error:
        if output_format != "text":
            print_rows(COLUMNS, map(asdict, error.problems), output_format)
        raise
    with watching() if data else nullcontext():
        findings = kb.check(base, data, options=reading)
    if output_format != "text":
        print_rows(COLUMNS, map(asdict, findings), output_format)
    elif findings:
        click.echo(placed(RuleError(findings, base.written or base.text, base.reference), base.path))
    note(*findings.notes)
    counts = {"error": len(findings.errors), "warning": len(findings) - len(findings.errors)}
    outcome = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    say(f"{base.reference}: {outcome or 'no problems found'}.", err=True)
    if findings.errors or (strict and findings):
        click.get_current_context().exit(1)
