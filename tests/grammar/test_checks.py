import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.checking.on_text import check_text
from kb.grammar.checks import check_rules
from kb.grammar.parser import parse_rules
from support import reference
from support.strategies import rows_for, rule_sets

HEAD = """target y: bad < fair < good
attribute x: number
attribute z: number
attribute c: a, b, ...
attribute income: number, higher is better
attribute debt: low < mid < high, lower is better
term x is big: 1 -> 0, 3 -> 1
similarity gaussian: x 1
"""
END = "\notherwise bad"


def check(text, ranges=None):
    return check_text(parse_rules(HEAD + text.replace("; ", "\n")), ranges)


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("if x > 5 and x < 3 then good", "never", "r1"),
        ("if x between 5 and 3 then good", "never", "r1"),
        ("if x is missing and not x > 3 then good", "never", "r1"),
        ("if (c = a or x > 3) and c = b and x < 1 then good", "never", "r1"),
        ("if at least 2 of (x > 5, x < 1, x = 3) then good", "never", "r1"),
        ("if debt > high then fair", "never", "r1"),
        ("if x is big and x < 2 then good", "never", "r1"),
        ("if similarity to (x = 1) > 85 then good", "never", "r1"),
        ("decide by score; if x > 5 ± 1 and x < 3 ± 1 then good +1", "never", "r1"),
        ("if x > 1 then good; if z > 1 then good; if x > 2 and c = a then bad", "shadowed", "r3 never"),
        (
            "if x > 1 then good; if z > 1 then good; if x <= 1 then bad; if x < 9 then bad",
            "shadowed",
            "r1 and r3",
        ),
        (
            "if x is missing then good; if x is known and z > 1 then bad; if z > 2 then bad",
            "shadowed",
            "r1 and r2",
        ),
        ("always good; if x > 1 then bad", "shadowed", "r1"),
        ("if x > 1 then good; if x > 1 then bad", "shadowed", "r1"),
        ("if x > 1 then good; decide by score; if x > 3 ± 1 then bad +1", "shadowed", "r1"),
        (
            "if similarity to (x = 1) > 0.5 then good; if similarity to (x = 1) > 0.6 then bad",
            "shadowed",
            "r1",
        ),
        ("if x > 1 and c = a then good; if c in (a) and not x <= 1 then good", "duplicate", "r2 repeats r1"),
        ("decide by score; if x > 1 then good +1; if x > 1 then good +2", "duplicate", "add up"),
        ("decide by vote; if x > 1 then good; if x > 1 then good", "duplicate", "twice"),
        ("decide by score; always good +1; decide by first as late; if x > 1 then bad", "unreached", "late"),
        ("decide by bounds around fair; decide by first; if x > 1 then bad", "unreached", "r1"),
        ("if x is missing then bad; if x is known then bad; decide by vote; always bad", "unreached", "vote"),
        ("if income < 3 then good", "direction", "income"),
        ("decide by score; if debt = high then bad -1", "direction", "debt"),
        ("decide by bounds around fair; if debt = mid then at least good", "direction", "debt"),
        ("decide by score; if income > 3 then good +1; if income > 5 then fair +3", "direction", "income"),
        ("decide by score; if income < 3 and c = b and x = 7 then good +1", "direction", "x = 7"),
        ("if x in (1, 5) then good", "two-values", "x in (1, 5)"),
        ('attribute code: text; if code = "E11*" then good', "wildcard", "E11*"),
        ("reduct m: x; if x > 1 and z > 1 then good", "outside-reduct", "uses z"),
        ("define p = x > 1; define q = p; define r = z > 1; if q then good", "unused", "definition r"),
    ],
)
def test_each_mistake_gives_one_warning(text, code, said):
    (problem,) = check(text + END)
    assert (problem.severity, problem.code) == ("warning", code)
    assert said in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "if x > 2 then good; if x > 1 then fair" + END,
        "if x > 1 then good; if x <= 1 then fair; if z > 1 then bad" + END,
        "if c != a and c != b then good" + END,
        "decide by score; if x > 1 then good +1; if x > 2 then good +1; if x > 2 then bad +1; always bad +1",
        "decide by score; if x > 5 ± 2 and x < 3 ± 1 then good +1" + END,
        "decide by vote; if x > 1 then good; if x > 2 then bad" + END,
        "decide by score; always good +1; choose good if chance >= 0.9; decide by first; if x > 1 then bad"
        + END,
        "decide by score; always good +1; choose good if chance >= 0.9; choose bad if chance >= 0.9",
        "decide by vote as s; if similarity to (x = 1) > 2 then good; otherwise nearest in s",
        "decide by bounds around fair; if income >= 3 and debt <= mid then at least good",
        "if x > 1 then good; if x <= 1 or x is missing then bad",
        "define p = x > 1",
        "decide by bounds around fair; if debt = mid then at least fair",
        "decide by score; if income >= 5 then good -1" + END,
        "decide by score; if income > 3 fully at 9 then good +2; if income > 5 fully at 9 then good -1" + END,
        "if x in (1, 2) then good; if z in (1, 5, 9) then good; if z in (2, 7) then fair" + END,
        'attribute rate: text; if rate in ("5%", "*") then good' + END,
        "decide by score; if x > 0.1 fully at 0.7 then good +1; if x <= 0.1 or x is missing then bad +1",
    ],
)
def test_sound_rules_pass_clean(text):
    assert check(text) == []


