"""The first page: what the store holds, and the ways to start."""

from functools import partial
from pathlib import Path

from nicegui import html, run, ui

from kb.grammar.messages import KbError
from kb.store import check_name
from kb.store.store import Store, Version
from kb.store.working import Unsaved, unsaved_work
from kb.views.changes import local_time
from kb.wording import counted
from kb.workbench.desk import Desk
from kb.workbench.drawing import View
from kb.workbench.frame import (
    actions,
    address,
    box,
    button,
    dialog,
    header,
    open_unsaved,
    reporting,
    upload_button,
)
from kb.workbench.importing import import_file

EMPTY_POLICY = """\
# A policy to start from. Put your own names, and your own rules, in place of these.
target decision: accept, decline
attribute age: number; required

decide by first  # the first rule that holds decides
  minor: if age < 18 then decline because "applicants must be adults"
otherwise accept
"""


def home_page(desk: Desk) -> None:
    with header("Workbench"):
        ui.space()
        html.span(desk.path.name).classes("soft").props.update(title=f"The store: {desk.path}")
    with box("home"):
        fault = View().props("role=alert")
        with reporting(fault):
            _stored(desk.store())
        html.h2("Start something new")
        with box("starts"):
            with box("start"):
                html.h3("Learn from a table")
                html.p("Bring past cases with their outcomes, as CSV, Excel, Parquet or JSON.")
                for name in list(desk.tables)[-3:]:
                    button(
                        name, partial(ui.navigate.to, address("table", table=name)), "table_chart", main=True
                    )
                upload_button(desk, "Choose a table", partial(_open_table, desk), fault, not desk.tables)
            with box("start"):
                html.h3("Write a policy")
                html.p("Start from a few lines. kb checks each rule as you type it.")
                button("New policy", lambda: _ask_for_name(desk), "edit_note")
            with box("start"):
                html.h3("Import rules")
                html.p("Bring a rule file, a workbook, a DMN model, or a table such as a rate card.")
                upload_button(desk, "Choose a file", partial(import_file, desk), fault)


def _stored(store: Store) -> None:
    versions, approved, unsaved = store.latest(), store.approved(), unsaved_work(store)
    if not (versions or unsaved):
        html.p("Rules that you can read, test on your own rows, and approve.").classes("welcome")
        return
    html.h2("Your rules")
    with box("names"):
        for version in sorted(versions, key=lambda each: each.created, reverse=True):
            _version_row(version, approved.get(version.name))
        for work in unsaved:
            _unsaved_row(work)


def _version_row(version: Version, approved: int | None) -> None:
    with ui.link(target=address("rules", name=version.name)):
        html.strong(version.name)
        by = f" by {version.author}" if version.author else ""
        saved = f"Version {version.version}, saved {local_time(version.created)}{by}"
        html.span(f"{saved} · {counted(version.rule_count, 'rule')}").classes("soft")
        if approved:
            html.span("Approved" if version.is_approved else f"Version {approved} is approved").classes(
                "chip good"
            )


def _unsaved_row(work: Unsaved) -> None:
    with ui.link(target=address("rules", name=work.name, unsaved=work.key)):
        html.strong(work.name)
        html.span(f"Edited {local_time(work.changed)} by {work.author}").classes("soft")
        html.span("Not saved").classes("chip warning")


async def _open_table(desk: Desk, path: Path) -> None:
    """The table's page says what is wrong with a bad file, beside the options that may settle it."""
    try:
        await run.io_bound(desk.open_table, path)
    except KbError:
        if desk.tables[path.name].path != path:
            raise
    ui.navigate.to(address("table", table=path.name))


def _ask_for_name(desk: Desk) -> None:
    async def start() -> None:
        copy = desk.new_copy(check_name(name.value.strip()))
        if copy.saved:
            raise KbError("name-taken", f"there are rules called `{copy.name}` already; choose another name")
        copy.text = EMPTY_POLICY
        open_unsaved(copy)

    with dialog("New policy") as asking:
        name = ui.input("Name").props("autofocus")
        actions(asking, "Start", start, name)
