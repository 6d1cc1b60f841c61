"""Saves the text as a version, and settles it with one that someone else saved meanwhile."""

from collections.abc import Awaitable, Callable

from nicegui import html, run, ui

from kb.base import KnowledgeBase
from kb.changes.diff import diff
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.views.changes import changes_view, local_time
from kb.workbench.drawing import View
from kb.workbench.frame import actions, box, button, dialog
from kb.workbench.session import Session


def ask_to_save(session: Session, on_saved: Callable[[], None]) -> None:
    copy = session.copy

    async def save(after: int | None = None) -> None:
        session.desk.signed(copy.store, author.value)
        try:
            saved = await run.io_bound(copy.save, message.value.strip(), after)
        except KbError as error:
            if error.code != "newer-version":
                raise
            await settle(session, save)
            if not copy.is_changed or copy.parent != parent:
                asking.close()
            return
        asking.close()
        session.set_text(saved.text)
        on_saved()
        ui.notify(f"Saved as version {saved.version}.")

    parent, approved = copy.parent, copy.store.approved().get(copy.name)
    with dialog("Save a new version") as asking:
        message = ui.input("What changed, and why").props("autofocus")
        author = ui.input("Your name", value=copy.store.author)
        if approved:
            html.p(f"Version {approved} stays in use until another is approved.").classes("hint")
        else:
            html.p("No version is approved, so kb's service decides with the newest.").classes("hint")
        actions(asking, "Save", save, message, author)


async def settle(session: Session, save_anyway: Callable[[int], Awaitable[None]]) -> None:
    """Shows what the newest version changed, and waits for a choice."""
    copy = session.copy
    version = (await run.io_bound(copy.store.history, copy.name))[0]
    newer = await run.io_bound(copy.store.load, version.reference)
    changes = await run.io_bound(diff, copy.saved or KnowledgeBase(RuleSet()), newer)
    merged = await run.io_bound(copy.merged_with, newer)
    with dialog(f"Version {version.version} was saved while you edited", wide=True) as asking:
        why = f": “{version.message}”" if version.message else "."
        saved = f"{version.author or 'Someone'} saved it on {local_time(version.created)}"
        html.p(f"{saved}{why} Yours is not saved yet.")
        View(changes_view(changes)).classes("scrolling")
        if merged is None:
            html.p("You both changed the same lines, so the two cannot be combined.").classes("hint")
        with box("actions"):
            button("Cancel", asking.close)
            button("Save mine without their changes", lambda: asking.submit("mine"))
            if merged is not None:
                button("Combine both", lambda: asking.submit("both"), main=True)
    choice = await asking
    if choice == "mine":
        await save_anyway(version.version)
    elif choice == "both" and merged is not None:
        copy.move_to(newer, merged)
        session.set_text(merged)
        ui.notify("The text now has both sets of changes. Check them, and save again.")
