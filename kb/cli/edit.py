"""The commands for rules written by hand: `edit`, `import`, `check` and `fmt`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import (
    announce,
    note,
    print_error,
    print_rows,
    print_warnings,
    safe,
    say,
    suggest,
    suggest_diff,
)
from kb.cli.progress import watching
from kb.exchange.formats import placed
from kb.exchange.workbook import DoubtfulCell
from kb.files import whole_file
from kb.grammar import rewriting
from kb.grammar.messages import KbError, command_text
from kb.grammar.model import RuleSet
from kb.grammar.parser import read_stdin, read_text
from kb.grammar.problems import Findings, Problem, RuleError
from kb.loading import names_a_file
from kb.store import as_file_name
from kb.store.drafts import Draft
from kb.store.rule_files import read_editable
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import counted

MOST_ROUNDS = 10  # Ends the loop if the editor is a script that never fixes the errors.
PROBLEM_COLUMNS = [field.name for field in fields(Problem) if field.compare]


@click.command("edit")
@shared.kb_argument
@shared.message_option
@shared.db_option
def edit_command(reference: str | None, message: str, db: Path) -> None:
    """Edit the rules in $VISUAL or $EDITOR, check them, and save a new version.

    A draft with errors or failing examples reopens with them marked. Leave it unchanged to stop: it is
    kept, and the next `kb edit` resumes it. A .rules file is written back, and not saved in the store.
    """
    if reference and names_a_file(reference):
        _edit_file(Path(reference), db)
    else:
        _edit_version(kb.Store(db), reference, message)


def _edit_version(store: kb.Store, reference: str | None, message: str) -> None:
    base = store.load(reference)
    newest = store.history(base.name)[0].version
    path = store.path.with_name(f"{as_file_name(base.reference)}.draft.rules")
    with _open(path, base.export(), base.reference) as draft:
        edited = store.edited(base, kb.KnowledgeBase(_until_valid(draft), written=draft.text()))
        if not _worth_saving(edited.rules, edited.text != base.text):
            return
        saved = store.save(edited, message=message, action="edit", parent=base.version)
    if saved.version != newest + 1:
        note(f"a version was saved while you edited, and {saved.reference} lacks its changes; see `kb log`")
    announce(saved)
    suggest_diff(store.path, base, saved)


def _edit_file(path: Path, db: Path) -> None:
    text = read_editable(path)
    with _open(path.with_suffix(".draft.rules"), text, str(path)) as draft:
        if not _worth_saving(_until_valid(draft), draft.is_changed()):
            return
        draft.copy_to(path)
    print_warnings(kb.load(path))
    say(f"Wrote {path}.", err=True)
    suggest(db, "import", path)


def _worth_saving(rules: RuleSet, changed: bool) -> bool:
    if changed and rules != RuleSet():
        return True
    say("Nothing changed." if rules.target else "The draft is empty; nothing saved.", err=True)
    return False


@contextmanager
def _open(path: Path, text: str, reference: str) -> Iterator[Draft]:
    """Opens or resumes a draft. It is deleted if the block succeeds, and kept if the block fails."""
    if path.exists():
        note(f"resuming your draft {path}; delete it to start afresh")
    draft = Draft(path, text)
    try:
        yield draft
    except BaseException:
        if draft.is_changed():
            resume = command_text("kb", "edit", reference)
            note(f"nothing was saved. Your draft is kept in {path}, and `{resume}` resumes it.")
        else:
            path.unlink(missing_ok=True)
        raise
    path.unlink()


def _until_valid(draft: Draft) -> RuleSet:
    """Reopens the editor until the draft has no errors. Raises if a marked draft is left as it is."""
    rounds = 0
    while True:
        before = draft.text()
        _run_editor(draft.path)
        rounds += 1
        try:
            rules = draft.rules()
            kb.KnowledgeBase(rules, written=read_text(draft.path)).require_no_errors(str(draft.path))
            return rules
        except RuleError as error:
            if rounds == MOST_ROUNDS or (rounds > 1 and draft.text() == before):
                raise
            draft.mark(error)


def _run_editor(path: Path) -> None:
    try:
        click.edit(filename=str(path))
    except click.ClickException as error:
        raise KbError(
            "editor-failed",
            f"{error.message}. Set EDITOR to your editor, or use `kb export -o FILE` and `kb import FILE`.",
        ) from None


@click.command("import")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option("--name", metavar="NAME", help="The name to save under. [default: the file's stem]")
@click.option(
    "--target", "targets", metavar="COL", multiple=True, help="A result in a plain table. Repeatable."
)
@click.option(
    "--into",
    metavar="KB",
    shell_complete=shared.complete_reference,
    help="Put a plain table in place of one stage of KB, and keep the rest.",
)
@click.option("--stage", metavar="NAME", help="That stage's name or number, if several could take it.")
@shared.ignore_option
@shared.message_option
@shared.db_option
@shared.read_options
def import_command(
    file: str,
    name: str | None,
    targets: tuple[str, ...],
    into: str | None,
    stage: str | None,
    ignore: tuple[str, ...],
    message: str,
    db: Path,
    reading: ReadOptions,
) -> None:
    """Check the rule file, workbook or DMN model FILE, or - for stdin, and save it as a new version.

    With --target or --into, FILE is a plain table, such as a rate card, and each row becomes a rule.
    """
    store, is_unnamed = kb.Store(db), name is None
    if targets or into or stage or ignore or reading != DEFAULTS:
        policy = kb.load(into, db) if into else None
        base = kb.from_table(file, targets, into=policy, stage=stage, ignore=ignore, options=reading)
        note(*base.notes)
        name = name or base.name
        parent = policy.version if policy and policy.name == name else None
        saved = store.save(replace(base, notes=()), name, message, action="import", parent=parent)
    else:
        saved = _import_rules(store, file, name, message)
    note(*saved.notes)
    announce(saved)
    if saved.version and saved.version > 1:
        suggest_diff(db, replace(saved, version=saved.version - 1), saved)
    elif is_unnamed and len(store.names()) > 1:
        note(f"`{saved.name}` is a new name. To save a version of an existing one, import with --name.")


def _import_rules(store: kb.Store, file: str, name: str | None, message: str) -> kb.KnowledgeBase:
    try:
        return store.import_file(file, name, message)
    except RuleError as error:
        raise placed(error, Path(file)) from None
    except KbError as error:
        if error.code == "table-for-rules":
            error.command_line += ". To make a rule of each row, name the results with --target"
        raise


@click.command("check")
@shared.kb_argument
@click.option("--data", type=shared.DATA, metavar="DATA", help="Also try the rules on this table.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "csv", "json"]),
    default="text",
    help="Print the problems for people, or as data.",
)
@shared.db_option
@shared.read_options
def check_command(
    reference: str | None, data: str | None, strict: bool, output_format: str, db: Path, reading: ReadOptions
) -> None:
    """Find errors and likely mistakes in KB, which is NAME, NAME@VERSION or a .rules file."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=DoubtfulCell) as doubts:
            base = kb.load(reference, db)
    except RuleError as error:
        if output_format != "text":
            print_rows(PROBLEM_COLUMNS, map(asdict, error.problems), output_format)
        raise
    with watching() if data else nullcontext():
        findings = kb.check(base, data, options=reading)
    cells = [each.message.problem for each in doubts or () if isinstance(each.message, DoubtfulCell)]
    findings = Findings([*cells, *findings], findings.notes)
    if output_format != "text":
        print_rows(PROBLEM_COLUMNS, map(asdict, findings), output_format)
    elif findings:
        click.echo(placed(RuleError(findings, base.written or base.text, base.reference), base.path))
    note(*findings.notes)
    counts = {"error": len(findings.errors), "warning": len(findings) - len(findings.errors)}
    outcome = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    say(f"{base.reference}: {outcome or 'no problems found'}.", err=True)
    if findings.errors or (strict and findings):
        click.get_current_context().exit(1)


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors always pass this.
def lsp_command() -> None:
    """Run a language server for rule files, on stdin and stdout. An editor starts this for you."""
    from kb.lsp.server import server

    with open(sys.stdout.fileno(), "wb", closefd=False) as replies:  # The server closes what it is given.
        server.start_io(stdout=replies)


@click.command("fmt")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False)
)
@click.option("--check", is_flag=True, help="Change nothing; exit with 1 if a file is not formatted.")
def fmt_command(files: tuple[str, ...], check: bool) -> None:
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
    formatted = rewriting.formatted(text, source)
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
