"""Finds the version that a request names, and keeps the most recently used ones ready to decide."""

import asyncio
import os
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from kb.base import KnowledgeBase
from kb.files import Location
from kb.grammar.messages import KbError
from kb.grammar.problems import RuleError
from kb.serve.messages import RequestError
from kb.store import APPROVED, NEWEST
from kb.store.schema import APPLICATION_ID, FORMAT, read_as_current, sqlite_uri
from kb.store.store import Store
from kb.wording import shown

MOST_KEPT = 64
LOCK_WAIT_SECONDS = 2.0
RECHECK_SECONDS = 1.0
"""A network's file system may show a save late, so the store is also asked this often."""
_COARSE_STEP_NS, _COARSEST_STEP_NS = 10**7, 2 * 10**9
"""The steps in which exFAT and FAT keep a file's times. HFS+ and ext3 lie between them."""
_RETRY_SECONDS = 0.01
_LOCKED = "store-locked"
_NEWEST_AND_APPROVED = f"""
select (select max(version) from versions where name = ?) as {NEWEST},
       (select version from approvals where name = ? order by id desc limit 1) as {APPROVED}
"""

Stamp = tuple[int, ...] | None
"""What changes when the store's file is written or replaced. It is None if there is no file."""
Result = TypeVar("Result")


class ReadOnlyStore(Store):
    """A store that is opened read-only and never waits for a lock. Its errors do not give its path."""

    def __init__(self, path: Location | None = None) -> None:
        super().__init__(path)
        self._file = os.fsencode(self.path)

    def stamp(self) -> Stamp:
        try:
            status = os.stat(self._file)
        except OSError:
            return None
        written = status.st_mtime_ns
        if written % _COARSE_STEP_NS == 0 and abs(time.time_ns() - written) < _COARSEST_STEP_NS:
            return (time.perf_counter_ns(),)  # Another save may get the same time, so nothing matches yet.
        return status.st_dev, status.st_ino, status.st_size, written, status.st_ctime_ns

    def newest_versions(self) -> dict[str, int]:
        rows = self._query("select name, max(version) as newest from versions group by name order by name")
        return {row["name"]: row["newest"] for row in rows}

    def contents(self, reference: str) -> dict[str, Any]:
        """All that the decisions of a reference depend on. A bare name means its approved version, if any."""
        name, at, wanted = reference.partition("@")
        (known,) = self._query(_NEWEST_AND_APPROVED, name, name) or [{NEWEST: None}]
        if not known[NEWEST]:
            raise RequestError(HTTPStatus.NOT_FOUND, "unknown-name", f"the store has no {shown(name)}")
        number = known.get(wanted, wanted) if at else known[APPROVED] or known[NEWEST]
        if number is None:
            raise RequestError(
                HTTPStatus.NOT_FOUND, "not-approved", f"no version of {shown(name)} is approved"
            )
        query = (
            "select name, version, text, settings from versions where name = ? and cast(version as text) = ?"
        )
        if not (rows := self._query(query, name, str(number))):
            fault = f"{shown(name)} has no version {shown(wanted)}; its newest is {known[NEWEST]}"
            raise RequestError(HTTPStatus.NOT_FOUND, "unknown-version", fault)
        return rows[0]

    def _query(self, sql: str, *values: object) -> list[dict[str, Any]]:
        if self.stamp() is None:
            raise _unavailable("no-store", "the store's file does not exist; the first save makes it")
        address = f"{sqlite_uri(self.path.absolute())}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=0)) as connection:
                connection.row_factory = sqlite3.Row
                marks = "select * from pragma_application_id, pragma_user_version, pragma_page_count"
                application, found_format, pages = connection.execute(marks).fetchone()
                if not pages:
                    return []
                if application != APPLICATION_ID:
                    raise _unavailable("not-a-store", "the store's file is not a kb store")
                if found_format > FORMAT:
                    raise _unavailable("newer-store", "a newer kb wrote the store; upgrade the server's kb")
                read_as_current(connection, found_format)
                return list(map(dict, connection.execute(sql, values)))
        except sqlite3.Error as error:
            raise _explain(error) from error


