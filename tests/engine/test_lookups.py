"""A long stage is run and checked through a lookup. Both must agree with trying its rules in turn."""

import itertools
import random

import numpy as np
import pytest

import kb
from kb.engine.engine import Engine, evaluate
from kb.engine.table import Column, Table
from kb.grammar import lookup
from kb.grammar.checks import check_rules
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.lowering import Lowering
from kb.grammar.model import Attribute
from kb.grammar.parser import parse_rules

DECLARATIONS = """
target kind: a, b, c
target fee: number
attribute x: number{x}
attribute n: whole number; from 0 to 6{n}
attribute c: red, green, blue{c}
attribute code: text
attribute name: text
"""
NUMBERS = [-np.inf, -1, *np.arange(0, 6.5, 0.5), 9, np.inf, np.nan]
CODES = ["0", "10", "15", "20", "25", "30", "35", "40", "9", "z", None]
VALUES = {
    "x": NUMBERS,
    "n": [*range(7), np.nan],
    "c": ["red", "green", "blue", "pink", None],
    "code": CODES,
    "name": ["p", "q", "r", "other", None],
}


def cell(rng, name):
    low, high = sorted(rng.sample(range(7), 2))
    first, last = sorted(rng.sample(["10", "20", "30", "40"], 2))
    choices = {
        "x": [f"{low}", f"< {high}", f">= {low} and < {high}", f"between {low} and {high}", f"!= {low}"],
        "n": [f"{low}", f"> {low}.5", f"{low}, {high}", f"< {low} or > {high}", f"between {high} and {low}"],
        "c": ["red", "green", "blue", "red, blue", "not red"],
        "code": [f'"{first}"', f'between "{first}" and "{last}"', f'< "{first}"', f'> "{last}"'],
        "name": ["p", "q", "r", "p, q", "not in (p, r)"],
    }[name]
    return rng.choice([*choices, *choices, "-", "is missing"])


def random_table(seed, policy="first", with_others=False):
    rng = random.Random(seed)
    names = rng.sample(list(VALUES), rng.randint(1, 3))
    clauses = {
        "x": ["", "; required", "; from 0 to 6"],
        "n": ["", "; required"],
        "c": ["", ", ...", "; required"],
    }
    lines = [DECLARATIONS.format(**{name: rng.choice(own) for name, own in clauses.items()})]
    lines += [f"decide kind, fee by {policy}", f"| {' | '.join(names)} | kind | fee |"]
    for _ in range(rng.randint(3, 12)):
        fee = rng.choice(
            [f"{rng.randint(1, 9)}", f"{rng.randint(1, 9)} + 0.5 * n", f"round(x / {rng.randint(1, 9)}, 1)"]
        )
        lines.append(f"| {' | '.join(cell(rng, name) for name in names)} | {rng.choice('abc')} | {fee} |")
        if with_others and rng.random() < 0.2:
            lines.append(f"if x > n + {rng.randint(0, 3)} then b, 77")
    return "\n".join(lines), names


def grid(names):
    """Every mix of values for these columns, beside one plain value for each of the others."""
    rows = list(itertools.product(*(own if name in names else own[2:3] for name, own in VALUES.items())))
    columns = []
    for name, cells in zip(VALUES, zip(*rows, strict=True), strict=True):
        if name in ("x", "n"):
            columns.append(Column(Attribute(name, "number"), np.array(cells, float)))
        else:
            known = tuple(filter(None, VALUES[name]))
            codes = [-1 if each is None else known.index(each) for each in cells]
            columns.append(Column(Attribute(name, "category", known), np.array(codes)))
    return Table(tuple(columns), len(rows))


def in_turn(rules):
    engine = Engine(rules)
    engine.lowered = lower_rules(rules, lookups=False)
    return engine


@pytest.fixture
def short_lookups(monkeypatch):
    monkeypatch.setattr(lookup, "LEAST_RULES", 2)


