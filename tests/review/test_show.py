import csv
import io

import pytest

import kb
from support.commands import run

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
