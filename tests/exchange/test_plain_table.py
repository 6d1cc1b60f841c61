"""Plain tables, such as rate cards, as stages with a rule for each row."""

from datetime import date
from pathlib import Path

import openpyxl
import pytest

import kb
from kb.grammar.messages import KbError
from kb.grammar.printer import print_rule
from support.commands import run
from support.manual import blocks, printed_by

RATES = """\
zip,weight from,weight to,service,zone,fee
00501,0,2,ground,NY,$9.50
00501,2.01,,ground,NY,"$1,200.00"
00700-00799,,,-,PR,4 + 0.5 * weight
"10001, 10002",,5,air,NYC,$7
"""
POLICY = """\
target zone: NY, NYC, other
target fee: number; unit "$"
target total: number
attribute zip: text; label "Postcode"
attribute weight: number; unit "kg"
attribute service: ground, air

decide zone, fee by first
  heavy: if weight > 70 then other, 99

# This year's rates
decide zone, fee by first as rates
  # Agreed in May
  | zip   | zone | fee |
  | 00501 | NY   | 9.5 |
  | 10001 | NYC  | 7   |
otherwise other, 20

decide total by first
  if service = air then 2 * fee
otherwise fee

example: zip = 99999, weight = 1, service = air gives total = 40
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text, target="y", **keywords):
    Path("rates.csv").write_text(text, encoding="utf-8")
    return kb.from_table("rates.csv", target, **keywords)


def codes(base):
    return [note.code for note in base.notes]


def test_a_rate_card_becomes_a_table_with_its_declarations():
    base = table(RATES, ["zone", "fee"])
    assert base.text.split("\n\n")[1:] == [
        'target zone: NY, PR, NYC\ntarget fee: number; unit "$"\n'
        "attribute zip: text\nattribute weight: number\nattribute service: ground, air, ...",
        """\
decide zone, fee by first
  | zip                         | weight          | service | zone | fee              |
  | 00501                       | between 0 and 2 | ground  | NY   | 9.5              |
  | 00501                       | >= 2.01         | ground  | NY   | 1200             |
  | between "00700" and "00799" | -               | -       | PR   | 4 + 0.5 * weight |
  | 10001, 10002                | <= 5            | air     | NYC  | 7                |
