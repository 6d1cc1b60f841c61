"""Several results, tables, ranges of text, whole numbers, `if`, months and formulas as points."""

import calendar
import itertools
import random
from datetime import date, timedelta

import pytest

import kb
from kb.grammar.decision_table.cells import Cell, plain_tests, read_tests
from kb.grammar.parser import analyse, parse_rules
from kb.grammar.printer import print_rules

DECLARED = """\
kb 3

target zone: NYC, PR, other
target days: number
target fee: number
attribute zip: text
attribute weight: number
attribute filed: date

"""
TABLE = """\
decide zone, days, fee by first
  # Rates for this year.
  | zip                         | weight | zone | days | fee              | because  |
  | between "00700" and "00799" | -      | PR   | 5    | 9.5              | far away |  # By air.
  | 10001, 10002                | <= 2   | NYC  | 1    | 4 + 0.5 * weight | -        |
otherwise other, 3, 7
"""
LINES = """\
decide zone, days, fee by first
  if zip between "00700" and "00799" then PR, 5, 9.5 because "far away"
  if zip in (10001, 10002) and weight <= 2 then NYC, 1, 4 + 0.5 * weight
otherwise other, 3, 7
"""


def problems(text):
    return list(kb.check(kb.parse(text)))


def value(formula, declarations="attribute x: number", **case):
    base = kb.parse(
        f"target y: number\n{declarations}\nlet v = {formula}\nif v is missing then 0\notherwise 1"
    )
    assert kb.parse(base.text) == base
    return base.decide(case).values["v"]


def days(day):
    return (day - date(1970, 1, 1)).days


def test_a_table_is_only_a_layout():
    assert parse_rules(DECLARED + TABLE) == parse_rules(DECLARED + LINES)
    assert print_rules(parse_rules(DECLARED + TABLE)) == DECLARED + TABLE
    assert parse_rules(DECLARED + TABLE).rule_count == 2


def test_a_table_as_people_type_it_is_aligned():
    typed = """decide zone, days, fee by first
    # Rates for this year.
    |ZIP|Weight|zone|days|fee|Because
    |---|:---:|---|---|---|---|
    |between “00700” and “00799”||pr|5|9.50|far away| # By air.
    |10001, 10002|≤2|NYC|1|4 + 0.5*weight|–|
    otherwise other, 3, 7"""
    assert print_rules(parse_rules(DECLARED + typed)) == DECLARED + TABLE


@pytest.mark.parametrize(
    ("case", "results"),
    [
        ({"zip": "00750", "weight": 9}, ["PR", 5, 9.5]),
        ({"zip": "10002", "weight": 1}, ["NYC", 1, 4.5]),
        ({"zip": "00800", "weight": 1}, ["other", 3, 7]),
    ],
)
def test_a_rule_gives_all_its_results(case, results):
    assert list(kb.parse(DECLARED + TABLE).decide(case).results.values()) == results


def test_stages_of_one_target_and_of_several_keep_their_order():
    text = "decide fee by first\n  free: if weight = 0 then 0\n\ndecide zone, days, fee by first\n"
    text += "  near: if zip = 1 then NYC, 1, 2 * days\n\ndecide zone by first\notherwise other\n"
    base = kb.parse(DECLARED + text)
    assert base.text == DECLARED + text
    assert list(base.decide({"zip": "1", "weight": 0}).results.values()) == ["NYC", 1, 0]
    assert list(base.decide({"zip": "2", "weight": 1}).results.values()) == ["other", None, None]
    assert kb.parse(base.only("fee").text) == base.only("fee")


def test_under_all_the_results_stay_paired():
    text = "target a: p, q\ntarget b: x, y\nattribute n: number\ndecide a, b by all\n"
    text += "if n > 0 then p, x\nif n > 1 then p, y\nif n > 2 then q, x"
    assert kb.parse(text).decide({"n": 3}).results == {"a": "p; p; q", "b": "x; y; x"}


def test_rows_keep_their_labels_when_one_is_taken_out():
    rules = parse_rules("target y: a, b\nattribute x: number\n| x | y |\n| 1 | a |\n| 2 | b |")
    (stage,) = rules.stages
    shorter = rules.revised(stages=(type(stage)(stage.policy, stage.rules[1:], headings=stage.headings),))
    assert "| r2   | 2 | b |" in print_rules(shorter)


