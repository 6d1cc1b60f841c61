from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Table
from kb.grammar.checks import check_rules
from kb.grammar.conditions import Compare, IsMissing, walk
from kb.grammar.model import Attribute, Target
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from support.tables import make_examples

both = pytest.mark.parametrize("method", ["scorecard", "list"])


def learned(examples, method="scorecard", **options):
    return parse_rules(print_rules(learn_rules(examples, method, Options(**options))))


def accuracy(rules, examples):
    return np.mean(Engine(rules).decide(examples.table) == examples.labels)


def all_tests(rules):
    return [part for rule in rules.rules if rule.condition for part in walk(rule.condition)]


def loans(rows, seed=0):
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 90, rows), random.uniform(5000, 90000, rows).round()
    region = random.choice(["north", "south", "east", "west"], rows)
    risky = ((age > 65) & (income < 30000)) | ((region == "east") & (age < 25))
    columns = {"age": age, "income": income, "region": region, "noise": random.normal(size=rows)}
    return make_examples({**{name: own.tolist() for name, own in columns.items()}, "risky": risky}, "risky")


@pytest.mark.parametrize("rows", [3000, 20000])
@pytest.mark.parametrize(("method", "crisp"), [("scorecard", False), ("scorecard", True), ("list", False)])
def test_a_sharp_concept_is_found(method, crisp, rows):
    rules = learned(loans(rows), method, crisp=crisp)
    assert accuracy(rules, loans(5000, seed=1)) > 0.997
    assert rules.condition_count <= 10
    assert "noise" not in {attribute.name for attribute in rules.used_attributes}


def test_a_smooth_concept_gets_soft_tests_unless_crisp():
    values = np.random.default_rng(0).normal(size=(2, 800))
    examples = make_examples({"a": values[0], "b": values[1], "class": values.sum(axis=0) > 0}, "class")
    soft, crisp = learned(examples), learned(examples, crisp=True)
    assert accuracy(soft, examples) > 0.97 and soft.condition_count < crisp.condition_count
    assert not any(test.fully is not None for test in all_tests(crisp) if isinstance(test, Compare))


@both
def test_limits_are_obeyed(method):
    assert learned(loans(2000), method, max_rules=1).rule_count == 1
    short = learned(loans(2000), method, max_conditions=1)
    assert short.rule_count == short.condition_count


@both
def test_no_signal_gives_the_majority_class(method):
    examples = make_examples({"x": [1.0, 2.0] * 200, "class": ["common"] * 390 + ["rare"] * 10}, "class")
    rules = learned(examples, method)
    assert rules.rule_count == 0
    assert set(Engine(rules).decide(examples.table)) == {0}


@both
def test_balanced_finds_more_of_a_rare_class(method):
    random = np.random.default_rng(0)
    rare = random.random(3000) < 0.04
    examples = make_examples({"x": random.normal(1.5 * rare), "class": rare}, "class")
    plain, balanced = (
        Engine(learned(examples, method, balanced=flag)).decide(examples.table) for flag in (False, True)
    )
    assert plain[rare].mean() < 0.4 < 0.65 < balanced[rare].mean()


@both
def test_a_missing_value_can_be_the_signal(method):
    values = np.random.default_rng(0).normal(size=200).tolist()
    examples = make_examples({"x": [None] * 80 + values[80:], "class": ["a"] * 80 + ["b"] * 120}, "class")
    rules = learned(examples, method)
    assert accuracy(rules, examples) == 1
    assert isinstance(all_tests(rules)[0], IsMissing)


@both
def test_no_rule_bounds_a_column_twice_in_one_direction(method):
    values = np.random.default_rng(0).uniform(0, 10, (2, 1500))
    examples = make_examples(
        {"a": values[0], "b": values[1], "class": (values[0] + values[1] / 5) // 2}, "class"
    )
    for rule in (each for each in learned(examples, method).rules if each.condition):
        bounds = [
            (test.attribute, test.operator[0]) for test in walk(rule.condition) if isinstance(test, Compare)
        ]
        assert len(bounds) == len(set(bounds))


@both
def test_three_hundred_classes_some_with_one_row(method):
    labels = [own for own in range(300) for _ in range(1 if own % 10 == 0 else 6)]
    examples = make_examples(
        {"x": [own // 20 for own in labels], "y": [own % 20 for own in labels], "class": labels}, "class"
    )
    rules = learned(examples, method)
    assert len(rules.classes) == 300
    assert accuracy(rules, examples) > 0.6


def test_a_sample_keeps_the_share_of_a_rare_class():
    examples = make_examples({"x": [0.0, 1.0] * 5000, "class": ["common"] * 9900 + ["rare"] * 100}, "class")
    rules = learned(examples, settings={"sample": 500})
    assert Engine(rules).infer(examples.table).confidence == pytest.approx(0.99, abs=0.004)


@both
def test_a_better_value_never_lowers_the_decision(method):
    random = np.random.default_rng(0)
    attributes = [Attribute("income", "number", better="higher"), Attribute("debt", "number", better="lower")]

    def table(values):
        return Table(tuple(map(Column, attributes, values)), values.shape[1])

    values = random.uniform(0, 10, (2, 1500))
    bumpy = values[0] - values[1] + 3 * np.sin(2 * values[0]) + random.normal(size=1500)
    target = Target("grade", ("D", "C", "B", "A"), ordered=True)
    examples = Examples(table(values), target, np.digitize(bumpy, [-4, 0, 4]).astype(np.int32))
    rules = learned(examples, method)
    grid = np.array(list(product(np.linspace(-1, 11, 60), repeat=2))).T
    decisions = Engine(rules).decide(table(grid)).reshape(60, 60)
    assert (np.diff(decisions, axis=0) >= 0).all() and (np.diff(decisions, axis=1) <= 0).all()
    assert accuracy(rules, examples) > 0.55
    assert check_rules(rules) == []
    undirected = (
        Column(replace(each, better=None), own) for each, own in zip(attributes, values, strict=True)
    )
    free = learned(replace(examples, table=Table(tuple(undirected), 1500)), method)
    assert (np.diff(Engine(free).decide(table(grid)).reshape(60, 60), axis=0) < 0).any()
