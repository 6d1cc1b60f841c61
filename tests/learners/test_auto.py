import numpy as np
import pytest
from scipy import stats

import kb
from kb.engine.outcomes import Predictions
from kb.grammar.model import Target
from kb.learners import pipeline
from kb.learners.method import Monitor, Options
from kb.learners.methods.auto import choice
from kb.learners.methods.auto.choice import Candidate, Result, pick
from support.tables import make_examples


def result(name, wrong, conditions, sureness=None):
    decided = np.zeros(1000, int)
    decided[list(wrong)] = 1
    chances = sureness and np.where(np.eye(2)[decided], sureness, 1 - sureness)
    return Result(
        Candidate(name), Predictions(Target("y", ("a", "b")), 0 * decided, decided, chances), conditions
    )


def picked(*results):
    return pick(results)[0].candidate.method


def table(rows=100):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows)).round(2)
    return {"a": a, "b": b, "y": np.where(a + noise / 2 > 0.5, "up", "down")}


@pytest.fixture
def tried(monkeypatch):
    """The method and the row count of each fit."""
    fits, learn_rules = [], pipeline.learn_rules

    def watched(examples, method_name, options, *rest):
        rules = learn_rules(examples, method_name, options, *rest)
        fits.append((method_name, examples.row_count))
        return rules

    monkeypatch.setattr(pipeline, "learn_rules", watched)
    return fits


def test_the_error_is_that_of_the_paired_differences():
    one, other = result("a", range(100), 1), result("b", range(20, 130), 1)
    assert one.lead_over(other, "accuracy") == pytest.approx(
        (0.01, stats.sem(one.row_scores("accuracy") - other.row_scores("accuracy")))
    )


def test_better_chances_win_unless_they_decide_worse():
    default = result("default", range(100), 30, 0.6)
    assert picked(default, result("calibrated", range(100), 40, 0.9)) == "calibrated"
    assert picked(default, result("careless", range(105), 5, 0.9)) == "default"


def test_a_smaller_model_wins_only_if_its_shortfall_could_be_chance():
    default, best = result("default", range(160), 30), result("best", range(100), 20)
    assert picked(default, best, result("small", range(50, 155), 5)) == "small"
    assert picked(default, best, result("small", range(105), 5)) == "best"


def test_the_default_gives_way_only_to_a_clear_lead_or_to_a_smaller_twin():
    default = result("default", range(100), 30)
    assert picked(default, result("by_chance", range(500, 590), 5)) == "default"
    assert picked(default, result("better", range(500, 560), 50)) == "better"
    assert picked(default, result("twin", range(100), 5)) == "twin"


def test_the_rules_are_those_of_the_method_that_the_note_names():
    base = kb.learn(table(), method="auto", validate=False)
    (note,) = (text for text in base.notes if text.startswith("auto chose "))
    method, _, penalty = note.removeprefix("auto chose ").split(":")[0].partition(" with penalty=")
    assert base == kb.learn(table(), method=method, settings=penalty and {"penalty": penalty}, validate=False)
    assert "standard error" in note and note.count("conditions") == 7


def test_only_methods_that_obey_the_options_are_tried(tried):
    assert "±" not in kb.learn(table(), method="auto", crisp=True, validate=False).text
    assert {method for method, _ in tried} == {"scorecard", "list"}


def test_only_monotone_methods_are_tried_under_declared_directions(tried):
    start = kb.parse("target y: down < up\nattribute a: number, higher is better\n")
    kb.learn(table(), method="auto", start=start, validate=False)
    assert {method for method, _ in tried} == {"scorecard", "list", "dominance"}


def test_a_long_table_is_judged_on_one_holdout_of_a_sample(tried):
    examples = make_examples(table(choice.MOST_ROWS + 5000), "y")
    choice.choose(examples, Options(crisp=True), Monitor(), pipeline.learn_rules)
    assert [rows for _, rows in tried] == [choice.MOST_ROWS * 4 // 5] * 4


def test_a_tiny_table_gets_the_default():
    base = kb.learn({"a": [1, 2, 3, 4], "y": ["p", "p", "q", "q"]}, method="auto", validate=False)
    assert any("too small" in text for text in base.notes)
