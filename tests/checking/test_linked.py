"""`kb diff` and `kb check --data` with several decisions and with amounts."""

import numpy as np
import pandas
import pytest

import kb
from support.commands import run, run_json
from support.loans import HOUSES, LOAN, applicants, houses


@pytest.mark.parametrize(
    ("old", "new", "heading"),
    [
        ("debt / income", "debt / (income + 1)", "Changed let burden: formula"),
        ("age < 18", "age < 21", "Changed rule minor of eligible: condition"),
        ("then 9", "then 9 + burden", "Changed rule subprime of rate: amount"),
        ("are 50 at", "are 40 at", "Changed odds of stage 1 of risk"),
        ("points >= 560", "points >= 570", "Changed thresholds of stage 1 of risk"),
        ("otherwise yes", "otherwise no", "Changed otherwise of eligible"),
        ("from 3 to 12", "from 3 to 11", "Changed target rate"),
        ("target risk: good, bad\n", "target risk: good, bad\ntarget fee: number\n", "Added target fee"),
        ("gives eligible = no", "gives rate = 12", 'Changed example "a minor is declined"'),
    ],
)
def test_each_change_is_told_once(old, new, heading):
    found = kb.diff(kb.parse(LOAN), kb.parse(LOAN.replace(old, new)))
    assert [change.heading for change in found.changes] == [heading]
    assert found.same_meaning == ("example" in heading)


def test_the_rows_that_change_are_counted_for_each_target(tmp_path):
    data, files = applicants(), [tmp_path / "a.rules", tmp_path / "b.rules"]
    pandas.DataFrame(data).to_csv(tmp_path / "rows.csv", index=False)
    for file, text in zip(files, (LOAN, LOAN.replace("age < 18", "age < 21")), strict=True):
        file.write_text(text)
    young = int(((data["age"] >= 18) & (data["age"] < 21) & (data["debt"] <= 3 * data["income"])).sum())
    found = run_json("diff", *files, "--data", tmp_path / "rows.csv")
    assert found["changed_by_target"] == {"eligible": young, "risk": 0, "rate": young}
    assert (found["target"], found["measure"], found["rows"][0]["after"]) == ("rate", None, 12)
    assert (
        run_json("diff", *files, "--data", tmp_path / "rows.csv", "--target", "risk")["measure"] == "log_loss"
    )
    assert "get another amount" in run("diff", *files, "--data", tmp_path / "rows.csv").stdout
    with pytest.raises(kb.KbError, match="decides only"):
        kb.diff(*files, data, target="rsk")


def test_amounts_are_judged_by_rmse():
    data, before = houses(), kb.parse(HOUSES.replace("-40000", "-10000"))
    found = kb.diff(before, kb.parse(HOUSES), data)
    errors, figures = before.predict(data) - data["price"], found.to_dict()
    assert figures["rmse_before"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert figures["mae_before"] == pytest.approx(np.mean(abs(errors)))
    assert (figures["measure"], figures["better"]) == ("rmse", "after")
    assert figures["changed"] == (data["place"] == "country").sum()
    assert figures["p_value"] < 0.01 < 0.9 < figures["r2_after"]


def test_leaving_rows_without_an_amount_is_no_gain():
    head = "target price: number\nattribute area: number\nif area > 100 then 1000 * area + 50000\n"
    assert kb.diff(kb.parse(head + "otherwise 9000000"), kb.parse(head), houses()).effect.better is None


def test_every_decision_is_checked_on_data():
    assert kb.check(kb.parse(LOAN), applicants()) == []
    broken = LOAN.replace("good +45", "good -45").replace("age < 18", "age = 17.5").split("example")[0]
    found = kb.check(kb.parse(broken), applicants())
    assert [(each.rule, each.code) for each in found] == [("minor", "never-fires"), ("clean", "mostly-wrong")]


def test_amounts_are_checked_on_data():
    assert kb.check(kb.parse(HOUSES), houses()) == []
    (problem,) = kb.check(kb.parse(HOUSES.replace("-40000", "+40000")), houses())
    assert (problem.rule, problem.code) == ("rural", "mostly-wrong")
    text = "target price: number\nattribute area: number\nif area > 100 then area\notherwise 120000"
    assert [each.code for each in kb.check(kb.parse(text), houses())] == ["mostly-wrong"]


def test_the_points_of_an_amount_are_held_to_its_directions():
    text = HOUSES.replace("area: number", "area: number, higher is better")
    assert kb.check(kb.parse(text + "if area > 100 fully at 200 then -9000")) == []
    (problem,) = kb.check(kb.parse(text + "if area > 300 then -9000"))
    assert (problem.code, "from 300 to 301, the total falls" in problem.message) == ("direction", True)
