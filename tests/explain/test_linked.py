"""Decisions that rest on others: where they stop, and how their reasons are followed."""

import pytest

import kb

LIMITS = """
target limit: number
target eligible: no, yes
attribute size: number
attribute income: number
attribute citizen: yes, no
let spare = limit - income
decide limit by unique
  one: if size = 1 then 1600
  two: if size = 2 then 2200
"""
BENEFIT = """
target eligible: no, yes
target benefit: number
attribute income: number
attribute age: number
decide eligible by first
  rich: if income > 2000 then no because "income is over the limit"
  adult: if age >= 18 then yes
otherwise no
decide benefit by first
"""


def eligible(stage, **case):
    return kb.parse(f"{LIMITS}decide eligible by {stage}\notherwise yes").decide({"income": 9000} | case)


@pytest.mark.parametrize(
    "stage",
    [
        "first\nif income > limit then no",
        "first\nif spare < 0 then no",
        "first\nif citizen = yes and not income <= limit then no",
        "unique\nif income > limit then no",
        "score\nif income > limit then no +2\nalways yes +1",
        "vote\nif at least 2 of (citizen = yes, income > limit) then no",
    ],
)
def test_a_case_does_not_slip_past_a_test_on_a_decision_that_gave_nothing(stage):
    assert eligible(stage, size=1, citizen="yes").decision == "no"
    stopped = eligible(stage, size=3, citizen="yes")
    assert (stopped.decision, stopped.rule, stopped.scores) == (None, None, {})
    assert stopped.explanation.startswith("No decision: r1 needs limit, which gives nothing")
    assert [each.rule for each in stopped.reasons] == ["r1", "one", "two"]


@pytest.mark.parametrize(
    ("stage", "decision"),
    [
        ("first\nif citizen = no then no\nif income > limit then no", "no"),
        ("first\nif citizen = no or income > limit then no", "no"),
        ("first\nif citizen = yes and income > limit then no", "yes"),
        ("first\nif income > limit then no\nif limit is missing and size > 8 then no", "yes"),
        ("first\nif spare is known and spare < 0 then no", "yes"),
    ],
)
def test_a_case_is_decided_if_it_does_not_hang_on_the_gap_or_a_rule_asks_about_it(stage, decision):
    assert eligible(stage, size=3, citizen="no").decision == decision


def test_a_list_of_no_flags_is_a_result():
    base = kb.parse(
        "target flags: big, odd\ntarget action: pay, hold\nattribute x: number\n"
        "decide flags by all\nif x > 9 then big\n"
        "decide action by first\nif flags = big then hold\notherwise pay"
    )
    assert base.predict({"x": [1, 10]}).tolist() == ["pay", "hold"]


def test_a_sum_to_which_no_rule_adds_is_zero_unless_something_follows():
    text = "target score: number\nattribute ill: yes, no\ndecide by score\nif ill = yes then +1\n"
    assert kb.parse(text).predict({"ill": ["no", "yes"]}).tolist() == [0, 1]
    assert kb.parse(text + "otherwise 7").predict({"ill": ["no", "yes"]}).tolist() == [7, 1]


@pytest.mark.parametrize(
    "rules", ["if eligible = no then 0\notherwise 300", "if eligible = yes then 300\notherwise 0"]
)
def test_reasons_follow_a_linked_decision_down_to_the_data(rules):
    base, cases = kb.parse(BENEFIT + rules), [{"income": 5000, "age": 30}, {"income": 100, "age": 12}]
    assert base.infer(cases, reasons=1)["reason_1"].tolist() == [
        "rich for eligible: says no, as income is 5000 (above 2000) — income is over the limit",
        "adult for eligible: would say yes, but age is 12 (below 18)",
    ]
    first = base.decide(cases[0]).reasons[0]
    assert (first.target, first.rule, first.because) == ("eligible", "rich", "income is over the limit")


def test_a_rule_with_words_of_its_own_stays_in_front_of_the_linked_reasons():
    base = kb.parse(BENEFIT + 'denied: if eligible = no then 0 because "not eligible"\notherwise 300')
    assert [each.rule for each in base.decide({"income": 5000}).reasons] == ["denied", "rich"]


def test_a_decision_that_two_others_rest_on_gives_its_reasons_once():
    base = kb.parse(
        "target a: no, yes\ntarget b: no, yes\ntarget c: no, yes\nattribute x: number\n"
        "decide a by first\nroot: if x > 1 then yes\ndecide b by first\nif a = yes then yes\n"
        "decide c by first\nif a = yes and b = yes then yes"
    )
    assert [each.rule for each in base.decide({"x": 2}).reasons] == ["root"]


def test_the_part_of_an_or_that_held_comes_first():
    base = kb.parse(
        "target y: no, yes\nattribute a: number\nattribute b: number\nattribute c: number\n"
        "if a > 1 and b > 1 or c > 1 then yes"
    )
    case = {"a": 2, "b": 0, "c": 2}
    assert base.infer([case], explain=True)["explanation"][0].startswith(
        "r1: says yes, as c is 2 (above 1), though a is 2 (above 1), b is 0 (not above 1)"
    )
    assert [each.test for each in base.decide(case).counted[0].tests] == ["c > 1", "a > 1", "b > 1"]
