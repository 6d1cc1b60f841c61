"""A stage as a decision table, and its cells as plain text."""

from dataclasses import replace

import pytest
from hypothesis import given, settings

from kb.grammar import decision_table as words
from kb.grammar.conditions import And, Compare, In
from kb.grammar.decision_table import Conclusion, table_of
from kb.grammar.decision_table.cells import BadCell, Cell, read_tests
from kb.grammar.decision_table.reading import RowReader, TextRow
from kb.grammar.decision_table.spelling import Speller
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules, print_stage_heading
from support.strategies import rule_sets

RATES = parse_rules("""\
target zone: near, far
attribute zip: text
attribute weight: number
attribute size: number
a: if zip in (10001, 10002) and weight > 1 and weight <= 2 then near because "close by"
b: if zip = 00700-00799 and (weight > 9 or size > 3) then far
otherwise far
""")


def test_a_table_has_typed_columns_and_cells():
    table = table_of(RATES.stages[0], RATES.main, RATES)
    assert table.columns == ("rule", *RATES.attributes[:2], "other conditions", RATES.target, "reason")
    assert table.rows[0].tests == {
        "zip": (In("zip", ("10001", "10002")),),
        "weight": (Compare("weight", ">", 1), Compare("weight", "<=", 2)),
    }
    assert table.rows[0].results == {"zone": Conclusion("near")}
    assert [list(Speller(RATES).row(row).values()) for row in table.rows] == [
        ["a", "10001, 10002", "> 1 and <= 2", "near", "close by"],
        ["b", '"00700-00799"', "weight > 9 or size > 3", "far"],
        ["otherwise", "far"],
    ]


def test_a_cell_is_read_by_its_declaration():
    code, weight, _ = RATES.attributes
    assert (
        read_tests(Cell("", 1, 1, "<= 2 or is missing"), weight, RATES)
        == "(weight <= 2 or weight is missing)"
    )
    assert read_tests(Cell("", 1, 1, "1,5"), code, RATES) == "zip in (1, 5)"
    with pytest.raises(BadCell) as caught:
        read_tests(Cell("", 1, 1, "1,5"), weight, RATES)
    assert caught.value.message(repr) == "'1,5' could be one number or a list"


def lines_from_cells(stage, rules):
    speller, reader = Speller(rules), RowReader(rules)
    yield print_stage_heading(stage)
    for row in table_of(stage, rules.main, rules, speller.fits).rows:
        cells = {heading: Cell("", 2, 1, text) for heading, text in speller.row(row).items()}
        fixed = {heading: cell for heading, cell in cells.items() if heading in words.HEADINGS}
        named = [(Cell("", 1, 1, heading), cell) for heading, cell in cells.items() if heading not in fixed]
        if row.line != words.DECIDE:
            pieces = reader.statement([rules.target], TextRow(cells[words.RULE], fixed, named))
            yield " ".join(text for text, _ in pieces)


def unordered(rule):
    parts = rule.condition.parts if isinstance(rule.condition, And) else [rule.condition]
    return replace(rule, condition=sorted(parts, key=repr))


@settings(max_examples=60)
@given(rule_sets())
def test_any_stage_comes_back_from_plain_cells(rules):
    rules = parse_rules(print_rules(rules))
    if rules.stages:
        lines = [line for stage in rules.stages for line in lines_from_cells(stage, rules)]
        back = parse_rules(print_rules(rules.revised(stages=(), otherwise=None)) + "\n".join(lines))
        assert list(map(unordered, back.rules)) == list(map(unordered, rules.rules))
        assert back.otherwise == rules.otherwise
