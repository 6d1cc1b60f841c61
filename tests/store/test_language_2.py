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