@pytest.mark.parametrize(
    ("text", "example"),
    [
        ("if x > 5 then good; if x < 5 then bad", "x = 5"),
        ("if x >= 0.002 then good; if x <= 0.001 then bad", "x = 0.0011"),
        ("if x > 5 then good; if x <= 5 then bad", "x is missing"),
        ("if c = a then good; if x <= 40 then bad", "x = 41, c = b"),
        ("if c in (a, b) or c is missing then good", "c has a value that no rule names"),
        ("decide by vote; if similarity to (x = 1) > 0.5 then good", "x is missing"),
    ],
)
def test_an_undecided_case_comes_with_an_example(text, example):
    (problem,) = check(text)
    assert (problem.code, problem.message) == ("undecided", f"no rule decides a case such as {example}")


def declared(declaration, text, ranges=None):
    return check_text(parse_rules(f"target y: good, bad\nattribute x: {declaration}\n{text}"), ranges)


@pytest.mark.parametrize(
    ("declaration", "text", "codes"),
    [
        ("yes, no; required", "if x = yes then good\nif x = no then bad", []),
        ("yes 60%, no 40%", "if x = yes then good\nif x = no or x is missing then bad", []),
        ("yes, no", "if x not in (yes, no) then good" + END, ["never"]),
        ("number; from 0 to 9; required", "if x between 0 and 5 then good\nif x > 5 then bad", []),
        ("number; from 0 to 9", "if x > 9 then good" + END, ["never"]),
        ("number; missing -1", "if x = -1 then good" + END, ["never"]),
        ("number; missing 0; required", "if x > 0 then good\nif x < 0 then bad", []),
        ("number; required", "if x is missing then good" + END, ["never"]),
        ("number; never used", "define old = x > 60\nif old then good" + END, ["never-used"]),
        ("time; required", 'if x between "00:00" and "11:59" then good\nif x >= "12:00" then bad', []),
        ("time", 'if x > "23:59" then good' + END, ["never"]),
        ("date; required", "if x <= 2025-03-01 then good\nif x >= 2025-03-02 then bad", []),
        (
            "date; required",
            "if x <= 2025-03-01 then good\ndecide by score\n"
            "if x > 2025-03-01 fully at 2025-03-08 then bad +1",
            [],
        ),
        ("number, higher is better", "if x > 1 then good" + END, ["no-order"]),
        ("number; higher favours bad", "if x > 1 then good" + END, ["direction"]),
        ("number; higher favours good", "if x > 1 then good" + END, []),
        (
            "number; lower favours bad",
            "decide by score\nif x > 1 fully at 5 then bad +1" + END,
            ["direction"],
        ),
        ("number; lower favours good", "decide by score\nif x > 1 fully at 5 then bad +1" + END, []),
        ("number; usually 1 50%, 5 50%", "if x in (1, 5) then good" + END, []),
        (
            "number",
            "cost of missing bad: 5\ndecide by score\nif x > 1 then bad +1\n"
            "choose good if chance >= 0.17" + END,
            ["cost"],
        ),
        (
            "number",
            "cost of missing bad: 5\ndecide by score\nif x > 1 then bad +1\n"
            "choose bad if chance >= 0.6\notherwise good",
            [],
        ),
    ],
)
def test_declarations_settle_what_can_occur(declaration, text, codes):
    assert [problem.code for problem in declared(declaration, text)] == codes


def test_a_required_attribute_lets_other_rules_shadow():
    text = "attribute z: number\nif x > 1 then good\nif x <= 1 and z > 0 then bad\nif z > 1 then good" + END
    assert [problem.rule for problem in declared("number; required", text)] == ["r3"]
    assert declared("number", text) == []


@pytest.mark.parametrize(
    ("declaration", "text", "example", "named"),
    [
        ("number", "if x between 0 and 9 then good\nif x >= 10 then bad", "x = 9.1", "`x > 9 and x < 10`:"),
        ("number", "if x >= 0 and x < 7 then good", "x = ", "`x < 0` and `x >= 7`:"),
        ("number; from 0 to 9", "if x < 7 then good", "x = 7", "out `x >= 7`:"),
        ("number", "if x < 7 then good\nif x >= 7 then bad", "x is missing", "`required`"),
        (
            "time",
            'if x <= "09:15" then good\nif x > "09:30" then bad',
            'x = "09:16"',
            '`x >= "09:16" and x < "09:31"`',
        ),
    ],
)
def test_the_fix_names_the_gap_first(declaration, text, example, named):
    (problem,) = declared(declaration, text)
    assert example in problem.message
    assert 0 <= problem.fix.find(named) < problem.fix.find("otherwise")


