"""Explanations of arithmetic, amounts and linked decisions."""

from datetime import date

import pytest

import kb

HEAD = """
attribute weight: number
attribute height: number
attribute ship: text
attribute bill: text
attribute born: date
attribute seen: date
let bmi = weight / height ^ 2
"""
LINKED = """
target tags: heavy, odd
target news: number; from 0 to 4
target fee: number
decide tags by all
  odd: if ship != bill then odd
  heavy: if 18.5 <= bmi < 25 then heavy
decide news by score
  base: always +1
  light: if weight < 90 then -0.5
  flag: if tags = odd then +4
decide fee by first
  high: if news >= 2 then 4.99 + 0.5 * news
"""


def test_a_decision_is_followed_back_through_those_that_fed_it():
    decision = kb.parse(HEAD + LINKED).decide({"weight": 80, "height": 1.8, "ship": "NO", "bill": "SE"})
    assert str(decision).splitlines() == [
        "fee = 6.99",
        "",
        "high: gives 4.99 + 0.5 * news = 6.99 [from news 4], as",
        "    news is 4 (at least 2)",
        "",
        "Decision news = 4",
        "    Total: 4.5",
        "    flag: gives +4, as",
        "        tags is odd; heavy",
        "    base: always gives +1",
        "    light: gives -0.5, as",
        "        weight is 80 (below 90)",
        "    The range of news ends at 4, so 4.5 becomes 4",
        "",
        "Decision tags = odd; heavy",
        "    odd: says odd, as",
        "        ship is NO (not equal to bill, which is SE)",
        "    heavy: says heavy, as",
        "        bmi is 24.7 (at least 18.5 and below 25)",
        "",
        "bmi = weight / height ^ 2 = 24.7, from weight 80, height 1.8",
    ]


def test_the_reasons_for_an_amount_are_its_largest_parts():
    base = kb.KnowledgeBase(kb.parse(HEAD + LINKED).rules.only("news"))
    decision = base.decide({"weight": 80, "ship": "NO", "bill": "SE"})
    own = [(each.rule, each.points) for each in decision.reasons if each.target is None]
    assert own == [("flag", 4), ("light", -0.5)]
    assert (decision.reasons[1].target, decision.reasons[1].rule) == ("tags", "odd")


@pytest.mark.parametrize(
    ("test", "case", "finding"),
    [
        ("bmi < 25", {"weight": 80.99, "height": 1.8}, "bmi is 24.997 (below 25)"),
        ("18.5 <= bmi < 25", {"weight": 108, "height": 2}, "bmi is 27 (not below 25)"),
        (
            "weight > 40 * height",
            {"weight": 80, "height": 1.8},
            "weight is 80 (above 40 * height, which is 72)",
        ),
        (
            "weight / 3 > height / 3",
            {"weight": 1.001, "height": 1},
            "0.334 (above height / 3, which is 0.333)",
        ),
        ("weight > height", {"weight": 8}, "weight is 8 (not comparable with height, which is missing)"),
        ("1 / (weight - 2) > 0", {"weight": 2}, "is missing (a division by zero) [from weight 2]"),
        ("ln(weight) > 0", {"weight": 0}, "is missing (the logarithm of 0 or less)"),
        ("sqrt(weight) > 0", {"weight": -1}, "is missing (the square root of a negative number)"),
        ("exp(weight) > 0", {"weight": 1000}, "is missing (it has no finite value)"),
        ("weight + height > 0", {"weight": 1}, "is missing (height is missing)"),
        ('ship ends with "O"', {"ship": "SE"}, 'ship is SE (not ending with "O")'),
        (
            "seen > born + 30",
            {"born": date(2024, 1, 1), "seen": date(2024, 3, 1)},
            "seen is 2024-03-01 (after born + 30, which is 2024-01-31) [from born 2024-01-01]",
        ),
    ],
)
def test_each_comparison_in_words(test, case, finding):
    (reason,) = kb.parse(f"{HEAD}target t: a, b\nif {test} then a\notherwise b").decide(case).reasons
    assert finding in reason.tests[0].text


def test_a_missing_let_says_why():
    base = kb.parse(f"{HEAD}target t: a, b\nif bmi > 1 then a")
    explanation = base.decide({"weight": 80, "height": 0}).explanation
    assert "bmi = weight / height ^ 2 = missing (a division by zero), from weight 80, height 0" in explanation
