"""The hand-written policies in examples/ give what plain Python gives."""

import math
import shutil
from bisect import bisect_left, bisect_right
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pandas
import pytest

import kb
from support.commands import EXAMPLES, run
from support.manual import BLOCK, page, printed_by


def early_warning(draw):
    case = {
        "breaths": draw.randint(6, 28),
        "spo2": draw.randint(89, 100),
        "oxygen": draw.choice(["yes", "no", "no"]),
        "systolic": draw.choice([*range(88, 125), 219, 220]),
        "pulse": draw.randint(38, 134),
        "alert": draw.choice(["yes"] * 9 + ["no"]),
        "temperature": draw.randint(348, 394) / 10,
    }
    chart = {
        "breaths": ([8, 11, 20, 24], [3, 1, 0, 2, 3]),
        "spo2": ([91, 93, 95], [3, 2, 1, 0]),
        "systolic": ([90, 100, 110, 219], [3, 2, 1, 0, 3]),
        "pulse": ([40, 50, 90, 110, 130], [3, 1, 0, 1, 2, 3]),
        "temperature": ([35, 36, 38, 39], [3, 1, 0, 1, 2]),
    }
    points = [own[bisect_left(tops, case[sign])] for sign, (tops, own) in chart.items()]
    points += [2 * (case["oxygen"] == "yes"), 3 * (case["alert"] == "no")]
    news = sum(points)
    band = "high" if news >= 7 else "medium" if news >= 5 else "low-medium" if 3 in points else "low"
    return case, {"news": news, "decision": band}


def kidney(draw):
    born = date(1930, 1, 1) + timedelta(draw.randrange(26_000))
    sampled = date(2024, 1, 1) + timedelta(draw.randrange(700))
    sex, creatinine = draw.choice(["female", "male"]), round(math.exp(draw.uniform(-1, 2)), 2)
    age = sampled.year - born.year - ((sampled.month, sampled.day) < (born.month, born.day))
    kappa, alpha, factor = (0.7, -0.241, 1.012) if sex == "female" else (0.9, -0.302, 1)
    egfr = 142 * (creatinine / kappa) ** (alpha if creatinine < kappa else -1.2) * 0.9938**age * factor
    stage = ["G5", "G4", "G3b", "G3a", "G2", "G1"][bisect_right([15, 30, 45, 60, 90], round(egfr))]
    return {"creatinine": creatinine, "sex": sex, "born": born, "sampled": sampled}, {"decision": stage}


def tax(draw):
    income = draw.randrange(0, 200_000, 50)
    taxable = max(income - min(12_000, max(62_000 - income / 2, 0)), 0)
    brackets = [(0, 38_000, 0.2), (38_000, 125_000, 0.4), (125_000, math.inf, 0.45)]
    due = sum(rate * (min(taxable, top) - bottom) for bottom, top, rate in brackets if taxable > bottom)
    return {"income": income}, {"decision": pytest.approx(due)}


def shipping(draw):
    case = {
        "kg": draw.randint(1, 230) / 10 / draw.choice([1, 10]),
        "litres": draw.randint(1, 30),
        "origin": draw.choice(["GB", "FR"]),
        "destination": "GB",
        "postcode": draw.choice(["HS1 2AA", "N1 9GU", None]),
    }
    weight = math.ceil(max(case["kg"], case["litres"] / 5))
    price = 4.99 if weight <= 1 else 9.99 + 0.8 * max(weight - 5, 0)
    price += 6 * (case["origin"] != "GB") + 3.5 * (case["postcode"] or "").startswith("HS")
    return case, {"decision": round(price, 2) if weight <= 20 else None}


def benefit(draw):
    size, income = draw.randint(1, 9), draw.randrange(0, 7_000, 10)
    limit = [1600, 2200, 2750, 3300][min(size, 4) - 1] + 560 * max(size - 4, 0)
    most = [290, 530, 760, 970][min(size, 4) - 1] + 200 * max(size - 4, 0)
    case = {"size": size, "income": income, "oldest": draw.randint(18, 90), "filed": date(2026, 3, 2)}
    return case, {"decision": 0 if income > limit else max(most - income * 3 // 10, 25)}


@pytest.mark.parametrize("policy", [early_warning, kidney, tax, shipping, benefit])
def test_a_policy_gives_what_python_gives(policy):
    draw, base = Random(0), kb.load(EXAMPLES / f"{policy.__name__}.rules")
    cases, expected = zip(*(policy(draw) for _ in range(2_000)), strict=True)
    results = base.infer({name: [case[name] for case in cases] for name in cases[0]})
    assert [{name: row[name] for name in expected[0]} for row in results] == list(expected)
    assert [base.decide(case).decision for case in cases[:50]] == [each["decision"] for each in expected[:50]]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.rules")), ids=lambda path: path.stem)
def test_every_example_file_passes_its_checks_and_is_formatted(path):
    assert not [problem for problem in kb.check(path) if problem.severity == "error"]
    run("fmt --check", path)


def test_the_loan_policy_prices_the_learned_chance():
    base, loans = kb.load(EXAMPLES / "loan.rules"), pandas.read_csv(EXAMPLES / "loans.csv")
    loans["born"] = [date(1990 + row % 22, 3, 1) for row in loans.index]
    loans = loans.assign(applied=date(2026, 1, 15), amount=15_000)
    risks = kb.KnowledgeBase(base.rules.only("outcome")).infer(loans, scores=True)["score_bad"]
    for loan, risk, row in zip(loans.itertuples(), risks, base.infer(loans), strict=True):
        is_eligible = loan.born <= date(2008, 1, 15) and loan.income >= 30_000
        rate = None if not is_eligible or risk >= 0.4 else 5.9 if risk < 0.1 else round(3.9 + 20 * risk, 1)
        assert (row["eligible"], row["decision"]) == ("yes" if is_eligible else "no", rate)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    text = ""
    for language, block in BLOCK.findall(page("policy.md")):
        if language == "rules":
            Path("loan.rules").write_text(text := text + block)
        elif language == "sh":
            printed = printed_by(language, block)
    assert all(words in printed for words in ("standard", "outcome", "age = years from born"))
    overlapping = kb.load("loan").text.replace("risk < 0.1", "risk <= 0.15")
    assert "overlap" in [problem.code for problem in kb.check(kb.parse(overlapping))]
