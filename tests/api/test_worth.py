"""What each rule is worth, against deleting the rules one at a time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.engine.engine import REFUSED, Engine, evaluate
from kb.evaluation import removal
from kb.evaluation.labelled import Labelled, read_rows
from kb.evaluation.worth import worth_of_rows
from kb.grammar.lowering import Lowering
from kb.record import Record
from kb.tables.options import DEFAULTS
from support import loans, reference
from support.commands import EXAMPLES, run, run_json
from support.strategies import POLICIES, rows_for, rule_sets
from support.tables import table_of_rows

ALERTS = """target y: ok, fraud
attribute amount: number
attribute abroad: yes, no
decide by first
  large: if amount > 900 then fraud
  again: if amount > 900 then fraud
  huge: if amount > 950 then fraud
  away: if abroad = yes and amount > 500 then fraud
  small: if amount < 100 then fraud
otherwise ok
"""
LISTED = """target y: ok, fraud, review
attribute amount: number
attribute abroad: yes, no
decide by all
  large: if amount > 900 then fraud
  away: if abroad = yes then review
  far: if abroad = yes and amount > 500 then fraud
otherwise ok
"""
LINKED = """target size: small, large
target y: ok, fraud
attribute amount: number
attribute abroad: yes, no
decide size by first
  big: if amount > 700 then large
  little: if amount < 300 then small
decide y by first
  home: if abroad = no and amount < 600 then ok
  risky: if size = large then fraud
otherwise ok
"""


def payments(count=600):
    random = np.random.default_rng(0)
    amount, abroad = random.integers(1, 1000, count), random.random(count) < 0.2
    is_fraud = random.random(count) < 0.02 + 0.6 * (amount > 900) + 0.6 * (abroad & (amount > 500))
    table = {"amount": amount, "abroad": np.where(abroad, "yes", "no"), "day": np.arange(count)}
    return table | {"w": random.uniform(0.5, 3, count), "y": np.where(is_fraud, "fraud", "ok")}


def results(rules, table):
    """Each row's amount, or its set of classes."""
    found = Engine(rules).infer(table)
    if not rules.classes:
        return [None if np.isnan(each) else round(each, 6) for each in found.amounts.tolist()]
    codes, sets = found.combinations(len(rules.classes))
    return [frozenset(sets[code] if code >= 0 else ()) for code in codes]


def without(rules, labels):
    stages = (
        replace(stage, rules=tuple(rule for rule in stage.rules if rule.label not in labels))
        for stage in rules.stages
    )
    return rules.revised(stages=tuple(stages))


def check_against_deleting(rules, rows):
    found, table = worth_of_rows(rules, Record(), rows), rows.table
    whole, deciding = results(rules, table), Engine(rules).infer(table).rule
    holds = evaluate(rules, [Lowering(rules)(rule.condition) for rule in rules.rules], table).holds

    def error(result, label):
        return label not in result if rules.classes else np.inf if result is None else abs(result - label)

    for number, own in enumerate(found.rules):
        lessened = results(without(rules, [own.rule]), table)
        errors = [
            (error(old, label), error(new, label))
            for old, new, label, rule in zip(whole, lessened, rows.labels.tolist(), deciding, strict=True)
            if old != new and rule != REFUSED
        ]
        expected = len(errors), sum(old < new for old, new in errors), sum(old > new for old, new in errors)
        assert (own.changes, own.fixes, own.breaks) == expected, own.rule
        assert (own.holds, own.decides) == (holds[number].sum(), (deciding == number).sum())
    retired = without(rules, found.retirable)
    stages = tuple(each for each in retired.stages if each.rules or each.around)  # `around` decides unaided.
    assert results(retired.revised(stages=stages), table) == whole
    return found


@pytest.mark.parametrize("policies", [*([policy] for policy in POLICIES), POLICIES], ids="-".join)
@settings(max_examples=15)
@given(st.data())
def test_the_counts_of_every_policy_are_those_of_deleting_each_rule(policies, data):
    rules = data.draw(rule_sets(policies))
    cases = [reference.as_declared(rules, row) for row in data.draw(rows_for(rules, 16, 16))]
    table, labels = table_of_rows(rules.used_attributes, cases), np.arange(16) % len(rules.classes)
    check_against_deleting(rules, Labelled(table, labels, "", (), np.arange(16), table))


