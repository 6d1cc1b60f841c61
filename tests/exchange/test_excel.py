"""Workbooks of rules: the round trip, what Excel and people do to cells, and the errors."""

import re
import zipfile
from dataclasses import replace
from datetime import datetime, time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.exchange.workbook import cells
from kb.grammar.conditions import And
from kb.grammar.messages import KbError
from kb.grammar.printer import print_rule, print_rules
from support import arithmetic
from support.commands import run
from support.strategies import ODD_NAMES, rule_sets

LOANS = """\
# Lending policy
kb 3

target risk: good, bad
attribute age: number  # in years
attribute income: number
attribute used: number; in %
attribute job: fixed, freelance, "self employed"
attribute branch: 007, 12, 1-2, "45%", true
attribute code: text
attribute opened: date
attribute at: time
let ratio = income / age

# Policy first
decide by first
  keep minor: if age < 18 then bad because "=too young"  # the law
  # Agreed in May
  mid: if age >= 30 and age < 50 and job in (fixed, freelance) then good confidence 0.9
  odd: if income is missing and (age > 80 or code = 007) then bad

decide by score
  odds of good are 50 at 600 points and double every 20 points
  base: always good +480
  rich: if income > 30 fully at 170 then good +45
  thin: if 1 <= ratio < 2 then good -3
  choose good if points >= 500
otherwise bad

example "a minor": age = 15, income is missing gives risk = bad

# The end
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def exported(text=LOANS):
    with open("rules.xlsx", "wb") as file:
        file.write(replace(kb.parse(text), version=1).export("xlsx"))  # Stored rules may overlap.
    return openpyxl.load_workbook("rules.xlsx")


def loaded(book):
    book.save("edited.xlsx")
    return kb.load("edited.xlsx")


def with_row(book, **values):
    """The workbook with a rule `new` below the first stage's, and with any columns that it needs."""
    sheet = book.worksheets[0]
    row = sheet.max_row + 2
    for heading, value in {"rule": "new", "result": "bad", **values}.items():
        headings = [each.value for each in sheet[3]]
        column = headings.index(heading) + 1 if heading in headings else len(headings) + 1
        sheet.cell(3, column, heading)
        cell = sheet.cell(row, column, value[0] if isinstance(value, tuple) else value)
        if isinstance(value, tuple):
            cell.number_format = value[1]
    return book


def canonical(rules):
    """The rules with the parts of each outermost `and`, and of each example, in one order."""

    def rule(each):
        if not isinstance(each.condition, And):
            return each
        return replace(each, condition=And(tuple(sorted(each.condition.parts, key=repr))))

    for decider in rules.deciders:
        stages = tuple(replace(each, rules=tuple(map(rule, each.rules))) for each in decider.stages)
        rules = rules.with_decider(replace(decider, stages=stages))
    examples = [
        replace(each, given=tuple(sorted(each.given)), expected=tuple(sorted(each.expected)))
        for each in rules.examples
    ]
    return replace(rules, examples=tuple(examples))


def assert_round_trip(text):
    book = exported(text)
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    before, after = canonical(kb.parse(text).rules), canonical(kb.load("rules.xlsx").rules)
    assert print_rules(after) == print_rules(before)
    assert after == before


WORKBOOK_WORDS = ["-", "result", "rule", "Comment", "choose", "odds", "gives x", "always", "between", "=1+1"]
WORKBOOK_WORDS += ["at least a", "007", "7", "> 3", "a and b", "not a", "A", "a", "<r>&</r>", "_x0041_", "@a"]
WORKBOOK_WORDS += ["Stage 1: decide by first", "is missing", "5%", "'a", "a\x01"]


@settings(max_examples=80)
@given(rule_sets() | rule_sets(names=st.sampled_from(WORKBOOK_WORDS + ODD_NAMES[:12])))
def test_any_rules_come_back(rules):
    assert_round_trip(print_rules(rules))


@settings(max_examples=50)
@given(arithmetic.policies())
def test_arithmetic_and_linked_decisions_come_back(rules):
    assert_round_trip(print_rules(rules))


def as_excel_stores(cell):
    """Retypes a cell as Excel would if it had the format General."""
    text = cell.value
    for pattern, convert, shown_as in [
        (r"[-+]?\d+(\.\d+)?", float, "General"),
        (r"\d{4}-\d\d-\d\d", datetime.fromisoformat, "yyyy-mm-dd"),
        (r"1?[0-2]-1\d", lambda each: datetime.strptime(f"2027-{each}", "%Y-%m-%d"), "d-mmm"),
        (r"(?i)true|false", lambda each: each.lower() == "true", "General"),
    ]:
        if isinstance(text, str) and re.fullmatch(pattern, text):
            cell.value, cell.number_format = convert(text), shown_as


