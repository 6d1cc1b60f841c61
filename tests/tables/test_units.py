"""A cell may carry its attribute's unit and no other, and learners write the unit that they found."""

import pytest
import xlsxwriter

import kb
from kb.grammar.messages import KbError
from kb.tables.training.examples import read_examples


def doubling(unit):
    return kb.parse(f'kb 3\ntarget y: number\nattribute x: number; unit "{unit}"\notherwise 2 * x\n')


@pytest.mark.parametrize(
    ("unit", "cell", "value"),
    [
        ("$", "$1,200.50", 1200.5),
        ("$", "USD 5", 5),
        ("$", "5", 5),
        ("USD", "($3k)", -3000),
        ("CAD", "$5", 5),
        ("$ per month", "$5", 5),
        ("zł", "1 200,50 zł", 1200.5),
        ("PLN", "12zł", 12),
        ("SEK", "12 kr", 12),
        ("₹", "Rs.500", 500),
        ("RM", "RM12", 12),
        ("cc", "1300 CC", 1300),
        ("m", "12m", 12),
        ("K", "300 K", 300),
        ("years", "1 year", 1),
        ("mg/dL", "1.5 mg/dl", 1.5),
        ("°C", "-3.5°C", -3.5),
        ("mL/min/1.73 m2", "60 mL/min/1.73 m2", 60),
    ],
)
def test_a_cell_may_carry_its_unit(unit, cell, value):
    base = doubling(unit)
    assert base.decide({"x": cell}).decision == 2 * value
    assert base.predict({"x": [cell, cell]}).tolist() == [2 * value] * 2
    assert base.predict({"x": ["7", cell]}).tolist() == [14, 2 * value]


@pytest.mark.parametrize(
    ("unit", "cell"),
    [
        ("$", "¥300"),
        ("$", "CAD 5"),
        ("$", "R$5"),
        ("$", "45%"),
        ("$", "5 kg"),
        ("NOK", "SEK 5"),
        ("zł", "12 kr"),
        ("kg", "12 lb"),
        ("kg", "$12"),
        ("g", "12 mg"),
        ("g", "12kg"),
        ("m", "12 km"),
        ("mW", "5 MW"),
        ("°C", "0 °F"),
        ("°C", "300 K"),
    ],
)
def test_another_unit_is_refused(unit, cell):
    base = doubling(unit)
    for decide in (lambda: base.decide({"x": cell}), lambda: base.predict({"x": ["1", cell]})):
        with pytest.raises(KbError, match="but the rules take it in") as caught:
            decide()
        assert caught.value.code == "mixed-units"


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        ("${}", "$"),
        ("Rs{}", "Rs"),
        ("{} zł", "zł"),
        ("kr {}", "kr"),
        ("USD {}", "USD"),
        ("{} CC", "CC"),
        ("{}kg", "kg"),
        ("{}.5 km/l", "km/l"),
        ("{}", None),
    ],
)
def test_learning_writes_the_unit_of_a_column_and_of_the_target(form, unit):
    cells = [form.format(100 + 7 * (each % 45)) for each in range(90)]
    base = kb.learn({"x": cells, "y": cells}, validate=False)
    (attribute,) = kb.parse(base.text).rules.attributes
    assert (attribute.kind, attribute.unit, base.target.unit) == ("number", unit, unit)
    assert base.evaluate({"x": cells, "y": cells}).scores["r2"] > 0.9


@pytest.mark.parametrize("form", ["A{}", "{}B", "{} C", "RM{}", "CAD{}", "rs{}", "{}th", "0{} AB"])
def test_codes_stay_categories(form):
    data = {"x": [form.format(4 + each % 12) for each in range(60)], "y": ["p", "q"] * 30}
    assert read_examples(data).examples.table["x"].is_category


def test_a_column_of_two_units_stays_text_and_says_so():
    cells = [f"{each % 40} {'lb' if each % 40 == 3 else 'kg'}" for each in range(200)]
    base = kb.learn({"x": cells, "y": ["p", "q"] * 100}, validate=False)
    assert base.rules.attributes[0].kind == "category"
    assert any("same unit in every cell (`0 kg`" in note and "3 lb" in note for note in base.notes)


def test_refitting_records_a_currency_and_evaluating_checks_the_target_s():
    base = kb.parse(
        'kb 3\ntarget y: number; unit "€"\nattribute x: number\ndecide by score\n if x > 2 then +1'
    )
    assert kb.refit(base, {"x": ["$1", "$3"] * 9, "y": ["€1", "€4"] * 9}).rules.attributes[0].unit == "$"
    with pytest.raises(KbError, match=r"`£1` is in £, but the rules take it in €"):
        base.evaluate({"x": [1], "y": ["£1"]})


@pytest.mark.parametrize("code", ['#,##0.00\\ "zł"', "#,##0.00\\ [$zł-415]", "[$PLN]\\ #,##0.00"])
def test_a_workbook_s_currency_counts(code, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "other"])
        sheet.write_row(1, 0, [-1234.5, 1], book.add_format({"num_format": code}))
    assert doubling("zł").predict(tmp_path / "book.xlsx").tolist() == [-2469]
    with pytest.raises(KbError, match="but the rules take it in €"):
        doubling("€").predict(tmp_path / "book.xlsx")


def test_a_totals_row_with_units_is_found(tmp_path):
    (tmp_path / "parcels.csv").write_text("id,x\na,1 kg\nb,2 kg\nc,3 kg\nTotal,6 kg\n")
    with pytest.raises(KbError, match="marks a totals row"):
        doubling("kg").predict(tmp_path / "parcels.csv")
