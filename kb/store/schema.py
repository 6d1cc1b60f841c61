"""The store's tables, and the transaction that every read and write runs in."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from kb.grammar.messages import KbError

APPLICATION_ID = int.from_bytes(b"kbrs")
FORMAT = 1
WAIT_SECONDS = 60
_WAIT_STEP = 0.5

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
    for change in ("update", "delete"):
        db.execute(
            f"create trigger versions_refuse_{change} before {change} on versions"
            " begin select raise(abort, 'versions are append-only'); end"
        )
    db.execute(f"pragma application_id = {APPLICATION_ID}")
    db.execute("pragma user_version = 1")


@contextmanager
def reading(path: Path) -> Iterator[Database | None]:
    """None where nothing was ever saved. Never creates the file."""
    if not path.parent.is_dir():
        raise KbError("TODO", f"there is no folder {path.parent} for the store. Make it, or change --db.")
    if not path.exists():
        yield None
        return
    # Not `ro`: the first to open a store after a writer was killed must roll that write back.
    with _transaction(path, "rw", "begin") as db:
        yield db if _holds_store(db, path) else None


@contextmanager
def writing(path: Path) -> Iterator[Database]:
    """Takes the write lock first, so that writers queue and never pick the same version number."""
    with _transaction(path, "rwc", "begin immediate") as db:
        _holds_store(db, path)
        migrations.apply(db)
        yield db


@contextmanager
def _transaction(path: Path, mode: str, begin: str) -> Iterator[Database]:
    # A connection a transaction is safe in any thread and after a fork. Closing it rolls back.
    try:
        address = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=_WAIT_STEP)) as connection:
            db = Database(connection, execute_plugins=False)
            _patiently(db, begin)
            _patiently(db, "pragma schema_version")
            yield db
            _patiently(db, "commit")
    except sqlite3.Error as error:
        raise _explain(error, path) from error


def _holds_store(db: Database, path: Path) -> bool:
    """False for an empty file. Any other file that this kb must not touch is refused."""
    if db.execute("pragma application_id").fetchone()[0] != APPLICATION_ID:
        if path.stat().st_size:
            raise _foreign(path)
        return False
    found = db.execute("pragma user_version").fetchone()[0]
    if found > FORMAT:
        raise KbError(
            "TODO",
            f"{path} was written by a newer kb (store format {found}; this kb reads {FORMAT}). "
            "Upgrade kb, or name another store with --db.",
        )
    return True


def _foreign(path: Path) -> KbError:
    return KbError("TODO", f"{path} is not a kb store, and was left untouched. Name another file with --db.")


def _explain(error: sqlite3.Error, path: Path) -> KbError:
    code = _primary_code(error)
    if code == sqlite3.SQLITE_NOTADB:
        return _foreign(path)
    advice = {
        sqlite3.SQLITE_BUSY: f"Another program held it for {WAIT_SECONDS} seconds; close that and try again.",
        sqlite3.SQLITE_CANTOPEN: "Check that you may write there, or name another with --db.",
        sqlite3.SQLITE_READONLY: "Name a store that you can write with --db.",
        sqlite3.SQLITE_CORRUPT: "Restore it from a copy, or name another with --db.",
    }.get(code, "Nothing was saved, and earlier versions are unchanged.")
    return KbError("TODO", f"store {path}: {error}. {advice}")


def _primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _patiently(db: Database, statement: str) -> None:
    """Waits for a lock in short steps, since SQLite's own wait does not hear Ctrl-C."""
    for steps_left in reversed(range(int(WAIT_SECONDS / _WAIT_STEP))):
        try:
            db.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY or not steps_left:
                raise
