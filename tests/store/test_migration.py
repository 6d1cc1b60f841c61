"""A store from the release that kept codes, ignored columns and costs out of the text. Never regenerate it.

Version 1 was learned from clients/loans.csv with all three. Version 2 is a hand edit that overrules them.
"""

import pickle
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

import kb
from kb.store.schema import sqlite_uri
from support.commands import run

FOLDER = Path(__file__).parent / "format_1_settings"
OLD_TEXT = FOLDER / "loans.rules"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return kb.Store(shutil.copy(FOLDER / "store.sqlite", "kb.db"))


def test_the_settings_become_text(store):
    base = store.load("loans@1")
    assert "attribute income: number; missing -999, unknown\n" in base.text
    assert "attribute age: text; never used\n" in base.text and "cost of missing bad: 4\n" in base.text
    assert kb.parse(base.text) == base
    incomes = {"income": list(range(10, 100))}
    assert list(base.predict(incomes)) == list(kb.load(OLD_TEXT).predict(incomes))
    assert base.decide({"income": -999}).confidence == base.decide({"income": None}).confidence


def test_hand_edits_overrule_the_settings(store):
    rules = store.load("loans@2").rules
    assert rules.attribute_by_name["income"].missing == ("unknown",)
    assert not rules.attribute_by_name["age"].never_used and not rules.costs


def test_unchanged_old_text_is_no_edit(store, monkeypatch):
    learned = store.revert("loans@1")
    imported = store.import_file(OLD_TEXT)
    assert (imported, imported.record) == (learned, learned.record) and not imported.record.hand_edited
    monkeypatch.setattr("click.edit", lambda filename: None)
    assert "Nothing changed" in run("edit loans@1").stderr
    shutil.copy(OLD_TEXT, "loans@1.draft.rules")
    assert "Nothing changed" in run("edit loans@1").stderr


def test_no_folder_is_saved_again(store):
    base = store.load("loans@1")
    assert base.record.training.source == "loans.csv" and b"clients" not in pickle.dumps(base)
    store.save(replace(base, record=replace(base.record, settings={"from": "C:\\clients\\old.rules"})))
    with closing(sqlite3.connect("kb.db")) as connection:
        row = str(connection.execute("select * from versions where version = 3").fetchone())
    assert "old.rules" in row and "clients" not in row


def test_a_draft_has_a_name_that_windows_takes(store, monkeypatch):
    store.save(store.load(), "risk:eu?")
    opened = []
    monkeypatch.setattr("click.edit", lambda filename: opened.append(filename))
    run("edit risk:eu?")
    assert opened == ["risk%3Aeu%3F@1.draft.rules"]


def test_the_address_of_a_store_has_no_host():
    assert sqlite_uri(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert sqlite_uri(PureWindowsPath(r"C:\kb.db")) == "file:///C:/kb.db"
    assert sqlite_uri(PurePosixPath("/a?#%.db")) == "file:///a%3F%23%25.db"
