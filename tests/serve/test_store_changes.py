"""The service follows its store, and never writes it."""

import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from kb.engine.engine import Engine
from kb.serve import catalogue
from support.commands import ROOT
from support.serving import EARNER, LOANS, save, serving

STRICTER = LOANS.replace("income > 30", "income > 60")


def outcome(client, reference="loans"):
    answer = client.decide(reference, EARNER).json
    return answer["decision"], answer["version"]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_version_is_served_at_once(store):
    with serving(store) as client:
        assert outcome(client) == ("approve", 1)
        save(store, "loans", STRICTER)
        assert (outcome(client), outcome(client, "loans@1")) == (("decline", 2), ("approve", 1))
        save(store, "prêt? 5%", LOANS)
        assert outcome(client, quote("prêt? 5%")) == ("approve", 1)


def test_a_save_that_the_file_times_hide_is_found_too(store, monkeypatch):
    monkeypatch.setattr(catalogue.ReadOnlyStore, "stamp", lambda _: (0,))
    monkeypatch.setattr(catalogue, "RECHECK_SECONDS", -1)
    with serving(store) as client:
        assert outcome(client) == ("approve", 1)
        save(store, "loans", STRICTER)
        assert outcome(client) == ("decline", 2)


def test_a_save_in_the_same_step_of_a_coarse_clock_is_served_at_once(store, monkeypatch):
    now = 1_700_000_000 * 10**9
    status = SimpleNamespace(st_dev=1, st_ino=1, st_size=1, st_mtime_ns=now, st_ctime_ns=now)
    monkeypatch.setattr(catalogue, "os", SimpleNamespace(stat=lambda _: status, fsencode=os.fsencode))
    monkeypatch.setattr(time, "time_ns", lambda: now + 10**9)
    monkeypatch.setattr(catalogue, "RECHECK_SECONDS", 1000)
    with serving(store) as client:
        assert outcome(client) == ("approve", 1)
        save(store, "loans", STRICTER)
        assert outcome(client) == ("decline", 2)


def test_a_store_that_is_missing_replaced_or_spoiled(tmp_path):
    store, other = tmp_path / "kb.db", tmp_path / "other.db"
    with serving(store) as client:
        assert client.get("/health").fault == client.decide("loans", EARNER).fault == (503, "no-store")
        assert files(tmp_path) == {}
        store.touch()
        assert client.get("/knowledge-bases").json == []
        save(store, "loans", LOANS)
        assert outcome(client, "loans@1") == ("approve", 1)
        save(other, "loans", STRICTER)
        other.replace(store)
        assert outcome(client, "loans@1") == ("decline", 1)
        assert client.get("/health").json == {"status": "ok"}
        store.write_text("something else, and long enough for a header" * 9)
        spoiled = client.decide("loans@1", EARNER)
        assert spoiled.status == 503 and str(tmp_path) not in spoiled.message
        store.unlink()
        assert client.decide("loans@1", EARNER).fault == (503, "no-store")


def test_a_locked_store_serves_only_what_is_known_to_be_current(store, monkeypatch):
    monkeypatch.setattr(catalogue, "LOCK_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(catalogue, "RECHECK_SECONDS", -1)
    with serving(store) as client, closing(sqlite3.connect(store)) as other:
        outcome(client)
        other.execute("begin exclusive")
        assert outcome(client) == ("approve", 1)
        other.rollback()
        save(store, "loans", STRICTER)
        other.execute("begin exclusive")
        locked = client.decide("loans", EARNER)
        assert (locked.fault, locked.headers["Retry-After"]) == ((503, "store-locked"), "1")
        other.rollback()
        assert outcome(client) == ("decline", 2)


def test_not_even_an_interrupted_save_makes_it_write(store):
    crash = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('pragma cache_size = 1'); "
        "db.execute('begin'); db.execute('create table filler as select zeroblob(1000000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crash, store], check=True)
    before = files(store.parent)
    with serving(store) as client:
        assert client.decide("loans", EARNER).fault == (503, "save-interrupted")
        assert files(store.parent) == before and "kb.db-journal" in before
        save(store, "loans", STRICTER)
        assert outcome(client) == ("decline", 2)


def test_a_store_of_an_earlier_release_is_served_unchanged(tmp_path):
    shutil.copy(ROOT / "tests/store/format_1/store.sqlite", tmp_path)
    before = files(tmp_path)
    with serving(tmp_path / "store.sqlite") as client:
        for each in client.get("/knowledge-bases").json:
            assert client.decide(f"{each['name']}?explain=true", {}).json["version"] == each["version"]
        assert len(client.get("/openapi.json").json["paths"]) > 1
    assert files(tmp_path) == before


@pytest.mark.parametrize(("pinned", "most"), [(False, 1), (True, 3)])
def test_old_versions_leave_memory(store, monkeypatch, pinned, most):
    monkeypatch.setattr(catalogue, "MOST_KEPT", 3)
    name = f"marker_{pinned}"
    with serving(store) as client:
        for version in range(1, 9):
            save(store, name, LOANS.replace("outcome", name))
            assert client.decide(f"{name}{f'@{version}' * pinned}?explain=true", EARNER).status == 200
        gc.collect()
        engines = [each for each in gc.get_objects() if type(each) is Engine]
        assert sum(each.rules.target.name == name for each in engines) == most