@pytest.mark.parametrize(
    ("declaration", "above", "beside", "is_noted"),
    [
        ("number", "", "", True),
        ("number; usually 1, 2", "", "", False),
        ("number; required", "", "", False),
        ("number", "", "if x is missing then bad +1", False),
        ("number", "if x is missing then bad", "", False),
    ],
)
def test_a_note_says_where_a_blank_is_evidence(declaration, above, beside, is_noted):
    found = declared(declaration, f"{above}\ndecide by score\nif x > 1 then good +1\n{beside}{END}")
    assert found == []
    assert ["`kb refit`" in note.command_line for note in found.notes] == [True] * is_noted


def test_ramps_and_days_that_reach_the_data_are_in_range():
    assert declared("number", "if x > 0 fully at 50 then good" + END, {"x": (10, 90)}) == []
    assert declared("date", "if x = 1970-01-03 then good" + END, {"x": (2.5, 9)}) == []
    assert len(declared("date", "if x = 1970-01-02 then good" + END, {"x": (2.5, 9)})) == 1


def test_thresholds_outside_the_data():
    text = "if x > 3500 then good; if x between 0 and 4 then fair; if x is big then bad" + END
    found = [problem for problem in check(text, {"x": (3.2, 6.3)}) if problem.code == "range"]
    assert [problem.rule for problem in found] == ["r1", "r3"]
    assert "3.2 to 6.3" in found[0].message


def test_a_hard_search_gives_up_and_says_so():
    holes = range(11)
    declarations = "".join(f"attribute p{pigeon}: number\n" for pigeon in range(len(holes) + 1))
    placed = " and ".join(f"p{pigeon} in ({', '.join(map(str, holes))})" for pigeon in range(len(holes) + 1))
    shared = (f"at least 2 of ({', '.join(f'p{pigeon} = {hole}' for pigeon in range(12))})" for hole in holes)
    findings = check(f"{declarations}if {placed} and not ({' or '.join(shared)}) then good{END}")
    assert findings == []
    assert "limit" in findings.notes[0]


@settings(max_examples=120)
@given(st.data())
def test_no_row_contradicts_a_finding(data):
    rules = data.draw(rule_sets())
    findings = check_rules(rules)
    dead = {problem.rule for problem in findings if problem.code in ("never", "shadowed")}
    policy = {rule.label: stage.policy for stage in rules.stages for rule in stage.rules}
    has_band = any(stage.choices for stage in rules.stages)
    for row in data.draw(rows_for(rules, min_size=10)):
        decision, _, label = reference.labelled(rules, row)
        assert label not in dead or policy[label] == "score"
        if (
            decision is None
            and label != "refused"
            and not has_band
            and not rules.otherwise
            and not (rules.similarity or rules.distance or rules.reference)
        ):
            assert "undecided" in {problem.code for problem in findings}


@pytest.mark.parametrize("seed", range(40))
def test_findings_equal_those_of_trying_every_row(seed):
    chance = random.Random(seed)

    def condition(depth):
        if depth and chance.random() < 0.7:
            forms = ["({} and {})", "({} or {})", "not ({} and {})", "at least 2 of ({}, {}, {})"]
            return chance.choice(forms).format(*(condition(depth - 1) for _ in range(3)))
        tests = ["x > 1", "x <= 2", "x = 1", "z != 2", "z < 1", "z is missing", "c = a", "c != b", "x is big"]
        return chance.choice(tests)

    rules = parse_rules(HEAD + "".join(f"if {condition(2)} then fair\n" for _ in range(6)))
    numbers = [None, 0.0, 1.0, 1.5, 2.0, 3.0]
    rows = [
        dict(zip("xzc", each, strict=True)) for each in product(numbers, numbers, [None, "a", "b", "new"])
    ]
    deciding = {reference.labelled(rules, row)[2] for row in rows}
    findings = check_rules(rules)
    assert {problem.rule for problem in findings} == {rule.label for rule in rules.rules} ^ deciding


@pytest.mark.parametrize("test", ["income >= cap", "cap <= income", "income >= 2 + 3"])
@pytest.mark.parametrize("points", [1, 2])
def test_directions_read_a_fixed_expression_as_its_value(test, points):
    def reversals(test):
        rules = f"always good +0.5; if income >= 5 then good +1; if {test} then good -{points}"
        found = check(f"let cap = 5; decide by score; {rules}")
        return [each.message for each in found if each.code == "direction"]

    assert len(reversals("income >= 5")) == points - 1
    assert reversals(test) == reversals("income >= 5")


def test_a_reversal_is_shown_with_values_near_the_cut_off():
    [problem] = check("decide by score; always good +0.5; if income >= 5 then good -1")
    assert "as income goes from 4 to 5" in problem.message