def test_a_column_may_have_the_name_of_a_fixed_heading():
    text = 'target reason: late, "a|b"\nattribute points: number\n| points | reason |\n| > 1 | "a|b" |'
    base = kb.parse(text)
    assert base.decide({"points": 2}).decision == "a|b"
    assert kb.parse(base.text) == base


@pytest.mark.parametrize(
    ("rows", "at", "words"),
    [
        ("| zip | zone | days | fee |\n| 1 | LA | 1 | 2 |", "LA", "no class `LA`"),
        ("| wieght | zone | days | fee |", "wieght", "did you mean `weight`"),
        ("| weight | zone | days | fee |\n| > heavy | PR | 1 | 2 |", "heavy", "is a number"),
        ("| weight | zone | days | fee |\n| 1,5 | PR | 1 | 2 |", "1,5", "one number or a list"),
        ("| zip | zone | days | fee |\n| 00700-00799 | PR | 1 | 2 |", "00700", 'between "00700" and "00799"'),
        ("| zip | zone | days | fee |\n| 1 | PR | 1 |", "| 1", "3 cells, but the table has 4"),
        ("| zip | zone | days | fee |\n| 1 | PR | - | 2 |", "-", "nothing under"),
        ("| zip | zone | days |", "| zip", "its result, `fee`"),
        ("| zip | zip | zone | days | fee |", "zip | zone", "twice"),
        ("if zip = 1 then PR, 1", "PR", "2 results, but the stage decides `zone`, `days` and `fee`"),
        ("if zip = 1 then PR, 1, filed", "filed", "needs a number"),
        ("if zip = 1 then PR, 1, if weight > 1 then 2", "if weight", "has no `else`"),
        ("if zip = 1 then PR, 1, 2 * if weight > 1 then 2 else 3", "if weight", "needs brackets"),
        ("if zip = 1 then PR, 1, weight + 3 months", "weight +", "needs a date"),
        ("if filed + 1.5 months > filed then PR, 1, 2", "1.5", "must be whole"),
    ],
)
def test_an_error_points_at_its_cell_or_word(rows, at, words):
    text = f"{DECLARED}decide zone, days, fee by first\n{rows}"
    (problem,) = analyse(text).problems
    assert words in f"{problem.message} {problem.fix}"
    assert text.split("\n")[problem.line - 1][problem.column - 1 :].startswith(at)


@pytest.mark.parametrize("heading", ["zone, days by vote", "zone, days by all", "zone, zone by first"])
def test_a_stage_that_cannot_pair_its_results_is_refused(heading):
    assert [each.code for each in analyse(f"{DECLARED}decide {heading}").problems] in (
        ["policy"],
        ["duplicate"],
    )


def test_names_in_cells_have_their_own_places():
    text = DECLARED + TABLE
    lines = text.split("\n")
    for (line, column, _, end), symbol, _ in analyse(text).mentions:
        assert lines[line - 1][column - 1 : end - 1].strip('"') == symbol.name


def test_the_quick_reading_of_a_plain_cell_is_the_parsers():
    rules = parse_rules(DECLARED)
    words = ["1", "-2.5", "1e3", "007", "10to20", "a", "And", "is", "zone", '"a b"', '"1"', "2024-03-01"]
    forms = ["{}", "< {}", ">={}", ">= {} and < {}", "between {} and {}", "{} and > {}"]
    quick = 0
    for attribute, form, pair in itertools.product(
        rules.attributes, forms, zip(words, words[::-1], strict=True)
    ):
        for text in (form.format(*pair), form.format(pair[0], pair[0])):
            if tests := plain_tests(text, attribute, rules):
                code = read_tests(Cell("", 1, 1, text), attribute, rules)
                (definition,) = parse_rules(f"{DECLARED}define d = {code}").definitions
                assert getattr(definition.condition, "parts", (definition.condition,)) == tests, text
                quick += 1
    assert quick > 50


def test_text_is_ordered_by_its_characters_whatever_their_case():
    base = kb.parse(
        'target y: in, out\nattribute t: text\nif t between "AB1" and "ab5" then in\notherwise out'
    )
    cells = ["ab1", "AB 3", "Ab10", "ab5", "ab50", "ab", "b"]
    assert base.predict({"t": cells}).tolist() == ["in"] * 4 + ["out"] * 3


def test_ranges_of_text_are_proved_apart_or_shown_to_overlap():
    text = 'target y: a, b\nattribute t: text; required\ndecide by unique\nif t < "50" then a\nif t {} then b'
    assert problems(text.format('>= "50"')) == []
    assert problems(text.format('> "50"'))[0].message == "no rule decides a case such as t = 50"
    assert "overlap" in [each.code for each in problems(text.format('> "40"'))]