@dataclass
class _Kept:
    base: KnowledgeBase
    contents: dict[str, Any]
    stamp: Stamp
    checked: float


class Catalogue:
    """The store as one event loop sees it. Threads read and load, so that other requests go on meanwhile."""

    def __init__(self, path: Location | None) -> None:
        self._store = ReadOnlyStore(path)
        self._kept: OrderedDict[str, _Kept] = OrderedDict()
        self._reader, self._loader = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._loading = asyncio.Lock()

    async def newest_versions(self) -> dict[str, int]:
        return await _on(self._reader, self._store.newest_versions)

    async def approved_versions(self) -> dict[str, int]:
        return await _on(self._reader, self._store.approved)

    async def find(self, reference: str) -> KnowledgeBase:
        """The version that `NAME` or `NAME@VERSION` means now. It is never taken for a path."""
        stamp, kept = self._store.stamp(), self._kept.get(reference)
        if kept is None or kept.stamp != stamp:
            return await self._refresh(reference, stamp, LOCK_WAIT_SECONDS)
        self._kept.move_to_end(reference)
        if (now := time.monotonic()) - kept.checked > RECHECK_SECONDS:
            kept.checked = now
            try:
                return await self._refresh(reference, stamp, 0)
            except RequestError as error:
                # Whoever holds the lock has not changed the file, so what is kept is still right.
                if error.code != _LOCKED:
                    self._kept.pop(reference, None)
                    raise
        return kept.base

    async def _refresh(self, reference: str, stamp: Stamp, wait: float) -> KnowledgeBase:
        """`stamp` is from before the reading, so a save in between is noticed by the next request."""
        contents = await _on(self._reader, lambda: self._store.contents(reference), wait)
        if (base := self._with_contents(reference, contents)) is None:
            # Requests that arrive together load a new version only once.
            async with self._loading:
                base = self._with_contents(reference, contents) or await _on(
                    self._loader, lambda: self._load(f"{contents['name']}@{contents['version']}")
                )
        self._kept[reference] = _Kept(base, contents, stamp, time.monotonic())
        self._kept.move_to_end(reference)
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)
        return base

    def _with_contents(self, reference: str, contents: dict[str, Any]) -> KnowledgeBase | None:
        kept = self._kept.get(reference)
        return kept.base if kept and kept.contents == contents else None

    def _load(self, reference: str) -> KnowledgeBase:
        try:
            base = self._store.load(reference)
        except RuleError as error:
            raise _unavailable("bad-version", f"the stored rules cannot be read: {error}") from error
        engine = base.engine
        # The first case compiles the rules, which must not happen in the event loop.
        with suppress(KbError):
            base.decide(dict.fromkeys(each.name for each in engine.rules.used_attributes))
        return base


async def _on(
    thread: ThreadPoolExecutor, read: Callable[[], Result], wait: float = LOCK_WAIT_SECONDS
) -> Result:
    """Reads the store on the thread, and tries again for `wait` seconds while it is locked."""
    deadline = time.monotonic() + wait
    while True:
        try:
            return await asyncio.wrap_future(thread.submit(read))
        except RequestError as error:
            if error.code != _LOCKED or time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_RETRY_SECONDS)


def _unavailable(code: str, text: str) -> RequestError:
    return RequestError(HTTPStatus.SERVICE_UNAVAILABLE, code, text)


def _explain(error: sqlite3.Error) -> RequestError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return _unavailable(_LOCKED, "another program has locked the store; try again")
    if name == "SQLITE_READONLY_ROLLBACK":
        return _unavailable("save-interrupted", "a save was cut short; `kb list` on the store rolls it back")
    return _unavailable("store-failed", f"the store cannot be read: {error}")
