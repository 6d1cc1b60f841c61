"""Cut-offs, swap sets and fairness, against plain counting."""

import numpy as np
import pytest

import kb
from kb.engine.outcomes import Predictions
from kb.evaluation.fairness import measure_fairness
from kb.grammar.model import Target
from kb.views.evaluation import evaluation_view
from support import loans

CARD = kb.parse(loans.LOAN).only("risk")


def test_each_cut_off_accepts_the_rows_below_it():
    table = loans.applicants() | {"w": np.arange(400) % 3 + 1.0}
    result = CARD.evaluate(table, value="debt", weight="w")
    ((name, found),) = result.all_cut_offs.items()
    decided = CARD.engine.infer(result._reading.table, scores=True)
    chances, is_own = decided.scores[:, CARD.classes.index(name)], table["risk"] == name
    assert len(found.table) > 4 and found.table == result.cut_offs[name]
    for cut in [*(each for each in found.table if each.accepted), found.at(0.0123)]:
        accepted, money = chances < cut.chance, table["debt"] * table["w"]
        assert cut.accepted == pytest.approx(np.average(accepted, weights=table["w"]))
        assert cut.bad_rate == pytest.approx(np.average(is_own[accepted], weights=table["w"][accepted]))
        assert (cut.value, cut.bad_value) == pytest.approx((money @ accepted, money @ (accepted & is_own)))
        assert cut.points == decided.points[~accepted][chances[~accepted].argmin()]
    assert (found.at(2).precision, found.at(2).accepted, found.at(0).bad_rate) == (None, 1, None)


def test_each_groups_rate_is_compared_with_the_highest():
    table = loans.applicants()
    decisions, result = CARD.predict(table), CARD.evaluate(table, by="records")
    rates = {(each.decision, each.group): each for each in result.fairness.rates}
    yes, no = ((decisions[table["records"] == group] == "good").mean() for group in ("yes", "no"))
    assert (rates["good", "yes"].rate, rates["good", "yes"].ratio) == pytest.approx((yes, yes / no))
    assert (rates["good", "no"].ratio, rates["good", "no"].interval) == (1, None)
    assert rates["bad", "no"].reference == "yes"
    assert result.to_dict()["fairness"]["column"] == "records"


def fairness(decided, sizes, **roles):
    rows = Predictions(Target("y", ("no", "yes")), np.zeros(len(decided), int), decided.astype(int), **roles)
    parts = zip("abc", np.split(np.arange(len(decided)), np.cumsum(sizes)[:-1]), strict=False)
    return [each for each in measure_fairness(rows, "group", list(parts)).rates if each.decision == "yes"]


@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_covers_the_true_ratio_about_95_times_in_100(copies):
    random, chances = np.random.default_rng(0), np.repeat([0.6, 0.24], [150, 60])
    subjects = np.arange(210).repeat(copies) if copies > 1 else None
    samples = ((random.random(210) < chances).repeat(copies) for _ in range(400))
    intervals = [fairness(each, [150 * copies, 60 * copies], groups=subjects)[1].interval for each in samples]
    assert 0.92 < np.mean([low < 0.4 < high for low, high in intervals]) < 0.98


def test_a_tiny_group_is_no_standard_and_a_rate_of_nothing_has_an_interval():
    _, none, tiny = fairness(np.repeat([1, 0, 0, 1], [100, 100, 50, 2]), [200, 50, 2])
    assert (tiny.reference, tiny.ratio) == ("a", 2)
    assert none.ratio == none.interval[0] == 0 and 0.1 < none.interval[1] < 0.2


@pytest.mark.parametrize(
    ("least", "costs", "lead", "tile"),
    [
        (0, None, "Accuracy ", "right"),
        (1, None, "Recall ", "of bad found"),
        (1, {"bad": 5}, "Cost ", "cost of the mistakes"),
    ],
)
def test_the_measure_that_matters_comes_first(least, costs, lead, tile):
    table = loans.applicants()
    table["risk"] = np.where((table["risk"] == "bad") & (table["debt"] >= 200 * least), "bad", "good")
    base = kb.parse(CARD.text + ("cost of missing bad: 5\n" if costs else ""))
    first = next(evaluation_view(base, base.evaluate(table), None, None))
    assert first.words.startswith(lead) and first.words.endswith("on 400 rows")
    assert f"{tile} on the given table" in kb.report_page(base, table).split("</header>")[0]


def test_the_report_has_cut_offs_fairness_and_worth():
    page = kb.report_page(CARD, loans.applicants(), by="records", value="debt")
    for words in (
        "accepting the other rows",
        "Of which bad",
        "Fairness: the rate of good",
        "The same in debt",
    ):
        assert words in page
    with pytest.raises(kb.KbError, match="give that too"):
        kb.report_page(CARD, by="records")
