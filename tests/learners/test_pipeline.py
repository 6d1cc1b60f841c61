"""What the pipeline declares, carries over and refuses, whatever the method."""

from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.registry import METHODS
from support.learning import Listener, mixed_columns
from support.tables import make_examples, make_table, table_of_rows

TARGET = "target risk: good, bad\n"


def loans(rows=1500, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    debt, job = random.normal(50, 10, rows).round(), random.choice(["fixed", "temp", "none"], rows)
    bad = random.logistic(size=rows) < (debt - 55) / 8 + 1.5 * (job == "none") - 0.5
    columns = {"debt": debt + shift, "job": job.tolist(), "risk": np.where(bad, "bad", "good")}
    return make_examples(columns, "risk")


def text_from(given, examples, method="scorecard", monitor=None, **options):
    options = Options(given=parse_rules(given), **options)
    rules = learn_rules(examples, method, options, monitor or Listener())
    assert parse_rules(print_rules(rules)) == rules
    return print_rules(rules)


def able(feature, can=True):
    return [name for name, each in METHODS.items() if (feature not in each.refuses) == can and name != "auto"]


@pytest.mark.parametrize("method", ["scorecard", "list"])
def test_a_never_used_attribute_stays_out_when_learning_again(method):
    first = text_from(TARGET, loans(), method, never_used=(Attribute("debt", "number"),))
    for text in (first, text_from(first, loans(), method)):
        assert "attribute debt: number; never used" in text and text.count("debt") == 1


def test_declarations_carry_over_with_their_comments():
    lines = [
        "# In thousands.\nattribute debt: number; usually 0; missing -1; from 0 to 60; required",
        "attribute absent: yes, no  # Not in this table.",
    ]
    listener = Listener()
    text = text_from(TARGET + "\n".join([*lines, "attribute job: none, fixed"]), loans(), monitor=listener)
    assert all(line in text for line in lines)
    job = parse_rules(text).attribute_by_name["job"]
    assert (job.categories, job.unlisted, len(job.usually)) == (("none", "fixed"), "refused", 2)
    assert [note.code for note in listener.notes] == ["rows-refused"]


def test_learned_typical_values_follow_the_new_table():
    moved = loans(shift=40, seed=1)
    rules = parse_rules(text_from(text_from(TARGET, loans()), moved))
    assert rules.attribute_by_name["debt"].usually[2].value == 90
    chances = Engine(rules).infer(table_of_rows(rules.used_attributes, [{}]), scores=True).scores[0]
    assert chances[1] == pytest.approx(moved.labels.mean(), abs=0.07)


def test_a_users_typical_values_outlast_any_number_of_learnings():
    text = TARGET + (line := "attribute debt: number; usually 1, 2, 3, 4, 5")
    for shift in (0, 10, 20):
        text = text_from(text, loans(shift=shift))
        assert line in text.splitlines() and text.count("fixed typical values") == 1


@pytest.mark.parametrize("method", ["scorecard", "list"])
def test_costs_are_statements_that_carry_over(method):
    first = text_from(TARGET, loans(), method, costs={"bad": 4})
    assert "cost of missing bad: 4" in first
    assert ("choose bad if chance >= 0.2" in first) == (method == "scorecard")
    assert text_from(first, loans(), method) == first
    dearer = text_from(first, loans(), method, costs={"bad": 9})
    assert parse_rules(dearer).cost_by_class == {"bad": 9} and "chance >= 0.2" not in dearer


def test_costs_leave_the_points_of_three_classes_alone():
    examples = make_examples(mixed_columns(), "grade")
    plain, wary = (learn_rules(examples, "scorecard", Options(costs=costs)) for costs in ({}, {"3": 5}))
    assert wary.stages == plain.stages and wary.cost_by_class == {"3": 5}


def test_the_text_says_so_only_while_it_is_balanced():
    text = text_from(TARGET, loans(), balanced=True)
    assert text_from(text, loans(), balanced=True).count("equally common") == 1
    assert "equally common" not in text_from(text, loans())


@pytest.mark.parametrize(
    "method", ["scorecard", "list", "afs-compact", "hypernetwork-compact", "neighborhood"]
)
def test_a_class_without_rows_changes_no_rule(method):
    examples = make_examples(mixed_columns(), "grade")
    wider = examples.under(replace(examples.target, classes=("0", *examples.target.classes)))
    plain, rules = learn_rules(examples, method), learn_rules(wider, method)
    assert tuple(rule for rule in rules.rules if rule.conclusion != "0") == plain.rules
    if rules.stages[0].policy == "score":
        assert Engine(rules).infer(examples.table, scores=True).scores[:, 0].max() < 0.001


def test_a_direction_needs_an_order():
    with pytest.raises(KbError, match="target risk: good < bad"):
        text_from(TARGET + "attribute debt: number, lower is better", loans())


@pytest.mark.parametrize("method", able("directions"))
@pytest.mark.parametrize("clause", ["higher favours bad", "lower favours good"])
def test_a_direction_holds_where_the_rows_go_against_it(method, clause):
    debt = np.random.default_rng(0).integers(100, size=600)
    bad = (debt > 70) | ((debt > 15) & (debt < 30))
    examples = make_examples({"debt": debt, "risk": np.where(bad, "bad", "good")}, "risk")
    text = text_from(f"{TARGET}attribute debt: number; {clause}", examples, method)
    decisions = Engine(parse_rules(text)).decide(make_table({"debt": range(100)}))
    assert clause in text and (np.diff(decisions) >= 0).all() and decisions[[0, -1]].tolist() == [0, 1]


@pytest.mark.parametrize("method", able("directions", can=False))
def test_other_methods_refuse_directions(method):
    with pytest.raises(KbError, match="cannot obey the direction that is declared for `debt`"):
        text_from(TARGET + "attribute debt: number; higher favours bad", loans(50), method)


@pytest.mark.parametrize("method", able("weights"))
def test_weights_move_the_decision(method):
    x = np.repeat([0.0, 1.0], 200)
    examples = make_examples({"x": x, "risk": np.where(x * (np.arange(400) % 4 == 0), "bad", "good")}, "risk")
    weighed = replace(examples, weights=np.where(examples.labels * x, 9.0, 1.0))
    decided = [Engine(learn_rules(each, method)).decide(examples.table) for each in (examples, weighed)]
    assert not decided[0].any() and (decided[1] == x).all()


@pytest.mark.parametrize("method", able("weights", can=False))
def test_other_methods_refuse_weights(method):
    with pytest.raises(KbError, match="cannot weigh rows"):
        learn_rules(replace(loans(50), weights=np.arange(1.0, 51)), method)
