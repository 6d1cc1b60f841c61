"""`analyse`: the model of a text with errors, the range of each problem, and the place of each name."""

from pathlib import Path

import pytest
from hypothesis import given, settings

from kb.grammar.analysis import Symbol
from kb.grammar.parser import analyse, parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.words import quote
from support import arithmetic
from support.strategies import rule_sets

TEXT = """target risk: good, bad
attribute "net pay": number
attribute home: own, rent
let spare = "net pay" - 900
define tight = spare < 0
decide risk by first as main
  poor: if tight and home = rent
      and (spare + 5) * 2 > min(3, 4) then bad  # a comment
  if home in (own, rent) then good
example: home = rent gives risk = good
"""


def quoted(text, line, column, end_line, end_column):
    lines = text.split("\n")[line - 1 : end_line]
    lines[-1] = lines[-1][: end_column - 1]
    return "\n".join(lines)[column - 1 :]


def renamed(text, symbol, name):
    lines = text.split("\n")
    for line, column, _, end in reversed([each.span for each in analyse(text).mentions_of(symbol)]):
        lines[line - 1] = lines[line - 1][: column - 1] + quote(name) + lines[line - 1][end - 1 :]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("place", "symbol", "lines"),
    [
        ((4, 15), Symbol("column", "net pay"), [2, 4]),
        ((7, 12), Symbol("definition", "tight"), [5, 7]),
        ((7, 30), Symbol("category", "rent", "home"), [3, 7, 9, 10]),
        ((1, 8), Symbol("column", "risk"), [1, 6, 10]),
        ((1, 14), Symbol("category", "good", "risk"), [1, 9, 10]),
        ((7, 3), Symbol("label", "poor"), [7]),
    ],
)
def test_a_name_is_found_where_it_is_declared_and_wherever_it_is_used(place, symbol, lines):
    analysis = analyse(TEXT)
    assert analysis.mention_at(*place).symbol == symbol
    mentions = analysis.mentions_of(symbol)
    assert [each.span.line for each in mentions] == lines
    assert [each.is_declaration for each in mentions] == [True] + [False] * (len(lines) - 1)
    assert {quoted(TEXT, *each.span) for each in mentions} == {quote(symbol.name)}


def test_each_test_has_its_place():
    assert [quoted(TEXT, *span) for span, _ in analyse(TEXT).tests] == [
        "spare < 0",
        "home = rent",
        "(spare + 5) * 2 > min(3, 4)",
        "home in (own, rent)",
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "marked"),
    [
        ("(spare + 5)", '("no such" + 5)', '"no such"'),
        ("(own, rent) then", "(own, rnet) then", "rnet"),
        ("example:", "choose bad if chance >= 0.3\nexample:", "choose bad if chance >= 0.3"),
    ],
)
def test_a_text_with_an_error_keeps_the_rest_of_its_model_and_marks_the_fault(right, wrong, marked):
    analysis = analyse(text := TEXT.replace(right, wrong))
    [problem] = analysis.problems
    assert quoted(text, problem.line, problem.column, problem.end_line, problem.end_column) == marked
    assert [each.name for each in analysis.rules.attributes] == ["net pay", "home"]
    assert analysis.rules.rule_count >= 1 and analysis.mention_at(4, 15).symbol == Symbol("column", "net pay")


def assert_every_name_can_be_renamed(text):
    analysis = analyse(text)
    assert (analysis.rules, analysis.problems) == (parse_rules(text), ())
    for symbol in {each.symbol for each in analysis.mentions if each.is_declaration}:
        changed = renamed(text, symbol, "zzz")
        # Two columns that are compared by their order must list the same categories.
        faults = [each for each in analyse(changed).problems if "same ordered" not in each.message]
        assert faults == [], (symbol, text)
        assert Symbol(symbol.kind, "zzz", symbol.owner) in {each.symbol for each in analyse(changed).mentions}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "examples").glob("*.rules")), ids=str)
def test_renaming_by_the_mentions_leaves_an_example_valid(path):
    assert_every_name_can_be_renamed(path.read_text(encoding="utf-8"))


@settings(max_examples=15)
@given(rule_sets() | arithmetic.policies())
def test_renaming_by_the_mentions_leaves_any_file_valid(rules):
    assert_every_name_can_be_renamed(print_rules(rules))
