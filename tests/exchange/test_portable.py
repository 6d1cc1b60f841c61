"""The Python, JavaScript and PMML exports decide as kb does."""

import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.base import KnowledgeBase
from kb.exchange.errors import NotExportable
from kb.grammar.parser import parse_rules
from kb.grammar.words import quote
from support import arithmetic
from support.exports import as_cases, check_export, run_javascript, run_pmml, run_pypmml, run_python  # noqa: F401
from support.strategies import POLICIES, rows_for, rule_sets

CARD = """
target risk: good, bad
attribute age: number; from 18 to 120
attribute income: number; usually 40, 75, 110; missing -999
attribute debt: number
attribute job: fixed 60%, freelance 40%
let burden = debt / income
decide by first
  minor: if age < 21 and job != fixed then bad
decide by score
  odds of good are 1 at 560 points and double every 20 points
  always good +480
  earns: if income > 30 fully at 170 then good +70
  steady: if job = fixed then good +30
  light: if burden < 0.3 then good +60
  choose good if points >= 560
otherwise bad
"""


@pytest.fixture(params=["python", "javascript", "jpmml", "pypmml"])
def run(request):
    runners = {"python": run_python, "jpmml": run_pmml, "pypmml": run_pypmml}
    return runners.get(request.param) or request.getfixturevalue("run_javascript")


def base_of(text):
    return KnowledgeBase(parse_rules(text))


def check_all(javascript, rules, rows):
    base, cases = KnowledgeBase(rules, "any", 1), as_cases(rules, rows)  # Stored rules may overlap.
    check_export(run_python, base, cases)
    check_export(javascript, base, cases)
    try:
        check_export(run_pmml, base, cases)
        check_export(run_pypmml, base, cases)
    except NotExportable as error:
        assert any(cause in str(error) for cause in ("`rank(...)`", "`decide by all`", "is a date"))


@pytest.mark.parametrize("policies", [["score", "first"], POLICIES], ids=["points", "any"])
@settings(max_examples=25)
@given(st.data())
def test_any_rules_decide_as_in_kb(run_javascript, policies, data):  # noqa: F811
    rules = data.draw(rule_sets(policies))
    check_all(run_javascript, rules, data.draw(rows_for(rules, 12, 12)))


@settings(max_examples=25)
@given(arithmetic.policies(), arithmetic.rows)
def test_arithmetic_and_linked_decisions(run_javascript, rules, rows):  # noqa: F811
    check_all(run_javascript, rules, rows)


@settings(max_examples=30)
@given(st.data())
def test_any_stage_that_is_looked_up_decides_as_in_kb(run_javascript, data):  # noqa: F811
    rules = data.draw(rule_sets(["first"]))
    rows = data.draw(rows_for(rules, 12, 12))
    with patch("kb.grammar.lookup.LEAST_RULES", 1):
        for run in (run_python, run_javascript):
            check_export(run, KnowledgeBase(rules, "any", 1), as_cases(rules, rows))


def test_a_card_gives_its_points_and_chances(run):
    cases = [{"age": 40, "income": 90, "debt": 9, "job": "Fixed "}, {"age": 40, "income": -999}, {"age": 17}]
    whole, blank, refused = run(base_of(CARD), cases)
    scores = {"score of good": 0.8, "score of bad": 0.2}
    assert whole == {"decision": "good", "confidence": 0.8, "rule": "light", "points": 600, **scores}
    assert (blank["decision"], blank["rule"], blank["points"]) == ("bad", "otherwise", 480 + 22.5 + 18)
    cause = ": `age` is `17`, but its range starts at 18"
    assert refused == "the case is refused" + (cause if run not in (run_pmml, run_pypmml) else "")


def test_costs_pick_the_class(run):
    text = "target t: a, b\nattribute x: number\ncost of missing b: 5\ndecide by score\nif x > 0 then a +1"
    assert run(base_of(text), [{"x": 1}])[0]["decision"] == "b"


