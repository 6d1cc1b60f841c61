from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import kb
from kb.cli import options as shared
from kb.cli.output import note, say
from kb.cli.saving import announce, print_warnings, suggest, suggest_diff
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.grammar.parser import read_text
from kb.grammar.problems import RuleError
from kb.grammar.shells import command_text
from kb.loading import names_a_file
from kb.store.drafts import Draft
from kb.store.names import as_file_name
from kb.store.rule_files import read_editable

MOST_ROUNDS = 10  # Ends the loop if the editor is a script that never fixes the errors.


@click.command("edit")
@shared.kb_argument
@shared.message_option
@shared.db_option
def command(reference: str | None, message: str, db: Path) -> None:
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
