"""`kb check` with `let` values, expressions, text tests and several decisions."""

import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings

import kb
from kb.engine.engine import Engine, evaluate
from kb.grammar.checks import check_rules
from kb.grammar.checks.cases import CaseSearch, Possible
from kb.grammar.checks.formulas import Span
from kb.grammar.conditions import IsMissing
from kb.grammar.lowering import LEAST_DEGREE, Lowering
from kb.grammar.model import Decider, Rule, Stage, Target
from kb.inference.trial_rows import WitnessSearch
from support import arithmetic, reference
from support.commands import run
from support.loans import LOAN
from support.tables import table_of_rows

BODY = """target band: low, mid, high
attribute kg: number; from 2 to 300; required
attribute m: number; from 0.4 to 2.5; required
"""
POINTS = """target total: number
target band: low, mid, high
attribute pulse: number; required
attribute alert: yes, no; required
decide total by score
  always +0
  if pulse <= 40 then +3
  if 90 < pulse <= 130 then +1
  if pulse > 130 then +3
  if alert = no then +3
decide band by unique
"""
KIDNEY = """target kappa: number
target alpha: number
target stage: G1, G2, G3, G4
attribute sex: f, m; required
attribute scr: number; from 0.1 to 30; required
attribute age: number; required
let egfr = 142 * min(scr / kappa, 1) ^ alpha * max(scr / kappa, 1) ^ -1.2 * 0.9938 ^ age
decide kappa by unique
  if sex = f then 0.7
  if sex = m then 0.9
decide alpha by unique
  if sex = f then -0.241
  if sex = m then -0.302
decide stage by unique
  if egfr >= 90 then G1
  if 60 <= egfr < 90 then G2
  if 30 <= egfr < 60 then G3
  if egfr < 30 then G4
"""
MONEY = """target band: low, mid, high
attribute income: number; from 0; required
attribute debt: number; required
"""
DATES = "target band: low, mid, high\nattribute born: date; required\nattribute seen: date; required\n"
CODES = "target band: low, mid, high\nattribute code: text; required\nattribute bill: text; required\n"


def bands(head, *conditions, policy="unique"):
    rules = [f"if {each} then {name}" for each, name in zip(conditions, ["low", "mid", "high"], strict=False)]
    return head + f"decide by {policy}\n" * ("decide" not in head) + "\n".join(rules)


def check(text):
    return kb.check(kb.parse(text))


@pytest.mark.parametrize(
    "text",
    [
        LOAN,
        KIDNEY,
        bands(POINTS, "total between 0 and 2", "total between 3 and 4", "total between 5 and 6"),
        bands(POINTS.replace("+1", "+1.5"), "total <= 1.5", "total between 2 and 4", "total >= 4.5"),
        bands(BODY + "let b = round(kg / m ^ 2, 1)\n", "b <= 18.4", "b between 18.5 and 24.9", "b >= 25"),
        bands(
            DATES + "let age = years from born to seen\n", "age <= 17", "age between 18 and 64", "age >= 65"
        ),
        bands(DATES, "weekday of seen between 1 and 5", "weekday of seen between 6 and 7"),
        bands(MONEY, "debt > income", "income >= debt"),
        bands(MONEY + "let a = 100\nlet b = a + 400\n", "income <= a", "a < income <= b", "income > b"),
        bands(MONEY + "let t = max(0, income - debt)\n", "t = 0", "0 < t <= 500", "t > 500"),
        bands(MONEY, "debt <= 0.3 * income", "0.3 * income < debt <= 0.5 * income", "debt > 0.5 * income"),
        bands(CODES, "code starts with E10", "code starts with E11", "not code starts with E1")
        + "\notherwise low",
        bands(CODES, "code = bill", "bill != code"),
        bands(CODES, "code contains x", "not code contains x"),
        "target flag: a, b\ntarget y: p, q\nattribute x: number\ndecide flag by all\nif x > 1 then a\n"
        "if x > 2 then b\notherwise a\ndecide y by first\nif flag = a and flag = b then p\notherwise q",
    ],
)
def test_sound_policies_come_out_clean_and_without_a_note(text):
    found = check(text)
    assert (found, found.notes) == ([], ())


