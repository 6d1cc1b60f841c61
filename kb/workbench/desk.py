"""What all the pages of one workbench share: the store, the open tables, and who is editing what."""

import json
import os
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from nicegui import Client, run, ui

from kb.base import KnowledgeBase
from kb.grammar.messages import KbError, Note
from kb.store.store import Store
from kb.store.working import Unsaved, WorkingCopy, unsaved_work
from kb.tables.cells.spelling import Names
from kb.tables.formats.held import HeldTable
from kb.tables.formats.opening import open_source
from kb.tables.options import DEFAULTS, ReadOptions

BROWSER_COOKIE, _AUTHOR_COOKIE = "kb-browser", "kb-author"
COOKIE_SECONDS = 365 * 24 * 3600


@dataclass(frozen=True)
class OpenTable:
    """`data` is None if the file could not be read with these options, and `fault` then says why."""

    path: Path
    options: ReadOptions
    data: HeldTable | None = None
    fault: KbError | None = None

    def has_columns_of(self, base: KnowledgeBase) -> bool:
        needed = [each.name for each in base.rules.used_attributes]
        return self.data is not None and None not in Names(self.data.columns).find_each(needed)

    def weighing(self, base: KnowledgeBase) -> dict[str, Any]:
        """The `count` or `weight` column of the rules' last fit, if this table has it and the outcomes."""
        names, settings = Names(self.data.columns if self.data else ()), base.record.settings
        if all(names.find(each.target.name) is None for each in base.rules.deciders):
            return {}
        named = {key: settings[key] for key in ("count", "weight") if isinstance(settings.get(key), str)}
        found = {key: name for key, name in named.items() if names.find(name) is not None}
        return {"count": 1} | found if "weight" in found else found

    def weight_for(self, base: KnowledgeBase) -> str | None:
        """The column that says how much each row counts in a measure."""
        return next((each for each in self.weighing(base).values() if each != 1), None)


class Desk:
    """`tables` are by file name, the latest last. `notes` wait for the page that shows a name's rules."""

    def __init__(self, store: Path, uploads: Path) -> None:
        self.path, self._uploads = store, uploads
        self.tables: dict[str, OpenTable] = {}
        self.notes: dict[str, tuple[Note, ...]] = {}
        self.chosen_tables: dict[str, str] = {}
        self._sources: dict[str, ExitStack] = {}
        self._editors: dict[str, Client] = {}
        self._started = datetime.now(UTC).isoformat(timespec="microseconds")

    def close(self) -> None:
        for source in self._sources.values():
            source.close()

    def store(self) -> Store:
        """The store, under the name that this browser last gave."""
        return Store(self.path, unquote(ui.context.client.request.cookies.get(_AUTHOR_COOKIE, "")))

    def signed(self, store: Store, author: str) -> Store:
        """Gives the store this author, whom the browser remembers."""
        if not author.strip():
            raise KbError("no-author", "give your name, which is recorded with the version")
        store.author = author.strip()
        cookie = f"{_AUTHOR_COOKIE}={quote(store.author)}; Path=/; Max-Age={COOKIE_SECONDS}; SameSite=Lax"
        ui.run_javascript(f"document.cookie = {json.dumps(cookie)}")
        return store

    def place_for(self, name: str) -> Path:
        """Where to put an upload. It has a folder of its own, so that it keeps its name."""
        return Path(tempfile.mkdtemp(dir=self._uploads)) / (name or "upload")

    def open_table(self, path: Path, options: ReadOptions = DEFAULTS) -> OpenTable:
        """A bad file raises a KbError. It is still listed, for its options to be set, unless it would take
        the place of a good one.
        """
        name = path.name
        with ExitStack() as stack:
            try:
                data = HeldTable(path, stack.enter_context(open_source(path, options)))
            except KbError as fault:
                if not (name in self.tables and self.tables[name].data):
                    self.tables.pop(name, None)
                    self.tables[name] = OpenTable(path, options, fault=fault)
                raise
            with self._sources.get(name, ExitStack()):
                self._sources[name] = stack.pop_all()
        self.tables.pop(name, None)
        self.tables[name] = OpenTable(path, options, data)
        return self.tables[name]

    def table_for(self, name: str, base: KnowledgeBase | None) -> str | None:
        """The table chosen for a name, or else the latest with the columns of one of its decisions."""
        if name in self.chosen_tables:
            return self.chosen_tables[name]
        decisions = [base.only(each.target.name) for each in base.rules.deciders] if base else []
        for label, table in reversed(self.tables.items()):
            if any(map(table.has_columns_of, decisions)):
                return label
        return None

    def new_copy(self, name: str) -> WorkingCopy:
        return WorkingCopy(self.store(), name, browser())

    async def working_copy(self, name: str, wanted: str | None) -> tuple[WorkingCopy, Unsaved | None]:
        """The copy for this page, and the unsaved work that it resumes: the `wanted`, or else this person's.

        Work that another page has open is copied, so that two pages never write to one file.
        """
        store, client = self.store(), ui.context.client
        kept = [each for each in await run.io_bound(unsaved_work, store) if each.name == name]
        resumed = next((each for each in kept if each.key == wanted), None)
        resumed = resumed or next((each for each in kept if self._is_own(each, store.author)), None)
        copy = await run.io_bound(WorkingCopy, store, name, browser(), resumed)
        if resumed and self._is_open_elsewhere(resumed):
            copy.key = os.urandom(16).hex()
        self._editors[copy.key] = client
        client.on_delete(lambda: self._leave(copy.key, client))
        return copy, resumed

    def _is_own(self, work: Unsaved, author: str) -> bool:
        """After a restart the browser may be another, so the name must do."""
        is_same = work.owner == browser() or (work.changed < self._started and work.author == author)
        return is_same and not self._is_open_elsewhere(work)

    def _is_open_elsewhere(self, work: Unsaved) -> bool:
        editor = self._editors.get(work.key)
        return bool(editor and editor.has_socket_connection and editor.tab_id != ui.context.client.tab_id)

    def _leave(self, key: str, client: Client) -> None:
        with suppress(KeyError):
            if self._editors[key] is client:
                del self._editors[key]


def browser() -> str:
    return ui.context.client.request.cookies.get(BROWSER_COOKIE, "")