@settings(max_examples=40)
@given(rule_sets())
def test_cells_that_excel_converts_mean_the_same_or_are_refused(rules):
    book = exported(print_rules(rules))
    for cell in (cell for sheet in book for row in sheet for cell in row):
        as_excel_stores(cell)
    try:
        assert canonical(loaded(book).rules) == canonical(kb.load("rules.xlsx").rules)
    except kb.RuleError as error:
        assert re.search(r"cell [A-Z]+\d+: .* could (be|mean)", error.problems[0].message)


def test_comments_reasons_and_examples_come_back():
    assert_round_trip(LOANS)
    assert_round_trip(LOANS.replace("# the law", "#tight").replace("# Agreed", "#\n  # # =1\n  #   Agreed"))
    assert_round_trip(LOANS + "example: code = 007, age = 20.50, used = 45 gives nothing\n")


def test_a_stage_reads_as_a_decision_table():
    book = exported()
    assert book.sheetnames == ["1 risk", "2 risk", "Declarations", "Examples", "# lists"]
    first, second = (
        [[each for each in row if each is not None] for row in sheet.values] for sheet in book.worksheets[:2]
    )
    assert first[0] == ["Stage 1: decide by first"]
    assert first[2][:6] == ["rule", "age", "job", "income", "other conditions", "result"]
    assert first[5] == ["mid", ">= 30 and < 50", "fixed, freelance", "good", 0.9, "Agreed in May"]
    assert first[6] == ["odd", "is missing", "age > 80 or code = 007", "bad"]
    assert second[5] == ["rich", "> 30 fully at 170", "good", 45]
    assert second[7:] == [["choose", "points >= 500", "good"], ["otherwise", "bad"]]
    assert book.worksheets[0].freeze_panes == "B4"


@pytest.mark.parametrize(
    ("heading", "value", "condition"),
    [
        ("age", 0.1 + 0.2, "age = 0.3"),
        ("age", " ≥ 3\xa0 AND <5 ", "age >= 3 and age < 5"),
        ("age", "between 1 and 5 or is missing", "age between 1 and 5 or age is missing"),
        ("age", "> 2 * income", "age > 2 * income"),
        ("Job ", "Self  Employed", 'job = "self employed"'),
        ("job", "“self employed”,fixed", 'job in ("self employed", fixed)'),
        ("job", "not fixed", "job != fixed"),
        ("branch", 7, "branch = 007"),
        ("branch", datetime(2027, 1, 2), "branch = 1-2"),
        ("branch", datetime(2027, 2, 1), "branch = 1-2"),
        ("branch", (0.45, "0%"), 'branch = "45%"'),
        ("branch", True, "branch = true"),
        ("used", (0.45, "0%"), "used = 45"),
        ("used", "> 45%", "used > 45"),
        ("opened", datetime(2024, 3, 1), "opened = 2024-03-01"),
        ("opened", "> 2024-03-01 14:30", 'opened > "2024-03-01 14:30"'),
        ("at", time(9, 15), 'at = "09:15"'),
        ("at", "< 9:15", 'at < "09:15"'),
        ("code", "in progress", 'code = "in progress"'),
        ("code", "job", 'code = "job"'),
    ],
)
def test_a_cell_is_read_as_it_was_meant(heading, value, condition):
    rules = loaded(with_row(exported(), income="-", **{heading: value})).rules
    assert print_rule(rules.stages[0].rules[-1], rules) == f"new: if {condition} then bad"


@pytest.mark.parametrize(
    ("heading", "value", "cause"),
    [
        ("age", datetime(2027, 1, 2), "Excel has made this the date or time 2027-01-02"),
        ("age", (0.45, "0%"), "could mean 45 or 0.45"),
        ("age", "1,500", "one number or a list"),
        ("age", "=1+2", "a formula"),
        ("age", "#DIV/0!", "the error #DIV/0!"),
        ("age", "> old", "`old` is not"),
        ("age", "> 3 # why", "`#` does not belong"),
        ("used", 0.45, "could mean 0.45% or 45%"),
        ("code", 7, "the text that was typed is lost"),
        ("code", "R and D", "one value or a test"),
        ("job", "fixd", "did you mean `fixed`"),
        ("opened", 45352, "is a date, but `45352` is not"),
        ("other conditions", "age > 1) or (age < 0", "brackets"),
        ("result", "awful", "no class `awful`"),
        ("rule", "mid", "already on row 6 of sheet `1 risk`"),
        ("confidence", 90, "between 0 and 1"),
    ],
)
def test_an_error_names_its_sheet_and_cell(heading, value, cause):
    book = with_row(exported(), **{heading: value})
    column = next(each.column_letter for each in book.worksheets[0][3] if each.value == heading)
    with pytest.raises(kb.RuleError) as caught:
        loaded(book)
    (problem,) = caught.value.problems
    assert problem.message.startswith(f"sheet `1 risk`, cell {column}9: ")
    assert cause in str(caught.value)


