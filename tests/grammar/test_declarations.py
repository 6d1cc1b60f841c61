"""What a declaration says of a row: typical values, lists, ranges, times and costs."""

import math

import pytest

from kb.engine.engine import Engine
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import RuleError
from kb.grammar.times import read_date, read_time
from support import reference
from support.tables import table_of_rows

TARGET = "target t: good, bad\n"


def outcome(text, **row):
    """The decision, the chance of `bad` and the rule, on which the engine and the reference must agree."""
    rules = parse_rules(text if text.startswith("kb") else TARGET + text)
    row = reference.as_declared(rules, row)
    found = Engine(rules).infer(table_of_rows(rules.used_attributes, [row]), scores=True)
    expected = reference.infer(rules, row)
    assert (found.classes[0], found.rule[0]) == (expected.decision, expected.rule)
    decision, _, rule = reference.labelled(rules, row)
    return decision, found.scores[0, 1], rule


@pytest.mark.parametrize(
    ("declaration", "test", "degree"),
    [
        ("number; usually 10, 20, 30, 40", "x > 25", 0.5),
        ("number; usually 10, 20, 30, 40", "x > 20 fully at 40", 0.375),
        ("number; usually 10, 20, 30, 40", "not x > 20 fully at 40", 0.625),
        ("number; usually 10, 20, 30, 40", "x between 15 and 25", 0.25),
        ("number; usually 0 55%, 1 25%, 2 20%", "x = 1", 0.25),
        ("number; usually 0 55%, 1 25%, 2 20%", "x is missing", 1),
        ("a 63%, b 25%, c 12%", "x != a", 0.37),
        ("a 30%, b 10%, ...", "x not in (a, b)", 0.6),
        ("a 20% < b 50% < c 30%", "x >= b", 0.8),
        ("a, b; usually a", "x = a", 1),
        ("number", "x > 25", 0),
    ],
)
def test_a_blank_has_the_mean_degree_of_the_typical_values(declaration, test, degree):
    text = f"attribute x: {declaration}\ndecide by score\nif {test} then bad +1\nalways good +0"
    assert outcome(text)[1] == pytest.approx(1 / (1 + math.exp(-degree)))


def test_typical_values_never_make_a_test_hold():
    assert outcome("attribute x: number; usually 9\nif x > 1 then bad\notherwise good")[0] == "good"


@pytest.mark.parametrize(
    ("declaration", "test", "value", "rule"),
    [
        ("yes, no", "x = yes", "yess", "refused"),
        ("yes, no", "x = yes", None, "otherwise"),
        ("yes, no, ...", "x != yes", "maybe", "r1"),
        ("yes 50%, no 50%", "x is missing", "maybe", "r1"),
        ("yes 50%, no 50%; closed", "x = yes", "maybe", "refused"),
        ("yes, no; required", "x = yes", None, "refused"),
        ("number; missing -999; required", "x < 0", -999.0, "refused"),
        ("number; from 50 to 100", "x > 90", 100.0, "r1"),
        ("number; from 50 to 100", "x > 90", 100.5, "refused"),
        ("date; up to 2025-03-01", "x is known", read_date("2025-03-01 23:00"), "r1"),
        ("date", "x > 2025-03-01", read_date("2025-03-01 18:00"), "otherwise"),
        ("date", "x = 2025-03-01", read_date("2025-03-01 18:00"), "r1"),
        ("date", 'x > "2025-03-01 00:00"', read_date("2025-03-01 18:00"), "r1"),
        ("date", 'x > "2025-03-01 14:30"', read_date("2025-03-01 14:30:59"), "otherwise"),
        ("date", 'x > "2025-03-01 14:30:00"', read_date("2025-03-01 14:30:59"), "r1"),
        ("time", 'x > "09:15"', read_time("09:16"), "r1"),
        ("time", 'x <= "00:00"', read_time("00:01"), "otherwise"),
    ],
)
def test_a_row_is_read_as_its_declaration_says(declaration, test, value, rule):
    assert outcome(f"attribute x: {declaration}\nif {test} then bad\notherwise good", x=value)[2] == rule


def test_a_required_attribute_counts_though_no_rule_tests_it():
    assert outcome("attribute x: number; required\nalways good")[2] == "refused"


def test_a_cost_moves_the_decision_and_leaves_the_chances():
    text = "decide by score\nalways good +1\n"
    assert outcome(text + "cost of missing bad: 5")[:2] == ("bad", outcome(text)[1])
    assert outcome(text + "cost of missing bad: 2")[0] == "good"


@pytest.mark.parametrize("ending", ["", "otherwise good"])
def test_a_referred_row_keeps_its_scores(ending):
    text = "decide by score\nalways good +1\n"
    assert outcome(f"{text}choose bad if chance >= 0.9\n{ending}")[1] == outcome(text)[1]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("attribute x: a 60%, b", "has no share"),
        ("attribute x: a 60%, b 60%", "add up to 120%"),
        ("attribute x: a, ..., b", "must end a list"),
        ("attribute x: a, ...; closed", "does not end with"),
        ("attribute x: a, b; from 1 to 2", "a range needs a number"),
        ("attribute x: number; from 2 to 1", "empty"),
        ("attribute x: number; usually many", "is a number"),
        ("attribute x: number; required; required", "already has"),
        ("attribute x: a, b; missing a", "cannot mean missing"),
        ("attribute x: number; higher favours bda", "did you mean `bad`"),
        ("attribute x: boolean", "yes, no"),
        ("cost of missing bad: 0", "above 0"),
        ("attribute x: number\nif x > 30 fully at 20 then bad", "a value above 30"),
        ("attribute x: time\nif x > 9.15 then bad", '"09:15"'),
        ("attribute x: number\nif x in (1, 5] then bad", "`x > 1 and x <= 5`"),
        ("attribute x: number\nif x in [1..5) then bad", "`x >= 1 and x < 5`"),
        ("attribute x: number\nif x not in [1, 5] then bad", "`not (x >= 1 and x <= 5)` for the range, or"),
    ],
)
def test_a_mistake_is_named_with_its_fix(line, said):
    with pytest.raises(RuleError) as caught:
        parse_rules(TARGET + line)
    assert said in str(caught.value) and len(caught.value.problems) == 1


def test_language_1_has_open_lists_and_no_new_keywords():
    old = f"kb 1\n{TARGET}attribute x: time, ..., money\nif x != time then bad\n"
    assert outcome(old, x="other")[0] == "bad"
    assert 'attribute x: "time", "...", money, ...\n' in print_rules(parse_rules(old))


def test_the_points_that_stood_for_a_cost_in_language_1_become_one():
    stage = "attribute x: number\ndecide by score\nif x > 0 ± 9 then a +4\n"
    old = f'kb 1\ntarget t: a, b, c\n{stage}always b +1.61 because "missing this class costs 5"'
    migrated, literal = parse_rules(old), parse_rules(old.replace("kb 1", "kb 3"))
    assert migrated.cost_by_class == {"b": pytest.approx(5, abs=0.01)}
    table = table_of_rows(migrated.attributes, [{"x": x / 7} for x in range(-70, 70)])
    assert Engine(migrated).decide(table).tolist() == Engine(literal).decide(table).tolist()
    assert parse_rules(print_rules(migrated)) == migrated
