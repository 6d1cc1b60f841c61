"""What written policies need of the exports: ranges of text, dates, several results and long tables."""

import json
from datetime import date, datetime

import pytest

from kb.base import KnowledgeBase
from kb.exchange.errors import NotExportable
from kb.grammar.parser import parse_rules
from support.exports import check_export, run_javascript, run_pmml, run_python  # noqa: F401

SHIPPING = """
target zone: PR, NYC, other
target band: number; internal
target fee: number; unit "$"
attribute zip: text
attribute kg: number
decide zone, band, fee by first
  | zip                         | kg   | zone | band | fee          |
  | between "00700" and "00799" | -    | PR   | 5    | 9.5          |
  | 10001, 10002                | <= 2 | NYC  | 1    | 4 + 0.5 * kg |
otherwise other, 3, 7
"""


@pytest.fixture(params=["python", "javascript"])
def run(request):
    return run_python if request.param == "python" else request.getfixturevalue("run_javascript")


def base_of(text):
    return KnowledgeBase(parse_rules(text))


def test_an_internal_target_is_in_no_result(run):
    expected = [{"decision": 5, "confidence": None, "rule": "r2", "zone": "NYC"}]
    for runner in (run, run_pmml):
        assert runner(base_of(SHIPPING), [{"zip": "10001", "kg": 2}]) == expected
    assert "band" not in base_of(SHIPPING).export("sql")


@pytest.mark.parametrize("form", ["python", "javascript", "json", "pmml"])
def test_a_rule_is_shown_with_all_its_results(form):
    text = base_of(SHIPPING).export(form)
    assert "then NYC, 1, 4 + 0.5 * kg" in text
    assert text.count("then NYC") == text.count("then NYC, 1,")
    assert text.count("otherwise other") == text.count("otherwise other, 3, 7")


def test_a_date_is_a_date_in_python_and_text_in_javascript(run_javascript):  # noqa: F811
    base = base_of("target due: date\nattribute filed: date\nalways filed + 1 month")
    days = ["2024-01-31", "0099-01-31 09:30:01", "9999-12-31", None]
    found = [each["decision"] for each in run_python(base, [{"filed": day} for day in days])]
    assert found == [date(2024, 2, 29), datetime(99, 2, 28, 9, 30, 1), None, None]
    found = [each["decision"] for each in run_javascript(base, [{"filed": day} for day in days])]
    assert found == ["2024-02-29", "0099-02-28 09:30:01", None, None]
    with pytest.raises(NotExportable, match="`due` is a date"):
        base.export("pmml")


def test_a_nested_case_fills_dotted_names(run):
    base = base_of(
        "target t: number\nattribute loan.rate: number; up to 9\nattribute loan.term.years: number\n"
        "attribute age: number\nif loan.term.years is missing then 0\nalways loan.rate * loan.term.years"
    )
    term = {"years": 3}
    cases = [
        {"loan": {"rate": 4, "term": term}},
        {"Loan": {"RATE": 4}, "loan.term": term, "notes": {"a": [1]}},
        {"loan": {"rate": 4, "term": None}},
        {"loan": None},
        {"loan": {"rate": 10, "term": term}},
        {"loan": {"rate": 4, "term": term}, "loan.rate": 5},
        {"loan": {"rate": 4, "term": {"yeers": 3}}},
        {"loan": {"rate": {"low": 4}, "term": term}},
        {"loan": [{"rate": 4}]},
        {"constructor": {"rate": 4}},
    ]
    check_export(run, base, cases)
    found = [each if isinstance(each, str) else each["decision"] for each in run(base, cases)]
    assert found[:5] == [12, 12, 0, 0, "the case is refused: `loan.rate` is `10`, but its range ends at 9"]
    assert all(isinstance(each, str) for each in found[5:])


def rate_card(declared, cells, extra=""):
    rows = (
        f"| {cell} | {'<= 2' if n % 3 else '-'} | {'ABC'[n % 3]} | {n} + kg |" for n, cell in enumerate(cells)
    )
    head = f"target zone: A, B, C\ntarget fee: number\nattribute key: {declared}\nattribute kg: number\n"
    return base_of(head + "\n".join(["decide zone, fee by first", extra, "| key | kg | zone | fee |", *rows]))


CODES = [f"{n * 7:05}" for n in range(150)]


@pytest.mark.parametrize(
    ("declared", "cells", "keys"),
    [
        ("text", [f'"{code}"' for code in CODES], [*CODES[:9], 7, " 00014", "00008", "toString"]),
        (", ".join(CODES), CODES, [*CODES[-9:], 7, "7.0", "00008", "__proto__"]),
        (
            "text",
            [f'between "{n:04}0" and "{n:04}7"' for n in range(150)] + ['>= "\uff61"', '>= "é"'],
            ["00000", "00017", "00018", "000170", 25, "01497", "0 1490", "É", "\ue000", "😀", "a"],
        ),
        ("number", [f"between {n} and {n}.5" for n in range(150)], [-1, 0, 0.5, 0.6, 149.5, "inf", "-inf"]),
    ],
    ids=["keys", "categories", "ranges of text", "ranges"],
)
@pytest.mark.parametrize("extra", ["", "if kg * 2 > 9 then C, 0"], ids=["plain", "with a formula"])
def test_a_long_table_is_looked_up(run, declared, cells, keys, extra):
    base = rate_card(declared, cells, extra)
    check_export(run, base, [{"key": key, "kg": kg} for key in [*keys, None] for kg in (2, 3, 5, None)])
    text = base.export("python")
    assert "rules of this stage are looked up, for fee" in text
    assert text.count(".offer(") < 15


@pytest.mark.parametrize(("form", "advice"), [("sql", "join it"), ("pmml", "before the model runs")])
def test_a_table_past_the_limit_is_refused_with_what_to_do(form, advice):
    with pytest.raises(NotExportable, match=f"5,002 rules, counting each once for each .*{advice}.*Python"):
        rate_card("number", range(2501)).export(form)


def test_json_has_the_fields_of_written_policies():
    found = json.loads(base_of(SHIPPING + "let half = if kg > 1 then mod(kg, 2) else 0").export("json"))
    assert (found["target"]["unit"], [each["target"]["internal"] for each in found["others"]]) == (
        "$",
        [False, True],
    )
    assert found["stages"][0]["targets"] == ["zone", "band", "fee"]
    formula = found["lets"][0]["formula"]
    assert list(formula) == ["type", "condition", "chosen", "other"]
    assert (formula["type"], formula["chosen"]["function"]) == ("conditional", "mod")