@pytest.mark.parametrize(
    ("text", "target", "table"),
    [
        (ALERTS, "y", payments),
        (LISTED, "y", payments),
        (LINKED, "y", payments),
        (loans.LOAN, "risk", loans.applicants),
        (loans.HOUSES, "price", loans.houses),
        (loans.HOUSES.replace("from 0", "from 90000 to 200000"), "price", loans.houses),
    ],
    ids=["first", "all", "linked", "card", "amount", "bounded amount"],
)
def test_the_counts_hold_across_blocks(text, target, table, monkeypatch):
    monkeypatch.setattr(removal, "_BLOCK_CELLS", 0)
    monkeypatch.setattr(removal, "_LEAST_BLOCK", 128)
    rules = kb.parse(text).rules.only(target)
    found = check_against_deleting(rules, read_rows(rules, table(), DEFAULTS))
    assert sum(each.changes for each in found.rules) > 50


@pytest.mark.parametrize("options", [{}, {"costs": {"bad": 5}}, {"method": "card"}], ids=str)
def test_the_counts_hold_for_learned_points(options):
    rules = kb.learn(EXAMPLES / "loans.csv", validate=False, **options).rules
    check_against_deleting(rules, read_rows(rules, EXAMPLES / "loans.csv", DEFAULTS))


def test_rules_that_cover_for_each_other_are_not_all_retired():
    found = kb.parse(ALERTS).worth(payments())
    assert [each.rule for each in found.rules if not each.changes] == ["large", "again", "huge"]
    assert found.retirable == ("again", "huge")
    assert [(each.overlaps, each.shared == each.holds) for each in found.rules[1:3]] == [("large", True)] * 2
    assert found.rules[-1].overlaps is None


def test_lift_money_costs_and_periods():
    table = payments()
    found = kb.parse(ALERTS).worth(table, value="amount", weight="w", time="day", costs={"fraud": 7})
    away, weights, is_fraud = found.rules[3], table["w"], table["y"] == "fraud"
    holds = (table["abroad"] == "yes") & (table["amount"] > 500)
    changes, money = holds & (table["amount"] <= 900), table["amount"] * weights
    rate, base_rate = (
        np.average(is_fraud[holds], weights=weights[holds]),
        np.average(is_fraud, weights=weights),
    )
    assert (found.class_of_interest, away.lift) == ("fraud", pytest.approx(rate / base_rate))
    assert away.saves == pytest.approx(weights[changes] @ np.where(is_fraud, 7, -1)[changes])
    expected = [
        money[rows].sum() for rows in (holds, changes, changes, changes & is_fraud, changes & ~is_fraud)
    ]
    assert list(vars(away.value).values()) == pytest.approx(expected)
    assert list(away.periods)[0] == "0 to 119"
    assert [each.fixes for each in away.periods.values()] == list((changes & is_fraud).reshape(5, -1).sum(1))


def test_a_table_without_outcomes_is_counted_and_not_judged():
    table = payments()
    judged = kb.parse(LISTED).worth(table)
    del table["y"]
    found = kb.parse(LISTED).worth(table)
    assert [each.changes for each in found.rules] == [each.changes for each in judged.rules]
    assert {(each.fixes, each.breaks, each.lift) for each in found.rules} == {(None, None, None)}
    assert [note.code for note in found.notes] == ["no-classes"]


def test_the_command_gives_a_table_json_and_csv(tmp_path):
    import pandas

    (rules := tmp_path / "alerts.rules").write_text(ALERTS)
    pandas.DataFrame(payments()).to_csv(data := tmp_path / "payments.csv", index=False)
    command = f"eval '{data}' --kb '{rules}' --rules"
    first = run_json(command)["rules"][0]
    assert list(first)[:6] == ["rule", "holds", "decides", "changes", "fixes", "breaks"]
    shown = run(f"{command} --value amount --time day --format table").stdout
    for line in ("2 rules can be retired together", "The same in amount", "By period", "they fix"):
        assert line in shown
    assert "value fixes" in run(f"{command} --value amount --format csv").stdout.splitlines()[0]
    assert "needs a column of numbers" in run(f"{command} --value abroad", code=1).stderr
    assert "does not go with --rules" in run(f"{command} --by abroad", code=2).stderr
