import csv
import io
from dataclasses import replace

import click
import pytest

import kb
from kb.cli.output import highlight
from kb.record import Record, RuleStatistics
from support.commands import run, run_json
from support.loans import LOAN

TEXT = """target y: good, bad
attribute income: number; higher favours good; usually 40, 110; missing -999; from 0 to 900; required
attribute job: fixed 60%, "<b>" 40%; closed
attribute age: number; never used
cost of missing bad: 5
decide by score
  if income > 30 fully at 170 and job = fixed then good +2
  always bad +1
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "loan.rules").write_text(TEXT)
    return tmp_path / "loan.rules"


def test_the_attributes_come_with_their_clauses(path):
    income, job, age = csv.DictReader(io.StringIO(run("show attributes", path).stdout))
    assert income["usually"] == "40, 110"
    assert income["clauses"] == "higher favours good; missing -999; from 0 to 900; required"
    assert (job["usually"], job["clauses"], age["clauses"]) == (
        'fixed 60%, "<b>" 40%',
        "closed",
        "never used",
    )


def test_the_rules_come_with_costs_and_clauses_and_a_ramp_stays_whole(path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    printed = run("show rules --format table", path).stdout
    for words in (
        "cost of missing bad: 5",
        "never used",
        "usually 40, 110;",
        "  fully at 170",
        "in full from 170",
    ):
        assert words in printed


def test_the_table_lists_categories_once(path):
    assert run("show attributes --format table", path).stdout.count("fixed") == 1


def test_the_notebook_table_has_them_as_text():
    html = kb.parse(TEXT)._repr_html_()
    assert "cost of missing bad: 5" in html and "; closed" in html and "<b>" not in html


def test_every_decision_is_shown_with_its_lets_odds_and_examples(tmp_path):
    (tmp_path / "policy.rules").write_text(LOAN)
    shown = run("show rules --format table", tmp_path / "policy.rules").stdout
    assert "decides eligible, risk, rate: 8 rules" in shown
    for line in LOAN.splitlines()[3:]:
        assert line in shown
    rows = list(csv.DictReader(io.StringIO(run("show attributes", tmp_path / "policy.rules").stdout)))
    assert [row["rules"] for row in rows] == ["1", "4", "3", "1", "3"]
    assert rows[-1]["values"] == "let burden = debt / income"
    page = kb.parse(LOAN)._repr_html_()
    assert all(each in page for each in ("<td", "let burden", "risk: odds of good", "gives eligible = no"))


def test_figures_stay_with_the_decision_that_was_measured():
    figures = {"clean": RuleStatistics(8, 6), "otherwise": RuleStatistics(4, 1)}
    base = replace(kb.parse(LOAN), record=Record(statistics=figures))
    rows = [(row["stage"], row["conclusion"], row["rows"]) for row in base.rule_rows()]
    assert rows[2] == ("eligible", "yes", None)
    assert rows[7:9] == [("risk", "bad", 4), ("rate: 1", "3.5 + round(burden, 1)", None)]
    assert "#> 8 rows, 75% good" in base.export()
    amounts = replace(base, record=Record(statistics={"prime": RuleStatistics(8, 0)}))
    assert "#> 8 rows\n" in amounts.export()


def test_the_words_of_arithmetic_and_examples_are_highlighted():
    text = highlight(
        "let a = max(b, 1)\ndecide fee by first\nif a > 1 fully at 2\nexample: b = 1 gives a = 1"
    )
    for word in ("let", "max", "decide", "by", "fully at", "example", "gives"):
        assert click.style(word, "magenta") in text


RATES = """\
target zone: near, far
target rate: number; internal
target due: date
attribute size: whole number; unit "kg"; label "Weight"
attribute sent: date
decide zone, rate by first
  | size | zone | rate     |
  | < 2  | near | 1        |
  | >= 2 | far  | 2 * size |
otherwise far, 9
decide due by first
  late: if rate > 5 then sent + 2 weeks
otherwise 2027-03-01
"""


def test_a_stage_with_several_results_is_listed_once_and_a_table_as_a_table(tmp_path):
    (path := tmp_path / "rates.rules").write_text(RATES)
    shown = run("show rules --format table", path).stdout
    assert "decides zone, due, by way of rate: 3 rules" in shown and "target rate: number; internal" in shown
    assert shown.count("decide zone, rate by first") == 1
    assert "  | r2   | >= 2 | far  | 2 * size |\notherwise far, 9\n" in shown
    assert [(row["rule"], row["stage"], row["conclusion"]) for row in kb.parse(RATES).rule_rows()] == [
        ("r1", "zone, rate: 1", "near, 1"),
        ("r2", "zone, rate: 1", "far, 2 * size"),
        ("otherwise", "zone, rate", "far, 9"),
        ("late", "due: 1", "sent + 2 weeks"),
        ("otherwise", "due", "2027-03-01"),
    ]
    size = run_json("show attributes", path)[0]
    assert (size["type"], size["rules"], size["clauses"]) == ("whole number", 2, 'unit "kg"; label "Weight"')


def test_a_notebook_and_the_report_show_a_table_with_its_labels_and_units():
    table = kb.parse(RATES.partition("decide due")[0].replace("target due: date\n", ""))
    assert ">Weight (kg)</th>" in table._repr_html_() and "otherwise far, 9" in table._repr_html_()
    page = kb.report_page(kb.parse(RATES))
    assert page.count("<th>Weight (kg)</th><th>Then zone</th><th>Then rate</th>") == 1
    assert '<span class="tag">internal</span>' in page and "a date" in page