@pytest.mark.parametrize(
    ("classes", "label"), [("0, 1", 1), ("false, true", True), ("0.5, 1.50", 1.5), ('"0", "1"', "1")]
)
def test_labels_keep_their_type(run, classes, label):
    base = base_of(f"target t: {classes}\nattribute x: number\nif x > 0 then {classes.split()[-1]}")
    decision = run(base, [{"x": 1}])[0]["decision"]
    assert (decision, type(decision)) == (label, type(label))


WORDS = [None, "", " ", "NA", "?", "n/a", "None", "-", "#DIV/0!", "other"]
TRUTHS = [True, False, "TRUE", "Yes", "NO", "y", "n", 1, 0, "1.0", "t", "maybe", "constructor"]
NAMES = ["part time", "PartTime", "\u00a0part\u3000time\u200b", "ÉVRY", "e\u0301vry", "STRASSE", "ｅｖｒｙ"]
CODES = [1, "1.000", "+1", "01", 2134, "02134", "1.5", "1.50", "-9", -9.0, "aa", "AA", "Aa", "Unknown"]
NUMBERS = [5, 5.5, "5", " 5.5 ", "+5", "1e1", ".5", "5.", -999, "-999.0", "nan", "inf", 0.45, "45%", "0.5 %"]
DATES = ["2024-03-01", "2024-03-01 14:30", "2024-03-01T14:29:59.9", "1900-02-28", "9999-12-31 23:59:59"]


@pytest.mark.parametrize(
    ("declared", "tests", "cells", "unsure"),
    [
        ("yes, no", ["= yes", "= no"], TRUTHS, []),
        ("yes, no, ...", ["= yes", "= no"], TRUTHS, []),
        ("yes 50%, no 50%", ["= yes", "= no"], TRUTHS, []),
        ('"part time", Évry, Straße, ...', ['= "part time"', "= Évry", "= Straße"], NAMES[:-1], NAMES[-1:]),
        (
            "text",
            ['= "part time"', "= Aa", "= 1", 'ends with "e"'],
            [*NAMES[:3], *CODES, 1.0],
            ["ｐart time"],
        ),
        ("1, 02134, 1.5, ...; missing -9, unknown", ["= 1", "= 02134", "= 1.5"], CODES, [1.0]),
        ("1, 1.5, Aa, aa, ...", ["= 1", "= 1.5", "= Aa", "= aa"], CODES, [1.0]),
        ("number; missing -999", ["> 5", "= 5", "= 1"], NUMBERS[:-2], ["1,200", "$7", "45%", "5x", True]),
        ("number; in %; missing -999", ["> 5", "= 0.5"], NUMBERS, ["$7", "1,5"]),
        (
            "date",
            ['>= "2024-03-01 14:30"', "= 2024-03-01", "< 1900-03-01"],
            DATES,
            ["01/02/2024", "2024-02-30"],
        ),
        (
            "time",
            ['> "09:15"', '= "09:15"'],
            ["9:15", "09:15:59", "09:16", "0:00"],
            ["2:30 PM", "25:00", 0.5],
        ),
    ],
)
def test_a_value_is_read_as_kb_reads_it_or_raises(run, declared, tests, cells, unsure):
    lines = [f"if x {test} then hit" for test in [*tests, "is missing"]]
    base = base_of(f"target t: hit, miss\nattribute x: {declared}\n" + "\n".join(lines))
    check_export(run, base, [{"x": cell} for cell in [*cells, *WORDS]])
    check_export(run, base, [{"x": cell} for cell in unsure], may_raise=True)


def test_python_takes_the_values_of_other_libraries():
    base = base_of(
        "target t: a, b\nattribute x: number\nattribute d: date\nif x > 0.1 or d > 2024-03-01 then a"
    )
    numbers = [np.float32(0.1), np.int64(3), np.float64("nan"), np.True_, Decimal("0.2"), 10**400, [1]]
    dates = [
        date(2024, 3, 2),
        datetime(2024, 3, 1, 23, 59),
        np.datetime64("2024-03-02T10:00"),
        np.datetime64("NaT"),
    ]
    check_export(run_python, base, [{"x": each} for each in numbers] + [{"d": each} for each in dates])


