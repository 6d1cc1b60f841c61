import sys
from pathlib import Path

import click

from kb.cli.output import print_error, safe, say
from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules, read_stdin
from kb.grammar.printer import print_rules
from kb.grammar.syntax.statements import without_notes
from kb.store.rule_files import read_editable


@click.command("fmt")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False)
)
@click.option("--check", is_flag=True, help="Change nothing; exit with 1 if a file is not formatted.")
def command(files: tuple[str, ...], check: bool) -> None:
    """Format rule files in place, keeping their comments. FILE `-` goes from stdin to stdout."""
    failed = False
    for file in files:
        try:
            failed |= _format(file, check) and check
        except KbError as error:
            print_error(error)
            failed = True
    if failed:
        click.get_current_context().exit(1)


def _format(file: str, check: bool) -> bool:
    """Formats or checks one file, and returns whether it needed formatting."""
    source, text = ("stdin", read_stdin()) if file == "-" else (file, read_editable(Path(file)))
    formatted = print_rules(parse_rules(text, source))
    if "#>" in text and without_notes(text) == formatted:
        formatted = text  # An export counts as formatted, and keeps its notes.
    differs = formatted != text
    if file == "-" and not check:
        click.echo((safe(formatted) if sys.stdout.isatty() else formatted).encode(), nl=False)
    elif not differs:
        say(f"{source} is already formatted.", err=True)
    elif check:
        say(f"{source} is not formatted; run `kb fmt` on it.", err=True)
    else:
        with whole_file(file) as draft:
            draft.write_bytes(formatted.encode())
        say(f"Formatted {source}.", err=True)
    return differs
