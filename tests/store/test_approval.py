"""Authors, approvals, and the store format that holds them. Never regenerate the stores here."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

import kb
from support.commands import run, run_json
from support.serving import EARNER, LOANS, save, serving

HERE = Path(__file__).parent
STRICTER = LOANS.replace("income > 30", "income > 60")


def sql(statement):
    with closing(sqlite3.connect("kb.db")) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KB_AUTHOR", "Ann")


@pytest.fixture
def store():
    save("kb.db", "loans", LOANS)
    save("kb.db", "loans", STRICTER)
    return kb.Store()


def test_the_author_is_the_one_given_or_the_variable_or_the_login(store, monkeypatch):
    kb.Store(author="Bo").revert("loans@1")
    monkeypatch.delenv("KB_AUTHOR")
    monkeypatch.setenv("LOGNAME", "cy")
    kb.Store().revert("loans@1")
    assert [each["author"] for each in run_json("log")] == ["cy", "Bo", "Ann", "Ann"]


def test_the_last_approval_counts_and_all_are_kept(store):
    run("approve loans@2 -m first")
    run("approve loans@1 -m 'going back' --by Bo")
    newest, oldest = run_json("log")
    assert (newest["approved"], oldest["approved"]) == (False, True)
    assert [(each["approver"], each["message"]) for each in newest["approvals"]] == [("Ann", "first")]
    log = run("log --format table").stdout
    assert log.index("going back") < log.index("first") and "loans@approved is now version 1" in log
    assert "going back" in kb.report_page(store.load("loans@approved"))
    assert "approved version of `loans` is 1" in run("list").stderr
    for change in ("delete from approvals", "update approvals set version = 2"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            sql(change)


def test_approved_works_wherever_a_version_does(store):
    assert "kb approve loans@2" in run("export loans@approved", code=1).stderr
    store.approve("loans@1")
    assert run("export loans@approved").stdout == run("export loans@1").stdout
    assert "From loans@1" in run("diff loans@approved loans@newest").stdout
    assert store.revert("loans@approved") == kb.parse(LOANS)


@pytest.mark.parametrize("reference", ["loans", "loans@3", "other@1", "declared@1"])
def test_only_a_named_version_that_decides_can_be_approved(store, reference):
    save("kb.db", "declared", "attribute x: number")
    run("approve", reference, code=1)
    assert store.approvals() == []


def test_the_service_decides_with_the_approved_version(store):
    with serving(store.path) as client:
        assert client.decide("loans", EARNER).json["version"] == 2
        assert client.decide("loans@approved", EARNER).fault == (404, "not-approved")
        store.approve("loans@1")
        store.revert("loans@2")
        asked = ("loans", "loans@approved", "loans@2", "loans@newest")
        assert [client.decide(each, EARNER).json["version"] for each in asked] == [1, 1, 2, 3]
        assert client.get("/knowledge-bases").json == [{"name": "loans", "version": 3, "approved": 1}]


def test_of_several_who_save_after_one_version_only_one_succeeds(store):
    def attempt(_):
        with suppress(kb.KbError):
            return store.save(kb.parse(LOANS), "loans", after=2).version

    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(attempt, range(4)))) == [3]
    with pytest.raises(kb.KbError, match="loans@3 was saved meanwhile"):
        store.save(kb.parse(LOANS), "loans", after=0)


def test_an_old_store_is_upgraded_only_by_a_write_that_succeeds():
    old = Path(shutil.copy(HERE / "format_1/store.sqlite", "kb.db"))
    content, rows = old.read_bytes(), sql("select * from versions")
    for command in ("list", "log penguins", "export penguins", "report penguins", "diff penguins"):
        run(command)
    run("export penguins@approved", code=1)
    with pytest.raises(kb.KbError):
        kb.Store().save(kb.load("penguins"), after=1)
    assert old.read_bytes() == content
    run("approve penguins@1")
    assert sql("pragma user_version") == [(2,)]
    assert sql("select * from versions") == [(*row, None) for row in rows]
    assert kb.load("penguins@approved").version == 1


def test_a_store_of_format_2_opens():
    store = kb.Store(shutil.copy(HERE / "format_2/store.sqlite", "kb.db"))
    assert [each.author for each in store.history("penguins")] == ["Ann", None, None]
    assert [(each.version, each.approver) for each in store.approvals()] == [(3, "Bo"), (2, "Bo")]
    assert store.load("penguins@approved").version == 2
    assert store.load("penguins") == store.load("penguins@1")
