"""Edits change the statements concerned, and leave every other line as it was typed."""

import pytest

import kb
from kb.checking.on_text import analyse
from kb.grammar.model import Example
from kb.grammar.rewriting import RuleText, StageGrid, merge_texts
from support.commands import EXAMPLES

CARD = """target risk: good, bad
attribute age:   number
attribute job: fixed, "free lance"
cost of missing bad: 3

decide by score
  # the young
  young: if age<30   # inner
      and job = fixed then bad +1  # beside
  if   job = "free lance" then bad +0.5
  base: always good +1
"""
RATES = """target zone: near, far
target fee: number
attribute zip: text
attribute kg: number

decide zone, fee by first
  | zip     | kg   | zone | fee |
  | "10001" | <= 2 | near | 4   |  # cheap
  | -       | > 2  | far  | 9.5 |
otherwise far, 7
"""


def grid(text, number=0, inputs=()):
    return StageGrid(RuleText(text), number, inputs)


def new_lines(before, after):
    return [line for line in after.split("\n") if line not in before.split("\n")]


def test_a_cell_rewrites_its_statement_and_keeps_its_comments():
    edited = grid(CARD).with_cell(0, "age", "< 25")
    assert new_lines(CARD, edited) == [
        "  # inner",
        "  young: if age < 25 and job = fixed then bad +1  # beside",
    ]
    assert "  # the young\n" in edited and 'if   job = "free lance"' in edited


def test_a_table_stays_a_table():
    edited = grid(RATES).with_cell(0, "fee", "4 + 0.5 * kg")
    assert "  | 10001 | <= 2 | near | 4 + 0.5 * kg |  # cheap\n" in edited
    assert kb.parse(edited).decide({"zip": "10001", "kg": 2}).results == {"zone": "near", "fee": 5}
    assert new_lines(RATES, grid(RATES).with_cell(2, "zone", "near")) == ["otherwise near, 7"]
    longer = grid(RATES).with_copy(1)
    assert longer.count("| 9.5 |") == 2 and "rule" not in longer and " then " not in longer


@pytest.mark.parametrize("text", [CARD, RATES, *(path.read_text() for path in EXAMPLES.glob("*.rules"))])
def test_writing_any_row_back_changes_no_rule_and_loses_no_comment(text):
    whole = RuleText(text)
    for number in range(len(whole.stages)):
        own = StageGrid(whole, number)
        for place in range(len(own.rows)):
            again = own.with_cell(place, "rule", own.cells(place)["rule"])
            assert kb.diff(kb.parse(text), kb.parse(again)).same_meaning
            assert again.count("#") == text.count("#")


@pytest.mark.parametrize(
    ("heading", "content", "message"),
    [
        ("age", "> old", "old"),
        ("result", "", "nothing under"),
        ("rule", "base", "base"),
        ("job", 'a" then', ""),
    ],
)
def test_a_cell_that_cannot_be_read_is_refused(heading, content, message):
    with pytest.raises(kb.KbError, match=message or None):
        grid(CARD).with_cell(0, heading, content)


def test_rules_are_added_moved_and_deleted_with_their_comments():
    swapped = grid(CARD).with_swap(0, 1)
    assert sorted(swapped.split("\n")) == sorted(CARD.split("\n"))
    assert swapped.index("if   job") < swapped.index("# the young")
    with pytest.raises(kb.KbError, match="end of its stage"):
        grid(CARD).with_swap(0, -1)
    assert "young" not in grid(CARD).without(0)
    emptied = grid(grid(RATES).without(0)).without(0)
    assert "| near | 0   |" in grid(emptied).with_copy(None)
    assert "age" in grid(grid(CARD).without(0), inputs=["age"]).columns


@pytest.mark.parametrize(("text", "line"), [(CARD, 9), (RATES, 8)])
def test_a_pin_goes_on_and_off(text, line):
    whole = RuleText(text)
    pinned = RuleText(whole.with_pins(whole.rules_on(line, line), keep=True))
    assert [rule.keep for rule in pinned.rules.written_rules][:2] == [True, False]
    assert RuleText(pinned.with_pins(pinned.rules.written_rules, keep=False)).rules == whole.rules


@pytest.mark.parametrize(
    ("odds", "higher"), [("", 0.9), ("\n  odds of bad are 2 at 1 points and double every 1 points", 9)]
)
def test_a_first_cut_off_changes_no_decision_and_can_be_moved(odds, higher):
    text = CARD.replace("by score", "by score" + odds)
    cases = {"age": [20, 20, 50, 50], "job": ["fixed", "free lance"] * 2}
    with_one = RuleText(RuleText(text).with_first_cut_off("risk"))
    assert list(kb.parse("\n".join(with_one.lines)).predict(cases)) == list(kb.parse(text).predict(cases))
    (choice,) = with_one.cut_offs("risk")
    assert set(kb.parse(with_one.with_cut_off(choice, higher)).predict(cases)) == {"good"}


def test_an_example_is_added_only_if_it_can_be_read():
    example = Example('a "quoted" title', (("job", "free lance"),), (("risk", "bad"),))
    assert RuleText(RuleText(CARD).with_example(example)).rules.examples == (example,)
    with pytest.raises(kb.KbError, match="worse"):
        RuleText(CARD).with_example(Example(None, example.given, (("risk", "worse"),)))


def test_a_gap_and_an_overlap_have_a_case_that_shows_them():
    head = "target y: a, b\nattribute x: number; required\nattribute day: date; required\ndecide by unique\n"
    (gap,) = analyse(head + "if x < 1 then a\nif x > 2 then b").problems
    assert kb.parse(head + "if x < 1 then a\nif x > 2 then b").decide(dict(gap.case)).decision is None
    (overlap,) = analyse(head + "if x <= 2 then a\nif x >= 2 then b").problems
    assert dict(overlap.case)["x"] == "2"


def test_two_edits_merge_unless_they_touch_the_same_lines():
    assert merge_texts("a\nb\nc", "A\nb\nc", "a\nb\nC\nd") == "A\nb\nC\nd"
    assert merge_texts("a\nb", "a\nB", "a\nB") == "a\nB"
    assert merge_texts("a\nb", "a\nB", "a\nb2") is None
    assert merge_texts("a\nb", "a\nx\nb", "a\ny\nb") is None