def test_a_lookup_decides_as_the_rules_do_in_turn(short_lookups):
    used = 0
    for seed in range(100):
        text, names = random_table(seed, with_others=seed % 2)
        rules, table = parse_rules(text), grid([*names, "x"])
        used += lookup.lookup_of(rules.stages[0], rules) is not None
        found, expected = Engine(rules).infer(table), in_turn(rules).infer(table)
        np.testing.assert_array_equal(found.rule, expected.rule, text)
        np.testing.assert_array_equal(found.amounts, expected.amounts, text)
        np.testing.assert_array_equal(found.others["kind"].classes, expected.others["kind"].classes, text)
    assert used > 90


def test_the_checks_of_a_lookup_agree_with_every_row(short_lookups):
    for seed in range(100):
        text, names = random_table(seed, "unique")
        rules, table = parse_rules(text), grid(names)
        decided = in_turn(rules).infer(table).rule
        is_read = decided != -3
        holds = evaluate(rules, [Lowering(rules)(each.condition) for each in rules.rules], table).holds[
            :, is_read
        ]
        labels, problems = np.array([each.label for each in rules.rules]), check_rules(rules)
        overlapping = (holds & (holds.cumsum(axis=0) > 1)).any(axis=1)
        assert {each.rule for each in problems if each.code == "overlap"} == set(labels[overlapping]), text
        idle = {each.rule for each in problems if each.code in ("never", "shadowed", "duplicate")}
        assert idle == set(labels) - set(labels[decided[decided >= 0]]), text
        assert any(each.code == "undecided" for each in problems) == (~holds.any(axis=0)).any(), text


def bands(rows, declared="number; from 0 to 1000; required", policy="unique"):
    lines = "".join(f"| {test} | {place} |\n" for place, test in enumerate(rows))
    return parse_rules(
        f"target fee: number\nattribute x: {declared}\ndecide by {policy}\n| x | fee |\n{lines}"
    )


def test_a_long_table_without_gaps_or_overlaps_has_no_problem():
    found = check_rules(bands([f">= {low} and < {low + 1}" for low in range(1001)]))
    assert (list(found), found.notes) == ([], ())


def test_a_hole_in_a_long_table_is_named():
    (problem,) = check_rules(bands([f">= {low} and < {low + 1}" for low in range(1001) if low != 617]))
    assert problem.message == "no rule decides a case such as x = 617"
    assert "leave out `x >= 617 and x < 618`" in problem.fix


def test_whole_numbers_leave_no_holes_between_bands():
    rows = [f"between {low} and {low + 4}" for low in range(0, 1001, 5)]
    assert not check_rules(bands(rows, "whole number; from 0 to 1000; required"))
    assert [each.code for each in check_rules(bands(rows))] == ["undecided"]


def test_an_overlap_among_long_ranges_of_text_is_an_error_with_a_case():
    rows = [f'between "{low:05}" and "{low + 9:05}"' for low in range(0, 5000, 10)] + ['"00712"']
    (error,) = check_rules(bands(rows, "text")).errors
    assert error.message.startswith("rule r501 overlaps r72") and error.message.endswith("x = 00712")


def test_a_table_of_rising_limits_is_a_lookup_too():
    rules = bands([f"<= {high}" for high in range(5000)], "number", "first")
    assert lookup.lookup_of(rules.stages[0], rules)
    assert kb.KnowledgeBase(rules).predict({"x": [-3, 0.5, 4999, 5000]})[:3].tolist() == [0, 1, 4999]


def test_a_lookup_can_follow_a_lookup():
    zones = "".join(f'| "{key:04}" | z{key % 3} |\n' for key in range(200))
    fees = "".join(f"| z{zone} | <= {kg} | {zone * 100 + kg} |\n" for zone in range(3) for kg in range(1, 60))
    text = "target zone: z0, z1, z2\ntarget fee: number\nattribute zip: text\nattribute kg: number\n"
    text += f"decide zone by unique\n| zip | zone |\n{zones}"
    text += f"decide fee by first\n| zone | kg | fee |\n{fees}otherwise 0"
    base = kb.KnowledgeBase(parse_rules(text))
    assert base.decide({"zip": "0005", "kg": 2.5}).decision == 203
    assert base.decide({"zip": "0005", "kg": 99}).decision == 0
    assert base.decide({"zip": "9999", "kg": 2.5}).decision is None
