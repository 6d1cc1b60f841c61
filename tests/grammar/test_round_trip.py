from hypothesis import given, settings
from hypothesis import strategies as st

from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.words import print_date, print_number, read_date, read_number
from support.strategies import rule_sets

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


@given(finite)
def test_numbers_read_back_exactly(number):
    assert read_number(print_number(number)) == number


@given(st.floats(-700_000, 2_900_000) | st.integers(-(10**9), 10**9).map(lambda seconds: seconds / 86_400))
def test_dates_read_back_exactly(days):
    assert read_date(print_date(days).strip('"')) == days
