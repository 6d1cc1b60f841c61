"""Every release must open these files and decide as they say. Never regenerate them."""

import json
import math
import shutil
from pathlib import Path

import pytest

import kb

FOLDER = Path(__file__).parent / "language_2"
DECISIONS = json.loads((FOLDER / "decisions.json").read_text(encoding="utf-8"))


@pytest.fixture
def store(tmp_path):
    return kb.Store(shutil.copy(FOLDER / "store.sqlite", tmp_path))


@pytest.mark.filterwarnings("ignore:.*refused")
@pytest.mark.parametrize("name", DECISIONS)
def test_rule_files_and_their_stored_copies_decide_as_they_did(name, store):
    base = kb.load(FOLDER / f"{name}.rules")
    assert store.load(name) == base
    results = base.predict(FOLDER / f"{name}.csv").tolist()
    decided = [None if isinstance(each, float) and math.isnan(each) else each for each in results]
    assert decided == DECISIONS[name]


def test_the_measurements_of_a_card_and_of_an_amount_are_read(store):
    card, amount = store.load("learned_card"), store.load("learned_amount")
    assert card.record.validation.scores["auc"] > 0.7
    assert sum(band.rows for band in card.card().attributes["income"]) == 2000
    assert amount.record.validation.scores["r2"] > 0.8
    assert all(each.mean > 2700 for each in amount.record.statistics.values())
    assert all(each.record.training.counts for each in (card, amount))


def test_a_lenders_card_of_that_release_keeps_its_reasons_for_accepted_rows(store, monkeypatch):
    text = (
        "target risk: good, bad\nattribute job: a, b\nattribute owns: yes, no\ndecide by score\n"
        "odds of good are 50 at 600 points and double every 20 points\n"
        "always good +600\nif job = a then good +20\nif owns = yes then good +30"
    )
    store.save(kb.parse(text), "new")
    monkeypatch.setattr("importlib.metadata.version", lambda _: "0.2.0")
    store.save(kb.parse(text), "old")
    assert "every 20 points; reasons for bad" in store.load("old").text
    reasons = [store.load(name).decide({"job": "a", "owns": "no"}).reasons for name in ("old", "new")]
    assert [[each.attribute for each in own] for own in reasons] == [["owns"], ["job"]]
