"""The page for several decisions and for amounts."""

from itertools import combinations

import pandas as pd
import pytest

import kb
from kb.report.diagrams import lay_out
from support.commands import EXAMPLES
from support.loans import HOUSES, LOAN, applicants, houses


def test_every_decision_is_listed_and_the_one_in_the_data_is_measured():
    failing = kb.parse(LOAN.replace("rate = 4", "rate = 5"))
    with pytest.raises(kb.RuleError, match="this example fails"):
        kb.report_page(failing)
    page = kb.report_page(kb.KnowledgeBase(failing.rules, "stored", 1), applicants())
    listed = page[: page.index('id="text"')]
    for words in (
        "stretched",
        "3.5 + round(burden, 1)",
        "let burden",
        "at least 560",
        "are 50 at 600 points",
    ):
        assert words in listed
    assert "How often it is right: <bdi>risk</bdi>" in page
    assert (page.count(">passes<"), page.count(">fails<")) == (1, 1)
    assert "How close it comes: <bdi>rate</bdi>" in kb.report_page(kb.parse(LOAN))


@pytest.mark.parametrize(
    "others", [{}, {"born": ["1980-01-01", None], "applied": ["2025-01-01"], "amount": [5, -1]}]
)
def test_one_decision_has_the_figures_of_eval_whatever_the_others_need(others):
    base, rows = kb.load(EXAMPLES / "loan.rules"), pd.read_csv(EXAMPLES / "loans.csv")[:400]
    rows = rows.assign(**{name: (values * 400)[:400] for name, values in others.items()})
    result, page = base.evaluate(rows, target="outcome"), kb.report_page(base, rows)
    assert f"{result.confusion.right} of 400 rows are decided rightly" in page
    assert "AUC {:.3f} (95% interval {:.3f} to {:.3f})".format(result.auc, *result.auc_interval) in page
    assert f"Log loss {result.log_loss:.3f}" in page and f"Brier {result.brier:.3f}" in page
    assert all(f"<span>{result.statistics[f'r{n}'].rows}</span>" in page for n in range(1, 8))
    assert ("only the text of those was checked" in page) == (not others)


def test_an_amount_is_measured_in_its_own_units():
    base, data = kb.parse(HOUSES), houses()
    page, rmse = kb.report_page(base, data), ((base.predict(data) - data["price"]) ** 2).mean() ** 0.5
    assert f"the RMSE is <strong>{rmse:,.0f}<" in page
    assert "Predicted against actual" in page
    ramp = base.evaluate(data).statistics["large"]
    assert f">{ramp.rows}<" in page and f">{ramp.mean:,.6g}<" in page and "counts as half a row" in page
    ranked = page[page.index('id="importance"') :]
    assert ranked.index(">area<") < ranked.index(">place<") < ranked.index(">rooms<")
    assert "The effect of area" in kb.report_page(base)


def test_training_rows_of_any_decision_stay_off_the_page():
    text = LOAN.replace("if age < 18", "if similarity to (age = 17.125) > 0.9") + "similarity gaussian: age 1"
    assert "17.125" not in kb.report_page(kb.parse(text.replace("example", "# example")))


def test_boxes_run_from_left_to_right_and_never_overlap():
    lines = [f"attribute a{n}: number" for n in range(18)] + ["target y: p, q", "if v10 > a0 then p"]
    lines += [f"let v{n} = a{n} + a{n + 7}" + f" + v{n - 3} * v{n // 2}" * (n > 2) for n in range(11)]
    rules = kb.parse("\n".join(lines)).rules
    boxes = {box.text: box for box in lay_out(rules).boxes}
    assert len(boxes) == 30
    assert all(
        boxes[used].x + boxes[used].width < boxes[name].x for name in rules.uses for used in rules.uses[name]
    )
    assert all(
        one.x != other.x or abs(one.y - other.y) > 26 for one, other in combinations(boxes.values(), 2)
    )
