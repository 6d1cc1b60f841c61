"""Opens an uploaded rule file, workbook, DMN model or plain table as unsaved work."""

import warnings
from pathlib import Path
from typing import NamedTuple

from nicegui import html, run, ui

from kb.exchange.formats import PlacedError, reader_of
from kb.exchange.workbook import DoubtfulCell
from kb.grammar.messages import KbError, Note
from kb.grammar.problems import LINE_BREAK, RuleError
from kb.loading import from_table
from kb.store import name_from_path
from kb.store.rule_files import load_file
from kb.store.working import WorkingCopy
from kb.tables.formats.opening import open_source
from kb.tables.options import DEFAULTS
from kb.workbench.desk import Desk, browser
from kb.workbench.frame import actions, dialog, open_unsaved


class Upload(NamedTuple):
    """Rule text with its notes, or else the `columns` of a plain table."""

    text: str = ""
    notes: tuple[Note, ...] = ()
    columns: tuple[str, ...] = ()


def _read(path: Path) -> Upload:
    """A rule file with errors is taken as it is, so that they can be corrected here."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=DoubtfulCell) as warned:
            base = load_file(path)
    except RuleError as error:
        if isinstance(error, PlacedError) or error.problems[0].code in ("encoding", "limit"):
            raise
        return Upload(error.text)
    except KbError as error:
        if error.code != "table-for-rules":
            raise
        with open_source(path, DEFAULTS) as source:
            return Upload(columns=source.names)
    doubts = (
        Note("doubtful-cell", str(each.message)) for each in warned or () if each.category is DoubtfulCell
    )
    return Upload(base.text if reader_of(path) else base.written or "", (*base.notes, *doubts))


async def import_file(desk: Desk, path: Path) -> None:
    upload = await run.io_bound(_read, path)

    async def start() -> None:
        copy = await run.io_bound(WorkingCopy, store, name.value.strip(), owner)
        text, notes, columns = upload
        if columns:
            base = await run.io_bound(from_table, path, results.value, into=copy.saved)
            text, notes = await run.io_bound(str, base), base.notes
        copy.text, copy.action = "\n".join(LINE_BREAK.split(text)), "import"
        desk.notes[copy.name] = notes
        open_unsaved(copy)

    store, owner = desk.store(), browser()
    with dialog(f"Import {path.name}") as asking:
        if upload.columns:
            html.p("Each row becomes a rule. Under a name that exists, the rows replace that policy's table.")
            results = ui.select(
                list(upload.columns), label="Results", multiple=True, value=[upload.columns[-1]]
            )
            results.props("use-chips")
        else:
            html.p("It opens as unsaved work. Under a name that exists, it is an edit of that name.")
        name = ui.input("Name", value=name_from_path(path), autocomplete=store.names()).props("autofocus")
        actions(asking, "Open", start, name)
