"""Learning, fitting and measuring one decision of a file that has several."""

import numpy as np
import pandas as pd
import pytest

import kb
from kb.grammar.printer import print_rules
from kb.tables.binding import read_table

POLICY = """\
# The lending policy.
target eligible: yes, no
target risk: good, bad
target outcome: approve, refer, decline
attribute age: number
attribute income: number
attribute debt: number
attribute sanctioned: yes, no; required
attribute postcode: number; never used

let burden = debt / income  # Debt for each unit of income.
let area = postcode / 10
let hidden = debt / income * 2; never used
let doubt = 1 - chance of risk = good

define minor = age < 18
define risky = risk = bad

decide eligible by first
  # The law says so.
  r1: if minor then no
otherwise yes

decide risk by first
  keep young: if eligible = no then bad
otherwise good

decide outcome by first
  r2: if sanctioned = yes then decline
  r3: if risky and doubt > 0.9 then decline
  r4: if risky then refer
otherwise approve

example "a minor": age = 15, income = 50, debt = 1, sanctioned = no gives risk = bad
"""


def loans(rows=1200, seed=0):
    random = np.random.default_rng(seed)
    income = np.exp(random.uniform(2, 7, rows)).round(1)
    debt = (income * random.uniform(0, 1, rows)).round(1)
    age = random.integers(14, 70, rows)
    risk = np.where((debt / income > 0.6) | (age < 18), "bad", "good")
    copies = {
        "postcode": np.where(risk == "bad", 10, 90),
        "outcome": np.where(risk == "bad", "refer", "approve"),
    }
    return pd.DataFrame({"age": age, "income": income, "debt": debt, "risk": risk, **copies})


def learned(text=POLICY, data=None, **options):
    return kb.learn(loans() if data is None else data, "risk", start=kb.parse(text), **options)


def decision(base, name):
    return base.rules.with_main(name)


@pytest.fixture(scope="module")
def base():
    return learned()


def test_only_the_named_decision_changes(base):
    before = kb.parse(POLICY).rules
    assert [each.target.name for each in base.rules.deciders] == ["eligible", "risk", "outcome"]
    assert base.rules.deciders[0::2] == before.deciders[0::2]
    assert (base.rules.definitions, base.rules.examples) == (before.definitions, before.examples)
    assert base.rules.attributes[3:] == before.attributes[3:]
    for comment in ("# The lending policy.", "# The law says so.", "# Debt for each unit of income."):
        assert comment in base.text
    assert kb.parse(base.text).rules == base.rules


def test_it_learns_from_the_lets_that_are_allowed(base):
    assert set(decision(base, "risk").uses["risk"]) == {"eligible", "burden"}
    assert base.record.training.left_out == {"outcome": "a value that the rules work out"}
    assert [let.name for let in base.rules.lets if let.usually] == ["burden"]
    assert base.record.validation.target == "risk" and base.record.validation.accuracy > 0.98
    assert base.decide({"age": 40, "income": 900, "debt": 850, "sanctioned": "no"}).results["risk"] == "bad"


@pytest.mark.parametrize(
    "method", ["list", "auto", "card", "dominance", "hypergraph", "neighborhood-compact", "afs-compact"]
)
def test_other_methods(method):
    base = learned(method=method, data=loans(300), validate=False)
    assert ("burden" in decision(base, "risk").uses["risk"]) == (
        method in ("list", "auto", "card", "dominance")
    )
    assert kb.parse(base.text).rules == base.rules


def test_a_let_that_cannot_be_worked_out_counts_as_typical(base):
    table = loans().assign(sanctioned="no").query("age >= 18")
    blank = kb.KnowledgeBase(decision(base, "risk").only()).engine
    scores = blank.infer(
        read_table(table.assign(debt=np.nan), blank.rules.used_attributes).table, True
    ).scores
    assert 0.1 < scores[0, 1] < 0.5


def test_an_ignored_let_is_not_used():
    base = learned(ignore=["burden"], validate=False)
    assert "burden" not in decision(base, "risk").uses["risk"]
    assert base.rules.attribute_by_name["burden"].never_used


def test_a_let_cannot_get_round_a_direction():
    base = learned(POLICY.replace("debt: number", "debt: number; higher favours bad"), validate=False)
    assert "burden" not in decision(base, "risk").uses["risk"]
    assert "let-left-out" in [note.code for note in base.notes]


def test_the_points_of_another_decision_stay_the_same_for_blanks():
    text = """target worry: number
    target risk: good, bad
    attribute age: number
    decide worry by score
      always +0
      if age < 60 then +3
    """
    base = learned(text, loans().drop(columns=["postcode", "outcome"]), validate=False)
    assert "age" in base.rules.uses["risk"]
    assert base.decide({"age": None, "income": 1, "debt": 1}).results["worry"] == 0
    assert "blanks-not-neutral" in [note.code for note in base.notes]


def test_a_required_attribute_that_is_not_read_stays_required():
    text = "target risk: good, bad\nattribute consent: yes, no; required; never used"
    base = learned(text, loans(200)[["age", "risk"]].assign(consent="yes"))
    assert base.rules.attribute_by_name["consent"].required and base.record.validation


def test_learning_afresh_says_that_the_other_decisions_are_left_behind(base):
    notes = kb.learn(loans(200), "risk", previous=base, validate=False).notes
    assert any("To keep its other decisions" in note for note in notes)


def test_rules_that_break_an_example_are_not_returned():
    broken = (
        POLICY + 'example "in debt": age = 40, income = 10, debt = 9, sanctioned = no gives risk = good\n'
    )
    with pytest.raises(kb.KbError, match='"in debt" fails: expected risk = good, got bad'):
        learned(broken, validate=False)


def test_an_unknown_decision_is_refused(base):
    for call in (
        lambda: kb.learn(loans(), "age", start=base),
        lambda: kb.refit(base, loans(), target="age"),
        lambda: base.evaluate(loans(), target="age"),
    ):
        with pytest.raises(kb.KbError, match="declare: eligible, risk, outcome"):
            call()


def test_eval_needs_only_the_columns_of_that_decision(base):
    result = base.evaluate(loans(seed=1)[["age", "income", "debt", "risk"]], target="risk")
    assert result.accuracy > 0.98
    assert result.statistics["young"].precision == 1


def test_refit_changes_one_decision_and_keeps_the_figures_of_those_before_it(base):
    table = loans(seed=1).assign(eligible=lambda each: np.where(each.age < 18, "no", "yes"))
    first = kb.refit(base, table, target="eligible")
    assert decision(first, "eligible").rules[0].confidence > 0.95
    assert first.rules.deciders[1:] == base.rules.deciders[1:]
    second = kb.refit(first, table, target="risk")
    assert (
        second.record.statistics["r1"].rows
        == second.record.statistics["young"].rows
        == (table.age < 18).sum()
    )
    assert second.record.training.target == "risk" and second.rules.examples == base.rules.examples


def test_learning_again_gives_the_same_text(base):
    assert print_rules(kb.learn(loans(), "risk", start=base, validate=False).rules) == base.text


def test_unique_is_measured_and_all_is_refused():
    text = "target y: a, b\nattribute x: number\ndecide by {}\nif x > 1 then a\nif x <= 1 then b"
    table = {"x": [0, 1, 2, 3], "y": ["b", "a", "a", "a"]}
    assert kb.parse(text.format("unique")).evaluate(table).accuracy == 0.75
    with pytest.raises(kb.KbError, match="gives a row several classes"):
        kb.parse(text.format("all")).evaluate(table)
