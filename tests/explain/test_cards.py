"""Explanations and reasons of a points card."""

from itertools import product

import pytest

import kb

HEAD = "attribute records: yes, no\nattribute age: number\nattribute job: a, b, c\ntarget risk: good, bad\n"
LENDER = """
decide by first
  if age < 18 then bad
decide by score
  odds of good are 50 at 600 points and double every 20 points; reasons for bad
  always good +480
  if records = no then good +45 because "no adverse records"
  if age >= 25 then good +10 because "under 40"
  if age >= 40 then good +30
  if age >= 70 then bad +15 because "retired"
  if age is missing then good +4
  if job = c then bad +20 because "unsteady work"
  choose good if points >= 560
otherwise bad
"""


def test_points_are_explained_with_their_chance_and_the_cut_off():
    decision = kb.parse(HEAD + LENDER).decide({"records": "no", "age": 50, "job": "c"})
    assert (
        "Points: good +565, bad +20; the total of 545 gives good a chance of 88.1%; "
        "good needs a total of at least 560, which is not met"
    ) in decision.explanation


def test_reasons_use_the_because_text():
    [row] = kb.parse(HEAD + LENDER).infer([{"records": "yes", "age": 30, "job": "c"}], reasons=4)
    assert [row[f"reason_{place}"] for place in (1, 2, 3, 4)] == [
        'records: missed "no adverse records"',
        "age: under 40",
        "job: unsteady work",
        None,
    ]


def test_each_attribute_is_named_once_by_the_points_lost_against_its_best_band():
    base = kb.parse(HEAD + LENDER)
    by_age = {20: 40, 25: 30, 40: 0, 70: 15, None: 36}
    for records, age, job in product(["yes", "no"], by_age, "ac"):
        lost = {"records": 45 * (records == "yes"), "age": by_age[age], "job": 20 * (job == "c")}
        reasons = base.decide({"records": records, "age": age, "job": job}).reasons
        expected = sorted(((name, loss) for name, loss in lost.items() if loss), key=lambda pair: -pair[1])
        assert [(each.attribute, each.points) for each in reasons] == expected


def test_a_reason_shows_a_missed_band_before_the_one_for_blanks():
    card = """decide by score
      odds of good are 50 at 600 points and double every 20 points; reasons for bad
      always good +480
      if age > 30 then good +20
      if age > 50 then good +20
      if age is missing then good +25
    """
    [reason] = kb.parse(HEAD + card).decide({"age": 20}).reasons
    assert (reason.points, [each.test for each in reason.tests]) == (40, ["age > 50"])


def test_a_row_that_never_reached_the_card_has_no_reasons_from_it():
    decision = kb.parse(HEAD + LENDER).decide({"records": "yes", "age": 10, "job": "c"})
    assert [(each.rule, each.attribute) for each in decision.reasons] == [("r1", None)]


@pytest.mark.parametrize(("age", "points"), [(2, 4), (3, 1)])
def test_a_risk_score_gives_the_risks_that_it_found(age, points):
    base = kb.parse(
        HEAD + "decide by score\nodds of bad are 1 at 3 points and double every 1 points\n"
        "if records = yes then bad +3\nif job = c then bad +9\n"
        "if age <= 2 then bad +5\nif age between 3 and 9 then bad +2\nif age >= 10 then bad +1"
    )
    reasons = base.decide({"records": "yes", "age": age, "job": "a"}).reasons
    assert {each.attribute: each.points for each in reasons} == {"records": 3, "age": points}


def test_a_stage_with_a_comparison_of_constants_is_not_a_card():
    base = kb.parse(HEAD + LENDER.replace("job = c", "job = c and 1 + 1 < 3"))
    decision = base.decide({"records": "yes", "age": 30, "job": "c"})
    assert decision.reasons and all(each.attribute is None for each in decision.reasons)


@pytest.mark.parametrize("anchor", ["50 at 100", "50 at 99", "1 at 100", "0.5 at 3"])
@pytest.mark.parametrize(
    ("clause", "named"),
    [("", ["records"]), ("; reasons for good", ["records"]), ("; reasons for bad", ["job"])],
)
def test_the_text_and_not_the_scale_says_which_class_the_reasons_are_for(anchor, clause, named):
    base = kb.parse(
        f"{HEAD}decide by score\nodds of good are {anchor} points and double every 20 points{clause}\n"
        "always good +100\nif records = no then good +45\nif job = a then good +20"
    )
    decision = base.decide({"records": "no", "job": "c"})
    assert (decision.decision, [each.attribute for each in decision.reasons]) == ("good", named)
    assert kb.parse(base.text) == base


def test_a_total_of_no_points_is_looked_up_like_any_other():
    card = (
        HEAD
        + "decide by score\nodds of bad are 1 at 2 points and double every 1 points\nif job = c then bad +3\n"
    )
    for ending in ("", "choose good if points < 3\notherwise bad"):
        decision = kb.parse(card + ending).decide({"job": "a"})
        assert (decision.decision, decision.points, decision.confidence) == ("good", 0, 0.8)
    assert kb.parse(card + "otherwise bad").decide({"job": "a"}).decision == "bad"


def test_a_row_below_the_cut_off_keeps_its_own_chance():
    result = kb.parse(HEAD + LENDER).infer(
        [{"records": "no", "age": 30, "job": "a"}, {"records": "yes", "age": 30, "job": "a"}], scores=True
    )
    assert result.decision.tolist() == ["bad", "bad"]
    assert result.confidence.tolist() == result["score_bad"].tolist()
    assert result.confidence[0] < result.confidence[1]


@pytest.mark.parametrize(
    ("rule", "is_card"),
    [("age > 30", True), ("age > 150", True), ("age > 30 fully at 60", False), ('job contains "a"', False)],
)
def test_the_card_and_its_reasons_have_one_definition(rule, is_card):
    head = HEAD.replace("age: number", "age: number; from 18 to 99")
    base = kb.parse(
        f"{head}decide by score\nodds of good are 1 at 90 points and double every 20 points\n"
        f"always good +1\nif age > 20 then good +5\nif {rule} then good +40"
    )
    reasons = base.decide({"age": 19, "job": "b"}).reasons
    assert {each.attribute is not None for each in reasons} == {is_card}
    if is_card:
        assert reasons[0].points == max(band.points for band in base.card().attributes["age"])
    else:
        with pytest.raises(kb.KbError, match="not a points card"):
            base.card()
