"""Every release must open these files and decide as they say. Never regenerate them."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

import kb
from support.commands import run

FOLDER = Path(__file__).parent / "language_3"


@pytest.fixture
def store(tmp_path):
    return kb.Store(shutil.copy(FOLDER / "store.sqlite", tmp_path))


@pytest.mark.parametrize("name", ["benefit", "clauses", "shipping", "tariff"])
def test_rule_files_and_their_stored_copies_decide_as_they_did(name, store):
    rules = FOLDER / f"{name}.rules"
    assert store.load(name) == kb.load(rules)
    printed = run(f"infer '{FOLDER / name}.csv' --kb '{rules}' --format csv").stdout
    expected = pd.read_csv(FOLDER / f"{name}.decided.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected, rtol=1e-12)


def test_the_measurements_of_a_tariff_are_read(store):
    validation = store.load("tariff").record.validation
    assert validation.scores["d2"] == pytest.approx(0.1067, abs=1e-4)
    assert sum(band.rows for band in validation.summary.bands) == 8000