def test_sheets_rows_and_columns_may_be_moved_and_added():
    book = exported()
    first, second = book.worksheets[:2]
    first.title, book["Declarations"].title = "Policy", "Data"
    book.move_sheet(first, 3)
    book.create_sheet("Minutes")["A1"] = "We met"
    first.move_range("B3:B7", cols=15)
    first["R3"], first["R5"] = "# owner", "=A1"
    first["S3"], first["S6"] = "Notes", "ask Ann"
    first.insert_rows(1, 2)
    second.move_range("A9:J9", rows=5)
    second.move_range("A4:J4", rows=12)
    base = loaded(book)
    assert canonical(base.rules) == canonical(kb.parse(LOANS).rules)
    assert "`Minutes`" in base.notes[0]


def test_a_cell_merged_downwards_counts_in_each_row():
    book = exported()
    book.worksheets[0].merge_cells("C6:C7")
    book.worksheets[0].merge_cells("A1:F1")
    book.worksheets[1].merge_cells("A9:D9")
    assert "job in (fixed, freelance) and income is missing" in " ".join(loaded(book).text.split())
    book.worksheets[0].merge_cells("B5:C5")
    with pytest.raises(kb.RuleError, match="cell B5: this cell is merged across columns"):
        loaded(book)


def test_nothing_that_looks_like_rules_is_passed_over():
    book = exported()
    book.copy_worksheet(book.worksheets[0])
    book.worksheets[1]["A1"] = None
    with pytest.raises(kb.RuleError, match="(?s)has no title.*the same stage number"):
        loaded(book)
    with pytest.raises(kb.RuleError, match="cell L3: no attribute `incme`.*did you mean `income`"):
        loaded(with_row(exported(), incme="> 3"))
    book = exported()
    book.worksheets[0].move_range("A5:K5", rows=-3)
    with pytest.raises(kb.RuleError, match="cell F2: this row is above the headings"):
        loaded(book)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOANS.replace("=too young", "x " * 20_000), "`reason` cell of `minor` has 40,002 characters"),
        (LOANS.replace("the law", "a\x01b"), "control character U\\+0001"),
        (LOANS.replace("the law", "x005F_"), "an escape"),
    ],
    ids=["long", "control", "escape"],
)
def test_what_no_cell_can_hold_is_refused(text, cause):
    with pytest.raises(KbError, match=cause):
        kb.parse(text).export("xlsx")


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr("kb.exchange.workbook.writing.MOST_COLUMNS", 10)
    with pytest.raises(KbError, match="needs 11 columns"):
        exported()