def test_keys_are_found_as_kb_finds_them(run_javascript):  # noqa: F811
    keys = [
        {" Income": 90},
        {"incme": 90},
        {"salary": 90},
        {"work": "fixed"},
        {"burden": 0.1},
        {"id": 7},
        {"note": "ok"},
        {"data": {"income": 90}},
    ]
    for run in (run_python, run_javascript):
        check_export(run, base_of(CARD), [{"age": 40, **each} for each in keys] + [[40]])
        assert "did you mean `income`?" in run(base_of(CARD), [keys[1]])[0]


def test_names_and_values_stay_text(run):
    odd = [
        '"""',
        "\\",
        "*/ x",
        "a\u2028b",
        "a\nb",
        "${x}",
        "`",
        "]]>",
        "<!--",
        "{0}",
        "\U000e0001",
        "ﬁ",
        "fi",
    ]
    odd += [
        "__proto__",
        "constructor",
        "class",
        "None",
        "case",
        "input",
        "scores",
        "missing",
        "math",
        "rule",
        "1",
    ]
    listed, names = ", ".join(map(quote, odd)), list(map(quote, odd))
    lines = [f"target t: {listed}", *(f"attribute {name}: {listed}" for name in names)]
    lines += [f"{name}: if {name} = {name} then {name} because {name}" for name in names]
    found = run(base_of("\n".join(lines)), [dict.fromkeys(odd) | {name: name} for name in odd])
    assert [(each["decision"], each["rule"], each[f"score of {each['rule']}"]) for each in found] == [
        (name, name, 1) for name in odd
    ]


def test_another_target_may_have_any_name(run):
    lines = ["target __proto__: number", "target rule: a, b", "target t: a, b", "attribute x: number"]
    lines += [
        f"decide {name} by first\nif x > 0 then {result}"
        for name, result in [("__proto__", "2 * x"), ("rule", "b"), ("t", "a")]
    ]
    found = run(base_of("\n".join(lines)), [{"x": 4}])[0]
    assert (found["__proto__"], found["target_rule"], found["decision"]) == (8, "b", "a")


@pytest.fixture(scope="module")
def long_stages():
    lines = ["target t: A, B, C", "attribute x: number", "attribute y: number"]
    lines += [f"if x > {200 - n / 20} then {'ABC'[n % 3]}" for n in range(1100)]
    lines += ["decide by score"]
    lines += [f"if x > {n / 20} ± 2 and y < {n % 97} then {'ABC'[n % 3]} -0.{n % 89}" for n in range(1500)]
    return base_of("\n".join(lines))


def test_long_stages_fit_the_limits_of_each_language(run, long_stages):
    check_export(run, long_stages, [{"x": 70.5, "y": 50}, {"x": 150, "y": None}])


def test_wide_and_deep_conditions(run):
    wide = " or ".join(f"x between {n / 12} and {n / 12 + 0.04}" for n in range(600))
    long = " + ".join(f"x * {n}" for n in range(300))
    deep = "x > 0 ± 5"
    for level in range(24):
        deep = f"not (x > {level * 4} ± 50 {'and' if level % 2 else 'or'} {deep})"
    text = f"if {wide} then A\nif {long} < 0 then B\ndecide by score\nif {deep} then C +1"
    base = base_of("target t: A, B, C\nattribute x: number\n" + text)
    check_export(run, base, [{"x": x} for x in (49.01, -1, 70, None)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("decide by all\nif x > 0 then a", "`decide by all`"),
        ('"a\\u0001": if x > 0 then a', "control character"),
    ],
)
def test_pmml_names_what_it_cannot_say(text, cause):
    with pytest.raises(NotExportable, match=f"cannot export to PMML exactly: .*{cause}"):
        base_of(f"target t: a, b\nattribute x: number\n{text}").export("pmml")


def test_the_python_file_reads_like_the_rules_and_stands_alone(tmp_path):
    text = base_of(CARD).export("python")
    assert "    # let burden = debt / income\n    burden = tidy(quotient(debt, income))\n" in text
    assert "# light: if burden < 0.3 then good +60\n    light_holds = burden < 0.3\n" in text
    assert "def rank" not in text
    script = f"{text}\nprint(decide({{'age': 20, 'job': 'freelance'}}))"
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-"], input=script.encode(), capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == "{'decision': 'bad', 'confidence': None, 'rule': 'minor'}"