def case_in(message, text):
    """The case that a message shows, with any value for the required attributes that play no part."""
    rest = {each.name: 1 for each in kb.parse(text).rules.attributes if each.required}
    cells = re.search("such as (.*?)(, where|$)", message)[1].split(", ")
    return rest | {
        name: value.strip('"') or None
        for name, _, value in (re.sub(" is missing", " = ", each).partition(" = ") for each in cells)
    }


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (bands(BODY + "let b = kg / m ^ 2\n", "b <= 24.9", "b >= 25"), "`b > 24.9 and b < 25`"),
        (bands(BODY, "kg / m < 31.7", "kg / m > 31.7"), "`kg / m = 31.7`"),
        (KIDNEY.replace("30 <= egfr < 60", "egfr between 30 and 59.99"), "`egfr > 59.99 and egfr < 60`"),
        (bands(POINTS, "total <= 3", "total >= 5"), "`total = 4`"),
        (bands(POINTS, "total <= 3", "total = 4"), "`total >= 5`"),
        (bands(DATES + "let age = years from born to seen\n", "age < 18", "age > 18"), "`age = 18`"),
        (bands(MONEY + "let r = debt / income\n", "r < 1", "r >= 1"), "`r is missing`"),
        (
            bands(MONEY.replace("0; required", "0") + "let r = income + 1\n", "r < 9", "r >= 9"),
            "`income is missing`",
        ),
        (bands(MONEY, "debt < 3 * income", "debt > 3 * income"), "`otherwise`"),
        (bands(CODES, "code starts with E", "code ends with 9", policy="first"), "`otherwise`"),
    ],
)
def test_a_gap_comes_with_a_case_that_the_rules_leave_undecided(text, named):
    (problem,) = found = check(text)
    assert (problem.code, found.notes) == ("undecided", ())
    assert 0 <= problem.fix.find(named) <= problem.fix.find("`otherwise`")
    assert kb.parse(text).decide(case_in(problem.message, text)).decision is None


@pytest.mark.parametrize(
    ("head", "first", "second"),
    [
        (BODY, "kg between 1 and 5", "kg >= 4"),
        (BODY + "let b = kg / m ^ 2\n", "b <= 25", "b >= 25"),
        (MONEY, "debt > 2 * income", "debt - income < 10"),
        (POINTS, "total <= 4", "total >= 4"),
        (CODES, "code starts with E1", "code ends with x9"),
        (CODES, "code = bill", "bill = NO"),
    ],
)
def test_an_overlap_is_an_error_with_a_case_for_which_both_rules_hold(head, first, second, tmp_path):
    text = bands(head, first, second) + "\notherwise high"
    (problem,) = check(text)
    assert (problem.severity, problem.code) == ("error", "overlap")
    for each in (first, second):
        assert kb.parse(bands(head, each)).decide(case_in(problem.message, text)).decision == "low"
    (tmp_path / "a.rules").write_text(text)
    assert "1 error" in run("check", tmp_path / "a.rules", code=1).stderr


def test_what_can_be_neither_proved_nor_shown_is_a_note():
    found = check(bands(MONEY + "let twice = 2 * income\n", "twice < 10", "income >= 5"))
    assert found == []
    assert [note.code for note in found.notes] == ["overlap-unknown", "gap-unknown"]
    assert [note.code for note in check(bands(POINTS, "total <= 1", "total >= 3")).notes] == ["gap-unknown"]


