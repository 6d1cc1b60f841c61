import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.grammar.conditions import And, Between
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.times import print_date, read_date
from kb.grammar.words import print_number, read_number
from support import arithmetic
from support.strategies import as_tables, rule_sets

finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150)
@given(rule_sets())
def test_printed_rules_read_back_equal(rules):
    text = print_rules(rules, {rule.label: rule.conclusion for rule in rules.rules})
    again = parse_rules(text)
    assert again == rules
    assert print_rules(again) == print_rules(rules)


@settings(max_examples=50)
@given(rule_sets(names=st.text(max_size=4), numbers=finite))
def test_any_name_and_number_survives(rules):
    assert parse_rules(print_rules(rules)) == rules


def with_sorted_tests(rules):
    """A row of a table has its tests in the order of the columns."""

    def tests(condition):
        return (
            [x for part in condition.parts for x in tests(part)]
            if isinstance(condition, And)
            else [condition]
        )

    def in_order(stage):
        own = (replace(each, condition=sorted(map(repr, tests(each.condition)))) for each in stage.rules)
        return replace(stage, rules=tuple(own))

    deciders = (replace(each, stages=tuple(map(in_order, each.stages))) for each in rules.deciders)
    return replace(rules, deciders=tuple(deciders))


@settings(max_examples=60)
@given(rule_sets() | arithmetic.policies(), st.sampled_from([(), ("rule",), ("other conditions",)]))
def test_rules_laid_out_as_tables_read_back_equal(rules, headings):
    text = print_rules(as_tables(rules, headings))
    again = parse_rules(text)
    assert with_sorted_tests(again) == with_sorted_tests(rules), text
    assert print_rules(parse_rules(tidied := print_rules(again))) == tidied


@given(finite)
def test_numbers_read_back_exactly(number):
    assert read_number(print_number(number)) == number


@given(st.floats(-700_000, 2_900_000) | st.integers(-(10**9), 10**9).map(lambda seconds: seconds / 86_400))
def test_dates_read_back_exactly(days):
    assert read_date(print_date(days).strip('"')) == days


EVERY_PLACE = """
target y: first, $
attribute $: $, other
attribute later: other, $
attribute chain: $ < other, higher is better
attribute x: number
term x is $: 0 -> 0, 1 -> 1
similarity gaussian: $, x 1
scale later $: $ = ($), rest = (other)
reduct $: later at $, $
define $ = $ = $ or $ in ($) or $ is missing or x is $ or x is not $ or not $ = $
decide by vote as $
  $: if $ and not $ and similarity to ($ = $) >= 0.5 then $ confidence 0.5
decide by score
  keep if at least 1 of ($, $ != $) or $ then $ +1
  always $ -1
  choose $ if chance >= 0.5
"""


@pytest.mark.parametrize("ending", ["otherwise $", "otherwise $ confidence 0.5", "otherwise nearest in $"])
def test_every_keyword_can_be_a_name_in_every_place(ending):
    grammar = (Path(__file__).parents[2] / "grammar" / "rules.lark").read_text(encoding="utf-8")
    others = "always least most higher lower keep number date text missing known rank score"
    for word in {*re.findall(r'"([a-z]+)"', grammar), *others.split()}:
        # `otherwise` is the one word that cannot be a label.
        text = (EVERY_PLACE + ending).replace("  $:", "  r1:" if word == "otherwise" else "  $:")
        rules = parse_rules(text.replace("$", f'"{word}"'))
        assert parse_rules(print_rules(rules)) == rules


def test_the_end_of_a_range_may_be_the_name_of_a_column():
    head = 'target t: A, B\nattribute x: text\nattribute "a b": text\n'
    rules = parse_rules(head + 'if x between text "a b" and "c" then A')
    assert rules.rules[0].condition == Between("x", "a b", "c")
    assert parse_rules(print_rules(rules)) == parse_rules(print_rules(as_tables(rules))) == rules