def test_nothing_lies_between_two_whole_numbers():
    text = "target y: a, b\nattribute n: {}; required\nif n <= 1 then a\nif n >= 2 then b"
    assert problems(text.format("whole number")) == []
    assert [each.code for each in problems(text.format("number"))] == ["undecided"]
    with pytest.raises(kb.KbError, match="`n` is 1.5, but it must be a whole number"):
        kb.parse(text.format("whole number")).decide({"n": 1.5})


def test_the_main_target_is_the_last_that_is_not_internal():
    rules = parse_rules("target fee: number\ntarget step: number; internal\ndecide fee by first\nalways step")
    assert (rules.target.name, rules.other_results) == ("fee", ())


def test_an_earlier_file_may_have_a_class_called_date():
    assert parse_rules("kb 2\ntarget fruit: date").classes == ("date",)


@pytest.mark.parametrize(("x", "expected"), [(1, 10), (3, 20), (9, 4.5), (None, None)])
def test_if_gives_one_of_its_values_unless_its_condition_is_unknown(x, expected):
    formula = "if x < 2 then 10\n  else if small then 20 else x / 2"
    assert value(formula, "attribute x: number\ndefine small = x < 5", x=x) == expected


def test_if_does_without_the_value_that_it_passes_over():
    text = "target y: a, b\nattribute x: number\nlet v = if x is missing then 0 else x\n"
    base = kb.parse(text + "if v = 0 and x is missing then a\notherwise b")
    assert (base.decide({"x": None}).decision, list(kb.check(base))) == ("a", [])


def test_a_row_does_not_stop_for_a_result_that_if_passes_over():
    text = "target cap: number\ntarget y: a, b\nattribute x: number\nlet v = if x > 5 then cap else 1\n"
    text += "decide cap by first\nif x > 9 then 7\ndecide y by first\nif v > 3 then a\notherwise b"
    assert kb.parse(text).predict({"x": [1, 7, 10]}).tolist() == ["b", None, "a"]


def test_a_cycle_through_a_condition_is_an_error():
    (problem,) = analyse("attribute x: number\nlet v = if big then 1 else x\ndefine big = v > 3").problems
    assert problem.code == "cycle"


@pytest.mark.parametrize(
    ("x", "divisor", "expected"), [(9, 7, 2), (-1, 7, 6), (1, -7, -6), (0.3, 0.1, 0), (1, 0, None)]
)
def test_a_remainder_has_the_sign_of_the_divisor(x, divisor, expected):
    assert value(f"mod(x, {divisor})", x=x) == expected


def test_months_and_days_of_the_year_agree_with_the_calendar():
    text = "target y: number\nattribute t: date\nattribute n: number\n"
    moved = kb.parse(text + "always days from 1970-01-01 to (t + n months)")
    numbered = kb.parse(text + "always day of year of t")
    draw = random.Random(0)
    starts = [date(1895, 1, 1) + timedelta(draw.randrange(80_000)) for _ in range(3_000)]
    counts, expected = [draw.randint(-50, 50) for _ in starts], []
    for start, count in zip(starts, counts, strict=True):
        year, month = divmod(start.year * 12 + start.month - 1 + count, 12)
        expected.append(days(date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))))
    assert moved.predict({"t": starts, "n": counts}).tolist() == expected
    assert numbered.predict({"t": starts}).tolist() == [each.timetuple().tm_yday for each in starts]


def test_lengths_of_time_apply_from_the_left_and_keep_the_clock():
    moved = value("t + 1 month - 1 year + 2 weeks + 1", "attribute t: date", t="2024-01-31 06:00")
    assert moved == days(date(2023, 3, 15)) + 0.25


def test_points_may_be_a_formula():
    text = "target fee: number\nattribute kg: number; higher is better; from 0; required\n"
    base = kb.parse(text + "decide by score\nalways +3\nheavy: if kg > 2 then +0.5 * kg")
    assert "then +0.5 * kg" in base.text
    assert [(each.decision, each.rule) for each in map(base.decide, [{"kg": 1}, {"kg": 8}])] == [
        (3, "r1"),
        (7, "heavy"),
    ]
    assert list(kb.check(base)) == []
    assert [each.code for each in problems(base.text.replace("+0.5", "-0.5"))] == ["direction"]
