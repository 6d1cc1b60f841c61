import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from kb.grammar.checks import check_rules
from kb.grammar.parser import parse_rules
from kb.learners.method import Options
from kb.learners.pairwise.points import sampled_to_max_rows
from kb.learners.pipeline import learn_rules
from kb.learners.registry import METHODS
from support.learning import Listener, decide, learn, mixed_columns
from support.tables import make_examples, make_table

PUBLISHED = ["hypernetwork", "afs", "neighborhood"]


@pytest.mark.parametrize("method", [name for name in METHODS if name.split("-")[0] in PUBLISHED])
def test_says_when_it_learns_from_a_sample(method):
    for limit, sampled in ((100, False), (60, True)):
        listener = Listener()
        learn(mixed_columns(100), method, listener, settings={"max_rows": limit})
        assert any("sample of 60 of the 100 rows" in note for note in listener.notes) == sampled
        assert any(note.code == "sampled" for note in listener.notes) == sampled
        assert listener.tasks


def test_a_sample_keeps_the_shares_and_every_class():
    examples = make_examples({"x": list(range(1001)), "y": ["a"] * 700 + ["b"] * 300 + ["c"]}, "y")
    sampled = sampled_to_max_rows(examples, Options(settings={"max_rows": 101}), Listener())
    assert sampled.class_sizes() == pytest.approx([70, 30, 1], abs=1)
    assert sampled.class_sizes().all()


def test_a_wide_table_gets_a_smaller_sample(monkeypatch):
    monkeypatch.setattr("kb.learners.pairwise.points.AUTO_CELLS", 2400)
    examples = make_examples(mixed_columns(1000), "grade")
    assert sampled_to_max_rows(examples, Options(settings={"max_rows": "auto"}), Listener()).row_count == 600


@pytest.mark.parametrize("method", PUBLISHED)
def test_memory_stays_under_a_byte_for_each_pair_of_rows(method, monkeypatch):
    monkeypatch.setenv("KB_THREADS", "1")
    rows, settings = 4000, {"edges_per_row": 1} if method == "hypernetwork" else {}
    examples = make_examples(mixed_columns(rows), "grade")
    learn_rules(examples.take(np.arange(100)), method)
    tracemalloc.start()
    try:
        learn_rules(examples, method, Options(settings=settings))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows**2


@pytest.mark.parametrize("family", PUBLISHED)
def test_the_manuals_examples_are_sound(family):
    page = (Path(__file__).parents[2] / "docs" / "methods" / f"{family}.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```rules\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert [check_rules(parse_rules(text)) for text in examples] == [[], []]


@pytest.mark.parametrize("family", PUBLISHED)
def test_compact_rules_do_not_memorise_rare_categories(family):
    columns = {"customer": [f"c{row // 2}" for row in range(400)]} | mixed_columns(400, gaps=0.3)
    assert "customer" not in {each.name for each in learn(columns, f"{family}-compact").used_attributes}


@pytest.mark.parametrize("method", ["afs-compact", "hypernetwork-compact"])
def test_a_kept_rule_may_test_a_column_that_does_not_vary(method):
    given = parse_rules(
        "target grade: 1, 2, 3\nattribute site: number\ndecide by score\nkeep mine: if site > 0 then 3 +2"
    )
    assert given.rules[0] in learn({"site": [1] * 150} | mixed_columns(150), method, given=given).rules


@pytest.mark.parametrize("method", [name for name in METHODS if name.split("-")[0] in PUBLISHED])
def test_a_column_that_is_ticked_or_blank_is_used(method):
    columns = {"ticked": ["x", None, None] * 20, "y": list("baa") * 20}
    assert decide(learn(columns, method), make_table(columns)) == columns["y"]
