"""Every release must open these files and decide as they say. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import kb

FOLDER = Path(__file__).parent / "format_1"
DECISIONS = json.loads((FOLDER / "decisions.json").read_text(encoding="utf-8"))


@pytest.fixture
def store(tmp_path):
    return kb.Store(shutil.copy(FOLDER / "store.sqlite", tmp_path))


@pytest.mark.parametrize("name", DECISIONS)
def test_rule_files_and_their_stored_copies_decide_as_they_did(name, store):
    base = kb.load(FOLDER / f"{name}.rules")
    assert store.load(name) == base
    assert list(base.predict(FOLDER / "cases.csv")) == DECISIONS[name]


def test_history_and_measurements_are_read(store):
    edited, learned = store.history("penguins")
    assert (edited.action, edited.parent, edited.message) == ("edit", 1, "from the field")
    assert edited.record.hand_edited and not learned.record.hand_edited
    assert learned.record.training.ranges["body_mass_g"] == (2700, 6300)
    assert learned.record.validation.confusion.row_count == 344
    assert "#> " in store.load("penguins@1").export()


def test_it_takes_new_versions(store):
    assert store.revert("penguins@1").reference == "penguins@3"
    assert store.load("penguins") == store.load("penguins@1")
