"""Points cards: whole totals, steady bands, neutral blanks, and a scale that stays."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.checks import check_rules
from kb.grammar.messages import KbError
from kb.grammar.model import Odds
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.methods.card.points import QuadraticLoss, is_for_blanks, special_codes, whole_points
from kb.learners.pipeline import learn_rules
from kb.learners.refit import refit_rules
from support.learning import Listener, mixed_columns
from support.tables import make_column, make_examples, make_table

TARGET = "target risk: good, bad\n"
LENDER = {"base": 600, "odds": 50, "double": 20}


def labelled(columns, logits, seed=0):
    is_bad = np.random.default_rng(seed + 99).logistic(size=len(logits)) < logits
    return make_examples(columns | {"risk": np.where(is_bad, "bad", "good")}, "risk")


def loans(rows=4000, seed=0, slope=1.0, level=-1.5):
    random = np.random.default_rng(seed)
    debt, job = random.uniform(0, 100, rows).round(1), random.choice(["fixed", "temp", "none"], rows)
    columns = {"debt": debt, "job": job.tolist(), "noise": random.normal(size=rows)}
    return labelled(columns, level + slope * (debt - 50) / 25 + 1.2 * (job == "none"), seed)


def card(examples, given="", monitor=None, **options):
    rules = learn_rules(examples, "card", Options(given=parse_rules(given), **options), monitor or Listener())
    parsed = parse_rules(print_rules(rules))
    assert parsed == rules and list(check_rules(parsed)) == []
    return parsed


def totals(rules, **columns):
    rows = len(next(iter(columns.values())))
    usual = {"debt": [50.0] * rows, "job": ["fixed"] * rows}
    return Engine(rules).infer(make_table(usual | columns), scores=True).points


def chances(rules, examples):
    return Engine(rules).infer(examples.table, scores=True).scores[:, rules.classes.index("bad")]


def test_points_are_small_whole_and_for_the_rarer_class():
    rules = card(examples := loans())
    assert {each.name for each in rules.used_attributes} == {"debt", "job"}
    assert {rule.conclusion for rule in rules.rules} == {"bad"} == {rules.stages[0].odds.conclusion}
    assert all(rule.points in range(10) for rule in rules.rules)
    assert "usually" not in print_rules(rules) and "%" not in print_rules(rules)
    assert chances(rules, examples).mean() == pytest.approx(examples.labels.mean(), abs=0.01)
    assert (np.diff(totals(rules, debt=range(100))) >= 0).all()


def test_a_lenders_scale_gives_the_same_chances():
    small, lenders = card(loans()), card(loans(), settings=LENDER)
    assert lenders.stages[0].odds == Odds("good", 50, 600, 20, reasons_for="bad")
    assert card(loans(), settings={"base": 600}) == lenders
    assert all(rule.points.is_integer() for rule in lenders.rules)
    assert np.abs(chances(small, loans()) - chances(lenders, loans())).mean() < 0.02
    assert card(loans(), settings={"points_for": "commoner"}).stages[0].odds.conclusion == "good"


def test_a_blank_or_an_unseen_category_gets_the_typical_points():
    rules = card(examples := loans(), settings=LENDER)
    debts, jobs = examples.table["debt"].values, [examples.table["job"].value(row) for row in range(4000)]
    assert totals(rules, debt=[None, 1.0])[0] == round(totals(rules, debt=debts).mean())
    assert list(totals(rules, job=[None, "astronaut"])) == [round(totals(rules, job=jobs).mean())] * 2


def test_blanks_that_say_something_get_fitted_points_outside_the_limit():
    random = np.random.default_rng(0)
    debt, hides = random.uniform(0, 100, 4000).round(), random.random((2, 4000)) < 0.15
    columns = {"debt": np.where(hides[0], np.nan, debt), "age": np.where(hides[1], np.nan, debt[::-1])}
    rules = card(labelled(columns, -2 + np.where(hides[0], 3, debt > 60) + 1.5 * hides[1]), max_rules=1)
    assert sum(map(is_for_blanks, rules.rules)) == 2 and rules.rule_count == 3
    low, high, blank, no_age = totals(rules, debt=[10, 90, None, 10], age=[1, 1, 1, None])
    assert low < high < no_age < blank


def test_special_codes_get_their_own_points():
    random = np.random.default_rng(0)
    months = np.where(
        random.random(6000) < 0.25, random.choice([-7, -3, 999], 6000), random.integers(60, size=6000)
    )
    logits = np.select([months == -7, months == -3, months == 999], [-3, 0, 1.5], 1.5 - months / 15)
    examples = labelled({"months": months}, logits)
    rules, probe = card(examples), make_examples({"months": [-7, -3, 999], "risk": "abc"}, "risk")
    assert chances(rules, probe) == pytest.approx([0.05, 0.5, 0.82], abs=0.06)
    assert len(set(np.sign(np.diff(totals(rules, months=range(60)))))) == 2
    for limit in (1, 3, 5):
        assert card(examples, max_rules=limit).rule_count <= limit + 1


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([-1], [-1]),
        ([-9, -8, 998, 999], [-9, -8, 998, 999]),
        ([-2, -1], []),
        ([-0.5], []),
        (range(30, 100), []),
    ],
)
def test_what_counts_as_a_code(values, codes):
    assert special_codes(make_column("x", [*range(30), *values] * 3)) == codes


def test_bands_turn_only_where_the_rows_clearly_do():
    debt = np.random.default_rng(0).integers(100, size=4000)
    examples = labelled({"debt": debt}, -2.5 + 2 * (debt <= 20) + 2.5 * (debt > 70), seed=1)
    low, middle, high = totals(rules := card(examples), debt=[20, 45, 71])
    assert middle < low < high and {rule.condition.value for rule in rules.rules[1:3]} == {20, 70}
    for clause, sign in (("higher favours bad", 1), ("higher favours good", -1)):
        directed = card(examples, f"{TARGET}attribute debt: number; {clause}")
        assert (sign * np.diff(totals(directed, debt=range(100))) >= 0).all()


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_noise_gives_no_rules(seed, balanced):
    random = np.random.default_rng(seed)
    columns = {f"x{index}": random.normal(size=800) for index in range(15)}
    columns |= {f"c{size}": random.integers(size, size=800).astype(str).tolist() for size in (3, 12, 40, 200)}
    assert card(labelled(columns, np.full(800, -2.0), seed), balanced=balanced).rule_count == 0


def test_whole_numbers_are_the_best_ones_and_beat_rounding():
    curvature = np.array([[10, 9, 2], [9, 10, 1], [2, 1, 5.0]])
    quadratic = QuadraticLoss(np.array([1.45, 2.4, 0.6]), curvature, np.ones(3))
    best = min(product(range(5), repeat=3), key=lambda each: quadratic.loss(np.array(each)))
    assert tuple(whole_points(quadratic, 1)) == best != tuple(quadratic.centre.round())


@pytest.mark.parametrize("scale", ["", "odds of bad are 1 at 10 points and double every 3 points\n"])
def test_kept_rules_are_fitted_around(scale):
    kept = 'keep k: if job = none then bad +5 because "no income"'
    given = f"{TARGET}attribute job: fixed, temp, none, ...\ndecide by score\n{scale}{kept}"
    rules = card(examples := loans(), given)
    assert kept in print_rules(rules) and scale in print_rules(rules)
    assert chances(rules, examples).mean() == pytest.approx(examples.labels.mean(), abs=0.03)
    assert totals(rules, job=[None, "x"])[0] > totals(rules, job=["fixed"])[0]
    if scale:
        assert np.diff(totals(rules, job=["fixed", "none"])) == 5
        with pytest.raises(KbError, match="another scale"):
            learn_rules(examples, "scorecard", Options(given=rules))
    with pytest.raises(KbError, match="part of a point"):
        card(examples, given.replace("+5", "+4.5"))


def test_learning_again_keeps_the_scale_and_its_threshold():
    text = print_rules(card(loans(), settings=LENDER)) + "choose good if points >= 520\notherwise bad\n"
    again = print_rules(card(loans(seed=1), text))
    assert "odds of good are 50 at 600 points" in again and "choose good if points >= 520" in again


def test_typical_values_make_way_for_whole_points():
    listener = Listener()
    rules = card(loans(), f"{TARGET}attribute debt: number; usually 10, 90", listener)
    assert totals(rules, debt=[None, 1.0])[0].is_integer()
    assert [note.code for note in listener.notes] == ["typical-values-dropped"]
    scorecard = print_rules(learn_rules(loans(), "scorecard"))
    assert card(loans(), scorecard).condition_count == card(loans()).condition_count


def test_costs_and_balance_move_the_decision():
    examples = loans(level=-3)
    plain, wary, even = (card(examples, **each) for each in ({}, {"costs": {"bad": 9}}, {"balanced": True}))
    found = [Engine(each).decide(examples.table)[examples.labels == 1].mean() for each in (plain, wary, even)]
    assert found[0] < 0.3 and min(found[1:]) > 0.65


def test_more_than_two_classes_are_refused():
    with pytest.raises(KbError, match=r"`grade` has 3\. Use `method='scorecard'`"):
        card(make_examples(mixed_columns(), "grade"))


@pytest.mark.parametrize("settings", [{}, LENDER])
def test_a_refit_keeps_the_scale_and_whole_points(settings):
    before, later = card(loans(), settings=settings), loans(seed=1, slope=0.4, level=-0.8)
    after = refit_rules(before, later)
    assert after.stages[0].odds == before.stages[0].odds and after.attributes == before.attributes
    assert [rule.condition for rule in after.rules] == [rule.condition for rule in before.rules]
    assert all(rule.points.is_integer() for rule in after.rules)
    assert chances(after, later).mean() == pytest.approx(np.mean(later.under(after.target).labels), abs=0.02)
    assert np.ptp(totals(after, debt=[0, 99])) < 0.6 * np.ptp(totals(before, debt=[0, 99]))


def test_a_refit_completes_a_hand_written_card():
    written = parse_rules(
        f"{TARGET}attribute debt: number; higher favours bad\nattribute job: fixed, temp, none\n"
        "decide by score\nodds of good are 1 at 100 points and double every 10 points\n"
        "a: if debt > 50 then bad +1\nb: if debt > 90 then bad +1\nkeep c: if job = none then bad +17"
    )
    rules = refit_rules(written, examples := loans(slope=-1))
    assert [rule.points for rule in rules.rules[:3]] == [0, 0, 17]
    assert parse_rules(print_rules(rules)) == rules and rules.rule_count == 5
    assert np.diff(totals(rules, job=["fixed", None])) == -6
    rules = refit_rules(written, examples := replace(loans(), weights=np.full(4000, 3.0)))
    assert rules.rules[0].points > 20
    assert chances(rules, examples).mean() == pytest.approx(examples.labels.mean(), abs=0.02)


def test_rare_categories_among_many_are_never_named():
    shops = np.where(np.arange(2000) < 800, np.arange(2000) % 2, 2 + np.arange(2000) % 200)
    rules = card(labelled({"shop": [f"s{each}" for each in shops]}, 2.0 * (shops == 0) - 1.5))
    assert "s0" in print_rules(rules) and "s1" in print_rules(rules) and print_rules(rules).count(", s") == 1
    assert len(set(totals(rules, shop=["s7", "new", None]))) == 1
