"""Explanations of several results, long tables, `if`, months and points that are a formula."""

import random

import pytest

import kb
from kb.explain import evidence

RATES = kb.parse("""kb 3
target zone: PR, NYC, other
target days: number; label "Days on the way"
target fee: number; from 5; unit "$"
attribute zip: text; label "Postcode"
attribute weight: number; unit "kg"
decide days by first
  heavy: if weight > 50 then 9
decide zone, days, fee by first
  island: if zip between "00700" and "00799" then PR, 5, 9.5
  city: if zip = 10001 and weight <= 2 then NYC, 1, 4 + 0.5 * weight
  west: if zip >= "9" then other, 2, 8
otherwise other, 3, 7
""")
FEE = kb.parse("""kb 3
target fee: number
attribute sex: female, male
attribute kg: number
attribute n: number
attribute filed: date
let kappa = if sex = female then 0.7 else if kg > 3 then 2 * kg else mod(kg, n)
let due = filed + n months
decide by score
  base: always +2
  late: if due > 2025-01-01 then +0.5 * kg
  soft: if kg > 2 ± 4 then +kappa
""")
CASE = {"sex": "male", "kg": 4, "n": 1, "filed": "2025-01-31"}


@pytest.mark.parametrize(
    ("case", "explanation"),
    [
        (
            {"zip": "10001", "weight": 1},
            "city: gives zone = NYC, Days on the way = 1, fee = 4 + 0.5 * weight = $4.5 [from weight 1 kg], "
            "as Postcode is 10001, weight is 1 kg (at most 2). "
            "The range of fee starts at $5, so $4.5 becomes $5.",
        ),
        (
            {"zip": "00750", "weight": 60},
            "island: gives zone = PR, fee = $9.5, as Postcode is 00750 (between 00700 and 00799). "
            "Decision Days on the way = 9. heavy: gives 9, as weight is 60 kg (above 50).",
        ),
        (
            {"zip": "94105", "weight": 1},
            "west: gives zone = other, Days on the way = 2, fee = $8, as Postcode is 94105 (not before 9).",
        ),
        (
            {"zip": None, "weight": 1},
            "No rule decides this case outright, so `otherwise` does, and gives zone = other, "
            "Days on the way = 3, fee = $7. Missing: Postcode.",
        ),
    ],
)
def test_several_results_are_told_once_with_labels_and_units(case, explanation):
    assert RATES.infer([case], explain=True)["explanation"].tolist() == [explanation]
    assert RATES.decide(case).explanation.count("gives") == explanation.count("gives")


def test_if_months_and_formula_points():
    decision = FEE.decide(CASE)
    assert [(each.rule, each.points) for each in decision.counted] == [("soft", 6), ("base", 2), ("late", 2)]
    for line in (
        "soft: adds kappa = 8, of which +6 counts, as",
        "late: adds 0.5 * kg = 2 [from kg 4], as",
        "else mod(kg, n)) = 2 * kg = 8, from sex male, kg 4, n 1",
        "due = filed + n months = 2025-02-28, from",
    ):
        assert line in decision.explanation


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sex": None}, "= missing (sex is missing)"),
        ({"kg": 2, "n": 0}, "= mod(kg, n) = missing (a division by zero)"),
        ({"kg": 2, "n": None}, "= mod(kg, n) = missing (n is missing)"),
        ({"n": 1.5}, "n months = missing (a fraction of a month)"),
    ],
)
def test_a_missing_value_has_its_cause(change, cause):
    assert cause in FEE.decide(CASE | change).explanation


def test_a_long_table_is_explained_as_a_short_one_is(monkeypatch):
    tests = [
        'code = "c{0}"',
        "x between {0} and {0}.5",
        "{0} <= x < {0}.9 and band = low",
        "x = {0}.95 or x < -{0}",
    ]
    rules = "".join(f"if {tests[each % 4].format(each)} then p, {each} + x\n" for each in range(120))
    text = (
        "kb 3\ntarget band: low, high\ntarget kind: p, q\ntarget fee: number; from 0 to 150\n"
        "attribute code: text\nattribute x: number\n"
        "decide band by first\nif x < 100 then low\nif x > 110 then high\n"
        f"decide kind, fee by first\n{rules}otherwise q, 0"
    )
    dice = random.Random(0)
    rows = [{"code": f"c{dice.randrange(200)}", "x": dice.randrange(-400, 2400) / 20} for _ in range(300)]
    long = kb.parse(text).infer(rows, explain=True, reasons=2)
    monkeypatch.setattr(evidence, "LONG_TABLE", 1000)
    short = kb.parse(text).infer(rows, explain=True, reasons=2)
    assert long["explanation"].tolist() == short["explanation"].tolist()
    assert any("needs band, which gives nothing" in each for each in long["explanation"])
    decided = [rule not in (None, "otherwise") for rule in long.rule]
    assert long["reason_1"][decided].tolist() == short["reason_1"][decided].tolist()
