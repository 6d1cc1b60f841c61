"""The store's tables, and the transaction that every read and write runs in."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote

from sqlite_utils import Database, Migrations

from kb.grammar.messages import KbError, Phrase, Text, option

APPLICATION_ID = int.from_bytes(b"kbrs")
FORMAT = 2
WAIT_SECONDS = 60  # How long to wait for another program's lock.
_WAIT_STEP = 0.5  # The longest that Ctrl-C goes unheard during that wait.
WITH_DB = Phrase("", " with " + option("db").command_line)
"""Ends advice to name another store. Python takes the path in several ways, so none is named."""

migrations = Migrations("kb")


@migrations()
def format_1(db: Database) -> None:
    db.table("versions").create(
        {
            "name": str,
            "version": int,
            "parent": int,
            "created": str,
            "action": str,
            "message": str,
            "kb_version": str,
            "rule_count": int,
            "condition_count": int,
            "method": str,
            "settings": str,
            "seed": int,
            "hand_edited": int,
            "training": str,
            "validation": str,
            "statistics": str,
            "text": str,
        },
        pk=("name", "version"),
        not_null={"name", "version", "created", "text"},
    )
    db.table("rules").create(
        {
            "name": str,
            "version": int,
            "position": int,
            "rule": str,
            "stage": str,
            "condition": str,
            "conclusion": str,
            "conditions": int,
            "rows": int,
            "precision": float,
        },
        pk=("name", "version", "position"),
    )
    _make_append_only(db, "versions")
    db.execute(f"pragma application_id = {APPLICATION_ID}")
    db.execute("pragma user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    db.execute("alter table versions add column author text")
    columns = {"id": int, "name": str, "version": int, "approver": str, "created": str, "message": str}
    db.table("approvals").create(columns, pk="id", not_null=set(columns))
    _make_append_only(db, "approvals")
    db.execute("pragma user_version = 2")


def _make_append_only(db: Database, table: str) -> None:
    for change in ("update", "delete"):
        db.execute(
            f"create trigger {table}_refuse_{change} before {change} on {table}"
            f" begin select raise(abort, '{table} are append-only'); end"
        )


def read_as_current(connection: sqlite3.Connection, found_format: int) -> None:
    """Lets today's queries read an older store. Temporary views leave its file as it is."""
    if found_format < 2:
        connection.execute("create temp view versions as select *, null as author from main.versions")
        connection.execute(
            "create temp view approvals (id, name, version, approver, created, message)"
            " as select null, null, null, null, null, null where false"
        )


@contextmanager
def reading(path: Path) -> Iterator[Database | None]:
    """Opens a read transaction, or gives None if nothing was ever saved. It never creates the file."""
    if not path.parent.is_dir():
        fault = f"there is no folder {path.parent} for the store. "
        raise KbError("no-folder", fault + "Make it, or name another store" + WITH_DB + ".")
    if not path.exists():
        yield None
        return
    # Not `ro`: the first to open a store after a writer was killed must roll that write back.
    with _transaction(path, "rw", "begin") as db:
        if found := _format_of(db, path):
            read_as_current(db.conn, found)
        yield db if found else None


@contextmanager
def writing(path: Path) -> Iterator[Database]:
    """Opens a write transaction. It locks at once, so that two writers never pick one version number."""
    with _transaction(path, "rwc", "begin immediate") as db:
        _format_of(db, path)
        migrations.apply(db)
        yield db


@contextmanager
def _transaction(path: Path, mode: str, begin: str) -> Iterator[Database]:
    # Each transaction has its own connection, which is safe in threads and forks. Closing it rolls back.
    try:
        address = f"{sqlite_uri(path.absolute())}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=_WAIT_STEP)) as connection:
            db = Database(connection, execute_plugins=False)
            _execute_when_free(db, begin)
            _execute_when_free(db, "pragma schema_version")
            yield db
            _execute_when_free(db, "commit")
    except sqlite3.Error as error:
        raise _explain(error, path) from error


def sqlite_uri(path: PurePath) -> str:
    """An absolute path as SQLite takes it. `as_uri` makes a share's server the host, which SQLite refuses."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{name}" if name.startswith("/") else f"file:///{name}"


def _format_of(db: Database, path: Path) -> int:
    """The store's format, or 0 for an empty file. Raises for a newer store or any other file."""
    if db.execute("pragma application_id").fetchone()[0] != APPLICATION_ID:
        if path.stat().st_size:
            raise _foreign(path)
        return 0
    found: int = db.execute("pragma user_version").fetchone()[0]
    if found > FORMAT:
        fault = f"{path} was written by a newer kb (store format {found}; this kb reads {FORMAT}). "
        raise KbError("newer-store", fault + "Upgrade kb, or name another store" + WITH_DB + ".")
    return found


def _foreign(path: Path) -> KbError:
    fault = f"{path} is not a kb store, and was left untouched. "
    return KbError("not-a-store", fault + "Name another file" + WITH_DB + ".")


def _explain(error: sqlite3.Error, path: Path) -> KbError:
    code = _primary_code(error)
    if code == sqlite3.SQLITE_NOTADB:
        return _foreign(path)
    advice: dict[int, Text] = {
        sqlite3.SQLITE_BUSY: f"Another program held it for {WAIT_SECONDS} seconds; close that and try again",
        sqlite3.SQLITE_CANTOPEN: "Check that you may write there, or name another" + WITH_DB,
        sqlite3.SQLITE_READONLY: "Name a store that you can write" + WITH_DB,
        sqlite3.SQLITE_CORRUPT: "Restore it from a copy, or name another" + WITH_DB,
    }
    fix = advice.get(code, "Nothing was saved, and earlier versions are unchanged")
    return KbError("store-failed", f"store {path}: {error}. " + fix + ".")


def _primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _execute_when_free(db: Database, statement: str) -> None:
    """Waits for a lock in short steps, since SQLite's own wait does not hear Ctrl-C."""
    for steps_left in reversed(range(int(WAIT_SECONDS / _WAIT_STEP))):
        try:
            db.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY or not steps_left:
                raise