def test_a_large_table_is_proved_free_of_overlaps():
    rules = (
        f"if {a} <= kg < {a + 1} and {b} <= cm < {b + 1} then {a + b}" for a in range(60) for b in range(50)
    )
    head = "target fee: number\nattribute kg: number\nattribute cm: number\ndecide by unique\n"
    found = check(head + "\n".join(rules) + "\nif kg = 7.5 and cm >= 49 then 1\notherwise 0")
    assert [each.rule for each in found.errors] == ["r3001"]
    assert "overlap-unknown" not in [note.code for note in found.notes]


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("let burden", "let spare = age + 1\nlet burden", "unused", "spare"),
        ("debt: number;", "debt: number; never used;", "never-used", "through burden"),
        ("target rate", "target grade: a, b\ntarget rate", "no-stage", "grade"),
        ("if burden > 3 then no", "if burden > 3 then no\nif burden > 4 then yes", "shadowed", "stretched"),
        ("owes: if burden > 1", "owes: if burden < 0", "never", "owes"),
        ("rate = 4", "rate = 5", "example", "rate"),
        ("  declined: if eligible = no then 12\n", "", "undecided", "where eligible = no"),
    ],
)
def test_mistakes_in_any_decision_are_found(old, new, code, said):
    found = check(LOAN.replace(old, new))
    assert {each.code for each in found} == {code}
    assert said in found[0].message


def test_a_gap_is_not_blamed_on_a_blank_that_plays_no_part():
    head = "target ok: yes, no\ntarget fee: number\nattribute x: number\n"
    stages = (
        "decide ok by first\nif x is missing then no\notherwise yes\ndecide fee by first\nif ok = yes then 1"
    )
    (problem,) = check(head + stages)
    assert problem.message.endswith("x is missing, where ok = no")
    assert problem.fix.startswith("end with")


def test_a_failing_example_fails_the_command(tmp_path):
    (tmp_path / "a.rules").write_text(LOAN.replace("rate = 4", "rate = 5"))
    assert "error[example]" in run("check", tmp_path / "a.rules", code=1).stdout


def test_a_cut_off_in_points_passes_rows_on_to_the_next_stage():
    assert check(LOAN.replace("otherwise bad", "decide risk by first\nalways bad")) == []


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(arithmetic.policies(), arithmetic.rows)
def test_nothing_reported_is_false(rules, rows):
    shown = []

    def confirm(question):
        if row := WitnessSearch(rules, question).run():
            shown.append((question, {each.name: row.get(each.name) for each in rules.attributes}))
        return row

    found, lower = check_rules(rules, confirm=confirm), Lowering(rules)
    for question, row in shown:  # The plain interpreter agrees with each case that is shown.
        conditions = [rule.condition for rule in rules.all_rules]
        conditions += (IsMissing(each.target.name) for each in rules.deciders if rules.others)
        written = {lower(each): each for each in conditions}
        for test, graded in question.tests:
            assert _counts(rules, written[test], graded, row) == question.counts
    rows = [row for row in rows if reference.infer(rules, row).rule != reference.REFUSED]
    table = table_of_rows(rules.attributes, rows)
    decisions, codes = Engine(rules).infer(table), {(each.code, each.rule) for each in found}
    doubts = " ".join(found.notes)
    for decider in rules.deciders:
        own = decisions.others.get(decider.target.name, decisions)
        placed = [(stage, rule) for stage in decider.stages for rule in stage.rules]
        matches = evaluate(rules, [lower(rule.condition) for _, rule in placed], table)
        for index, (stage, rule) in enumerate(placed):
            counts = matches.degrees[index] > LEAST_DEGREE if stage.traits.graded else matches.holds[index]
            reached = own.stage == next(place for place, each in enumerate(decider.stages) if each is stage)
            assert ("never", rule.label) not in codes or not counts.any()
            decides = own.rule == index if stage.traits.in_order else counts & reached
            assert ("shadowed", rule.label) not in codes or not decides.any()
            above = [place for place in range(index) if placed[place][0] is stage]
            if stage.traits.forbids_overlap and (matches.holds[above] & counts).any():
                assert ("overlap", rule.label) in codes or f"{rule.label} overlaps" in doubts
    possible = Possible(rules, {rule.label: lower(rule.condition) for rule in rules.all_rules})
    for column in Engine(rules).extended(table).columns[len(rules.attributes) :]:
        domain = possible.domains[column.name]
        assert domain.missing or column.known().all()
        for value in column.values[column.known()].tolist() if isinstance(domain, Span) else ():
            assert domain.low <= value <= domain.high
            assert possible.tightened(Span(column.name, value, value)) == Span(column.name, value, value)