def test_huge_and_damaged_workbooks_are_refused(folder, monkeypatch):
    book = exported()
    with zipfile.ZipFile("rules.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(cells.MOST_UNPACKED_BYTES))
    with pytest.raises(KbError, match="16 MB when unpacked"):
        kb.load("rules.xlsx")
    book.worksheets[0].merged_cells.add("A7:XFD1048576")
    with pytest.raises(KbError, match="5,000,000 cells"):
        loaded(book)
    (folder / "text.xlsx").write_text("a,b\n")
    with pytest.raises(KbError, match="cannot read text.xlsx as a workbook"):
        kb.load("text.xlsx")
    with pytest.raises(KbError, match="is a table, but rules are wanted"):
        loaded(openpyxl.Workbook())


def test_check_places_its_warnings_by_sheet_and_text_commands_refuse_a_workbook(folder):
    (folder / "gap.rules").write_text("target y: a, b\nattribute x: number\nif x > 3 then a")
    run("export gap.rules -o book.xlsx")
    assert "book.xlsx: warning[undecided]: sheet" in run("check book.xlsx").stdout
    for command in ("fmt", "edit"):
        assert "is a workbook" in run(f"{command} book.xlsx", code=1).stderr


def test_the_commands_take_a_workbook(folder):
    (folder / "loans.rules").write_text(LOANS)
    (folder / "cases.csv").write_text("age,income,job,code\n15,10,fixed,a\n60,200,fixed,a\n")
    run("import loans.rules")
    assert "kb import book.xlsx --name loans" in run("export -o book.xlsx").stderr
    run("check book.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book.worksheets[0]["B5"] = "< 21"
    book.save("book.xlsx")
    assert "21" in run("diff loans book.xlsx").stdout
    assert "minor" in run("infer cases.csv --kb book.xlsx").stdout
    run("import book.xlsx --name loans")
    assert "minor: if age < 21 then bad" in kb.load("loans@2").text
    book["Examples"]["B2"] = 60
    book["Examples"]["C2"] = 200
    book.save("book.xlsx")
    with pytest.raises(kb.RuleError, match="sheet `Examples`, (row |cell A)2"):
        kb.Store().import_file("book.xlsx", "loans")
    assert "]: sheet `Examples`, row 2: " in run("import book.xlsx", code=1).stderr


def test_a_struck_out_rule_neither_counts_nor_vanishes():
    book = with_row(exported(), age="> 90")
    sheet = book.worksheets[0]
    sheet.cell(sheet.max_row, 1).font = openpyxl.styles.Font(strike=True)
    with pytest.raises(KbError, match=f"cell A{sheet.max_row}: this cell is struck out"):
        loaded(book)


@pytest.mark.parametrize("cell", ["00700-00799", "10001, 00700 – 00799"])
def test_a_range_of_codes_gets_a_warning_whenever_it_is_read(cell):
    with pytest.warns(UserWarning, match='cell .*is read as one value.*`between "00700" and "00799"`'):
        assert loaded(with_row(exported(), code=cell)).decide({"code": "00750", "age": 20}).rule != "new"
    assert "warning[range-or-value]" in run("check edited.xlsx --strict", code=1).stdout


@pytest.mark.filterwarnings("error")
def test_a_code_that_is_plainly_one_value_gets_no_warning():
    assert "00700-00799" in loaded(with_row(exported(), code='"00700-00799"')).text
    assert "02134-1234" in loaded(with_row(exported(), code="02134-1234")).text


RATES = """\
kb 3

target zone: PR, NYC, other
target due: date; label "Due on"
target rate: number; internal
target "total fee": number; unit "$"
attribute zip: text
attribute size: whole number; from 1; unit "kg"; label "Size; in all"
attribute service: ground, air, "007"
attribute shop: a, b, ...
attribute sent: date

decide zone, due, rate by first
  | zone | zip                     | service | shop | due            | rate                      | because |
  | PR   | between 00700 and 00799 | -       | -    | sent + 2 weeks | 9.5                       | by boat |
  | NYC  | 10001, 10002            | air     | -    | 2027-03-01     | if size > 2 then 4 else 5 | -       |
otherwise other, sent + 1 month, 7

decide "total fee" by score
  | size | zone | points |
  | -    | -    | 3      |
  | > 2  | PR   | +rate  |
"""


@pytest.mark.parametrize(
    "edit", [("", ""), ("because", "reason "), ("  | size |", "  own: always +2 * size\n  | size |")]
)
def test_tables_and_the_clauses_of_language_3_come_back(edit):
    text = kb.parse(RATES.replace(*edit)).text
    exported(text)
    assert kb.load("rules.xlsx").text == text


def test_several_results_come_back_without_the_table_layout():
    book = exported(RATES)
    for sheet in book.worksheets[:2]:
        sheet["A1"] = sheet["A1"].value.replace("Table", "Stage")
    base = loaded(book)
    assert "|" not in base.text and base == kb.parse(RATES)
    assert_round_trip(base.text)


def test_classes_and_closed_categories_have_drop_down_lists_that_take_any_text():
    book, offered = exported(RATES), {}
    for sheet in book.worksheets[:2]:
        for each in sheet.data_validations.dataValidation:
            name, _, cells = each.formula1.rpartition("!")
            heading = sheet.cell(3, next(iter(each.sqref)).min_col).value
            offered[sheet.title[0], heading] = [cell.value for (cell,) in book[name.strip("'")][cells]]
            assert not each.showErrorMessage
    zones = ["PR", "NYC", "other"]
    assert offered == {("1", "zone"): zones, ("1", "service"): ["ground", "air", "007"], ("2", "zone"): zones}