""",
    ]
    assert codes(base) == ["cell-reading", "range-columns"]
    cases = {
        "zip": ["00501", "00750", "10002", "501"],
        "weight": [3, 4, 5, 2],
        "service": ["ground", "sea"] * 2,
    }
    assert base.predict(cases)[:2].tolist() == [1200, 6]


@pytest.mark.parametrize(
    ("cells", "declared", "tests"),
    [
        (["1", "2", "3"], "whole number", ["x = 1", "x = 2", "x = 3"]),
        (["1-2", "3 to 5", "6+"], "whole number", ["x between 1 and 2", "x between 3 and 5", "x >= 6"]),
        (["≤ 2", "> 2 and < 5", "*"], "number", ["x <= 2", "x > 2 and x < 5", None]),
        (["up to €1,000", "over €1,000.50"], 'number; unit "€"', ["x <= 1000", "x > 1000.5"]),
        (["-5 - -1", "< 1 or is missing"], "number", ["x between -5 and -1", "x < 1 or x is missing"]),
        (["0-2 kg", "over 2kg", "0"], 'number; unit "kg"', ["x between 0 and 2", "x > 2", "x = 0"]),
        (["< 45%", "45% or more"], "number; in %", ["x < 45", "x >= 45"]),
        (["before 13/02/2027", "01/03/2027"], "date", ["x < 2027-02-13", "x = 2027-03-01"]),
        (["9:00-17:00", "> 17:00"], "time", ['x between "09:00" and "17:00"', 'x > "17:00"']),
        (["02134-1234", "02135"], "text", ["x = 02134-1234", "x = 02135"]),
        (["1234567890123456789", "1"], "text", ["x = 1234567890123456789", "x = 1"]),
        (["R and D", "not known", "a|b #1"], '"R and D", "not known", "a|b #1", ...', None),
        (["NA", "y", "{0}"], 'NA, y, "{0}", ...', ["x = NA", "x = y", 'x = "{0}"']),
        (["starts with SW", "not in (a, b)"], "text", ['x starts with "SW"', "x not in (a, b)"]),
    ],
)
def test_cells_are_read_as_a_person_would(cells, declared, tests):
    base = kb.from_table({"x": cells, "y": ["a", "b", "c"][: len(cells)]}, "y")
    assert f"attribute x: {declared}\n" in base.text
    expected = tests or [f'x = "{each}"' for each in cells]
    assert [row["condition"] for row in base.rule_rows()] == [each or "always" for each in expected]
    assert kb.parse(base.text) == base


@pytest.mark.parametrize(
    ("headings", "condition"),
    [
        ("min_age,max_age", "age between 1 and 5"),
        ("ageOver,ageUpTo", "age > 1 and age <= 5"),
        ("Weight from (kg),Weight below (kg)", '"Weight (kg)" >= 1 and "Weight (kg)" < 5'),
    ],
)
def test_two_columns_make_a_range(headings, condition):
    assert table(f"{headings},y\n1,5,a\n7,9,b\n").rule_rows()[0]["condition"] == condition


def test_spellings_of_one_word_are_one_value():
    base = table("x,z,y\nGold,1,Near\ngold,2,near\nAa,1,far\naa,1,far\n")
    assert "target y: Near, far\nattribute x: Gold, Aa, aa, ...\n" in base.text
    assert base.decide({"x": "Gold", "z": 2}).decision == "Near"


def test_words_under_from_and_to_are_two_inputs():
    base = table("city from,city to,y\nOslo,Rome,5\nRome,Oslo,6\n")
    assert base.decide({"city from": "Rome", "city to": "Oslo"}).decision == 6


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("w from,w to,y\n0,2,a\n2,5,b\n", "shared-end"),
        ("w up to,y\n2,a\n5,b\n", "lone-end"),
        ("x,z,y\nred,1,a\n,2,b\n", "empty-cells"),
        ("x,y\nred,1\nany,2\n", "catch-all-word"),
        ('x,y\n"Korea, South",1\nChad,2\n', "cell-reading"),
        ("x,y\n1,a\n2,b\n3,a\nn.a.,b\n", "doubtful-type"),
        ("x,notes,y\n1,new,a\n2,,b\n", "notes-column"),
    ],
)
def test_a_reading_that_could_be_wrong_gets_a_note(text, code):
    assert code in codes(table(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,$5\n2,€6\n", "line 3, column `y`: `€6` is in €, but the column is in \\$"),
        ("x,y\n1,5%\n2,0.06\n", "could mean 0.06% or 6%"),
        ("x,y\n1,5\n2,6\n3,call\n", "line 4, column `y`: `call` stands among numbers"),
        ("x,y\n1,5\n2,\n", "line 3, column `y`: an empty cell gives no result"),
        ("x,y\n1,5\n#N/A,6\n", "spreadsheet's error"),
        ("x,y\n00501,5\n544,6\n", "`544` seems to have lost its leading zeros"),
        ("x,y\n<= 2,5\nheavy,6\n", "`heavy` is no number, date or code"),
        ("x,y\n<= 500 g,5\n<= 2 kg,6\n", "`<= 500 g` is not of one type and unit"),
        ("x from,x to,y\nA9,A10,5\nB1,B2,6\n", "codes of different lengths"),
        ("x from,x to,y\n1,2,5\n2,1,6\n", "line 3, column `x from / x to`: `2 to 1` runs from high to low"),
        ("from,to,y\n1,2,5\n3,4,6\n", "not clear what `from` and `to` limit"),
        ('x,y\n"10001,10002",5\n10003,6\n', "could be one number or a list"),
        ("x,y\n01/02/2027,5\n03/04/2027,6\n", "its day or its month first"),
        ("x,y\n1,5\n2,2 * x +\n", "line 3, column `y`"),
        ("y\n5\n6\n", "no column to test"),
    ],
)
def test_what_has_no_safe_reading_is_refused_at_its_cell(text, message):
    with pytest.raises(KbError, match=message):
        table(text)


def test_as_category_takes_each_cell_as_one_value():
    base = table("x,y\n10-19,1\n<5,2\n", options=kb.ReadOptions(as_category=("x", "y")))
    assert base.predict({"x": ["<5", "10-19", "15"]}).tolist() == [2, 1, None]


def test_a_sheet_is_read_as_it_shows():
    book = openpyxl.Workbook()
    for row in [
        ["Rates"],
        [],
        ["zip", "rule", "because", "due", "fee"],
        [501, "far", "by boat", date(2027, 3, 1), 9.5],
    ]:
        book.active.append(row)
    book.active["A4"].number_format, book.active["E4"].number_format = "00000", '"$"0.00'
    book.save("rates.xlsx")
    rules = kb.from_table("rates.xlsx", ["due", "fee"]).rules
    assert print_rule(rules.all_rules[0], rules, rules.all_rules[1]) == (
        'far: if zip = 00501 then 2027-03-01, 9.5 because "by boat"'
    )


def test_next_years_rates_replace_one_stage_and_keep_the_rest():
    Path("post.rules").write_text(POLICY)
    Path("next.csv").write_text("ZIP;Zone;Fee\n00501;NY;$9,75\n00601;PR;$12\n10001;nyc;$7\n")
    run("import post.rules")
    assert "Added `PR` to the values of `zone`" in run("import next.csv --into post").stderr
    before, after = kb.load("post@1"), kb.load("post@2")
    assert [each.heading for each in kb.diff(before, after).changes] == [
        "Changed target zone",
        "Changed rule r1: fee from 9.5 to 9.75",
        "Added rule r2",
    ]
    assert (
        "# This year's rates\ndecide zone, fee by first as rates\n  # Agreed in May\n  | zip " in after.text
    )
    assert after.predict({"zip": ["00601", "9"], "weight": [1, 1], "service": ["air"] * 2}).tolist() == [
        24,
        40,
    ]


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("zip,zone,fee\n501,NY,1\n", {}, "lost its leading zeros"),
        ("zip,zone,fee\n00501,NY,€1\n", {}, "the rules have this column in \\$"),
        ("zipp,zone,fee\n00501,NY,1\n", {}, "no attribute `zipp`; did you mean `zip`"),
        ("service,zone,fee\nair,NY,1\nsea,NY,2\n", {}, "line 3, column `service`: no category `sea`"),
        ("zip,zone\n00501,NY\n", {}, "no column `fee`"),
        ("zip,zone,fee\n00501,NY,1\n", {"stage": 7}, "no stage .* 2, `decide zone, fee by first as rates`"),
    ],
)
def test_a_table_must_fit_the_rules_that_it_goes_into(text, keywords, message):
    with pytest.raises(KbError, match=message):
        table(text, (), into=kb.parse(POLICY), **keywords)


def test_another_table_keeps_its_layout_when_its_rows_are_numbered_anew():
    policy = table("service,total\nair,1\nground,2\n", "total", into=kb.parse(POLICY.partition("example")[0]))
    longer = table(
        "zip,zone,fee\n1,NY,1\n2,NY,2\n3,NY,3\n",
        "fee",
        into=policy,
        options=kb.ReadOptions(as_category="zip"),
    )
    assert "  | service | total |\n  | air     | 1     |\n  | ground  | 2     |\notherwise fee" in longer.text


def test_the_command_says_what_a_plain_table_needs():
    Path("rates.csv").write_text(RATES)
    assert "--target" in run("import rates.csv", code=1).stderr
    assert "Saved rates@1" in run("import rates.csv --target zone --target fee").stderr


def test_the_manuals_example_runs():
    (rates,) = blocks("excel.md", "csv")
    Path("rates.csv").write_text(rates)
    Path("rates_2028.csv").write_text(rates.replace("9.50", "9.95"))
    assert "Changed rule r1: fee from 9.5 to 9.95" in printed_by("sh", blocks("excel.md", "sh")[1])


def test_a_table_of_points_replaces_the_rules_of_a_card():
    card = "target risk: good, bad\nattribute age: number\ndecide by score\n"
    card += "  odds of good are 50 at 600 points and double every 20 points\n  always good +500\n"
    base = table("age,risk,points\n-,good,480\n> 30,good,45\n", (), into=kb.parse(card))
    assert base.text.endswith(
        "points\n  | age  | risk | points |\n  | -    | good | 480    |\n  | > 30 | good | 45     |\n"
    )