def _counts(rules, condition, graded, row):
    """Whether the condition counts for the row, by the plain interpreter on a decision of one rule."""
    probe = Rule("probe", condition, "yes", points=1.0 if graded else None)
    stage = Stage("score" if graded else "first", (probe,))
    alone = replace(rules, deciders=(*rules.deciders, Decider(Target("probe", ("yes", "no")), (stage,))))
    return reference.labelled(alone, row)[0] is not None


@pytest.mark.parametrize(
    ("first", "second", "codes"),
    [
        ('code starts with "e1"', 'code starts with "E11"', ["overlap"]),
        ('code ends with "SS"', 'code ends with "aß"', ["overlap"]),
        ('code = "e11"', 'code contains "E"', ["overlap"]),
        ('code starts with "e1"', 'code starts with "E1"', []),
        (
            'code starts with "e1" or code starts with "E1" and code = z',
            'code starts with "E11"',
            ["overlap"],
        ),
    ],
)
def test_text_tests_ignore_letter_case_as_deciding_does(first, second, codes):
    found = check(bands(CODES, first, second) + "\notherwise high")
    assert [each.code for each in found.errors] == codes


def test_a_total_of_zero_is_a_result_and_no_gap():
    points = POINTS.replace("  always +0\n", "")
    assert check(bands(points, "total <= 2", "total >= 3")) == []
    (problem,) = check(bands(points, "total between 1 and 2", "total >= 3"))
    assert (problem.code, problem.message.endswith("where total = 0")) == ("undecided", True)


LOOKUP = """target limit: number
target ok: no, yes
target fee: number
attribute size: number
attribute income: number; required
let spare = limit - income
decide limit by first
{}
decide ok by first
if spare < 0 then no
{}
otherwise yes
decide fee by first
if ok is missing then 0
otherwise 1
"""


@pytest.mark.parametrize(
    ("limit", "provision", "found"),
    [
        ("if size = 1 then 1600", "", [("undecided", "limit")]),
        ("always 1600 * size", "", [("undecided", "ok")]),
        ("always 1600 * size", "if spare is missing then no", [("never", "r4")]),
        ("if size = 1 then 1600\notherwise 2000", "", [("never", "r3")]),
    ],
)
def test_a_decision_that_stops_at_another_is_told_once_and_can_be_missing(limit, provision, found):
    problems = check(LOOKUP.format(limit, provision))
    assert [(each.code, each.rule or each.message.split()[3]) for each in problems] == found
    assert ("undecided", "ok") not in found or "`limit is missing`" in problems[0].fix


@pytest.mark.parametrize(
    "body", ["if {0} > 0 then {0} + 1\notherwise {0}", "if {0} > 5 then 1\nif {0} <= 5 then {0}"]
)
def test_the_work_grows_with_a_chain_of_decisions_and_no_faster(body, monkeypatch):
    spent, spend = [], CaseSearch.spend
    monkeypatch.setattr(
        CaseSearch, "spend", lambda search, steps: (spent.append(steps), spend(search, steps))
    )

    def steps(count):
        links = (
            f"target t{n}: number\ndecide t{n} by unique\n{body.format(f't{n - 1}')}\n"
            for n in range(1, count)
        )
        spent.clear()
        found = check("attribute t0: number; required\n" + "".join(links))
        assert (found, found.notes) == ([], ())
        return sum(spent)

    assert steps(200) < 2.2 * steps(100)
