import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import kb
from kb.store import schema
from support.commands import FIELD_GUIDE

HEAD = "target y: a, b\nattribute x: number\n"


def rules(threshold=1, count=1):
    return kb.parse(HEAD + "".join(f"if x > {threshold + step} then a\n" for step in range(count)))


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def python(code, *arguments):
    opening = f"import kb, os, sys\nstore = kb.Store(sys.argv[1])\nHEAD = {HEAD!r}\n"
    return subprocess.run([sys.executable, "-c", opening + code, *arguments], capture_output=True, text=True)


@pytest.fixture
def store(tmp_path):
    return kb.Store(tmp_path / "odd ?#% name.db")


def test_versions_are_numbered_by_name_and_keep_their_text(store):
    guide = kb.load(FIELD_GUIDE)
    saved = [store.save(rules(1), "n"), store.save(guide), store.save(rules(2), "n", "why")]
    assert [each.reference for each in saved] == ["n@1", "field_guide@1", "n@2"]
    assert store.load("n@1") == rules(1) and store.load("n") == rules(2)
    assert store.load("field_guide").text == FIELD_GUIDE.read_text()
    assert [(each.version, each.parent, each.message) for each in store.history("n")] == [
        (2, 1, "why"),
        (1, None, ""),
    ]
    assert [each.reference for each in store.latest()] == ["field_guide@1", "n@2"]


def test_revert_appends(store):
    store.save(rules(1), "n")
    store.save(rules(2), "n")
    assert store.revert("n@1").version == 3
    assert [store.load(f"n@{number}") for number in (1, 2, 3)] == [rules(1), rules(2), rules(1)]
    assert store.history()[0].parent == 1


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (None, "several names: a, b"),
        ("c", "It holds: a, b"),
        ("a@2", "newest is a@1"),
        ("a@0", "no version"),
        ("a@x", "no version"),
    ],
)
def test_a_wrong_reference_says_what_there_is(store, reference, message):
    store.save(rules(), "a")
    store.save(rules(), "b")
    with pytest.raises(kb.KbError, match=message):
        store.load(reference)


@pytest.mark.parametrize("name", [None, "a@1", "a/b", "a.rules", "-a", "a\x1b"])
def test_a_name_that_could_not_be_loaded_is_refused(store, name):
    with pytest.raises(kb.KbError, match="name="):
        store.save(rules(), name)
    assert not store.path.exists()


def test_rules_can_be_queried_in_sql_and_versions_cannot_be_changed(store):
    store.save(rules(count=2), "n'; drop table rules; --")
    assert sql(store.path, "select rule, condition, conclusion from rules") == [
        ("r1", "x > 1", "a"),
        ("r2", "x > 2", "a"),
    ]
    for change in ("delete from versions", "update versions set text = ''"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            sql(store.path, change)


def test_reading_never_creates_a_store(store):
    assert store.names() == store.latest() == [] and store.newest("n") is None
    for read in (store.load, store.history, lambda: store.revert("n@1")):
        with pytest.raises(kb.KbError, match="no rules"):
            read()
    assert not store.path.exists()


def newer_store(path):
    kb.Store(path).save(rules(), "n")
    sql(path, f"pragma user_version = {schema.FORMAT + 1}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("a,b\n1,2\n" * 100), "not a kb store"),
        (lambda path: path.write_text("x"), "not a kb store"),
        (lambda path: sql(path, "create table versions (name)"), "not a kb store"),
        (newer_store, "newer kb"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_and_untouched(store, make, message):
    make(store.path)
    before = store.path.read_bytes()
    for use in (store.names, lambda: store.save(rules(), "n")):
        with pytest.raises(kb.KbError, match=message):
            use()
    assert store.path.read_bytes() == before
    assert list(store.path.parent.iterdir()) == [store.path]


def test_eight_threads_all_save_into_a_new_store(store):
    bases = [rules(threshold) for threshold in range(24)]
    with ThreadPoolExecutor(8) as pool:
        saved = list(pool.map(lambda base: store.save(base, "n"), bases))
    assert sorted(each.version for each in saved) == list(range(1, 25))
    assert [store.load(each.reference) for each in saved] == bases


def test_eight_forked_processes_all_save_into_a_new_store(store):
    done = python(
        "for writer in range(8):\n"
        "    base = kb.parse(HEAD + f'if x > {writer} then a')\n"
        "    if os.fork() == 0:\n"
        "        for _ in range(3): store.save(base, 'n')\n"
        "        os._exit(0)\n"
        "sys.exit(any([os.wait()[1] for _ in range(8)]))",
        store.path,
    )
    assert done.returncode == 0, done.stderr
    texts = sorted(store.load(each.reference).text for each in store.history())
    assert texts == sorted(rules(writer).text for writer in range(8) for _ in range(3))


def test_a_kill_in_the_middle_of_a_save_leaves_earlier_versions_whole(store):
    store.save(rules(), "n")
    size = store.path.stat().st_size
    done = python(
        "from kb.store.schema import writing\n"
        "with writing(store.path) as db:\n"
        "    db.table('versions').insert(dict(name='n', version=2, created='', text='#' * 8_000_000))\n"
        "    os.kill(os.getpid(), 9)",
        store.path,
    )
    assert done.returncode == -signal.SIGKILL
    assert store.path.stat().st_size > size, "the unfinished write should have reached the file"
    assert store.load().reference == "n@1"
    assert store.save(rules(2), "n").version == 2
    assert sql(store.path, "pragma integrity_check") == [("ok",)]


def test_a_full_disk_leaves_earlier_versions_whole(store):
    store.save(rules(), "n")
    done = python(
        "import resource\n"
        "base = kb.parse(HEAD + '#' + 'x' * 200_000)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(store.path) + 4096,) * 2)\n"
        "try: store.save(base, 'n')\n"
        "except kb.KbError as error: print(error)",
        store.path,
    )
    assert "earlier versions are unchanged" in done.stdout, done.stderr
    assert store.load().reference == "n@1" and store.load() == rules()


def test_a_lock_that_never_lifts_is_explained(store, monkeypatch):
    store.save(rules(), "n")
    monkeypatch.setattr(schema, "WAIT_SECONDS", 0.5)
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("begin immediate")
        with pytest.raises(kb.KbError, match="Another program"):
            store.save(rules(), "n")


def test_the_environment_names_the_default_store(monkeypatch, tmp_path):
    monkeypatch.setenv("KB_DB", os.fspath(tmp_path / "other.db"))
    kb.Store().save(rules(), "n")
    assert kb.load("n").path == tmp_path / "other.db"
