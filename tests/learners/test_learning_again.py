from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.refit import refit_rules
from support.tables import make_examples

HEAD = "target class: no, yes\nattribute x: number\nattribute flag: off, on\n"


@pytest.fixture(scope="module")
def examples():
    random = np.random.default_rng(0)
    x, flag = random.normal(size=2000), random.random(2000) < 0.3
    yes = random.logistic(size=2000) < 3 * flag + 2 * (x > 0) - 3
    return make_examples(
        {"x": x, "flag": np.where(flag, "on", "off").tolist(), "class": np.where(yes, "yes", "no")}, "class"
    )


def learn_from(text, examples, method="scorecard"):
    return parse_rules(print_rules(learn_rules(examples, method, Options(given=parse_rules(HEAD + text)))))


def used_by_learned_rules(rules):
    return {
        each.name for each in rules.attributes_in(rule.condition for rule in rules.rules if not rule.keep)
    }


@pytest.mark.parametrize("method", ["scorecard", "list"])
def test_a_kept_stage_stays_in_front_with_its_comments(examples, method):
    text = (
        "define flagged = flag = on\n# From the clinic.\nkeep e1: if flagged then yes\ne2: if x > 9 then no\n"
    )
    rules = learn_from(text, examples, method)
    assert [rule.label for rule in rules.stages[0].rules] == ["e1"]
    assert "# From the clinic." in print_rules(rules)
    assert "flag" not in used_by_learned_rules(rules)


def test_the_learner_fits_around_kept_points(examples):
    text = "decide by score\nkeep r1: if flag = on then yes +3\nchoose yes if chance >= 0.7\notherwise no\n"
    rules = learn_from(text, examples)
    assert (rules.rules[0].label, rules.rules[0].points) == ("r1", 3)
    assert used_by_learned_rules(rules) == {"x"}
    assert rules.stages[0].choices[0].chance == 0.7 and rules.otherwise.conclusion == "no"
    with pytest.raises(KbError, match="keep r1"):
        learn_from(text, examples, "list")


def test_a_term_in_use_keeps_its_meaning(examples):
    text = "term x is high: 5 -> 0, 6 -> 1\ndecide by score\nkeep e1: if x is high then yes +1\n"
    terms = {
        term.word: term for term in learn_from(text, examples, "afs-compact").terms if term.attribute == "x"
    }
    assert terms["high"].points == ((5, 0), (6, 1)) and "high_2" in terms


def test_unchanged_rules_keep_their_labels(examples):
    first = learn_rules(examples, "scorecard")
    stage = first.stages[0]
    renamed = tuple(replace(rule, label=f"mine{index}") for index, rule in enumerate(stage.rules))
    again = learn_rules(
        examples, "scorecard", previous=first.revised(stages=(replace(stage, rules=renamed),))
    )
    assert again.rules == renamed


def test_refit_changes_only_free_points_and_confidences(examples):
    rules = parse_rules(
        HEAD + "e1: if x > 2.5 then yes confidence 0.1\n"
        "decide by score\nkeep a: if flag = on then yes +3\nb: if x > 0 then yes -7  # a guess\n"
    )
    refitted = refit_rules(rules, examples)
    by_label = {rule.label: rule for rule in refitted.rules}
    high = examples.table["x"].values > 2.5
    assert by_label["e1"].confidence == round((examples.labels[high].sum() + 1) / (high.sum() + 2), 2)
    assert by_label["a"] == rules.rules[1]
    assert by_label["b"].points == pytest.approx(2, abs=0.3) and "a guess" in print_rules(refitted)
    assert (by_label["r1"].conclusion, by_label["r1"].points) == ("no", pytest.approx(3, abs=0.3))


@pytest.mark.parametrize("method", ["scorecard", "list"])
@pytest.mark.parametrize("classes", [2, 3])
def test_costs_lower_the_total_cost(method, classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=3000)
    examples = make_examples({"x": random.normal(labels), "class": labels}, "class")
    cost_of_row = np.where(labels == 1, 6, 1)
    plain, wary = (learn_rules(examples, method, Options(costs=costs)) for costs in ({}, {"1": 6}))
    costs = [
        cost_of_row[Engine(rules).decide(examples.table) != examples.labels].sum() for rules in (plain, wary)
    ]
    assert costs[1] < 0.7 * costs[0]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("scorecard", Options(costs={"maybe": 2}), "not a class"),
        ("scorecard", Options(costs={"yes": 0}), "above 0"),
        ("scorecard", Options(max_rules=0), "`max_rules=` must be"),
        ("scorecard", Options(settings={"penalti": 2}), "did you mean `penalty`"),
        ("scorecard", Options(settings={"penalty": "high"}), "takes a number"),
        ("afs", Options(crisp=True), "does not take `crisp=`"),
        ("scorcard", Options(), "did you mean `scorecard`"),
    ],
)
def test_bad_options_are_named(examples, method, options, message):
    with pytest.raises(KbError, match=message):
        learn_rules(examples, method, options)


def test_refit_gives_each_added_bias_its_own_label(examples):
    rules = parse_rules(
        HEAD + "decide by score\na: if flag = on then yes +1\nchoose yes if chance >= 0.8\n"
        "decide by score\nb: if x > 0 then yes +1\n"
    )
    labels = [rule.label for rule in refit_rules(rules, examples).rules]
    assert labels == ["a", "r1", "b", "r2"]
